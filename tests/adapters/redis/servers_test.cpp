// Servers with unusual settings, and stand-ins for the services that cannot run here.

#include <memory>
#include <string>

#include "adapters/redis/faults.hpp"
#include "adapters/redis/key_monitor.hpp"
#include "seckill/adapters/redis/detail/client.hpp"
#include "seckill/openssl.hpp"
#include "support/catch.hpp"

namespace seckill::test::servers {
namespace {

constexpr TokenBucketOptions five_an_hour{.tokens = 5, .per = 1h, .burst = 5};

absl::Status try_sale(const std::shared_ptr<RedisClient>& client) {
  return Sale::open(
             std::make_shared<MemoryStore>(),
             {.id = "s", .stock = 5, .reservations = std::make_shared<RedisReservations>(client)})
      .status();
}

// A seller that stores nothing, and a service that stores its orders only if it is notified.
struct SellerAndService {
  SellerAndService(const std::shared_ptr<RedisClient>& client, const std::string& url,
                   std::string sale_id)
      : id(std::move(sale_id)),
        seller(open_on_redis(store, url,
                             {.id = id, .stock = 5, .workers = std::make_shared<Workers>(0)})),
        service(must(Sale::open(
            store,
            {.id = id, .stock = 5, .reservations = std::make_shared<RedisReservations>(client)}))) {
    must(service->drain(60s));
  }

  void sell_one() {
    REQUIRE(buy(*seller, sold++) == Outcome::queued);
    eventually([&] { return must(store->tally(id)).placed == sold; }, "the order to be stored");
  }

