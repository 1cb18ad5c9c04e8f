#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "seckill/core/clock.hpp"
#include "seckill/detail/base/atomic.hpp"
#include "seckill/detail/base/deadlines.hpp"

namespace seckill::detail {

// Six cells in a cache line, and their deadlines in the next if they are `Timed`. The rare bucket
// that overflows chains another from the heap. Removal leaves no tombstone, so a table that churns
// does not age.
//
// All-zero bytes are an empty bucket. Call the methods on the head of a chain.
// Threads: one at a time, but for shows().
template <class Cell, bool Timed>
class alignas(cache_line_bytes) Bucket {
 public:
  static constexpr std::size_t width = 6;

  // A place in a chain, or nowhere.
  struct Slot {
    explicit operator bool() const noexcept { return bucket != nullptr; }
    Cell& cell() const noexcept { return bucket->cells_[index]; }
    Duration deadline() const noexcept { return deadline_of(bucket->deadlines_[index]); }
    void expire_at(Duration time) const noexcept { bucket->deadlines_[index] = urgency_of(time); }

    Bucket* bucket = nullptr;
    std::size_t index = 0;
  };

  template <class View>
  Slot find(std::uint64_t hash, View key) noexcept {
    for (Bucket* bucket = this; bucket != nullptr; bucket = bucket->next_) {
      // Compares all six tags at once. A borrow can flag a wrong cell, but never an empty one.
      const std::uint64_t difference = bucket->tags_ ^ (tag_of(hash) * low_bits);
      std::uint64_t hits = (difference - low_bits) & ~difference & high_bits;
      for (; hits != 0; hits &= hits - 1) {
        const Slot slot = bucket->first(hits);
        if (slot.cell().key() == key) return slot;
      }
    }
    return {};
  }

  // Needs no lock. True means that this integer key is stored; false means nothing, since the key
  // may be zero or lie further down the chain.
  template <std::integral Key>
  bool shows(Key key) const noexcept {
    unsigned hits = 0;
#pragma GCC unroll 6
    for (const Cell& cell : cells_) hits += cell.key() == key ? 1U : 0U;
    return hits != 0 && key != Key{};
  }

  // Stores the cell that make() returns. If that throws, no key has changed.
  template <class Make>
  Slot add(std::uint64_t hash, Make& make) {
    Bucket* bucket = this;
    while (bucket->used() == high_bits) {
      if (bucket->next_ == nullptr) bucket->next_ = new Bucket{};
      bucket = bucket->next_;
    }
    const Slot slot = bucket->first(bucket->used() ^ high_bits);
    slot.cell() = make();
    bucket->tags_ |= tag_of(hash) << (8 * slot.index);
    return slot;
  }

  void remove(Slot slot) noexcept {
    slot.cell().destroy();
    if constexpr (Timed) slot.expire_at(no_deadline);
    slot.bucket->tags_ &= ~(std::uint64_t{0xff} << (8 * slot.index));
    if (slot.bucket == this || slot.bucket->tags_ != 0) return;
    Bucket* before = this;
    while (before->next_ != slot.bucket) before = before->next_;
    before->next_ = slot.bucket->next_;
    delete slot.bucket;
  }

  // Frees all that the chain owns, and leaves it unusable.
  void destroy() noexcept {
    for (Bucket* bucket = this; bucket != nullptr;) {
      for (std::uint64_t left = bucket->used(); left != 0; left &= left - 1) {
        bucket->first(left).cell().destroy();
      }
      Bucket* const next = bucket->next_;
      if (bucket != this) delete bucket;
      bucket = next;
    }
  }

  // Reads the empty cells too: a branch on how many are used would be mispredicted.
  Duration earliest() const noexcept {
    Urgency most = 0;
    for (const Bucket* bucket = this; bucket != nullptr; bucket = bucket->next_) {
#pragma GCC unroll 6
      for (const Urgency urgency : bucket->deadlines_) most = std::max(most, urgency);
    }
    return deadline_of(most);
  }

  // A cell with this deadline, which some cell must have.
  Slot due_at(Duration deadline) noexcept {
    for (Bucket* bucket = this;; bucket = bucket->next_) {
      std::uint64_t hits = 0;
#pragma GCC unroll 6
      for (std::size_t i = 0; i < width; ++i) {
        hits |= std::uint64_t{bucket->deadlines_[i] == urgency_of(deadline)} << (8 * i);
      }
      if (hits != 0) return bucket->first(hits);
    }
  }

 private:
  struct NoDeadlines {};
  static constexpr std::uint64_t low_bits = 0x0101'0101'0101;
  static constexpr std::uint64_t high_bits = low_bits << 7;

  // The top bit marks a cell in use, so no key value has to stand for "empty".
  static std::uint64_t tag_of(std::uint64_t hash) noexcept { return (hash & 0x7f) | 0x80; }
  std::uint64_t used() const noexcept { return tags_ & high_bits; }
  Slot first(std::uint64_t flags) noexcept {
    return {this, static_cast<std::size_t>(std::countr_zero(flags)) / 8};
  }

  std::uint64_t tags_;  // a byte for each cell
  Bucket* next_;
  std::array<Cell, width> cells_;
  [[no_unique_address]] std::conditional_t<Timed, std::array<Urgency, width>, NoDeadlines>
      deadlines_;
};

}  // namespace seckill::detail
