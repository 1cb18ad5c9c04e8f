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

  // Of those above the bound before, and up to their own. The last has no bound.
  std::array<std::uint64_t, bounds.size() + 1> counts{};
  Duration total{};

  void add(Duration span) noexcept {
    ++counts[static_cast<std::size_t>(std::ranges::lower_bound(bounds, span) - bounds.begin())];
    total += span;
  }
};

// Outcomes, writes, errors and latencies are of this instance, since it was opened. The rest is of
// the whole sale, as this instance last saw it.
struct Stats {
  std::array<std::uint64_t, outcome_count> outcomes{};
  std::int64_t available = 0;      // Units on sale.
  std::size_t backlog = 0;         // Orders that wait for the store.
  Duration oldest_queued{};        // How long the first of them has waited.
  std::uint64_t store_writes = 0;  // Transactions that wrote changes.
  std::uint64_t store_errors = 0;  // Failed rounds of background work.
  absl::Status last_error{};       // Why it has stopped selling, or else how the latest round went.
  bool paused = false;
  std::array<std::int64_t, order_state_count> orders{};  // By state; see count().
  std::int64_t refunds_due = 0;  // Payments, or parts of them, that are owed back.
  Latencies commit_latency{};    // Of the `store_writes`.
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
