// What survives an outage, a crash or a shutdown. These cases run on every backend.

#include <string>
#include <vector>

#include "sale/cases.hpp"
#include "support/catch.hpp"

namespace seckill::test::outages {
namespace {

using namespace cases;
using enum OrderState;

// Like a real database, it needs no room for a transaction that changes nothing.
struct FullDisk final : ForwardingStore {
  using ForwardingStore::ForwardingStore;

  absl::Status transact(std::string_view sale, Decide decide) override {
    return inner().transact(sale, [&](const Transaction& locked) -> absl::StatusOr<const Update*> {
      auto update = decide(locked);
      if (!full || !update.ok() || (*update)->sale == locked.sale) return update;
      return absl::ResourceExhaustedError("the disk is full");
    });
  }

  bool full = true;
};

TEST_CASE("a store that refuses writes gives the grace to a notice that an admin could not leave") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 1, .pay_within = 10min});
  CHECK(buy(*sale, 0) == Outcome::queued);
  expire_at(shop, *sale, 8min);
  const auto disk = shop.wrap<FullDisk>();
  CHECK(!shop.admin().confirm_payment({"0"}, "P").ok());
  for (int step = 0; step < 6; ++step) shop.workers->step();
  shop.clock.set(581s);
  shop.workers->step();
  disk->full = false;
  expire_at(shop, *sale, 612s);
  CHECK(buy(*sale, 1) == Outcome::sold_out);
  CHECK(must(shop.admin().confirm_payment({"0"}, "P")) == Payment::paid);
}

struct FailingLoads final : ForwardingStore {
  using ForwardingStore::ForwardingStore;

  absl::Status transact(std::string_view sale, Decide decide) override {
    const auto load = [](const Query&) -> absl::StatusOr<Rows> {
      return absl::UnavailableError("no rows");
    };
    return inner().transact(sale,
                            [&](const Transaction& locked) { return decide({locked.sale, load}); });
  }
};

TEST_CASE(
    "a transaction that cannot load the items that were set aside fails, and changes nothing") {
  test::Shop shop;
  const auto hook = shop.wrap<ObjectingStore>();
  const auto sale = shop.open({.pay_within = 1h, .items = {{"x", 0}}, .max_waiting = 1});
  const std::vector<Line> cart{{"x"}};
  CHECK(sale->join_waiting_list({.buyer = "A", .lines = cart}).outcome == Outcome::waiting);
  hook->dislikes = [](const Change& change) { return change.entered(placed); };
  must(sale->add_stock(1, "more", "x"));
  shop.wrap<FailingLoads>();
  CHECK(fails_with(sale->amend({.max_per_buyer = 2}), "no rows"));
  shop.wrap<ObjectingStore>();
  settle(*sale);
  CHECK(state_of(*sale, "A") == placed);
}

TEST_CASE("a restart after a crash gives the grace, unless another replica was running") {
  SECKILL_ON_EVERY_BACKEND();
  const SaleOptions options{.stock = 1, .pay_within = 10min};
  auto sale = shop.open(options);
  const auto other =
      GENERATE(false, true) && shop.backend.reservations ? shop.open(options) : nullptr;
  CHECK(buy(*sale, 0) == Outcome::queued);
  expire_at(shop, *sale, 8min);
  shop.crash(sale);
  shop.clock.set(599s);
  sale = shop.open(options);
  if (other) settle(*other);
  expire_at(shop, *sale, 600s);
  expire_at(shop, *sale, 610s);
  CHECK(state_of(*sale, "0") == (other ? expired : placed));
}

TEST_CASE("a pause that could not be stored outlives its instance") {
  SECKILL_ON_EVERY_BACKEND();
  auto sale = shop.open({.stock = 10});
  auto other =
      GENERATE(false, true) && shop.backend.reservations ? shop.open({.stock = 10}) : nullptr;
  if (GENERATE(false, true)) {
    // The outage begins with a commit whose reply is lost.
    const auto commit = [](detail::SaleTransaction& txn) {
      return detail::rules::cancel(txn, {"A", "k"}).status();
    };
    must(detail::run_transaction(*shop.store, shop.record(), shop.clock, commit));
  }
  shop.store->set(StoreFault::down);
  CHECK(!sale->pause().ok());
  shop.crash(sale);
  sale = other ? std::move(other) : shop.open({.stock = 10});
  settle(*sale);
  settle(*sale);
  CHECK(shop.record().settings.paused);
  must(sale->amend({.max_per_buyer = 2}));
  CHECK(buy(*sale, 1) == Outcome::not_open);
  must(sale->resume());
  shop.crash(sale);
  CHECK(buy(*shop.open({.stock = 10}), 1) == Outcome::queued);
}

TEST_CASE("shutdown fails while a payment's notice is unstored") {
  SECKILL_ON_EVERY_BACKEND();
  const auto hook = shop.wrap<ObjectingStore>();
  const auto sale = shop.open({.stock = 1, .pay_within = 10min});
  CHECK(buy(*sale, 0) == Outcome::queued);
  hook->dislikes = [](const Change& change) { return change.entered(paid); };
  CHECK(absl::IsUnavailable(sale->confirm_payment({"0"}, "P").status()));
  CHECK(fails_with(sale->shutdown(60s), "notices of payments"));
  hook->dislikes = [](const Change&) { return false; };
  must(sale->shutdown(60s));
  CHECK(shop.record().count(paid) == 1);
}

TEST_CASE("a sale that was shut down ends no hold") {
  SECKILL_ON_EVERY_BACKEND();
  const auto sale = shop.open({.stock = 1, .pay_within = 10min});
  CHECK(buy(*sale, 0) == Outcome::queued);
  must(sale->shutdown(60s));
  shop.clock.set(11min);
  must(sale->add_stock(1, "a commit"));
  shop.workers->step();
  CHECK(shop.record().count(placed) == 1);
}

TEST_CASE("an id is used again after an admin alone has erased its sale") {
  SECKILL_ON_EVERY_BACKEND();
  CHECK(buy(*shop.open({.stock = 1}), 0) == Outcome::queued);
  must(shop.admin().erase());
  const auto sale = shop.open({.stock = 2, .reuse_id = true});
  CHECK(count_buys(*sale, 0, 3) == 2);
  CHECK(settle(*sale).placed == 2);
}

TEST_CASE("a refund that the hook rejects does not take another of its order with it") {
  SECKILL_ON_EVERY_BACKEND();
  const auto hook = shop.wrap<ObjectingStore>();
  hook->defers = false;
  hook->dislikes = [](const Change& change) { return change.request_key() == "bad"; };
  const auto sale = shop.open({.stock = 3, .max_per_buyer = 3});
  CHECK(sale->buy({.buyer = "A", .quantity = 3}).outcome == Outcome::queued);
  CHECK(pay(*sale, "A", "P") == Payment::paid);
  absl::Status bad;
  sale->refund_async({"A"}, {.key = "bad", .quantity = 1},
                     [&](const auto& result) { bad = result.status(); });
  must(sale->refund({"A"}, {.key = "good", .quantity = 1, .restock = false}));
  CHECK(absl::IsFailedPrecondition(bad));
  CHECK(owed(*sale) == "P/good");
  CHECK(shop.feed().back().entry()->written_off);
}

}  // namespace
}  // namespace seckill::test::outages
