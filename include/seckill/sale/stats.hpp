#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <numeric>

#include <absl/status/status.h>

#include "seckill/core/clock.hpp"
#include "seckill/order/purchase.hpp"

namespace seckill {

// Counts are of this instance, since it was opened.
struct Stats {
  std::array<std::uint64_t, outcome_count> outcomes{};
  std::int64_t available = 0;      // Units on sale.
  std::size_t backlog = 0;         // Orders that wait for the store.
  Duration oldest_queued{};        // How long the first of them has waited.
  std::uint64_t store_writes = 0;  // Transactions that wrote orders.
  std::uint64_t store_errors = 0;  // Failed rounds of background work.
  absl::Status last_error{};       // Why it has stopped selling, or else how the latest round went.

  [[nodiscard]] std::uint64_t count(Outcome outcome) const noexcept {
    return outcomes[static_cast<std::size_t>(outcome)];
  }
  [[nodiscard]] std::uint64_t requests() const noexcept {
    return std::accumulate(outcomes.begin(), outcomes.end(), std::uint64_t{0});
  }
};

}  // namespace seckill
