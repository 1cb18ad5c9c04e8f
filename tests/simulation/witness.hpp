#pragma once

// Holds a sale to its promises, from what callers were told and what the store shows.

#include <algorithm>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "seckill/sale/sale.hpp"
#include "simulation/accounts.hpp"
#include "simulation/fairness.hpp"
#include "simulation/money.hpp"
#include "support/status.hpp"

namespace seckill::test {

class Witness {
 public:
  // All that a restore takes back.
  struct History {
    Accounts accounts;
    Money money{};
  };

  explicit Witness(const SaleOptions& options) : history_{Accounts(options)}, sale_(options.id) {
    fairness_.may_lack_quota = [this](const Order& entry) {
      const auto other = [&](const Order& order) {
        return order.buyer == entry.buyer && order.key != entry.key;
      };
      if (fairness_.sight == Fairness::Sight::all) return !queued_units({}, entry.buyer).empty();
      return stray_claims || !sole_filter_ || std::ranges::any_of(accepted_, other) ||
             std::ranges::any_of(fairness_.asked, other);
    };
  }

  const History& history() const { return history_; }
  const Accounts& accounts() const { return history_.accounts; }
  Money& money() { return history_.money; }
  Fairness& fairness() { return fairness_; }
  bool lost_commits() const { return lost_commits_; }
  const std::vector<Order>& accepted() const { return accepted_; }

  // Whether one filter has picked every winner, and has forgotten none.
  bool sole_filter() const { return sole_filter_; }
  bool owes(const Identity& order) const { return owed_.contains(order); }
  bool queued(const Identity& order) const {
    return owes(order) && !accounts().orders.contains(order);
  }
  bool still_queued(const Order& order) const {
    return queued(identity_of(order)) && owed_.at(identity_of(order)) == order;
  }

  // The store may now refuse a winner, and a kept notice may lose its hold.
  void excuse_failures() { sole_filter_ = false; }
  void excuse_failures_of(const std::string& buyer) { suspects_.insert(buyer); }
  void excuse_loss(const Identity& order) { owed_.erase(order); }
  void excuse_queued() {
    std::erase_if(owed_, [&](const auto& order) { return queued(order.first); });
  }
  void restarted(WallTime now) { history_.accounts.restarted(now); }
  void excuse_kept_notices() { punctual_.clear(); }

  // A restore costs what was stored since the backup, and nothing that is still queued.
  void go_back(const History& backup) {
    if (backup.accounts.cursor < accounts().cursor) lost_commits_ = fairness_.loss_unnoticed = true;
    for (const auto& [identity, order] : accounts().orders) {
      if (!backup.accounts.orders.contains(identity)) excuse_loss(identity);
    }
    excuse_failures();
    history_ = backup;
  }

  // `level` if the filter has applied the whole feed, so that the answer can be worked out.
  void heard(const Order& asked, const Reply& reply, bool level, WallTime now) {
    using enum Outcome;
    reach(to_string(reply.outcome));
    if (sole_filter_ && owes(identity_of(asked)) && reply.outcome != unavailable &&
        reply.outcome != invalid) {
      promise(reply.outcome == duplicate || reply.outcome == mismatch,
              "a winner who asks again hears of their order");
    }
    if (level) check_answer(asked, reply.outcome, now);
    if (reply.outcome != Outcome::queued) return;
    promise(!sole_filter_ || accounts().order(identity_of(asked)).state != OrderState::waiting,
            "an entry of the list is not accepted as an order");
    owed_.insert_or_assign(identity_of(asked), asked);
    accepted_.push_back(asked);
  }

  void introduce(const std::string& id, const Identity& order) { names_.try_emplace(id, order); }

  // Its caller was told to retry, and its instance lives.
  void kept_notice(const Charge& charge) {
    if (!pins_may_fail && accounts().order(charge.first).state == OrderState::placed &&
        !money().knows(charge)) {
      punctual_.insert(charge.first);
    }
  }

