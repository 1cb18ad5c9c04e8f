// Giving an order another cart. These cases run on every backend.

#include <algorithm>
#include <memory>
#include <string>
#include <vector>

#include "sale/cases.hpp"
#include "support/catch.hpp"
#include "support/tray.hpp"

namespace seckill::test::changing {
namespace {

using namespace cases;
using enum OrderState;

SaleOptions gig() {
  return {.max_per_buyer = 4,
          .pay_within = 10min,
          .items = {{"adult", 6, "hall"}, {"child", 2, "hall"}, {"car", 2, "", 1}},
          .pools = {{"hall", 4}},
          .max_waiting = 10};
}

absl::Status change(SaleCalls& sale, std::string_view buyer, std::string_view key,
                    const std::vector<Line>& cart) {
  return sale.change_order({buyer}, {.key = key, .lines = cart});
}

std::vector<OrderLine> lines_of(SaleCalls& sale, std::string_view buyer) {
  return must(sale.orders_of(buyer)).at(0).lines;
}

TEST_CASE("a ticket is swapped in a full hall and at the cap, and the deadline stays") {
  SECKILL_ON_EVERY_BACKEND();
  const Replicas sales(shop, gig());
  CHECK(told(take(sales[0], "A", {{"adult", 4}})) == "queued");
  std::vector<Order> seen;
  settle(sales[0]);
  const Watch watch =
      must(sales[1].watch({"A"}, [&](const Order& order) { seen.push_back(order); }));
  settle(sales[1]);
  shop.clock.set(3min);
  must(change(sales[1], "A", "c1", {{"child"}, {"adult", 3}}));

  const std::vector<OrderLine> swapped{{"adult", 3}, {"child", 1}};
  REQUIRE(seen.size() == 2);
  CHECK((seen[1].lines == swapped && seen[1].deadline == WallTime(10min)));
  const std::vector<Change> feed = shop.feed();
  REQUIRE(feed.size() == 2);
  CHECK(feed[0].order == seen[0]);
  CHECK(*feed[1].old_cart() == KeyedCart{"c1", 4, {{"adult", 4}}});
  CHECK(take(sales[0], "A", {{"adult", 4}}).outcome == Outcome::duplicate);
  CHECK(told(take(sales[0], "B", {{"adult"}})) == "sold_out hall");
  CHECK(settle(sales[0]).placed == 4);
  expire_at(shop, sales[0], 10min);
  CHECK((sales[0].available("child") == 2 && sales[0].available("hall") == 4));
}

TEST_CASE("a cart that does not fit leaves the old one, and the error names the item") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open(gig());
  CHECK(told(take(*sale, "A", {{"adult", 2}})) == "queued");
  CHECK(told(take(*sale, "B", {{"child", 2}})) == "queued");
  must(sale->amend({.opens_at = WallTime(1min), .item = "car"}));
  CHECK(fails_with(change(*sale, "A", "c", {{"adult"}, {"child"}}), "sold_out: child"));
  CHECK(fails_with(change(*sale, "A", "c", {{"adult", 3}}), "sold_out: hall"));
  CHECK(fails_with(change(*sale, "A", "c", {{"adult", 5}}), "quota_exceeded"));
  CHECK(fails_with(change(*sale, "A", "c", {{"car", 2}}), "quota_exceeded: car"));
  CHECK(fails_with(change(*sale, "A", "c", {{"car"}}), "not_open: car"));
  CHECK(fails_with(change(*sale, "nobody", "c", {{"adult"}}), "does not exist"));
  for (const absl::Status& status :
       {change(*sale, "A", "c", {{"hall"}}), change(*sale, "A", "c", {}),
        change(*sale, "A", "", {{"adult"}}), change(*sale, "A", "c", {{"adult", 0}}),
        sale->change_order({"A"}, {.key = "c", .quantity = 1})}) {
    CHECK(absl::IsInvalidArgument(status));
  }
  CHECK(lines_of(*sale, "A") == std::vector<OrderLine>{{"adult", 2}});
  CHECK(settle(*sale).placed == 4);

