// The two classes that decide what a flood may send to Redis. These tests need no server.

#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <utility>

#include "seckill/adapters/redis/detail/queue_bound.hpp"
#include "seckill/adapters/redis/detail/recent_decisions.hpp"
#include "seckill/limit/token_bucket.hpp"
#include "support/catch.hpp"

namespace seckill::test::flood_rules {
namespace {

using namespace std::chrono_literals;
using detail::redis::QueueBound;
using detail::redis::RecentDecisions;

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

}  // namespace
}  // namespace seckill::test::flood_rules
