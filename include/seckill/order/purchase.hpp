#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/enum_name.hpp"
#include "seckill/order/order.hpp"

namespace seckill {

// A number of units of one item, in a cart.
struct Line {
  std::string_view item{};
  std::int64_t quantity = 1;
};

// What a buyer asks for. The text is copied if the purchase is accepted.
struct Purchase {
  std::string_view buyer{};
  // The client's idempotency key. A purchase with the same buyer and key is a repeat. If the key is
  // always empty, a buyer gets one order however often they click.
  std::string_view key{};
  std::int64_t quantity = 1;
  std::string_view payload{};  // Opaque bytes stored with the order, such as an address id.
  // The cart, which replaces `quantity` in a sale of items. It is bought whole or not at all.
  std::span<const Line> lines{};
};

// The cart that change_order() gives an order. Set either `quantity` or `lines`.
struct CartChange {
  std::string_view key{};  // Makes the change safe to repeat. Use a new one for each change.
  std::optional<std::int64_t> quantity{};
  std::span<const Line> lines{};  // The whole new cart, in a sale of items.
};

// What became of a purchase.
enum class Outcome : std::uint8_t {
  queued,          // Accepted. The order will end as placed or failed.
  duplicate,       // This order exists already; see Reply::state.
  mismatch,        // This order exists with other units or another payload.
  sold_out,        // Fewer units are on sale than were asked for.
  quota_exceeded,  // The buyer would pass a max_per_buyer.
  throttled,       // A limiter refused; see Reply::retry_after.
  busy,            // The backlog is full, or the buyer is joining the waiting list. Retry.
  not_open,        // Before opens_at, or paused.
  closed,          // At or after closes_at.
  blocked,         // A guard refused this buyer.
  invalid,         // See Reply::reason.
  unavailable,     // This instance cannot sell now. Nothing was taken.
  in_doubt,        // It may have been accepted. Retry with the same key.
  waiting,         // The order is on the waiting list.
};

inline constexpr std::size_t outcome_count = static_cast<std::size_t>(Outcome::waiting) + 1;

constexpr std::string_view to_string(Outcome outcome) noexcept {
  return detail::enum_name(outcome, {"queued", "duplicate", "mismatch", "sold_out",
                                     "quota_exceeded", "throttled", "busy", "not_open", "closed",
                                     "blocked", "invalid", "unavailable", "in_doubt", "waiting"});
}

// The result of Sale::buy.
struct [[nodiscard]] Reply {
  Outcome outcome = Outcome::unavailable;
  // The order's state, for queued, duplicate, mismatch and waiting.
  OrderState state = OrderState::none;
  // For sold_out: whether unpaid orders may yet expire and return their stock.
  bool holds_remain = false;
  Duration retry_after{};     // How long to wait, for throttled, and for not_open before opens_at.
  std::string_view reason{};  // The cause, for invalid and unavailable. The text is static.
  // The item or pool whose stock, cap or hours refused the purchase, if one did. The text lasts as
  // long as the sale.
  std::string_view item{};
};

// Each returns why no sale could accept its argument, or an empty string if that is well formed.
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