  must(sale->pause());
  CHECK(fails_with(change(*sale, "B", "c", {{"adult"}}), "not_open"));
  must(change(*sale, "B", "c", {{"child"}}));
}

TEST_CASE("a change takes neither the units nor the quota of an order that is still queued") {
  SECKILL_ON_EVERY_BACKEND();
  SaleOptions options = gig();
  options.broker = std::make_shared<Tray>();  // Nobody consumes, so only calls store an order.
  const auto sale = shop.open(options);
  CHECK(told(take(*sale, "A", {{"adult"}})) == "queued");
  CHECK(told(take(*sale, "A", {{"car"}}, "second")) == "queued");
  CHECK(told(take(*sale, "B", {{"child", 2}})) == "queued");
  CHECK(fails_with(change(*sale, "A", "c", {{"adult", 2}, {"child"}}), "sold_out: child"));
  CHECK(fails_with(change(*sale, "A", "c", {{"adult"}, {"car"}}), "quota_exceeded"));
  must(change(*sale, "A", "c", {{"adult", 2}}));
  CHECK(pay(*sale, "B") == Payment::paid);
  CHECK(must(sale->audit()).claimed == 0);
  must(sale->cancel({"A", "second"}));
}

TEST_CASE("a change is safe to repeat, also after another, and after payment") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 9, .max_per_buyer = 9});
  const auto resize = [](SaleCalls& calls, std::string_view key, std::int64_t quantity) {
    return calls.change_order({"A"}, {.key = key, .quantity = quantity});
  };
  SaleAdmin admin = shop.admin();
  CHECK(sale->buy({"A"}).outcome == Outcome::queued);
  must(resize(*sale, "c1", 5));
  must(resize(admin, "c2;,", 3));
  must(resize(*sale, "c1", 5));
  CHECK(absl::IsAlreadyExists(resize(*sale, "c1", 3)));
  CHECK(pay(*sale, "A") == Payment::paid);
  must(resize(*sale, "c2;,", 3));
  CHECK(fails_with(resize(*sale, "c3", 1), "it is paid"));
  CHECK((settle(*sale).paid == 3 && shop.feed().front().order.quantity == 1));
}

TEST_CASE("an order is changed at most 100 times") {
  test::Shop shop;
  const auto sale = shop.open({.stock = 1});
  CHECK(sale->buy({"A"}).outcome == Outcome::queued);
  for (int i = 0; i < 100; ++i) must(sale->change_order({"A"}, {std::to_string(i), 1}));
  CHECK(fails_with(sale->change_order({"A"}, {"more", 1}), "at most 100"));
}

TEST_CASE("a cart is final once its payment has begun, or its hold has ended") {
  SECKILL_ON_EVERY_BACKEND();
  auto sale = shop.open(gig());
  for (const char* buyer : {"A", "B"}) CHECK(told(take(*sale, buyer, {{"adult"}})) == "queued");
  CHECK(must(sale->begin_payment({"A"})) == WallTime(10min));
  sale.reset();
  sale = shop.open(gig());
  CHECK(fails_with(change(*sale, "A", "c", {{"adult", 2}}), "its payment has begun"));
  shop.clock.set(10min);
  CHECK(fails_with(change(*sale, "B", "c", {{"adult", 2}}), "it is expired"));
}

TEST_CASE("the units that a change gives up go to the waiting list") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open(gig());
  CHECK(told(take(*sale, "A", {{"adult", 4}})) == "queued");
  const std::vector<Line> two{{"child", 2}};
  CHECK(sale->join_waiting_list({.buyer = "B", .lines = two}).outcome == Outcome::waiting);
  must(change(*sale, "A", "c", {{"adult", 2}, {"car"}}));
  CHECK(state_of(*sale, "B") == placed);
  CHECK(sale->available("hall") == 0);
  settle(*sale);
}

TEST_CASE("the units that a change takes from sale do not count against those freed for the list") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 4, .max_per_buyer = 2, .pay_within = 1h, .max_waiting = 1});
  CHECK(sale->buy({.buyer = "A", .quantity = 2}).outcome == Outcome::queued);
  CHECK(sale->buy({"B"}).outcome == Outcome::queued);
  CHECK(sale->join_waiting_list({.buyer = "C", .quantity = 2}).outcome == Outcome::waiting);
  sale->change_order_async({"B"}, {"c", 2}, [](const absl::Status& status) { CHECK(status.ok()); });
  must(sale->cancel({"A"}));
  CHECK(state_of(*sale, "C") == placed);
}

