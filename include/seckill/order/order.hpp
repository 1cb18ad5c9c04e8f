#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "seckill/core/clock.hpp"

namespace seckill {

// The longest sale id, buyer, key or payment id.
inline constexpr std::size_t max_id_bytes = 255;
inline constexpr std::size_t max_payload_bytes = 2048;
// The most stock in one sale. Sums of units stay exact in every store's and script's numbers.
inline constexpr std::int64_t max_units = 1'000'000'000'000;
// Live or not. An identity is never forgotten, so this is what ends a buy-and-cancel loop.
inline constexpr std::size_t max_orders_per_buyer = 1000;

//   none    → queued | cancelled (a cancel that overtook its order)
//   queued  → placed | failed
//   placed  → paid | cancelled | expired | refund_due | placed (a lapsed hold is renewed)
//   expired → placed (it took stock again) | refund_due
//   paid    → cancelled (by refund)
//   cancelled, failed → refund_due
enum class OrderState : std::uint8_t {
  none,    // No such order.
  queued,  // Accepted, and on its way to the store.
  placed,  // Stored, not yet paid.
  paid,
  cancelled,
  expired,     // Not paid in time.
  failed,      // The store refused it.
  refund_due,  // Money arrived for an order that has no stock.
};

namespace detail {
// Stores and messages hold these names.
inline constexpr std::array<std::string_view, 8> order_state_names{
    "none", "queued", "placed", "paid", "cancelled", "expired", "failed", "refund_due"};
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
// For a sale, a payment or a restock.
constexpr bool is_id(std::string_view id) noexcept {
  return !id.empty() && id.size() <= max_id_bytes;
}
}  // namespace detail

// Names one order of a sale. Both parts are compared byte for byte.
struct OrderRef {
  std::string_view buyer{};
  std::string_view key{};
};

struct Order {
  std::string buyer{};
  std::string key{};
  std::int64_t quantity = 0;  // Zero only for a cancel that overtook its order.
  std::string payload{};
  OrderState state = OrderState::none;
  std::uint64_t sequence = 0;  // Of its latest change; zero until it is stored.
  WallTime created_at{};
  WallTime changed_at{};
  std::optional<WallTime> deadline{};  // Set only while it is placed and can expire.
  std::string payment_id{};
  std::int64_t retakes = 0;  // How often it took stock again after expiring.

  [[nodiscard]] OrderRef ref() const noexcept { return {buyer, key}; }
  bool operator==(const Order&) const = default;
};

// A hold ends at its deadline, whether or not a sweep has recorded that yet.
constexpr OrderState state_at(OrderState state, std::optional<WallTime> deadline,
                              WallTime now) noexcept {
  return state == OrderState::placed && deadline && now >= *deadline ? OrderState::expired : state;
}

}  // namespace seckill
