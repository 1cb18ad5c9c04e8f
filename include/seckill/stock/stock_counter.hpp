#pragma once

#include <atomic>
#include <cstdint>
#include <limits>

#include "seckill/core/detail/atomic.hpp"
#include "seckill/core/detail/reject.hpp"

namespace seckill {
namespace detail {

inline constexpr std::int64_t max_stock = std::numeric_limits<std::int64_t>::max();

inline std::int64_t validated_stock(std::int64_t units) {
  if (units < 0) reject_argument("seckill: option 'stock' must not be negative");
  return units;
}

}  // namespace detail

// Counts the units on sale, which many threads take and put back. ShardedStockCounter gives the
// same results, and is faster when many cores take from a large stock.
//
// Invariant: the count is never negative, even for an instant, so a take that is too large never
//            makes a smaller one fail.
// Threads:   any thread may call any method.
// Progress:  lock-free; never allocates. A refusal only reads.
// Ordering:  whoever sees a change, even by being refused, sees what its author wrote before it.
class StockCounter {
 public:
  // Throws std::invalid_argument if `units` is negative.
  explicit StockCounter(std::int64_t units) : word_(detail::validated_stock(units)) {}

  // Takes all `n` units or none. Returns false if fewer are left, or if n <= 0.
  [[nodiscard]] bool try_take(std::int64_t n = 1) noexcept {
    std::int64_t word = load();
    // One unit needs no retry, however many threads race. A take that finds none left leaves the
    // word below zero, which counts as zero.
    if (n == 1) return word > 0 && word_.fetch_sub(1, std::memory_order_acq_rel) > 0;
    while (n > 0 && word >= n) {
      if (replace(word, word - n)) return true;
    }
    return false;
  }

  // Adds `n` units, whether returned or new. Returns false if n <= 0, or if the count would
  // overflow.
  [[nodiscard]] bool put_back(std::int64_t n = 1) noexcept {
    for (std::int64_t word = load(); n > 0 && word <= detail::max_stock - n;) {
      if (replace(word, units_in(word) + n)) return true;
    }
    return false;
  }

  // Returns the count at some instant during the call.
  [[nodiscard]] std::int64_t available() const noexcept { return units_in(load()); }

 private:
  static std::int64_t units_in(std::int64_t word) noexcept { return word > 0 ? word : 0; }

  // Every read acquires and every change releases, which hands the units over like a lock.
  std::int64_t load() const noexcept { return word_.load(std::memory_order_acquire); }
  bool replace(std::int64_t& seen, std::int64_t next) noexcept {
    return word_.compare_exchange_strong(seen, next, std::memory_order_acq_rel,
                                         std::memory_order_acquire);
  }

  static_assert(std::atomic<std::int64_t>::is_always_lock_free);
  alignas(detail::cache_line_bytes) detail::Atomic<std::int64_t> word_;
};

}  // namespace seckill
