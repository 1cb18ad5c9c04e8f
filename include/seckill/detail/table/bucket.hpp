#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#if defined(__SSE2__) || defined(_M_X64)
#include <emmintrin.h>
#endif

#include "seckill/detail/base/atomic.hpp"
#include "seckill/detail/base/spin_lock.hpp"

namespace seckill::detail {

// Which of a table's cells holds a key.
using Position = std::uint32_t;

// One cache line of an index: a lock, and the positions of ten keys, each with a byte of its hash
// as a tag. The rare bucket that overflows chains another from the heap. Removal leaves no
// tombstone, so an index that churns does not age.
//
// All-zero bytes are an empty bucket. Call the methods on the head of a chain.
// Threads:  hold the head's lock, but for guess().
// Ordering: relaxed throughout. The lock orders every access but guess()'s, which proves nothing.
class Bucket {
 public:
  // A place in a chain, or nowhere.
  struct Slot {
    explicit operator bool() const noexcept { return bucket != nullptr; }
    Position position() const noexcept { return bucket->position(index); }
    void fill(std::uint64_t hash, Position cell) const noexcept {
      bucket->positions_[index].store(cell, std::memory_order_relaxed);
      bucket->flip(index, tag_of(hash));
    }

    Bucket* bucket = nullptr;
    unsigned index = 0;
  };

  void lock() noexcept { lock_.lock(); }
  void unlock() noexcept { lock_.unlock(); }

  // Where a key with this hash most likely is. It may name any cell, and may miss a stored key.
  std::optional<Position> guess(std::uint64_t hash) const noexcept {
    const unsigned hits = tagged(tag_of(hash));
    if (hits == 0) return std::nullopt;
    return position(first(hits));
  }

  template <class Matches>
  Slot find(std::uint64_t hash, Matches matches) noexcept {
    Bucket* bucket = this;
    do {
      for (unsigned hits = bucket->tagged(tag_of(hash)); hits != 0; hits &= hits - 1) {
        if (matches(bucket->position(first(hits)))) return {bucket, first(hits)};
      }
      bucket = bucket->next_;
    } while (bucket != nullptr);
    return {};
  }

  // A slot to fill. It may have to allocate one.
  Slot vacancy() {
    for (Bucket* bucket = this;; bucket = bucket->extended()) {
      if (const unsigned vacant = bucket->tagged(0); vacant != 0) [[likely]] {
        return {bucket, first(vacant)};
      }
    }
  }

  void remove(Slot slot) noexcept {
    slot.bucket->clear(slot.index);
    if (slot.bucket != this) prune();
  }

  // Calls visit(slot) for each slot in use.
  template <class Visit>
  void for_each(Visit visit) {
    for (Bucket* bucket = this; bucket != nullptr; bucket = bucket->next_) {
      for (unsigned left = bucket->used(); left != 0; left &= left - 1) {
        visit(Slot{bucket, first(left)});
      }
    }
  }

  // Moves to the empty bucket `other` each position that leaves(position) names. If that throws,
  // none has moved.
  template <class Leaves>
  void split(Bucket& other, Leaves leaves) {
    Bucket* twin = &other;
    for (Bucket* bucket = next_; bucket != nullptr; bucket = bucket->next_) twin = twin->extended();
    for_each([&](Slot slot) {
      // One that stays is put back too, which may bring it to the head of the chain.
      const std::array homes{this, &other};
      const Position cell = slot.position();
      const std::uint64_t tag = slot.bucket->tag(slot.index);
      slot.bucket->flip(slot.index, tag);
      homes[leaves(cell) ? 1 : 0]->vacancy().fill(tag, cell);
    });
    prune();
    other.prune();
  }

  void free_chain() noexcept {
    while (next_ != nullptr) delete std::exchange(next_, next_->next_);
  }

 private:
  static constexpr std::size_t width = 10;
  static constexpr unsigned all_slots = (1U << width) - 1;

  // Zero marks a vacant slot.
  static std::uint64_t tag_of(std::uint64_t hash) noexcept {
    return std::max(hash & 0xff, std::uint64_t{1});
  }

  // A bit for each slot that has this tag.
  unsigned tagged(std::uint64_t wanted) const noexcept {
    constexpr std::uint64_t each_byte = 0x0101'0101'0101'0101;
    const std::uint64_t low = low_tags_.load(std::memory_order_relaxed);
    const std::uint64_t high = high_tags_.load(std::memory_order_relaxed);
#if defined(__SSE2__) || defined(_M_X64)
    // Few instructions wait for the bucket, so the core can go on to the next call's cache miss.
    const __m128i tags = _mm_set_epi64x(static_cast<long long>(high), static_cast<long long>(low));
    const __m128i pattern = _mm_set1_epi64x(std::bit_cast<long long>(wanted * each_byte));
    return static_cast<unsigned>(_mm_movemask_epi8(_mm_cmpeq_epi8(tags, pattern))) & all_slots;
#else
    const auto equal_bytes = [&](std::uint64_t tags) {
      const std::uint64_t word = tags ^ wanted * each_byte;
      const std::uint64_t top_bits = ~(((word & each_byte * 0x7f) + each_byte * 0x7f) | word);
      return static_cast<unsigned>((top_bits >> 7 & each_byte) * 0x0102'0408'1020'4080 >> 56);
    };
    return (equal_bytes(low) | equal_bytes(high) << 8) & all_slots;
#endif
  }
  unsigned used() const noexcept { return tagged(0) ^ all_slots; }
  static unsigned first(unsigned slots) noexcept {
    return static_cast<unsigned>(std::countr_zero(slots));
  }

  Position position(unsigned index) const noexcept {
    return positions_[index].load(std::memory_order_relaxed);
  }
  std::uint64_t tag(unsigned index) const noexcept {
    const std::uint64_t low = low_tags_.load(std::memory_order_relaxed);
    const std::uint64_t high = high_tags_.load(std::memory_order_relaxed);
    return (index < 8 ? low : high) >> (index % 8 * 8) & 0xff;
  }
  void clear(unsigned index) noexcept { flip(index, tag(index)); }

  // Writes both words, since which one holds the slot is too random for a branch.
  void flip(unsigned index, std::uint64_t bits) noexcept {
    const std::uint64_t change = bits << (index % 8 * 8);
    const std::uint64_t high = change & (0 - std::uint64_t{index / 8});
    low_tags_.store(low_tags_.load(std::memory_order_relaxed) ^ change ^ high,
                    std::memory_order_relaxed);
    high_tags_.store(static_cast<std::uint16_t>(high_tags_.load(std::memory_order_relaxed) ^ high),
                     std::memory_order_relaxed);
  }

  Bucket* extended() {
    if (next_ == nullptr) next_ = new Bucket{};
    return next_;
  }

  void prune() noexcept {
    for (Bucket* bucket = this; bucket->next_ != nullptr;) {
      if (bucket->next_->used() == 0) {
        delete std::exchange(bucket->next_, bucket->next_->next_);
      } else {
        bucket = bucket->next_;
      }
    }
  }

  Atomic<std::uint64_t> low_tags_;
  Atomic<std::uint16_t> high_tags_;
  SpinLock lock_;
  std::array<Atomic<Position>, width> positions_;
  Bucket* next_;
};

static_assert(sizeof(Bucket) <= cache_line_bytes);

}  // namespace seckill::detail
