#pragma once

#include <bit>
#include <cstdint>
#include <string_view>
#include <variant>

#include "seckill/core/detail/enum_name.hpp"
#include "seckill/core/detail/stable_hash.hpp"
#include "seckill/order/item.hpp"
#include "seckill/order/order.hpp"
#include "seckill/order/payment.hpp"
#include "seckill/order/sale_record.hpp"

namespace seckill {

// What a Change records.
enum class ChangeKind : std::uint8_t {
  order,           // An order entered a state. If money is to go back, there is an entry().
  hold_extended,   // A placed order got a later deadline; see payment_grace.
  units_returned,  // Part of a paid order was refunded; see entry().
  payment,         // A ledger entry was written, and no order changed; see entry().
  stock_added,     // For this and the next two, see adjustment().
  stock_removed,
  item_added,
  amended,        // The sale's settings changed; see settings().
  cart_changed,   // A placed order got another cart. The last of its `old_carts` is the one before.
  payment_begun,  // begin_payment() let the buyer of a placed order be charged.
  item_amended,   // An item got other hours; see adjustment().
  // Units left the stock for a buyer on the waiting list whose hold the hook has delayed, or came
  // back; see adjustment().
  set_aside,
};

constexpr std::string_view to_string(ChangeKind kind) noexcept {
  return detail::enum_name(kind, {"order", "hold_extended", "units_returned", "payment",
                                  "stock_added", "stock_removed", "item_added", "amended",
                                  "cart_changed", "payment_begun", "item_amended", "set_aside"});
}

// One entry of a sale's change feed, the log of everything that has happened to the sale.
struct Change {
  using Detail = std::variant<std::monostate, LedgerEntry, Adjustment, Settings>;

  // If has_order(), this is the order after the change. Otherwise its state is `none`, and only
  // `sequence` and `changed_at` are set, plus the buyer, key and payment id for a `payment`. In
  // both cases, `sequence` is the change's position in the feed.
  Order order{};
  // The order's stored state before the change, which is `none` for a new order.
  OrderState previous = OrderState::none;
  ChangeKind kind = ChangeKind::order;
  std::uint64_t digest = 0;  // A hash of the feed up to and including this change; see added_to().
  Detail detail{};

  [[nodiscard]] bool has_order() const noexcept {
    return kind <= ChangeKind::units_returned || kind == ChangeKind::cart_changed ||
           kind == ChangeKind::payment_begun;
  }
  [[nodiscard]] bool is_restock() const noexcept { return kind == ChangeKind::stock_added; }

  // Returns whether the order entered `state` with this change. An order enters `placed` only once:
  // when its expired hold is renewed, this is false.
  [[nodiscard]] bool entered(OrderState state) const noexcept {
    const bool renewed = state == OrderState::placed && previous == OrderState::expired;
    return order.state == state && previous != state && !renewed;
  }

  // Each of these returns a detail of the change, or null if the change has no such detail.
  [[nodiscard]] const KeyedCart* old_cart() const noexcept {
    const bool changed = kind == ChangeKind::cart_changed && !order.old_carts.empty();
    return changed ? &order.old_carts.back() : nullptr;
  }
  [[nodiscard]] const LedgerEntry* entry() const noexcept {
    return std::get_if<LedgerEntry>(&detail);
  }
  [[nodiscard]] const Adjustment* adjustment() const noexcept {
    return std::get_if<Adjustment>(&detail);
  }
  [[nodiscard]] const Settings* settings() const noexcept { return std::get_if<Settings>(&detail); }

  // Returns the key of the refund or of the change of cart, which distinguishes it from others of
  // the same order. It is empty for any other change.
  [[nodiscard]] std::string_view request_key() const noexcept {
    if (const LedgerEntry* refund = entry()) return refund->refund_key;
    return old_cart() ? std::string_view(old_cart()->key) : "";
  }

  // Returns this change's digest, given the digest of the change before it, or zero for the first,
  // and the sale's uid. A store that is restored from a backup and written to again repeats
  // sequence numbers, as does a new sale with the same id, but neither repeats digests. A digest
  // has 52 bits, so that a Lua number can hold it.
  [[nodiscard]] std::uint64_t added_to(std::uint64_t before, std::int64_t uid) const noexcept {
    const auto time = std::bit_cast<std::uint64_t>(order.changed_at);
    const auto what =
        static_cast<std::uint64_t>(kind) << 8U | static_cast<std::uint8_t>(order.state);
    std::uint64_t hash = before ^ static_cast<std::uint64_t>(uid) ^ what << 52U;
    hash = detail::stable_hash(order.buyer, hash) + time;
    hash = detail::stable_hash(adjustment() ? adjustment()->key : order.key, hash);
    if (!order.payment_id.empty()) hash = detail::stable_hash(order.payment_id, hash);
    return hash >> 12U;
  }

  bool operator==(const Change&) const = default;
};

}  // namespace seckill
