// Joining the waiting list, and keeping a place on it. These cases run on every backend.

#include <atomic>
#include <string>
#include <vector>

#include "sale/waiting.hpp"
#include "seckill/sale/detail/waiting_list.hpp"
#include "support/catch.hpp"

namespace seckill::test::waiting_list {
namespace {

TEST_CASE("joining the list buys what is on sale, and a list that is off takes nobody") {
  SECKILL_ON_EVERY_BACKEND();
  CHECK(fails_with(shop.try_open({.stock = 1, .max_waiting = 1}), "pay_within"));
  const auto sale = shop.open({.stock = 1});
  CHECK(join(*sale, "ann") == Outcome::queued);
  CHECK(join(*sale, "bob") == Outcome::sold_out);
  CHECK(fails_with(sale->amend({.max_waiting = 1}), "pay_within"));
  must(sale->amend({.pay_within = 1h, .max_waiting = 1}));
  CHECK(join(*sale, "bob") == Outcome::waiting);
  CHECK(sale->stats().requests() == 3);
}

TEST_CASE("a place survives repeats and a restart, and moves up when others leave") {
  SECKILL_ON_EVERY_BACKEND();
  auto sale = shop.open({.stock = 1, .max_per_buyer = 2, .pay_within = 10h, .max_waiting = 10});
  sell_out(*sale, 1);
  for (const char* buyer : {"a", "b", "c"}) CHECK(join(*sale, buyer) == Outcome::waiting);
  const Reply again = sale->join_waiting_list({"a"});
  CHECK(again.outcome == Outcome::duplicate);
  CHECK(again.state == waiting);
  CHECK(join(*sale, "a", 2) == Outcome::mismatch);
  shop.crash(sale);
  sale = shop.open({.stock = 1, .max_per_buyer = 2});
  CHECK(sale->waiting_place({.id = sale->order_id({"c"})}) == 3);
  CHECK(must(sale->cancel({"b"})) == cancelled);
  CHECK(sale->waiting_place({"c"}) == 2);
  CHECK(join(*sale, "d") == Outcome::waiting);
  CHECK(sale->stats().count(waiting) == 3);
}

TEST_CASE("a full list refuses from memory") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 1, .pay_within = 10h, .max_waiting = 2});
  sell_out(*sale, 1);
  for (const char* buyer : {"a", "b"}) CHECK(join(*sale, buyer) == Outcome::waiting);
  shop.store->set(StoreFault::down);
  CHECK(join(*sale, "c") == Outcome::sold_out);
  shop.store->set(StoreFault::none);
  must(sale->cancel({"a"}));
  CHECK(join(*sale, "c") == Outcome::waiting);
}

TEST_CASE("one buyer cannot fill the list") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale =
      shop.open({.stock = 1, .max_per_buyer = no_cap, .pay_within = 1h, .max_waiting = 10});
  sell_out(*sale, 1);
  std::atomic<int> answered = 0;
  for (int key = 0; key < 100; ++key) {
    sale->join_waiting_list_async({"bot", std::to_string(key)}, [&](Reply) { ++answered; });
  }
  CHECK(join(*sale, "B") == Outcome::waiting);
  CHECK(sale->join_waiting_list({"bot", "again"}).outcome == Outcome::quota_exceeded);
  CHECK(answered == 100);
  CHECK(sale->waiting_place({"B"}) == 2);
}

TEST_CASE("a place counts only those who wait for the same item") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open(
      {.max_per_buyer = 2, .pay_within = 1h, .items = {{"41", 0}, {"42", 0}}, .max_waiting = 10});
  for (const char* buyer : {"a", "b", "c"}) CHECK(join(*sale, buyer, {{"41"}}) == Outcome::waiting);
  CHECK(join(*sale, "B", {{"42"}}) == Outcome::waiting);
  CHECK(join(*sale, "both", {{"41"}, {"42"}}) == Outcome::waiting);
  CHECK(sale->waiting_place({"B"}) == 1);
  CHECK(sale->waiting_place({"both"}) == 4);
}

TEST_CASE("entries that are stored but not yet answered take their room only once") {
  Shop shop;
  const auto sale = shop.open({.stock = 1, .pay_within = 10h, .max_waiting = 3});
  sell_out(*sale, 1);
  Outcome last = Outcome::in_doubt;
  sale->join_waiting_list_async({"a"}, [&](Reply) {
    sale->join_waiting_list_async({"c"}, [&](Reply reply) { last = reply.outcome; });
  });
  CHECK(join(*sale, "b") == Outcome::waiting);
  settle(*sale);
  CHECK(last == Outcome::waiting);
}

TEST_CASE("a purchase that races its buyer's own join is not accepted and then left waiting") {
  SECKILL_ON_EVERY_BACKEND();
  const auto store = shop.wrap<SlowCommits>();
  const Replicas sales(shop,
                       {.stock = 2, .max_per_buyer = 3, .pay_within = 10h, .max_waiting = 10});
  sell_out(sales[0], 1);
  Outcome raced = Outcome::in_doubt;
  store->meanwhile = [&] {
    raced = sales[1].buy({"ann"}).outcome;
    return absl::OkStatus();
  };
  CHECK(join(sales[0], "ann", 2) == Outcome::waiting);
  CHECK(raced == Outcome::busy);
  CHECK(sales[1].buy({"ann", "another"}).outcome == Outcome::queued);
}

TEST_CASE("those who still wait are told when the sale closes") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open(
      {.stock = 1, .closes_at = shop.clock.wall() + 1h, .pay_within = 10h, .max_waiting = 10});
  sell_out(*sale, 1);
  CHECK(join(*sale, "ann") == Outcome::waiting);
  std::string reason;
  const Watch watch =
      must(sale->watch({"ann"}, [&](const Order& order) { reason = order.reason; }));
  expire_at(shop, *sale, 1h);
  CHECK(state_of(*sale, "ann") == failed);
  CHECK(reason == "closed");
  CHECK(join(*sale, "bob") == Outcome::sold_out);
}

TEST_CASE("the guards and the hook have their say about the list") {
  SECKILL_ON_EVERY_BACKEND();
  const auto hook = shop.wrap<ObjectingStore>();
  hook->defers = false;
  hook->dislikes = [](const Change& change) {
    return change.order.buyer == "ann" && change.entered(placed);
  };
  const auto sale =
      shop.open({.stock = 1,
                 .is_risky = [](const Purchase& asked) { return asked.buyer == "bot"; },
                 .pay_within = 10h,
                 .max_waiting = 10});
  sell_out(*sale, 1);
  CHECK(join(*sale, "bot") == Outcome::blocked);
  for (const char* buyer : {"ann", "bob"}) CHECK(join(*sale, buyer) == Outcome::waiting);
  must(sale->cancel({"0"}));
  CHECK(state_of(*sale, "ann") == failed);
  CHECK(state_of(*sale, "bob") == placed);
}

TEST_CASE("places stay right when an entry has another number after a restore") {
  Shop shop;
  const auto sale = shop.open({.stock = 1, .pay_within = 10h, .max_waiting = 10});
  sell_out(*sale, 1);
  for (const char* buyer : {"ann", "bob", "cat"}) CHECK(join(*sale, buyer) == Outcome::waiting);
  const SaleRecord row = shop.record();
  detail::WaitingList list(row, shop.clock);
  must(list.load(*shop.store, row));
  list.on_change(
      {.order = {.buyer = "ann", .state = cancelled, .number = row.sequence}, .previous = waiting});
  CHECK(list.place({"bob"}) == 1);
  CHECK(list.place({"cat"}) == 2);
}

}  // namespace
}  // namespace seckill::test::waiting_list
