#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>

#include "seckill/core/detail/atomic.hpp"
#include "seckill/core/detail/spin_lock.hpp"
#include "seckill/core/detail/thread_index.hpp"
#include "seckill/stock/stock_counter.hpp"

namespace seckill {
namespace detail {

// One shard of a ShardedStockCounter: a loan of units from the central reserve to some threads. A
// shard never holds more than it was lent, so the counter knows an upper bound without reading it.
class alignas(cache_line_bytes) StockShard {
 public:
  struct Loan {
    std::int64_t lent;
    std::int64_t left;
  };

  // Adds `change` to the units left. Returns false if that would leave fewer than zero, or more
  // than were lent.
  [[nodiscard]] bool try_add(std::int64_t change) noexcept {
    for (;;) {
      // Relaxed: a caller that is refused here asks the reserve.
      std::uint64_t word = word_.load(std::memory_order_relaxed);
      const Loan loan = unpack(word);
      if (change < 0 ? loan.left + change < 0 : change > loan.lent - loan.left) return false;
      // Acquire and release: hands the units over like a lock. Relaxed on failure: value unused.
      if (word_.compare_exchange_strong(word, word + static_cast<std::uint64_t>(change),
                                        std::memory_order_acq_rel, std::memory_order_relaxed))
          [[likely]] {
        return true;
      }
    }
  }

  // Ends the loan and returns it. Nobody can change the shard again before lend(). The caller of
  // this and of lend() holds the reserve's lock.
  [[nodiscard]] Loan recall() noexcept {
    // Relaxed: only that lock's holder moves the word to or from zero.
    if (word_.load(std::memory_order_relaxed) == 0) return {};
    // Acquire: pairs with try_add().
    return unpack(word_.exchange(0, std::memory_order_acquire));
  }

  // Starts a new loan, after recall(). `units` must fit 32 bits.
  void lend(std::int64_t units) noexcept {
    const auto half = static_cast<std::uint64_t>(units);
    // Release: pairs with try_add().
    word_.store(half << 32 | half, std::memory_order_release);
  }

 private:
  static Loan unpack(std::uint64_t word) noexcept {
    return {static_cast<std::uint32_t>(word >> 32), static_cast<std::uint32_t>(word)};
  }

  Atomic<std::uint64_t> word_{0};
};

}  // namespace detail

// A StockCounter for large stocks that many cores take from at once. Each thread takes from a
// shard, which borrows from a central reserve.
//
// Invariant: the results are those of a single counter. Every loan is recalled before a refusal, so
//            no take fails while the shards together have enough.
// Threads:   any thread may call any method.
// Progress:  lock-free within a loan and once sold out; otherwise takes a short spin lock. Never
//            allocates.
// Ordering:  whoever takes a unit sees what was written before that unit was put back.
class ShardedStockCounter {
 public:
  // Throws std::invalid_argument if `units` is negative.
  explicit ShardedStockCounter(std::int64_t units) : ceiling_(detail::validated_stock(units)) {
    lender_.reserve = units;
  }

  // Takes all `n` units or none. Returns false if fewer are left, or if n <= 0.
  [[nodiscard]] bool try_take(std::int64_t n = 1) noexcept {
    if (n <= 0) return false;
    detail::StockShard& shard = own_shard();
    if (shard.try_add(-n)) return true;
    // Acquire: pairs with publish_ceiling().
    return n <= ceiling_.load(std::memory_order_acquire) && take_from_reserve(shard, n);
  }

  // Adds `n` units, whether returned or new. Returns false if n <= 0, or if the count would
  // overflow.
  [[nodiscard]] bool put_back(std::int64_t n = 1) noexcept {
    return n > 0 && (own_shard().try_add(n) || add_to_reserve(n));
  }

  // Returns the exact count. It recalls every loan, so calling it for each take defeats the
  // sharding.
  [[nodiscard]] std::int64_t available() const noexcept {
    const std::lock_guard lock(lender_.lock);
    recall_all();
    return lender_.reserve;
  }

 private:
  static constexpr std::size_t shard_count = 32;
  static constexpr std::int64_t max_loan = std::int64_t{1} << 30;

  detail::StockShard& own_shard() noexcept { return shards_[detail::thread_index() % shard_count]; }

  bool take_from_reserve(detail::StockShard& shard, std::int64_t n) noexcept {
    const std::lock_guard lock(lender_.lock);
    recall(shard);
    if (lender_.reserve < n) recall_all();
    if (lender_.reserve < n) return false;
    lender_.reserve -= n;
    // Loans shrink with the reserve, so that little lies idle when the stock runs low.
    const std::int64_t loan = std::min(lender_.reserve / std::int64_t{shard_count}, max_loan);
    lender_.reserve -= loan;
    lender_.lent += loan;
    shard.lend(loan);
    publish_ceiling();
    return true;
  }

  bool add_to_reserve(std::int64_t n) noexcept {
    const std::lock_guard lock(lender_.lock);
    if (lender_.reserve + lender_.lent > detail::max_stock - n) recall_all();
    if (lender_.reserve > detail::max_stock - n) return false;
    lender_.reserve += n;
    publish_ceiling();
    return true;
  }

  // The remaining functions need the lock.

  void recall(detail::StockShard& shard) const noexcept {
    const auto [lent, left] = shard.recall();
    lender_.lent -= lent;
    lender_.reserve += left;
  }

  void recall_all() const noexcept {
    if (lender_.lent != 0) {
      for (detail::StockShard& shard : shards_) recall(shard);
    }
    publish_ceiling();
  }

  void publish_ceiling() const noexcept {
    // Release: a thread that the ceiling refuses sees the takes that lowered it.
    ceiling_.store(lender_.reserve + lender_.lent, std::memory_order_release);
  }

  struct alignas(detail::cache_line_bytes) Lender {
    detail::SpinLock lock;
    std::int64_t reserve = 0;  // The units that are in no shard.
    std::int64_t lent = 0;     // The sum of all loans, taken or not.
  };

  // Mutable because recalling a loan moves units but does not change their number.
  mutable std::array<detail::StockShard, shard_count> shards_;
  mutable Lender lender_;
  // Never below the true count, so whoever wants more is refused without the lock.
  alignas(detail::cache_line_bytes) mutable detail::Atomic<std::int64_t> ceiling_;
};

}  // namespace seckill
