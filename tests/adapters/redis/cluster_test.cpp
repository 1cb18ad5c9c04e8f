// Redis Cluster: slots, redirections and failover.

#include <algorithm>
#include <atomic>
#include <csignal>
#include <future>
#include <iterator>
#include <random>
#include <set>
#include <sstream>
#include <string>
#include <vector>

#include "adapters/redis/faults.hpp"
#include "seckill/core/detail/percent.hpp"
#include "support/catch.hpp"
#include "support/threads.hpp"

namespace seckill::test {
namespace {

std::vector<std::string> words_of(const std::string& text) {
  std::istringstream stream(text);
  return {std::istream_iterator<std::string>(stream), {}};
}

TEST_CASE("slot_of agrees with CLUSTER KEYSLOT") {
  const auto client = must(RedisClient::connect(shared_cluster().url(), patient));
  std::mt19937 random(6);
  for (std::size_t size = 1; size <= 300; ++size) {
    std::string tag(size, ' ');
    for (char& byte : tag) byte = static_cast<char>(random());
    std::ranges::replace(tag, '}', '\0');
    const auto slot =
        must(client->internals()->await(0, nullptr, {"CLUSTER", "KEYSLOT", "a{" + tag + "}b"}));
    REQUIRE(std::cmp_equal(slot->integer, detail::redis::slot_of(tag)));
  }
}

TEST_CASE("a sale has one slot and keys of its own, whatever its id") {
  using namespace std::string_literals;
  RedisCluster& cluster = shared_cluster();
  for (const std::string& id : {"{}"s, "}"s, "{"s, "%7B"s, "a}b{c"s, "{a}{b}"s, "a\0b"s, "a\0c"s,
                                "a b\r\n"s, "秒杀"s, std::string(255, '\xff')}) {
    CAPTURE(id);
    const auto sale = open_on_redis(cluster.url(), {.id = id, .stock = 3});
    CHECK(count_winners(*sale, 0, 5) == 3);
    CHECK(placed_at_rest(*sale) == 3);
    const std::string tag = detail::percent_encoded(id);
    CHECK(cluster.master_of(tag).cli({"CLUSTER", "COUNTKEYSINSLOT",
                                      std::to_string(detail::redis::slot_of(tag))}) == "6\n");
  }
}

// Each size has 100 pairs, one to a buyer. Each buyer tries four sizes at once, on both replicas.
TEST_CASE("5,000 buyers over 12 sizes on two replicas of a cluster get exactly 1,200 pairs") {
  const std::string url = shared_cluster().url();
  const auto store = std::make_shared<MemoryStore>();
  SaleOptions options{.id = "sneakers"};
  for (int size = 36; size < 48; ++size) options.items.push_back({std::to_string(size), 100});
  const auto first = open_on_redis(store, url, options);
  const auto second = open_on_redis(store, url, options);

  std::atomic<int> queued = 0;
  race(2, [&](int replica) {
    detail::InFlight calls;
    for (int buyer = 0; buyer < 5000; ++buyer) {
      for (const int choice : {replica, replica + 2}) {
        const std::string size = std::to_string(36 + (buyer + 5 * choice) % 12);
        const Line line{size};
        calls.enter();
        (replica == 0 ? first : second)
            ->buy_async({.buyer = std::to_string(buyer), .key = size, .lines = {&line, 1}},
                        [&](Reply reply) {
                          if (reply.outcome == Outcome::queued) ++queued;
                          calls.leave();
                        });
      }
      if (buyer % 50 == 49) calls.wait_for_none();
    }
  });
  CHECK(queued == 1200);
  CHECK(placed_at_rest(*first) == 1200);
  std::set<std::string> winners;
  for (const Change& change : must(store->changes(options.id, 0, 10'000))) {
    if (!change.has_order()) continue;
    REQUIRE(change.order.state == OrderState::placed);
    winners.insert(change.order.buyer);
  }
  CHECK(winners.size() == 1200);
  for (const ItemAudit& item : must(second->audit()).items) CHECK(item.placed == 100);
}

TEST_CASE("an idle instance hears of work from any node of a cluster") {
  const auto store = std::make_shared<MemoryStore>();
  const auto client = must(RedisClient::connect(shared_cluster().url(), patient));
  for (const char* id : {"hear-a", "hear-b", "hear-c", "hear-d", "hear-e", "hear-f"}) {
    const auto seller =
        open_on_redis(store, shared_cluster().url(),
                      {.id = id, .stock = 1, .workers = std::make_shared<Workers>(0)});
    const auto service = must(Sale::open(
        store,
        {.id = id, .stock = 1, .reservations = std::make_shared<RedisReservations>(client)}));
    REQUIRE(buy(*seller, 0) == Outcome::queued);
    eventually([&] { return must(store->tally(id)).placed == 1; }, "the order to be stored");
  }
}

TEST_CASE("a sale follows its slot to another master") {
  RedisCluster& cluster = shared_cluster();
  const auto store = std::make_shared<MemoryStore>();
  const auto sale = open_on_redis(store, cluster.url(), {.id = "a", .stock = 100});
  const auto impatient =
      open_on_redis(store, cluster.url(), {.id = "a", .stock = 100}, {.timeout = 2s});
  const std::string slot = std::to_string(detail::redis::slot_of("a"));
  const RedisServer& from = cluster.master_of("a");
  const RedisServer& to = cluster.master_of("b");
  REQUIRE(&from != &to);
  const auto id_of = [](const RedisServer& node) {
    return words_of(node.cli({"CLUSTER", "MYID"})).at(0);
  };
  const auto migrate = [&](const std::string& key) {
    REQUIRE(from.cli({"MIGRATE", "127.0.0.1", std::to_string(to.port()), key, "0", "30000"}) ==
            "OK\n");
  };
  const auto has_said = [&](const std::string& code) {
    return contains(from.cli({"INFO", "errorstats"}), "errorstat_" + code + ":");
  };

  to.cli({"SCRIPT", "FLUSH"});
  to.cli({"CLUSTER", "SETSLOT", slot, "IMPORTING", id_of(from)});
  from.cli({"CLUSTER", "SETSLOT", slot, "MIGRATING", id_of(to)});
  CHECK(count_winners(*sale, 0, 25) == 25);

  // With the keys on both sides, neither can run a script. Buyers wait for half their timeout.
  const auto keys = words_of(from.cli({"CLUSTER", "GETKEYSINSLOT", slot, "10"}));
  REQUIRE(keys.size() == 6);
  migrate(keys[0]);
  auto waiting = std::async(std::launch::async, [&] { return buy(*sale, 25); });
  const Reply refused = impatient->buy({.buyer = "26"});
  CHECK(refused.outcome == Outcome::unavailable);
  CHECK(contains(refused.reason, "moving"));
  CHECK(waiting.wait_for(0s) == std::future_status::timeout);

  for (std::size_t i = 1; i < keys.size(); ++i) migrate(keys[i]);
  CHECK(waiting.get() == Outcome::queued);
  from.cli({"CONFIG", "RESETSTAT"});
  CHECK(count_buys(*sale, 26, 50) == 24);
  CHECK(has_said("ASK"));

  for (const RedisServer* node : {&to, &from}) {
    node->cli({"CLUSTER", "SETSLOT", slot, "NODE", id_of(to)});
  }
  CHECK(count_winners(*sale, 50, 150) == 50);
  CHECK(has_said("MOVED"));
  CHECK(placed_at_rest(*sale) == 100);
}

TEST_CASE("a sale outlives its master, which was its only seed") {
  RedisCluster cluster;
  RedisServer& master = cluster.master_of("s");
  const auto sale = open_on_redis(master.url(), {.id = "s", .stock = 100}, {.timeout = 2s});
  CHECK(count_winners(*sale, 0, 50) == 50);
  CHECK(placed_at_rest(*sale) == 50);

  // A hung master keeps its connections open, so only timeouts tell.
  master.signal(SIGSTOP);
  CHECK(count_winners(*sale, 50, 150) == 50);
  CHECK(insist(*sale, 0) == Outcome::duplicate);
  CHECK(placed_at_rest(*sale) == 100);

  master.kill();
  const std::string dead_seed_first = master.url() + "," + cluster.master_of("s").address();
  const auto next = open_on_redis(dead_seed_first, {.id = "{s}", .stock = 5});
  CHECK(count_winners(*next, 0, 10) == 5);
}

}  // namespace
}  // namespace seckill::test
