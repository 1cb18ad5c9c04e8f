// What is refused in a flood. A stopped server makes calls wait, so nothing depends on speed.

#include <array>
#include <atomic>
#include <csignal>
#include <deque>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include "adapters/redis/faults.hpp"
#include "seckill/adapters/redis/detail/queue_bound.hpp"
#include "seckill/adapters/redis/detail/recent_decisions.hpp"
#include "seckill/testing/reservations_conformance.hpp"
#include "support/catch.hpp"

namespace seckill::test::flood {
namespace {

using detail::redis::QueueBound;
using detail::redis::RecentDecisions;
using Probe = detail::conformance::ReservationsProbe;

// Offers one request from each of the callers first…last - 1, and returns how many may wait.
std::size_t let_in(QueueBound& bound, std::uint32_t first, std::uint32_t last, Duration now) {
  std::size_t entered = 0;
  for (std::uint32_t caller = first; caller < last; ++caller) {
    entered += bound.enter(1, caller, false, now) ? 1U : 0U;
  }
  return entered;
}

TEST_CASE("a burst may wait for Redis, and a flood is cut to what Redis serves in a moment") {
  QueueBound bound(1280ms);  // A flood may then wait for 10 ms.
  CHECK(let_in(bound, 1, 50'001, 0s) == 40'960);
  bound.leave({40'960, 0}, 0, 0s, 200ms);
  CHECK(let_in(bound, 100'000, 110'000, 200ms) == 2048);
  CHECK(bound.enter(1, 7, /*essential=*/true, 200ms));

  // Redis slows down, but some requests are always let in.
  bound.leave({2049, 0}, 0, 200ms, 400ms);
  CHECK(let_in(bound, 200'000, 210'000, 400ms) == QueueBound::least);
  bound.leave({QueueBound::least, 0}, 0, 400ms, 500ms);

  CHECK(let_in(bound, 300'000, 310'000, 1500ms) == 10'000);
}

TEST_CASE("a slow reply starts a flood, although nothing was refused") {
  QueueBound bound(1s);
  REQUIRE(let_in(bound, 1, 1001, 0s) == 1000);
  bound.leave({1000, 0}, 0, 0s, 300ms);
  CHECK(let_in(bound, 2000, 4000, 300ms) == QueueBound::least);
}

TEST_CASE("no queue for Redis grows past 262,144, even for essential requests") {
  QueueBound bound(1h);
  CHECK(bound.enter(262'144, 1, /*essential=*/true, 0s));
  CHECK(!bound.enter(1, 2, /*essential=*/true, 0s));
}

TEST_CASE("repeaters have a quarter of the room, and their flood leaves others theirs") {
  QueueBound bound(1s);
  REQUIRE(let_in(bound, 1, 101, 0s) == 100);
  const auto repeats_let_in = [&](Duration now) {
    std::size_t entered = 0;
    while (bound.enter(1, 100, false, now)) ++entered;
    bound.leave({0, entered}, 0, now, now + 15ms);
    return entered;
  };
  CHECK(repeats_let_in(0s) == 8000);
  CHECK(repeats_let_in(15ms) == 1041);  // At 8,000 in 15 ms, 4,166 are served in 1/128 s.
  CHECK(let_in(bound, 1000, 41'000, 30ms) == 32'000 - 100);
}

TEST_CASE("repeaters stay known while a million new callers pass") {
  QueueBound bound(1s);
  REQUIRE(let_in(bound, 1, 201, 0s) == 200);
  for (std::uint32_t next = 1000; next < 1'000'000; next += 10'000) {
    REQUIRE(let_in(bound, next, next + 10'000, 0s) == 10'000);
    REQUIRE(bound.enter(1, 200, false, 0s) == QueueBound::repeat);
    bound.leave({10'000, 1}, 0, 0s, 1ms);
  }
  CHECK(bound.enter(1, 199, false, 0s) == QueueBound::first);  // It has been forgotten.
}

TEST_CASE("with refusals from memory, a limit is reached and Redis sees little more than that") {
  const std::int64_t rate = GENERATE(100, 10'000);
  const Duration round_trip = GENERATE(100us, 5ms);
  ManualClock clock;
  TokenBucket redis({.tokens = rate, .per = 1s, .burst = rate / 10, .initial = 0}, clock);
  RecentDecisions recent(clock);
  std::deque<std::pair<Duration, Decision>> replies;
  std::int64_t asked = 0;
  std::int64_t granted = 0;
  for (; clock.now() < 2s; clock.advance(10us)) {
    for (; !replies.empty() && replies.front().first + round_trip <= clock.now();
         replies.pop_front()) {
      recent.learn(1, false, replies.front().second, replies.front().first);
    }
    std::optional<Decision> answer = recent.recall(1, clock.now());
    if (!answer) {
      answer = replies.emplace_back(clock.now(), redis.try_acquire()).second;
      ++asked;
    }
    granted += *answer ? 1 : 0;
  }
  CHECK(granted <= 2 * rate);
  CHECK(granted >= 2 * rate * 95 / 100);
  CHECK(asked <= 3 * granted + 4000);
}

TEST_CASE("remembered refusals take bounded memory, and make room for later ones") {
  ManualClock clock;
  RecentDecisions recent(clock);
  const Decision refusal = Decision::later(0, 1h, 1h, 1);
  for (std::size_t key = 1; key <= RecentDecisions::capacity + 1; ++key) {
    recent.learn(key, false, refusal, 0s);
  }
  while (!recent.recall(1, 0s)) continue;
  CHECK(recent.recall(RecentDecisions::capacity, 0s));
  CHECK(!recent.recall(RecentDecisions::capacity + 1, 0s));
  recent.learn(RecentDecisions::capacity + 1, false, refusal, 1s);
  CHECK(recent.recall(RecentDecisions::capacity + 1, 1s));
}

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

TEST_CASE("purchases on their way to Redis count towards the backlog, 256 to a call") {
  const RedisServer server;
  Probe probe(must(RedisReservations::connect(server.url(), never_late)));
  must(probe.open({.stock = 10'000}, {.max_backlog = 5120}));
  std::atomic<int> won = 0;
  const auto send = [&](int buyer) {
    probe->reserve({std::to_string(buyer)},
                   [&](const Reply& reply) { won += reply.outcome == Outcome::queued ? 1 : 0; });
  };
  server.signal(SIGSTOP);
  for (int buyer = 1; buyer < 5120; ++buyer) send(buyer);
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
  const auto client = must(RedisClient::connect(server.url(), never_late));
  Probe probe(std::make_shared<RedisReservations>(client));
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
}  // namespace seckill::test::flood
