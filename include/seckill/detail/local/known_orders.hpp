#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include <absl/container/inlined_vector.h>

#include "seckill/detail/base/stable_hash.hpp"
#include "seckill/detail/local/outbox.hpp"
#include "seckill/order/purchase.hpp"

namespace seckill::detail {

// What it takes to answer a repeat of one order.
struct KnownOrder {
  std::string key{};
  std::int64_t quantity = 0;
  std::uint64_t fingerprint = 0;  // Of the payload.
  std::uint64_t sequence = 0;
  std::optional<WallTime> deadline{};
  Outbox::Slot slot = Outbox::no_slot;
  OrderState state = OrderState::none;

  bool pending() const noexcept { return slot != Outbox::no_slot; }
  // What it counts as against the stock and the cap.
  OrderState counted() const noexcept { return pending() ? OrderState::queued : state; }
};

// The answer to a purchase that names an order which exists.
Reply repeat_of(const auto& order, std::int64_t quantity, std::uint64_t fingerprint,
                Clock clock) noexcept {
  // A cancel that overtook its order never saw a quantity or a payload.
  const bool same =
      order.quantity == 0 || (order.quantity == quantity && order.fingerprint == fingerprint);
  return {
      .outcome = same ? Outcome::duplicate : Outcome::mismatch,
      .state = order.deadline ? state_at(order.state, order.deadline, clock.wall()) : order.state};
}

// One buyer's orders.
class KnownOrders {
 public:
  KnownOrder* find(std::string_view key) noexcept {
    for (KnownOrder& order : orders_) {
      if (order.key == key) return &order;
    }
    return nullptr;
  }

  KnownOrder& operator[](std::string_view key) {
    KnownOrder* found = find(key);
    return found ? *found : orders_.emplace_back(KnownOrder{.key = std::string(key)});
  }

  void drop_last() noexcept { orders_.pop_back(); }

  std::int64_t live_units() const noexcept {
    std::int64_t units = 0;
    for (const KnownOrder& order : orders_) units += is_live(order.counted()) ? order.quantity : 0;
    return units;
  }

  // The answer if these orders alone rule the purchase out.
  std::optional<Reply> refusal(const Purchase& purchase, std::int64_t max_per_buyer,
                               Clock clock) noexcept {
    if (const KnownOrder* order = find(purchase.key)) {
      return repeat_of(*order, purchase.quantity, stable_hash(purchase.payload), clock);
    }
    if (orders_.size() >= max_orders_per_buyer ||
        purchase.quantity > max_per_buyer - live_units()) {
      return Reply{.outcome = Outcome::quota_exceeded};
    }
    return std::nullopt;
  }

 private:
  absl::InlinedVector<KnownOrder, 1> orders_;
};

}  // namespace seckill::detail
