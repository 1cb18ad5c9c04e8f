// One Redis server that stops, hangs, forgets or loses a reply.

#include <array>
#include <atomic>
#include <csignal>
#include <string>
#include <thread>
#include <vector>

#include "adapters/redis/faults.hpp"
#include "support/catch.hpp"
#include "support/proxy.hpp"

namespace seckill::test {
namespace {

// Buyers first…last - 1, all at once.
struct Rush {
  Rush(Sale& sale, int first, int last, const std::string& payload = "") : waiting(last - first) {
    for (int buyer = first; buyer < last; ++buyer) {
      sale.buy_async({.buyer = std::to_string(buyer), .payload = payload}, [this](Reply reply) {
        ++heard.at(static_cast<std::size_t>(reply.outcome));
        --waiting;
      });
    }
  }

  // Waits for every answer.
  int count(Outcome outcome) const {
    eventually([this] { return waiting == 0; }, "every answer");
    return heard.at(static_cast<std::size_t>(outcome));
  }

  std::array<std::atomic<int>, outcome_count> heard{};
  std::atomic<int> waiting;
};

// With a short timeout, which a busy machine may miss while it opens.
std::unique_ptr<Sale> open_impatient(const RedisServer& server, std::int64_t stock) {
  const auto store = std::make_shared<MemoryStore>();
  absl::StatusOr<std::unique_ptr<Sale>> sale;
  eventually([&] {
    const auto redis = RedisReservations::connect(server.url(), {.timeout = 300ms});
    if (redis.ok()) sale = Sale::open(store, {.id = "s", .stock = stock, .reservations = *redis});
    return sale.ok();
  });
  return must(std::move(sale));
}

TEST_CASE("no buyer notices SCRIPT FLUSH") {
  const RedisServer server;
  const auto sale = open_on_redis(server.url(), {.id = "s", .stock = 1000});
  for (int first = 0; first < 1000; first += 200) {
    const Rush rush(*sale, first, first + 100);
    server.cli({"SCRIPT", "FLUSH"});
    CHECK(count_buys(*sale, first + 100, first + 200) == 100);
    CHECK(rush.count(Outcome::queued) == 100);
  }
  CHECK(contains(server.cli({"INFO", "errorstats"}), "NOSCRIPT"));
  CHECK(placed_at_rest(*sale) == 1000);
}

TEST_CASE("a stopped Redis accepts nobody, and selling resumes when it is back") {
  RedisServer server;
  const auto sale = open_on_redis(server.url(), {.id = "s", .stock = 50});
  CHECK(count_buys(*sale, 0, 20) == 20);
  CHECK(placed_at_rest(*sale) == 20);

  server.kill();
  CHECK(buy(*sale, 99) != Outcome::queued);  // It may share a writer's broken connection.
  CHECK(count_buys(*sale, 100, 200, Outcome::unavailable) == 100);
  CHECK(must(sale->order_state({"0"})) == OrderState::placed);

  server.start();
  CHECK(insist(*sale, 0) == Outcome::duplicate);
  CHECK(count_winners(*sale, 100, 200) == 30);
  CHECK(placed_at_rest(*sale) == 50);
}

TEST_CASE("a sale and its pause outlive Redis's data") {
  RedisServer server;
  const auto sale = open_on_redis(server.url(), {.id = "s", .stock = 50});
  CHECK(count_buys(*sale, 0, 20) == 20);
  CHECK(placed_at_rest(*sale) == 20);
  must(sale->pause());

  SECTION("flushed") { server.cli({"FLUSHALL"}); }
  SECTION("one key deleted") { server.cli({"DEL", "seckill:{s}:orders"}); }
  SECTION("restarted") {
    server.kill();
    server.start();
  }
  CHECK(insist(*sale, 20) == Outcome::not_open);
  must(sale->resume());
  CHECK(count_buys(*sale, 0, 100) == 30);
  CHECK(placed_at_rest(*sale) == 50);
}

TEST_CASE("a hung Redis hangs no buyer") {
  const RedisServer server;
  const auto sale = open_impatient(server, 100);
  CHECK(count_winners(*sale, 0, 10) == 10);

  server.signal(SIGSTOP);
  const Rush rush(*sale, 10, 5010, std::string(2048, 'x'));  // More than the socket holds.
  CHECK(rush.count(Outcome::in_doubt) + rush.count(Outcome::unavailable) +
            rush.count(Outcome::busy) ==
        5000);
  CHECK(buy(*sale, 9000) == Outcome::unavailable);

  server.signal(SIGCONT);
  for (int buyer = 9000; buyer < 9090; ++buyer) insist(*sale, buyer);  // Some in doubt have won.
  CHECK(insist(*sale, 9090) == Outcome::sold_out);
  CHECK(placed_at_rest(*sale) == 100);
}

TEST_CASE("buy_async returns while Redis is silent") {
  const RedisServer server;
  const auto sale = open_on_redis(server.url(), {.id = "s", .stock = 1000});
  server.signal(SIGSTOP);
  const Rush rush(*sale, 0, 1000);
  CHECK(rush.waiting == 1000);
  server.signal(SIGCONT);
  CHECK(rush.count(Outcome::queued) == 1000);
}

TEST_CASE("a lost Redis reply is in doubt, and five retries have one effect") {
  const RedisServer server;
  Proxy proxy(server.port());
  const auto sale = open_on_redis(
      "redis://127.0.0.1:" + std::to_string(proxy.port()),
      {.id = "s", .stock = 10, .max_per_buyer = 10, .workers = std::make_shared<Workers>(0)});
  const Purchase purchase{.buyer = "ann", .key = "first-click"};
  proxy.cut_reply_to("first-click");
  CHECK(sale->buy(purchase).outcome == Outcome::in_doubt);
  CHECK(proxy.cuts() == 1);
  for (int retry = 0; retry < 5; ++retry) CHECK(sale->buy(purchase).outcome == Outcome::duplicate);
  CHECK(placed_at_rest(*sale) == 1);
}

TEST_CASE("a Redis that refuses writes takes nothing, and leaves no doubt") {
  const RedisServer server;
  const auto sale = open_on_redis(server.url(), {.id = "s", .stock = 10});
  const auto [setting, reason] = GENERATE(table<std::string, std::string>(
      {{"maxmemory", "out of memory"}, {"min-replicas-to-write", "too few replicas"}}));
  server.cli({"CONFIG", "SET", setting, "1"});
  CHECK(contains(sale->buy({.buyer = "0"}).reason, reason));
  CHECK(count_buys(*sale, 0, 20, Outcome::unavailable) == 20);
  server.cli({"CONFIG", "SET", setting, "0"});
  CHECK(count_buys(*sale, 20, 40) == 10);
  CHECK(placed_at_rest(*sale) == 10);
}

TEST_CASE("a script that fails after writing is in doubt, whatever the error") {
  const RedisServer server;
  const auto client = must(RedisClient::connect(server.url(), patient));
  const std::string failing =
      GENERATE("'INCR', KEYS[1]", "'LPOP', KEYS[1]", "'XPENDING', KEYS[2], 'nobody'");
  const auto script = must(
      client->internals()->load(0, "redis.call('SET', KEYS[1], 'x') redis.call(" + failing + ")"));
  CHECK(absl::IsUnknown(client->internals()->await(0, script, {"2", "a", "b"}).status()));
}

TEST_CASE("blocking calls from a Redis callback are refused") {
  const RedisServer server;
  const auto sale = open_on_redis(server.url(), {.id = "s", .stock = 10});
  Reply bought;
  std::vector<absl::Status> refusals;
  std::atomic<bool> done = false;
  sale->buy_async({.buyer = "ann"}, [&](Reply) {
    bought = sale->buy({.buyer = "bob"});
    refusals = {sale->pause(), sale->drain(60s), sale->audit().status(),
                sale->cancel({"ann"}).status()};
    done = true;
  });
  eventually([&] { return done.load(); });
  CHECK(bought.outcome == Outcome::unavailable);
  CHECK(contains(bought.reason, "callback"));
  for (const absl::Status& status : refusals) CHECK(fails_with(status, "callback"));
  CHECK(placed_at_rest(*sale) == 1);
}

TEST_CASE("a lone blocking call makes its own round trip, and a broken pipe there harms nobody") {
  const RedisServer server;
  const auto client = must(RedisClient::connect(server.url(), patient));
  const auto break_pipe = [&](auto done) {
    const auto on_reply = [done](const detail::redis::Result& /*pong*/) {
      std::raise(SIGPIPE);  // As a write to a closed socket does.
      done(std::this_thread::get_id());
    };
    client->internals()->call(0, nullptr, {"PING"}, on_reply, /*awaited=*/true);
  };
  eventually(
      [&] { return detail::wait_for<std::thread::id>(break_pipe) == std::this_thread::get_id(); });
  sigset_t blocked;
  REQUIRE(pthread_sigmask(SIG_BLOCK, nullptr, &blocked) == 0);
  CHECK(sigismember(&blocked, SIGPIPE) == 0);
}

TEST_CASE("a blocking call to a hung Redis ends, though signals keep interrupting it") {
  const RedisServer server;
  absl::StatusOr<std::shared_ptr<RedisClient>> client;
  eventually(
      [&] { return (client = RedisClient::connect(server.url(), {.timeout = 500ms})).ok(); });
  server.signal(SIGSTOP);
  std::signal(SIGURG, [](int /*number*/) {});
  const std::jthread profiler([target = pthread_self()](const std::stop_token& stop) {
    for (; !stop.stop_requested(); std::this_thread::sleep_for(100us)) pthread_kill(target, SIGURG);
  });
  CHECK(fails_with((*client)->internals()->check_settings(0), "no reply in time"));
}

TEST_CASE("destroying a sale answers every purchase in flight") {
  const RedisServer server;
  auto sale = open_impatient(server, 1000);
  if (GENERATE(false, true)) server.signal(SIGSTOP);
  const Rush rush(*sale, 0, 2000);
  sale->shutdown(0s).IgnoreError();
  sale.reset();
  CHECK(rush.waiting == 0);
}

TEST_CASE("destroying a Redis client finishes every call in flight") {
  const RedisServer server;
  auto client = must(RedisClient::connect(server.url(), patient));
  const auto script = must(client->internals()->load(0, "return 1"));
  server.cli({"SCRIPT", "FLUSH"});  // So that some are between two sendings.
  std::atomic<int> finished = 0;
  for (int i = 0; i < 1000; ++i)
    client->internals()->call(0, script, {"0"}, [&](const auto&) { ++finished; });
  client.reset();
  CHECK(finished == 1000);
}

}  // namespace
}  // namespace seckill::test
