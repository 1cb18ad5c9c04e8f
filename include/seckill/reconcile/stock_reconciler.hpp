#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <limits>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include <absl/status/statusor.h>

#include "seckill/core/detail/atomic.hpp"
#include "seckill/core/detail/catching.hpp"
#include "seckill/core/detail/reject.hpp"
#include "seckill/core/detail/status.hpp"
#include "seckill/reconcile/stock_source.hpp"

namespace seckill {

// What one reconcile() found. Always, counter + corrected == source - in_flight.
struct Drift {
  std::int64_t source = 0;     // The source's count, or zero if that was negative.
  std::int64_t in_flight = 0;  // Units that were taken, and that the source may still be counting.
  std::int64_t counter = 0;    // The counter before the correction. It is negative while in debt.
  std::int64_t corrected = 0;  // What was added to the counter. Negative if units were removed.

  bool operator==(const Drift&) const = default;
};

// A counter of units on sale that follows the true count in a StockSource, while others sell from
// that count or correct it. Taken units are "in flight" until you call stored() or put_back().
// You implement the StockSource, whose interface is in stock_source.hpp.
//
// If the source has fewer units than are in flight, the counter is in debt: nothing is on sale, and
// units that are put back repay the debt first.
//
// Invariant: a unit is never on sale twice. After reconcile(), the units on sale are at most the
//            source's count, less the units in flight and those stored since it was read. A unit
//            that is committed around the time of that read may be subtracted twice, and the next
//            reconcile() returns it to sale.
// Threads:   any thread may call any method.
// Progress:  reconcile() blocks on the source, and on another reconcile(). The other methods are
//            lock-free, never allocate and never wait for it. A refusal only reads.
// Ordering:  whoever sees a change of the counter sees what its author wrote before it.
class StockReconciler {
 public:
  // Nothing is on sale until the first reconcile(). `item` is passed to the source. Throws
  // std::invalid_argument if `source` is null.
  explicit StockReconciler(std::shared_ptr<StockSource> source, std::string item = {})
      : source_(std::move(source)), item_(std::move(item)) {
    if (!source_) detail::reject_argument("seckill: a StockReconciler needs a source");
  }

  // Takes all `n` units or none. Returns false if fewer are on sale, or if n <= 0.
  [[nodiscard]] bool try_take(std::int64_t n = 1) noexcept {
    // Acquire and release, on every access to the counter: it hands units over like a lock.
    std::int64_t units = counter_.load(std::memory_order_acquire);
    while (n > 0 && units >= n) {
      if (counter_.compare_exchange_strong(units, units - n, std::memory_order_acq_rel,
                                           std::memory_order_acquire)) {
        return true;
      }
    }
    return false;
  }

  // Records that the source has deducted `n` taken units. Call it after the commit, never before.
  // Call it also if you cannot know whether the commit happened: the next reconcile() finds out.
  void stored(std::int64_t n = 1) noexcept {
    // Release: a reconcile() that sees these units reads the source after their commit.
    if (n > 0) stored_.fetch_add(n, std::memory_order_release);
  }

  // Puts `n` taken units back on sale, because the source will never deduct them.
  // To restock, change the source.
  void put_back(std::int64_t n = 1) noexcept {
    if (n > 0) counter_.fetch_add(n, std::memory_order_acq_rel);
  }

  // Returns the units on sale. It is never negative.
  [[nodiscard]] std::int64_t available() const noexcept {
    return std::max<std::int64_t>(counter_.load(std::memory_order_acquire), 0);
  }

  // Reads the source, corrects the counter, and returns what it found. If the source fails or
  // throws, returns that error and leaves the counter alone. Returns FailedPrecondition if more
  // units were stored or put back than were taken; the counter is right again after that.
  absl::StatusOr<Drift> reconcile() {
    const std::lock_guard lock(reconciling_);
    // Acquire: see stored(). Units that are stored from here on count as in flight, because the
    // read below may miss them.
    expected_ -= stored_.exchange(0, std::memory_order_acquire);
    const auto count =
        detail::catching("the stock source", [this] { return source_->available(item_); });
    SECKILL_TRY(count);

    // The correction does not depend on the counter, so one addition applies it while buyers run.
    Drift drift{.source = std::clamp<std::int64_t>(*count, 0, most_units)};
    drift.corrected = drift.source - expected_;
    drift.counter = counter_.fetch_add(drift.corrected, std::memory_order_acq_rel);
    drift.in_flight = std::exchange(expected_, drift.source) - drift.counter;
    if (drift.in_flight >= 0) return drift;
    counter_.fetch_add(drift.in_flight, std::memory_order_acq_rel);
    return detail::error(absl::StatusCode::kFailedPrecondition, -drift.in_flight,
                         " more units were stored or put back than were taken");
  }

 private:
  // Leaves room for sums, if a shop writes "unlimited" as the largest integer.
  static constexpr std::int64_t most_units = std::numeric_limits<std::int64_t>::max() / 4;

  // At all times, counter_ == expected_ - stored_ - the units in flight.
  alignas(detail::cache_line_bytes) detail::Atomic<std::int64_t> counter_{0};
  alignas(detail::cache_line_bytes) detail::Atomic<std::int64_t> stored_{0};
  std::mutex reconciling_;
  std::int64_t expected_ = 0;  // The source's count, if nobody else has changed it.
  std::shared_ptr<StockSource> source_;
  std::string item_;
};

}  // namespace seckill
