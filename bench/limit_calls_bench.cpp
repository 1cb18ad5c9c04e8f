// The clock, and the limiters' calls other than try_acquire.

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <string>

#ifdef SECKILL_BENCH_FOLLY
#include <folly/TokenBucket.h>
#endif

#include "harness.hpp"
#include "seckill/limit/keyed.hpp"
#include "seckill/limit/sliding_window.hpp"
#include "seckill/limit/token_bucket.hpp"
#include "seckill/limit/try_acquire_all.hpp"

namespace seckill::bench {
namespace {

using namespace std::chrono_literals;

constexpr TokenBucketOptions ample{.tokens = 1'000'000, .per = 1s, .burst = 10'000'000};
constexpr SlidingWindowOptions wide{.limit = 1'000'000, .per = 1h};

// Times call(subject, index), which says whether it got the answer that it should.
Contender::Play calling(auto make, auto call) {
  return [=](Round& round) {
    auto subject = make();
    expect_all(round, [&](std::size_t index) { return static_cast<bool>(call(subject, index)); });
  };
}

Contender::Play reading(Clock clock) {
  return calling([=] { return clock; },
                 [](const Clock& read, std::size_t) { return read.now() > 0s; });
}

Contender::Play on_bucket(auto call) {
  return calling([] { return TokenBucket(ample); }, call);
}
Contender::Play on_window(auto call) {
  return calling([] { return SlidingWindow(wide); }, call);
}

// folly's counterpart of a call. `call` must be generic, so that it compiles without folly.
void add_folly(Row& row, [[maybe_unused]] auto call) {
#ifdef SECKILL_BENCH_FOLLY
  row.peer("folly::TokenBucket", calling([] { return folly::TokenBucket(1e6, 1e7, -1e3); }, call));
#else
  row.missing("folly::TokenBucket");
#endif
}

// Asked far faster than its million a second, so that a token is always about to arrive.
void saturate(Round& round, const auto& ask) {
  const Duration start = Clock::steady().now();
  const std::size_t granted = round.run([&](std::size_t /*index*/) { return ask(); });
  const auto earned = static_cast<std::size_t>((Clock::steady().now() - start) / 1us);
  round.check(granted > 0 && granted <= earned * 101 / 100 + 101,
              "the rate held, to within floating point");
}

void add_saturated_row(Table& table, const Work& work) {
  Row& row = table.row("bucket/saturated", work).ours("TokenBucket", [](Round& round) {
    TokenBucket bucket({.tokens = 1'000'000, .per = 1s, .burst = 100});
    saturate(round, [&] { return static_cast<bool>(bucket.try_acquire()); });
  });
#ifdef SECKILL_BENCH_FOLLY
  row.peer("folly::TokenBucket", [](Round& round) {
    folly::TokenBucket bucket(1e6, 100);
    saturate(round, [&] { return bucket.consume(1); });
  });
#else
  row.missing("folly::TokenBucket");
#endif
}

void add_bucket_rows(Table& table, const Work& work) {
  const auto add = [&](const std::string& name, auto ours, auto theirs) {
    add_folly(table.row("bucket/" + name, work).ours("TokenBucket", on_bucket(ours)), theirs);
  };
  add(
      "peek", [](auto& bucket, std::size_t) { return bucket.peek().remaining() > 0; },
      [](auto& bucket, std::size_t) { return bucket.available() >= 1; });
  add(
      "acquire, no wait", [](auto& bucket, std::size_t) { return bucket.acquire(1, 1s); },
      [](auto& bucket, std::size_t) { return bucket.consumeWithBorrowAndWait(1); });
  add(
      "take and put back",
      [](auto& bucket, std::size_t) {
        const bool granted(bucket.try_acquire());
        bucket.put_back();
        return granted;
      },
      [](auto& bucket, std::size_t) {
        const bool granted = bucket.consume(1);
        bucket.returnTokens(1);
        return granted;
      });
}

// A user's limit and the site's.
struct TwoLimits {
  Keyed<std::uint64_t, TokenBucket> users{{.tokens = 1, .per = 1s, .burst = 1'000'000},
                                          {.max_keys = 2000}};
  TokenBucket site{ample};
};

Contender::Play on_both(auto call) {
  return calling([] { return TwoLimits(); },
                 [=](TwoLimits& limits, std::size_t index) {
                   return call(limits.users, index % 1024, limits.site);
                 });
}

const Family limit_calls([](Table& table) {
  const Work work{.operations = 500'000, .threads = {{1}, {2}}};
  const Work alone{.operations = 200'000, .threads = {{1}}};
  table.row("clock/now", work)
      .ours("Clock", reading(Clock()))
      .peer("steady_clock",
            [](Round& round) {
              expect_all(round, [](std::size_t) {
                return std::chrono::steady_clock::now().time_since_epoch() > 0s;
              });
            })
      .reference("Clock::coarse()", reading(Clock::coarse()));

  add_saturated_row(table, work);
  add_bucket_rows(table, work);
  const auto take_and_reset = [](auto& limiter, std::size_t) {
    const bool granted(limiter.try_acquire());
    limiter.reset();
    return granted;
  };
  table.row("bucket/take and reset", alone).ours("TokenBucket", on_bucket(take_and_reset));
  table.row("bucket/set_rate", alone).ours("TokenBucket", on_bucket([](auto& bucket, std::size_t) {
                                             return bucket.set_rate(ample).ok();
                                           }));
  table.row("window/peek", alone).ours("SlidingWindow", on_window([](auto& limiter, std::size_t) {
                                         return limiter.peek();
                                       }));
  table.row("window/take and reset", alone).ours("SlidingWindow", on_window(take_and_reset));
  table.row("window/set_rate", alone)
      .ours("SlidingWindow",
            on_window([](auto& limiter, std::size_t) { return limiter.set_rate(wide).ok(); }));

  table.row("all/user and site", work)
      .ours("try_acquire_all", on_both([](auto& users, auto key, auto& site) {
              return try_acquire_all(users.at(key), site);
            }))
      .reference("one, then the other: a refusal spends",
                 on_both([](auto& users, auto key, auto& site) {
                   return users.try_acquire(key) && site.try_acquire();
                 }));
});

}  // namespace
}  // namespace seckill::bench
