#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "seckill/order/detail/cart.hpp"
#include "seckill/reserve/reservations.hpp"
#include "seckill/sale/audit.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill::detail {

// Builds an Audit. It starts from the store's figures. To compare them with reservations that are
// behind, call undo() for each change that those have not applied, and then use_balances().
class Auditor {
 public:
  // `tally` must outlive it.
  explicit Auditor(const Tally& tally)
      : tally_(tally),
        audit_{.stock = tally.sale.stock,
               .available = tally.sale.available,
               .placed = tally.placed,
               .paid = tally.paid,
               .withheld = tally.sale.withheld} {
    for (const ItemRecord& item : tally.items) {
      index_.emplace(item.id, audit_.items.size());
      audit_.items.push_back({.id = item.id,
                              .stock = item.stock,
                              .available = item.available,
                              .withheld = item.withheld});
    }
    for (const Tally::Sum& sum : tally.sums) add(sum.item, sum.placed, sum.paid);
    store_agrees_ = count_missing() == Diagnosis::settled;
  }

  // Takes the store's figures back to before `change`, so that both sides describe one instant.
  void undo(const Change& change) {
    ++audit_.unapplied;
    if (const Adjustment* adjustment = change.adjustment()) {
      if (!adjustment->item.is_pool) audit_.stock -= adjustment->units;
      if (ItemAudit* item = find(adjustment->item.id)) item->stock -= adjustment->units;
    }
    if (!change.has_order()) return;
    count(change.order, change.order.state, -1);
    count(change.old_cart() ? with_cart(change.order, *change.old_cart()) : change.order,
          change.previous, +1);
    if (const LedgerEntry* part = change.entry();
        part && change.kind == ChangeKind::units_returned) {
      count({.quantity = part->quantity, .lines = part->lines}, OrderState::paid, +1);
    }
  }

  // Takes the available, queued and claimed units from the reservations, in place of the store's.
  void use_balances(const Balances& balances) {
    audit_.available = balances.snapshot.available;
    audit_.queued = balances.snapshot.queued;
    audit_.claimed = balances.snapshot.claimed;
    for (ItemAudit& item : audit_.items) item.available = 0;
    for (const Balances::Row& row : balances.items) {
      if (ItemAudit* item = find(row.item)) {
        item->available = row.available;
        item->reserved = row.reserved;
      }
    }
  }

  Audit finish() && {
    audit_.diagnosis = count_missing();
    if (audit_.diagnosis == Diagnosis::settled && !store_agrees_) {
      audit_.diagnosis = Diagnosis::inconsistent;
    }
    if (audit_.diagnosis == Diagnosis::settled && audit_.withheld > 0)
      audit_.diagnosis = Diagnosis::drift;
    if (tally_.sale.settings.halted) audit_.diagnosis = Diagnosis::lost_orders;
    return std::move(audit_);
  }

 private:
  ItemAudit* find(std::string_view id) {
    const auto found = index_.find(id);
    return found == index_.end() ? nullptr : &audit_.items[found->second];
  }

  // Adds the units of an order in this state to the figures or, with a sign of -1, takes them out.
  void count(const Order& order, OrderState state, std::int64_t sign) {
    order.for_each_line([&](std::string_view item, std::int64_t units) {
      const std::int64_t placed = state == OrderState::placed ? sign * units : 0;
      const std::int64_t paid = state == OrderState::paid ? sign * units : 0;
      audit_.placed += placed;
      audit_.paid += paid;
      add(item, placed, paid);
    });
  }

  // Adds units to the figures of an item and of its pool.
  void add(std::string_view id, std::int64_t placed, std::int64_t paid) {
    for (int level = 0; level < 2; ++level) {
      ItemAudit* item = find(id);
      if (!item) return;
      item->placed += placed;
      item->paid += paid;
      id = tally_.items[static_cast<std::size_t>(item - audit_.items.data())].pool;
    }
  }

  Diagnosis count_missing() {
    std::int64_t least = 0;
    std::int64_t most = 0;
    const auto balance = [&](auto& row, std::int64_t reserved) {
      const std::int64_t holds = tally_.sale.terms.units_held(OrderState::placed, row.placed);
      row.missing = row.stock - row.available - reserved - holds - row.paid;
      least = std::min(least, row.missing);
      most = std::max(most, row.missing);
    };
    balance(audit_,
            tally_.sale.terms.units_held(OrderState::queued, audit_.queued) + audit_.claimed);
    for (ItemAudit& item : audit_.items) balance(item, item.reserved);
    if (most > 0) return Diagnosis::lost_orders;
    return least < 0 ? Diagnosis::inconsistent : Diagnosis::settled;
  }

  const Tally& tally_;
  Audit audit_;
  std::unordered_map<std::string_view, std::size_t> index_;
  bool store_agrees_ = false;
};

}  // namespace seckill::detail
