#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "seckill/core/clock.hpp"

namespace seckill {

// The longest sale id, item id, buyer, key or payment id.
inline constexpr std::size_t max_id_bytes = 255;
inline constexpr std::size_t max_payload_bytes = 2048;
// The most stock in one sale. Sums of units stay exact in every store's and script's numbers.
inline constexpr std::int64_t max_units = 1'000'000'000'000;
// Live or not. An identity is never forgotten, so this is what ends a buy-and-cancel loop.
inline constexpr std::size_t max_orders_per_buyer = 1000;
inline constexpr std::size_t max_items = 250'000;  // With the pools.
inline constexpr std::size_t max_lines = 128;
// How often one order's cart may be changed, and how many bytes of ids its old carts may have.
inline constexpr std::size_t max_cart_changes = 100;
inline constexpr std::size_t max_old_cart_bytes = 16'384;

// docs/payments.md draws the moves between these.
enum class OrderState : std::uint8_t {
  none,    // No such order.
  queued,  // Accepted, and on its way to the store.
  placed,  // Stored, not yet paid.
  paid,
  cancelled,
  expired,     // Not paid in time.
  failed,      // The store refused it.
  refund_due,  // Money arrived for an order that has no stock.
  waiting,     // On the waiting list.
};

inline constexpr std::size_t order_state_count = static_cast<std::size_t>(OrderState::waiting) + 1;

namespace detail {
// Stores and messages hold these names.
inline constexpr std::array<std::string_view, order_state_count> order_state_names{
    "none", "queued", "placed", "paid", "cancelled", "expired", "failed", "refund_due", "waiting"};
}  // namespace detail

constexpr std::string_view to_string(OrderState state) noexcept {
  return detail::order_state_names[static_cast<std::size_t>(state)];
}

constexpr std::optional<OrderState> parse_order_state(std::string_view name) noexcept {
  for (std::size_t i = 0; i < detail::order_state_names.size(); ++i) {
    if (detail::order_state_names[i] == name) return static_cast<OrderState>(i);
  }
  return std::nullopt;
}

constexpr bool is_unpaid(OrderState state) noexcept {
  return state == OrderState::queued || state == OrderState::placed;
}

// Live orders count towards the buyer's cap.
constexpr bool is_live(OrderState state) noexcept {
  return is_unpaid(state) || state == OrderState::paid;
}

namespace detail {
// For a sale, an item, a payment or a restock.
constexpr bool is_id(std::string_view id) noexcept {
  return !id.empty() && id.size() <= max_id_bytes;
}
}  // namespace detail

// Names one order of a sale: by buyer and key, which are compared byte for byte, or by its id.
struct OrderRef {
  std::string_view buyer{};
  std::string_view key{};
  std::string_view id{};
};

struct OrderLine {
  std::string item{};
  std::int64_t quantity = 0;
  std::int64_t returned = 0;  // The part of it that was refunded while the order stayed paid.

  bool operator==(const OrderLine&) const = default;
};

// A cart, with the key of a call that concerns it.
struct KeyedCart {
  std::string key{};
  std::int64_t quantity = 0;
  std::vector<OrderLine> lines{};

  bool operator==(const KeyedCart&) const = default;
};

struct Order {
  std::string buyer{};
  std::string key{};
  std::int64_t quantity = 0;  // Over all lines, with any units that were refunded.
  std::string payload{};
  OrderState state = OrderState::none;
  // Of its latest change. While it is queued, of the sale's latest when it was accepted.
  std::uint64_t sequence = 0;
  WallTime created_at{};
  WallTime changed_at{};
  std::optional<WallTime> deadline{};  // Set only while it is placed and can expire.
  std::string payment_id{};            // The first payment that came for it.
  std::int64_t retakes = 0;            // How often its hold was renewed after lapsing.
  std::vector<OrderLine> lines{};      // Sorted by item. Empty in a sale of one unnamed item.
  std::int64_t returned = 0;           // Over all lines.
  std::uint64_t number = 0;            // The sequence of its first change; zero until it is stored.
  std::string reason{};                // Why it failed.
  bool extended = false;               // Its hold has had its payment_grace.
  bool tombstone = false;              // A cancel overtook it, so only its name is known.
  bool paying = false;  // begin_payment() has let its buyer be charged, so its cart is final.
  // The carts that change_order() has replaced, oldest first, each with the key of that call.
  std::vector<KeyedCart> old_carts{};

  [[nodiscard]] OrderRef ref() const noexcept { return {buyer, key}; }

  // Calls `visit(item, units)` for what has not been returned. The unnamed item is "".
  void for_each_line(const auto& visit) const {
    if (lines.empty()) visit(std::string_view(), quantity - returned);
    for (const OrderLine& line : lines) {
      visit(std::string_view(line.item), line.quantity - line.returned);
    }
  }

  bool operator==(const Order&) const = default;
};

// Part of a list. For the next, pass the last row's `number` as `after`; an empty page is the end.
struct Page {
  std::uint64_t after = 0;
  std::size_t limit = 1000;
};

// A hold ends at its deadline, whether or not a sweep has recorded that yet.
constexpr OrderState state_at(OrderState state, std::optional<WallTime> deadline,
                              WallTime now) noexcept {
  return state == OrderState::placed && deadline && now >= *deadline ? OrderState::expired : state;
}

}  // namespace seckill
