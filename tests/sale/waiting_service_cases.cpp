// How stock goes to the buyers on the waiting list. These cases run on every backend.

#include <string>
#include <vector>

#include "sale/waiting.hpp"
#include "seckill/broker/broker.hpp"
#include "seckill/sale/sale_admin.hpp"
#include "support/catch.hpp"

namespace seckill::test::waiting_list {
namespace {

// It delivers nothing.
struct SilentBroker final : Broker {
  absl::Status publish(std::span<const Message> /*messages*/) override { return answer; }
  absl::StatusOr<std::unique_ptr<Inbox>> subscribe(std::size_t /*prefetch*/) override {
    return absl::UnimplementedError("it has no consumers");
  }
  absl::Status answer;
};

TEST_CASE("an entry is passed over while a queued order fills its buyer's cap") {
  SECKILL_ON_EVERY_BACKEND();
  auto sale = shop.open({.max_per_buyer = 2,
                         .pay_within = 1h,
                         .broker = std::make_shared<SilentBroker>(),
                         .items = {{"c", 0}, {"d", 2}},
                         .max_waiting = 10});
  for (const char* buyer : {"B", "next"}) CHECK(join(*sale, buyer, {{"c"}}) == Outcome::waiting);
  CHECK(told(take(*sale, "B", {{"d", 2}}, "other")) == "queued");
  must(sale->add_stock(1, "more", "c"));
  CHECK(state_of(*sale, "B") == waiting);
  CHECK(state_of(*sale, "next") == placed);
  CHECK(must(sale->confirm_payment({"B", "other"}, "P")) == Payment::paid);
}

TEST_CASE("returned, expired and added stock goes down the list as a hold, and not on sale") {
  SECKILL_ON_EVERY_BACKEND();
  const Replicas sales(shop, {.stock = 3, .pay_within = 60s, .max_waiting = 10});
  sell_out(sales[0], 3);
  CHECK(pay(sales[0], "1") == Payment::paid);
  int turn = 0;
  for (const char* buyer : {"a", "b", "c", "d", "e"}) {
    CHECK(join(sales[turn++], buyer) == Outcome::waiting);
  }
  const auto next_is = [&](const char* served, const char* first) {
    settle(sales[0]);
    settle(sales[1]);
    CHECK(state_of(sales[0], served) == placed);
    CHECK(sales[0].waiting_place({served}) == 0);
    CHECK(sales[1].waiting_place({first}) == 1);
    CHECK(sales[1].available() == 0);
  };
  shop.clock.set(30s);
  must(sales[1].cancel({"0"}));
  next_is("a", "b");
  must(sales[0].refund({"1"}));
  next_is("b", "c");
  must(sales[1].add_stock(1, "more"));
  next_is("c", "d");
  shop.clock.set(60s);
  next_is("d", "e");
  CHECK(must(sales[0].orders_of("d")).at(0).deadline == shop.clock.wall() + 60s);
  CHECK(pay(sales[1], "d", "pay-d") == Payment::paid);
}

TEST_CASE("an entry for more than a lowered cap fails, and says why") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale =
      shop.open({.stock = 1, .max_per_buyer = 2, .pay_within = 1h, .max_waiting = 10});
  CHECK(join(*sale, "B", 2) == Outcome::waiting);
  must(sale->amend({.max_per_buyer = 1}));
  must(sale->add_stock(100, "more"));
  const Order entry = must(sale->orders_of("B")).at(0);
  CHECK((entry.state == failed && entry.reason == "quota_exceeded"));
}

TEST_CASE("during a pause, the list still ranks above a late payer") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 1, .pay_within = 60s, .max_waiting = 10});
  sell_out(*sale, 1);
  CHECK(join(*sale, "B") == Outcome::waiting);
  must(sale->pause());
  expire_at(shop, *sale, 60s);
  CHECK(absl::IsUnavailable(sale->confirm_payment({"0"}, "P").status()));
  must(sale->resume());
  CHECK(state_of(*sale, "B") == placed);
  CHECK(pay(*sale, "0", "P") == Payment::refund_due);
}

