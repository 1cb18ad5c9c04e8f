#pragma once

// The rules of joining the waiting list. list_server.hpp has the rules of serving it.
//
// The list consists of a sale's orders in the state `waiting`, sorted by number. Such an order is
// called an entry.

#include <algorithm>
#include <utility>

#include "seckill/store/detail/order_rules.hpp"

namespace seckill::detail::rules {

// Returns whether the entry's buyer is on the list already for one of its items. One place for each
// item keeps a buyer with a high cap from filling the list.
inline bool already_waits(SaleTransaction& txn, const Order& entry) {
  const Units wanted = cart_of(entry);
  return std::ranges::any_of(txn.orders_with_same_tag(entry.ref()), [&](const Order* other) {
    return other->state == OrderState::waiting && other->buyer == entry.buyer &&
           std::ranges::any_of(cart_of(*other),
                               [&](const auto& line) { return wanted.contains(line.first); });
  });
}

// Returns when the first of the entry's items closes.
inline WallTime first_closing(SaleTransaction& txn, const Order& entry) {
  WallTime first = WallTime::max();
  for (const OrderLine& line : entry.lines) {
    if (const ItemRecord* item = txn.item_or_pool(line.item))
      first = std::min(first, Hours::of(*item).closes_at);
  }
  return first;
}

// Puts a purchase that was found sold out on the waiting list, and returns the buyer's reply. If
// the list is full, or the sale or an item is not open, it returns `sold_out`.
inline absl::StatusOr<Reply> join_list(SaleTransaction& txn, const Order& entry,
                                       const Reply& sold_out) {
  SaleRecord& sale = txn.sale();
  if (const Order* known = txn.find(entry.ref())) {
    return repeat_of(state_at(known->state, known->deadline, txn.now()),
                     known->tombstone || fingerprint(*known) == fingerprint(entry));
  }
  if (check_hours(sale.settings, txn.now()) || find_shut_item(txn, cart_of(entry)) ||
      sale.count(OrderState::waiting) >= sale.settings.max_waiting) {
    return sold_out;
  }
  if (txn.orders_with_same_tag(entry.ref()).size() >= max_orders_per_buyer ||
      already_waits(txn, entry) ||
      find_shortfall(txn, entry, OrderState::waiting, sale.settings.max_per_buyer)) {
    return Reply{.outcome = Outcome::quota_exceeded};
  }
  const bool fits = !find_shortfall(txn, entry, OrderState::placed, sale.settings.max_per_buyer);
  Order next = with_state(entry, OrderState::waiting);
  next.created_at = txn.now();
  const Veto* veto = txn.write(nullptr, std::move(next));
  if (is_delay(veto)) return error_for(veto);
  if (is_rejection(veto)) return Reply{.outcome = Outcome::blocked};
  sale.waiting_may_fit = sale.waiting_may_fit || fits;
  sale.list_closes_at =
      std::min(sale.list_closes_at.value_or(WallTime::max()), first_closing(txn, entry));
  return Reply{.outcome = Outcome::waiting, .state = OrderState::waiting};
}

// Returns when the sale, or an item that somebody waits for, next closes.
inline WallTime next_dismissal(const SaleRecord& sale) {
  return std::min(sale.settings.closes_at, sale.list_closes_at.value_or(WallTime::max()));
}

// Returns when the list next needs a transaction, even if the sale has no other work.
inline WallTime list_due_at(const SaleRecord& sale) {
  const Settings& settings = sale.settings;
  if (settings.halted) return WallTime::max();
  if (sale.count(OrderState::waiting) == 0)
    return sale.set_aside.empty() ? WallTime::max() : WallTime::min();
  if (sale.waiting_may_fit && !settings.paused) return WallTime::min();
  return next_dismissal(sale);
}

}  // namespace seckill::detail::rules
