// The primitives as a service calls them, with microseconds of other work between two calls. A
// tight loop keeps cache lines in one core and overlaps cache misses; here neither happens.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <thread>
#include <vector>

#ifdef SECKILL_BENCH_FOLLY
#include <folly/TokenBucket.h>
#endif

#include "cas_loop_stock.hpp"
#include "float_bucket.hpp"
#include "harness.hpp"
#include "keys.hpp"
#include "peer_tables.hpp"
#include "queues.hpp"
#include "seckill/idempotency/idempotency_map.hpp"
#include "seckill/idempotency/idempotency_set.hpp"
#include "seckill/limit/keyed.hpp"
#include "seckill/limit/sliding_window.hpp"
#include "seckill/limit/token_bucket.hpp"
#include "seckill/stock/sharded_stock_counter.hpp"
#include "seckill/stock/stock_counter.hpp"

namespace seckill::bench::service {
namespace {

using namespace std::chrono_literals;

constexpr std::size_t known_keys = 131'072;

// Times call(index), which must return `expected` every time.
void serve(Round& round, bool expected, auto call) {
  const std::size_t yes = round.run_in_service(call);
  round.check(yes == (expected ? round.operations() : 0), "every call gave the expected answer");
}

// A limiter either has room for every request, or for only the one that is made here.
void ask(Round& round, bool grants, auto take) {
  keep(take());
  serve(round, grants, [&](std::size_t /*index*/) { return take(); });
}

void add_limiter_rows(Table& table, const Work& work, bool grants) {
  const std::string verdict = grants ? "grant" : "refuse";
  const TokenBucketOptions rate{.tokens = 1, .per = 10s, .burst = grants ? 10'000'000 : 1};
  const auto on = [=](Clock clock) {
    return [=](Round& round) {
      TokenBucket bucket(rate, clock);
      ask(round, grants, [&] { return static_cast<bool>(bucket.try_acquire()); });
    };
  };
  Row& row = table.row("service/bucket " + verdict, work)
                 .ours("TokenBucket", on(Clock()))
                 .reference("TokenBucket on Clock::steady()", on(Clock::steady()));
#ifdef SECKILL_BENCH_FOLLY
  row.peer("folly::TokenBucket", [=](Round& round) {
    folly::TokenBucket bucket(per_second(rate), static_cast<double>(rate.burst), -1e9);
    ask(round, grants, [&] { return bucket.consume(1); });
  });
#else
  row.missing("folly::TokenBucket");
#endif
  table.row("service/window " + verdict, work).ours("SlidingWindow", [=](Round& round) {
    SlidingWindow window({.limit = grants ? 1'000'000 : 1, .per = grants ? 1ms : 1h});
    ask(round, grants, [&] { return static_cast<bool>(window.try_acquire()); });
  });
}

// Calls add(key) for each of `known` keys, and then times again(key) for keys in no order.
void revisit(Round& round, auto key_at, auto add, auto again, std::size_t known = known_keys) {
  const std::size_t keys = std::min(known, 16 * round.operations());
  for (std::size_t i = 0; i < keys; ++i) keep(add(key_at(i)));
  std::vector<decltype(key_at(0))> requests(round.operations());
  for (std::size_t i = 0; i < requests.size(); ++i) requests[i] = key_at(scatter(i, keys));
  serve(round, true, [&](std::size_t index) { return again(requests[index]); });
}

std::string address_at(std::size_t index) {
  return "10." + std::to_string(index >> 16) + "." + std::to_string(index >> 8 & 255) + "." +
         std::to_string(index & 255);
}

constexpr TokenBucketOptions hourly{.tokens = 1, .per = 1h, .burst = 100'000};

template <std::size_t Keys>
void our_keyed(Round& round) {
  Keyed<std::string, TokenBucket> limiter(hourly, {.max_keys = 1'000'000});
  const auto take = [&](const Text& key) { return static_cast<bool>(limiter.try_acquire(key)); };
  revisit(round, address_at, take, take, Keys);
}

template <std::size_t Keys>
void peer_keyed(Round& round) {
  Sharded<absl::flat_hash_map<Text, FloatBucket>> map(0);
  const auto take = [&](const Text& key) {
    const double now = seconds_on(Clock::steady());
    return map.upsert(key, [&](FloatBucket& bucket) {
      return bucket.take(now, per_second(hourly), static_cast<double>(hourly.burst));
    });
  };
  revisit(round, address_at, take, take, Keys);
}

// insert(key) returns whether the key was new.
void insert_keys(Round& round, bool repeats, auto insert) {
  if (repeats) {
    revisit(round, id_at, insert, [&](Id key) { return !insert(key); });
  } else {
    for (std::size_t i = 0; i < known_keys; ++i) keep(insert(id_at(i)));
    serve(round, true, [&](std::size_t index) { return insert(id_at(known_keys + index)); });
  }
}

template <bool Repeats, bool Timed>
void our_set(Round& round) {
  IdempotencySet<Id> set(
      {.capacity = 2 * known_keys, .ttl = Timed ? std::optional<Duration>(24h) : std::nullopt});
  insert_keys(round, Repeats, [&](Id key) { return set.insert(key) == Insert::inserted; });
}

template <bool Repeats>
void peer_set(Round& round) {
  Sharded<absl::flat_hash_set<Id>> set(2 * known_keys);
  insert_keys(round, Repeats, [&](Id key) { return set.insert(key); });
}

void replay(Round& round) {
  IdempotencyMap<Id, Id> map({.capacity = known_keys, .ttl = 24h, .lease = 30s});
  revisit(
      round, id_at, [&](Id key) { return map.begin(key).complete(key); },
      [&](Id key) { return map.begin(key).result() != nullptr; });
}

template <class Counter>
void take_units(Round& round) {
  Counter stock(static_cast<std::int64_t>(2 * round.operations()));
  serve(round, true, [&](std::size_t /*index*/) { return stock.try_take(1); });
}

// The consumer collects what has come once a millisecond, as a batching writer does.
template <class Queue>
void push_jobs(Round& round) {
  const auto queue = std::make_unique<Queue>();
  std::size_t popped = 0;
  const auto consumer = [&] {
    std::vector<Job> batch(queue_capacity);
    for (; popped < round.operations(); popped += queue->pop(batch)) {
      std::this_thread::sleep_for(1ms);
    }
  };
  const std::size_t pushed = round.run_in_service(
      [push = queue->producer()](std::size_t index) mutable {
        push(std::array{Job{.id = index}});
        return true;
      },
      {.consumer = consumer});
  round.check(popped == pushed, "every job arrived");
}

const Family rows([](Table& table) {
  const Work work{.operations = 16'384, .threads = {{1}, {2}}};
  add_limiter_rows(table, work, true);
  add_limiter_rows(table, work, false);
  table.row("service/keyed, 131k addresses", work)
      .ours("Keyed", our_keyed<known_keys>)
      .peer("sharded Abseil", peer_keyed<known_keys>);
  table.row("service/keyed, 1k addresses", work)
      .ours("Keyed", our_keyed<1000>)
      .peer("sharded Abseil", peer_keyed<1000>);
  table.row("service/set new", work)
      .ours("IdempotencySet", our_set<false, false>)
      .peer("sharded Abseil", peer_set<false>);
  table.row("service/set repeat", work)
      .ours("IdempotencySet", our_set<true, false>)
      .peer("sharded Abseil", peer_set<true>);
  table.row("service/set repeat, ttl", work).ours("IdempotencySet", our_set<true, true>);
  table.row("service/map replay", work).ours("IdempotencyMap", replay);
  table.row("service/stock take", work)
      .ours("StockCounter", take_units<StockCounter>)
      .peer("CAS loop", take_units<CasLoopStock>)
      .reference("ShardedStockCounter", take_units<ShardedStockCounter>);
  table.row("service/queue push", work)
      .ours("BoundedMpscQueue", push_jobs<OurQueue>)
      .peer("std::mutex + deque", push_jobs<MutexQueue<false>>);
});

}  // namespace
}  // namespace seckill::bench::service
