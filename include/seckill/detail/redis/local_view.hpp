#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <string>
#include <string_view>

#include "seckill/core/clock.hpp"
#include "seckill/detail/local/winner_filter.hpp"
#include "seckill/detail/redis/sale_keys.hpp"

namespace seckill::detail::redis {

// What this process knows of a sale in Redis: its latest summary and, once it is sold out, its
// winners.
//
// Invariant: while a lease runs, Redis lets nobody win, and the filter has every buyer who has
//            won. So whoever is not in the filter can be refused here.
// Threads:   any thread may call any method.
class LocalView {
 public:
  // How much of the winners' log has been read, and how that ended.
  struct Place {
    std::size_t offset = 0;
    std::string last_word{};
  };

  explicit LocalView(const SaleRecord& sale)
      : expiring_(sale.terms.deduct == Deduct::on_order &&
                  sale.terms.pay_within > Duration::zero()),
        winners_(2 * sale.stock),  // The log's random words go in too.
        summary_{.snapshot = {.uid = sale.uid}} {}

  // Leases are in real time, whatever the sale's clock is.
  static Duration now() noexcept { return Clock::coarse().now(); }

  // Acquire: pairs with learn(), so that the filter is at least as new as the lease.
  [[nodiscard]] Duration lease_end() const noexcept {
    return lease_end_.load(std::memory_order_acquire);
  }
  [[nodiscard]] bool may_have_won(std::uint64_t hash) const noexcept {
    return winners_.may_contain(hash);
  }
  [[nodiscard]] Reply sold_out() const noexcept {
    return {.outcome = Outcome::sold_out,
            .holds_remain = holds_remain_.load(std::memory_order_relaxed)};
  }

  // Whether Redis had no stock when it last answered.
  [[nodiscard]] bool empty() const noexcept { return empty_.load(std::memory_order_relaxed); }

  // Stock that is back ends our lease, so that a caller who has just cancelled can buy that unit.
  Summary observe(const redisReply& answer) {
    const std::lock_guard lock(mutex_);
    const bool was_paused = summary_.paused;
    summary_ = Summary::read(answer, summary_.snapshot.uid);
    if (summary_.snapshot.epoch == 0) summary_.paused = was_paused;  // For the rebuild to restore.
    const bool empty = summary_.snapshot.ready && summary_.snapshot.available <= 0;
    if (!empty) lease_end_.store(Duration::min());
    empty_.store(empty);
    holds_remain_.store(expiring_ && summary_.unpaid);
    return summary_;
  }

  // `tail` is the log from `offset`. A `lease` counts from when it was asked for.
  void learn(std::size_t offset, std::string_view tail, Duration asked_at, Duration lease) {
    const std::lock_guard lock(mutex_);
    if (!tail.empty()) place_ = {offset + tail.size(), std::string(tail.substr(tail.size() - 8))};
    while (!tail.empty()) winners_.add(take<std::uint64_t>(tail));
    constexpr Duration coarse_error = std::chrono::milliseconds(10);
    if (lease > Duration::zero()) {
      lease_end_.store(asked_at + lease - coarse_error, std::memory_order_release);
    }
  }

  [[nodiscard]] Place place() const {
    const std::lock_guard lock(mutex_);
    return place_;
  }

  [[nodiscard]] Summary summary() const {
    const std::lock_guard lock(mutex_);
    return summary_;
  }

 private:
  alignas(cache_line_bytes) std::atomic<Duration> lease_end_{Duration::min()};
  std::atomic<bool> empty_{false};
  std::atomic<bool> holds_remain_{false};
  const bool expiring_;
  WinnerFilter winners_;

  alignas(cache_line_bytes) mutable std::mutex mutex_;
  Summary summary_;
  Place place_;
};

}  // namespace seckill::detail::redis
