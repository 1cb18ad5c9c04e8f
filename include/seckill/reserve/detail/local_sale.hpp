#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

#include <absl/base/attributes.h>

#include "seckill/reserve/detail/checkout.hpp"
#include "seckill/reserve/detail/journal.hpp"
#include "seckill/reserve/detail/known_buyers.hpp"
#include "seckill/reserve/detail/winner_filter.hpp"
#include "seckill/reserve/reservations.hpp"

namespace seckill::detail {

// Everything that this process knows of one sale, and the code that decides a purchase from it.
//
// Threads: any thread may call any method.
// Locks:   one buyer's shard, then the checkout's, then the filter's.
class LocalSale {
 public:
  using Shard = KnownBuyers::Locked;
  using Owner = BuyerShard::Owner;

  Reservations::Binding binding;
  WinnerFilter winners;
  Journal journal;
  Checkout checkout{journal, binding};
  KnownBuyers buyers;

  // Returns the buyer's hash. Its upper half is the tag in the buyer's order ids.
  ABSL_ATTRIBUTE_ALWAYS_INLINE std::uint64_t hash(std::string_view buyer) const noexcept {
    return binding.sale.hash(buyer);
  }

  // Looks the buyer up. For most unknown buyers, the filter saves searching the table.
  Owner find(const Shard& shard, std::uint64_t buyer_hash, std::string_view buyer) const noexcept {
    return winners.may_contain(buyer_hash) ? shard->find(buyer_hash, buyer) : Owner{};
  }

  // Returns a refusal, or nullopt if the purchase might be accepted. It changes nothing.
  std::optional<Reply> screen(const Purchase& purchase) noexcept {
    const View view = status().view();
    if (!view.selling()) [[unlikely]] {
      return status().unavailable(view);
    }
    const std::uint64_t buyer_hash = hash(purchase.buyer);
    if (binding.sale.terms.has_items() || !purchase.lines.empty())
      return screen_cart(purchase, buyer_hash, view);
    return screen_new_buyer(purchase, buyer_hash, view, {purchase.quantity});
  }

  // Decides the purchase, and fills in `receipt`. If it throws before `receipt.reply` says
  // `queued`, nothing has changed.
  void reserve(const Purchase& purchase, Checkout::Receipt& receipt) {
    const std::uint64_t buyer_hash = hash(purchase.buyer);
    const Shard shard(buyers, buyer_hash);
    shard->prefetch(buyer_hash);
    Owner owner = find(shard, buyer_hash, purchase.buyer);
    Basket::Parts parts;
    if (const auto reply = objection(purchase, status().view(), owner, parts)) {
      receipt.reply = *reply;
      return;
    }
    const OrderRef name{purchase.buyer, purchase.key};
    const Basket basket{purchase.quantity, parts};
    shard->make_room(owner.buyer, name, basket);
    const auto remember_winner = [&] {
      if (!owner.buyer) winners.add(buyer_hash);
    };
    receipt.reply = checkout.take(purchase, buyer_hash, basket, owner, binding.clock.wall(),
                                  remember_winner, receipt);
    if (receipt.reply.outcome != Outcome::queued) return;

    KnownOrder& known = shard->add(buyer_hash, owner.buyer, name);
    shard->update(*owner.buyer, known, OrderState::queued, basket);
    known.fingerprint = fingerprint(purchase);
    known.queue_at(receipt.position, *owner.buyer);
    // Call this under the shard's lock, so that close() can wait for it.
    if (binding.on_work) binding.on_work();
  }

 private:
  using View = SellingStatus::View;
  static constexpr Reply no_such_item{.outcome = Outcome::invalid, .reason = unknown_item};

  const SellingStatus& status() const noexcept { return checkout.status(); }

  // Returns a function that reads the sale's time. Most purchases never need to call it.
  auto wall_clock() const noexcept {
    return [this] { return binding.clock.wall(); };
  }

  // Screens a purchase without a lock, assuming that its buyer has no order. Each reply is built
  // where it is returned, since copying one that was just written stalls the processor.
  ABSL_ATTRIBUTE_ALWAYS_INLINE std::optional<Reply> screen_new_buyer(
      const Purchase& purchase, std::uint64_t buyer_hash, View view,
      const Basket& basket) noexcept {
    // Read the stock before the filter. If this buyer's other click took the last unit, the filter
    // then has them, and they get `duplicate` and not `sold_out`.
    const std::optional<Shortfall> missing = checkout.shortfall(basket, Owner{});
    if (winners.may_contain(buyer_hash) || status().view() != view) [[unlikely]] {
      return screen_with_lock(purchase);
    }
    if (missing && missing->item.empty()) return view.refusal(missing->outcome);
    if (missing) return view.refusal(*missing);
    return status().obstacle(view, wall_clock());
  }

  // Screens a purchase that has lines. It is not inlined, so that a purchase without a cart needs
  // no stack space for one.
  ABSL_ATTRIBUTE_NOINLINE std::optional<Reply> screen_cart(const Purchase& purchase,
                                                           std::uint64_t buyer_hash,
                                                           View view) noexcept {
    // Check the filter early too, so that its cache miss overlaps with those of the items.
    if (winners.may_contain(buyer_hash)) return screen_with_lock(purchase);
    Basket::Parts parts;
    if (checkout.inventory().look_up(purchase.lines, parts)) [[likely]] {
      const Basket basket{purchase.quantity, parts};
      auto shut = checkout.outside_item_hours(basket, wall_clock());
      if (!shut) return screen_new_buyer(purchase, buyer_hash, view, basket);
      // Read the filter again after the hours, in case this buyer won just before the item closed.
      return winners.may_contain(buyer_hash) ? screen_with_lock(purchase) : shut;
    }
    return status().view() == view ? no_such_item : screen_with_lock(purchase);
  }

  // The slow path, for a buyer who may have orders, or if the status changed during the fast path.
  ABSL_ATTRIBUTE_NOINLINE std::optional<Reply> screen_with_lock(const Purchase& purchase) noexcept {
    const std::uint64_t buyer_hash = hash(purchase.buyer);
    const Shard shard(buyers, buyer_hash);
    const Owner owner = shard->find(buyer_hash, purchase.buyer);
    for (;;) {
      const View view = status().view();
      Basket::Parts parts;
      std::optional<Reply> reply = objection(purchase, view, owner, parts);
      if (!reply) reply = checkout.refusal(view, {purchase.quantity, parts}, owner, wall_clock());
      if (status().view() == view) return reply;
    }
  }

  // Returns a refusal that takes precedence over the hours, the caps and the stock. If there is
  // none, `parts` holds the purchase's items.
  std::optional<Reply> objection(const Purchase& purchase, View view, Owner owner,
                                 Basket::Parts& parts) const noexcept {
    if (!view.selling()) return status().unavailable(view);
    if (!checkout.inventory().look_up(purchase.lines, parts)) return no_such_item;
    if (!owner.buyer) return std::nullopt;
    if (const KnownOrder* known = owner.order(purchase.key)) {
      return repeat_of(known->state_now(binding.clock),
                       known->tombstone || known->fingerprint == fingerprint(purchase));
    }
    if (owner.buyer->orders < max_orders_per_buyer) return std::nullopt;
    return Reply{.outcome = Outcome::quota_exceeded};
  }
};

}  // namespace seckill::detail
