#pragma once

// The rules of placing and holding orders. Like those of money and of the sale, each works on the
// SaleTransaction alone, and may be repeated without effect.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "seckill/reserve/reservations.hpp"
#include "seckill/store/detail/sale_transaction.hpp"

namespace seckill::detail::rules {

// Reserve, then commit: asks the reservations for units that a rule is about to take from the
// store, where they may look free though a queued buyer has been promised them.
using Reserve = absl::FunctionRef<absl::StatusOr<bool>(const Claim&)>;

// Returns an error unless the sale's guards would let the order's buyer have its cart.
using CheckGuards = absl::FunctionRef<absl::Status(const Order&)>;

inline absl::StatusOr<bool> reserve_first(SaleTransaction& txn, Reserve reserve,
                                          const Claim& claim) {
  const SaleRecord& sale = txn.sale();
  if (sale.sellers.empty() || sale.terms.units_held(OrderState::queued, 1) == 0) return true;
  return reserve(claim);
}

// For units of an item or a pool alone.
inline Claim removal(std::string_view name, const ItemRecord& item, std::int64_t units) {
  Claim claim{.name = concat(name, ":", units, ":", item.id),
              .quantity = item.is_pool ? 0 : units,
              .kind = ClaimKind::stock};
  if (!item.id.empty()) claim.lines.push_back({item.id, units});
  return claim;
}

// Returns an error that asks the caller to try again, if there is a veto. This is for a change that
// records a fact, such as a payment, which the hook can delay but cannot make untrue.
inline absl::Status retry_if(const Veto* veto) {
  return veto ? absl::UnavailableError(veto->reason.message()) : absl::OkStatus();
}

// The same for a change that the caller asked for, which the hook may also reject for good.
inline absl::Status outcome(const Veto* veto) {
  return veto && !veto->deferred ? veto->reason : retry_if(veto);
}

inline Order moved(const Order& order, OrderState state) {
  Order next = order;
  next.state = state;
  return next;
}

inline Order with_new_hold(SaleTransaction& txn, const Order& order) {
  Order next = moved(order, OrderState::placed);
  const Duration hold = txn.sale().settings.pay_within;
  next.deadline = hold > Duration::zero() ? std::optional(txn.now() + hold) : std::nullopt;
  return next;
}

inline std::string why_failed(SaleTransaction& txn, const Shortfall& missing) {
  if (!txn.item_or_pool(missing.item) && missing.outcome == Outcome::sold_out) {
    return concat(unknown_item, ": '", missing.item, "'");
  }
  return concat(to_string(missing.outcome), missing.item.empty() ? "" : ": ", missing.item);
}

// `stored` is null for a new order.
inline const Veto* fail(SaleTransaction& txn, const Order* stored, const Order& order,
                        std::string reason) {
  Order failed = moved(order, OrderState::failed);
  failed.reason = std::move(reason);
  failed.reason.resize(std::min<std::size_t>(failed.reason.size(), 512));
  return txn.write(stored, std::move(failed));
}

// Stores an accepted order. It checks the stock and the caps again, whatever the funnel believed. A
// refusal is stored too; otherwise a redelivery could succeed later. False if the store has put it
// off: the transaction then has it as `queued`.
inline bool place(SaleTransaction& txn, const Order& pending) {
  if (const Order* known = txn.find(pending.ref())) return known->state != OrderState::queued;
  const SaleRecord& sale = txn.sale();
  const std::int64_t cap = std::max(sale.settings.max_per_buyer,
                                    pending.sequence < sale.cap_since ? sale.highest_cap : 0);
  const auto missing = txn.find_shortfall(pending, OrderState::placed, cap);
  const Veto* veto = missing ? nullptr : txn.write(nullptr, with_new_hold(txn, pending));
  if (missing || (veto && !veto->deferred)) {
    veto = fail(txn, nullptr, pending,
                missing ? why_failed(txn, *missing) : std::string(veto->reason.message()));
  }
  if (veto) txn.keep(moved(pending, OrderState::queued));
  return veto == nullptr;
}

// Loads ahead all that placing these, and looking up `others`, will ask for.
inline void prepare(SaleTransaction& txn, std::span<const Order> pending,
                    std::vector<std::uint32_t> others = {}) {
  txn.expect(pending.size() + others.size());
  others.reserve(pending.size() + others.size());
  for (const Order& order : pending) others.push_back(txn.tag(order.ref()));
  txn.load_buyers(std::move(others));
  txn.load_items(pending);
}

// An error for an order that the store has put off, which only a cancel can move.
inline absl::Status check_stored(SaleTransaction& txn, const Order* order) {
  if (!order || order->state != OrderState::queued) return absl::OkStatus();
  const Veto* veto = txn.veto(order->ref(), OrderState::failed, ChangeKind::order);
  return retry_if(veto ? veto : txn.veto(order->ref(), OrderState::placed, ChangeKind::order));
}

// Gives a lapsed or expired order a new hold, if it still has its stock or can get it again.
inline absl::StatusOr<bool> renew(SaleTransaction& txn, const Order& order, Reserve reserve) {
  if (order.state == OrderState::expired) {
    if (txn.find_shortfall(order, OrderState::placed, txn.sale().settings.max_per_buyer))
      return false;
    // The waiting list ranks first, and cannot show what it wants until the pause ends.
    if (txn.sale().settings.paused && txn.sale().waiting_may_fit) {
      return error(absl::StatusCode::kUnavailable,
                   "the waiting list comes first; try again when the sale has resumed");
    }
    const std::string name = txn.sale().order_id(order.ref());
    auto granted = reserve_first(txn, reserve, {name, order.buyer, order.quantity, order.lines});
    if (!granted.value_or(false)) return granted;
  }
  Order next = with_new_hold(txn, order);
  ++next.retakes;
  const Veto* veto = txn.write(&order, std::move(next));
  if (veto && veto->deferred) return outcome(veto);
  return veto == nullptr;
}

// How long a payment may take to reach us: `wanted`, or else the default.
inline Duration grace(const Settings& settings, std::optional<Duration> wanted) {
  constexpr Duration usual = std::chrono::minutes(5);
  return wanted.value_or(
      settings.pay_within > Duration::zero() ? std::min(usual, settings.pay_within) : usual);
}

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
  return txn.write(&order, moved(order, OrderState::expired)) == nullptr;
}