  // Reads on in the feed. Call after each commit.
  void inspect(OrderStore& store) {
    const std::vector<Change> changes = must(store.changes(sale_, accounts().cursor, 1000));
    if (!sole_filter_) fairness_.sight = std::min(fairness_.sight, Fairness::Sight::dropped);
    fairness_.begin_transaction();
    for (const Change& change : changes) record(change);
    if (changes.empty()) return;
    promise(accounts().written_off.empty(), "units are written off only by a refund");

    const SaleView view = must(store.read(sale_, {.list = Query::List::items, .limit = 100}));
    std::int64_t unsold = 0;
    for (const auto& [id, shelf] : accounts().shelves) {
      unsold += shelf.is_pool ? 0 : shelf.stock - shelf.held;
    }
    promise(view.sale.available == unsold && view.sale.settings == accounts().settings,
            "the row agrees with the feed");
    promise(
        view.sale.set_aside.empty() || view.sale.settings.halted || !accounts().waiting().empty(),
        "units are set aside only while somebody waits");
    fairness_.end_transaction(view.sale, queued_units({}));
    for (const ItemRecord& item : view.items) {
      const Accounts::Shelf& shelf = accounts().shelves.at(item.id);
      promise(item.available == shelf.stock - shelf.held, "each item agrees with the feed");
    }
    if (std::ranges::none_of(changes, &Change::entry)) return;
    const auto due = must(store.read(sale_, {.list = Query::List::refunds_due, .limit = 1000}));
    promise(std::ssize(due.entries) == view.sale.refunds_due, "the row counts what is owed");
    money().check_list(due.entries);
  }

  // However far behind it is, a filter offers only what the store could give.
  void check_offer(const Sale& sale) const {
    if (!sole_filter_ || !accounts().on_order) return;
    const Units promised = accounts().drawn(queued_units({}));
    for (const auto& [item, shelf] : accounts().shelves) {
      const std::int64_t reserved = promised.contains(item) ? promised.at(item) : 0;
      promise(sale.available(item) <= shelf.stock - shelf.held - reserved,
              "no unit is on offer twice");
    }
  }

  void expect_lost_commits() const { promise(lost_commits_, "a sale halts only for lost commits"); }

  void expect_all_answered() const {
    for (const auto& order : owed_) promise(!queued(order.first), "`queued` is never lost");
  }

  Bank bank;
  bool pins_may_fail = false;  // Another instance may then sweep a kept notice's hold.
  bool stray_claims = false;   // Another instance may be keeping units from buyers.

 private:
  // Adds those of one buyer or of all, as far as they are known.
  Units queued_units(Units units, std::string_view buyer = {}) const {
    for (const auto& [identity, order] : owed_) {
      if (!sole_filter_ || !queued(identity) || (!buyer.empty() && order.buyer != buyer)) continue;
      for (const auto& [item, count] : units_of(order)) units[item] += count;
    }
    return units;
  }

  void check_answer(const Order& asked, Outcome outcome, WallTime now) const {
    using enum Outcome;
    const Accounts& sale = accounts();
    promise((outcome == unavailable) == sale.settings.halted,
            "it stops while halted, and only then");
    const Units taken = sale.on_order ? queued_units(units_of(asked)) : units_of(asked);
    const Units owned = queued_units(units_of(asked), asked.buyer);
    const bool fits = sale.within_caps(asked.buyer, owned, sale.settings.max_per_buyer);
    if (outcome == Outcome::queued) {
      promise(sale.in_stock(taken) && fits && sale.open_at(now) &&
                  sale.items_open_at(units_of(asked), now),
              "a winner fits the terms");
      promise(!sale.orders.contains(identity_of(asked)), "a stored order is not accepted again");
    }
    promise(outcome != closed || now >= sale.settings.closes_at ||
                !sale.items_open_at(units_of(asked), now),
            "no false closed");
    if (!sole_filter_ || stray_claims) return;
    promise(outcome != quota_exceeded || !fits, "no false quota_exceeded");
    promise(outcome != sold_out || !sale.in_stock(taken), "no false sold_out");
  }

