#pragma once

// The order rules. Each is a pure function of a Ledger, and each may be repeated without effect.

#include <utility>

#include "seckill/order/ledger.hpp"
#include "seckill/order/order.hpp"
#include "seckill/order/purchase.hpp"

namespace seckill::rules {

// Stores an accepted order, checking the stock and the cap again whatever the funnel believed.
// A refusal is stored too, as `failed`; otherwise a redelivery could succeed later.
inline void place(Ledger& ledger, const Order& pending) {
  if (!defect(pending).empty() || ledger.find(pending.ref()) != nullptr) return;
  Order& order = ledger.add({.buyer = pending.buyer,
                             .key = pending.key,
                             .quantity = pending.quantity,
                             .payload = pending.payload,
                             .created_at = pending.created_at});
  ledger.move(order, ledger.has_room(order) ? OrderState::placed : OrderState::failed);
}

}  // namespace seckill::rules
