#pragma once

// The order rules. Each is a pure function of a Ledger, and each may be repeated without effect.
//
// None takes stock for an expired order by itself. That unit may be promised to a queued buyer, so
// it must be reserved again first, and then comes back through place().

#include <array>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "seckill/detail/base/status.hpp"
#include "seckill/detail/engine/ledger.hpp"
#include "seckill/order/order.hpp"
#include "seckill/order/purchase.hpp"

namespace seckill {

enum class Payment : std::uint8_t {
  paid,           // The order is paid, by this notice.
  already_paid,   // This notice is a repeat, even if the order has since been refunded.
  paid_twice,     // Another payment had settled the order. Refund this one.
  refund_due,     // The order has no stock. Refund this payment, which is recorded on it.
  no_such_order,  // Nothing was recorded.
};

constexpr std::string_view to_string(Payment payment) noexcept {
  constexpr std::array<std::string_view, 5> names{"paid", "already_paid", "paid_twice",
                                                  "refund_due", "no_such_order"};
  return names[static_cast<std::size_t>(payment)];
}

namespace rules {

// Stores an accepted order, or renews an expired one that has reserved stock again. It checks the
// stock and the cap again whatever the funnel believed. A refusal is stored too; otherwise a
// redelivery could succeed later.
inline void place(Ledger& ledger, const Order& pending) {
  if (!defect(pending).empty()) return;
  Order* order = ledger.find(pending.ref());
  const bool retake = pending.sequence != 0;
  if (retake) {
    if (!order || order->state != OrderState::expired || order->sequence != pending.sequence)
      return;
  } else {
    if (order) return;
    order = &ledger.add({.buyer = pending.buyer,
                         .key = pending.key,
                         .quantity = pending.quantity,
                         .payload = pending.payload,
                         .created_at = pending.created_at});
  }
  if (ledger.has_room(*order) && ledger.move(*order, OrderState::placed).ok()) return;
  ledger.move(*order, retake ? OrderState::expired : OrderState::failed).IgnoreError();
}

inline void expire(Ledger& ledger, OrderRef ref) {
  Order* order = ledger.find(ref);
  if (order && ledger.lapsed(*order)) ledger.move(*order, OrderState::expired).IgnoreError();
}

// Whether the order may be paid for now. A lapsed hold is renewed once, so nobody can hoard a unit.
inline bool begin_payment(Ledger& ledger, OrderRef ref) {
  Order* order = ledger.find(ref);
  if (!order) return false;
  if (ledger.lapsed(*order) && order->retakes == 0)
    ledger.move(*order, OrderState::placed).IgnoreError();
  expire(ledger, ref);
  return order->state == OrderState::placed && ledger.has_room(*order);
}

// A hold that has lapsed, but has not been swept, still has its unit, so its payment counts.
inline Payment confirm_payment(Ledger& ledger, OrderRef ref, std::string_view payment_id) {
  Order* order = ledger.find(ref);
  if (!order) return Payment::no_such_order;
  if (!order->payment_id.empty()) {
    if (order->payment_id != payment_id) return Payment::paid_twice;
    return order->state == OrderState::refund_due ? Payment::refund_due : Payment::already_paid;
  }
  const bool good = order->state == OrderState::placed && ledger.has_room(*order);
  if (good && ledger.move(*order, OrderState::paid, payment_id).ok()) return Payment::paid;
  ledger.move(*order, OrderState::refund_due, payment_id).IgnoreError();
  return Payment::refund_due;
}

// A keyed order that is not there yet leaves a tombstone. An unkeyed one does not: that would shut
// the buyer out of the sale for good.
inline absl::StatusOr<OrderState> cancel(Ledger& ledger, OrderRef ref) {
  expire(ledger, ref);
  Order* order = ledger.find(ref);
  if (!order) {
    if (ref.key.empty() || ledger.orders(ref.buyer) >= max_orders_per_buyer)
      return OrderState::none;
    order = &ledger.add(
        {.buyer = std::string(ref.buyer), .key = std::string(ref.key), .created_at = ledger.now()});
  }
  if (order->state == OrderState::none || order->state == OrderState::placed) {
    SECKILL_TRY(ledger.move(*order, OrderState::cancelled));
  }
  return order->state;
}

inline absl::StatusOr<OrderState> refund(Ledger& ledger, OrderRef ref) {
  Order* order = ledger.find(ref);
  if (!order) return OrderState::none;
  if (order->state == OrderState::paid) SECKILL_TRY(ledger.move(*order, OrderState::cancelled));
  return state_at(order->state, order->deadline, ledger.now());
}

// The ledger must hold the orders of the empty buyer.
inline absl::Status add_stock(Ledger& ledger, std::int64_t units, std::string_view key) {
  if (const Order* earlier = ledger.find({"", key})) {
    if (earlier->quantity == units) return absl::OkStatus();
    return detail::error(absl::StatusCode::kAlreadyExists, "restock '", key, "' has already added ",
                         earlier->quantity, " units, not ", units);
  }
  if (units < 1 || units > max_units - ledger.sale().stock) {
    return detail::error(absl::StatusCode::kInvalidArgument, "cannot add ", units,
                         " units: a restock must be positive, and a sale has at most 10^12");
  }
  ledger.restock(units, key);
  return absl::OkStatus();
}

}  // namespace rules
}  // namespace seckill
