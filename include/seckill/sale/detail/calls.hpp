#pragma once

// Checks the arguments of each call that Sale and SaleAdmin share, and maps the call to its rule.

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include "seckill/order/detail/cart.hpp"
#include "seckill/order/detail/order_id.hpp"
#include "seckill/sale/detail/command.hpp"
#include "seckill/store/detail/cart_rules.hpp"
#include "seckill/store/detail/money_rules.hpp"
#include "seckill/store/detail/sale_rules.hpp"

namespace seckill::detail {

inline absl::Status invalid_unless(bool holds, std::string_view why) {
  return holds ? absl::OkStatus() : error(absl::StatusCode::kInvalidArgument, why);
}

inline absl::Status check(const SaleRecord& sale, OrderRef order) {
  if (order.id.empty()) {
    SECKILL_TRY(invalid_unless(OrderId::parse(order.buyer).value_or(OrderId{-1}).uid != sale.uid,
                               "the buyer is an order id; name the order as {.id = ...}"));
    return invalid_unless(defect(order).empty(), defect(order));
  }
  SECKILL_TRY(invalid_unless(order.buyer.empty() && order.key.empty(),
                             "name an order by buyer and key or by id, not both"));
  const std::optional<OrderId> id = OrderId::parse(order.id);
  if (!id) return invalid_unless(false, "an order id has 32 letters and digits");
  return invalid_unless(id->uid == sale.uid, "the order id belongs to another sale");
}

inline absl::Status check_cart(const SaleRequest& request) {
  SECKILL_TRY(invalid_unless(!request.units || request.lines.empty(),
                             "give a quantity or lines, not both"));
  const std::string_view why =
      as_purchase({.buyer = "-", .quantity = request.units.value_or(1), .lines = request.lines},
                  [](const Purchase& part) { return defect(part); });
  return invalid_unless(why.empty(), why);
}

inline absl::Status check_refund(const SaleRequest& request) {
  const bool whole = !request.units && request.lines.empty();
  SECKILL_TRY(
      invalid_unless(!whole || request.key.empty(),
                     "a refund with a key needs a quantity or lines; a whole one takes no key"));
  SECKILL_TRY(invalid_unless(whole || is_id(request.key),
                             "a partial refund needs a key, of 1 to 255 bytes"));
  return check_cart(request);
}

inline absl::Status check(const SaleRecord& sale, const SaleRequest& request) {
  using enum SaleRequest::Kind;
  const SaleRequest::Kind kind = request.kind;
  const bool names_an_order = kind <= refund;
  const bool names_a_payment = kind <= dismiss_refund;
  if (names_an_order) SECKILL_TRY(check(sale, request.order.ref()));
  if (names_a_payment) {
    SECKILL_TRY(invalid_unless(is_id(request.payment_id), "a payment id must have 1 to 255 bytes"));
  }
  if (kind == confirm_refund || kind == dismiss_refund) {
    return invalid_unless(
        is_id(request.key),
        "a refund needs the key of its RefundDue; for a chargeback, call payment_reversed");
  }
  if (kind == add_stock || kind == remove_stock) {
    SECKILL_TRY(invalid_unless(request.units > 0, "a change of stock must be positive"));
    SECKILL_TRY(invalid_unless(request.item.id.size() <= max_id_bytes,
                               "an item's id has at most 255 bytes"));
    return invalid_unless(is_id(request.key), "a change of stock needs a key of 1 to 255 bytes");
  }
  if (kind == change_order) {
    SECKILL_TRY(
        invalid_unless(is_id(request.key), "a change of cart needs a key of 1 to 255 bytes"));
    SECKILL_TRY(invalid_unless(request.units || !request.lines.empty(),
                               "the new cart is empty; cancel the order instead"));
    return check_cart(request);
  }
  SECKILL_TRY(invalid_unless(request.amendment.item.size() <= max_id_bytes,
                             "an item's id has at most 255 bytes"));
  if (kind == refund) return check_refund(request);
  return kind == add_item ? check(record_of(request.item)) : check(request.amendment);
}

// Returns the request's key and units, with the lines sorted and each item once.
inline KeyedCart keyed_cart(const SaleRequest& request) {
  return as_purchase({.lines = request.lines}, [&](const Purchase& part) {
    const Cart cart(part.lines);
    return KeyedCart{request.key, std::min(request.units.value_or(cart.quantity()), 2 * max_units),
                     owned(cart.lines())};
  });
}

inline CallResult carry_out(const SaleRequest& request, SaleTransaction& txn,
                            rules::MakeClaim make_claim, rules::CheckGuards check_guards) {
  using enum SaleRequest::Kind;
  const OrderRef order = request.order.ref();
  const std::string_view payment = request.payment_id;
  switch (request.kind) {
    case confirm_payment:
      return to_call_result(rules::confirm_payment(txn, order, payment, make_claim));
    case confirm_refund:
      return to_call_result(
          rules::close_refund(txn, order, payment, request.key, RefundState::done));
    case dismiss_refund:
      return to_call_result(rules::close_refund(txn, order, payment, request.key,
                                                RefundState::dismissed, request.entry));
    case payment_reversed:
      return to_call_result(rules::payment_reversed(txn, order, payment, request.restock));
    case begin_payment: {
      const Duration grace = rules::grace(txn.sale().settings, request.payment_grace);
      return to_call_result(rules::begin_payment(txn, order, grace, make_claim, check_guards));
    }
    case change_order:
      return to_call_result(
          rules::change_order(txn, order, keyed_cart(request), make_claim, check_guards));
    case cancel:
      return to_call_result(rules::cancel(txn, order));
    case refund:
      return to_call_result(rules::refund(txn, order, keyed_cart(request), request.restock));
    case add_stock:
    case remove_stock: {
      const std::int64_t units = request.units.value_or(0) * (request.kind == add_stock ? 1 : -1);
      return to_call_result(
          rules::adjust_stock(txn, units, request.key, request.item.id, make_claim));
    }
    case add_item:
      return to_call_result(rules::add_item(txn, request.item));
    case amend:
      return to_call_result(rules::amend(txn, request.amendment));
    case accept_rollback:
      rules::accept_rollback(txn);
      break;
    case erase:  // The Committer does this itself, after everything else in the transaction.
      break;
  }
  return 0;
}

// Where a command leaves an order that the guards must check. Only begin_payment() and
// change_order() can need that. The guards are the user's code, so they must not run in a
// transaction. The command therefore puts the order in this slot and fails, and if the guards then
// pass the order, the request is made again without a slot.
using GuardSlot = std::shared_ptr<std::optional<Order>>;

// Returns the command that carries out a request, which must have passed check(). Without a slot,
// the command does not consult the guards.
inline Command command_for(SaleRequest request, GuardSlot slot = nullptr) {
  Command command{.kind = request.kind, .order = request.order};
  if (request.kind == SaleRequest::Kind::confirm_payment) command.payment_id = request.payment_id;
  command.rule = [request = std::move(request), slot = std::move(slot)](
                     SaleTransaction& txn, rules::MakeClaim make_claim) {
    if (slot) slot->reset();
    return carry_out(request, txn, make_claim, [&](const Order& order) {
      if (!slot) return absl::OkStatus();
      *slot = order;
      return absl::FailedPreconditionError("");
    });
  };
  return command;
}

}  // namespace seckill::detail
