#pragma once

#include <array>
#include <cstddef>
#include <cstdint>

#include <absl/status/status.h>

#include "seckill/gate/stock_backend.hpp"
#include "seckill/reconcile/stock_reconciler.hpp"

namespace seckill {

// What one gate has done since it was opened.
struct StockGateStats {
  std::array<std::uint64_t, bought_count> answers{};  // See count().
  std::int64_t available = 0;                         // Units on sale.
  std::size_t backlog = 0;                            // Winners who wait for the next batch.
  std::uint64_t batches = 0;                          // Calls of the backend's store().
  std::uint64_t sent = 0;                             // Purchases in those calls.
  std::uint64_t errors = 0;                           // Failures passed to on_error.
  absl::Status last_error{};  // Why the backend counts as down, or OK while it is up.
  Drift drift{};              // What the latest reconciliation found.

  // Returns how many purchases got this answer.
  [[nodiscard]] std::uint64_t count(Bought answer) const noexcept {
    return answers[static_cast<std::size_t>(answer)];
  }
};

}  // namespace seckill
