// Waiters block, so these run on the real clock. Tokens come an hour apart, or by put_back().

#include <chrono>
#include <cstdint>
#include <future>
#include <thread>

#include "seckill/limit/token_bucket.hpp"
#include "support/catch.hpp"

namespace seckill {
using namespace std::chrono_literals;

namespace {

class Line {
 public:
  // Returns once the call has its place.
  std::future<Decision> join(std::int64_t n, Duration timeout = 1000h) {
    const Duration before = bucket.peek().reset_after();
    auto answer = std::async(std::launch::async, [=, this] { return bucket.acquire(n, timeout); });
    while (bucket.peek().reset_after() <= before) std::this_thread::yield();
    return answer;
  }

  TokenBucket bucket{{.tokens = 1, .per = 1h, .burst = 10, .initial = 0}};
};

bool still_waits(const std::future<Decision>& answer) {
  return answer.wait_for(5ms) == std::future_status::timeout;
}

}  // namespace

TEST_CASE("waiters: they are served in order, and nobody gets in ahead of them") {
  Line line;
  auto large = line.join(10);
  auto small = line.join(1);
  line.bucket.put_back(9);
  CHECK_FALSE(line.bucket.try_acquire());
  CHECK(line.bucket.acquire(1, 2h).retry_after() > 2h);
  CHECK(still_waits(large));
  CHECK(still_waits(small));
  line.bucket.put_back(1);
  CHECK(large.get());
  CHECK(still_waits(small));
  line.bucket.put_back(2);
  CHECK(small.get().remaining() == 1);
}

TEST_CASE("waiters: a stream of small requests does not starve a large one") {
  TokenBucket bucket({.tokens = 1000, .per = 1s, .burst = 10, .initial = 0});
  const std::jthread stream([&](const std::stop_token& stop) {
    while (!stop.stop_requested()) (void)bucket.acquire(1, 1h);
  });
  for (int i = 0; i < 3; ++i) CHECK(bucket.acquire(10, 3s));
}

TEST_CASE("waiters: a change reaches those who sleep") {
  Line line;
  auto first = line.join(6, 7h);
  auto second = line.join(5);

  SECTION("a faster rate") {
    REQUIRE(line.bucket.set_rate({.tokens = 1, .per = 1ms, .burst = 10}).ok());
    CHECK(first.get());
  }
  SECTION("a reset, which serves no more than a burst") {
    line.bucket.reset();
    CHECK(first.get());
    CHECK(still_waits(second));
    line.bucket.put_back(1);
  }
  SECTION("a rate too slow for a timeout, whose waiter leaves and spends nothing") {
    REQUIRE(line.bucket.set_rate({.tokens = 1, .per = 2h, .burst = 10}).ok());
    CHECK(first.get().verdict() == Verdict::later);
    line.bucket.put_back(4);
    CHECK(still_waits(second));
    line.bucket.put_back(1);
  }
  SECTION("a burst too small for a request") {
    REQUIRE(line.bucket.set_rate({.tokens = 1, .per = 1h, .burst = 5}).ok());
    CHECK(first.get().never());
    line.bucket.put_back(5);
  }
  CHECK(second.get());
}

TEST_CASE("waiters: one that leaves from behind moves nobody ahead of it up") {
  Line line;
  auto first = line.join(2);
  auto second = line.join(5, 8h);
  REQUIRE(line.bucket.set_rate({.tokens = 1, .per = 2h, .burst = 10}).ok());
  CHECK_FALSE(second.get());
  CHECK(still_waits(first));
  line.bucket.put_back(2);
  CHECK(first.get());
}

}  // namespace seckill
