#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/enum_name.hpp"
#include "seckill/order/order.hpp"
#include "seckill/order/purchase.hpp"

namespace seckill {

// What became of a payment. With `paid` and `already_paid` the shop keeps the money. With
// `paid_twice`, `refund_due` and `no_such_order` it owes the money back; see refunds_due().
enum class Payment : std::uint8_t {
  paid,           // This payment has paid for the order.
  already_paid,   // This payment was reported before, and the order is still paid.
  paid_twice,     // Another payment for the order came first.
  refund_due,     // The order could not be paid for, or was refunded afterwards.
  no_such_order,  // The order did not exist when the payment came.
  refunded,       // The provider has already returned the payment.
};

constexpr std::string_view to_string(Payment payment) noexcept {
  return detail::enum_name(
      payment, {"paid", "already_paid", "paid_twice", "refund_due", "no_such_order", "refunded"});
}

// What to take back of a paid order. By default it is all that is left of the order. For a part,
// set `key` and either `quantity` or `lines`.
struct Refund {
  std::string_view key{};  // Makes a partial refund safe to repeat.
  std::optional<std::int64_t> quantity{};
  std::span<const Line> lines{};  // In a sale of items, in place of `quantity`.
  bool restock = true;            // If false, the units leave the sale's stock.
};

// Says what happens to an order's units when the provider takes its payment back.
struct Reversal {
  // Whether the units go on sale again. By default they do not, since they may have been shipped.
  bool restock = false;
};

// The state of a LedgerEntry. Only the entries that are `due` are listed by refunds_due().
enum class RefundState : std::uint8_t {
  due,
  done,
  early,      // The provider reported a reversal before it reported the payment.
  dismissed,  // An operator found that the entry was a mistake.
};

constexpr std::string_view to_string(RefundState state) noexcept {
  return detail::enum_name(state, {"due", "done", "early", "dismissed"});
}

// An entry of the sale's ledger, which records the money that is owed back or has gone back. An
// entry covers one order's share of one payment, or a part of that share. The same payment may also
// have paid for other orders, so return the price of the entry's units and no more.
struct LedgerEntry {
  std::string buyer{};  // Empty, with the key, if the notice gave only the id of an unknown order.
  std::string key{};
  std::string payment_id{};
  std::string order_id{};
  // Identifies the refund. It is the key of a partial refund, or else a generated one.
  std::string refund_key{};
  std::int64_t quantity = 0;  // The units whose price is owed, or zero if the order is unknown.
  std::vector<OrderLine> lines{};  // The same units, by item.
  Payment verdict = Payment::refund_due;
  RefundState state = RefundState::due;
  std::uint64_t number = 0;  // Identifies the entry. It is the sequence number of its first change.
  std::uint32_t buyer_tag = 0;  // See SaleRecord::tag().
  WallTime created_at{};
  bool written_off = false;  // The units left the sale's stock, and did not go on sale again.

  [[nodiscard]] OrderRef ref() const noexcept { return {.id = order_id}; }
  bool operator==(const LedgerEntry&) const = default;
};

using RefundDue = LedgerEntry;

}  // namespace seckill
