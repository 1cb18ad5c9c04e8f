#include "seckill/limit/token_bucket.hpp"

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <limits>

#include "limit/helpers.hpp"
#include "seckill/testing/manual_clock.hpp"
#include "support/catch.hpp"

namespace seckill {
using namespace std::chrono_literals;

TEST_CASE("bucket: old time mints no tokens") {
  ManualClock clock;
  TokenBucket bucket({.tokens = 10, .per = 1s, .burst = 10}, clock);
  const int granted = test::grants(2000, [&] {
    clock.set(clock.now() == 0ms ? 1000ms : 0ms);
    return bucket.try_acquire();
  });
  CHECK(granted == 10);
}

TEST_CASE("bucket: a long idle overflows nothing") {
  ManualClock clock;
  TokenBucket bucket({.tokens = 700'000, .per = 1h, .burst = 700'000}, clock);
  for (const Duration idle : {12h, 10 * 8766h, 100 * 8766h}) {
    REQUIRE(bucket.try_acquire(700'000));
    REQUIRE_FALSE(bucket.try_acquire());
    clock.advance(idle);
    CHECK(bucket.peek().remaining() == 700'000);
  }
}

TEST_CASE("bucket: the gap between tokens is not rounded") {
  ManualClock clock;
  SECTION("when drained often") {
    const std::int64_t rate = GENERATE(1500, 3000);
    TokenBucket bucket({.tokens = rate, .per = 1s, .burst = 10, .initial = 0}, clock);
    std::int64_t granted = 0;
    while (clock.now() < 10s) {
      clock.advance(100us);
      granted += test::exhaust(bucket);
    }
    CHECK(granted == 10 * rate);
  }
  SECTION("when it is a few nanoseconds") {
    const TokenBucket bucket(
        {.tokens = 300'000'000, .per = 1s, .burst = 1'000'000'000, .initial = 0}, clock);
    clock.advance(1s);
    CHECK(bucket.peek().remaining() == 300'000'000);
  }
}

TEST_CASE("bucket: the rate does not drift") {
  const Duration step = GENERATE(1ms, 100ms);
  ManualClock clock;
  TokenBucket bucket({.tokens = 3, .per = 1s, .burst = 2, .initial = 0}, clock);
  const int granted = test::grants(static_cast<int>(1000s / step), [&] {
    clock.advance(step);
    return bucket.try_acquire();
  });
  CHECK(granted == 3000);
}

TEST_CASE("bucket: racing threads get exactly the burst") {
  // The second period is too long for 64-bit arithmetic.
  const Duration per = GENERATE(1h, 100 * 8766h);
  ManualClock clock;
  TokenBucket bucket({.tokens = 1, .per = per, .burst = 1000}, clock);
  CHECK(test::racing_grants(1000, [&] { return bucket.try_acquire(); }) == 1000);
}

TEST_CASE("bucket: a race causes no false refusal") {
  // Each call adds a token before it takes one, so there is always one for it.
  ManualClock clock;
  TokenBucket bucket({.tokens = 1, .per = 1ms, .burst = 100'000, .initial = 0}, clock);
  const int granted = test::racing_grants(5000, [&] {
    clock.advance(1ms);
    return bucket.try_acquire();
  });
  CHECK(granted == 16 * 5000);
}

TEST_CASE("bucket: retry_after is right to the nanosecond") {
  ManualClock clock;
  TokenBucket bucket({.tokens = 3, .per = 1s, .burst = 3, .initial = 0}, clock);
  const Decision refused = bucket.try_acquire();
  CHECK(refused.retry_after() == 333'333'334ns);
  CHECK(refused.reset_after() == 1s);
  clock.set(333'333'333ns);
  CHECK_FALSE(bucket.try_acquire());
  clock.advance(1ns);
  CHECK(bucket.try_acquire());
}

TEST_CASE("bucket: an impossible request is never granted, and costs nothing") {
  using Limits = std::numeric_limits<std::int64_t>;
  ManualClock clock;
  TokenBucket bucket({.tokens = 1, .per = 1s, .burst = 3}, clock);
  const auto n = GENERATE(as<std::int64_t>(), 4, 0, -5, Limits::max(), Limits::min());
  CHECK(bucket.try_acquire(n).never());
  CHECK(bucket.acquire(n, 1h).never());
  CHECK(clock.now() == 0s);
  CHECK(test::exhaust(bucket) == 3);
}

TEST_CASE("bucket: bad options are refused by name") {
  const auto names = [](const char* option, const TokenBucketOptions& options) {
    return test::contains(test::rejection([&] { const TokenBucket bucket(options); }), option);
  };
  for (const std::int64_t bad : {0, -1}) {
    CHECK(names("'tokens'", {.tokens = bad, .per = 1s, .burst = 1}));
    CHECK(names("'per'", {.tokens = 1, .per = Duration(bad), .burst = 1}));
    CHECK(names("'burst'", {.tokens = 1, .per = 1s, .burst = bad}));
  }
  const std::int64_t huge = TokenBucketOptions::max_count + 1;
  CHECK(names("'tokens'", {.tokens = huge, .per = 1s, .burst = 1}));
  CHECK(names("'burst'", {.tokens = 1, .per = 1s, .burst = huge}));
  CHECK(names("'initial'", {.tokens = 1, .per = 1s, .burst = 1, .initial = 2}));
  CHECK(names("'initial'", {.tokens = 1, .per = 1s, .burst = 1, .initial = -1}));
}

TEST_CASE("bucket: a live change gives no fresh burst") {
  ManualClock clock;
  TokenBucket bucket({.tokens = 10, .per = 1s, .burst = 10}, clock);
  REQUIRE(bucket.try_acquire(10));
  clock.advance(250ms);

  SECTION("raised, it keeps even the half token") {
    REQUIRE(bucket.set_rate({.tokens = 1000, .per = 1s, .burst = 500}).ok());
    CHECK(test::exhaust(bucket) == 2);
    CHECK(bucket.peek().retry_after() == 500us);
  }
  SECTION("lowered, it keeps what fits") {
    REQUIRE(bucket.set_rate({.tokens = 1, .per = 1s, .burst = 1}).ok());
    CHECK(test::exhaust(bucket) == 1);
    CHECK(bucket.peek().retry_after() == 1s);
  }
  SECTION("with the clock set back, spent time stays spent") {
    clock.set(-1h);
    REQUIRE(bucket.set_rate({.tokens = 20, .per = 1s, .burst = 10}).ok());
    clock.set(0s);
    CHECK(test::exhaust(bucket) == 0);
  }
  SECTION("invalid, it changes nothing") {
    CHECK(absl::IsInvalidArgument(bucket.set_rate({.tokens = 1, .per = 1s})));
    CHECK(test::exhaust(bucket) == 2);
  }
}

TEST_CASE("bucket: changes of rate that race with takers neither mint nor lose a token") {
  ManualClock clock;
  TokenBucket bucket({.tokens = 1, .per = 1s, .burst = 50'000}, clock);
  std::atomic<std::int64_t> granted = 0;
  std::atomic<int> failed_changes = 0;
  test::race(4, [&](int thread) {
    for (std::int64_t i = 1; thread == 0 && bucket.peek(); ++i) {
      const Duration per = i % 3 == 0 ? 100 * 8766h : Duration(1s);
      if (!bucket.set_rate({.tokens = i, .per = per, .burst = 50'000}).ok()) ++failed_changes;
    }
    granted += test::exhaust(bucket);
  });
  CHECK(granted == 50'000);
  CHECK(failed_changes == 0);
}

TEST_CASE("bucket: acquire waits just long enough, and not in vain") {
  ManualClock clock;
  TokenBucket bucket({.tokens = 10, .per = 1s, .burst = 5, .initial = 1}, clock);
  CHECK(bucket.acquire(1, -1s));
  CHECK(bucket.acquire(2, 200ms - 1ns).retry_after() == 200ms);
  CHECK(clock.now() == 0s);
  CHECK(bucket.acquire(2, 200ms));
  CHECK(bucket.acquire(5, Duration::max()));
  CHECK(clock.now() == 700ms);
}

TEST_CASE("bucket: acquire works on the real clocks") {
  const Clock clock = GENERATE(Clock(), Clock::steady(), Clock::coarse());
  const Duration start = clock.now();
  TokenBucket bucket({.tokens = 1, .per = 5ms, .burst = 1, .initial = 0}, clock);
  CHECK(bucket.acquire(1, 1min));
  CHECK(clock.now() - start >= 5ms);
}

TEST_CASE("bucket: on the default clock, racing threads get the very last token") {
  // A caller whose clock lags that of the grant before would find a sliver of it missing.
  constexpr int rounds = 20'000;
  std::deque<TokenBucket> buckets;
  for (int i = 0; i < rounds; ++i) {
    buckets.emplace_back(TokenBucketOptions{.tokens = 1, .per = 1h, .burst = 2});
  }
  std::atomic<int> granted = 0;
  test::race(2, [&](int) {
    for (TokenBucket& bucket : buckets) granted += bucket.try_acquire() ? 1 : 0;
  });
  CHECK(granted == 2 * rounds);
}

}  // namespace seckill
