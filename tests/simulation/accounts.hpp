#pragma once

// The sale as its feed tells it, with each change checked against those before. It does its own
// arithmetic, and shares none with the rules. A copy goes with each backup of the store.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "seckill/sale/sale_options.hpp"
#include "simulation/story.hpp"

namespace seckill::test {

using Identity = std::pair<std::string, std::string>;  // Buyer and key.
using Units = std::map<std::string, std::int64_t>;     // By item; the unnamed one is "".

inline Identity identity_of(const auto& order) { return {order.buyer, order.key}; }

// Of an Order or a LedgerEntry.
inline Units units_of(const std::vector<OrderLine>& lines, std::int64_t unnamed) {
  Units units;
  for (const OrderLine& line : lines) {
    if (line.quantity > line.returned) units[line.item] += line.quantity - line.returned;
  }
  if (lines.empty() && unnamed > 0) units[""] = unnamed;
  return units;
}
inline Units units_of(const Order& order) {
  return units_of(order.lines, order.quantity - order.returned);
}

inline bool is_among(const Order& order, const std::vector<Order>& purchases) {
  return std::ranges::any_of(purchases, [&](const Order& asked) {
    return identity_of(asked) == identity_of(order) && asked.payload == order.payload &&
           units_of(asked) == units_of(order);
  });
}

class Accounts {
 public:
  struct Shelf {
    std::int64_t stock = 0;
    std::string pool{};
    std::int64_t cap = no_cap;
    bool is_pool = false;
    std::int64_t held = 0;
    WallTime opens_at = WallTime::min();
    WallTime closes_at = WallTime::max();
  };

  explicit Accounts(const SaleOptions& options)
      : settings{.max_per_buyer = options.max_per_buyer,
                 .pay_within = options.pay_within.value_or(Duration::zero()),
                 .max_waiting = options.max_waiting.value_or(0)},
        on_order(options.deduct == Deduct::on_order),
        grace_(options.payment_grace.value_or(Duration::zero())),
        highest_cap_(options.max_per_buyer) {
    if (options.items.empty()) shelves[""] = {options.stock};
    for (const Pool& pool : options.pools) shelves[pool.id] = {pool.stock, "", no_cap, true};
    for (const Item& item : options.items) {
      shelves[item.id] = {item.stock, item.pool, item.max_per_buyer};
    }
  }

  void record(const Change& change) {
    promise(change.order.sequence == ++cursor, "the feed has no gaps");
    if (change.has_order()) move(change);
    if (change.adjustment()) adjust(change.kind, *change.adjustment());
    if (change.settings()) settings = *change.settings();
    highest_cap_ = std::max(highest_cap_, settings.max_per_buyer);
  }

  // The sale's only instance has just opened it.
  void restarted(WallTime now) {
    restarted_at_ = cursor;
    grace_ends_ = now + grace_;
  }

  const Order& order(const Identity& identity) const {
    static const Order unknown;
    const auto found = orders.find(identity);
    return found == orders.end() ? unknown : found->second;
  }

  // The order after each of its changes.
  std::span<const Order> versions_of(const Identity& identity) const {
    const auto found = versions_.find(identity);
    return found == versions_.end() ? std::span<const Order>() : found->second;
  }

  // The waiting list, from the top.
  std::vector<const Order*> waiting() const {
    std::vector<const Order*> entries;
    entries.reserve(waiting_.size());
    for (const Identity& identity : waiting_) entries.push_back(&order(identity));
    return entries;
  }

  std::int64_t highest_cap() const { return highest_cap_; }

  bool open_at(WallTime now) const {
    return !settings.paused && settings.opens_at <= now && now < settings.closes_at;
  }

  // Whether each of these items is within its own hours.
  bool items_open_at(const Units& units, WallTime now) const {
    return std::ranges::all_of(units, [&](const auto& line) {
      const auto shelf = shelves.find(line.first);
      return shelf == shelves.end() ||
             (shelf->second.opens_at <= now && now < shelf->second.closes_at);
    });
  }

