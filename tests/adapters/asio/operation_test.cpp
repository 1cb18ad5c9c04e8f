// What every operation does, shown on async_call, which needs no sale. The time limits need
// Boost 1.86, so `tests/platforms/run compilers` runs this file with a newer Boost than Debian
// 12's.

#include <chrono>
#include <future>
#include <memory>
#include <optional>
#include <utility>
#include <vector>

#include <boost/asio/bind_executor.hpp>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/io_context.hpp>
#include <boost/asio/io_context_strand.hpp>
#include <boost/asio/steady_timer.hpp>
#include <boost/asio/strand.hpp>
#include <boost/asio/use_awaitable.hpp>
#include <boost/asio/use_future.hpp>

#include "seckill/asio.hpp"
#include "support/catch.hpp"

#if BOOST_VERSION >= 108600
#include <boost/asio/cancel_after.hpp>
#include <boost/asio/cancel_at.hpp>
#endif

namespace seckill {
namespace {

namespace asio = boost::asio;
using namespace std::chrono_literals;

// Work that ends only when the test calls finish().
struct ManualWork {
  Sale::Callback<absl::Status> done;

  template <class Token>
  auto async_wait(Token&& token) {
    return async_call<absl::Status>([this](auto callback) { done = std::move(callback); },
                                    std::forward<Token>(token));
  }

  void finish() { std::exchange(done, nullptr)(absl::OkStatus()); }
};

using OlderStrand = asio::io_context::strand;
using Strand = asio::strand<asio::io_context::executor_type>;

template <class Executor>
Executor executor_of(asio::io_context& io) {
  if constexpr (std::is_same_v<Executor, OlderStrand>) {
    return Executor(io);
  } else {
    return Executor(io.get_executor());
  }
}

TEMPLATE_TEST_CASE("asio: a handler runs on its strand, or is destroyed with the strand's context",
                   "", OlderStrand, Strand) {
  ManualWork work;
  std::optional<asio::io_context> io(std::in_place);
  const auto calls_on_strand = std::make_shared<int>(0);
  {
    const auto strand = executor_of<TestType>(*io);
    work.async_wait(asio::bind_executor(strand, [strand, calls_on_strand](const absl::Status&) {
      if (strand.running_in_this_thread()) ++*calls_on_strand;
    }));
  }
  SECTION("the result comes first") {
    work.finish();
    CHECK(*calls_on_strand == 0);
    io->run();
    CHECK(*calls_on_strand == 1);
  }
  SECTION("the context is destroyed first") {
    io.reset();
    REQUIRE(calls_on_strand.use_count() == 1);
    work.finish();
    CHECK(*calls_on_strand == 0);
  }
}

TEST_CASE("asio: a context destroys every waiting handler, however many others have ended") {
  std::vector<ManualWork> works(300);
  std::optional<asio::io_context> io(std::in_place);
  const auto calls = std::make_shared<int>(0);
  for (int count = 0; ManualWork & work : works) {
    work.async_wait(asio::bind_executor(*io, [calls](const absl::Status&) { ++*calls; }));
    if (++count % 3 != 0) work.finish();
  }
  io->poll();
  CHECK(calls.use_count() == 101);
  io.reset();
  CHECK((*calls == 200 && calls.use_count() == 1));
}

#if BOOST_VERSION >= 108600

// The manual's example. It is only compiled, since this file has no sale.
[[maybe_unused]] asio::awaitable<Reply> buy_within_a_second(Sale& sale, Purchase purchase) {
  co_return co_await async_buy(sale, purchase, asio::cancel_after(1s));
}

asio::awaitable<void> wait_with_each_time_limit() {
  // Not CHECK, whose second mention of its argument g++ 12 would await too.
  const auto expect_cancelled = [](const absl::Status& status) {
    CHECK(absl::IsCancelled(status));
  };
  ManualWork work;
  expect_cancelled(co_await work.async_wait(asio::cancel_after(1ms, asio::use_awaitable)));
  expect_cancelled(co_await work.async_wait(asio::cancel_after(1ms)));
  expect_cancelled(co_await work.async_wait(asio::cancel_at(std::chrono::system_clock::now())));
  asio::steady_timer timer(co_await asio::this_coro::executor);
  expect_cancelled(co_await work.async_wait(asio::cancel_after(timer, 1ms)));

  const auto unread = std::make_shared<detail::async::UnreadChanges>();
  auto change = co_await read_change(unread, asio::cancel_after(1ms));
  expect_cancelled(change.status());
  unread->put({});
  change = co_await read_change(unread, asio::cancel_after(1h));
  CHECK(change.ok());
}

TEST_CASE("asio: cancel_after and cancel_at end a wait") {
  asio::io_context io;
  auto ended = asio::co_spawn(io, wait_with_each_time_limit(), asio::use_future);
  io.run();
  ended.get();

  ManualWork work;
  CHECK(absl::IsCancelled(work.async_wait(asio::cancel_after(1ms, asio::use_future)).get()));
}

TEMPLATE_TEST_CASE("asio: a time limit ends with its operation, or with its context", "",
                   OlderStrand, Strand) {
  ManualWork work;
  std::optional<asio::io_context> io(std::in_place);
  const auto result = std::make_shared<absl::Status>(absl::UnknownError("not called"));
  const auto handler = [&] {
    return asio::bind_executor(executor_of<TestType>(*io),
                               [result](absl::Status status) { *result = std::move(status); });
  };
  SECTION("the result comes first") {
    work.async_wait(asio::cancel_after(1h, handler()));
    work.finish();
    io->run();
    CHECK(result->ok());
  }
  SECTION("a write ignores a limit that asks for total cancellation") {
    work.async_wait(asio::cancel_after(0s, asio::cancellation_type::total, handler()));
    io->run_one();
    work.finish();
    io->run();
    CHECK(result->ok());
  }
  SECTION("the context is destroyed first") {
    work.async_wait(asio::cancel_after(1h, handler()));
    io.reset();
    REQUIRE(result.use_count() == 1);
    work.finish();
    CHECK(absl::IsUnknown(*result));
  }
}

#endif

}  // namespace
}  // namespace seckill
