// SaleAdmin, beside a sale that runs, has crashed or was shut down. These run on every backend.

#include "sale/cases.hpp"
#include "seckill/sale/detail/admin_call.hpp"
#include "seckill/sale/sale_admin.hpp"
#include "support/catch.hpp"
#include "support/process.hpp"
#include "support/threads.hpp"

namespace seckill::test::cases {
namespace {

TEST_CASE("a mistyped sale is not found, and is not created") {
  SECKILL_ON_EVERY_BACKEND();
  for (int repeat = 0; repeat < 2; ++repeat) {
    CHECK(absl::IsNotFound(SaleAdmin::open(shop.store, shop.id).status()));
  }
}

TEST_CASE("a running sale follows an admin, and goes on selling") {
  SECKILL_ON_EVERY_BACKEND();
  auto sale = shop.open({.workers = std::make_shared<Workers>(1), .items = {{"x", 1}}});
  SaleAdmin admin = shop.admin();
  CHECK(told(take(*sale, "A", {{"x"}})) == "queued");
  CHECK(admin.order_id({"A"}) == sale->order_id({"A"}));
  must(admin.pause());
  must(admin.add_item({"y", 5}));
  eventually([&] { return told(take(*sale, "B", {{"y"}})) == "not_open"; });
  // It finds each request by itself, within a quarter of a second. From here the admin steps it.
  sale.reset();
  sale = shop.open({.items = {{"x", 1}}});
  must(admin.remove_stock(3, "cut", "y"));
  must(admin.amend({.max_per_buyer = 2}));
  must(admin.resume());
  eventually([&] { return told(take(*sale, "B", {{"y", 2}})) == "queued"; });
  CHECK(settle(*sale).available == 0);

  CHECK(must(admin.confirm_payment({"B"}, "P")) == Payment::paid);
  CHECK(must(admin.refund({"B"})) == OrderState::cancelled);
  CHECK(must(admin.cancel({"A"})) == OrderState::cancelled);
  CHECK(owed(admin) == "P");
  confirm_whole(admin, "P");
  must(admin.add_stock(1, "found", "x"));
  eventually([&] { return sale->available() == 4; });
  CHECK(must(admin.audit()).available == 4);
  CHECK(must(admin.items()).size() == 2);
  CHECK(must(admin.orders()).at(1) == must(admin.orders_of("B")).at(0));
  CHECK(sale->stats().store_errors == 0);
}

TEST_CASE("an admin's payments and cuts respect the orders that a running sale has queued") {
  SECKILL_ON_EVERY_BACKEND();
  CHECK(shop.open({.stock = 6, .pay_within = 900s})->buy({"late"}).outcome == Outcome::queued);
  expire_at(shop, *shop.open({.stock = 6, .pay_within = 900s}), 900s);
  // It writes one order, and then none while the clock stands still.
  auto sale = shop.open({.stock = 6, .max_write_rate = 1, .pay_within = 900s});
  CHECK(count_buys(*sale, 0, 6) == 6);
  SaleAdmin admin = shop.admin();
  CHECK(fails_with(admin.remove_stock(1, "cut"), "queued orders hold"));
  CHECK(must(admin.confirm_payment({"late"}, "P")) == Payment::refund_due);
  CHECK(must(admin.confirm_payment({"5"}, "Q")) == Payment::paid);
  CHECK(must(admin.confirm_payment({"nobody"}, "R")) == Payment::no_such_order);
  CHECK(must(admin.cancel({"4"})) == OrderState::cancelled);
  CHECK(must(admin.record()).requests.empty());

  shop.crash(sale);
  CHECK(settle(*shop.open({.stock = 6, .pay_within = 900s})).placed == 4);
}

TEST_CASE(
    "an admin acts alone on a sale that was shut down, and gives no verdict on one that crashed") {
  SECKILL_ON_EVERY_BACKEND();
  const SaleOptions options{.stock = 3, .pay_within = 900s};
  auto sale = shop.open(options);
  CHECK(sale->buy({"late"}).outcome == Outcome::queued);
  expire_at(shop, *sale, 900s);
  sale.reset();
  SaleAdmin admin = shop.admin(1ms);
  CHECK(must(admin.confirm_payment({"late"}, "P")) == Payment::paid);

  sale = shop.open(options);
  CHECK(sale->buy({"A"}).outcome == Outcome::queued);
  shop.crash(sale);
  CHECK(absl::IsDeadlineExceeded(admin.confirm_payment({"A"}, "Q").status()));
  CHECK(absl::IsDeadlineExceeded(admin.remove_stock(1, "cut")));
  sale = shop.open(options);
  CHECK(must(shop.admin().confirm_payment({"A"}, "Q")) == Payment::paid);
  CHECK(settle(*sale).stock == 3);  // The removal was withdrawn.
}

TEST_CASE("late payments that come together through admins are all paid, and each once") {
  SECKILL_ON_EVERY_BACKEND();
  const Replicas sales(
      shop, {.stock = 1000, .workers = std::make_shared<Workers>(2), .pay_within = 900s});
  CHECK(count_buys(sales[0], 0, 20) == 20);
  expire_at(shop, sales[0], 900s);
  std::array<Payment, 22> verdicts{};
  race(22, [&](int thread) {  // Three of them bring the same notice.
    auto admin = must(SaleAdmin::open(shop.store, shop.id, {60s, shop.clock}));
    verdicts.at(static_cast<std::size_t>(thread)) =
        must(admin.confirm_payment({std::to_string(std::min(thread, 19))}, "P"));
  });
  CHECK(std::ranges::count(verdicts, Payment::paid) == 20);
  CHECK(std::ranges::count(verdicts, Payment::already_paid) == 2);
}

TEST_CASE("stock that an admin adds to a pool goes to the list, before any buyer sees it") {
  SECKILL_ON_EVERY_BACKEND();
  const bool paused = GENERATE(false, true);
  const auto sale = shop.open(
      {.pay_within = 900s, .items = {{"x", 9, "hall"}}, .pools = {{"hall", 0}}, .max_waiting = 1});
  CHECK(sale->join_waiting_list({.buyer = "B", .lines = std::vector<Line>{{"x"}}}).outcome ==
        Outcome::waiting);
  SaleAdmin admin = shop.admin();
  if (paused) must(admin.pause());
  must(admin.add_stock(1, "more", "hall"));
  if (paused) must(admin.resume());
  CHECK(must(admin.orders_of("B")).at(0).state == OrderState::placed);
  CHECK(told(take(*sale, "bot", {{"x"}})) == "sold_out hall");
}

TEST_CASE("an admin's erase ends no hold of a sale that was shut down") {
  SECKILL_ON_EVERY_BACKEND();
  const SaleOptions options{.stock = 1, .pay_within = 900s};
  CHECK(shop.open(options)->buy({"A"}).outcome == Outcome::queued);
  shop.clock.advance(2h);
  CHECK(fails_with(shop.admin().erase(), "holds"));
  CHECK(must(shop.admin().orders_of("A")).size() == 1);
  CHECK(must(shop.admin().record()).count(OrderState::placed) == 1);
}

TEST_CASE("when an admin resumes a sale, the list still comes before a late payer") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 1, .pay_within = 900s, .max_waiting = 1});
  CHECK(sale->buy({"A"}).outcome == Outcome::queued);
  CHECK(sale->join_waiting_list({"B"}).outcome == Outcome::waiting);
  must(sale->pause());
  expire_at(shop, *sale, 900s);
  CHECK(absl::IsUnavailable(sale->confirm_payment({"A"}, "P").status()));
  must(shop.admin().resume());
  CHECK(must(sale->confirm_payment({"A"}, "P")) == Payment::refund_due);
  CHECK(state_of(*sale, "B") == OrderState::placed);
}

