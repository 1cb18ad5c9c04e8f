#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <numeric>

#include <absl/status/status.h>

#include "seckill/core/clock.hpp"
#include "seckill/order/purchase.hpp"

namespace seckill {

// A histogram of how long something took.
struct Latencies {
  static constexpr auto bounds = [] {
    using namespace std::chrono_literals;
    return std::to_array<Duration>(
        {1ms, 2ms, 5ms, 10ms, 20ms, 50ms, 100ms, 200ms, 500ms, 1s, 2s, 5s});
  }();

  // counts[i] is how many took longer than bounds[i - 1], and at most bounds[i]. The last count has
  // no upper bound.
  std::array<std::uint64_t, bounds.size() + 1> counts{};
  Duration total{};

  void add(Duration span) noexcept {
    ++counts[static_cast<std::size_t>(std::ranges::lower_bound(bounds, span) - bounds.begin())];
    total += span;
  }
};

// The figures that Sale::stats() returns. Outcomes, writes, errors and latencies count what this
// instance has done since it was opened. The other figures describe the whole sale, as this
// instance last saw it.
struct Stats {
  // How many purchases had each Outcome; see count().
  std::array<std::uint64_t, outcome_count> outcomes{};
  std::int64_t available = 0;      // Units on sale.
  std::size_t backlog = 0;         // Accepted orders that are not stored yet.
  Duration oldest_queued{};        // How long the oldest of those orders has waited.
  std::uint64_t store_writes = 0;  // Transactions that wrote changes.
  // How often the background work has failed, and had to be retried.
  std::uint64_t store_errors = 0;
  // Why this instance has stopped selling, or else the result of its latest background work.
  absl::Status last_error{};
  bool paused = false;
  // How many orders are in each state; see count().
  std::array<std::int64_t, order_state_count> orders{};
  std::int64_t refunds_due = 0;  // Payments, or parts of them, that are owed back.
  Latencies commit_latency{};    // How long each of the `store_writes` took.
  // Orders, payments, expiries and holds for the waiting list that this instance has tried to
  // store, and will try again.
  std::size_t changes_waiting = 0;

  [[nodiscard]] std::uint64_t count(Outcome outcome) const noexcept {
    return outcomes[static_cast<std::size_t>(outcome)];
  }
  [[nodiscard]] std::int64_t count(OrderState state) const noexcept {
    return orders[static_cast<std::size_t>(state)];
  }
  [[nodiscard]] std::uint64_t requests() const noexcept {
    return std::accumulate(outcomes.begin(), outcomes.end(), std::uint64_t{0});
  }
};

}  // namespace seckill