TEST_CASE("the claim of a late payment is released though the broker is down") {
  SECKILL_ON_EVERY_BACKEND();
  const auto broker = std::make_shared<SilentBroker>();
  auto sale = shop.open({.stock = 3, .pay_within = 60s, .broker = broker});
  CHECK(buy(*sale, 0) == Outcome::queued);
  must(sale->begin_payment({"0"}));
  expire_at(shop, *sale, 60s);
  broker->answer = absl::UnavailableError("the broker is down");
  CHECK(buy(*sale, 1) == Outcome::queued);
  CHECK(pay(*sale, "0") == Payment::paid);
  CHECK(must(sale->audit()).claimed == 0);
  CHECK(buy(*sale, 2) == Outcome::queued);
  shop.crash(sale);
}

TEST_CASE("an entry that does not fit keeps its place, and takes what was left on sale") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale =
      shop.open({.stock = 3, .max_per_buyer = 2, .pay_within = 10h, .max_waiting = 10});
  sell_out(*sale, 3);
  CHECK(join(*sale, "pair", 2) == Outcome::waiting);
  CHECK(join(*sale, "single") == Outcome::waiting);
  must(sale->cancel({"0"}));
  CHECK(state_of(*sale, "single") == placed);
  must(sale->cancel({"1"}));
  CHECK(sale->waiting_place({"pair"}) == 1);
  CHECK(sale->available() == 1);
  must(sale->cancel({"2"}));
  CHECK(state_of(*sale, "pair") == placed);
  CHECK(settle(*sale).placed == 3);
}

TEST_CASE("the list never takes the units of a queued order") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale =
      shop.open({.stock = 2, .max_per_buyer = 2, .pay_within = 10h, .max_waiting = 10});
  CHECK(buy(*sale, 0) == Outcome::queued);
  CHECK(join(*sale, "pair", 2) == Outcome::waiting);
  CHECK(buy(*sale, 1) == Outcome::queued);
  must(shop.admin().cancel({"0"}));
  settle(*sale);
  CHECK(state_of(*sale, "1") == placed);
  CHECK(state_of(*sale, "pair") == waiting);
}

TEST_CASE("what one replica claimed for a failed commit is not released under another's") {
  SECKILL_ON_EVERY_BACKEND();
  const bool for_list = GENERATE(true, false);
  const auto store = shop.wrap<SlowCommits>();
  const Replicas sales(
      shop, {.stock = for_list ? 2 : 1, .max_per_buyer = 2, .pay_within = 60s, .max_waiting = 10});
  sell_out(sales[0], 1);
  if (for_list) CHECK(join(sales[0], "pair", 2) == Outcome::waiting);
  if (!for_list) expire_at(shop, sales[0], 60s);
  const auto take_unsold_unit = [&](Sale& sale) {
    return for_list ? sale.cancel({"0"}).status() : sale.begin_payment({"0"}).status();
  };
  store->meanwhile = [] { return absl::UnavailableError("the commit fails"); };
  CHECK(fails_with(take_unsold_unit(sales[0]), "the commit fails"));
  Outcome stranger = Outcome::in_doubt;
  store->meanwhile = [&] {
    shop.workers->step();
    stranger = buy(sales[0], 9);
    return absl::OkStatus();
  };
  must(take_unsold_unit(sales[1]));
  CHECK(stranger == Outcome::sold_out);
  CHECK(state_of(sales[1], for_list ? "pair" : "0") == placed);
}

TEST_CASE("a cart waits for all of its items and pools, within the caps") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.max_per_buyer = 2,
                               .pay_within = 10h,
                               .items = {{"adult", 5, "hall"}, {"child", 5, "hall"}, {"car", 1}},
                               .pools = {{"hall", 1}},
                               .max_waiting = 10});
  CHECK(told(take(*sale, "kid", {{"child"}})) == "queued");
  CHECK(join(*sale, "ann", {{"adult"}, {"car"}}) == Outcome::waiting);
  CHECK(join(*sale, "ann", {{"child"}}, "second") == Outcome::quota_exceeded);
  CHECK(join(*sale, "bob", {{"opera"}}) == Outcome::invalid);
  must(sale->cancel({"kid"}));
  CHECK(state_of(*sale, "ann") == placed);
  CHECK(settle(*sale).placed == 2);
  CHECK(sale->available("car") == 0);
}

