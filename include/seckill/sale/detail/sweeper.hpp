#pragma once

#include <algorithm>
#include <cstddef>
#include <optional>
#include <span>
#include <string>

#include "seckill/store/detail/order_rules.hpp"

namespace seckill::detail {

// Expires the unpaid orders whose deadline has passed. One such pass is called a sweep.
//
// Threads: one at a time.
class Sweeper {
 public:
  static constexpr std::size_t batch = 4096;

  explicit Sweeper(std::optional<Duration> grace) : grace_(grace) {}

  // Returns when a sweep is next needed. While a sale is halted nobody can pay, so no hold ends.
  [[nodiscard]] static WallTime due_at(const SaleRecord& sale) noexcept {
    return sale.settings.halted ? WallTime::max() : sale.first_deadline;
  }

  // Ends up to a batch of the holds that were due at `cutoff`. It passes over those that the hook
  // refuses, and those whose ids are in `pinned`, which is sorted. Returns whether more may be due.
  bool sweep(SaleTransaction& txn, WallTime cutoff, std::span<const std::string> pinned) {
    SaleRecord& sale = txn.sale();
    passed_over_ = {};
    const WallTime first = due_at(sale);
    if (first > cutoff) return false;

    const std::size_t limit = batch + stuck_.pinned + stuck_.refused;
    const auto holds = txn.list(query(first - Duration(1), cutoff, limit));
    txn.load_items();
    WallTime next = holds.size() == limit ? first : WallTime::max();
    for (const Order* order : holds) {
      const WallTime deadline = order->deadline.value_or(WallTime::max());
      if (deadline > cutoff) continue;
      const bool is_pinned =
          !pinned.empty() && std::ranges::binary_search(pinned, sale.order_id(order->ref()));
      if (!is_pinned && rules::expire(txn, *order, rules::grace(sale.settings, grace_))) continue;
      ++(is_pinned ? passed_over_.pinned : passed_over_.refused);
      next = std::min(next, deadline);
    }
    if (next == WallTime::max()) {
      for (const Order* order : txn.list(query(cutoff, WallTime::max(), 1))) {
        // If this transaction has changed the order, its stored deadline is unknown, so assume the
        // earliest.
        const bool moved = order->sequence > txn.start_sequence();
        next = moved ? cutoff + Duration(1) : order->deadline.value_or(first);
      }
    }
    // The store cannot list the holds that this transaction gives.
    sale.first_deadline = std::min(next, txn.first_deadline_given());
    return holds.size() == limit;
  }

  // Call once the sweep's transaction has committed.
  void committed() noexcept { stuck_ = passed_over_; }

  // Returns how many holds are due, and wait for the hook.
  [[nodiscard]] std::size_t refused() const noexcept { return stuck_.refused; }

 private:
  struct PassedOver {
    std::size_t pinned = 0;
    std::size_t refused = 0;
  };

  static Query query(WallTime after, WallTime until, std::size_t limit) {
    return {.list = Query::List::holds,
            .after = after.time_since_epoch().count(),
            .until = until.time_since_epoch().count(),
            .limit = limit};
  }

  const std::optional<Duration> grace_;
  PassedOver passed_over_;
  // The holds that the last committed sweep could not end. The next one reads past them.
  PassedOver stuck_;
};

}  // namespace seckill::detail
