#pragma once

// An order, its states, and the limits on its size.
//
// This folder holds the plain data types that the rest of the library shares. purchase.hpp has what
// a buyer asks for and gets back, item.hpp and sale_record.hpp describe what is on sale,
// payment.hpp covers payments and refunds, and change.hpp has the entries of the change feed.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/enum_name.hpp"

namespace seckill {

// The longest sale id, item id, buyer, key or payment id.
inline constexpr std::size_t max_id_bytes = 255;
inline constexpr std::size_t max_payload_bytes = 2048;
// The most stock in one sale. Sums of units stay exact in every store's and script's numbers.
inline constexpr std::int64_t max_units = 1'000'000'000'000;
// The most orders that one buyer may have in a sale, in any state. Orders are never forgotten, so
// this limit is what stops a buyer who buys and cancels in a loop.
inline constexpr std::size_t max_orders_per_buyer = 1000;
// The most items and pools in one sale, together.
inline constexpr std::size_t max_items = 250'000;
inline constexpr std::size_t max_lines = 128;
// How often one order's cart may be changed, and how many bytes of ids its old carts may have.
inline constexpr std::size_t max_cart_changes = 100;
inline constexpr std::size_t max_old_cart_bytes = 16'384;

// The states of an order. The manual has a diagram of the transitions between them.
enum class OrderState : std::uint8_t {
  none,    // No such order.
  queued,  // Accepted, and on its way to the store.
  placed,  // Stored, not yet paid.
  paid,
  cancelled,
  expired,     // Not paid in time.
  failed,      // The store refused it.
  refund_due,  // Money arrived, but the stock, a cap, the hook or the state ruled it out.
  waiting,     // On the waiting list.
};

inline constexpr std::size_t order_state_count = static_cast<std::size_t>(OrderState::waiting) + 1;

// These names are stored in tables and messages, so they must not change.
constexpr std::string_view to_string(OrderState state) noexcept {
  return detail::enum_name(state, {"none", "queued", "placed", "paid", "cancelled", "expired",
                                   "failed", "refund_due", "waiting"});
}

// Returns the state for which to_string() returns `name`, if there is one.
constexpr std::optional<OrderState> parse_order_state(std::string_view name) noexcept {
  for (std::size_t i = 0; i < order_state_count; ++i) {
    if (const auto state = static_cast<OrderState>(i); to_string(state) == name) return state;
  }
  return std::nullopt;
}

// Returns whether an order in this state is accepted, and still awaits payment.
constexpr bool is_unpaid(OrderState state) noexcept {
  return state == OrderState::queued || state == OrderState::placed;
}

// Returns whether an order in this state is live: queued, placed or paid. Live orders count towards
// their buyer's caps.
constexpr bool is_live(OrderState state) noexcept {
  return is_unpaid(state) || state == OrderState::paid;
}

namespace detail {
// Returns whether the text has a valid length for the id of a sale, item or payment, or for a key.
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

// The units of one item in an order.
struct OrderLine {
  std::string item{};
  std::int64_t quantity = 0;
  std::int64_t returned = 0;  // The part of it that was refunded while the order stayed paid.

  bool operator==(const OrderLine&) const = default;
};

// A cart, with the idempotency key of the call that replaced or refunded it.
struct KeyedCart {
  std::string key{};
  std::int64_t quantity = 0;
  std::vector<OrderLine> lines{};

  bool operator==(const KeyedCart&) const = default;
};

// One buyer's order. The buyer and the key together identify it within its sale.
struct Order {
  std::string buyer{};
  std::string key{};
  std::int64_t quantity = 0;  // The units of all lines, including any that were refunded.
  std::string payload{};
  OrderState state = OrderState::none;
  // The sequence number of the order's latest change. For a queued order, it is that of the sale's
  // latest change when the order was accepted.
  std::uint64_t sequence = 0;
  WallTime created_at{};
  WallTime changed_at{};
  std::optional<WallTime> deadline{};  // Set only while it is placed and can expire.
  std::string payment_id{};            // The first payment that came for it.
  std::int64_t retakes = 0;        // How often its hold was renewed after the deadline had passed.
  std::vector<OrderLine> lines{};  // Sorted by item. Empty in a sale of one unnamed item.
  // How many units, of all lines, were refunded while the order stayed paid.
  std::int64_t returned = 0;
  std::uint64_t number = 0;  // The sequence number of its first change, or zero until it is stored.
  std::string reason{};      // Why it failed.
  bool extended = false;     // begin_payment() has extended its hold, which happens only once.
  // It was cancelled before its purchase arrived, so it has only a buyer and a key.
  bool tombstone = false;
  bool paying = false;  // begin_payment() has let its buyer be charged, so its cart is final.
  // The carts that change_order() has replaced, oldest first, each with the key of that call.
  std::vector<KeyedCart> old_carts{};

  [[nodiscard]] OrderRef ref() const noexcept { return {buyer, key}; }

  // Calls `visit(item, units)` for each line, with the units that have not been refunded. In a sale
  // without items, it is called once, with an empty item.
  void for_each_line(const auto& visit) const {
    if (lines.empty()) visit(std::string_view(), quantity - returned);
    for (const OrderLine& line : lines) {
      visit(std::string_view(line.item), line.quantity - line.returned);
    }
  }

  bool operator==(const Order&) const = default;
};

// Selects one page of a list. For the next page, pass the last row's `number` as `after`. An empty
// page marks the end.
struct Page {
  std::uint64_t after = 0;
  std::size_t limit = 1000;
};

// Returns an order's state at the time `now`. A placed order is reported as `expired` from its
// deadline on. Until that is stored, the rules call it lapsed.
constexpr OrderState state_at(OrderState state, std::optional<WallTime> deadline,
                              WallTime now) noexcept {
  return state == OrderState::placed && deadline && now >= *deadline ? OrderState::expired : state;
}

}  // namespace seckill
