#pragma once

// Holds a sale to its promises, from what buyers were told and what the store's feed shows. It does
// its own arithmetic, and shares none with the rules that it checks.

#include <algorithm>
#include <map>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "seckill/detail/engine/rules.hpp"
#include "seckill/store/order_store.hpp"
#include "support/status.hpp"

namespace seckill::test {

using Identity = std::pair<std::string, std::string>;

inline void promise(bool kept, const char* claim) {
  if (!kept) throw std::runtime_error(std::string("broken promise: ") + claim);
}

class Witness {
 public:
  explicit Witness(const Terms& terms) : terms_(terms), stock_(terms.stock) {}

  // Two filters have sold the same stock, so the store may refuse a winner.
  void excuse_failures() { sole_filter_ = false; }
  void excuse_loss(const Identity& order) { owed_.erase(order); }

  void heard(const Order& asked, const Reply& reply) {
    const Identity identity{asked.buyer, asked.key};
    const bool repeat = reply.outcome == Outcome::duplicate || reply.outcome == Outcome::mismatch;
    if (sole_filter_ && reply.outcome != Outcome::unavailable) {
      promise(repeat || !owed_.contains(identity), "a winner who asks again hears of their order");
    }
    if (reply.outcome != Outcome::queued) return;
    owed_.insert(identity);
    accepted_.push_back(asked);
  }

  void sent_money(const Identity& order) { payers_.insert(order); }
  bool owes(const Identity& order) const { return sole_filter_ && owed_.contains(order); }

  // Call these two after inspect().
  void heard(const Identity& identity, const std::string& payment_id, Payment told) const {
    if (told == Payment::no_such_order) return;
    const Order& order = stored_.at(identity);
    promise(!order.payment_id.empty(), "a payment is recorded");
    promise((order.payment_id != payment_id) == (told == Payment::paid_twice),
            "one payment counts");
    if (told == Payment::paid_twice) return;
    promise((order.state == OrderState::refund_due) == (told == Payment::refund_due),
            "a payer is told the truth");
  }

  void heard_restock(const std::string& key) const {
    promise(restocks_.contains(key), "a restock that succeeded is stored");
  }

  // Reads on in the feed.
  void inspect(OrderStore& store, const std::string& sale) {
    for (const Change& change : must(store.changes(sale, cursor_, 1000))) {
      promise(change.order.sequence == ++cursor_, "the feed has no gaps");
      record(change);
      std::map<std::string, std::int64_t> units;
      for (const auto& [identity, order] : stored_) {
        if (order.state == OrderState::placed || order.state == OrderState::paid)
          units[order.buyer] += order.quantity;
        promise(units[order.buyer] <= terms_.max_per_buyer, "no buyer passes the cap");
      }
      promise(unsold() >= 0, "never oversell");
    }
    promise(must(store.read(sale, {})).sale.available == unsold(),
            "the row agrees with the orders");
  }

  void expect_all_answered() const {
    for (const Identity& order : owed_) promise(stored_.contains(order), "`queued` is never lost");
  }

  std::int64_t unsold() const {
    std::int64_t units = stock_;
    for (const auto& [identity, order] : stored_) {
      const bool held = order.state == OrderState::placed && terms_.deduct == Deduct::on_order;
      if (held || order.state == OrderState::paid) units -= order.quantity;
    }
    return units;
  }

  const std::vector<Order>& accepted() const { return accepted_; }
  const std::map<Identity, Order>& stored() const { return stored_; }

 private:
  static bool may_move(OrderState from, OrderState to) {
    using enum OrderState;
    static const std::multimap<OrderState, OrderState> moves{
        {none, placed},       {none, failed},     {none, cancelled},     {placed, paid},
        {placed, cancelled},  {placed, expired},  {placed, refund_due},  {placed, placed},
        {expired, placed},    {expired, expired}, {expired, refund_due}, {cancelled, refund_due},
        {failed, refund_due}, {paid, cancelled}};
    return std::ranges::count(moves, std::pair<const OrderState, OrderState>(from, to)) == 1;
  }

  void record(const Change& change) {
    const Order& order = change.order;
    if (change.is_restock()) {
      promise(restocks_.insert(order.key).second, "a restock has one effect");
      stock_ += order.quantity;
      return;
    }
    const Identity identity{order.buyer, order.key};
    const Order before = std::exchange(stored_[identity], order);
    promise(change.previous == before.state && may_move(before.state, order.state),
            "one request has one effect");
    promise(before.payment_id.empty() || before.payment_id == order.payment_id, "a payment stays");
    promise(order.retakes <= 1 || payers_.contains(identity), "nobody hoards a unit");
    if (before.state == OrderState::placed &&
        (order.state == OrderState::expired || order.state == OrderState::placed)) {
      promise(before.deadline && order.changed_at >= *before.deadline, "no hold ends early");
    }
    const auto same = [&](const Order& asked) {
      return asked.buyer == order.buyer && asked.key == order.key &&
             asked.quantity == order.quantity && asked.payload == order.payload;
    };
    promise(order.quantity == 0 || std::ranges::any_of(accepted_, same),
            "only winners reach the store, with what they asked for");
    promise(order.state != OrderState::failed || !sole_filter_ || terms_.deduct != Deduct::on_order,
            "a sole filter picks no loser");
  }

  Terms terms_;
  std::int64_t stock_;
  bool sole_filter_ = true;
  std::uint64_t cursor_ = 0;
  std::vector<Order> accepted_;
  std::set<Identity> owed_;
  std::set<Identity> payers_;
  std::set<std::string> restocks_;
  std::map<Identity, Order> stored_;
};

}  // namespace seckill::test
