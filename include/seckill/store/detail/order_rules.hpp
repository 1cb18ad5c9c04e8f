#pragma once

// The rules of placing, renewing, expiring and cancelling orders. Like all rules, each works only
// on a SaleTransaction, and repeating it has no further effect.
//
// A hold keeps a placed, unpaid order's units for it, until its deadline. A hold has lapsed
// when its deadline has passed, and has expired once that is stored. Users are told `expired` for
// both, by state_at() and in error messages. Order::retakes counts a hold's renewals.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "seckill/reserve/reservations.hpp"
#include "seckill/store/detail/availability.hpp"

namespace seckill::detail::rules {

// Claims units from the reservations (see reserve/reservations.hpp), and returns whether they were
// granted. A rule must do this before it takes units, because units that look free in the store may
// have been promised to a buyer whose order is still queued.
using MakeClaim = absl::FunctionRef<absl::StatusOr<bool>(const Claim&)>;

// Returns an error unless the sale's guards would let the order's buyer have its cart.
using CheckGuards = absl::FunctionRef<absl::Status(const Order&)>;

// Claims units of one item or one pool, and returns whether they were granted. A claim on an item
// does not touch its pool.
inline absl::StatusOr<bool> claim_stock(SaleTransaction& txn, MakeClaim make_claim,
                                        std::string_view name, std::string_view id,
                                        std::int64_t units) {
  // With Deduct::on_payment a queued order holds no stock, so no buyer has been promised these
  // units.
  if (txn.sale().terms.deduct == Deduct::on_payment) return true;
  Claim claim{.name = concat(name, ":", units, ":", id),
              .quantity = txn.item_or_pool(id)->is_pool ? 0 : units,
              .kind = ClaimKind::stock};
  if (!id.empty()) claim.lines.push_back({std::string(id), units});
  return make_claim(claim);
}

// The hook vetoes a change in one of two ways. It delays the change, which may then succeed later,
// or it rejects the change for good. Both functions return false for null, which means no veto.
inline bool is_delay(const Veto* veto) noexcept { return veto != nullptr && veto->deferred; }
inline bool is_rejection(const Veto* veto) noexcept { return veto != nullptr && !veto->deferred; }

// Returns an error that asks the caller to try again, if there is a veto. This is for a change that
// records a fact, such as the ledger's entry for money that has come, which the hook can delay but
// cannot make untrue.
inline absl::Status unavailable_if_vetoed(const Veto* veto) {
  return veto ? absl::UnavailableError(veto->reason.message()) : absl::OkStatus();
}

// Returns the error for a vetoed change that the caller asked for: the hook's own error if it
// rejected the change, or Unavailable if it only delayed it.
inline absl::Status error_for(const Veto* veto) {
  return is_rejection(veto) ? veto->reason : unavailable_if_vetoed(veto);
}

inline Order with_state(const Order& order, OrderState state) {
  Order next = order;
  next.state = state;
  return next;
}

inline Order with_new_hold(SaleTransaction& txn, const Order& order) {
  Order next = with_state(order, OrderState::placed);
  const Duration hold = txn.sale().settings.pay_within;
  next.deadline = hold > Duration::zero() ? std::optional(txn.now() + hold) : std::nullopt;
  return next;
}

// Stores `order` as failed. `stored` is its present row, or null for a new order. Returns the veto
// that prevented this, or null.
inline const Veto* fail(SaleTransaction& txn, const Order* stored, const Order& order,
                        std::string reason) {
  Order failed = with_state(order, OrderState::failed);
  failed.reason = std::move(reason);
  failed.reason.resize(std::min<std::size_t>(failed.reason.size(), 512));
  return txn.write(stored, std::move(failed));
}

// Stores a queued order as `placed`, after checking the stock and the caps again. An order that
// does not fit or is rejected is stored as `failed`, so that a second delivery cannot succeed
// later. Returns false if the hook has delayed the order, which the transaction then sees as
// `queued`.
inline bool place(SaleTransaction& txn, const Order& pending) {
  if (const Order* known = txn.find(pending.ref())) return known->state != OrderState::queued;
  const SaleRecord& sale = txn.sale();
  const std::int64_t cap = std::max(sale.settings.max_per_buyer,
                                    pending.sequence < sale.cap_since ? sale.highest_cap : 0);
  const auto missing = find_shortfall(txn, pending, OrderState::placed, cap);
  const Veto* veto = missing ? nullptr : txn.write(nullptr, with_new_hold(txn, pending));
  if (missing || is_rejection(veto)) {
    veto = fail(txn, nullptr, pending,
                missing ? describe(txn, *missing) : std::string(veto->reason.message()));
  }
  if (veto) txn.keep(with_state(pending, OrderState::queued));
  return veto == nullptr;
}

// Loads in bulk the rows that placing the `pending` orders will need, and the orders of the buyers
// whose tags are in `others`.
inline void prepare(SaleTransaction& txn, std::span<const Order> pending,
                    std::vector<std::uint32_t> others = {}) {
  txn.reserve_changes(pending.size() + others.size());
  others.reserve(pending.size() + others.size());
  for (const Order& order : pending) others.push_back(txn.tag(order.ref()));
  txn.load_buyers(std::move(others));
  txn.load_items(pending);
}

// Returns Unavailable if the hook has delayed storing the order. Until it is stored, such an order
// can only be cancelled.
inline absl::Status check_stored(SaleTransaction& txn, const Order* order) {
  if (!order || order->state != OrderState::queued) return absl::OkStatus();
  const Veto* veto = txn.find_veto(order->ref(), OrderState::failed, ChangeKind::order);
  return unavailable_if_vetoed(
      veto ? veto : txn.find_veto(order->ref(), OrderState::placed, ChangeKind::order));
}

// Claims again what an expired order had while it was placed, and returns whether it got it. That
// is its share of the buyer's caps and, unless the sale deducts stock only on payment, its units.
inline absl::StatusOr<bool> reclaim(SaleTransaction& txn, const Order& order,
                                    MakeClaim make_claim) {
  const SaleRecord& sale = txn.sale();
  if (find_shortfall(txn, order, OrderState::placed, sale.settings.max_per_buyer)) return false;
  // The waiting list has priority for free units, but it is not served while the sale is paused.
  const bool list_may_want_the_units = sale.waiting_may_fit;
  if (sale.settings.paused && list_may_want_the_units) {
    return error(absl::StatusCode::kUnavailable,
                 "the waiting list comes first; try again when the sale has resumed");
  }
  const bool needs_units = sale.terms.deduct == Deduct::on_order;
  return make_claim({.name = sale.order_id(order.ref()),
                     .buyer = order.buyer,
                     .quantity = order.quantity,
                     .lines = order.lines,
                     .kind = needs_units ? ClaimKind::order : ClaimKind::quota});
}

// Gives a lapsed or expired order a new hold if it can, and returns whether it did.
inline absl::StatusOr<bool> renew(SaleTransaction& txn, const Order& order, MakeClaim make_claim) {
  // If the hook has vetoed the new hold, claim nothing. The claim would go unused, and meanwhile
  // keep its units from the waiting list.
  const Veto* veto = txn.find_veto(order.ref(), OrderState::placed, ChangeKind::order);
  if (is_delay(veto)) return error_for(veto);
  if (is_rejection(veto)) return false;
  if (order.state == OrderState::expired) {
    const auto reclaimed = reclaim(txn, order, make_claim);
    SECKILL_TRY(reclaimed);
    if (!*reclaimed) return false;
  }
  Order next = with_new_hold(txn, order);
  ++next.retakes;
  txn.write(&order, std::move(next));
  return true;
}

// Returns SaleOptions::payment_grace, given as `wanted`, or else its default. It is how long a hold
// is kept for a payment that may be on its way. It sets no limit on how late a payment may come.
inline Duration grace(const Settings& settings, std::optional<Duration> wanted) {
  constexpr Duration usual = std::chrono::minutes(5);
  return wanted.value_or(
      settings.pay_within > Duration::zero() ? std::min(usual, settings.pay_within) : usual);
}

// Notes that money may arrive until this time, so that the sale is not erased before then.
inline void expect_payments(SaleTransaction& txn, WallTime until) {
  txn.sale().payments_until = std::max(txn.sale().payments_until, until);
}

// Ends a hold that is due, or extends it if the sale is recovering from an outage. Returns false if
// the hook has kept that from happening.
inline bool expire(SaleTransaction& txn, const Order& order, Duration grace) {
  if (const WallTime until = txn.sale().holds_last_until; txn.now() < until) {
    Order next = order;
    next.deadline = until;
    return txn.write(&order, std::move(next), ChangeKind::hold_extended) == nullptr;
  }
  expect_payments(txn, order.deadline.value_or(txn.now()) + grace);
  return txn.write(&order, with_state(order, OrderState::expired)) == nullptr;
}

absl::Status do_not_charge(const auto&... why) {
  return error(absl::StatusCode::kFailedPrecondition, "do not charge for this order: ", why...);
}

// Renews the lapsed hold of a buyer who wants to pay, if the order could be bought now.
inline absl::Status renew_to_pay(SaleTransaction& txn, const Order& order, MakeClaim make_claim,
                                 CheckGuards check_guards) {
  if (order.retakes > 0) return do_not_charge("its hold has expired, and was renewed once before");
  if (check_hours(txn.sale().settings, txn.now())) {
    return do_not_charge("its hold has expired, and the sale is not open");
  }
  if (const auto shut = find_shut_item(txn, cart_of(order))) {
    return do_not_charge("its hold has expired, and item '", shut->item, "' is not on sale now");
  }
  SECKILL_TRY(check_guards(order));
  if (order.state == OrderState::placed && txn.sale().count(OrderState::waiting) > 0) {
    return error(absl::StatusCode::kAborted, "the waiting list comes first; try again");
  }
  const auto renewed = renew(txn, order, make_claim);
  SECKILL_TRY(renewed);
  if (*renewed) return absl::OkStatus();
  return do_not_charge("its hold has expired, and its units cannot be had again");
}

// Returns the time until which the order's units are held for its payment. This call renews a hold
// once and extends it once, so that nobody can hoard a unit.
inline absl::StatusOr<WallTime> begin_payment(SaleTransaction& txn, OrderRef ref, Duration grace,
                                              MakeClaim make_claim, CheckGuards check_guards) {
  const Order* order = txn.find(ref);
  SECKILL_TRY(check_stored(txn, order));
  if (!order) return do_not_charge("it does not exist");
  if (state_at(order->state, order->deadline, txn.now()) == OrderState::expired) {
    SECKILL_TRY(renew_to_pay(txn, *order, make_claim, check_guards));
    order = txn.find(ref);
  }
  if (order->state != OrderState::placed) return do_not_charge("it is ", to_string(order->state));
  if (is_sold_out_for(txn, *order)) return do_not_charge("it is sold out");

  const WallTime until = txn.now() + grace;
  const WallTime deadline = order->deadline.value_or(WallTime::max());
  expect_payments(txn, until);
  const bool extends = deadline < until && !order->extended;
  if (order->paying && !extends) return deadline;
  Order next = *order;
  next.paying = true;
  if (extends) {
    next.deadline = until;
    next.extended = true;
  }
  const ChangeKind kind = extends ? ChangeKind::hold_extended : ChangeKind::payment_begun;
  SECKILL_TRY(unavailable_if_vetoed(txn.write(order, std::move(next), kind)));
  return extends ? until : deadline;
}

// Handles a cancel that arrives before its purchase, by storing a cancelled order (a tombstone)
// that will stop the purchase. It stores none for an order without a key, since that would shut the
// buyer out of the sale for good, nor once the sale has more tombstones than it could need.
inline absl::StatusOr<OrderState> leave_tombstone(SaleTransaction& txn, OrderRef ref) {
  SaleRecord& sale = txn.sale();
  constexpr std::int64_t spare_tombstones = 1000;
  if (ref.key.empty() || !ref.id.empty() || sale.tombstones >= spare_tombstones + sale.stock ||
      txn.orders_with_same_tag(ref).size() >= max_orders_per_buyer) {
    return OrderState::none;
  }
  Order tombstone{.buyer = std::string(ref.buyer),
                  .key = std::string(ref.key),
                  .state = OrderState::cancelled,
                  .created_at = txn.now(),
                  .tombstone = true};
  SECKILL_TRY(error_for(txn.write(nullptr, std::move(tombstone))));
  ++sale.tombstones;
  return OrderState::cancelled;
}

inline absl::StatusOr<OrderState> cancel(SaleTransaction& txn, OrderRef ref) {
  const Order* order = txn.find(ref);
  if (!order) return leave_tombstone(txn, ref);
  const OrderState state = order->state;
  if (!is_unpaid(state) && state != OrderState::expired && state != OrderState::waiting)
    return state;
  SECKILL_TRY(error_for(txn.write(order, with_state(*order, OrderState::cancelled))));
  return OrderState::cancelled;
}

}  // namespace seckill::detail::rules

namespace seckill::detail {

// Stores accepted orders in one transaction, skipping any that are stored already. Blocks.
inline absl::StatusOr<Update> place_orders(OrderStore& store, const SaleRecord& sale,
                                           std::span<const Order> pending,
                                           const SaleClock& clock = {}) {
  return run_transaction(store, sale, clock, [&](SaleTransaction& txn) {
    rules::prepare(txn, pending);
    for (const Order& order : pending) rules::place(txn, order);
    return absl::OkStatus();
  });
}

}  // namespace seckill::detail
