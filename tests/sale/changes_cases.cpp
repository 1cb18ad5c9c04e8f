// Changing a live sale. These cases run on every backend.

#include <string>

#include "sale/cases.hpp"
#include "support/catch.hpp"
#include "support/process.hpp"
#include "support/threads.hpp"

namespace seckill::test::cases {
namespace {

TEST_CASE("only unsold units can be removed, whether the sold ones are stored or queued") {
  SECKILL_ON_EVERY_BACKEND();
  const bool stored = GENERATE(false, true);
  auto sale = shop.open({.stock = 64, .max_write_rate = stored ? 1000 : 1});
  CHECK(count_buys(*sale, 0, 44) == 44);
  CHECK(absl::IsFailedPrecondition(sale->remove_stock(48, "cut")));
  CHECK(absl::IsFailedPrecondition(sale->remove_stock(21, "cut")));
  shop.store->set(StoreFault::lose_replies);
  CHECK(!sale->remove_stock(14, "cut").ok());
  shop.store->set(StoreFault::none);
  must(sale->remove_stock(14, "cut"));
  CHECK(sale->available() == 6);
  CHECK(fails_with(sale->add_stock(14, "cut"), "already removed 14"));
  CHECK(fails_with(sale->remove_stock(0, "none"), "must be positive"));
  CHECK(fails_with(sale->remove_stock(1, "named", "x"), "no item or pool 'x'"));

  shop.crash(sale);
  sale = shop.open({.stock = 64});
  CHECK(count_buys(*sale, 44, 100) == 6);
  CHECK(settle(*sale).placed == 50);
}

TEST_CASE("cuts that race buyers on another replica fail no order") {
  SECKILL_ON_EVERY_BACKEND();
  const Replicas sales(shop, {.stock = 2000, .workers = std::make_shared<Workers>(2)});
  int sold = 0;
  int removed = 0;
  race(2, [&](int thread) {
    if (thread == 0) {
      sold = count_buys(sales[0], 0, 2000);
      return;
    }
    while (sales[1].remove_stock(100, std::to_string(removed)).ok()) removed += 100;
  });
  const Audit audit = settle(sales[0]);
  CHECK(audit.placed == sold);
  CHECK(audit.stock == 2000 - removed);
}

TEST_CASE("calls that share a transaction take effect in the order in which they were made") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 1, .pay_within = 900s});
  CHECK(buy(*sale, 1) == Outcome::queued);
  expire_at(shop, *sale, 900s);
  CHECK(buy(*sale, 2) == Outcome::queued);
  absl::StatusOr<Payment> late;
  absl::Status removed = absl::UnknownError("");
  sale->cancel_async({"2"}, [](const auto&) {});
  sale->confirm_payment_async({"1"}, "P", [&](const auto& verdict) { late = verdict; });
  sale->add_stock_async(10, "typo", [](const auto&) {});
  sale->remove_stock_async(9, "correction", {}, [&](const auto& status) { removed = status; });
  settle(*sale);
  CHECK(must(late) == Payment::paid);
  CHECK(removed == absl::OkStatus());
}