TEST_CASE("the units that a refused change has claimed are not kept from the waiting list") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open(gig());
  CHECK(told(take(*sale, "A", {{"adult", 3}})) == "queued");
  CHECK(told(take(*sale, "B", {{"adult"}})) == "queued");
  const std::vector<Line> two{{"child", 2}};
  CHECK(sale->join_waiting_list({.buyer = "C", .lines = two}).outcome == Outcome::waiting);
  // In one transaction, A gets a child's ticket but not yet B's seat, and then a seat is added.
  absl::Status changed;
  const std::vector<Line> larger{{"adult", 3}, {"child"}};
  sale->cancel_async({"B"}, [](const auto& state) { CHECK(state.ok()); });
  sale->change_order_async({"A"}, {.key = "c", .lines = larger},
                           [&](const absl::Status& status) { changed = status; });
  must(sale->add_stock(1, "seat", "hall"));
  CHECK(state_of(*sale, "C") == placed);
  settle(*sale);
  CHECK(fails_with(changed, "sold_out: child"));
}

TEST_CASE("a cap that is raised in the same transaction lets a cart grow") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 2});
  CHECK(sale->buy({"A"}).outcome == Outcome::queued);
  sale->amend_async({.max_per_buyer = 2}, [](const absl::Status& status) { CHECK(status.ok()); });
  must(sale->change_order({"A"}, {"c", 2}));
}

TEST_CASE("a change is not refused by its own claim when the hook has it decided again") {
  SECKILL_ON_EVERY_BACKEND();
  const auto hook = shop.wrap<ObjectingStore>();
  hook->dislikes = [](const Change& change) { return change.order.buyer == "B"; };
  const auto sale = shop.open({.stock = 3, .max_per_buyer = 2});
  for (const char* buyer : {"B", "A"}) CHECK(sale->buy({buyer}).outcome == Outcome::queued);
  must(sale->change_order({"A"}, {"c", 2}));
  CHECK(sale->available() == 0);
  hook->dislikes = [](const Change&) { return false; };
}

TEST_CASE("a cart is not changed while a notice of its payment waits to be stored") {
  SECKILL_ON_EVERY_BACKEND();
  const auto hook = shop.wrap<ObjectingStore>();
  const Replicas sales(shop, {.stock = 5, .max_per_buyer = 5});
  CHECK(sales[0].buy({"A"}).outcome == Outcome::queued);
  hook->dislikes = [](const Change& change) { return change.entered(paid); };
  CHECK(!sales[0].confirm_payment({"A"}, "P").ok());
  CHECK(fails_with(sales[1].change_order({"A"}, {"c", 5}), "a payment for the order is waiting"));
  hook->dislikes = [](const Change&) { return false; };
  CHECK(settle(sales[0]).paid == 1);
}

TEST_CASE(
    "with on_payment, a new cart must be in stock whole, and leave a queued order its quota") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 3,
                               .max_per_buyer = 4,
                               .deduct = Deduct::on_payment,
                               .broker = std::make_shared<Tray>()});
  CHECK(sale->buy({.buyer = "A", .quantity = 2}).outcome == Outcome::queued);
  CHECK(fails_with(sale->change_order({"A"}, {"c", 4}), "sold_out"));
  CHECK(sale->buy({.buyer = "A", .key = "second", .quantity = 2}).outcome == Outcome::queued);
  CHECK(fails_with(sale->change_order({"A"}, {"c", 3}), "quota_exceeded"));
  must(sale->cancel({"A", "second"}));
  must(sale->change_order({"A"}, {"c", 3}));
}

TEST_CASE("the guards and the hook have their say about a new cart") {
  SECKILL_ON_EVERY_BACKEND();
  const auto hook = shop.wrap<ObjectingStore>();
  SaleOptions options = gig();
  options.is_risky = [](const Purchase& purchase) {
    return std::ranges::count(purchase.lines, "car", &Line::item) > 0;
  };
  const auto sale = shop.open(options);
  CHECK(told(take(*sale, "A", {{"adult"}})) == "queued");
  const std::vector<Line> car{{"car"}};
  CHECK(fails_with(change(*sale, "A", "c", car), "a guard refuses"));
  absl::Status later;
  sale->change_order_async({"A"}, {.key = "c", .lines = car},
                           [&](const absl::Status& status) { later = status; });
  for (int step = 0; step < 3; ++step) shop.workers->step();
  CHECK(fails_with(later, "a guard refuses"));

  hook->dislikes = [](const Change& change) { return change.old_cart() != nullptr; };
  CHECK(absl::IsUnavailable(change(*sale, "A", "c", {{"child"}})));
  CHECK(settle(*sale).claimed == 0);
  hook->dislikes = [](const Change&) { return false; };
  must(change(*sale, "A", "c", {{"child"}}));
  CHECK(lines_of(*sale, "A") == std::vector<OrderLine>{{"child", 1}});
}

}  // namespace
}  // namespace seckill::test::changing
