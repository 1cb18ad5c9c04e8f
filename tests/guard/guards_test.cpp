#include <atomic>
#include <deque>
#include <string>
#include <vector>

#include "seckill/guard/blocklist.hpp"
#include "seckill/guard/circuit_breaker.hpp"
#include "seckill/guard/concurrency_limit.hpp"
#include "seckill/testing/manual_clock.hpp"
#include "support/catch.hpp"
#include "support/status.hpp"
#include "support/threads.hpp"

namespace seckill::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("a blocklist changes under its readers without a gap") {
  Blocklist list;
  CHECK(list.add("bot"));
  CHECK(!list.add("bot"));
  CHECK(!list.contains("Bot"));
  std::atomic<int> slipped = 0;
  race(3, [&](int thread) {
    for (int i = 0; i < 300; ++i) {
      if (thread == 0) list.replace(std::vector<std::string>{"bot", std::to_string(i)});
      slipped += list.contains("bot") ? 0 : 1;
    }
  });
  CHECK(slipped == 0);
  CHECK(list.size() == 2);
  CHECK(list.remove("bot"));
  CHECK(!list.contains("bot"));
}

TEST_CASE("a concurrency limit gives exactly its permits, and takes them back") {
  ConcurrencyLimit limit({.limit = 5});
  std::vector<ConcurrencyLimit::Permit> permits(16);
  race(16, [&](int thread) { permits[static_cast<std::size_t>(thread)] = limit.try_enter(); });
  std::erase(permits, nullptr);
  CHECK(permits.size() == 5);

  must(limit.set_limit(4));
  permits.pop_back();
  CHECK(!limit.try_enter());
  permits.pop_back();
  CHECK(limit.try_enter());
  CHECK(limit.in_flight() == 3);
  CHECK(fails_with(limit.set_limit(0), "'limit'"));
}

// F is a call that fails, S one that succeeds, and A one that is abandoned.
void play(CircuitBreaker& breaker, std::string_view calls) {
  for (const char call : calls) {
    auto attempt = breaker.try_enter();
    REQUIRE(attempt);
    if (call == 'S') attempt.succeed();
    if (call == 'A') attempt.abandon();
  }
}

TEST_CASE("a breaker opens on failures within its window, and closes after its probes") {
  ManualClock clock;
  CircuitBreaker breaker({.failures = 3, .window = 5, .open_for = 5s, .probes = 2}, clock);
  play(breaker, "FFSSSFSF");
  CHECK(breaker.state() == Circuit::closed);
  play(breaker, "F");
  clock.set(5s - 1ns);
  CHECK(breaker.try_enter().retry_after() == 1ns);

  clock.set(5s);
  CHECK(breaker.state() == Circuit::half_open);
  play(breaker, "SF");
  CHECK(!breaker.try_enter());
  clock.set(10s);
  play(breaker, "SS");
  CHECK(breaker.state() == Circuit::closed);
  play(breaker, "FFS");
}

TEST_CASE("a half-open breaker lets only its probes through, and outlasts one that hangs") {
  ManualClock clock;
  CircuitBreaker breaker({.failures = 1, .open_for = 5s}, clock);
  auto from_before = breaker.try_enter();
  play(breaker, "F");
  clock.set(5s);
  auto hung = breaker.try_enter();
  CHECK(hung);
  from_before.succeed();
  std::atomic<int> through = 0;
  race(8, [&](int) { through += breaker.try_enter() ? 1 : 0; });
  CHECK(through == 0);

  clock.set(10s);
  play(breaker, "S");
  hung.fail();
  CHECK(breaker.state() == Circuit::closed);
  CHECK(contains(rejection([] { CircuitBreaker({.failures = 11}); }), "'failures'"));
}

TEST_CASE("an abandoned call counts for nothing, and gives a probe's place to the next") {
  ManualClock clock;
  CircuitBreaker breaker({.failures = 2, .window = 2, .open_for = 5s}, clock);
  play(breaker, "AAAFAAA");
  CHECK(breaker.state() == Circuit::closed);
  play(breaker, "F");
  CHECK(breaker.state() == Circuit::open);

  clock.set(5s);
  play(breaker, "AAA");
  CHECK(breaker.state() == Circuit::half_open);
  auto slow = breaker.try_enter();
  clock.set(10s);
  auto next = breaker.try_enter();
  REQUIRE((slow && next));
  slow.abandon();
  CHECK(!breaker.try_enter());
  next.succeed();
  CHECK(breaker.state() == Circuit::closed);
}

TEST_CASE("probes that outlast open_for still decide") {
  ManualClock clock;
  const int probes = GENERATE(1, 3);
  const bool healthy = GENERATE(true, false);
  CircuitBreaker breaker({.failures = 1, .open_for = 5s, .probes = probes}, clock);
  play(breaker, "F");
  // A call comes every second, and takes twelve.
  std::deque<CircuitBreaker::Attempt> calls;
  for (int second = 5; second < 17 + probes; ++second) {
    clock.set(1s * second);
    calls.push_back(breaker.try_enter());
    if (calls.size() <= 12) continue;
    healthy ? calls.front().succeed() : calls.front().fail();
    calls.pop_front();
  }
  CHECK(breaker.state() == (healthy ? Circuit::closed : Circuit::open));
}

}  // namespace
}  // namespace seckill::test
