#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <string>
#include <string_view>
#include <utility>

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include "seckill/order/order.hpp"
#include "seckill/order/sale_record.hpp"

namespace seckill {

// The book-keeping of one transaction: a view of the store goes in, the rules move orders, and an
// Update comes out. No I/O and no clock, so a store may run it again after a deadlock.
//
// Invariant: stock = available + units held by orders, and available is never negative.
class Ledger {
 public:
  // `view` must hold every order of every buyer that the rules will be asked about.
  Ledger(SaleView view, WallTime now)
      : update_{.sale = std::move(view.sale), .vetoes = std::move(view.vetoes)}, now_(now) {
    for (Order& order : view.orders) add(std::move(order));
  }

  Ledger(const Ledger&) = delete;
  Ledger& operator=(const Ledger&) = delete;

  [[nodiscard]] const SaleRecord& sale() const noexcept { return update_.sale; }
  [[nodiscard]] WallTime now() const noexcept { return now_; }

  [[nodiscard]] Order* find(OrderRef ref) const {
    for (Order* order : orders_of(ref.buyer)) {
      if (order->key == ref.key) return order;
    }
    return nullptr;
  }

  [[nodiscard]] std::size_t orders(std::string_view buyer) const { return orders_of(buyer).size(); }

  // Whether its hold has ended, though no sweep has recorded that yet.
  [[nodiscard]] bool lapsed(const Order& order) const noexcept {
    return state_at(order.state, order.deadline, now_) != order.state;
  }

  // Takes in an order as it stands. Nothing is written until it is moved.
  Order& add(Order order) {
    Order& added = orders_.emplace_back(std::move(order));
    by_buyer_[added.buyer].push_back(&added);
    return added;
  }

  // Whether both the stock and the buyer's cap leave room for `order` to be live.
  [[nodiscard]] bool has_room(const Order& order) const {
    const Terms& terms = sale().terms;
    std::int64_t quota = terms.max_per_buyer;
    for (const Order* other : orders_of(order.buyer)) {
      if (other != &order && is_live(other->state)) quota -= other->quantity;
    }
    const std::int64_t reach = sale().available + terms.units_held(order.state, order.quantity);
    return order.quantity <= quota && order.quantity <= reach;
  }

  // Writes `order` in its new state, unless the store has vetoed that. A refusal cannot itself be
  // vetoed. A state that holds more stock needs has_room() first.
  absl::Status move(Order& order, OrderState state, std::string_view payment_id = {}) {
    const bool refusal = state == OrderState::failed || state == OrderState::expired ||
                         state == OrderState::refund_due;
    for (const Veto& veto : update_.vetoes) {
      if (!refusal && veto.forbids(order, state)) return veto.reason;
    }
    const Terms& terms = sale().terms;
    const OrderState previous = std::exchange(order.state, state);
    update_.sale.available +=
        terms.units_held(previous, order.quantity) - terms.units_held(state, order.quantity);
    order.deadline.reset();
    if (state == OrderState::placed) {
      if (terms.pay_within > Duration::zero()) order.deadline = now_ + terms.pay_within;
      if (previous != OrderState::none) ++order.retakes;
    }
    if (!payment_id.empty()) order.payment_id = payment_id;
    write(order, previous);
    return absl::OkStatus();
  }

  void restock(std::int64_t units, std::string_view key) {
    update_.sale.stock += units;
    update_.sale.available += units;
    write(add({.key = std::string(key), .quantity = units, .created_at = now_}), OrderState::none);
  }

  [[nodiscard]] Update finish() && { return std::move(update_); }

 private:
  using Orders = absl::InlinedVector<Order*, 1>;

  void write(Order& order, OrderState previous) {
    SaleRecord& sale = update_.sale;
    order.sequence = ++sale.sequence;
    order.changed_at = sale.changed_at = now_;
    sale.digest = update_.changes.emplace_back(Change{order, previous}).added_to(sale.digest);
  }

  const Orders& orders_of(std::string_view buyer) const {
    const auto found = by_buyer_.find(buyer);
    return found == by_buyer_.end() ? no_orders_ : found->second;
  }

  Update update_;
  WallTime now_;
  std::deque<Order> orders_;  // Never moves an element, so the index can point into it.
  absl::flat_hash_map<std::string_view, Orders, absl::Hash<std::string_view>, std::equal_to<>>
      by_buyer_;
  Orders no_orders_;
};

}  // namespace seckill
