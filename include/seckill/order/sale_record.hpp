#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/status.h>

#include "seckill/core/clock.hpp"
#include "seckill/detail/base/stable_hash.hpp"
#include "seckill/order/order.hpp"

namespace seckill {

enum class Deduct : std::uint8_t {
  on_order,    // An order holds stock from the moment it is accepted.
  on_payment,  // Only paid orders hold stock.
};

constexpr std::string_view to_string(Deduct deduct) noexcept {
  return deduct == Deduct::on_order ? "on_order" : "on_payment";
}

// What a sale is created with, and keeps for life.
struct Terms {
  std::int64_t stock = 0;
  std::int64_t max_per_buyer = 1;
  Deduct deduct = Deduct::on_order;
  Duration pay_within{};  // Zero: orders never expire.

  // Every change of stock is a difference between two of these.
  [[nodiscard]] constexpr std::int64_t units_held(OrderState state,
                                                  std::int64_t quantity) const noexcept {
    const bool holds = deduct == Deduct::on_order ? is_live(state) : state == OrderState::paid;
    return holds ? quantity : 0;
  }

  bool operator==(const Terms&) const = default;
};

// The one hot row.
struct SaleRecord {
  std::string id{};
  std::int64_t uid = 0;  // Random. Tells this sale from one of the same id in another store.
  Terms terms{};
  std::int64_t stock = 0;      // terms.stock, plus all that was added since.
  std::int64_t available = 0;  // The part of it that no stored order holds.
  std::uint64_t sequence = 0;  // Of the latest change. The feed counts from 1, without gaps.
  std::uint64_t digest = 0;    // Of the whole feed; see Change::added_to().
  std::uint64_t epoch = 0;     // Raised by each new owner.
  WallTime changed_at{};

  bool operator==(const SaleRecord&) const = default;
};

// One entry of the change feed: an order as it was written. Its position is `order.sequence`.
//
// A restock is filed as an order of the empty buyer, whom no purchase can name. That makes it
// idempotent by the same key as everything else, and gives stores nothing more to implement.
struct Change {
  Order order{};
  OrderState previous = OrderState::none;

  [[nodiscard]] bool is_restock() const noexcept { return order.buyer.empty(); }

  // How many of the order's units entered `state`; negative if they left it.
  [[nodiscard]] std::int64_t units_into(OrderState state) const noexcept {
    return (order.state == state ? order.quantity : 0) - (previous == state ? order.quantity : 0);
  }

  // A running checksum of the feed. A store that is restored from a backup and written to again
  // repeats sequence numbers, but not this. It has 52 bits, so that a Lua number holds it.
  [[nodiscard]] std::uint64_t added_to(std::uint64_t digest) const noexcept {
    std::uint64_t hash = order.sequence;
    for (const std::string_view part :
         {order.ref().buyer, order.ref().key, to_string(order.state)}) {
      hash = detail::stable_hash(part, hash);
    }
    return (digest + hash) % (std::uint64_t{1} << 52U);
  }

  bool operator==(const Change&) const = default;
};

// A store's refusal to let one order enter one state.
struct Veto {
  std::string buyer{};
  std::string key{};
  OrderState state = OrderState::none;
  absl::Status reason{};

  [[nodiscard]] bool forbids(const Order& order, OrderState next) const noexcept {
    return state == next && buyer == order.buyer && key == order.key;
  }
};

// A sale's row and every order of some buyers.
struct SaleView {
  SaleRecord sale{};
  std::vector<Order> orders{};
  std::vector<Veto> vetoes{};  // Only when a store asks for a transaction to be decided again.
};

// What one transaction writes: the sale's row, and each change both to the feed and to its order.
struct Update {
  SaleRecord sale{};
  std::vector<Change> changes{};
  std::vector<Veto> vetoes{};  // Those of the view. They are not written.
};

}  // namespace seckill