TEST_CASE("items and pools change on every replica, and the first options still open the sale") {
  SECKILL_ON_EVERY_BACKEND();
  const SaleOptions options{
      .max_per_buyer = 9, .items = {{"adult", 4, "hall"}}, .pools = {{"hall", 4}}};
  {
    const Replicas sales(shop, options);
    for (int repeat = 0; repeat < 2; ++repeat) must(sales[0].add_item({"vip", 3, "hall", 2}));
    must(sales[0].add_item({"later", 0}));
    must(sales[0].add_stock(2, "balcony", "hall"));
    must(sales[0].remove_stock(1, "miscount", "adult"));
    CHECK(fails_with(sales[0].add_item({"vip", 4}), "another of that id"));
    CHECK(fails_with(sales[0].add_item({"box", 1, "adult"}), "no pool 'adult'"));
    CHECK(fails_with(sales[0].add_item({"box", -1}), "item 'box'"));
    CHECK(fails_with(sales[0].add_stock(1, "which"), "name one"));
    CHECK(fails_with(sales[0].add_stock(2, "balcony", "vip"), "added 2 units of 'hall'"));
    settle(sales[1]);
    CHECK(told(take(sales[1], "A", {{"vip", 3}})) == "quota_exceeded vip");
    CHECK(told(take(sales[1], "A", {{"adult", 3}, {"vip", 2}})) == "queued");
    CHECK(absl::IsFailedPrecondition(sales[0].remove_stock(2, "stage", "hall")));
    must(sales[0].remove_stock(1, "stage", "hall"));
  }
  const auto sale = shop.open(options);
  CHECK(told(take(*sale, "B", {{"vip", 1}})) == "sold_out hall");
  CHECK(told(take(*sale, "B", {{"later", 1}})) == "sold_out later");
  must(sale->add_stock(1, "delivery", "later"));
  CHECK(told(take(*sale, "B", {{"later", 1}})) == "queued");
  CHECK(settle(*sale).stock == 7);
}

TEST_CASE("a lowered cap binds new orders, and fails none that is queued") {
  SECKILL_ON_EVERY_BACKEND();
  auto sale = shop.open({.stock = 10, .max_per_buyer = 2, .max_write_rate = 1});
  CHECK(count_buys(*sale, 0, 3) == 3);
  for (const char* key : {"1", "2"}) CHECK(sale->buy({"A", key}).outcome == Outcome::queued);
  must(sale->amend({.max_per_buyer = 1}));
  CHECK(must(sale->order_state({"A", "2"})) == OrderState::queued);
  CHECK(sale->buy({"B", "", 2}).outcome == Outcome::quota_exceeded);

  shop.crash(sale);
  sale = shop.open({.stock = 10, .max_per_buyer = GENERATE(1, 2)});
  for (const char* key : {"1", "2"}) {
    CHECK(must(sale->confirm_payment({"A", key}, "P")) == Payment::paid);
  }
  CHECK(sale->buy({"0", "more"}).outcome == Outcome::quota_exceeded);
  must(sale->amend({.max_per_buyer = 3}));
  CHECK(sale->buy({"A", "3"}).outcome == Outcome::queued);
  CHECK(settle(*sale).available == 4);
}

TEST_CASE("a new pay_within is for holds that begin afterwards") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 3});
  CHECK(buy(*sale, 0) == Outcome::queued);
  settle(*sale);
  for (const int buyer : {1, 2}) {
    must(sale->amend({.pay_within = buyer == 1 ? 900s : 60s}));
    CHECK(buy(*sale, buyer) == Outcome::queued);
    settle(*sale);
  }
  CHECK(sale->buy({"loser"}).holds_remain);
  expire_at(shop, *sale, 60s);
  CHECK(sale->available() == 1);
  expire_at(shop, *sale, 900s);
  CHECK(sale->available() == 2);
  CHECK(state_of(*sale, "0") == OrderState::placed);
}

TEST_CASE("when one replica extends the closing time, all sell until then") {
  SECKILL_ON_EVERY_BACKEND();
  const Replicas sales(
      shop, {.stock = 10, .closes_at = WallTime(60s), .workers = std::make_shared<Workers>(1)});
  shop.clock.set(60s);
  CHECK(buy(sales[1], 1) == Outcome::closed);
  must(sales[0].amend({.closes_at = WallTime(120s)}));
  eventually([&] { return buy(sales[1], 1) == Outcome::queued; });
  shop.clock.set(120s);
  CHECK(buy(sales[0], 2) == Outcome::closed);
  CHECK(buy(sales[1], 2) == Outcome::closed);
}

