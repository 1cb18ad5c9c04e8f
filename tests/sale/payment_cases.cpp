// Payment, expiry and restocking. These cases run on every backend.

#include <array>
#include <string>
#include <vector>

#include "sale/cases.hpp"
#include "seckill/store/change_feed.hpp"
#include "support/catch.hpp"
#include "support/threads.hpp"
#include "support/tray.hpp"

namespace seckill::test::cases {
namespace {

TEST_CASE("an order that is still queued can be paid or cancelled") {
  SECKILL_ON_EVERY_BACKEND();
  // The writer takes one order a round, so these two are still far back.
  auto sale = shop.open({.stock = 10, .max_write_rate = 1});
  CHECK(count_buys(*sale, 0, 10) == 10);
  CHECK(sale->begin_payment({"9"}).ok());
  CHECK(pay(*sale, "9") == Payment::paid);
  CHECK(must(sale->cancel({"8"})) == OrderState::cancelled);
  CHECK(state_of(*sale, "7") == OrderState::queued);
  CHECK(state_of(*sale, "9") == OrderState::paid);
  CHECK(count_buys(*sale, 10, 20) == 1);
  shop.crash(sale);
}

TEST_CASE("by default an order never expires") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 1});
  CHECK(buy(*sale, 1) == Outcome::queued);
  settle(*sale);
  shop.clock.advance(10'000h);
  CHECK(settle(*sale).placed == 1);
  CHECK(!sale->buy({.buyer = "2"}).holds_remain);
}

TEST_CASE("a sold-out sale sells again when a hold expires, also across a restart") {
  SECKILL_ON_EVERY_BACKEND();
  auto sale = shop.open({.stock = 1, .pay_within = 900s});
  CHECK(buy(*sale, 1) == Outcome::queued);
  const Reply refused = sale->buy({.buyer = "2"});
  CHECK(refused.outcome == Outcome::sold_out);
  CHECK(refused.holds_remain);
  CHECK(state_of(*sale, "1") == OrderState::queued);
  settle(*sale);
  shop.clock.set(900s - 1ns);
  CHECK(settle(*sale).placed == 1);
  shop.clock.set(900s);
  CHECK(state_of(*sale, "1") == OrderState::expired);  // Swept or not.

  shop.crash(sale);
  sale = shop.open({.stock = 1, .pay_within = 900s});
  shop.clock.advance(5min);  // The grace after a restart.
  CHECK(settle(*sale).available == 1);
  CHECK(sale->buy({.buyer = "1"}).state == OrderState::expired);
  CHECK(buy(*sale, 3) == Outcome::queued);
  CHECK(pay(*sale, "3") == Payment::paid);
  CHECK(!sale->buy({.buyer = "2"}).holds_remain);
}

TEST_CASE("a late payment gets the unit only if nobody else has it") {
  SECKILL_ON_EVERY_BACKEND();
  const std::string rival = GENERATE("none", "queued", "placed");
  auto sale = shop.open({.stock = 1, .pay_within = 900s});
  CHECK(buy(*sale, 1) == Outcome::queued);
  settle(*sale);
  shop.clock.set(901s);
  settle(*sale);
  if (rival != "none") CHECK(buy(*sale, 2) == Outcome::queued);
  if (rival == "placed") settle(*sale);
  shop.clock.set(960s);

  const bool kept = rival == "none";
  CHECK(pay(*sale, "1") == (kept ? Payment::paid : Payment::refund_due));
  CHECK(pay(*sale, "1") == (kept ? Payment::already_paid : Payment::refund_due));
  CHECK(settle(*sale).available == 0);
  CHECK(state_of(*sale, "1") == (kept ? OrderState::paid : OrderState::refund_due));
  CHECK(state_of(*sale, "2") == (kept ? OrderState::none : OrderState::placed));
}

TEST_CASE("a late payment rechecks the buyer's cap") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 5, .pay_within = 900s});
  CHECK(buy(*sale, 1) == Outcome::queued);
  settle(*sale);
  shop.clock.set(900s);
  settle(*sale);
  CHECK(sale->buy({"1", "again"}).outcome == Outcome::queued);
  CHECK(pay(*sale, "1") == Payment::refund_due);
  CHECK(settle(*sale).placed == 1);
}

TEST_CASE("begin_payment extends a hold once, and renews a lapsed one once") {
  SECKILL_ON_EVERY_BACKEND();
  const bool swept = GENERATE(false, true);
  const auto sale = shop.open({.stock = 1, .pay_within = 900s});
  CHECK(absl::IsFailedPrecondition(sale->begin_payment({"1"}).status()));
  CHECK(buy(*sale, 1) == Outcome::queued);
  for (const auto now : {0s, 899s, 1198s, 1199s, 2098s, 2099s, 2100s}) {
    shop.clock.set(now);
    if (swept) settle(*sale);
    CHECK(sale->begin_payment({"1"}).ok() == (now < 2099s));
    if (now < 2099s) CHECK(buy(*sale, 2) == Outcome::sold_out);
  }
  CHECK(settle(*sale).available == 1);
  CHECK(buy(*sale, 2) == Outcome::queued);
}

