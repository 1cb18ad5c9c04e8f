// Redis Sentinel: finding the master, and following it.

#include <atomic>
#include <csignal>
#include <memory>
#include <set>
#include <stop_token>
#include <string>
#include <thread>
#include <vector>

#include "adapters/redis/faults.hpp"
#include "support/catch.hpp"

namespace seckill::test::watched {
namespace {

bool talks_to(RedisClient& client, const RedisServer& server) {
  const auto info = client.internals()->await(0, nullptr, {"INFO", "server"});
  return info.ok() && contains(detail::redis::text_of(**info),
                               "tcp_port:" + std::to_string(server.port()) + "\r");
}

void await_subscribers(const RedisServer& server, const std::string& count) {
  eventually(
      [&] {
        const std::string channel = server.cli({"PUBSUB", "CHANNELS", "seckill:*"});
        const std::string name = channel.substr(0, channel.find('\n'));
        return server.cli({"PUBSUB", "NUMSUB", name}) == name + "\n" + count + "\n";
      },
      count + " subscribers");
}

TEST_CASE("a sale under load survives a Sentinel failover, with every unit sold once", "[.slow]") {
  const bool killed = GENERATE(false, true);
  CAPTURE(killed);
  constexpr int stock = 3000;
  WatchedRedis redis;
  const auto store = std::make_shared<MemoryStore>();
  const auto first = open_on_redis(store, redis.url(), {.id = "s", .stock = stock});
  const auto second = open_on_redis(store, redis.url(), {.id = "s", .stock = stock});

  // Buyers come slowly until the failover is over, so that it finds some at every step.
  std::atomic<int> next = 0;
  std::atomic<int> winners = 0;
  {
    std::vector<std::jthread> crowd;
    for (Sale* sale : {first.get(), second.get(), first.get(), second.get()}) {
      crowd.emplace_back([&, sale](const std::stop_token& stop) {
        while (!stop.stop_requested() && next < stock - 500) {
          const int buyer = next++;
          winners += count_winners(*sale, buyer, buyer + 1);
          std::this_thread::sleep_for(10ms);
        }
      });
    }
    eventually([&] { return winners >= 100; }, "the sale to start");
    if (killed) {
      redis.kill_master();
    } else {
      redis.fail_over();
    }
    await_subscribers(redis.replica, "2");
    const int so_far = winners;
    eventually([&] { return winners >= so_far + 100 || next >= stock - 500; }, "more winners");
  }
  const int early = next;
  CHECK(winners == early);
  must(second->drain(60s));
  CHECK(placed_at_rest(*first) == early);

  const int middle = (early + stock) / 2;
  CHECK(count_winners(*first, early, middle) + count_winners(*second, middle, stock + 100) ==
        stock - early);
  CHECK(placed_at_rest(*first) == stock);
  std::multiset<int> placed;
  for (const Change& change : must(store->changes("s", 0, 100'000))) {
    if (!change.has_order()) continue;
    REQUIRE(change.order.state == OrderState::placed);
    placed.insert(std::stoi(change.order.buyer));
  }
  CHECK(std::ssize(placed) == stock);
  for (int buyer = 0; buyer < stock; ++buyer) REQUIRE(placed.count(buyer) == 1);
}

TEST_CASE("sales, limiters and news leave a deposed master that is still up") {
  const WatchedRedis redis;
  for (const RedisServer* server : {&redis.master, &redis.replica})
    add_documented_user(*server, "shop");
  const std::string url = redis.url("shop:PASSWORD@") + "/2";
  const auto store = std::make_shared<MemoryStore>();
  const auto client = must(RedisClient::connect(url, patient));
  const auto limiter =
      must(RedisLimiter<TokenBucket>::create(client, "b", {.tokens = 1, .per = 1h, .burst = 5}));
  // Only the service writes, and only news tells it to.
  const auto service = open_on_redis(store, url, {.id = "s", .stock = 5});
  const auto seller =
      must(Sale::open(store, {.id = "s",
                              .stock = 5,
                              .workers = std::make_shared<Workers>(0),
                              .reservations = std::make_shared<RedisReservations>(client)}));
  CHECK(limiter->try_acquire(2).remaining() == 3);
  const std::string keys = redis.master.cli({"-n", "2", "DBSIZE"});
  eventually([&] { return redis.replica.cli({"-n", "2", "DBSIZE"}) == keys; }, "a copy");

  redis.fail_over();
  await_subscribers(redis.replica, "2");
  await_subscribers(redis.master, "0");
  const long long scripts = redis.master.calls_of("evalsha");
  CHECK(limiter->try_acquire(2).remaining() == 1);
  CHECK(count_winners(*seller, 0, 10) == 5);
  eventually([&] { return must(store->tally("s")).placed == 5; }, "the orders to be stored");
  CHECK(redis.master.calls_of("evalsha") == scripts);
  CHECK(contains(redis.master.cli({"ROLE"}), "master"));
}

TEST_CASE("the latest failover counts, and only a majority of sentinels can undo it") {
  const RedisServer deposed;
  const RedisServer master;
  const RedisServer stale(deposed, "sentinel config-epoch shop 1");
  RedisServer informed(master, "sentinel config-epoch shop 2");
  RedisServer afresh(deposed, "");
  afresh.kill();
  const auto client =
      must(RedisClient::connect("redis+sentinel://" + afresh.address() + "," + stale.address() +
                                    "," + informed.address() + "/shop",
                                patient));
  CHECK(talks_to(*client, master));

  informed.kill();
  std::this_thread::sleep_for(500ms);  // Several rounds of questions, which must change nothing.
  CHECK(talks_to(*client, master));

  afresh.start();
  eventually([&] { return talks_to(*client, deposed); }, "the majority's master");
}

TEST_CASE("a sale goes on while its sentinel is hung or gone") {
  const RedisServer master;
  RedisServer sentinel(master, "");
  const auto sale =
      open_on_redis("redis+sentinel://" + sentinel.address() + "/shop", {.id = "s", .stock = 5});
  sentinel.signal(SIGSTOP);
  CHECK(count_buys(*sale, 0, 3) == 3);
  sentinel.kill();
  CHECK(count_buys(*sale, 3, 10) == 2);
  CHECK(placed_at_rest(*sale) == 5);
}

TEST_CASE("sentinels have their own login, and each refusal names its cause") {
  const RedisServer master({"--requirepass", "data-secret"});
  const RedisServer sentinel(master, "sentinel auth-pass shop data-secret");
  add_documented_user(sentinel, "finder");
  sentinel.cli({"ACL", "SETUSER", "default", "resetpass", ">watch-secret"});
  RedisServer dead;
  dead.kill();
  const auto connect = [&](const std::string& password, const std::string& rest) {
    absl::Status status = RedisClient::connect("redis+sentinel://:" + password + "@" +
                                                   dead.address() + "," + sentinel.address() + rest,
                                               patient)
                              .status();
    CHECK_FALSE(fails_with(status, "secret"));
    return status;
  };
  const std::string at_sentinel = "Redis Sentinel at " + sentinel.address() + ": ";
  must(connect("data-secret", "/shop?sentinel_password=watch-secret"));
  must(connect("data-secret", "/shop?sentinel_username=finder&sentinel_password=PASSWORD"));
  CHECK(fails_with(connect("data-secret", "/shop"), at_sentinel + "NOAUTH"));
  CHECK(fails_with(connect("data-secret", "/shop?sentinel_password=bad-secret"),
                   at_sentinel + "it did not accept"));
  CHECK(fails_with(connect("data-secret", "/other?sentinel_password=watch-secret"),
                   at_sentinel + "ERR No such master"));
  CHECK(fails_with(connect("bad-secret", "/shop?sentinel_password=watch-secret"),
                   "Redis at " + master.address() + ": it did not accept"));
  CHECK(absl::IsUnavailable(
      RedisClient::connect("redis+sentinel://" + dead.address() + "/shop", patient).status()));
}

TEST_CASE("a replica is not used, though a sentinel takes it for the master") {
  const RedisServer master;
  const RedisServer replica({"--replicaof", "127.0.0.1", std::to_string(master.port())});
  const RedisServer sentinel(replica, "");
  CHECK(
      fails_with(RedisClient::connect("redis+sentinel://" + sentinel.address() + "/shop", patient),
                 "not a master"));
}

}  // namespace
}  // namespace seckill::test::watched
