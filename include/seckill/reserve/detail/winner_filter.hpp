#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <mutex>
#include <unordered_set>
#include <vector>

#include <absl/base/attributes.h>

#include "seckill/core/detail/atomic.hpp"
#include "seckill/core/detail/pages.hpp"
#include "seckill/core/detail/spin_lock.hpp"

namespace seckill::detail {

// A Bloom filter of the buyers who have an order, so that other buyers can be refused without a
// lock. It also keeps their hashes, and builds a larger table once there are two buyers per word.
//
// Invariant: there is no false negative, and at most about one false positive in 1,000.
// Threads: any thread may call any method.
// Progress: may_contain() is wait-free and writes nothing. add() and reserve() take a lock, and may
//           allocate.
// Ordering: the filter provides none. Add a buyer before the release store of the stock level that
//           counts them, and call may_contain() after the acquire load of that level.
class WinnerFilter {
 public:
  explicit WinnerFilter(std::size_t winners = 0) { grow(winners); }

  // Grows the table now, so that adding this many buyers will not have to.
  void reserve(std::size_t winners) {
    const std::lock_guard lock(lock_);
    if (winners > room()) grow(winners);
  }

  // Adds a buyer's hash. Adding one buyer again and again takes no more room.
  void add(std::uint64_t hash) {
    const std::lock_guard lock(lock_);
    if (may_contain(hash)) {
      // Keep the hash even so. If this is a false positive, the next table would lack the buyer.
      lookalikes_.insert(hash);
      return;
    }
    if (hashes_.size() == room()) grow(2 * room());
    hashes_.push_back(hash);
    tables_.front().set(hash);
  }

  [[nodiscard]] ABSL_ATTRIBUTE_ALWAYS_INLINE bool may_contain(std::uint64_t hash) const noexcept {
    // Acquire: a table is filled with all earlier winners before it is published.
    const Table& table = *current_.load(std::memory_order_acquire);
    return (table.words[table.index(hash)].load(std::memory_order_relaxed) & bits(hash)) ==
           bits(hash);
  }

  // Prefetches the word that an add() will soon need.
  void prefetch(std::uint64_t hash) const noexcept {
    const Table& table = *current_.load(std::memory_order_acquire);
    detail::prefetch(&table.words[table.index(hash)]);
  }

 private:
#ifdef SECKILL_ATOMICS_HEADER
  static constexpr std::size_t least_words = 1;  // So that a few winners make it grow.
#else
  static constexpr std::size_t least_words = 1024;
#endif
  static constexpr std::size_t winners_per_word = 2;

  struct Table {
    explicit Table(std::size_t size) : mask(size - 1), words(size, Backing::eager) {}

    std::size_t index(std::uint64_t hash) const noexcept { return (hash >> 24U) & mask; }

    // Relaxed, and in two steps: there is one writer at a time.
    void set(std::uint64_t hash) const noexcept {
      Atomic<std::uint64_t>& word = words[index(hash)];
      word.store(word.load(std::memory_order_relaxed) | bits(hash), std::memory_order_relaxed);
    }

    std::size_t mask;
    Pages<Atomic<std::uint64_t>> words;
  };

  static std::uint64_t bits(std::uint64_t hash) noexcept {
    const auto bit = [hash](unsigned shift) { return std::uint64_t{1} << ((hash >> shift) & 63U); };
    return bit(0) | bit(6) | bit(12) | bit(18);
  }

  std::size_t room() const noexcept { return winners_per_word * tables_.front().words.size(); }

  void grow(std::size_t winners) {
    const std::size_t size = std::bit_ceil(std::max(least_words, (winners + 1) / winners_per_word));
    hashes_.reserve(winners);
    Table& table = tables_.emplace_front(size);
    for (const std::uint64_t hash : hashes_) table.set(hash);
    for (const std::uint64_t hash : lookalikes_) table.set(hash);
    current_.store(&table, std::memory_order_release);
  }

  alignas(cache_line_bytes) Atomic<const Table*> current_{nullptr};

  alignas(cache_line_bytes) SpinLock lock_;  // Guards the rest.
  std::vector<std::uint64_t> hashes_;
  std::forward_list<Table> tables_;  // Newest first. A reader may still be in any of them.
  std::unordered_set<std::uint64_t> lookalikes_;  // Hashes that matched before they were added.
};

}  // namespace seckill::detail
