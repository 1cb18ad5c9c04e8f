#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "seckill/core/clock.hpp"
#include "seckill/order/order.hpp"

namespace seckill {

struct Line {
  std::string_view item{};
  std::int64_t quantity = 1;
};

// What a buyer asks for. The text is copied if the purchase is accepted.
struct Purchase {
  std::string_view buyer{};
  std::string_view key{};  // The client's idempotency key. Left empty, every click is one order.
  std::int64_t quantity = 1;
  std::string_view payload{};     // Opaque bytes stored with the order, such as an address id.
  std::span<const Line> lines{};  // In a sale of items, in place of `quantity`. All or none.
};

// The cart that change_order() gives an order. Set either `quantity` or `lines`.
struct CartChange {
  std::string_view key{};  // Makes the change safe to repeat. Use a new one for each change.
  std::optional<std::int64_t> quantity{};
  std::span<const Line> lines{};  // The whole new cart, in a sale of items.
};

enum class Outcome : std::uint8_t {
  queued,          // Accepted. The order will end as placed or failed.
  duplicate,       // This order exists already; see Reply::state.
  mismatch,        // This order exists with other units or another payload.
  sold_out,        // Fewer units are on sale than were asked for.
  quota_exceeded,  // The buyer would pass a max_per_buyer.
  throttled,       // A limiter refused; see Reply::retry_after.
  busy,            // A full backlog, or the buyer's own join. Nothing was taken; retry.
  not_open,        // Before opens_at, or paused.
  closed,          // At or after closes_at.
  blocked,         // A guard refused this buyer.
  invalid,         // See Reply::reason.
  unavailable,     // This instance cannot sell now. Nothing was taken.
  in_doubt,        // It may have been accepted. Retry with the same key.
  waiting,         // It is on the waiting list.
};

inline constexpr std::size_t outcome_count = static_cast<std::size_t>(Outcome::waiting) + 1;

constexpr std::string_view to_string(Outcome outcome) noexcept {
  constexpr std::array<std::string_view, outcome_count> names{
      "queued",   "duplicate", "mismatch", "sold_out", "quota_exceeded", "throttled", "busy",
      "not_open", "closed",    "blocked",  "invalid",  "unavailable",    "in_doubt",  "waiting"};
  return names[static_cast<std::size_t>(outcome)];
}

struct [[nodiscard]] Reply {
  Outcome outcome = Outcome::unavailable;
  OrderState state = OrderState::none;  // With queued, duplicate, mismatch and waiting.
  bool holds_remain = false;  // With sold_out: unpaid holds may yet expire and return stock.
  Duration retry_after{};     // With throttled, and with not_open before opens_at.
  std::string_view reason{};  // With invalid and unavailable. Static text.
  // The item or pool whose stock, cap or hours refused the purchase, if one did. The text lasts as
  // long as the sale.
  std::string_view item{};
};

// Why no sale could accept this; empty if it is well formed.
constexpr std::string_view defect(OrderRef order) noexcept {
  if (order.buyer.empty()) return "buyer is empty";
  if (order.buyer.size() > max_id_bytes) return "buyer is longer than 255 bytes";
  if (order.key.size() > max_id_bytes) return "key is longer than 255 bytes";
  return {};
}

constexpr std::string_view defect(const Purchase& purchase) noexcept {
  if (purchase.quantity < 1) return "quantity is below 1";
  if (purchase.payload.size() > max_payload_bytes) return "payload is longer than 2048 bytes";
  if (purchase.lines.size() > max_lines) return "the cart has more than 128 lines";
  for (const Line& line : purchase.lines) {
    if (line.quantity < 1) return "a line's quantity is below 1";
    if (!detail::is_id(line.item)) return "a line's item must have 1 to 255 bytes";
  }
  return defect(OrderRef{purchase.buyer, purchase.key});
}

}  // namespace seckill
