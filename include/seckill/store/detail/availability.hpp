#pragma once

// Tells the rules whether a cart can be had, as far as the store knows: whether it is in stock,
// within its buyer's caps and within its items' hours. Nothing here changes the transaction.

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <string_view>

#include <absl/container/inlined_vector.h>

#include "seckill/order/detail/admit.hpp"
#include "seckill/store/detail/sale_transaction.hpp"

namespace seckill::detail::rules {

// A number of units for each id of an item or pool.
using Units = std::map<std::string, std::int64_t>;

inline Units cart_of(const Order& order) {
  Units cart;
  order.for_each_line([&](std::string_view id, std::int64_t units) { cart.emplace(id, units); });
  return cart;
}

// Returns the cart with the units that it takes from pools added.
inline Units with_pools(SaleTransaction& txn, Units cart) {
  // The loop may visit a pool that it has added. That is harmless, since a pool has no pool.
  for (const auto& [id, units] : cart) {
    const ItemRecord* item = txn.item_or_pool(id);
    if (item && !item->pool.empty()) cart[item->pool] += units;
  }
  return cart;
}

// Returns how many units of an item or pool no stored order holds, or zero for an unknown id.
inline std::int64_t unsold(SaleTransaction& txn, std::string_view id) {
  const ItemRecord* item = txn.item_or_pool(id);
  return item ? item->available : 0;
}

inline bool in_stock(SaleTransaction& txn, const Units& needs) {
  return std::ranges::all_of(
      needs, [&](const auto& need) { return need.second <= unsold(txn, need.first); });
}

// Returns whether the order lacks its units, and the stock cannot supply them. An expired order
// lacks them, and so does every unpaid order in a sale with Deduct::on_payment.
inline bool is_sold_out_for(SaleTransaction& txn, const Order& order) {
  return !txn.sale().terms.holds_stock(order.state) &&
         !in_stock(txn, with_pools(txn, cart_of(order)));
}

// Returns the first of these items that is outside its own hours, as `closed` or `not_open`.
inline std::optional<Shortfall> find_shut_item(SaleTransaction& txn, const Units& cart) {
  for (const auto& [id, units] : cart) {
    const ItemRecord* item = txn.item_or_pool(id);
    if (item == nullptr) continue;
    const Hours hours = Hours::of(*item);
    if (txn.now() >= hours.closes_at) return Shortfall{Outcome::closed, item->id};
    if (txn.now() < hours.opens_at) return Shortfall{Outcome::not_open, item->id};
  }
  return std::nullopt;
}

// Returns the stock or cap that keeps `order` from entering `state`, if any, counting the buyer's
// other stored orders. The stock is checked only if the order would hold units in `state` that it
// does not hold now. The items' own caps apply whatever `cap_per_buyer` is. An unknown item counts
// as having no stock. The buyer's entries on the waiting list count only if `state` is `waiting`
// too.
inline std::optional<Shortfall> find_shortfall(SaleTransaction& txn, const Order& order,
                                               OrderState state, std::int64_t cap_per_buyer) {
  const Terms& terms = txn.sale().terms;
  const bool takes_stock = terms.holds_stock(state) && !terms.holds_stock(stored_state(order));
  absl::InlinedVector<Want, 4> cart;
  order.for_each_line([&](std::string_view id, std::int64_t units) {
    Want& want = cart.emplace_back(Want{.item = id, .units = units});
    const ItemRecord* item = txn.item_or_pool(id);
    if (!item || item->is_pool) return;
    want.cap = item->max_per_buyer;
    want.available = takes_stock ? item->available : units;
    if (!takes_stock || item->pool.empty()) return;
    if (const ItemRecord* pool = txn.item_or_pool(item->pool)) {
      want.pool = pool->id;
      want.pool_available = pool->available;
    }
  });
  std::int64_t owned = 0;
  for (const Order* other : txn.orders_with_same_tag(order.ref())) {
    const bool counts =
        is_live(other->state) || (state == OrderState::waiting && other->state == state);
    if (!counts || other->buyer != order.buyer || other->key == order.key) continue;
    other->for_each_line([&](std::string_view id, std::int64_t units) {
      owned += units;
      for (Want& want : cart) want.owned += want.item == id ? units : 0;
    });
  }
  return shortfall(cart, cap_per_buyer, owned);
}

// Returns the shortfall as Order::reason and error messages give it, such as "sold_out: size-42".
inline std::string describe(SaleTransaction& txn, const Shortfall& missing) {
  if (!txn.item_or_pool(missing.item) && missing.outcome == Outcome::sold_out) {
    return concat(unknown_item, ": '", missing.item, "'");
  }
  return concat(to_string(missing.outcome), missing.item.empty() ? "" : ": ", missing.item);
}

}  // namespace seckill::detail::rules