  // What `after` takes beyond `before`, with the pools.
  Units growth(const Order& before, const Order& after) const {
    Units more = drawn(units_of(after));
    for (const auto& [item, count] : drawn(units_of(before))) more[item] -= count;
    std::erase_if(more, [](const auto& line) { return line.second <= 0; });
    return more;
  }

  // With the units that they take of pools.
  Units drawn(Units units) const {
    for (const auto& [item, count] : Units(units)) {
      const auto shelf = shelves.find(item);
      if (shelf != shelves.end() && !shelf->second.pool.empty()) units[shelf->second.pool] += count;
    }
    return units;
  }

  bool in_stock(const Units& units) const {
    return std::ranges::all_of(drawn(units), [&](const auto& line) {
      const auto shelf = shelves.find(line.first);
      return shelf != shelves.end() && line.second <= shelf->second.stock - shelf->second.held;
    });
  }

  // Whether the buyer's stored orders leave room for `units`. With `only`, the caps of items that
  // are not in it are ignored.
  bool within_caps(const std::string& buyer, Units units, std::int64_t cap,
                   const Units* only = nullptr) const {
    for (auto own = orders.lower_bound({buyer, ""});
         own != orders.end() && own->first.first == buyer; ++own) {
      if (!live(own->second.state)) continue;
      for (const auto& [item, count] : units_of(own->second)) units[item] += count;
    }
    for (const auto& [item, count] : units) {
      cap -= count;
      if (only != nullptr && !only->contains(item)) continue;
      if (shelves.contains(item) && count > shelves.at(item).cap) return false;
    }
    return cap >= 0;
  }

  std::uint64_t cursor = 0;
  Settings settings;
  bool on_order;
  std::map<std::string, Shelf> shelves;
  std::map<Identity, Order> orders;
  std::map<std::string, std::pair<std::string, std::int64_t>> adjustments;  // By key.
  Units written_off;  // Until the refund that they belong to.

 private:
  static bool live(OrderState state) {
    return state == OrderState::placed || state == OrderState::paid;
  }

  static bool may_move(OrderState from, OrderState to, ChangeKind kind) {
    using enum OrderState;
    if (kind != ChangeKind::order) {
      return from == to && to == (kind == ChangeKind::units_returned ? paid : placed);
    }
    static const std::set<std::pair<OrderState, OrderState>> moves{
        {none, placed},          {none, failed},       {none, cancelled},      {placed, paid},
        {placed, cancelled},     {placed, expired},    {placed, refund_due},   {placed, placed},
        {expired, placed},       {expired, cancelled}, {expired, refund_due},  {paid, cancelled},
        {cancelled, refund_due}, {failed, refund_due}, {cancelled, cancelled}, {failed, cancelled},
        {refund_due, cancelled}, {none, waiting},      {waiting, placed},      {waiting, cancelled},
        {waiting, failed},       {waiting, refund_due}};
    return moves.contains({from, to});
  }

  void hold(const Order& order, std::int64_t sign) {
    if (on_order ? !live(order.state) : order.state != OrderState::paid) return;
    for (const auto& [item, count] : drawn(units_of(order))) {
      Shelf& shelf = shelves[item];
      shelf.held += sign * count;
      promise(sign < 0 || shelf.held <= shelf.stock, "never oversell");
    }
  }

