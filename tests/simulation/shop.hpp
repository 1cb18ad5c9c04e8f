#pragma once

// The calls that a shop's buyers and its operator make on a sale.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "seckill/sale/sale.hpp"
#include "seckill/testing/manual_clock.hpp"
#include "simulation/audience.hpp"
#include "simulation/caller.hpp"
#include "simulation/provider.hpp"

namespace seckill::test {

class Shop : public Caller {
 public:
  Shop(Dice& dice, Witness& witness, const SaleOptions& options, const ManualClock& clock)
      : Caller(dice, witness, clock), options_(options) {}

  // Found in a journal's file, it shows where the order lies.
  static std::string payload_of(const Identity& order) {
    return "<" + order.first + "/" + order.second + ">";
  }

  void buy(Sale& sale, bool level) {
    const Wish wish = any_wish();
    const std::int64_t before = sale.available();
    const Reply reply = sale.buy(wish.purchase());
    heard(wish.order, reply, level);
    const bool takes = reply.outcome == Outcome::queued && accounts().on_order;
    promise(
        sale.available() == std::max<std::int64_t>(before - (takes ? wish.order.quantity : 0), 0),
        "only a winner takes stock");
  }

  void buy_what_is_left(const std::string& buyer, Sale& sale, bool level) {
    for (const auto& [item, shelf] : accounts().shelves) {
      if (shelf.is_pool || sale.available(item) == 0) continue;
      Wish wish{{.buyer = buyer, .key = "w", .quantity = 1, .payload = payload_of({buyer, "w"})},
                {}};
      if (!item.empty()) wish.order.lines = detail::owned(wish.lines = {{item}});
      heard(wish.order, sale.buy(wish.purchase()), level);
      return;
    }
  }

  // An answer that comes at once is that of a purchase. A later one is the list's.
  void join(Sale& sale, bool level) {
    const Wish wish = any_wish();
    const Identity name = identity_of(wish.order);
    tell("  join", name.first, name.second, wish.order.quantity);
    witness_.fairness().asked.push_back(wish.order);
    joining_ = true;
    sale.join_waiting_list_async(wish.purchase(), [=, this](const Reply& reply) {
      if (joining_) {
        heard(wish.order, reply, level);
        return;
      }
      tell("  answer join", name.first, name.second, to_string(reply.outcome));
      const auto versions = accounts().versions_of(name);
      promise(reply.outcome != Outcome::waiting || !listening ||
                  (!versions.empty() && is_among(versions.front(), {wish.order})),
              "`waiting` is the truth");
    });
    joining_ = false;
  }

  void leave(Sale& sale) {
    const std::vector<const Order*> entries = accounts().waiting();
    if (!entries.empty()) cancel_order(sale, identity_of(*dice_.among(entries)));
  }

  void resize_list(Sale& sale) { apply(sale, "max_waiting", {.max_waiting = dice_.pick(0, 8)}); }

  void watch(Sale& sale, Audience& audience) {
    const Identity name = likely_name(OrderState::placed);
    audience.watch(sale, ref(sale, name), name, witness_);
  }

  void begin_payment(Sale& sale) {
    const Identity name = likely_name();
    sale.begin_payment_async(
        ref(sale, name), answer<WallTime>("begin", name, [=, this](WallTime until) {
          const Order& order = accounts().order(name);
          promise(order.state != OrderState::none && order.state != OrderState::failed,
                  "nobody is asked to pay for nothing");
          promise(order.paying, "a payment that has begun is stored");
          promise(order.extended || until >= now() + options_.payment_grace.value(),
                  "begin_payment gives its grace");
          promise(order.deadline.value_or(until) >= until,
                  "a hold lasts as long as begin_payment says");
        }));
  }

  void change_order(Sale& sale) {
    const Identity name = likely_name(OrderState::placed);
    const std::string key = "cart-" + std::to_string(dice_.pick(1, 4));
    const std::vector<Line> lines = any_lines(2);
    const CartChange change{key, lines.empty() ? std::optional(dice_.pick(1, 3)) : std::nullopt,
                            lines};
    auto done = answer(key, name, [=, this] {
      promise(std::ranges::count(accounts().order(name).old_carts, key, &KeyedCart::key) == 1,
              "a change of cart that succeeded is stored");
    });
    for (int calls = dice_.pick<int>(1, 2); calls > 0; --calls) {
      by_admin() ? ask(Request::on_cart(Kind::change_order, ref(sale, name), change), done)
                 : sale.change_order_async(ref(sale, name), change, done);
    }
  }

