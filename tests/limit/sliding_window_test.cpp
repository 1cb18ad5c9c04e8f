#include "seckill/limit/sliding_window.hpp"

#include <chrono>
#include <cstdint>
#include <limits>

#include "limit/helpers.hpp"
#include "seckill/testing/manual_clock.hpp"
#include "support/catch.hpp"

namespace seckill {
using namespace std::chrono_literals;

TEST_CASE("window: no edge lets twice the limit through") {
  ManualClock clock;
  SlidingWindow window({.limit = 5, .per = 1000ms}, clock);
  const auto granted_at = [&](Duration time) {
    clock.set(time);
    return test::grants(5, [&] { return window.try_acquire(); });
  };
  CHECK(granted_at(900ms) == 5);
  CHECK(granted_at(1100ms) == 0);
  CHECK(granted_at(1899ms) == 0);
  CHECK(granted_at(1900ms) == 5);
}

TEST_CASE("window: old time mints no tokens") {
  ManualClock clock;
  SlidingWindow window({.limit = 10, .per = 1s}, clock);
  const int granted = test::grants(2000, [&] {
    clock.set(clock.now() == 0ms ? 1000ms : 0ms);
    return window.try_acquire();
  });
  CHECK(granted == 10);
}

TEST_CASE("window: racing threads get exactly the limit") {
  ManualClock clock;
  SlidingWindow window({.limit = 1000, .per = 1s}, clock);
  for (int period = 0; period < 3; ++period) {
    CHECK(test::racing_grants(1000, [&] { return window.try_acquire(); }) == 1000);
    clock.advance(1s);
  }
}

TEST_CASE("window: retry_after waits for as many grants as the request needs") {
  ManualClock clock;
  SlidingWindow window({.limit = 6, .per = 10s}, clock);
  for (const int n : {1, 2, 3}) {
    REQUIRE(window.try_acquire(n));
    clock.advance(1s);
  }
  CHECK(window.try_acquire(1).retry_after() == 7s);
  CHECK(window.try_acquire(3).retry_after() == 8s);
  CHECK(window.try_acquire(4).retry_after() == 9s);
  CHECK(window.try_acquire(1).reset_after() == 9s);
}

TEST_CASE("window: an impossible request is never granted, and costs nothing") {
  using Limits = std::numeric_limits<std::int64_t>;
  ManualClock clock;
  SlidingWindow window({.limit = 3, .per = Duration::max()}, clock);
  clock.advance(1h);
  CHECK(
      window.try_acquire(GENERATE(as<std::int64_t>(), 4, 0, Limits::max(), Limits::min())).never());
  CHECK(test::exhaust(window) == 3);
}

TEST_CASE("window: a token that is put back is not credited again when it would have expired") {
  ManualClock clock;
  SlidingWindow window({.limit = 10, .per = 1s}, clock);
  REQUIRE(window.try_acquire());
  window.put_back(1);
  clock.set(1001ms);
  CHECK(test::exhaust(window) == 10);
}

TEST_CASE("window: a full one has room at once after put_back, reset or a higher limit") {
  ManualClock clock;
  SlidingWindow window({.limit = 3, .per = 1s}, clock);
  REQUIRE(test::exhaust(window) == 3);
  window.put_back(2);
  CHECK(test::exhaust(window) == 2);
  window.reset();
  CHECK(test::exhaust(window) == 3);
  REQUIRE(window.set_rate({.limit = 4, .per = 1h}).ok());
  CHECK(test::exhaust(window) == 1);
  CHECK(absl::IsInvalidArgument(window.set_rate({.limit = 9})));
  CHECK(window.try_acquire().retry_after() == 1h);
}

TEST_CASE("window: bad options are refused by name") {
  const auto complaint = [](const SlidingWindowOptions& options) {
    return test::rejection([&] { const SlidingWindow window(options); });
  };
  for (const std::int64_t bad : {0, -1}) {
    CHECK(test::contains(complaint({.limit = bad, .per = 1s}), "'limit'"));
    CHECK(test::contains(complaint({.limit = 1, .per = Duration(bad)}), "'per'"));
  }
  CHECK(test::contains(complaint({.limit = 1'000'000'001, .per = 1s}), "'limit'"));
}

}  // namespace seckill