absl::Status do_not_charge(const auto&... why) {
  return error(absl::StatusCode::kFailedPrecondition, "do not charge for this order: ", why...);
}

// Renews the lapsed hold of a buyer who wants to pay, if the order could be bought now.
inline absl::Status renew_to_pay(SaleTransaction& txn, const Order& order, Reserve reserve,
                                 CheckGuards check_guards) {
  if (order.retakes > 0) return do_not_charge("its hold has expired, and was renewed once before");
  if (check_hours(txn.sale().settings, txn.now())) {
    return do_not_charge("its hold has expired, and the sale is not open");
  }
  if (const ItemRecord* item = txn.find_shut_item(cart_of(order))) {
    return do_not_charge("its hold has expired, and item '", item->id, "' is not on sale now");
  }
  SECKILL_TRY(check_guards(order));
  if (order.state == OrderState::placed && txn.sale().count(OrderState::waiting) > 0) {
    return error(absl::StatusCode::kAborted, "the waiting list comes first; try again");
  }
  const auto renewed = renew(txn, order, reserve);
  if (renewed.value_or(true)) return renewed.status();
  return do_not_charge("its hold has expired, and its units cannot be had again");
}

// Returns the time until which the order's units are held for its payment. A hold is renewed once
// and extended once, so that nobody can hoard a unit.
inline absl::StatusOr<WallTime> begin_payment(SaleTransaction& txn, OrderRef ref, Duration grace,
                                              Reserve reserve, CheckGuards check_guards) {
  const Order* order = txn.find(ref);
  SECKILL_TRY(check_stored(txn, order));
  if (!order) return do_not_charge("it does not exist");
  if (order->state == OrderState::expired || txn.lapsed(*order)) {
    SECKILL_TRY(renew_to_pay(txn, *order, reserve, check_guards));
    order = txn.find(ref);
  }
  if (order->state != OrderState::placed) return do_not_charge("it is ", to_string(order->state));
  if (txn.find_shortfall(*order, OrderState::paid, no_cap)) return do_not_charge("it is sold out");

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
  SECKILL_TRY(retry_if(txn.write(order, std::move(next), kind)));
  return extends ? until : deadline;
}

// A keyed order that is not there yet leaves a tombstone. An unkeyed one does not: that would shut
// the buyer out of the sale for good. Nor do more than the sale could ever need.
inline absl::StatusOr<OrderState> leave_tombstone(SaleTransaction& txn, OrderRef ref) {
  SaleRecord& sale = txn.sale();
  constexpr std::int64_t spare_tombstones = 1000;
  if (ref.key.empty() || !ref.id.empty() || sale.tombstones >= spare_tombstones + sale.stock ||
      txn.orders_near(ref).size() >= max_orders_per_buyer) {
    return OrderState::none;
  }
  Order tombstone{.buyer = std::string(ref.buyer),
                  .key = std::string(ref.key),
                  .state = OrderState::cancelled,
                  .created_at = txn.now(),
                  .tombstone = true};
  SECKILL_TRY(outcome(txn.write(nullptr, std::move(tombstone))));
  ++sale.tombstones;
  return OrderState::cancelled;
}

inline absl::StatusOr<OrderState> cancel(SaleTransaction& txn, OrderRef ref) {
  const Order* order = txn.find(ref);
  if (!order) return leave_tombstone(txn, ref);
  const OrderState state = order->state;
  if (!is_unpaid(state) && state != OrderState::expired && state != OrderState::waiting)
    return state;
  SECKILL_TRY(outcome(txn.write(order, moved(*order, OrderState::cancelled))));
  return OrderState::cancelled;
}

}  // namespace seckill::detail::rules

namespace seckill::detail {

// Stores accepted orders in one transaction. Those that are stored already are left alone. Blocks.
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
