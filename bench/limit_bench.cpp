// The limiters beside folly's token bucket and the usual locked containers.

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>

#ifdef SECKILL_BENCH_FOLLY
#include <folly/TokenBucket.h>
#endif

#include "float_bucket.hpp"
#include "harness.hpp"
#include "seckill/limit/sliding_window.hpp"
#include "seckill/limit/token_bucket.hpp"

namespace seckill::bench {
namespace {

using namespace std::chrono_literals;

// What a row asks of a limiter.
enum class Answer : bool { refuse, grant };

// Runs a limiter that either has room for every request, or for just the one made here.
template <class Ask>
void ask_all(Round& round, Answer answer, Ask ask) {
  round.check(ask(), "the first request was granted");
  const std::size_t granted = round.run([&](std::size_t /*index*/) { return ask(); });
  round.check(granted == (answer == Answer::grant ? round.operations() : 0), "answers were right");
}

TokenBucketOptions bucket_that_will(Answer answer) {
  if (answer == Answer::refuse) return {.tokens = 1, .per = 10s, .burst = 1};
  return {.tokens = 1'000'000, .per = 1s, .burst = 10'000'000};
}

Contender::Play our_bucket(Answer answer, Clock clock) {
  return [=](Round& round) {
    TokenBucket bucket(bucket_that_will(answer), clock);
    ask_all(round, answer, [&] { return static_cast<bool>(bucket.try_acquire()); });
  };
}

Contender::Play locked_bucket(Answer answer) {
  return [=](Round& round) {
    const double rate = per_second(bucket_that_will(answer));
    const auto burst = static_cast<double>(bucket_that_will(answer).burst);
    std::mutex mutex;
    FloatBucket bucket;
    ask_all(round, answer, [&] {
      const double now = seconds_on(Clock::steady());
      const std::lock_guard hold(mutex);
      return bucket.take(now, rate, burst);
    });
  };
}

#ifdef SECKILL_BENCH_FOLLY
template <class Now>
Contender::Play folly_bucket(Answer answer, Now now) {
  return [=](Round& round) {
    const TokenBucketOptions options = bucket_that_will(answer);
    folly::TokenBucket bucket(per_second(options), static_cast<double>(options.burst), -1e3);
    ask_all(round, answer, [&] { return bucket.consume(1, now()); });
  };
}
#endif

void add_bucket_row(Table& table, const std::string& name, Answer answer, bool coarse) {
  const Work work{.operations = 1'000'000, .threads = {{1}, {2}, {8}}};
  const Clock clock = coarse ? Clock::coarse() : Clock();
  Row& row = table.row(name, work)
                 .ours("TokenBucket", our_bucket(answer, clock))
                 .peer("mutex + floating point", locked_bucket(answer));
  if (!coarse) row.reference("TokenBucket on Clock::steady()", our_bucket(answer, Clock::steady()));
#ifdef SECKILL_BENCH_FOLLY
  row.peer("folly::TokenBucket",
           folly_bucket(answer, [] { return folly::TokenBucket::defaultClockNow(); }));
  row.reference("folly fed the same clock",
                folly_bucket(answer, [clock] { return seconds_on(clock); }));
#else
  row.missing("folly::TokenBucket");
#endif
}

constexpr Clock steady_clock = Clock::steady();
constexpr Clock default_clock;

// The usual exact window. It reads the clock outside its lock, as ours does.
template <const Clock& Source>
class DequeWindow {
 public:
  explicit DequeWindow(const SlidingWindowOptions& options) : options_(options) {}

  bool try_acquire() {
    const Duration now = Source.now();
    const std::lock_guard hold(mutex_);
    while (!expiries_.empty() && expiries_.front() <= now) expiries_.pop_front();
    if (std::ssize(expiries_) == options_.limit) return false;
    expiries_.push_back(now + options_.per);
    return true;
  }

  void put_back() {
    const std::lock_guard hold(mutex_);
    if (!expiries_.empty()) expiries_.pop_back();
  }

 private:
  SlidingWindowOptions options_;
  std::mutex mutex_;
  std::deque<Duration> expiries_;
};

template <class Window, Answer answer>
void window(Round& round) {
  // When granting, the window is short enough that grants also expire.
  Window limiter(answer == Answer::grant ? SlidingWindowOptions{.limit = 1'000'000, .per = 1ms}
                                         : SlidingWindowOptions{.limit = 1, .per = 1h});
  ask_all(round, answer, [&] { return static_cast<bool>(limiter.try_acquire()); });
}

template <class Window>
void window_round_trip(Round& round) {
  Window limiter({.limit = 100, .per = 1h});
  ask_all(round, Answer::grant, [&] {
    const bool granted(limiter.try_acquire());
    limiter.put_back();
    return granted;
  });
}

const Family limit([](Table& table) {
  add_bucket_row(table, "bucket/grant", Answer::grant, false);
  add_bucket_row(table, "bucket/refuse", Answer::refuse, false);
  add_bucket_row(table, "bucket/grant, coarse clock", Answer::grant, true);
  add_bucket_row(table, "bucket/refuse, coarse clock", Answer::refuse, true);

  table.row("window/grant", {.operations = 500'000, .threads = {{1}, {2}, {8}}})
      .ours("SlidingWindow", window<SlidingWindow, Answer::grant>)
      .peer("mutex + deque", window<DequeWindow<steady_clock>, Answer::grant>)
      .reference("the deque fed the same clock", window<DequeWindow<default_clock>, Answer::grant>);
  table.row("window/refuse", {.operations = 500'000, .threads = {{1}, {2}, {8}}})
      .ours("SlidingWindow", window<SlidingWindow, Answer::refuse>)
      .peer("mutex + deque", window<DequeWindow<steady_clock>, Answer::refuse>)
      .reference("the deque fed the same clock",
                 window<DequeWindow<default_clock>, Answer::refuse>);
  table.row("window/take and put back", {.operations = 500'000, .threads = {{1}, {2}}})
      .ours("SlidingWindow", window_round_trip<SlidingWindow>)
      .peer("mutex + deque", window_round_trip<DequeWindow<steady_clock>>);
});

}  // namespace
}  // namespace seckill::bench
