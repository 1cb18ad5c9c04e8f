// How payments and the like travel to the store.

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "seckill/sale/detail/command.hpp"
#include "seckill/sale/detail/waiting_list.hpp"
#include "support/catch.hpp"
#include "support/shop.hpp"

namespace seckill::test {
namespace {

TEST_CASE("waiting calls share one transaction") {
  Shop shop;
  const auto sale = shop.open({.stock = 500});
  CHECK(count_buys(*sale, 0, 500) == 500);
  int paid = 0;
  for (int buyer = 0; buyer < 500; ++buyer) {
    sale->confirm_payment_async({std::to_string(buyer)}, "pay", [&](absl::StatusOr<Payment> told) {
      paid += told.ok() && *told == Payment::paid ? 1 : 0;
    });
  }
  CHECK(paid == 0);
  must(sale->shutdown(60s));
  CHECK(paid == 500);
  CHECK(sale->stats().store_writes == 1);
}

TEST_CASE("every call is answered, though the queue is full or the sale is destroyed") {
  Shop shop;
  auto sale = shop.open({.stock = 1});
  std::vector<absl::Status> told;
  for (std::size_t call = 0; call <= detail::CommandQueue::capacity; ++call) {
    sale->cancel_async({"1"}, [&](const auto& state) { told.push_back(state.status()); });
  }
  REQUIRE(told.size() == 1);
  CHECK(fails_with(told.front(), "too many calls"));
  must(sale->shutdown(60s));
  sale->cancel_async({"1"}, [&](const auto& state) { told.push_back(state.status()); });
  sale.reset();
  CHECK(told.size() == detail::CommandQueue::capacity + 2);
  CHECK(fails_with(told.back(), "destroyed"));
}

TEST_CASE("a rush of cart changes is stored in parts, and a payment does not wait for them all") {
  constexpr int buyers = 2000;
  Shop shop;
  const auto sale =
      shop.open({.stock = std::int64_t{2} * buyers, .max_per_buyer = 2, .pay_within = 1h});
  REQUIRE(count_buys(*sale, 0, buyers) == buyers);
  settle(*sale);
  int changed = 0;
  for (int buyer = 1; buyer < buyers; ++buyer) {
    sale->change_order_async({std::to_string(buyer)}, {.key = "two", .quantity = 2},
                             [&](const absl::Status& status) { changed += status.ok() ? 1 : 0; });
  }
  CHECK(must(sale->confirm_payment({"0"}, "P")) == Payment::paid);
  CHECK(changed == 512);
  must(sale->drain(60s));
  CHECK(changed == buyers - 1);
  CHECK(sale->available() == 1);
}

TEST_CASE("a change that cannot have its units yet leaves its buyer's quota to the waiting list") {
  Shop shop;
  const auto sale = shop.open({.stock = 2, .max_per_buyer = 2, .pay_within = 1h, .max_waiting = 1});
  for (const char* buyer : {"A", "B"}) CHECK(sale->buy({buyer}).outcome == Outcome::queued);
  settle(*sale);
  // All three calls share a transaction, in which the reservations do not have B's unit back.
  sale->cancel_async({"B"}, [](const auto& state) { CHECK(state.ok()); });
  sale->change_order_async({"A"}, {"c", 2},
                           [](const absl::Status& status) { CHECK(!status.ok()); });
  CHECK(sale->join_waiting_list({"A", "more"}).outcome == Outcome::waiting);
  CHECK(sale->available() == 0);
  settle(*sale);
}

TEST_CASE("the queue leaves surplus cart changes waiting, and keeps the order of arrival") {
  detail::CommandQueue queue;
  using enum detail::SaleRequest::Kind;
  for (const auto kind : {change_order, change_order, cancel}) {
    queue.push(std::make_unique<detail::Command>(detail::Command{.kind = kind}));
  }
  detail::Commands taken = queue.take(1);
  REQUIRE(taken.size() == 2);
  CHECK(taken.back()->ticket == 3);
  taken.erase(taken.begin());
  const std::uint64_t done_up_to = queue.put_back(std::move(taken));
  CHECK(done_up_to == 1);
  CHECK(queue.take().front()->ticket == 2);
}

TEST_CASE("joins that the store cannot take soon hear busy, and leave room for payments") {
  Shop shop;
  const auto sale = shop.open({.stock = 1, .pay_within = 1h, .max_waiting = 100'000});
  REQUIRE(buy(*sale, 0) == Outcome::queued);
  std::vector<Outcome> heard;
  for (std::size_t buyer = 1; buyer <= detail::WaitingList::most_joining + 1; ++buyer) {
    sale->join_waiting_list_async({std::to_string(buyer)},
                                  [&](const Reply& reply) { heard.push_back(reply.outcome); });
  }
  CHECK(heard == std::vector{Outcome::busy});
  CHECK(must(sale->confirm_payment({"0"}, "P")) == Payment::paid);
  CHECK(sale->join_waiting_list({"late"}).outcome == Outcome::waiting);
}

TEST_CASE("a failing store is an error to retry, and bad arguments are named") {
  Shop shop;
  const auto sale = shop.open({.stock = 1});
  CHECK(buy(*sale, 1) == Outcome::queued);
  CHECK(fails_with(sale->confirm_payment({"1"}, ""), "payment id"));
  CHECK(fails_with(sale->cancel({}), "buyer is empty"));
  shop.store->set(StoreFault::lose_replies);
  CHECK(absl::IsUnavailable(sale->confirm_payment({"1"}, "pay").status()));
  shop.store->set(StoreFault::none);
  CHECK(must(sale->confirm_payment({"1"}, "pay")) == Payment::already_paid);
}

TEST_CASE("an instance that no longer sells never says that an order does not exist") {
  Shop shop;
  const auto older = shop.open({.stock = 2});
  CHECK(buy(*older, 1) == Outcome::queued);
  must(older->shutdown(60s));
  const auto newer = shop.open({.stock = 2, .workers = std::make_shared<Workers>(0)});
  CHECK(buy(*newer, 2) == Outcome::queued);
  CHECK(must(older->confirm_payment({"1"}, "pay-1")) == Payment::paid);
  CHECK(absl::IsUnavailable(older->confirm_payment({"2"}, "pay-2").status()));
  CHECK(fails_with(older->erase(60s), "another instance"));
}

TEST_CASE("the terms of payment are checked, and fixed for life") {
  Shop shop;
  CHECK(fails_with(shop.try_open({.stock = 1, .pay_within = 0s}), "'pay_within'"));
  CHECK(fails_with(shop.try_open({.stock = 1, .max_unpaid = 5}), "'max_unpaid'"));
  shop.open({.stock = 1, .pay_within = 15min}).reset();
  CHECK(fails_with(shop.try_open({.stock = 1, .pay_within = 1min}), "'pay_within' is 60 s"));
  const WallTime closing = std::chrono::sys_days(std::chrono::June / 8 / 2030) + 9h + 5s;
  CHECK(fails_with(shop.try_open({.stock = 1, .closes_at = closing}),
                   "'closes_at' is 2030-06-08T09:00:05Z, but"));
  CHECK(fails_with(shop.try_open({.stock = 1, .closes_at = closing + 1ms}), ":05.001000000Z"));
  CHECK(fails_with(shop.try_open({.stock = 1, .deduct = Deduct::on_payment}), "'deduct'"));
}

}  // namespace
}  // namespace seckill::test
