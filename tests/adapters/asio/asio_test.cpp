#include "seckill/asio.hpp"

#include <future>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#include <boost/asio/bind_cancellation_slot.hpp>
#include <boost/asio/bind_executor.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/deferred.hpp>
#include <boost/asio/detached.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/thread_pool.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>

#include "support/catch.hpp"
#include "support/shop.hpp"

namespace seckill {
namespace {

namespace asio = boost::asio;
using namespace std::chrono_literals;
using asio::cancellation_type;
using asio::use_awaitable;
using test::must;

// A handler on `io` that a test can cancel, and what it heard.
template <class Result>
struct Probe {
  asio::io_context& io;
  asio::cancellation_signal signal{};
  std::vector<Result> heard{};

  auto token() {
    const auto hear = [this](Result result) { heard.push_back(std::move(result)); };
    return asio::bind_cancellation_slot(signal.slot(), asio::bind_executor(io, hear));
  }

  // Runs what is ready, and says how often the handler has been called.
  std::size_t poll() {
    io.restart();
    io.poll();
    return heard.size();
  }
};

asio::awaitable<void> sell_and_refund(Sale& sale, asio::thread_pool::executor_type pool) {
  const OrderRef ann{"ann"};
  const OrderRef bob{"bob"};
  Reply reply = co_await async_buy(sale, {.buyer = "ann"}, use_awaitable);
  CHECK(reply.outcome == Outcome::queued);
  must(co_await async_drain(sale, 60s, pool, use_awaitable));
  reply = co_await async_join_waiting_list(sale, {.buyer = "bob"}, use_awaitable);
  CHECK(reply.outcome == Outcome::waiting);
  OrderState state = must(co_await async_cancel(sale, bob, use_awaitable));
  CHECK(state == OrderState::cancelled);

  const CartChange same{.key = "c1", .quantity = 1};
  must(co_await async_change_order(sale, ann, same, use_awaitable));
  const WallTime held_until = must(co_await async_begin_payment(sale, ann, use_awaitable));
  CHECK(held_until == WallTime(1h));
  const Payment payment = must(co_await async_confirm_payment(sale, ann, "p1", use_awaitable));
  CHECK(payment == Payment::paid);
  const auto orders = must(co_await async_orders_of(sale, "ann", use_awaitable));
  CHECK(orders.at(0).payment_id == "p1");

  state = must(co_await async_refund(sale, ann, {}, use_awaitable));
  CHECK(state != OrderState::paid);
  const auto owed = must(co_await async_refunds_due(sale, {}, use_awaitable));
  CHECK(owed.size() == 1);
  must(co_await async_confirm_refund(sale, ann, "p1", owed.at(0).refund_key, use_awaitable));
  for (const char* extra : {"p2", "p3"}) must(sale.confirm_payment(ann, extra));
  must(co_await async_payment_reversed(sale, ann, "p2", {}, use_awaitable));
  const RefundDue mistake = must(sale.refunds_due()).at(0);
  must(co_await async_dismiss_refund(sale, mistake, use_awaitable));
  CHECK(must(sale.refunds_due()).empty());

  must(co_await async_add_stock(sale, 5, "more", {}, use_awaitable));
  must(co_await async_remove_stock(sale, 2, "less", {}, use_awaitable));
  const Audit audit = must(co_await async_audit(sale, pool, use_awaitable));
  CHECK(audit.stock == 4);

  must(co_await async_pause(sale, pool, use_awaitable));
  CHECK(sale.stats().paused);
  must(co_await async_resume(sale, use_awaitable));
  CHECK_FALSE(sale.stats().paused);
  state = must(co_await async_order_state(sale, bob, pool, use_awaitable));
  CHECK(state == OrderState::cancelled);
  must(co_await async_shutdown(sale, 60s, pool, use_awaitable));
  CHECK(sale.buy({.buyer = "cy"}).outcome == Outcome::unavailable);
}

TEST_CASE("asio: a coroutine takes a sale from purchase to shutdown") {
  test::Shop shop;
  shop.workers = std::make_shared<Workers>(1);
  SaleOptions options{.stock = 1};
  options.pay_within = 1h;
  options.max_waiting = 1;
  const auto sale = shop.open(options);
  asio::thread_pool pool(1);
  asio::io_context io;
  auto ended = asio::co_spawn(asio::make_strand(io), sell_and_refund(*sale, pool.get_executor()),
                              asio::use_future);
  io.run();
  ended.get();
}

TEST_CASE("asio: futures and plain callbacks need no context") {
  test::Shop shop;
  shop.workers = std::make_shared<Workers>(1);
  const auto sale = shop.open({.items = {{.id = "s", .stock = 1}}});
  must(async_add_item(*sale, {.id = "m", .stock = 2}, asio::use_future).get());
  CHECK(must(sale->audit()).stock == 3);
  CHECK(async_accept_rollback(*sale, asio::use_future).get() == sale->accept_rollback());

  std::promise<absl::Status> promise;
  auto erased = promise.get_future();
  asio::thread_pool pool(1);
  async_erase(*sale, 60s, pool.get_executor(),
              [promise = std::move(promise)](absl::Status status) mutable {
                promise.set_value(std::move(status));
              });
  must(erased.get());
  CHECK(shop.record().erased);
}

TEST_CASE("asio: an answer that is known at once is still posted") {
  test::Shop shop;
  const auto sale = shop.open({.stock = 1});
  asio::io_context io;
  Probe<Reply> probe{io};
  asio::post(io, [&] {
    async_buy(*sale, {}, probe.token());
    CHECK(probe.heard.empty());
  });
  REQUIRE(probe.poll() == 1);
  CHECK(probe.heard[0].outcome == Outcome::invalid);
}

TEST_CASE("asio: a wait keeps its context running, and ends there") {
  test::Shop shop;
  const auto sale = shop.open({.stock = 1});
  asio::io_context io;
  Probe<absl::Status> probe{io};
  async_add_stock(*sale, 1, "more", {}, probe.token());
  CHECK(probe.poll() == 0);
  CHECK_FALSE(io.stopped());
  test::settle(*sale);
  CHECK(probe.heard.empty());
  REQUIRE(probe.poll() == 1);
  CHECK(probe.heard[0].ok());
  CHECK(io.stopped());
}

TEST_CASE("asio: a deferred purchase owns its text, and can be begun twice") {
  test::Shop shop;
  const std::string original(GENERATE(1U, 200U), 'a');
  const auto sale = shop.open({.items = {{.id = original, .stock = 5}}});
  std::string text = original;
  std::vector<Line> cart{{text, 1}};
  const auto buying = async_buy(*sale, {.buyer = text, .key = text, .payload = text, .lines = cart},
                                asio::deferred);
  text.assign(text.size(), 'z');
  cart[0].quantity = 9;
  CHECK(sale->stats().requests() == 0);

  asio::io_context io;
  Probe<Reply> probe{io};
  buying(probe.token());
  buying(probe.token());
  REQUIRE(probe.poll() == 2);
  CHECK(probe.heard[0].outcome == Outcome::queued);
  CHECK(probe.heard[1].outcome == Outcome::duplicate);
  test::settle(*sale);
  const Order order = must(sale->orders_of(original)).at(0);
  CHECK(order.key == original);
  CHECK(order.payload == original);
  CHECK(order.quantity == 1);
}

TEST_CASE("asio: async_call awaits any call that calls back") {
  asio::io_context io;
  Probe<absl::StatusOr<int>> probe{io};
  Sale::Callback<absl::StatusOr<int>> kept;
  async_call<absl::StatusOr<int>>(
      [&, owned = std::make_unique<int>()](auto done) mutable { kept = std::move(done); },
      probe.token());
  probe.signal.emit(cancellation_type::total);
  REQUIRE(probe.poll() == 0);

  SECTION("from another thread") {
    std::jthread([&] { std::move(kept)(7); }).join();
    REQUIRE(probe.poll() == 1);
    CHECK(must(probe.heard[0]) == 7);
  }
  SECTION("and is cancelled if the callback is dropped") {
    kept = nullptr;
    REQUIRE(probe.poll() == 1);
    CHECK(absl::IsCancelled(probe.heard[0].status()));
  }
}

TEST_CASE("asio: a write obeys only terminal cancellation, and goes on") {
  test::Shop shop;
  SaleOptions options{.stock = 1};
  options.pay_within = 1h;
  options.max_waiting = 1;
  const auto sale = shop.open(options);
  REQUIRE(test::buy(*sale, 0) == Outcome::queued);
  test::settle(*sale);

  asio::io_context io;
  Probe<Reply> probe{io};
  async_join_waiting_list(*sale, {.buyer = "bob"}, probe.token());
  probe.signal.emit(cancellation_type::partial | cancellation_type::total);
  CHECK(probe.poll() == 0);
  probe.signal.emit(cancellation_type::terminal);
  CHECK(probe.heard.empty());
  REQUIRE(probe.poll() == 1);
  CHECK(probe.heard[0].outcome == Outcome::in_doubt);
  CHECK(io.stopped());

  test::settle(*sale);
  CHECK(sale->waiting_place({"bob"}) == 1);
  probe.signal.emit(cancellation_type::terminal);
  CHECK(probe.poll() == 1);
}

TEST_CASE("asio: a read obeys every cancellation") {
  test::Shop shop;
  const auto sale = shop.open({.stock = 1});
  asio::io_context io;
  Probe<absl::StatusOr<std::vector<Order>>> probe{io};
  async_orders_of(*sale, "ann", probe.token());
  probe.signal.emit(
      GENERATE(cancellation_type::terminal, cancellation_type::partial, cancellation_type::total));
  REQUIRE(probe.poll() == 1);
  CHECK(absl::IsCancelled(probe.heard[0].status()));
}

TEST_CASE("asio: a wait ends if its sale or its pool goes first") {
  test::Shop shop;
  auto sale = shop.open({.stock = 1});
  asio::io_context io;
  Probe<absl::Status> probe{io};
  {
    asio::io_context never_run;
    async_pause(*sale, never_run.get_executor(), probe.token());
  }
  REQUIRE(probe.poll() == 1);
  CHECK(absl::IsCancelled(probe.heard[0]));

  async_add_stock(*sale, 1, "more", {}, probe.token());
  shop.crash(sale);
  REQUIRE(probe.poll() == 2);
  CHECK_FALSE(probe.heard[1].ok());
}

asio::awaitable<void> follow(Sale& sale, [[maybe_unused]] std::shared_ptr<int> witness) {
  OrderChanges changes(sale, {"ann"});
  while (true) must(co_await changes.async_next(use_awaitable));
}

TEST_CASE("asio: a context that is destroyed first takes its handlers with it") {
  test::Shop shop;
  const auto sale = shop.open({.stock = 1});
  const auto witness = std::make_shared<int>(0);
  {
    asio::io_context io;
    const auto count = [witness](const absl::Status&) { ++*witness; };
    async_add_stock(*sale, 1, "more", {}, asio::bind_executor(io, count));
    asio::co_spawn(asio::make_strand(io), follow(*sale, witness), asio::detached);
    io.poll();
  }
  CHECK(witness.use_count() == 1);
  CHECK(test::settle(*sale).stock == 2);
  CHECK(*witness == 0);
}

TEST_CASE("asio: results race with cancellation and with the context's end") {
  test::Shop shop;
  shop.workers = std::make_shared<Workers>(1);
  const auto sale = shop.open({.stock = 1});
  for (int round = 0; round < 300; ++round) {
    asio::io_context io;
    Probe<absl::Status> probe{io};
    async_add_stock(*sale, 1, std::to_string(round), {}, probe.token());
    std::this_thread::yield();
    if (round % 3 == 0) continue;
    if (round % 3 == 1) probe.signal.emit(cancellation_type::terminal);
    io.run();
    REQUIRE(probe.heard.size() == 1);
  }
  CHECK(test::settle(*sale).stock == 301);
}

TEST_CASE("asio: OrderChanges") {
  test::Shop shop;
  const auto sale = shop.open({.stock = 1});
  asio::io_context io;
  Probe<absl::StatusOr<Order>> probe{io};
  std::optional<OrderChanges> changes(std::in_place, *sale, OrderRef{"ann"});
  const auto next = [&] {
    const std::size_t before = probe.heard.size();
    changes->async_next(probe.token());
    REQUIRE(probe.heard.size() == before);
    REQUIRE(probe.poll() == before + 1);
    return probe.heard.back();
  };
  const auto place = [&] {
    REQUIRE(sale->buy({.buyer = "ann"}).outcome == Outcome::queued);
    test::settle(*sale);
  };
  test::settle(*sale);
  REQUIRE(must(next()).state == OrderState::none);
  probe.heard.clear();

  SECTION("keeps what a slow reader has not read") {
    place();
    must(sale->confirm_payment({"ann"}, "p1"));
    test::settle(*sale);
    CHECK(must(next()).state == OrderState::placed);
    CHECK(must(next()).state == OrderState::paid);
  }
  SECTION("loses nothing to a cancellation, even one that follows the change") {
    const bool change_first = GENERATE(false, true);
    changes->async_next(probe.token());
    if (change_first) place();
    probe.signal.emit(cancellation_type::total);
    if (!change_first) place();
    REQUIRE(probe.poll() == 1);
    CHECK(absl::IsCancelled(probe.heard[0].status()));
    CHECK(must(next()).state == OrderState::placed);
  }
  SECTION("gives way to a second wait") {
    Probe<absl::StatusOr<Order>> second{io};
    changes->async_next(probe.token());
    changes->async_next(second.token());
    place();
    REQUIRE(probe.poll() == 1);
    CHECK(absl::IsCancelled(probe.heard[0].status()));
    CHECK(must(second.heard.at(0)).state == OrderState::placed);
  }
  SECTION("cancels the wait when it is destroyed") {
    changes->async_next(probe.token());
    changes.reset();
    REQUIRE(probe.poll() == 1);
    CHECK(absl::IsCancelled(probe.heard[0].status()));
  }
  SECTION("says why the sale would not watch") {
    changes = OrderChanges(*sale, {});
    CHECK(test::fails_with(next(), "buyer is empty"));
    CHECK(test::fails_with(next(), "buyer is empty"));
  }
}

}  // namespace
}  // namespace seckill