TEST_CASE("a dismissal that is repeated leaves a later debt of the same payment") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 1});
  CHECK(must(sale->confirm_payment({"A"}, "P")) == Payment::no_such_order);
  const RefundDue mistake = must(sale->refunds_due()).at(0);
  must(sale->dismiss_refund(mistake));
  CHECK(must(sale->confirm_payment({"A"}, "P")) == Payment::no_such_order);
  must(sale->dismiss_refund(mistake));
  must(shop.admin().dismiss_refund(mistake));
  CHECK(must(sale->refunds_due()).size() == 1);
}

TEST_CASE("an admin's call runs the sale's hook, or is refused") {
  SECKILL_ON_EVERY_BACKEND();
  int shipped = 0;
  const auto hook = shop.wrap<ObjectingStore>();
  hook->dislikes = [&](const Change& change) {
    shipped += change.entered(OrderState::paid) ? 1 : 0;
    return false;
  };
  const auto without_hook = [&](Duration patience) {
    return must(SaleAdmin::open(shop.real_store, shop.id, {patience, shop.clock, shop.workers}));
  };
  auto sale = shop.open({.stock = 2});
  CHECK(count_buys(*sale, 0, 2) == 2);
  CHECK(must(without_hook(60s).confirm_payment({"0"}, "P")) == Payment::paid);
  sale.reset();
  CHECK(fails_with(without_hook(1ms).confirm_payment({"1"}, "Q"), "hook"));
  CHECK(must(shop.admin().confirm_payment({"1"}, "Q")) == Payment::paid);
  CHECK(shipped == 2);
}

