#pragma once

// The promises of the waiting list: who is on it, who is served, and who may be kept waiting.

#include <algorithm>
#include <cstdint>
#include <functional>
#include <set>
#include <string>
#include <vector>

#include "simulation/accounts.hpp"

namespace seckill::test {

class Fairness {
 public:
  // How much of the unsold stock a transaction can give to the list.
  enum class Sight : std::uint8_t {
    freed,    // What it frees of the store's. The reservations may be behind, or out of reach.
    dropped,  // Also what the queued orders held that it refuses.
    all,      // Also whatever no queued order has been promised.
  };

  explicit Fairness(const Accounts& accounts) : accounts_(accounts) {}

  void begin_transaction() {
    spare_.clear();
    freed_buyers_.clear();
    cap_raised_ = false;
  }

  // Call before `accounts` records the change. Queued orders have been `promised` units.
  void record(const Change& change, const Units& promised) {
    const Order& order = change.order;
    now_ = order.changed_at;
    if (const Adjustment* adjustment = change.adjustment()) {
      const bool removal = adjustment->units < 0 && !adjustment->key.empty();
      if (!removal) spare_[adjustment->item.id] += adjustment->units;
    }
    if (const Settings* settings = change.settings())
      cap_raised_ = cap_raised_ || settings->max_per_buyer > accounts_.settings.max_per_buyer;
    if (!change.has_order()) return;
    if (order.state == OrderState::waiting) check_joining(order);
    if (change.previous == OrderState::waiting) check_leaving(order, promised);
    if (change.previous == OrderState::expired && order.state == OrderState::placed)
      check_renewal(promised);

    const bool dropped = change.previous == OrderState::none && !is_live(order.state) &&
                         order.state != OrderState::waiting && sight != Sight::freed;
    if (!is_live(order.state) || change.kind == ChangeKind::units_returned)
      freed_buyers_.insert(order.buyer);
    if (change.kind == ChangeKind::cart_changed) {
      freed_buyers_.insert(order.buyer);
      for (const auto& [item, count] : accounts_.growth(order, accounts_.order(identity_of(order))))
        spare_[item] += count;
      return;
    }
    if (dropped) add_spare(order, +1);
    if (is_live(change.previous)) add_spare(accounts_.order(identity_of(order)), +1);
    if (is_live(order.state) &&
        (is_live(change.previous) || change.previous == OrderState::waiting))
      add_spare(order, -1);
  }

  void end_transaction(const SaleRecord& row, const Units& promised) const {
    if (loss_unnoticed) return;
    const bool serving = is_served_at(row.changed_at) && !accounts_.settings.halted;
    for (const Order* entry : accounts_.waiting()) {
      promise(!serving || !is_owed(*entry, promised), "no unit goes on sale while an entry fits");
      promise(row.waiting_may_fit || !fits(*entry), "an entry that fits is not forgotten");
    }
  }

  // Once faults have stopped and the sale has caught up.
  void expect_settled(WallTime now) const {
    for (const Order* entry : accounts_.waiting()) {
      promise(now < accounts_.settings.closes_at, "nobody waits for a sale that has closed");
      for (const auto& [item, count] : units_of(*entry)) {
        promise(now < accounts_.shelves.at(item).closes_at,
                "nobody waits for an item that has closed");
      }
      if (!is_served_at(now) || !accounts_.items_open_at(units_of(*entry), now)) continue;
      promise(!fits(*entry), "no unit idles while an entry fits");
      promise(entry->quantity <= accounts_.settings.max_per_buyer ||
                  !accounts_.in_stock(units_of(*entry)),
              "nobody waits for more than a lowered cap allows");
    }
  }

  // Whether this transaction can learn how much of their caps the buyer's queued orders take.
  bool sees_quota_of(const std::string& buyer) const {
    return sight == Sight::all && !cap_raised_ && !freed_buyers_.contains(buyer);
  }

  // Whether the list has served this buyer when it could not see their queued orders.
  bool has_served_blindly(const std::string& buyer) const {
    return served_blindly_.contains(buyer);
  }

