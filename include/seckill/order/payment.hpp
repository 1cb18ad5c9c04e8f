#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "seckill/core/clock.hpp"
#include "seckill/order/order.hpp"
#include "seckill/order/purchase.hpp"

namespace seckill {

// What became of a payment. The first two are kept for goods, and the next three are owed back.
enum class Payment : std::uint8_t {
  paid,           // The order is paid, by this notice.
  already_paid,   // This notice is a repeat, and the order is still paid.
  paid_twice,     // Another payment came first.
  refund_due,     // The order has no stock, or was refunded.
  no_such_order,  // Nobody had bought under this name when it came.
  refunded,       // The provider has returned it.
};

constexpr std::string_view to_string(Payment payment) noexcept {
  constexpr std::array<std::string_view, 6> names{"paid",       "already_paid",  "paid_twice",
                                                  "refund_due", "no_such_order", "refunded"};
  return names[static_cast<std::size_t>(payment)];
}

// What to take back of a paid order. By default, all that is left of it.
struct Refund {
  std::string_view key{};  // Makes it safe to repeat. Required for a part.
  std::optional<std::int64_t> quantity{};
  std::span<const Line> lines{};  // In a sale of items, in place of `quantity`.
  bool restock = true;            // If false, the units leave the sale's stock.
};

enum class RefundState : std::uint8_t {
  due,
  done,
  early,  // The provider reported the refund before the payment.
};

constexpr std::string_view to_string(RefundState state) noexcept {
  constexpr std::array<std::string_view, 3> names{"due", "done", "early"};
  return names[static_cast<std::size_t>(state)];
}

// Money that goes back. A payment with no entry is the `payment_id` of the order that it paid.
struct LedgerEntry {
  std::string buyer{};  // Empty, with the key, if the notice gave only the id of an unknown order.
  std::string key{};
  std::string payment_id{};
  std::string order_id{};
  std::string refund_key{};        // Empty for all that is left of the payment.
  std::int64_t quantity = 0;       // The units that it had paid for; zero if it bought nothing.
  std::vector<OrderLine> lines{};  // The same, by item.
  Payment verdict = Payment::refund_due;
  RefundState state = RefundState::due;
  std::uint64_t number = 0;     // The sequence of its first change. It names the entry.
  std::uint32_t buyer_tag = 0;  // See SaleRecord::tag().
  WallTime created_at{};

  [[nodiscard]] OrderRef ref() const noexcept { return {.id = order_id}; }
  bool operator==(const LedgerEntry&) const = default;
};

using RefundDue = LedgerEntry;

}  // namespace seckill