  void move(const Change& change) {
    const Order& after = change.order;
    const Order before = std::exchange(orders[identity_of(after)], after);
    versions_[identity_of(after)].push_back(after);
    std::erase(waiting_, identity_of(after));
    if (after.state == OrderState::waiting) waiting_.push_back(identity_of(after));
    promise(change.previous == before.state && may_move(before.state, after.state, change.kind),
            "one request has one effect");
    promise(before.payment_id.empty() || before.payment_id == after.payment_id, "a payment stays");
    promise(after.state != OrderState::failed || !after.reason.empty(), "a failed order says why");
    const bool is_new = before.state == OrderState::none;
    const bool changed = change.kind == ChangeKind::cart_changed;
    promise(
        is_new || changed ||
            (before.quantity == after.quantity && before.payload == after.payload &&
             (units_of(before) == units_of(after)) == (change.kind != ChangeKind::units_returned)),
        "a cart moves as one");
    hold(before, -1);
    hold(after, +1);
    if (live(after.state) && !live(before.state)) {
      promise(within_caps(after.buyer, {}, is_new ? highest_cap_ : settings.max_per_buyer),
              "no buyer passes a cap");
    }
    if (changed) check_new_cart(before, after);
    if (changed || change.kind == ChangeKind::payment_begun) {
      promise(after.deadline == before.deadline,
              "a new cart or a begun payment keeps the deadline");
    } else {
      check_hold(before, after, change.kind);
    }
  }

  void check_new_cart(const Order& before, const Order& after) const {
    const WallTime now = after.changed_at;
    const KeyedCart& old = after.old_carts.back();
    promise(units_of(old.lines, old.quantity) == units_of(before), "the feed shows the old cart");
    promise(std::ranges::count(after.old_carts, old.key, &KeyedCart::key) == 1,
            "a change of cart has one effect");
    promise(!before.paying && now < before.deadline.value_or(WallTime::max()),
            "only a held order that nobody is paying for is changed");
    const Units more = growth(before, after);
    if (more.empty()) return;
    reach("a cart grows");
    promise(open_at(now) && items_open_at(more, now), "a cart grows only by what is on sale");
    promise(within_caps(after.buyer, {}, settings.max_per_buyer), "no buyer passes a cap");
  }

  void check_hold(const Order& before, const Order& after, ChangeKind kind) const {
    const WallTime now = after.changed_at;
    if (kind == ChangeKind::hold_extended && before.extended == after.extended) {
      reach("a hold outlasts an outage");
      promise(before.deadline <= now && now < after.deadline,
              "an outage extends only holds that are due");
      return;
    }
    if (kind == ChangeKind::hold_extended) {
      promise(after.extended && after.deadline == now + grace_, "a hold gets its grace once");
      return;
    }
    if (after.state == OrderState::placed) {
      const bool expires = settings.pay_within > Duration::zero();
      promise(expires ? after.deadline == now + settings.pay_within : !after.deadline,
              "a hold is as long as the terms say");
    }
    if (before.state != OrderState::placed) return;
    if (after.state != OrderState::expired && after.state != OrderState::placed) return;
    promise(before.deadline && before.deadline <= now, "no hold ends early");
    promise(
        after.state != OrderState::expired || before.sequence > restarted_at_ || now >= grace_ends_,
        "after a restart, providers have the grace to repeat their notices");
  }

  void adjust(ChangeKind kind, const Adjustment& adjustment) {
    const ItemRecord& item = adjustment.item;
    promise(shelves.contains(item.id) != (kind == ChangeKind::item_added), "an item is added once");
    Shelf& shelf =
        shelves.try_emplace(item.id, Shelf{0, item.pool, item.max_per_buyer}).first->second;
    shelf.stock += adjustment.units;
    promise(shelf.stock == item.stock, "stock changes by what the feed says");
    shelf.opens_at = item.opens_at.value_or(WallTime::min());
    shelf.closes_at = item.closes_at.value_or(WallTime::max());
    if (adjustment.key.empty() && kind == ChangeKind::stock_removed) {
      written_off[item.id] -= adjustment.units;
      return;
    }
    promise(shelf.held <= shelf.stock, "only unsold units are removed");
    promise(adjustment.key.empty() ||
                adjustments.try_emplace(adjustment.key, item.id, adjustment.units).second,
            "a change of stock has one effect");
  }

  Duration grace_;
  std::uint64_t restarted_at_ = 0;
  WallTime grace_ends_{};
  std::int64_t highest_cap_;
  std::map<Identity, std::vector<Order>> versions_;
  std::vector<Identity> waiting_;
};

}  // namespace seckill::test
