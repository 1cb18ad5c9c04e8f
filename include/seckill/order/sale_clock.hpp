#pragma once

#include <atomic>
#include <concepts>
#include <memory>
#include <optional>
#include <utility>

#include "seckill/core/clock.hpp"

namespace seckill {

// A sale's time, which is the time of its database. All replicas then agree on deadlines and on the
// opening hours, however wrong their own clocks are.
//
// A transaction uses the time that the store reports. Between transactions, wall() adds the offset
// that was last observed to this machine's clock. A store without a clock of its own leaves the
// machine's clock in force, and a ManualClock overrides any store.
//
// Threads: any thread may call any method. Copies share one offset.
class SaleClock {
 public:
  SaleClock() = default;

  template <std::convertible_to<Clock> Source>
  SaleClock(Source&& local) : local_(std::forward<Source>(local)) {}  // NOLINT: it takes no copy.

  // Returns the time since an arbitrary origin, for measuring intervals.
  [[nodiscard]] Duration now() const noexcept { return local_.now(); }

  // Returns the sale's calendar time. Relaxed: the offset publishes no other memory.
  [[nodiscard]] WallTime wall() const noexcept {
    return local_.wall() + offset_->load(std::memory_order_relaxed);
  }

  // Returns the sale's time, given the time that the store has just reported, if any.
  [[nodiscard]] WallTime at(std::optional<WallTime> store_time) const noexcept {
    return store_time && !overrides_store() ? *store_time : local_.wall();
  }

  // Learns the offset from the time that the store has just reported. The reply took time to
  // arrive, so wall() runs behind by that much, and a sale never opens early.
  void observe(std::optional<WallTime> store_time) const noexcept {
    if (store_time && !overrides_store()) offset_->store(*store_time - local_.wall());
  }

 private:
  [[nodiscard]] bool overrides_store() const noexcept {
    return detail::ClockAccess::is_manual(local_);
  }

  Clock local_;
  std::shared_ptr<std::atomic<Duration>> offset_ = std::make_shared<std::atomic<Duration>>();
};

}  // namespace seckill