  void cancel(Sale& sale) { cancel_order(sale, likely_name()); }

  static Outcome buy_one(Sale& sale, std::string_view buyer, std::string_view item) {
    const Line line{item};
    return sale.buy({.buyer = buyer, .lines = {&line, item.empty() ? 0U : 1U}}).outcome;
  }

  // New buyers take all that the witness finds unsold, and pay for it.
  void sell_out(Sale& sale) {
    for (const auto& [item, shelf] : accounts().shelves) {
      while (!shelf.is_pool && story.broken.empty()) {
        Order order{.buyer = "new " + std::to_string(accounts().cursor), .quantity = 1};
        if (!item.empty()) order.lines = {{item, 1}};
        const bool left = accounts().in_stock(units_of(order));
        const Outcome outcome = buy_one(sale, order.buyer, item);
        promise(outcome == (left ? Outcome::queued : Outcome::sold_out), "no unit is stranded");
        if (!left) break;
        witness_.heard(order, {outcome}, true, now());
        witness_.bank.returned.try_emplace({identity_of(order), "pay"});
        promise(must(sale.confirm_payment(order.ref(), "pay")) == Payment::paid,
                "every unit can be paid for");
      }
    }
  }

  void refund(Sale& sale) {
    const Identity name = likely_name(OrderState::paid);
    const Order order = accounts().order(name);  // A copy, since the first call may change it.
    const bool whole = dice_.one_in(3);
    const std::string key = whole ? "" : dice_.among(refund_keys);
    const std::vector<Line> lines = whole || order.lines.empty()
                                        ? std::vector<Line>()
                                        : std::vector<Line>{{dice_.among(order.lines).item, 1}};
    const Refund part{key, whole || !lines.empty() ? std::nullopt : std::optional(dice_.pick(1, 2)),
                      lines, !Bank::writes_off(name.first, key)};
    witness_.bank.refunds_asked.insert({name, key});
    auto done = answer<OrderState>("refund " + key, name, [=, this](OrderState told) {
      promise(whole ? told != OrderState::paid
                    : witness_.money().has_refund({name, accounts().order(name).payment_id}, key),
              "a refund that succeeded is stored");
    });
    for (int calls = dice_.pick<int>(1, 2); calls > 0; --calls) {
      by_admin() ? ask<absl::StatusOr<OrderState>>(Request::to_refund(ref(sale, name), part), done)
                 : sale.refund_async(ref(sale, name), part, done);
    }
  }

  void change_stock(Sale& sale) {
    const std::string key = "stock-" + std::to_string(dice_.pick(1, 6));
    const std::string item = dice_.among(accounts().shelves).first;
    const std::int64_t units = dice_.pick(1, 3) * (dice_.one_in(2) ? 1 : -1);
    auto done = answer("stock " + std::to_string(units), {item, key}, [=, this] {
      const auto stored = accounts().adjustments.find(key);
      promise(stored != accounts().adjustments.end() && stored->second == std::pair(item, units),
              "a change of stock that succeeded is stored");
    });
    if (by_admin()) {
      ask(Request::on_stock(units < 0 ? Kind::remove_stock : Kind::add_stock, std::abs(units), key,
                            item),
          done);
    } else {
      units < 0 ? sale.remove_stock_async(-units, key, item, done)
                : sale.add_stock_async(units, key, item, done);
    }
  }

  void restock_for(const Order& entry, Sale& sale) {
    for (const auto& [item, units] : accounts().drawn(units_of(entry))) {
      const std::string key = detail::concat("for-", entry.number, "-", item);
      sale.add_stock_async(units, key, item, answer("restock", {item, key}, [] {}));
    }
  }

