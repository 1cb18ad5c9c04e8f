// What a sale costs Redis must follow the batch: not a buyer's history, the catalogue or the number
// of sales. These count commands and bytes, not time.

#include <thread>

#include "adapters/redis/faults.hpp"
#include "adapters/redis/one_node.hpp"
#include "support/catch.hpp"

namespace seckill::test::one_node {
namespace {

// The commands that the server runs meanwhile, in scripts too.
long long commands_for(const auto& act) {
  const long long before = server().figure("total_commands_processed:");
  act();
  return server().figure("total_commands_processed:") - before;
}

TEST_CASE("a buyer's click costs the same with 1,000 orders as with two") {
  Shop shop(in_redis());
  const auto sale = shop.open({.stock = 2000, .max_per_buyer = 2000});
  const auto click = [&](int key) { return sale->buy({"ann", std::to_string(key)}).outcome; };
  const auto look_ups = [&](int key, Outcome expected) {
    const long long before = server().calls_of("hget");
    REQUIRE(click(key) == expected);
    return server().calls_of("hget") - before;
  };
  REQUIRE(click(0) == Outcome::queued);
  const long long to_win = look_ups(1, Outcome::queued);
  const long long to_repeat = look_ups(1, Outcome::duplicate);
  for (int key = 2; key < 999; ++key) REQUIRE(click(key) == Outcome::queued);
  CHECK(look_ups(999, Outcome::queued) == to_win);
  CHECK(look_ups(999, Outcome::duplicate) == to_repeat);
  CHECK(click(1000) == Outcome::quota_exceeded);
  for (const std::string& value : command({"HVALS", key(shop.id, "orders")})) {
    REQUIRE(value.size() < 64);
  }
}

TEST_CASE("large payloads lie in small entries, which a poll or a repeat never reads") {
  Shop shop(in_redis());
  const auto sale = shop.open({.stock = 1000});
  const std::string payload(max_payload_bytes, 'x');
  REQUIRE(rush(*sale, 0, 500, {.payload = payload}) == 500);
  for (const std::string& value : command({"XRANGE", key(shop.id, "queue"), "-", "+"})) {
    REQUIRE(value.size() < 70'000);
  }
  const long long reads = server().calls_of("xrange");
  CHECK(must(sale->order_state({"250"})) == OrderState::queued);
  CHECK(sale->buy({.buyer = "250", .payload = payload}).outcome == Outcome::duplicate);
  CHECK(server().calls_of("xrange") == reads);
}

TEST_CASE("after a restock from 100 to 100,000, under 1 loser in 500 reaches Redis") {
  const auto redis = reservations();
  const auto sale =
      must(Sale::open(std::make_shared<MemoryStore>(), {.id = "restocked",
                                                        .stock = 100,
                                                        .max_backlog = 100'000,
                                                        .workers = std::make_shared<Workers>(0),
                                                        .reservations = redis}));
  REQUIRE(rush(*sale, 0, 200) == 100);
  must(sale->add_stock(99'900, "more"));
  REQUIRE(rush(*sale, 100, 100'000) == 99'900);

  // On a busy machine a lease can lapse, so each gets until one who is surely refused has been.
  int control = 100'000;
  eventually([&] { return redis->screen({std::to_string(++control)}).has_value(); });
  const auto is_screened = [&](int buyer) {
    for (int attempt = 0; attempt < 3; ++attempt) {
      if (redis->screen({std::to_string(buyer)})) return true;
      eventually([&] { return redis->screen({std::to_string(control)}).has_value(); });
    }
    return false;
  };
  int passed = 0;
  for (int buyer = 200'000; buyer < 250'000; ++buyer) passed += is_screened(buyer) ? 0 : 1;
  CHECK(passed < 100);
  for (int buyer = 0; buyer < 100'000; buyer += 97) REQUIRE_FALSE(is_screened(buyer));
  redis->close("the test is over");
  must(redis->erase());
}

TEST_CASE("buyers of a sold-out item or pool are refused from memory while the rest sells") {
  const bool pooled = GENERATE(false, true);
  Replicas shop({.items = {{"rare", pooled ? 100 : 3, "hall"}, {"plain", 1000}},
                 .pools = {{"hall", pooled ? 3 : 100}}});
  const std::vector<Line> rare{{"rare"}};
  const std::vector<Line> plain{{"plain"}};
  REQUIRE(rush(*shop.a, 0, 3, {.lines = rare}) == 3);
  const long long before = scripts_run();
  for (int turn = 0; turn < 20; ++turn) {
    REQUIRE(rush(*shop.a, 100 + turn, 101 + turn, {.lines = plain}) == 1);
    for (int buyer = 1000; buyer < 1500; ++buyer) {
      const Reply reply = shop.b->buy({.buyer = std::to_string(buyer), .lines = rare});
      REQUIRE(reply.outcome == Outcome::sold_out);
      REQUIRE(reply.item == (pooled ? "hall" : "rare"));
    }
    REQUIRE(shop.b->buy({.buyer = "2", .lines = rare}).outcome == Outcome::duplicate);
  }
  CHECK(scripts_run() - before < 500);
}

TEST_CASE("buyers of an item outside its hours are refused from memory while the rest sells") {
  const bool closed = GENERATE(false, true);
  Replicas shop({.items = {{"deal", 100}, {"plain", 1000}}});
  const std::vector<Line> deal{{"deal"}};
  const std::vector<Line> plain{{"plain"}};
  REQUIRE(rush(*shop.a, 0, 3, {.lines = deal}) == 3);
  must(shop.a->amend(closed ? Amendment{.closes_at = WallTime(), .item = "deal"}
                            : Amendment{.opens_at = WallTime::max() - 1h, .item = "deal"}));
  const long long before = scripts_run();
  for (int turn = 0; turn < 20; ++turn) {
    REQUIRE(rush(*shop.a, 100 + turn, 101 + turn, {.lines = plain}) == 1);
    for (int buyer = 1000; buyer < 1500; ++buyer) {
      const Reply reply = shop.b->buy({.buyer = std::to_string(buyer), .lines = deal});
      REQUIRE((reply.outcome == (closed ? Outcome::closed : Outcome::not_open) &&
               reply.item == "deal"));
    }
    REQUIRE(shop.b->buy({.buyer = "2", .lines = deal}).outcome == Outcome::duplicate);
  }
  CHECK(scripts_run() - before < 500);

  // The other replica sells it as soon as its lease has ended.
  must(shop.a->amend({.opens_at = WallTime::min(), .closes_at = WallTime::max(), .item = "deal"}));
  eventually(
      [&] { return shop.b->buy({.buyer = "late", .lines = deal}).outcome == Outcome::queued; });
}

TEST_CASE("an item that sells out under a running lease still knows its winner everywhere") {
  Replicas shop({.items = {{"gone", 1}, {"last", 1}}});
  const std::vector<Line> gone{{"gone"}};
  const std::vector<Line> last{{"last"}};
  REQUIRE(rush(*shop.a, 0, 1, {.lines = gone}) == 1);
  for (int buyer = 10; buyer < 20; ++buyer)
    REQUIRE(rush(*shop.b, buyer, buyer + 1, {.lines = gone}) == 0);
  REQUIRE(shop.a->buy({.buyer = "ann", .lines = last}).outcome == Outcome::queued);
  REQUIRE(shop.b->buy({.buyer = "bob", .lines = last}).outcome == Outcome::sold_out);
  CHECK(shop.b->buy({.buyer = "ann", .lines = last}).outcome == Outcome::duplicate);
}

TEST_CASE("a purchase among 5,000 items reads one, and a new replica learns them all") {
  SaleOptions options;
  for (int item = 0; item < 5000; ++item) options.items.push_back({std::to_string(item), item + 1});
  Replicas shop(options);
  CHECK(shop.b->available("4999") == 5000);
  const std::vector<Line> one{{"77"}};
  CHECK(commands_for([&] { REQUIRE(rush(*shop.a, 0, 1, {.lines = one}) == 1); }) < 20);
  CHECK(commands_for([&] { settle(*shop.b); }) < 200);
  CHECK(shop.b->available("77") == 77);
}

TEST_CASE("idle sales run no script, and their client still hears of each one's work") {
  const auto store = std::make_shared<MemoryStore>();
  const auto shared = client();
  std::vector<std::unique_ptr<Sale>> sales;
  sales.reserve(100);
  for (int sale = 0; sale < 100; ++sale) {
    sales.push_back(
        must(Sale::open(store, {.id = "idle" + std::to_string(sale),
                                .stock = 5,
                                .pay_within = 1h,
                                .reservations = std::make_shared<RedisReservations>(shared)})));
  }
  eventually([] {
    const long long before = scripts_run();
    std::this_thread::sleep_for(600ms);
    return scripts_run() == before;
  });
  // It never stores an order itself.
  const auto seller = open_on_redis(
      store, server().url(),
      {.id = "idle7", .stock = 5, .workers = std::make_shared<Workers>(0), .pay_within = 1h});
  for (int buyer = 0; buyer < 3; ++buyer) {
    if (buyer == 2) command({"CLIENT", "KILL", "TYPE", "pubsub"});
    REQUIRE(buy(*seller, buyer) == Outcome::queued);
    eventually([&] { return must(store->tally("idle7")).placed == buyer + 1; }, "the order");
  }
}

}  // namespace
}  // namespace seckill::test::one_node