TEST_CASE("10,000 payments race expiry and resale, and each payer is told the truth") {
  SECKILL_ON_EVERY_BACKEND();
  constexpr int orders = 10'000;
  const auto sale =
      shop.open({.stock = orders, .workers = std::make_shared<Workers>(1), .pay_within = 900s});
  REQUIRE(count_buys(*sale, 0, orders) == orders);
  settle(*sale);
  std::vector<absl::StatusOr<Payment>> told(orders);
  int resold = 0;
  race(2, [&](int thread) {
    if (thread == 0) {
      shop.clock.set(900s);
      must(sale->drain(60s));
      resold = count_buys(*sale, orders, orders + 500);
      return;
    }
    for (std::size_t buyer = 0; buyer < orders; ++buyer) {
      sale->confirm_payment_async(
          {std::to_string(buyer)}, "pay",
          [&, buyer](const absl::StatusOr<Payment>& got) { told[buyer] = got; });
    }
  });
  const Audit audit = settle(*sale);

  std::vector<OrderState> states(orders + 500);
  for (const Change& change : shop.feed())
    states.at(std::stoul(change.order.buyer)) = change.order.state;
  int paid = 0;
  int misled = 0;
  for (std::size_t buyer = 0; buyer < orders; ++buyer) {
    paid += must(told[buyer]) == Payment::paid ? 1 : 0;
    misled += to_string(*told[buyer]) == to_string(states[buyer]) ? 0 : 1;
  }
  CHECK(misled == 0);
  CHECK(audit.paid == paid);
  CHECK(audit.placed == resold);
  CHECK(paid + resold == orders);
}

TEST_CASE("cancels and sweeps from two instances release a unit once") {
  SECKILL_ON_EVERY_BACKEND();
  const auto first = shop.open({.stock = 3, .pay_within = 900s});
  CHECK(count_buys(*first, 0, 2) == 2);
  settle(*first);
  const auto second =
      shop.open({.stock = 3, .pay_within = 900s, .take_over = true}, "second journal");
  race(4, [&](int thread) {
    Sale& sale = thread % 2 == 0 ? *first : *second;
    if (thread == 3) shop.clock.set(900s);
    must(sale.cancel({"0"}));
    must(sale.drain(60s));
  });
  CHECK(settle(*second).available == 3);
  // A cancel that comes after the sweep is a change of its own, which frees nothing.
  CHECK(std::ranges::count(shop.feed(), OrderState::placed, &Change::previous) == 2);
}

TEST_CASE("repeated payment notices pay once") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 1, .workers = std::make_shared<Workers>(1)});
  CHECK(pay(*sale, "1", "too early") == Payment::no_such_order);
  CHECK(buy(*sale, 1) == Outcome::queued);
  std::array<Payment, 8> told{};
  race(8, [&](int thread) { told.at(static_cast<std::size_t>(thread)) = pay(*sale, "1"); });
  CHECK(std::ranges::count(told, Payment::paid) == 1);
  CHECK(std::ranges::count(told, Payment::already_paid) == 7);
  CHECK(pay(*sale, "1", "pay-2") == Payment::paid_twice);
  CHECK(absl::IsFailedPrecondition(sale->begin_payment({"1"}).status()));

  CHECK(must(sale->cancel({"1"})) == OrderState::paid);
  CHECK(must(sale->refund({"1"})) == OrderState::cancelled);
  CHECK(must(sale->refund({"1"})) == OrderState::cancelled);
  CHECK(pay(*sale, "1") == Payment::refund_due);
  CHECK(count_buys(*sale, 2, 5) == 1);
}

TEST_CASE("a cancel that overtakes its order refuses it") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 5});
  CHECK(must(sale->cancel({"1", "K"})) == OrderState::cancelled);
  const Reply reply = sale->buy({"1", "K"});
  CHECK(reply.outcome == Outcome::duplicate);
  CHECK(reply.state == OrderState::cancelled);
  CHECK(must(sale->confirm_payment({"1", "K"}, "pay")) == Payment::refund_due);
  CHECK(settle(*sale).available == 5);

  CHECK(must(sale->cancel({"2"})) == OrderState::none);
  CHECK(buy(*sale, 2) == Outcome::queued);
}

