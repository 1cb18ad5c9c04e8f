#pragma once

// The rules of payments and refunds. The ledger lists the money that is owed back or has gone back.
// One payment may cover several orders, and each order's part of it is called a share.
//
// Invariant: each payment that was reported is either the `payment_id` of a paid order, or has an
//            entry in the ledger. Dismissed entries aside, it is both only after a partial refund.

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/order/detail/order_id.hpp"
#include "seckill/store/detail/order_rules.hpp"

namespace seckill::detail::rules {

// Returns the refund key of the entry for all that is left of one order's share of a payment. It is
// derived, so that it stays the same after the store has been restored from a backup.
inline std::string key_of_share(std::string_view order_id, std::string_view payment_id) {
  return concat(order_id, "-", stable_hash(payment_id, 0));
}

// Sets the units of `entry` to those that its payment has paid for and that have not been refunded.
// That is the order's whole cart, unless this payment is the one that has had partial refunds.
inline void set_units(LedgerEntry& entry, const Order& order) {
  const bool refunds_count = order.payment_id == entry.payment_id;
  entry.quantity = order.quantity - (refunds_count ? order.returned : 0);
  for (const OrderLine& line : order.lines) {
    const std::int64_t units = line.quantity - (refunds_count ? line.returned : 0);
    if (units > 0) entry.lines.push_back({line.item, units});
  }
}

// Returns an entry for all that is left of the order's share of a payment.
inline LedgerEntry new_entry(SaleTransaction& txn, OrderRef ref, std::string_view payment_id,
                             Payment verdict, RefundState state = RefundState::due) {
  const OrderId id = OrderId::of(txn.sale(), ref);
  const Order* order = txn.find(ref);
  if (order) ref = order->ref();
  LedgerEntry entry{.buyer = std::string(ref.buyer),
                    .key = std::string(ref.key),
                    .payment_id = std::string(payment_id),
                    .order_id = id.text(),
                    .refund_key = key_of_share(id.text(), payment_id),
                    .verdict = verdict,
                    .state = state,
                    .buyer_tag = id.tag};
  if (order) set_units(entry, *order);
  return entry;
}

// Returns the ledger's entries for one payment of one order, without those that were dismissed.
inline std::vector<const LedgerEntry*> standing_entries(SaleTransaction& txn, OrderRef ref,
                                                        std::string_view payment_id) {
  std::vector<const LedgerEntry*> entries = txn.ledger_entries(ref, payment_id);
  std::erase_if(entries, [](const auto* entry) { return entry->state == RefundState::dismissed; });
  return entries;
}

// Writes a ledger entry, and in two cases changes its order too:
// - The order's first payment could not be accepted, which makes the order `refund_due`.
// - The refund of that payment is confirmed or dismissed, which makes the order `cancelled`.
// An entry that is `early` never changes the order.
inline absl::Status record(SaleTransaction& txn, const Order* order, LedgerEntry entry) {
  const bool dismissed = entry.state == RefundState::dismissed;
  const bool first_payment = order != nullptr && order->payment_id.empty() &&
                             entry.verdict != Payment::no_such_order && !dismissed;
  const bool closes_refund = order != nullptr && order->state == OrderState::refund_due &&
                             order->payment_id == entry.payment_id;
  if (entry.state == RefundState::early || !(first_payment || closes_refund)) {
    return unavailable_if_vetoed(txn.write(std::move(entry)));
  }
  const bool due = entry.state == RefundState::due;
  Order next = with_state(*order, due ? OrderState::refund_due : OrderState::cancelled);
  next.payment_id = dismissed ? "" : entry.payment_id;
  return unavailable_if_vetoed(
      txn.write(order, std::move(next), ChangeKind::order, std::move(entry)));
}

inline absl::Status mark(SaleTransaction& txn, OrderRef ref, LedgerEntry entry, RefundState state) {
  entry.state = state;
  return record(txn, txn.find(ref), std::move(entry));
}

// Marks an order as paid if it can be, and returns whether it did. The deadline plays no part: an
// order stays `placed` until a sweep stores it as `expired`, and only then does it need a new hold
// first. The money has already come, so unlike begin_payment() this ignores the hours, the guards
// and the number of earlier renewals.
inline absl::StatusOr<bool> pay(SaleTransaction& txn, const Order* order,
                                std::string_view payment_id, MakeClaim make_claim) {
  if (order->state != OrderState::placed && order->state != OrderState::expired) return false;
  if (is_sold_out_for(txn, *order)) return false;
  if (order->state == OrderState::expired) {
    const auto renewed = renew(txn, *order, make_claim);
    SECKILL_TRY(renewed);
    if (!*renewed) return false;
    order = txn.find(order->ref());
  }
  Order next = with_state(*order, OrderState::paid);
  next.payment_id = payment_id;
  const Veto* veto = txn.write(order, std::move(next));
  if (is_delay(veto)) return error_for(veto);
  return veto == nullptr;
}

// Records the notice of a payment. It pays for the order if it can, and otherwise enters the ledger
// as money that is owed back. A repeated notice changes nothing.
inline absl::StatusOr<Payment> confirm_payment(SaleTransaction& txn, OrderRef ref,
                                               std::string_view payment_id, MakeClaim make_claim) {
  const Order* order = txn.find(ref);
  SECKILL_TRY(check_stored(txn, order));
  const bool repeat = order != nullptr && order->payment_id == payment_id;
  if (repeat && order->state == OrderState::paid) return Payment::already_paid;

  const std::vector<const LedgerEntry*> entries = standing_entries(txn, ref, payment_id);
  for (const LedgerEntry* entry : entries) {
    if (entry->state == RefundState::due) return entry->verdict;
    if (entry->state == RefundState::early) SECKILL_TRY(mark(txn, ref, *entry, RefundState::done));
  }
  if (repeat || !entries.empty()) return Payment::refunded;

  Payment verdict = order ? Payment::paid_twice : Payment::no_such_order;
  if (order && order->payment_id.empty()) {
    const auto paid = pay(txn, order, payment_id, make_claim);
    SECKILL_TRY(paid);
    if (*paid) return Payment::paid;
    verdict = Payment::refund_due;
  }
  SECKILL_TRY(record(txn, txn.find(ref), new_entry(txn, ref, payment_id, verdict)));
  return verdict;
}

// Takes the units of `entry` out of the stock. Call it before their order gives them up, so that no
// buyer sees them on sale in between.
inline void write_off(SaleTransaction& txn, LedgerEntry& entry) {
  entry.written_off = true;
  if (entry.lines.empty()) txn.adjust({}, -entry.quantity);
  for (const OrderLine& line : entry.lines) {
    const ItemRecord* item = txn.item_or_pool(line.item);
    // The item is null if it could not be loaded, and the pool also if the item has none.
    for (const ItemRecord* record : {item, item ? txn.item_or_pool(item->pool) : nullptr}) {
      if (record) txn.adjust(record->id, -line.quantity);
    }
  }
}

// Records that the provider has taken back all that was left of a payment. The notice of the
// payment itself may not have arrived yet.
inline absl::Status payment_reversed(SaleTransaction& txn, OrderRef ref,
                                     std::string_view payment_id, bool restock) {
  SECKILL_TRY(check_stored(txn, txn.find(ref)));
  const std::vector<const LedgerEntry*> entries = standing_entries(txn, ref, payment_id);
  for (const LedgerEntry* entry : entries) {
    if (entry->state == RefundState::due) SECKILL_TRY(mark(txn, ref, *entry, RefundState::done));
  }
  const Order* order = txn.find(ref);
  if (!order || order->payment_id != payment_id) {
    if (!entries.empty()) return absl::OkStatus();
    return record(txn, order,
                  new_entry(txn, ref, payment_id, Payment::refunded, RefundState::early));
  }
  if (order->state != OrderState::paid) return absl::OkStatus();
  LedgerEntry entry = new_entry(txn, ref, payment_id, Payment::refund_due, RefundState::done);
  SECKILL_TRY(unavailable_if_vetoed(
      txn.find_veto(order->ref(), OrderState::cancelled, ChangeKind::order, entry.refund_key)));
  if (!restock) write_off(txn, entry);
  txn.write(order, with_state(*order, OrderState::cancelled), ChangeKind::order, std::move(entry));
  return absl::OkStatus();
}

// Takes the entry with this key off the list of refunds that are due, as `done` or as `dismissed`.
// A payment that is reported again after a dismissal gets a new entry with the same key. `number`
// tells them apart; with 0 the newest is meant.
inline absl::Status close_refund(SaleTransaction& txn, OrderRef ref, std::string_view payment_id,
                                 std::string_view key, RefundState state,
                                 std::uint64_t number = 0) {
  SECKILL_TRY(check_stored(txn, txn.find(ref)));
  const LedgerEntry* found = nullptr;
  for (const LedgerEntry* entry : txn.ledger_entries(ref, payment_id)) {
    if (number != 0 && entry->number != number) continue;
    if (entry->refund_key == key && (!found || entry->number > found->number)) found = entry;
  }
  if (found) {
    const bool open = found->state == RefundState::due ||
                      (found->state == RefundState::dismissed && state == RefundState::done);
    return open ? mark(txn, ref, *found, state) : absl::OkStatus();
  }
  // This is a key that the sale gives out, so its entry must have been lost in a restore. The money
  // has gone back all the same, so record that.
  if (state == RefundState::done && key == key_of_share(txn.sale().order_id(ref), payment_id)) {
    return payment_reversed(txn, ref, payment_id, false);
  }
  return error(absl::StatusCode::kInvalidArgument, "payment '", payment_id,
               "' of this order has no refund '", key, "'");
}

// Returns the order with the units of `part` marked as returned, or InvalidArgument if it does not
// have them.
inline absl::StatusOr<Order> take_back(const Order& order, const KeyedCart& part) {
  const auto refuse = [](const auto&... why) {
    return error(absl::StatusCode::kInvalidArgument, "cannot refund ", why...);
  };
  if (order.lines.empty() != part.lines.empty()) {
    return refuse(order.lines.empty() ? "lines: this sale has no items; give a quantity"
                                      : "a quantity: this sale has items; give lines");
  }
  Order next = order;
  for (const OrderLine& asked : part.lines) {
    const auto line = std::ranges::find(next.lines, asked.item, &OrderLine::item);
    const std::int64_t left = line == next.lines.end() ? 0 : line->quantity - line->returned;
    if (asked.quantity > left) {
      return refuse(asked.quantity, " of '", asked.item, "': the order has ", left);
    }
    line->returned += asked.quantity;
  }
  const std::int64_t left = order.quantity - order.returned;
  if (part.quantity > left) return refuse(part.quantity, " units: the order has ", left);
  next.returned += part.quantity;
  return next;
}

// Refunds a paid order, and returns its state afterwards. `part` has the key of the call and the
// units to refund. If it has no units, all that is left of the order is refunded.
inline absl::StatusOr<OrderState> refund(SaleTransaction& txn, OrderRef ref, const KeyedCart& part,
                                         bool restock) {
  const Order* order = txn.find(ref);
  SECKILL_TRY(check_stored(txn, order));
  const OrderState state =
      order ? state_at(order->state, order->deadline, txn.now()) : OrderState::none;
  const bool whole = part.quantity == 0;
  if (order && !whole) {
    for (const LedgerEntry* earlier : txn.ledger_entries(ref, order->payment_id)) {
      if (earlier->refund_key != part.key) continue;
      if (earlier->quantity == part.quantity && earlier->lines == part.lines) return state;
      return error(absl::StatusCode::kAlreadyExists, "refund '", part.key, "' was of other units");
    }
  }
  if (state != OrderState::paid) {
    if (whole) return state;
    return error(absl::StatusCode::kFailedPrecondition, "cannot refund part of an order that is ",
                 to_string(state));
  }

  LedgerEntry entry = new_entry(txn, ref, order->payment_id, Payment::refund_due);
  if (!whole) entry.refund_key = part.key;
  absl::StatusOr<Order> next = whole ? *order : take_back(*order, part);
  SECKILL_TRY(next);
  ChangeKind kind = ChangeKind::units_returned;
  if (whole || next->returned == next->quantity) {
    next = with_state(*order, OrderState::cancelled);
    kind = ChangeKind::order;
  } else {
    entry.quantity = part.quantity;
    entry.lines = part.lines;
  }
  const OrderState after = next->state;
  SECKILL_TRY(error_for(txn.find_veto(order->ref(), after, kind, entry.refund_key)));
  if (!restock) write_off(txn, entry);
  txn.write(order, *std::move(next), kind, std::move(entry));
  return after;
}

}  // namespace seckill::detail::rules
