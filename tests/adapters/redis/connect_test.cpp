// URLs, logins, and servers that are unfit for a sale.

#include <string>
#include <vector>

#include "adapters/redis/faults.hpp"
#include "support/catch.hpp"

namespace seckill::test {
namespace {

absl::Status connecting(const std::string& url) {
  return RedisReservations::connect(url, patient).status();
}

TEST_CASE("a Redis URL carries user, password and database") {
  const RedisServer server;
  add_documented_user(server, "shop");
  server.cli({"ACL", "SETUSER", "shop", ">p@ss:w/rd"});
  const std::string password = GENERATE("p@ss:w/rd", "p%40ss%3Aw%2Frd");
  const auto sale = open_on_redis("redis://shop:" + password + "@" + server.address() + "/3",
                                  {.id = "s", .stock = 5});
  CHECK(count_buys(*sale, 0, 10) == 5);
  CHECK(contains(server.cli({"CLIENT", "LIST"}), "user=shop"));
  CHECK(server.cli({"-n", "3", "DBSIZE"}) == "6\n");
  CHECK(server.cli({"DBSIZE"}) == "0\n");
}

TEST_CASE("Redis URLs connect as they are pasted") {
  const RedisServer server({"--requirepass", "pw"});
  const std::string at = server.address();
  for (const std::string& url :
       {"redis://:pw@" + at + "/2\n", " \"REDIS://default:pw@" + at + "/2\"\r\n",
        "valkey://pw@" + at + "?db=2", "redis://" + at + "/?password=pw&database=2&ssl=False",
        "redis://default@" + at + "/2?password=pw",
        "redis://:pw@" + at + "/2?family=0&protocol=3&clientName=a@b&socket_timeout=5"}) {
    CAPTURE(url);
    const auto client = must(RedisClient::connect(url, patient));
    const auto about = must(client->internals()->await(0, nullptr, {"CLIENT", "INFO"}));
    CHECK(contains(detail::redis::text_of(*about), " db=2 "));
  }
}

TEST_CASE("a Redis URL asks for TLS and Sentinel in other clients' words too") {
  using detail::redis::Address;
  for (const char* url : {"rediss://h?ca=a&cert=b&key=c&server_name=n",
                          "valkeys://h?cacert=a&cert=b&key=c&sni=n&skip_verify=false",
                          "redis://h?ssl=True&ssl_ca_certs=a&ssl_certfile=b&ssl_keyfile=c&"
                          "servername=n&ssl_cert_reqs=CERT_REQUIRED"}) {
    CAPTURE(url);
    const auto tls = must(Address::parse(url)).access.tls.value();
    CHECK(tls.ca + tls.cert + tls.key + tls.server_name == "abcn");
  }
  for (const char* url :
       {"rediss+sentinel://:pw@a,b:1/shop/2?sentinel_password=s@s",
        "rediss-sentinel://pw@a,b:1/2?sentinelMasterId=shop&sentinelPassword=s%40s"}) {
    CAPTURE(url);
    const Address address = must(Address::parse(url));
    CHECK(address.seeds == std::vector<detail::Endpoint>{{"a", 26'379}, {"b", 1}});
    CHECK(address.master_name == "shop");
    CHECK(address.access.database == "2");
    CHECK(address.access.login.password == "pw");
    CHECK(address.sentinel_access().login.password == "s@s");
    CHECK(address.sentinel_access().tls.has_value());
  }
}

TEST_CASE("the manual's Redis user can sell, rebuild and limit") {
  const RedisServer server;
  add_documented_user(server, "shop");
  const auto client =
      must(RedisClient::connect("redis://shop:PASSWORD@" + server.address(), patient));
  const auto store = std::make_shared<MemoryStore>();
  const auto sale = must(Sale::open(
      store, {.id = "s", .stock = 5, .reservations = std::make_shared<RedisReservations>(client)}));
  CHECK(count_buys(*sale, 0, 3) == 3);
  CHECK(placed_at_rest(*sale) == 3);
  server.cli({"FLUSHALL"});
  CHECK(count_winners(*sale, 0, 10) == 5);
  CHECK(placed_at_rest(*sale) == 5);

  const auto spend = [](const auto& limiter) {
    CHECK(limiter->try_acquire(2).remaining() == 1);
    must(limiter->put_back(1));
    must(limiter->reset());
  };
  spend(must(RedisLimiter<TokenBucket>::create(client, "b", {.tokens = 1, .per = 1h, .burst = 3})));
  spend(must(RedisLimiter<SlidingWindow>::create(client, "w", {.limit = 3, .per = 1h})));
  CHECK_FALSE(contains(server.cli({"ACL", "LOG"}), "lua"));
}

TEST_CASE("a missing Redis right is named when a sale opens, in Redis's words") {
  const RedisServer server;
  const auto [rule, named, words] = GENERATE(table<std::string, std::string, std::string>(
      {{"-time", "needs TIME", "run"},
       {"-xautoclaim", "needs XAUTOCLAIM", "run"},
       {"-publish", "needs PUBLISH", "run"},
       {"resetchannels", "needs SUBSCRIBE", "NOPERM"}}));
  server.cli({"ACL", "SETUSER", "shop", "on", ">pw", "~*", "&*", "+@all", rule});
  const auto sale = Sale::open(std::make_shared<MemoryStore>(),
                               {.id = "s",
                                .stock = 5,
                                .reservations = must(RedisReservations::connect(
                                    "redis://shop:pw@" + server.address(), patient))});
  CAPTURE(sale.status().ToString());
  CHECK(fails_with(sale, named));
  CHECK(fails_with(sale, words));
  CHECK(server.cli({"DBSIZE"}) == "0\n");
}

TEST_CASE("a Redis right that goes in mid-sale reaches on_error, and leaves nothing half done") {
  const RedisServer server;
  std::atomic<bool> told = false;
  const auto sale = open_on_redis(
      server.url(),
      {.id = "s", .stock = 5, .on_error = [&](const absl::Status& error) {
         if (fails_with(error, "can't run this command") || fails_with(error, "no permissions")) {
           told = true;
         }
       }});
  server.cli({"ACL", "SETUSER", "default", "-xadd"});
  CHECK(buy(*sale, 0) == Outcome::in_doubt);
  eventually([&] { return told.load(); }, "on_error");
  server.cli({"ACL", "SETUSER", "default", "+xadd"});
  CHECK(insist(*sale, 0) == Outcome::queued);
  CHECK(count_winners(*sale, 0, 10) == 5);
  CHECK(placed_at_rest(*sale) == 5);
}

TEST_CASE("a refused Redis login says so, without the password") {
  const RedisServer server({"--requirepass", "open-sesame"});
  const RedisServer without_auth({"--rename-command", "AUTH", ""});
  const std::string at = "@" + server.address();
  CHECK(connecting("redis://:open-sesame" + at).ok());
  CHECK(connecting("redis://open-sesame" + at).ok());
  CHECK(absl::IsUnauthenticated(connecting(server.url())));
  CHECK(fails_with(connecting("redis://:open-sesame" + at + "/99"), "DB index"));

  RedisServer dead;
  dead.kill();
  for (const std::string& rest :
       {":hunter2" + at, "nobody:hunter2" + at, ":hunter2" + at + "," + dead.address(),
        ":hunter2@" + without_auth.address()}) {
    const absl::Status status = connecting("redis://" + rest);
    CAPTURE(rest, status);
    CHECK(absl::IsUnauthenticated(status));
    CHECK_FALSE(fails_with(status, "hunter2"));
  }
  const absl::Status status = connecting("redis://:hunter2@" + dead.address());
  CHECK(absl::IsUnavailable(status));
  CHECK(fails_with(status, dead.address()));
  CHECK_FALSE(fails_with(status, "hunter2"));
}

TEST_CASE("a bad Redis URL is refused with the cause, without the password") {
  for (const auto& [url, cause] :
       {std::pair{":hunter2@host", "scheme"},
        {"http://:hunter2@host", "redis://"},
        {"redis://:hunter2@", "no host"},
        {"redis://user:hunter2", "port"},
        {"redis://:hunter2@host:65536", "port"},
        {"redis://host/hunter2", "database"},
        {"redis://host?secret=hunter2", "unknown option 'secret'"},
        {"redis://host?sentinel_password=hunter2", "'sentinel_password'"},
        {"redis+sentinel://:hunter2@host", "names its master"},
        {"redis+sentinel://host/shop/hunter2", "database"},
        {"rediss://:hunter2@host?ssl=false", "'ssl'"},
        {"redis://:hunter2@host?tls=hunter2", "'tls'"},
        {"rediss://:hunter2@host?ssl_cert_reqs=none", "'ssl_cert_reqs'"},
        {"rediss://host?ssl_check_hostname=false", "'ssl_check_hostname'"},
        {"rediss://host?verifyPeer=CA", "'verifyPeer'"},
        {"rediss://host?skip_verify=true", "'skip_verify'"},
        {"rediss://host?insecure", "'insecure'"},
        {"redis://host?ssl_cert_reqs=required", "rediss://"},
        {"redis://:hunter2@host?ca=file", "rediss://"}}) {
    const absl::Status status = detail::redis::Address::parse(url).status();
    CAPTURE(url, status);
    CHECK(absl::IsInvalidArgument(status));
    CHECK(fails_with(status, cause));
    CHECK_FALSE(fails_with(status, "hunter2"));
  }
}

TEST_CASE("several hosts must be a cluster, and each that fails is named") {
  RedisServer one;
  RedisServer other;
  CHECK(fails_with(connecting(one.url() + "," + other.address()), "not in a Redis Cluster"));
  one.kill();
  other.kill();
  const absl::Status both = connecting(one.url() + "," + other.address());
  CHECK((fails_with(both, one.address()) && fails_with(both, other.address())));
}

TEST_CASE("reservations without a Redis client are refused") {
  const auto none = std::make_shared<RedisReservations>(nullptr);
  CHECK(fails_with(
      Sale::open(std::make_shared<MemoryStore>(), {.id = "s", .stock = 5, .reservations = none}),
      "'client'"));
}

TEST_CASE("rediss:// is never downgraded") {
  const RedisServer plain;
  const auto client = RedisClient::connect("rediss://" + plain.address(), {.timeout = 300ms});
  CHECK(fails_with(client, "TLS"));
  CHECK(absl::IsUnimplemented(client.status()) == !detail::redis::check_tls_support().ok());
  CHECK_FALSE(contains(plain.cli({"INFO", "commandstats"}), "cmdstat_ping"));
}

TEST_CASE("a server that may evict a sale is refused, even if it hides CONFIG") {
  const std::string policy = GENERATE("allkeys-lru", "allkeys-random");
  const RedisServer server({"--maxmemory-policy", policy, "--rename-command", "CONFIG", ""});
  const absl::Status status = connecting(server.url());
  CHECK(absl::IsFailedPrecondition(status));
  CHECK(fails_with(status, "maxmemory-policy " + policy + ", so it may evict"));
}

TEST_CASE("a server that does not answer has not passed the eviction check") {
  RedisServer server;
  const auto client = must(RedisClient::connect(server.url(), patient));
  server.kill();
  CHECK(absl::IsUnavailable(client->internals()->check_settings(0)));
}

TEST_CASE("a managed server that hides a command still sells") {
  const RedisServer server({"--maxmemory-policy", "volatile-lru", "--rename-command",
                            GENERATE("CONFIG", "INFO", "CLUSTER"), ""});
  const auto sale = open_on_redis(server.url(), {.id = "s", .stock = 5});
  CHECK(count_buys(*sale, 0, 10) == 5);
  CHECK(placed_at_rest(*sale) == 5);
}

TEST_CASE("a forked child cannot use a Redis client, and dropping it leaves its parent's alone") {
  const RedisServer server;
  auto client = must(RedisClient::connect(server.url(), patient));
  const auto sell = [&](const std::string& id) {
    const auto sale = must(Sale::open(
        std::make_shared<MemoryStore>(),
        {.id = id, .stock = 5, .reservations = std::make_shared<RedisReservations>(client)}));
    return count_buys(*sale, 0, 10);
  };
  CHECK(sell("before") == 5);
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(20);  // It would wait for threads that it does not have.
    const bool refused = fails_with(client->internals()->check_settings(0), "fork");
    client.reset();
    ::_exit(refused ? 0 : 1);
  }
  int status = -1;
  REQUIRE(::waitpid(child, &status, 0) == child);
  CHECK(status == 0);
  CHECK(sell("after") == 5);
}

}  // namespace
}  // namespace seckill::test
