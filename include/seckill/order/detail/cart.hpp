#pragma once

#include <algorithm>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include <absl/container/inlined_vector.h>

#include "seckill/order/purchase.hpp"

namespace seckill::detail {

// A cart in canonical form: its lines sorted, and each item once. The order in which a client lists
// the lines then makes no difference, and an item on two lines cannot slip past a check.
class Cart {
 public:
  // There must be at most max_lines lines, each with a positive quantity.
  explicit Cart(std::span<const Line> lines) noexcept {
    // No sale has this many units, so clamping to it changes no outcome, and sums cannot overflow.
    constexpr std::int64_t too_many = 2 * max_units;
    for (const Line& line : lines) {
      auto* place = std::ranges::lower_bound(lines_, line.item, {}, &Line::item);
      if (place == lines_.end() || place->item != line.item)
        place = lines_.insert(place, {line.item, 0});
      const std::int64_t units = std::min(line.quantity, too_many);
      place->quantity += units;
      quantity_ += units;
    }
  }

  [[nodiscard]] std::span<const Line> lines() const noexcept { return lines_; }
  [[nodiscard]] std::int64_t quantity() const noexcept { return quantity_; }

 private:
  absl::InlinedVector<Line, max_lines> lines_;
  std::int64_t quantity_ = 0;
};

inline std::vector<OrderLine> owned(std::span<const Line> lines) {
  std::vector<OrderLine> copies;
  copies.reserve(lines.size());
  for (const Line& line : lines) copies.push_back({std::string(line.item), line.quantity});
  return copies;
}

// Returns the order with the cart replaced by one that it had earlier.
inline Order with_cart(Order order, const KeyedCart& cart) {
  order.quantity = cart.quantity;
  order.lines = cart.lines;
  return order;
}

// Copies a purchase's text, so that it can outlive the call.
inline Order order_of(const Purchase& purchase) {
  return {.buyer = std::string(purchase.buyer),
          .key = std::string(purchase.key),
          .quantity = purchase.quantity,
          .payload = std::string(purchase.payload),
          .state = OrderState::queued,
          .lines = owned(purchase.lines)};
}

// Calls `use` with the purchase that made `order`.
auto as_purchase(const Order& order, auto&& use) {
  std::vector<Line> lines;
  lines.reserve(order.lines.size());
  for (const OrderLine& line : order.lines) lines.push_back({line.item, line.quantity});
  return use(Purchase{order.buyer, order.key, order.quantity, order.payload, lines});
}

}  // namespace seckill::detail
