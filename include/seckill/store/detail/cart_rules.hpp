#pragma once

// The rule of change_order(), which gives a held, unpaid order another cart.
//
// The order takes only the difference, for each item and each pool. So a buyer can swap one ticket
// for another of the same hall although the hall is full.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <utility>
#include <vector>

#include "seckill/store/detail/order_rules.hpp"

namespace seckill::detail::rules {

absl::Status cannot_change(const auto&... why) {
  return error(absl::StatusCode::kFailedPrecondition, "cannot change the order: ", why...);
}

// Returns the units that `after` has beyond `before`.
inline Units growth(const Units& before, Units after) {
  for (const auto& [id, units] : before) after[id] -= units;
  std::erase_if(after, [](const auto& line) { return line.second <= 0; });
  return after;
}

// Returns an error unless the order is held and nobody can be paying for its present cart.
inline absl::Status check_changeable(SaleTransaction& txn, const Order& order) {
  const OrderState state = state_at(order.state, order.deadline, txn.now());
  if (state != OrderState::placed) return cannot_change("it is ", to_string(state));
  if (order.paying || order.extended || order.retakes > 0)
    return cannot_change("its payment has begun");
  return absl::OkStatus();
}

// Returns an error unless the sale has the items of `next`, and the order can remember its old
// carts.
inline absl::Status check_new_cart(SaleTransaction& txn, const Order& next) {
  if (next.lines.empty() == txn.sale().terms.has_items()) {
    return error(absl::StatusCode::kInvalidArgument,
                 next.lines.empty() ? "this sale has items; give lines"
                                    : "this sale has no items; give a quantity");
  }
  for (const OrderLine& line : next.lines) {
    const ItemRecord* item = txn.item_or_pool(line.item);
    if (!item || item->is_pool)
      return error(absl::StatusCode::kInvalidArgument, unknown_item, ": '", line.item, "'");
  }
  std::size_t bytes = 0;
  for (const KeyedCart& cart : next.old_carts) {
    bytes += cart.key.size();
    for (const OrderLine& line : cart.lines) bytes += line.item.size();
  }
  if (next.old_carts.size() <= max_cart_changes && bytes <= max_old_cart_bytes)
    return absl::OkStatus();
  return cannot_change("an order has at most 100 old carts, with 16 KiB of keys and item ids");
}

// Returns an error unless the units of `added` could be bought now, as far as the store can tell.
inline absl::Status check_on_sale(SaleTransaction& txn, const Units& added) {
  if (const auto shut = check_hours(txn.sale().settings, txn.now()))
    return cannot_change(to_string(shut->outcome));
  if (const auto shut = find_shut_item(txn, added)) return cannot_change(describe(txn, *shut));
  for (const auto& [id, units] : added) {
    if (units > unsold(txn, id)) return cannot_change(describe(txn, {Outcome::sold_out, id}));
  }
  return absl::OkStatus();
}

// Claims what `next` has beyond `order`: first the units, and then its share of the buyer's caps.
// In that order, a refusal leaves only claims on units, which the waiting list may still take.
inline absl::Status claim_growth(SaleTransaction& txn, const Order& order, const Order& next,
                                 const Units& added, MakeClaim make_claim) {
  // No two claims may have the same name, or the second would be granted with units that are gone.
  const std::string name = concat("cart:", txn.sale().sequence, ":");
  const auto require = [&](const absl::StatusOr<bool>& granted, const Shortfall& if_refused) {
    if (granted.value_or(false)) return absl::OkStatus();
    txn.note_unused_claim();
    return granted.ok() ? cannot_change(describe(txn, if_refused)) : granted.status();
  };
  for (const auto& [id, units] : added) {
    SECKILL_TRY(require(claim_stock(txn, make_claim, concat(name, txn.freed(id)), id, units),
                        {Outcome::sold_out, id}));
    txn.note_claimed(id, units);
  }
  Claim quota{.name = concat(name, txn.sale().order_id(order.ref()), ":", fingerprint({}, next)),
              .buyer = order.buyer,
              .quantity = std::max<std::int64_t>(next.quantity - order.quantity, 0),
              .kind = ClaimKind::quota};
  for (const OrderLine& line : next.lines) {
    if (added.contains(line.item)) quota.lines.push_back({line.item, added.at(line.item)});
  }
  return require(make_claim(quota), {Outcome::quota_exceeded});
}

// Gives the order another cart. `cart` has the key of the call and the new cart, with its lines
// sorted and each item once.
inline absl::Status change_order(SaleTransaction& txn, OrderRef ref, const KeyedCart& cart,
                                 MakeClaim make_claim, CheckGuards check_guards) {
  const Order* order = txn.find(ref);
  SECKILL_TRY(check_stored(txn, order));
  if (!order) return cannot_change("it does not exist");

  const std::vector<KeyedCart>& history = order->old_carts;
  if (auto earlier = std::ranges::find(history, cart.key, &KeyedCart::key);
      earlier != history.end()) {
    Order then = ++earlier == history.end() ? *order : with_cart(*order, *earlier);
    for (OrderLine& line : then.lines) line.returned = 0;
    if (then.quantity == cart.quantity && then.lines == cart.lines) return absl::OkStatus();
    return error(absl::StatusCode::kAlreadyExists, "key '", cart.key,
                 "' has already given the order another cart");
  }

  Order next = with_cart(*order, cart);
  next.old_carts.push_back({cart.key, order->quantity, order->lines});
  SECKILL_TRY(check_changeable(txn, *order));
  SECKILL_TRY(check_new_cart(txn, next));
  // Before any claim, since one that went unused would keep its units from the waiting list.
  SECKILL_TRY(error_for(
      txn.find_veto(order->ref(), OrderState::placed, ChangeKind::cart_changed, cart.key)));
  const Units added = growth(with_pools(txn, cart_of(*order)), with_pools(txn, cart_of(next)));
  if (!added.empty()) {
    // This checks the caps. With Deduct::on_payment the order holds nothing yet, so it also checks
    // that the whole new cart is in stock.
    const std::int64_t cap = txn.sale().settings.max_per_buyer;
    if (const auto missing = find_shortfall(txn, next, OrderState::paid, cap))
      return cannot_change(describe(txn, *missing));
    SECKILL_TRY(check_on_sale(txn, added));
    SECKILL_TRY(check_guards(next));
    SECKILL_TRY(claim_growth(txn, *order, next, added, make_claim));
  }
  txn.write(order, std::move(next), ChangeKind::cart_changed);
  return absl::OkStatus();
}

}  // namespace seckill::detail::rules
