#pragma once

// The checks of check_reservations. By default a sale has 10 units, at most 3 to a buyer.

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "seckill/order/detail/admit.hpp"
#include "seckill/order/detail/order_id.hpp"
#include "seckill/testing/detail/reservations_probe.hpp"

namespace seckill::detail::conformance {

inline constexpr Terms of_items{.max_per_buyer = 5};

// Runs one AdmissionCase. Its earlier orders are stored if `stored` is true, and otherwise stay
// queued. The result must be the same either way.
inline absl::Status admits(ReservationsProbe& probe, const AdmissionCase& given, bool stored) {
  const Purchase purchase = purchase_of("ann", "now", given.cart);
  // A small backlog, or each case would prepare memory for a rush.
  SECKILL_TRY(
      probe.open({purchase.lines.empty() ? unnamed_stock : 0, max_units}, {.max_backlog = 10}));
  for (const auto& [buyer, lines] : {std::pair{"ann", given.owned}, {"bob", given.sold}}) {
    if (lines.empty()) continue;
    SECKILL_TRY(stored ? probe.store({order_of(purchase_of(buyer, "", lines))})
                       : probe.win(buyer, "", lines));
  }
  SECKILL_TRY(probe.amend(given.settings));

  const bool wins = given.outcome == Outcome::queued;
  const bool early = given.retry_after > Duration::zero();
  const bool screened = probe->screen(purchase).has_value();
  SECKILL_TRY(expect(wins ? !screened : screened || !early,
                     "screen() must pass a winner, and refuse before opening"));
  const std::int64_t before = probe.now().available;
  const Reply reply = probe->reserve(purchase);
  SECKILL_TRY(expect(reply.outcome == given.outcome && reply.item == given.item &&
                         reply.retry_after == given.retry_after,
                     "the answer must be ", to_string(given.outcome), " '", given.item, "' after ",
                     given.retry_after.count(), " ns, not ", to_string(reply.outcome), " '",
                     reply.item, "' after ", reply.retry_after.count()));
  return expect(before - probe.now().available == (wins ? purchase.quantity : 0),
                "a winner must take all, and a loser nothing");
}

inline absl::Status knows_repeats(ReservationsProbe& probe) {
  SECKILL_TRY(probe.open({2, 3, Deduct::on_order, std::chrono::seconds(1)}));
  SECKILL_TRY(probe.win("ann", "a", {{"", 2}}));
  const Reply loser = probe.ask({"bob"});
  SECKILL_TRY(expect(loser.outcome == Outcome::sold_out && loser.holds_remain,
                     "a loser's reply must show that holds remain"));
  Order order = placed("ann", "a");
  order.deadline = start + Duration(1);
  for (const OrderState state : {OrderState::queued, OrderState::placed, OrderState::expired}) {
    if (state == OrderState::placed) SECKILL_TRY(probe.store({order}));
    if (state == OrderState::expired) probe.clock().advance(Duration(1));
    const auto screened = probe->screen({"ann", "a", 2});
    SECKILL_TRY(expect(!screened || screened->outcome == Outcome::duplicate,
                       "screen() must not return sold_out to a winner"));
    const Reply repeat = probe.ask({"ann", "a", 2});
    SECKILL_TRY(expect(repeat.outcome == Outcome::duplicate && repeat.state == state &&
                           probe.state({"ann", "a"}) == state,
                       "a repeat must be a duplicate, with the state ", to_string(state)));
    SECKILL_TRY(expect(probe.buy("ann", "a", 1) == Outcome::mismatch &&
                           probe.ask({"ann", "a", 2, "other"}).outcome == Outcome::mismatch,
                       "another quantity or payload must be a mismatch"));
  }
  SECKILL_TRY(probe.store({{.buyer = "cy", .key = "k", .tombstone = true}}, OrderState::cancelled));
  return expect(
      probe.buy("cy", "k") == Outcome::duplicate && probe.state({"cy"}) == OrderState::none,
      "any purchase must repeat a tombstone");
}

inline absl::Status keeps_orders_whole(ReservationsProbe& probe) {
  SECKILL_TRY(probe.open(of_items));
  SECKILL_TRY(probe.amend(probe.sale().settings));
  std::vector<Line> lines{{"bulk", 2}, {"x", 1}};
  std::vector<Order> expected;
  for (const std::string& name : look_alikes()) {
    probe.clock().advance(Duration(1));
    const std::string key(max_id_bytes, name.back());
    const std::string payload(max_payload_bytes, '\0');
    Purchase purchase = purchase_of(name, key, lines);
    purchase.payload = payload;
    Order& order = expected.emplace_back(order_of(purchase));
    order.sequence = 1;
    order.created_at = probe.clock().wall();
    SECKILL_TRY(expect(probe.ask(purchase).outcome == Outcome::queued,
                       "buyers must be compared byte for byte"));
    const std::string id = OrderId::of(probe.sale(), order.ref()).text();
    SECKILL_TRY(expect(probe.queued(order.ref()) == std::vector{order} &&
                           probe.queued({.id = id}) == std::vector{order} &&
                           probe.queued({name}).empty(),
                       "queued() must return an order whole, by its name or its id"));
    lines.resize(1);
  }
  return expect(probe.pending() == expected, "pending() must return orders whole, oldest first");
}

inline absl::Status holds_until_applied(ReservationsProbe& probe) {
  SECKILL_TRY(probe.open({10, 3}, {.max_backlog = 2}));
  const int wakes = probe.wakes();
  const bool bounded = probe.buy("ann") == Outcome::queued && probe.buy("bob") == Outcome::queued &&
                       probe.buy("cy") == Outcome::busy;
  probe->close("closed");
  const Snapshot full = probe.now();
  SECKILL_TRY(expect(bounded && full.available == 8 && full.queued == 2 && full.oldest == start,
                     "a full backlog must return busy"));
  SECKILL_TRY(expect(probe.wakes() > wakes, "a new order must call on_work"));
  const Reply closed = probe.ask({"di"});
  SECKILL_TRY(expect(closed.outcome == Outcome::unavailable && closed.reason == "closed",
                     "after close(), a reply must have its reason"));

  const std::vector<Order> orders = probe.pending();
  SECKILL_TRY(expect(orders.size() == 2 && probe.pending(1) == std::vector{orders[0]},
                     "pending() must return an order again, up to its limit, even after close()"));
  SECKILL_TRY(probe.store({orders[1]}));
  SECKILL_TRY(expect(
      probe.pending() == std::vector{orders[0]} && probe.now().settled < probe.now().accepted,
      "a change must settle its own order, and no older one"));
  SECKILL_TRY(probe.store({orders[0]}, OrderState::failed));
  const Snapshot end = probe.now();
  return expect(end.backlog == 0 && end.settled == end.accepted && end.available == 9,
                "a failed order must return its stock");
}

inline absl::Status applies_once(ReservationsProbe& probe) {
  SECKILL_TRY(probe.open());
  const Place before = probe.now().place;
  SECKILL_TRY(probe.stock({.stock = 2000}));
  std::vector<Order> orders(News::max_rows, placed("0"));
  for (std::size_t buyer = 1; buyer < 995; ++buyer) orders[buyer].buyer = concat(buyer);
  SECKILL_TRY(probe.store(orders, OrderState::paid));
  SECKILL_TRY(probe.store({orders[7]}, OrderState::paid));
  const Place place = probe.now().place;
  SECKILL_TRY(expect(probe.now().available == 10, "an order that comes again must count once"));

  Place other = place;
  ++other.generation;
  const Order order = placed("ann");
  SECKILL_TRY(probe->apply({.from = before, .to = place, .orders = {&order}}));
  SECKILL_TRY(probe->apply({.from = other, .to = other, .orders = {&order}}));
  SECKILL_TRY(probe->reset(other.generation, probe.sale()));
  return expect(probe.now().place == place && probe.now().available == 10,
                "apply() from another place, and reset() of another generation, must do nothing");
}

inline absl::Status follows_items(ReservationsProbe& probe) {
  SECKILL_TRY(probe.open(of_items));
  const std::vector<Line> vip{{"vip", 2}};
  const std::vector<Line> hall{{"hall", 1}};
  SECKILL_TRY(expect(probe.ask("bob", "", vip).reason == unknown_item &&
                         probe.ask("bob", "", hall).outcome == Outcome::invalid &&
                         probe->available("vip") == 0,
                     "an unknown item, and a pool, must be invalid"));
  Order cart = placed("ann", "", {{"adult", 3}, {"child", 2}});
  SECKILL_TRY(probe.store({cart}, OrderState::paid));
  SECKILL_TRY(expect(probe.has("adult", 2, 0) && probe.has("hall", 1, 0) &&
                         probe->available("adult") == 1 && probe->available("hall") == 1,
                     "a stored cart must take from its items and their pool"));
  SECKILL_TRY(probe.stock(pool_of("hall", 1, 8)));
  SECKILL_TRY(probe.stock(item_of("vip", 8, 2, "hall")));
  SECKILL_TRY(expect(probe.ask("bob", "", vip).outcome == Outcome::queued &&
                         probe.has("vip", 0, 2) && probe.has("hall", 1, 2),
                     "a new item, and a pool's new stock, must go on sale"));
  cart.returned = cart.lines[1].returned = 1;
  SECKILL_TRY(probe.store({cart}, OrderState::paid));
  const std::vector<Line> bought{{"adult", 3}, {"child", 2}};
  const std::vector<Line> swapped{{"adult", 2}, {"child", 3}};
  const std::vector<Line> child{{"child", 1}};
  SECKILL_TRY(expect(probe.ask("ann", "", bought).outcome == Outcome::duplicate &&
                         probe.ask("ann", "", swapped).outcome == Outcome::mismatch,
                     "a repeat must be compared with the lines as they were bought"));
  SECKILL_TRY(
      expect(probe.has("child", 3, 0) && probe.ask("ann", "2", child).outcome == Outcome::queued,
             "a returned unit must go on sale, and leave its buyer's cap"));
  SECKILL_TRY(probe.store({cart}, OrderState::cancelled));
  SECKILL_TRY(probe.store({placed("cy", "", {{"unheard of", 1}})}, OrderState::failed));
  return expect(probe.has("adult", 5, 0) && probe.has("child", 3, 1) && probe.has("hall", 5, 3),
                "a cancelled cart must return what is left of every line");
}

inline absl::Status keeps_item_hours(ReservationsProbe& probe) {
  SECKILL_TRY(probe.open(of_items));
  ItemRecord item = item_of("y", 5, 1);
  item.opens_at = start + Duration(1);
  item.closes_at = start + Duration(2);
  SECKILL_TRY(probe.stock(item));
  const std::vector<Line> cart{{"x", 1}, {"y", 1}};
  const Reply early = probe.ask("ann", "", cart);
  SECKILL_TRY(expect(
      early.outcome == Outcome::not_open && early.item == "y" && early.retry_after == Duration(1),
      "before an item opens, a buyer must be told which item, and how long to wait"));
  probe.clock().advance(Duration(1));
  SECKILL_TRY(expect(probe.ask("ann", "", cart).outcome == Outcome::queued,
                     "an item must sell within its hours"));
  probe.clock().advance(Duration(1));
  const Reply late = probe.ask("bob", "", cart);
  return expect(late.outcome == Outcome::closed && late.item == "y" &&
                    probe.ask("ann", "", cart).outcome == Outcome::duplicate,
                "an item's hours must rank below a repeat, and above the stock");
}

inline absl::Status follows_cart_changes(ReservationsProbe& probe) {
  SECKILL_TRY(probe.open(of_items));
  const std::vector<Line> bought{{"adult", 4}};
  SECKILL_TRY(probe.win("ann", "", bought));
  Order changed = placed("ann", "", {{"adult", 1}, {"child", 3}});
  changed.old_carts = {{"c1", 4, owned(bought)}};
  SECKILL_TRY(probe.store({placed("ann", "", owned(bought)), changed}));
  const std::vector<Line> child{{"child", 1}};
  return expect(probe.has("adult", 4, 0) && probe.has("child", 1, 0) && probe.has("hall", 2, 0) &&
                    probe.ask("ann", "2", child).outcome == Outcome::quota_exceeded &&
                    probe.ask("ann", "", bought).outcome == Outcome::duplicate,
                "a changed order must hold its new cart, and still repeat its first purchase");
}

inline absl::Status rebuilds(ReservationsProbe& probe) {
  SECKILL_TRY(probe.open(of_items));
  const std::vector<Line> adult{{"adult", 1}};
  for (const char* buyer : {"ann", "bob"}) SECKILL_TRY(probe.win(buyer, "", adult));
  SECKILL_TRY(probe.store({placed("lost", "", {{"x", 1}})}));
  SECKILL_TRY(expect(probe.claim({{"c", "", 1, {{"y", 1}}}}) == "1", "a claim must be granted"));
  const std::uint64_t generation = probe.now().place.generation;
  probe.sale().sequence = 9;
  probe.sale().settings.max_per_buyer = 2;
  SECKILL_TRY(probe.reset());
  const Snapshot fresh = probe.now();
  SECKILL_TRY(expect(fresh.place.generation != generation && fresh.place.cursor == 9 &&
                         fresh.settings == probe.sale().settings && fresh.uid == probe.sale().uid,
                     "reset() must start a new generation at the sale's row"));
  const OrderRef ann{"ann"};
  SECKILL_TRY(expect(probe.ask("cy", "", adult).outcome == Outcome::unavailable &&
                         absl::IsUnavailable(probe->queued({&ann, 1}).status()) &&
                         absl::IsUnavailable(probe->state(ann).status()),
                     "after reset(), it must be unavailable until it is loaded"));
  SECKILL_TRY(probe.load({placed("bob", "", {{"adult", 1}}), placed("di", "", {{"child", 2}})}));
  return expect(probe.has("adult", 3, 1) && probe.has("hall", 2, 1) && probe.has("x", 5, 0) &&
                    probe.has("y", 1, 0) && probe.pending().size() == 1 &&
                    probe.state(ann) == OrderState::queued &&
                    probe.state({"lost"}) == OrderState::none &&
                    probe.ask("di", "2", adult).outcome == Outcome::quota_exceeded,
                "a rebuild must keep queued orders, learn stored ones, and forget the rest");
}

inline absl::Status grants_claims(ReservationsProbe& probe) {
  SECKILL_TRY(probe.open());
  SECKILL_TRY(probe.win("ann", "", {{"", 2}}));
  SECKILL_TRY(probe.amend({.max_per_buyer = 3, .closes_at = start, .paused = true}));
  const Claim cut{.name = "cut", .quantity = 6, .kind = ClaimKind::stock};
  const Claim pin{.name = "pin", .kind = ClaimKind::pin};
  SECKILL_TRY(expect(
      probe.claim({{"a", "ann", 2}, {"b", "ann", 1}, cut, {"c", "bob", 2}, cut, pin}) == "011011",
      "claims must be granted by the stock and the caps alone, and each name once"));
  auto held = probe->claims().value_or(std::vector<HeldClaim>());
  std::ranges::sort(held, {}, &HeldClaim::name);
  SECKILL_TRY(expect(
      held == std::vector<HeldClaim>{{"b", ClaimKind::order}, {"cut", cut.kind}, {"pin", pin.kind}},
      "claims() must return the name and the kind of each that is held"));
  SECKILL_TRY(probe.amend({.max_per_buyer = 3}));
  SECKILL_TRY(expect(probe.now().claimed == 7 && probe.buy("cy", "", 2) == Outcome::sold_out,
                     "claimed units must be kept from buyers"));
  SECKILL_TRY(probe.stock({.stock = 4}));
  SECKILL_TRY(probe->release(std::array<std::string, 5>{"b", "cut", "pin", "cut", "unknown"}));
  return expect(probe.now().claimed == 0 && probe.buy("cy", "", 2) == Outcome::queued &&
                    probe.now().available == 0,
                "release() must return a claim's units, once");
}

inline absl::Status claims_items(ReservationsProbe& probe) {
  SECKILL_TRY(probe.open(of_items));
  SECKILL_TRY(expect(probe.claim({{"short", "ann", 3, {{"x", 1}, {"y", 2}}},
                                  {"capped", "ann", 4, {{"child", 4}}},
                                  {"cart", "ann", 3, {{"adult", 2}, {"x", 1}}},
                                  {"pool", "", 0, {{"hall", 3}}, ClaimKind::stock},
                                  {"pooled", "bob", 2, {{"adult", 2}}},
                                  {"item", "", 4, {{"child", 4}}, ClaimKind::stock}}) == "001101",
                     "a cart must be claimed whole, and a removal from one stock alone"));
  SECKILL_TRY(expect(probe.has("x", 4, 1) && probe.has("hall", 1, 5) && probe.has("child", 0, 4) &&
                         probe.now().claimed == 7,
                     "balances() must show claims as reserved"));
  SECKILL_TRY(probe->release(std::array<std::string, 3>{"cart", "pool", "item"}));
  SECKILL_TRY(expect(probe.claim({{"all", "", 5, {{"x", 5}}, ClaimKind::stock},
                                  {"mine", "ann", 3, {{"child", 2}, {"x", 1}}, ClaimKind::quota},
                                  {"more", "ann", 2, {{"child", 2}}, ClaimKind::quota}}) == "110" &&
                         probe.has("child", 4, 0) && probe.now().claimed == 5,
                     "a claim of a quota must count towards the caps, and need and take no stock"));
  SECKILL_TRY(expect(probe.claim({{"grow", "ann", 3, {{"adult", 3}}, ClaimKind::quota},
                                  {"swap", "ann", 2, {{"adult", 3}}, ClaimKind::quota}}) == "01",
                     "only a quota's quantity must count towards the sale's cap"));
  SECKILL_TRY(probe->release(std::array<std::string, 3>{"all", "mine", "swap"}));
  return expect(probe.has("x", 5, 0) && probe.has("hall", 6, 0) && probe.has("child", 4, 0),
                "release() must return every line");
}

inline absl::Status bars_buyers(ReservationsProbe& probe) {
  SECKILL_TRY(probe.open());
  SECKILL_TRY(probe.win("ann", "", {{"", 2}}));
  SECKILL_TRY(probe.amend({.max_per_buyer = 1}));
  const auto bar = [](const char* name, const char* buyer) {
    return Claim{.name = name, .buyer = buyer, .kind = ClaimKind::buyer};
  };
  SECKILL_TRY(expect(probe.claim({bar("a", "ann"), bar("b", "bob"), bar("c", "bob")}) == "111",
                     "a claim of a buyer must be granted, whatever its buyer has"));
  SECKILL_TRY(probe->release(std::array<std::string, 1>{"b"}));
  SECKILL_TRY(expect(probe.buy("bob", "k") == Outcome::busy &&
                         probe.buy("ann", "", 2) == Outcome::duplicate &&
                         probe.buy("cy") == Outcome::queued,
                     "a claim of a buyer must keep its buyer from winning, and no other"));
  SECKILL_TRY(probe->release(std::array<std::string, 1>{"c"}));
  return expect(probe.buy("bob", "k") == Outcome::queued, "release() must let the buyer in again");
}

inline absl::Status halts(ReservationsProbe& probe) {
  SECKILL_TRY(probe.open());
  SECKILL_TRY(probe.win("ann", "", {{"", 1}}));
  const Place place = probe.now().place;
  const Settings halted{.halted = true, .rollbacks = 2};
  SECKILL_TRY(probe->apply({place, place, halted}));
  const Reply reply = probe.ask({"bob"});
  SECKILL_TRY(expect(reply.outcome == Outcome::unavailable && reply.reason == store_went_back &&
                         probe.now().settings == halted,
                     "settings must hold though the place stays, and a halt must stop buyers"));
  SECKILL_TRY(expect(probe.state({"ann"}) == OrderState::queued && probe.pending().size() == 1 &&
                         probe.queued({"ann"}).size() == 1,
                     "a halt must hide no order"));
  SECKILL_TRY(probe.amend({.rollbacks = 2}));
  return expect(probe.buy("bob") == Outcome::queued, "it must sell again after a halt");
}

inline absl::Status deducts_on_payment(ReservationsProbe& probe) {
  SECKILL_TRY(probe.open({2, 2, Deduct::on_payment, std::chrono::hours(1)}, {.max_unpaid = 2}));
  SECKILL_TRY(expect(probe.buy("ann", "", 2) == Outcome::queued &&
                         probe.buy("bob", "", 2) == Outcome::queued && probe.now().available == 2,
                     "an unpaid order must hold no stock"));
  SECKILL_TRY(probe.store(probe.pending()));
  SECKILL_TRY(expect(probe.buy("cy") == Outcome::busy, "past max_unpaid, buyers must get busy"));
  SECKILL_TRY(probe.store({placed("ann")}, OrderState::paid));
  const Reply loser = probe.ask({"cy"});
  return expect(loser.outcome == Outcome::sold_out && !loser.holds_remain,
                "a paid order must hold its stock");
}

inline absl::Status never_oversells(ReservationsProbe& probe) {
  SECKILL_TRY(probe.open());
  std::atomic<int> wins = 0;
  on_threads(8, [&](std::size_t /*thread*/) {
    for (int buyer = 0; buyer < 20; ++buyer)
      wins += probe.buy(concat(buyer)) == Outcome::queued ? 1 : 0;
    return absl::OkStatus();
  });
  const std::vector<Order> orders = probe.pending();
  return expect(wins == 10 && orders.size() == 10 &&
                    std::ranges::count(orders, std::string_view("0"), &Order::buyer) == 1,
                "racing buyers must get each unit once, and one order for each key");
}

}  // namespace seckill::detail::conformance