TEST_CASE("an entry whose buyer has reached the cap meanwhile is passed over") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale =
      shop.open({.pay_within = 10h, .items = {{"9", 1}, {"10", 1}}, .max_waiting = 10});
  CHECK(told(take(*sale, "first", {{"9"}})) == "queued");
  CHECK(join(*sale, "ann", {{"9"}}) == Outcome::waiting);
  CHECK(told(take(*sale, "ann", {{"10"}}, "other")) == "queued");
  must(sale->cancel({"first"}));
  CHECK(state_of(*sale, "ann") == waiting);
  must(sale->cancel({"ann", "other"}));
  CHECK(state_of(*sale, "ann") == placed);
}

TEST_CASE("the list ranks above renewals and late payers") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 1, .pay_within = 60s, .max_waiting = 10});
  sell_out(*sale, 1);
  CHECK(join(*sale, "ann") == Outcome::waiting);
  shop.clock.set(61s);
  CHECK(absl::IsFailedPrecondition(sale->begin_payment({"0"}).status()));
  CHECK(pay(*sale, "0") == Payment::refund_due);
  CHECK(state_of(*sale, "ann") == placed);
}

TEST_CASE("the renewal of a hold that cannot be swept is refused after one round") {
  SECKILL_ON_EVERY_BACKEND();
  const auto hook = shop.wrap<ObjectingStore>();
  hook->dislikes = [](const Change& change) { return change.entered(expired); };
  int rounds = 0;
  const auto sale = shop.open({.stock = 1,
                               .pay_within = 60s,
                               .on_error = [&](const absl::Status&) { ++rounds; },
                               .max_waiting = 10});
  sell_out(*sale, 1);
  CHECK(join(*sale, "ann") == Outcome::waiting);
  shop.clock.set(60s);
  CHECK(absl::IsUnavailable(sale->begin_payment({"0"}).status()));
  CHECK(rounds == 1);
}

TEST_CASE("the list has had its stock when a sale that was put off opens again") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 1, .pay_within = 10h, .max_waiting = 10});
  sell_out(*sale, 1);
  CHECK(join(*sale, "ann") == Outcome::waiting);
  must(sale->amend({.opens_at = WallTime(1h)}));
  must(sale->cancel({"0"}));
  shop.clock.set(1h);
  CHECK(buy(*sale, 9) == Outcome::sold_out);
  CHECK(state_of(*sale, "ann") == placed);
}

TEST_CASE("the list is served before the public when an admin ends a halt") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 1, .pay_within = 10h, .max_waiting = 10});
  sell_out(*sale, 1);
  CHECK(join(*sale, "ann") == Outcome::waiting);
  const Update backup = shop.backup();
  CHECK(join(*sale, "lost") == Outcome::waiting);
  shop.restore(backup);
  must(sale->drain(60s));
  must(sale->add_stock(1, "more"));
  must(shop.admin().accept_rollback());
  shop.workers->step();
  CHECK(buy(*sale, 9) == Outcome::sold_out);
  CHECK(state_of(*sale, "ann") == placed);
}

TEST_CASE("a pause holds the list up, and the list is served before the public when it ends") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 1, .pay_within = 10h, .max_waiting = 10});
  sell_out(*sale, 1);
  CHECK(join(*sale, "ann") == Outcome::waiting);
  must(sale->pause());
  CHECK(join(*sale, "bob") == Outcome::sold_out);
  must(sale->cancel({"0"}));
  CHECK(state_of(*sale, "ann") == waiting);
  if (GENERATE(true, false)) {
    must(sale->resume());
  } else {
    must(shop.admin().resume());
    settle(*sale);
  }
  CHECK(state_of(*sale, "ann") == placed);
}