TEST_CASE("with on_payment the first to pay wins, and unpaid orders are capped") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 2, .deduct = Deduct::on_payment, .max_unpaid = 4});
  CHECK(count_buys(*sale, 0, 4) == 4);
  CHECK(count_buys(*sale, 4, 100, Outcome::busy) == 96);
  CHECK(settle(*sale).available == 2);
  CHECK(pay(*sale, "3") == Payment::paid);
  shop.clock.set(15min);
  CHECK(settle(*sale).placed == 0);
  CHECK(count_buys(*sale, 4, 100) == 4);
  CHECK(pay(*sale, "0") == Payment::paid);
  CHECK(absl::IsFailedPrecondition(sale->begin_payment({"4"}).status()));
  CHECK(pay(*sale, "4") == Payment::refund_due);
  CHECK(buy(*sale, 100) == Outcome::sold_out);
  CHECK(settle(*sale).paid == 2);
}

TEST_CASE("a late payment leaves its buyer's queued order its quota") {
  SECKILL_ON_EVERY_BACKEND();
  const Deduct deduct = GENERATE(Deduct::on_order, Deduct::on_payment);
  const auto sale = shop.open(
      {.stock = 5, .pay_within = 15min, .deduct = deduct, .broker = std::make_shared<Tray>()});
  CHECK(sale->buy({.buyer = "A", .key = "first"}).outcome == Outcome::queued);
  must(sale->begin_payment({"A", "first"}));
  shop.clock.set(16min);
  CHECK(settle(*sale).available == 5);

  CHECK(sale->buy({.buyer = "A", .key = "second"}).outcome == Outcome::queued);
  CHECK(must(sale->confirm_payment({"A", "first"}, "late")) == Payment::refund_due);
  CHECK(must(sale->confirm_payment({"A", "second"}, "in time")) == Payment::paid);
}

TEST_CASE("a restock adds its units once, and survives a restart") {
  SECKILL_ON_EVERY_BACKEND();
  auto sale = shop.open({.stock = 1});
  CHECK(count_buys(*sale, 0, 5) == 1);
  shop.store->set(StoreFault::lose_replies);
  CHECK(!sale->add_stock(600, "pallet").ok());
  shop.store->set(StoreFault::none);
  must(sale->add_stock(600, "pallet"));
  CHECK(fails_with(sale->add_stock(7, "pallet"), "already added 600"));
  CHECK(fails_with(sale->add_stock(-5, "x"), "must be positive"));
  CHECK(fails_with(sale->add_stock(max_units, "x"), "at most 10^12"));
  CHECK(fails_with(sale->add_stock(1, ""), "key"));
  CHECK(count_buys(*sale, 1, 501) == 500);

  shop.crash(sale);
  sale = shop.open({.stock = 1});
  CHECK(count_buys(*sale, 501, 700) == 100);
  CHECK(settle(*sale).stock == 601);
}

TEST_CASE("the feed resumes from a cursor, and repeats what was not handled") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 5});
  CHECK(sale->buy({.buyer = "1", .payload = "size 42"}).outcome == Outcome::queued);
  CHECK(pay(*sale, "1") == Payment::paid);

  std::vector<std::string> seen;
  const auto note = [&](std::span<const Change> changes) {
    for (const Change& change : changes) {
      seen.push_back(detail::concat(to_string(change.order.state), " ", change.order.payload));
    }
    return absl::OkStatus();
  };
  ChangeFeed feed(shop.store, shop.id);
  CHECK(fails_with(feed.poll([](auto) { return absl::UnknownError("not now"); }), "not now"));
  CHECK(must(feed.poll(note, 1)) == 1);
  ChangeFeed resumed(shop.store, shop.id, feed.cursor());
  CHECK(must(resumed.poll(note)) == 1);
  CHECK(must(resumed.poll(note)) == 0);
  CHECK(seen == std::vector<std::string>{"placed size 42", "paid size 42"});
  CHECK(fails_with(ChangeFeed(shop.store, shop.id, 3).poll(note), "ends at 2"));
  CHECK(fails_with(ChangeFeed(shop.store, "mistyped").poll(note), "no sale 'mistyped'"));
}

TEST_CASE("a finished sale can be erased, and its id is used again only on request") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 2, .pay_within = 900s});
  CHECK(buy(*sale, 1) == Outcome::queued);
  CHECK(fails_with(sale->erase(60s), "not finished"));
  CHECK(buy(*sale, 2) == Outcome::queued);
  CHECK(pay(*sale, "1") == Payment::paid);
  shop.clock.set(900s);
  CHECK(fails_with(sale->erase(60s), "payments may be on their way for another 300 s"));
  shop.clock.set(1200s);
  must(sale->erase(60s));
  CHECK(absl::IsNotFound(sale->confirm_payment({"2"}, "late").status()));
  CHECK(buy(*sale, 3) == Outcome::unavailable);
  CHECK(shop.feed().empty());

  CHECK(fails_with(shop.try_open({.stock = 2, .pay_within = 900s}), "reuse_id"));
  const auto next = shop.open({.stock = 3, .reuse_id = true});
  CHECK(count_buys(*next, 0, 5) == 3);
  must(sale->erase(60s));  // A repeat must not take the new sale with it.
  CHECK(settle(*next).placed == 3);
}

}  // namespace
}  // namespace seckill::test::cases