  std::string id;
  std::shared_ptr<MemoryStore> store = std::make_shared<MemoryStore>();
  std::unique_ptr<Sale> seller;
  std::unique_ptr<Sale> service;
  int sold = 0;
};

// ElastiCache Serverless does the same behind one address.
TEST_CASE("sales work where a message stays within its channel's slot", "[.slow]") {
  RedisCluster cluster({"--rename-command", "PUBLISH", "", "--rename-command", "SPUBLISH",
                        "PUBLISH", "--rename-command", "SUBSCRIBE", "", "--rename-command",
                        "SSUBSCRIBE", "SUBSCRIBE", "--cluster-node-timeout", "60000"});
  const auto client = must(RedisClient::connect(cluster.url(), patient));
  SellerAndService a(client, cluster.url(), "a");
  SellerAndService b(client, cluster.url(), "b");
  const RedisServer& from = cluster.master_of("a");
  const RedisServer& to = cluster.master_of("b");
  REQUIRE(&from != &to);
  a.sell_one();
  b.sell_one();

  // The slot moves without its keys, which costs only a rebuild. The subscription must follow it.
  must(a.seller->drain(60s));
  from.cli({"FLUSHALL"});
  const std::string heir = to.cli({"CLUSTER", "MYID"}).substr(0, 40);
  const std::string slot = std::to_string(detail::redis::slot_of("a"));
  to.cli({"CLUSTER", "SETSLOT", slot, "IMPORTING", from.cli({"CLUSTER", "MYID"}).substr(0, 40)});
  for (const RedisServer* node : {&to, &from})
    node->cli({"CLUSTER", "SETSLOT", slot, "NODE", heir});
  eventually([&] { return contains(to.cli({"PUBSUB", "SHARDCHANNELS"}), "{a}"); }, "a subscriber");
  must(a.seller->drain(60s));
  a.sell_one();
}

TEST_CASE("every script declares every key that it uses") {
  const RedisServer server;
  KeyMonitor monitor(server);
  const auto client = must(RedisClient::connect(server.url(), patient));
  const auto sale = must(Sale::open(
      std::make_shared<MemoryStore>(),
      {.id = "s", .stock = 5, .reservations = std::make_shared<RedisReservations>(client)}));
  CHECK(count_buys(*sale, 0, 3) == 3);
  must(sale->cancel({"0"}));
  server.cli({"FLUSHALL"});
  CHECK(count_winners(*sale, 3, 10) == 3);
  must(sale->erase(60s));

  const auto use = [](const auto& limiter, auto options) {
    CHECK(limiter->try_acquire("k", 2));
    options.per = 2h;
    must(limiter->set_rate(options));
    CHECK(limiter->try_acquire("k"));
    must(limiter->set_rate("k", options));
    must(limiter->put_back("k"));
    must(limiter->clear_rate("k"));
    must(limiter->reset("k"));
  };
  const SlidingWindowOptions window{.limit = 5, .per = 1h};
  use(must(RedisKeyed<TokenBucket>::create(client, "b", five_an_hour)), five_an_hour);
  use(must(RedisKeyed<SlidingWindow>::create(client, "w", window)), window);
  const auto room = must(WaitingRoom::create({.sale = "s",
                                              .keys = {std::string(32, 'k')},
                                              .admit = 1,
                                              .shared = must(RedisRoom::create(client, "room"))}));
  must(room.visit({.buyer = "ann"}));

  CHECK(monitor.undeclared_keys().empty());
  for (const char* key : {"seckill:{s}:buyers", "seckill:bucket1:{b:k}:7200000000",
                          "seckill:window1:{w:k}:rate:3600000000"}) {
    CHECK(monitor.has_used(key));
  }
}

TEST_CASE(
    "a script's number is read whether it comes as an integer or, as from Dragonfly, as text") {
  const RedisServer server;
  const auto client = must(RedisClient::connect(server.url(), patient));
  const std::string script = GENERATE("return 1798900000000000", "return '1798900000000000'");
  const auto reply = must(client->internals()->await(0, nullptr, {"EVAL", script, "0"}));
  CHECK(detail::redis::integer_of(*reply) == 1'798'900'000'000'000);
}

TEST_CASE("a server that would stop a sale is refused when it opens, with advice") {
  const auto [flags, advice, stops_limiters] = GENERATE(table<Process::Command, std::string, bool>({
      {{"--min-replicas-to-write", "1"}, "lower min-replicas-to-write", true},
      {{"--maxmemory", "1"}, "raise maxmemory", false},
      {{"--client-output-buffer-limit", "normal 1mb 0 0"}, "output-buffer-limit 1048576", false},
      {{"--client-output-buffer-limit", "normal 0 1mb 0"}, "output-buffer-limit 1048576", false},
      {{"--client-query-buffer-limit", "1mb"}, "client-query-buffer-limit 1048576", false},
      {{"--proto-max-bulk-len", "1mb"}, "proto-max-bulk-len 1048576", false},
      {{"--maxmemory-clients", "1mb"}, "maxmemory-clients 1048576", false},
      {{"--rename-command", "XAUTOCLAIM", ""}, "needs XAUTOCLAIM", false},
      {{"--rename-command", "EVAL", ""}, "unknown command 'EVAL'", true},
      {{"--user", "default", "on", "nopass", "&*", "~cache:*", "+@all"}, "NOPERM", true},
      {{"--user", "default", "on", "nopass", "&*", "~*", "+@all", "-hset"}, "needs HSET", true},
  }));
  CAPTURE(advice);
  const RedisServer server(flags);
  const auto client = must(RedisClient::connect(server.url(), patient));
  const absl::Status status = try_sale(client);
  CAPTURE(status);
  CHECK(fails_with(status, advice));
  CHECK(fails_with(RedisTokenBucket::create(client, "b", five_an_hour), advice) == stops_limiters);
  CHECK(server.cli({"DBSIZE"}) == "0\n");
}

TEST_CASE("a replica is refused, even if it takes writes") {
  const RedisServer master;
  const std::string read_only = GENERATE("yes", "no");
  const RedisServer replica({"--replicaof", "127.0.0.1", std::to_string(master.port()),
                             "--replica-read-only", read_only});
  const auto client = must(RedisClient::connect(replica.url(), patient));
  CHECK(fails_with(try_sale(client), "connect to the master"));
  if (read_only == "yes") {
    CHECK(fails_with(RedisTokenBucket::create(client, "b", five_an_hour), "connect to the master"));
  }
}

TEST_CASE("a server that cannot save to its disk is refused") {
  const RedisServer server({"--save", "3600 1"});
  const std::string config = server.cli({"CONFIG", "GET", "dir"});
  const std::filesystem::path dir = config.substr(4, config.size() - 5);
  std::filesystem::create_directory(dir / "dump.rdb");
  server.cli({"BGSAVE"});
  eventually([&] { return contains(server.cli({"INFO"}), "rdb_last_bgsave_status:err"); });
  // It refuses even PING, so the client does not get as far as a sale.
  CHECK(fails_with(RedisClient::connect(server.url(), patient), "stop-writes-on-bgsave-error"));
}

TEST_CASE("a Redis that lacks the stream commands is refused by its version") {
  using detail::redis::check_info;
  CHECK(fails_with(check_info("# Server\r\nredis_version:6.0.16\r\n"), "6.0.16 is too old"));
  CHECK(check_info("# Server\r\nredis_version:7.0.15\r\n").ok());
  CHECK(check_info("").ok());
}

TEST_CASE("no buyer notices that the server has closed idle connections") {
  const RedisServer server;
  const auto client = must(RedisClient::connect(server.url(), patient));
  SellerAndService shop(client, server.url(), "s");
  shop.sell_one();
  // What the settings `timeout` and `client-output-buffer-limit pubsub` do, without the wait.
  for (const char* type : {"normal", "pubsub"}) {
    CHECK(server.cli({"CLIENT", "KILL", "TYPE", type}) == "2\n");
    shop.sell_one();
  }
}

}  // namespace
}  // namespace seckill::test::servers