TEST_CASE("a replica that crashed is forgotten, and one that lives is not") {
  SECKILL_ON_EVERY_BACKEND();
  if (!shop.backend.reservations) return;
  auto crashed = shop.open({.stock = 5});
  auto idle = shop.open({.stock = 5});
  shop.crash(crashed);
  shop.open({.stock = 5}).reset();
  for (int round = 0; round < 2; ++round) shop.workers->step();
  shop.clock.advance(1h);
  must(shop.admin().remove_stock(1, "first"));
  CHECK(shop.record().sellers.size() == 1);
  idle.reset();
  must(shop.admin(1ms).remove_stock(1, "second"));
}

TEST_CASE("the request of an admin who died is carried out at most once, and never late") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 1});
  const SaleRecord row = shop.record();
  const auto ask_and_die = [&] {
    const detail::SaleRequest pause{.kind = detail::SaleRequest::Kind::amend,
                                    .amendment = {.paused = true}};
    return detail::AdminCall(*shop.store, row, pause, 3s, shop.clock).step(false);
  };
  CHECK(!ask_and_die());
  shop.clock.advance(3s);
  settle(*sale);
  CHECK(!sale->stats().paused);

  CHECK(!ask_and_die());
  settle(*sale);
  CHECK(sale->stats().paused);
  must(sale->resume());
  settle(*sale);
  CHECK(!sale->stats().paused);

  shop.clock.advance(1min);
  must(shop.admin().resume());
  CHECK(shop.record().requests.empty());
}

TEST_CASE("requests are bounded, and refused at once past the bound") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 1});
  must(detail::run_transaction(*shop.store, shop.record(), shop.clock, [](auto& txn) {
    for (std::uint64_t id = 1; id <= detail::AdminCall::most_requests; ++id) {
      txn.sale().requests.push_back({id, txn.now() + 3s, "kind=of a later release"});
    }
    return absl::OkStatus();
  }));
  CHECK(absl::IsResourceExhausted(shop.admin(1h).pause()));
  settle(*sale);
  CHECK(contains(shop.record().requests.at(0).answer, "kind"));
  shop.clock.advance(1min);
  must(shop.admin().pause());
}

TEST_CASE("an admin sees a rollback, and accepts it") {
  SECKILL_ON_EVERY_BACKEND();
  auto sale = shop.open({.stock = 1});
  const Update backup = shop.backup();
  CHECK(buy(*sale, 1) == Outcome::queued);
  settle(*sale);
  shop.restore(backup);
  must(sale->drain(60s));

  SaleAdmin admin = shop.admin();
  CHECK(must(admin.audit()).diagnosis == Diagnosis::lost_orders);
  CHECK(fails_with(admin.confirm_payment({"1"}, "P"), "lost commits"));
  must(admin.accept_rollback());
  settle(*sale);
  CHECK(buy(*sale, 2) == Outcome::queued);
  confirm_whole(admin, "P");  // The sale had kept that notice, and the order is lost.
  must(sale->erase(60s));
  CHECK(absl::IsNotFound(SaleAdmin::open(shop.store, shop.id).status()));
  sale = shop.open({.stock = 1, .reuse_id = true});
  for (const absl::Status& status :
       {admin.pause(), admin.orders().status(), admin.orders_of("2").status(),
        admin.items().status(), admin.refunds_due().status(), admin.audit().status()}) {
    CHECK(absl::IsNotFound(status));
  }
}

}  // namespace
}  // namespace seckill::test::cases
