// An item's own hours. These cases run on every backend.

#include <string>
#include <vector>

#include "sale/cases.hpp"
#include "support/catch.hpp"

namespace seckill::test::item_hours {
namespace {

using namespace cases;
using enum OrderState;

constexpr WallTime nine(9h);
constexpr WallTime ten(10h);

Outcome join(Sale& sale, std::string_view buyer, const std::vector<Line>& cart) {
  return sale.join_waiting_list({.buyer = buyer, .lines = cart}).outcome;
}

SaleOptions presale() {
  return {.pay_within = 10min,
          .items = {{.id = "members", .stock = 2, .pool = "42", .opens_at = nine, .closes_at = ten},
                    {.id = "public", .stock = 3, .pool = "42", .opens_at = ten}},
          .pools = {{"42", 3}},
          .max_waiting = 10};
}

TEST_CASE("a presale keeps stock back, and neither a return nor the list reopens it") {
  SECKILL_ON_EVERY_BACKEND();
  const Replicas sales(shop, presale());
  const Reply early = take(sales[0], "A", {{"members"}});
  CHECK((told(early) == "not_open members" && early.retry_after == 9h));
  shop.clock.set(595min);
  CHECK(told(take(sales[1], "X", {{"public"}})) == "not_open public");
  for (const char* buyer : {"A", "B"})
    CHECK(join(sales[0], buyer, {{"members"}}) == Outcome::queued);
  CHECK(join(sales[1], "C", {{"members"}}) == Outcome::waiting);
  CHECK(pay(sales[0], "A") == Payment::paid);

  expire_at(shop, sales[0], 10h);
  CHECK(must(sales[1].orders_of("C")).at(0).reason == "closed: members");
  expire_at(shop, sales[1], 606min);
  CHECK(state_of(sales[0], "B") == expired);
  CHECK(fails_with(sales[0].begin_payment({"B"}), "item 'members' is not on sale now"));
  CHECK(told(take(sales[0], "D", {{"members"}})) == "closed members");
  CHECK(join(sales[1], "D", {{"members"}}) == Outcome::closed);
  CHECK(take(sales[1], "A", {{"members"}}).outcome == Outcome::duplicate);
  for (const char* buyer : {"X", "Y"}) CHECK(told(take(sales[1], buyer, {{"public"}})) == "queued");
  CHECK(told(take(sales[0], "Z", {{"public"}})) == "sold_out 42");
  settle(sales[0]);
}

TEST_CASE("an item's hours lie within the sale's") {
  SECKILL_ON_EVERY_BACKEND();
  SaleOptions options = presale();
  options.opens_at = nine + 10min;
  options.closes_at = nine + 30min;
  const auto sale = shop.open(options);
  CHECK(take(*sale, "A", {{"members"}}).retry_after == 550min);
  shop.clock.set(9h);
  CHECK(take(*sale, "A", {{"members"}}).retry_after == 10min);
  shop.clock.set(570min);
  for (const char* item : {"members", "public"})
    CHECK(take(*sale, "A", {{item}}).outcome == Outcome::closed);
}

TEST_CASE("an item's hours are amended for every replica, and reopening does not undo that") {
  SECKILL_ON_EVERY_BACKEND();
  {
    const Replicas sales(shop, presale());
    shop.clock.set(9h);
    CHECK(told(take(sales[1], "X", {{"public"}})) == "not_open public");
    must(shop.admin().amend({.opens_at = nine, .item = "public"}));
    settle(sales[0]);
    settle(sales[1]);
    CHECK(told(take(sales[1], "X", {{"public"}})) == "queued");
    for (const char* buyer : {"A", "B"})
      CHECK(join(sales[0], buyer, {{"members"}}) == Outcome::queued);
    CHECK(join(sales[0], "C", {{"members"}}) == Outcome::waiting);
    must(sales[0].amend({.opens_at = nine + 30min, .item = "members"}));
    CHECK(must(sales[1].orders_of("C")).at(0).reason == "not_open: members");

    CHECK(fails_with(sales[0].amend({.closes_at = nine, .item = "public"}), "must close later"));
    CHECK(fails_with(sales[0].amend({.closes_at = ten, .item = "42"}), "has no item '42'"));
    CHECK(fails_with(sales[0].amend({.max_per_buyer = 2, .item = "public"}), "only with"));
    must(shop.admin().add_item({.id = "late", .stock = 1, .opens_at = ten}));
  }
  SaleOptions moved = presale();
  moved.items[1].opens_at = ten + 1h;
  CHECK(fails_with(shop.try_open(moved), "hours"));
  const auto sale = shop.open(presale());
  CHECK(told(take(*sale, "Y", {{"public"}})) == "sold_out 42");
  CHECK(told(take(*sale, "Y", {{"late"}})) == "not_open late");
}

TEST_CASE("24 hourly deals share one cap, and a deal that has ended stays closed") {
  SECKILL_ON_EVERY_BACKEND();
  SaleOptions options{.max_per_buyer = 2, .pay_within = 10min};
  for (int hour = 0; hour < 24; ++hour) {
    options.items.push_back({.id = std::to_string(hour),
                             .stock = 2,
                             .opens_at = WallTime(hour * 1h),
                             .closes_at = WallTime((hour + 1) * 1h)});
  }
  const auto sale = shop.open(options);
  for (const int hour : {0, 7, 23}) {
    shop.clock.set(hour * 1h + 55min);
    const std::string deal = std::to_string(hour);
    CHECK(told(take(*sale, "A", {{deal}}, deal)) == (hour < 23 ? "queued" : "quota_exceeded"));
    CHECK(told(take(*sale, "B", {{deal}}, deal)) == "queued");
    if (hour < 23) CHECK(must(sale->confirm_payment({"A", deal}, deal)) == Payment::paid);
    expire_at(shop, *sale, hour * 1h + 66min);
    CHECK(sale->available(deal) > 0);
    CHECK(told(take(*sale, "C", {{deal}})) == "closed " + deal);
  }
}

}  // namespace
}  // namespace seckill::test::item_hours
