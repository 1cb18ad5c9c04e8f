#pragma once

// Holds a sale to its promises, from what buyers were told and what the store's feed shows. It does
// its own arithmetic, and shares none with the rules that it checks.

#include <map>
#include <set>
#include <stdexcept>
#include <string>
#include <utility>
#include <vector>

#include "seckill/order/purchase.hpp"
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

  // Reads on in the feed.
  void inspect(OrderStore& store, const std::string& sale) {
    for (const Change& change : must(store.changes(sale, cursor_, 1000))) {
      promise(change.order.sequence == ++cursor_, "the feed has no gaps");
      record(change);
      std::map<std::string, std::int64_t> units;
      for (const auto& [identity, order] : stored_) {
        if (order.state == OrderState::placed) units[order.buyer] += order.quantity;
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
      if (order.state == OrderState::placed) units -= order.quantity;
    }
    return units;
  }

  const std::vector<Order>& accepted() const { return accepted_; }
  const std::map<Identity, Order>& stored() const { return stored_; }

 private:
  void record(const Change& change) {
    const Order& order = change.order;
    const bool is_new = stored_.emplace(Identity{order.buyer, order.key}, order).second;
    promise(is_new, "one request has one effect");
    promise(std::ranges::any_of(accepted_,
                                [&](const Order& asked) {
                                  return asked.buyer == order.buyer && asked.key == order.key &&
                                         asked.quantity == order.quantity &&
                                         asked.payload == order.payload;
                                }),
            "only winners reach the store, with what they asked for");
    promise(order.state != OrderState::failed || !sole_filter_, "a sole filter picks no loser");
  }

  Terms terms_;
  std::int64_t stock_;
  bool sole_filter_ = true;
  std::uint64_t cursor_ = 0;
  std::vector<Order> accepted_;
  std::set<Identity> owed_;
  std::map<Identity, Order> stored_;
};

}  // namespace seckill::test
