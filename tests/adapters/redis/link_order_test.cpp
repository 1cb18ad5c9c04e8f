// Which calls a link sends to Redis, and in what order.

#include <atomic>
#include <chrono>
#include <csignal>
#include <future>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "adapters/redis/faults.hpp"
#include "seckill/adapters/redis/detail/link.hpp"
#include "seckill/testing/reservations_conformance.hpp"
#include "support/catch.hpp"

namespace seckill::test::link_order {
namespace {

TEST_CASE("the library's own calls to Redis overtake a crowd's") {
  const RedisServer server;
  const auto client = must(RedisClient::connect(server.url(), patient))->internals();
  int answered = 0;
  std::promise<int> answered_before;
  server.signal(SIGSTOP);
  for (int call = 0; call < 100; ++call) {
    client->call(0, nullptr, {"PING"}, [&](const auto&) { ++answered; }, false, /*load=*/256);
  }
  client->call(0, nullptr, {"PING"}, [&](const auto&) { answered_before.set_value(answered); });
  server.signal(SIGCONT);
  CHECK(answered_before.get_future().get() <= 2);
  detail::wait_for<int>([&](auto done) {
    client->call(0, nullptr, {"PING"}, [done](const auto&) { done(0); }, false, /*load=*/1);
  });
}

TEST_CASE("a poll of an order's state waits behind the crowd's calls") {
  const RedisServer server;
  const auto client = must(RedisClient::connect(server.url(), patient));
  detail::conformance::ReservationsProbe probe(std::make_shared<RedisReservations>(client));
  must(probe.open({.stock = 1}));
  REQUIRE(probe.buy("ann") == Outcome::queued);
  std::atomic<int> answered = 0;
  detail::InFlight calls;
  // These calls are slow, so that a poll which overtook them would find some unanswered.
  for (int call = 0; call < 8; ++call) {
    calls.enter();
    const auto count = [&](const auto&) {
      ++answered;
      calls.leave();
    };
    client->internals()->call(0, nullptr, {"BLPOP", "nothing", "0.05"}, count, false, /*load=*/256);
  }
  CHECK(must(probe->state({"ann"})) == OrderState::queued);
  CHECK(answered == 8);
  calls.wait_for_none();
}

// One link to a server, with a timeout of an hour.
class LoneLink {
 public:
  explicit LoneLink(const std::string& url)
      : address_(must(detail::redis::Address::parse(url))),
        link_(address_.access, address_.seeds.front(), 1h, {},
              [](auto& /*link*/, auto call, auto result) { call->finish(std::move(result)); }) {}

  absl::Status ping(Duration time_left) {
    return detail::wait_for<absl::Status>([&](auto done) {
      auto call = std::make_unique<detail::redis::PlainCall>(
          std::vector<std::string>{"PING"}, [done](const auto& result) { done(result.status()); });
      call->deadline = detail::deadline_after(time_left);
      link_.push(std::move(call));
    });
  }

 private:
  detail::redis::Address address_;
  detail::redis::Link link_;
};

TEST_CASE("a call with less than a quarter of its time left is refused, and never sent") {
  const RedisServer server;
  LoneLink link(server.url());
  must(link.ping(20min));
  const long long sent = server.calls_of("ping");
  const absl::Status late = link.ping(14min);
  CHECK(absl::IsUnavailable(late));
  CHECK(std::string(late.message()).ends_with("it is not keeping up"));
  CHECK(server.calls_of("ping") == sent);
}

TEST_CASE("calls to a server that refuses the login make at most one attempt in 50 ms") {
  const RedisServer server({"--user", "shop", "on", ">right"});
  LoneLink link("redis://shop:wrong@" + server.address());
  const auto start = std::chrono::steady_clock::now();
  for (int call = 0; call < 1000; ++call) REQUIRE(!link.ping(1h).ok());
  const auto pauses = (std::chrono::steady_clock::now() - start) / 50ms;
  CHECK(server.calls_of("auth") >= 1);
  CHECK(server.calls_of("auth") <= 1 + pauses);
}

}  // namespace
}  // namespace seckill::test::link_order
