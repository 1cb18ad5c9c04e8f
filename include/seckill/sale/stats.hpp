#pragma once

#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <numeric>

#include <absl/status/status.h>

#include "seckill/core/clock.hpp"
#include "seckill/detail/base/atomic.hpp"
#include "seckill/detail/base/thread_index.hpp"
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
  absl::Status last_error{};       // OK again after a round that succeeds.

  [[nodiscard]] std::uint64_t count(Outcome outcome) const noexcept {
    return outcomes[static_cast<std::size_t>(outcome)];
  }
  [[nodiscard]] std::uint64_t requests() const noexcept {
    return std::accumulate(outcomes.begin(), outcomes.end(), std::uint64_t{0});
  }
};

namespace detail {

// Exact counts, striped by thread so that counting a loser writes no shared cache line.
class OutcomeCounts {
 public:
  // Relaxed, here and below: the counts order nothing.
  void add(Outcome outcome) noexcept {
    stripes_[thread_index() % stripes_.size()].counts[static_cast<std::size_t>(outcome)].fetch_add(
        1, std::memory_order_relaxed);
  }

  [[nodiscard]] std::array<std::uint64_t, outcome_count> totals() const noexcept {
    std::array<std::uint64_t, outcome_count> sums{};
    for (const Stripe& stripe : stripes_) {
      for (std::size_t i = 0; i < outcome_count; ++i) {
        sums[i] += stripe.counts[i].load(std::memory_order_relaxed);
      }
    }
    return sums;
  }

 private:
  struct alignas(cache_line_bytes) Stripe {
    std::array<std::atomic<std::uint64_t>, outcome_count> counts{};
  };

  std::array<Stripe, 64> stripes_{};
};

}  // namespace detail
}  // namespace seckill
