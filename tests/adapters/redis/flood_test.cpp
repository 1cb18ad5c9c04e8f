// What is refused in a flood. A stopped server makes calls wait, so nothing depends on speed.

#include <array>
#include <atomic>
#include <csignal>
#include <future>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include <absl/hash/hash.h>

#include "adapters/redis/faults.hpp"
#include "seckill/adapters/redis/detail/recent_decisions.hpp"
#include "seckill/testing/reservations_conformance.hpp"
#include "support/catch.hpp"

namespace seckill::test::flood {
namespace {

using detail::redis::RecentDecisions;
using Probe = detail::conformance::ReservationsProbe;

TEST_CASE("a spent limit in Redis refuses from memory, and soon sees a reset elsewhere") {
  const RedisServer server;
  ManualClock clock;
  const auto join = [&] {
    return must(RedisKeyed<TokenBucket>::create(must(RedisClient::connect(server.url(), patient)),
                                                "each", {1, 1h, 1}, clock));
  };
  const auto limit = join();
  REQUIRE(limit->try_acquire("bot"));
  const long long before = server.calls_of("evalsha");
  int granted = 0;
  for (int click = 0; click < 10'000; ++click) granted += limit->try_acquire("bot") ? 1 : 0;
  CHECK(granted == 0);
  CHECK(server.calls_of("evalsha") - before == 1001);
  CHECK(limit->try_acquire("ann"));

  must(join()->reset("bot"));
  const Decision remembered = limit->try_acquire("bot");
  CHECK(remembered.retry_after() == 1h);
  CHECK(remembered.limit() == 1);
  clock.advance(RecentDecisions::memory);
  CHECK(limit->try_acquire("bot"));
}

TEST_CASE("in a flood of peeks, a Redis limiter repeats its last decision for a moment") {
  const RedisServer server;
  ManualClock clock;
  const auto limit = must(RedisTokenBucket::create(
      must(RedisClient::connect(server.url(), patient)), "all", {1, 1h, 1}, clock));
  REQUIRE(limit->peek());
  // One of these goes to Redis to refresh the decision, and 1,000 more as rechecks.
  std::atomic<int> granted = 0;
  server.signal(SIGSTOP);
  for (int peek = 0; peek < 2000; ++peek) {
    limit->peek_async(1, [&](const Decision& decision) { granted += decision ? 1 : 0; });
  }
  CHECK(granted == 999);
  server.signal(SIGCONT);
  eventually([&] { return granted == 2000; });

  // A remembered grant gives no token.
  CHECK(limit->try_acquire());
  CHECK(!limit->try_acquire());
}

// Counts the replies to purchases that are made without waiting.
struct Purchases {
  void make(Sale& sale, const std::string& buyer) {
    calls.enter();
    sale.buy_async({buyer}, [this](const Reply& reply) {
      ++counts.at(static_cast<std::size_t>(reply.outcome));
      calls.leave();
    });
  }
  int count(Outcome outcome) const { return counts.at(static_cast<std::size_t>(outcome)); }

  std::array<std::atomic<int>, outcome_count> counts{};
  detail::InFlight calls;
};

// With this timeout, 262,144 first requests may wait, and 65,536 repeats.
constexpr RedisOptions never_late{.timeout = 10min};

TEST_CASE("repeats that Redis cannot serve hear busy, and keep no first click out") {
  const RedisServer server;
  const auto sale = open_on_redis(server.url(), {.id = "s", .stock = 101}, never_late);
  REQUIRE(buy(*sale, 0) == Outcome::queued);
  Purchases bot;
  Purchases newcomers;
  server.signal(SIGSTOP);
  for (int click = 0; click < 70'000; ++click) bot.make(*sale, "0");
  for (int buyer = 1; buyer <= 100; ++buyer) newcomers.make(*sale, std::to_string(buyer));
  CHECK(newcomers.count(Outcome::busy) == 0);
  server.signal(SIGCONT);
  bot.calls.wait_for_none();
  newcomers.calls.wait_for_none();
  CHECK(newcomers.count(Outcome::queued) == 100);
  CHECK(bot.count(Outcome::busy) > 4000);
  CHECK(bot.count(Outcome::busy) + bot.count(Outcome::duplicate) == 70'000);
}

TEST_CASE("a full backlog is refused from memory, until the store has taken it") {
  const RedisServer server;
  const bool on_payment = GENERATE(false, true);
  SaleOptions options{.id = "s", .stock = 100, .workers = std::make_shared<Workers>(0)};
  options.pay_within = 1h;
  if (on_payment) {
    options.deduct = Deduct::on_payment;
    options.max_unpaid = 1;
  } else {
    options.max_backlog = 1;
  }
  const auto sale = open_on_redis(server.url(), options, never_late);
  REQUIRE(buy(*sale, 0) == Outcome::queued);
  Purchases crowd;
  server.signal(SIGSTOP);
  for (int buyer = 1; buyer < 200'000 && crowd.count(Outcome::busy) == 0; ++buyer) {
    crowd.make(*sale, std::to_string(buyer));
  }
  CHECK(crowd.count(Outcome::busy) == 1);
  server.signal(SIGCONT);
  crowd.calls.wait_for_none();
  CHECK(crowd.count(Outcome::queued) == 0);

  if (on_payment) REQUIRE(must(sale->confirm_payment({"0"}, "p")) == Payment::paid);
  must(sale->drain(60s));
  CHECK(buy(*sale, 1) == Outcome::queued);
}

// Screens one purchase many times, and returns how many passed before the first was refused as
// `busy`. Returns nothing if none was refused.
std::optional<int> passes_before_busy(Probe& probe) {
  for (int passed = 0; passed < 100'000; ++passed) {
    if (const auto refused = probe->screen({"ann"})) {
      REQUIRE(refused->outcome == Outcome::busy);
      return passed;
    }
  }
  return std::nullopt;
}

TEST_CASE("a full backlog lets 1,000 purchases check it, and is full until a tenth is free") {
  const RedisServer server;
  Probe probe(must(RedisReservations::connect(server.url(), never_late)));
  must(probe.open({.stock = 1000}, {.max_backlog = 100}));
  for (int buyer = 0; buyer < 100; ++buyer) {
    REQUIRE(probe.buy(std::to_string(buyer)) == Outcome::queued);
  }
  CHECK(passes_before_busy(probe) >= 1000);
  must(probe.store(probe.pending(9)));
  CHECK(passes_before_busy(probe));
  must(probe.store(probe.pending(1)));
  CHECK(!passes_before_busy(probe));
}

// Returns ids that the queue for Redis can tell apart. It knows a buyer by 32 bits of a hash that
// differs from run to run, and would count the second of two that collide as a repeat.
std::vector<std::string> distinguishable_buyers(std::size_t count) {
  std::vector<std::string> buyers;
  std::set<std::uint32_t> hashes;
  for (int number = 1; buyers.size() < count; ++number) {
    const std::string id = std::to_string(number);
    const auto hash = static_cast<std::uint32_t>(absl::HashOf(std::string_view(id)));
    if (hashes.insert(hash).second) buyers.push_back(id);
  }
  return buyers;
}

TEST_CASE("purchases on their way to Redis count towards the backlog, 256 to a call") {
  const RedisServer server;
  Probe probe(must(RedisReservations::connect(server.url(), never_late)));
  must(probe.open({.stock = 10'000}, {.max_backlog = 5120}));
  std::atomic<int> won = 0;
  const std::vector<std::string> buyers = distinguishable_buyers(5120);
  const auto send = [&](std::size_t buyer) {
    probe->reserve({buyers[buyer - 1]},
                   [&](const Reply& reply) { won += reply.outcome == Outcome::queued ? 1 : 0; });
  };
  server.signal(SIGSTOP);
  for (std::size_t buyer = 1; buyer < 5120; ++buyer) send(buyer);
  CHECK(!passes_before_busy(probe));
  send(5120);
  CHECK(passes_before_busy(probe));
  server.signal(SIGCONT);
  probe->close("the test is over");
  CHECK(won == 5120);
  CHECK(server.calls_of("xadd") >= 20);
}

TEST_CASE("each refusal that a lease allows comes from memory, but never to a winner") {
  using enum Outcome;
  struct Case {
    Settings settings{.max_per_buyer = 3};
    ItemRecord item{.id = "deal", .number = 9, .stock = 5};
    std::int64_t quantity = 1;
    Outcome expected = sold_out;
  };
  const WallTime past(1ns);
  const WallTime future = WallTime::max() - 1h;
  const Case given = GENERATE_COPY(
      Case{.item = {.id = "deal", .number = 9, .stock = 1}},
      Case{.item = {.id = "deal", .number = 9, .stock = 1},
           .quantity = 4,
           .expected = quota_exceeded},
      Case{.settings = {.paused = true}, .expected = not_open},
      Case{.settings = {.opens_at = future}, .expected = not_open},
      Case{.settings = {.closes_at = past}, .expected = closed},
      Case{.item = {.id = "deal", .number = 9, .stock = 5, .opens_at = future},
           .expected = not_open},
      Case{.item = {.id = "deal", .number = 9, .stock = 5, .closes_at = past}, .expected = closed});
  const RedisServer server;
  Probe probe(must(RedisReservations::connect(server.url(), never_late)));
  must(probe.open({.max_per_buyer = 3}));
  must(probe.stock(Case().item));
  const std::vector<Line> one{{"deal"}};
  const Purchase winner{.buyer = "ann", .lines = one};
  REQUIRE(probe.ask(winner).outcome == queued);
  must(probe.stock(given.item));
  must(probe.amend(given.settings));

  const std::vector<Line> cart{{"deal", given.quantity}};
  const Purchase loser{.buyer = "bob", .quantity = given.quantity, .lines = cart};
  std::optional<Reply> refused;
  eventually([&] { return (refused = probe->screen(loser)).has_value(); }, "a lease");
  CHECK(refused->outcome == given.expected);
  CHECK(!probe->screen(winner));

  // Nothing is refused under a lease that could not be renewed.
  server.signal(SIGSTOP);
  eventually([&] { return !probe->screen(loser); }, "the lease to end");
  server.signal(SIGCONT);
}

TEST_CASE("an instance takes 4,096 orders at a time while another works on the sale") {
  const RedisServer server;
  Probe probe(must(RedisReservations::connect(server.url(), never_late)));
  must(probe.open({.stock = 5000}));
  detail::InFlight calls;
  for (int buyer = 0; buyer < 5000; ++buyer) {
    calls.enter();
    probe->reserve({std::to_string(buyer)}, [&](const Reply& /*reply*/) { calls.leave(); });
  }
  calls.wait_for_none();
  REQUIRE(probe.pending().size() == 5000);

  const auto other = must(RedisReservations::connect(server.url(), never_late));
  must(other->attach({.sale = probe.sale()}));
  const Place place = must(other->snapshot()).place;
  eventually([&] {
    must(other->apply({place, place}));  // It changes nothing, but is announced.
    return probe.pending().size() == 4096;
  });
  eventually([&] { return probe.pending().size() == 5000; }, "the other to be forgotten");
}

TEST_CASE("a limiter that Redis cannot keep up with says later, and still takes tokens back") {
  const RedisServer server;
  const auto limit = must(RedisKeyed<TokenBucket>::create(
      must(RedisClient::connect(server.url(), never_late)), "each", {1, 1h, 1}));
  std::atomic<int> refused = 0;
  std::promise<absl::Status> returned;
  server.signal(SIGSTOP);
  for (int click = 0; click < 70'000 && refused == 0; ++click) {
    limit->try_acquire_async("bot", 1, [&](const Decision& decision) {
      const bool is_for_flood = decision.retry_after() == 100ms && decision.limit() == 0;
      if (decision.verdict() == Verdict::later && is_for_flood) ++refused;
    });
  }
  CHECK(refused == 1);
  limit->put_back_async("bot", 1, [&](const absl::Status& status) { returned.set_value(status); });
  server.signal(SIGCONT);
  CHECK(returned.get_future().get().ok());
}

}  // namespace
}  // namespace seckill::test::flood