  std::vector<Order> asked;  // To join.
  std::string disliked;      // The buyer to whose orders the hook may object.
  // The store has lost commits, and the sale has not halted yet. An instance's copy of the list may
  // lack the entries that those commits served.
  bool loss_unnoticed = false;
  Sight sight = Sight::freed;
  // Whether the reservations may count more against the caps of an entry's buyer than the store
  // does.
  std::function<bool(const Order&)> may_lack_quota;

 private:
  bool is_served_at(WallTime now) const {
    return !accounts_.settings.paused && now < accounts_.settings.closes_at;
  }

  bool fits(const Order& entry) const {
    return accounts_.in_stock(units_of(entry)) &&
           accounts_.within_caps(entry.buyer, units_of(entry), accounts_.settings.max_per_buyer);
  }

  // Whether this transaction has no excuse to keep it waiting.
  bool is_owed(const Order& entry, Units promised) const {
    if (entry.buyer == disliked || !fits(entry) || may_lack_quota(entry)) return false;
    if (!accounts_.items_open_at(units_of(entry), now_)) return false;
    for (const auto& [item, count] : units_of(entry)) promised[item] += count;
    if (sight == Sight::all && accounts_.in_stock(promised)) return true;
    return std::ranges::all_of(accounts_.drawn(units_of(entry)), [&](const auto& line) {
      return spare_.contains(line.first) && line.second <= spare_.at(line.first);
    });
  }

  void add_spare(const Order& order, std::int64_t sign) {
    for (const auto& [item, count] : accounts_.drawn(units_of(order))) spare_[item] += sign * count;
  }

  void check_joining(const Order& entry) const {
    const Settings& settings = accounts_.settings;
    promise(is_among(entry, asked), "only those who asked are on the list");
    promise(std::ssize(accounts_.waiting()) < settings.max_waiting, "the list keeps its bound");
    promise(accounts_.open_at(now_) && accounts_.items_open_at(units_of(entry), now_) &&
                !settings.halted,
            "only an open list is joined");
    const Units own = units_of(entry);
    Units wanted = own;
    for (const Order* other : accounts_.waiting()) {
      if (other->buyer != entry.buyer) continue;
      for (const auto& [item, count] : units_of(*other)) wanted[item] += count;
    }
    // A buyer may have bought an item since they began to wait for it, which is no reason to refuse
    // an entry for others.
    promise(accounts_.within_caps(entry.buyer, wanted, settings.max_per_buyer, &own),
            "a buyer waits only for what they could own");
  }

  void check_renewal(const Units& promised) const {
    for (const Order* entry : accounts_.waiting()) {
      promise(now_ >= accounts_.settings.closes_at || !is_owed(*entry, promised),
              "the list ranks above a late payer");
    }
  }

  void check_leaving(const Order& order, const Units& promised) {
    if (order.state == OrderState::cancelled) reach("an entry leaves");
    if (order.state == OrderState::failed && order.buyer != disliked &&
        order.quantity <= accounts_.settings.max_per_buyer) {
      reach("the list is dismissed");
      const bool shut = !accounts_.items_open_at(units_of(order), now_);
      if (shut) reach("an entry's item closes");
      promise(shut || (order.reason == "closed" && now_ >= accounts_.settings.closes_at),
              "an entry fails only when the sale or its item closes");
    }
    if (order.state != OrderState::placed) return;
    reach("an entry is served");
    promise(accounts_.items_open_at(units_of(order), now_), "the list does not reopen an item");
    if (!sees_quota_of(order.buyer)) served_blindly_.insert(order.buyer);
    promise(is_served_at(order.changed_at), "a pause holds the list up, and closing ends it");
    for (const Order* entry : accounts_.waiting()) {
      if (entry->number >= order.number) break;
      reach("an entry is passed over");
      promise(!is_owed(*entry, promised), "nobody is passed over whose order fitted");
    }
  }

  const Accounts& accounts_;
  WallTime now_{};  // Of this transaction.
  Units spare_;     // What this transaction has freed and not given to the list, with the pools.
  std::set<std::string> freed_buyers_;  // In this transaction.
  bool cap_raised_ = false;             // In this transaction.
  std::set<std::string> served_blindly_;
};

}  // namespace seckill::test