  void add_item(Sale& sale) {
    const Item item{"d", 2, options_.pools.empty() ? "" : "pool"};
    sale.add_item_async(item, answer("add", {item.id, ""}, [=, this] {
                          promise(accounts().shelves.contains(item.id),
                                  "an item that was added is stored");
                        }));
  }

  void amend(Sale& sale) {
    const auto soon = [&] { return now() + std::chrono::seconds(dice_.pick(-10, 15)); };
    Amendment amendment;
    const std::int64_t die = dice_.pick(0, 9);
    if (die < 3) amendment.max_per_buyer = dice_.pick(1, 5);
    if (die == 3) amendment.pay_within = std::chrono::seconds(dice_.pick(3, 15));
    if (die == 4) amendment.opens_at = soon();
    if (die == 5) amendment.closes_at = soon();
    if (die == 6) amendment.paused = true;
    if (die > 6) amendment = open_for_good;
    if (!options_.items.empty() && die >= 4 && die != 6 && dice_.one_in(2)) {
      amendment.item = dice_.among(options_.items).id;
      amendment.paused.reset();
    }
    apply(sale, std::to_string(die), amendment);
  }

  void accept_rollback(Sale& sale) {
    auto done = answer("accept_rollback", {}, [] {});
    by_admin() ? ask({.kind = Kind::accept_rollback}, done) : sale.accept_rollback_async(done);
  }

  static inline const Amendment open_for_good{
      .opens_at = WallTime::min(), .closes_at = WallTime::max(), .paused = false};

  Provider provider{*this};

 private:
  // A purchase as it is made, and the order that it stands for.
  struct Wish {
    Order order;
    std::vector<Line> lines;

    Purchase purchase() const {
      return {order.buyer, order.key, lines.empty() ? order.quantity : 1, order.payload, lines};
    }
  };

  static constexpr std::array refund_keys{"r1", "r2", "damaged"};

  Wish any_wish() {
    const Identity name = any_name();
    const std::vector<Line> lines = any_lines(3);
    const std::string payload = payload_of(name) + std::string(dice_.one_in(8) ? 200 : 0, '.');
    const std::int64_t quantity = lines.empty() && dice_.one_in(3) ? dice_.pick(2, 3) : 1;
    Order order{.buyer = name.first, .key = name.second, .quantity = quantity, .payload = payload};
    for (const auto& [item, count] : units_of(detail::owned(lines), 0)) {
      order.quantity = (order.lines.empty() ? 0 : order.quantity) + count;
      order.lines.push_back({item, count});
    }
    return {order, lines};
  }

  void heard(const Order& order, const Reply& reply, bool level) {
    tell("  buy", order.buyer, order.key, order.quantity, to_string(reply.outcome), reply.reason);
    for (const OrderLine& line : order.lines) tell("    of", line.item, line.quantity);
    witness_.heard(order, reply, level, now());
  }

  void cancel_order(Sale& sale, const Identity& name) {
    auto done = answer<OrderState>("cancel", name, [=, this](OrderState told) {
      const OrderState state = accounts().order(name).state;
      promise(told != OrderState::cancelled || state == told || state == OrderState::refund_due,
              "a cancel is for good");
    });
    by_admin()
        ? ask<absl::StatusOr<OrderState>>(Request::on_order(Kind::cancel, ref(sale, name)), done)
        : sale.cancel_async(ref(sale, name), done);
  }

  void apply(Sale& sale, const std::string& what, const Amendment& amendment) {
    auto done = answer("amend " + what, {}, [] {});
    by_admin() ? ask({.kind = Kind::amend, .amendment = amendment}, done)
               : sale.amend_async(amendment, done);
  }

  // In any order, and perhaps with an item twice, or one that is yet to be added.
  std::vector<Line> any_lines(std::size_t most) {
    std::vector<Line> lines(options_.items.empty() ? 0 : dice_.pick<std::size_t>(1, most));
    for (Line& line : lines) {
      line = {dice_.among(std::array{"a", "a", "b", "b", "c", "c", "d"}), dice_.one_in(6) ? 2 : 1};
    }
    return lines;
  }

  const SaleOptions& options_;
  bool joining_ = false;
};

}  // namespace seckill::test