  void check_late_payment(const Order& order) const {
    if (order.state == OrderState::placed) reach("a late payment takes stock again");
    if (order.state != OrderState::refund_due || fairness_.sight != Fairness::Sight::all ||
        !fairness_.disliked.empty() || accounts().settings.max_waiting > 0) {
      return;
    }
    const Units owned = queued_units(units_of(order), order.buyer);
    const Units wanted = accounts().on_order ? queued_units(units_of(order)) : units_of(order);
    promise(!accounts().in_stock(wanted) ||
                !accounts().within_caps(order.buyer, owned, accounts().settings.max_per_buyer),
            "no late payer is refunded beside unsold stock");
  }

  // The buyer of an entry may have queued orders, which the store cannot see.
  void check_queued_quota(const Order& entry) const {
    if (entry.state != OrderState::placed || !fairness_.sees_quota_of(entry.buyer) ||
        queued_units({}, entry.buyer).empty()) {
      return;
    }
    reach("an entry is served beside a queued order");
    const Units own = units_of(entry);
    promise(accounts().within_caps(entry.buyer, queued_units(own, entry.buyer),
                                   accounts().highest_cap(), &own),
            "the list leaves a buyer the quota of their queued orders");
  }

  void record(const Change& change) {
    const Order& order = change.order;
    const LedgerEntry* entry = change.entry();
    const Identity identity =
        entry && entry->buyer.empty() ? names_.at(entry->order_id) : identity_of(order);
    tell("    feed", order.sequence, to_string(change.kind), identity.first, identity.second,
         to_string(order.state), order.reason, entry ? to_string(entry->state) : "");
    reach(to_string(change.kind));
    reach(to_string(order.state));

    const Order before = accounts().order(identity);
    const bool halted = accounts().settings.halted;
    promise(order.state != OrderState::waiting || !sole_filter_ || !owes(identity),
            "who heard `queued` is not left waiting");
    if (change.has_order() && before.state == OrderState::expired) check_late_payment(order);
    if (before.state == OrderState::waiting) check_queued_quota(order);
    fairness_.record(change, queued_units({}));
    history_.accounts.record(change);
    money().record(change, identity, before, history_.accounts, bank);
    if (accounts().settings.halted) {
      reach("halted");
      fairness_.loss_unnoticed = false;
      expect_lost_commits();
    }
    promise(
        !halted || (entry == nullptr && change.previous == OrderState::none && !order.tombstone),
        "while halted, only queued orders are stored");
    if (change.kind == ChangeKind::payment) punctual_.erase(identity);
    if (!change.has_order()) return;

    if (before.state == OrderState::none && order.state != OrderState::waiting &&
        !order.tombstone) {
      promise(is_among(order, accepted_), "only winners reach the store, with what they asked for");
      // Without the reservations' help, the list may fill a buyer's cap before a queued order.
      const bool capped =
          fairness_.has_served_blindly(order.buyer) && order.reason.starts_with("quota_exceeded");
      promise(order.state != OrderState::failed || !sole_filter_ ||
                  suspects_.contains(order.buyer) || capped,
              "a sole filter picks no loser");
    }
    if (order.retakes > before.retakes &&
        (before.retakes > 0 || !accounts().open_at(order.changed_at) ||
         !accounts().items_open_at(units_of(order), order.changed_at))) {
      const auto payment = bank.returned.lower_bound({identity, ""});
      promise(payment != bank.returned.end() && payment->first.first == identity,
              "without money, a hold is renewed once, and only while the sale is open");
    }
    if (order.state != OrderState::placed && punctual_.erase(identity) == 1) {
      reach("a kept notice is stored");
      promise(order.state != OrderState::expired || !sole_filter_,
              "a notice that came in time counts");
    }
  }

  History history_;
  Fairness fairness_{history_.accounts};
  std::string sale_;
  bool sole_filter_ = true;
  bool lost_commits_ = false;
  std::vector<Order> accepted_;
  std::map<Identity, Order> owed_;  // Those who heard `queued`.
  std::set<Identity> punctual_;
  std::set<std::string> suspects_;
  std::map<std::string, Identity> names_;  // By order id.
};

}  // namespace seckill::test