TEST_CASE("stock that an admin adds goes to the list in the same transaction") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 1, .pay_within = 10h, .max_waiting = 10});
  sell_out(*sale, 1);
  CHECK(join(*sale, "ann") == Outcome::waiting);
  SaleAdmin admin = shop.admin();
  must(admin.add_stock(2, "more"));
  CHECK(must(admin.orders_of("ann")).at(0).state == placed);
  CHECK(settle(*sale).placed == 2);
  CHECK(sale->available() == 1);
}

TEST_CASE("an entry whose hold the hook delays keeps its unit from newcomers and from the list") {
  SECKILL_ON_EVERY_BACKEND();
  const bool leaves = GENERATE(false, true);
  const auto hook = shop.wrap<ObjectingStore>();
  const auto sale = shop.open({.stock = 1, .pay_within = 10h, .max_waiting = 10});
  sell_out(*sale, 1);
  for (const char* buyer : {"ann", "bob"}) CHECK(join(*sale, buyer) == Outcome::waiting);
  hook->dislikes = [](const Change& change) {
    return change.entered(placed) && change.order.buyer == "ann";
  };
  must(sale->cancel({"0"}));
  const std::size_t changes = shop.feed().size();
  for (int round = 0; round < 3; ++round) must(sale->drain(60s));
  CHECK(shop.feed().size() == changes);
  CHECK(buy(*sale, 1) == Outcome::sold_out);
  CHECK((state_of(*sale, "ann") == waiting && state_of(*sale, "bob") == waiting));
  CHECK(sale->stats().changes_waiting == 1);
  CHECK(must(sale->audit()).diagnosis == Diagnosis::store_failing);

  if (leaves) must(sale->cancel({"ann"}));
  hook->dislikes = [](const Change&) { return false; };
  CHECK(settle(*sale).stock == 1);
  CHECK(state_of(*sale, leaves ? "bob" : "ann") == placed);
  CHECK(sale->stats().changes_waiting == 0);
}

TEST_CASE("the units of an order that the hook rejects go down the list, and not on sale") {
  SECKILL_ON_EVERY_BACKEND();
  const auto hook = shop.wrap<ObjectingStore>();
  hook->defers = false;
  hook->dislikes = [](const Change& change) {
    return change.order.buyer == "ann" && change.entered(placed);
  };
  const auto sale = shop.open({.stock = 1, .pay_within = 10h, .max_waiting = 10});
  if (GENERATE(true, false)) {
    CHECK(sale->buy({"ann"}).outcome == Outcome::queued);
    CHECK(join(*sale, "bob") == Outcome::waiting);
  } else {
    sell_out(*sale, 1);
    for (const char* buyer : {"ann", "bob"}) CHECK(join(*sale, buyer) == Outcome::waiting);
    must(sale->pause());
    must(sale->cancel({"0"}));
    must(sale->add_stock(1, "more"));
    must(sale->resume());
  }
  CHECK(state_of(*sale, "ann") == failed);
  CHECK(state_of(*sale, "bob") == placed);
}

TEST_CASE("an entry is not forgotten when the queued order that filled its cap is lost") {
  Shop shop;
  const auto hook = shop.wrap<ObjectingStore>();
  const SaleOptions options{
      .journal = no_journal, .pay_within = 10h, .items = {{"9", 1}, {"10", 1}}, .max_waiting = 10};
  auto sale = shop.open(options);
  CHECK(told(take(*sale, "first", {{"9"}})) == "queued");
  CHECK(join(*sale, "ann", {{"9"}}) == Outcome::waiting);
  hook->dislikes = [](const Change& change) { return change.order.key == "other"; };
  CHECK(told(take(*sale, "ann", {{"10"}}, "other")) == "queued");
  must(sale->cancel({"first"}));
  CHECK(state_of(*sale, "ann") == waiting);
  shop.crash(sale);
  sale = shop.open(options);
  settle(*sale);
  CHECK(state_of(*sale, "ann") == placed);
}

}  // namespace
}  // namespace seckill::test::waiting_list