TEST_CASE("reopening changes nothing, and refuses options that would") {
  SECKILL_ON_EVERY_BACKEND();
  const auto reopen = [&](Duration closes, std::int64_t cap = 1) {
    return shop.try_open({.stock = 10, .max_per_buyer = cap, .closes_at = WallTime(closes)})
        .status();
  };
  const auto amend = [&](const Amendment& amendment) {
    return must(shop.try_open({}, "journal", &Sale::resume))->amend(amendment);
  };
  CHECK(absl::IsNotFound(shop.try_open({}, "journal", &Sale::resume).status()));
  must(reopen(60s));
  CHECK(fails_with(reopen(90s),
                   "'closes_at' is 1970-01-01T00:01:30Z"));  // A deploy that moves it by mistake.

  must(amend({.closes_at = WallTime(1s)}));  // The operator closes the sale.
  shop.clock.set(2s);
  CHECK(fails_with(reopen(1h + 2s), "Sale::resume"));
  for (const Duration closes : {60s, 1s}) must(reopen(closes));
  CHECK(buy(*shop.open({.stock = 10}), 1) == Outcome::closed);

  for (const std::int64_t cap : {2, 3}) must(amend({.max_per_buyer = cap}));
  CHECK(fails_with(reopen(60s, 2), "Sale::resume"));
  CHECK(fails_with(shop.try_open({.stock = 10, .opens_at = WallTime(0s)}), "'opens_at'"));
  CHECK(fails_with(shop.try_open({.stock = 10, .max_waiting = 1}), "'max_waiting'"));
  CHECK(shop.record().settings == Settings{.max_per_buyer = 3, .closes_at = WallTime(1s)});

  CHECK(fails_with(amend({.opens_at = WallTime(20s)}), "'closes_at'"));
  CHECK(fails_with(amend({.max_per_buyer = 0}), "'max_per_buyer'"));
  CHECK(fails_with(amend({.pay_within = -1s}), "'pay_within'"));
}

TEST_CASE("a sale of items is resumed without its items") {
  SECKILL_ON_EVERY_BACKEND();
  shop.open({.items = {{"x", 1}}}).reset();
  CHECK(told(take(*must(shop.try_open({}, "journal", &Sale::resume)), "A", {{"x"}})) == "queued");
}

TEST_CASE("a resume that failed is not replayed") {
  SECKILL_ON_EVERY_BACKEND();
  const Replicas sales(shop, {.stock = 1});
  must(sales[0].pause());
  shop.store->set(StoreFault::down);
  CHECK(!sales[0].resume().ok());
  shop.store->set(StoreFault::none);
  if (&sales[1] != &sales[0]) must(sales[1].pause());
  settle(sales[0]);
  CHECK(buy(sales[0], 1) == Outcome::not_open);
}

TEST_CASE("the default limit on unpaid orders follows the stock") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 10, .deduct = Deduct::on_payment});
  CHECK(count_buys(*sale, 0, 1100) == 1000);
  must(sale->add_stock(590, "more"));
  CHECK(count_buys(*sale, 1100, 1400) == 200);
}

TEST_CASE("a sale is not erased under buyers who wait, or under another replica that sells") {
  SECKILL_ON_EVERY_BACKEND();
  const Replicas sales(shop, {.stock = 1, .pay_within = 60s, .max_waiting = 1});
  if (&sales[1] != &sales[0]) CHECK(fails_with(sales[0].erase(60s), "pause it first"));
  CHECK(sales[1].buy({"A"}).outcome == Outcome::queued);
  CHECK(pay(sales[1], "A") == Payment::paid);
  CHECK(sales[1].join_waiting_list({"B"}).outcome == Outcome::waiting);
  CHECK(fails_with(sales[0].erase(60s), "waiting list"));
  CHECK(fails_with(shop.admin().erase(), "waiting list"));

  must(sales[0].amend({.closes_at = shop.clock.wall()}));
  must(shop.admin().erase());
  shop.workers->step();
  CHECK(buy(sales[1], 1) == Outcome::unavailable);
  CHECK(!std::filesystem::exists(shop.dir / "journal"));
  CHECK(count_buys(*shop.open({.stock = 2, .reuse_id = true}), 0, 5) == 2);
}

}  // namespace
}  // namespace seckill::test::cases
