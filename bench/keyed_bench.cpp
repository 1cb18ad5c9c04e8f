// Keyed beside concurrent maps of floating-point buckets, which have no bound and forget no key.

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "float_bucket.hpp"
#include "growth.hpp"
#include "harness.hpp"
#include "keys.hpp"
#include "peer_tables.hpp"
#include "seckill/limit/keyed.hpp"
#include "seckill/limit/sliding_window.hpp"
#include "seckill/limit/token_bucket.hpp"

namespace seckill::bench {
namespace {

using namespace std::chrono_literals;

constexpr TokenBucketOptions hourly{.tokens = 1, .per = 1h, .burst = 100'000};

KeyedOptions room_for(std::size_t keys) { return {.max_keys = static_cast<std::int64_t>(keys)}; }

template <class Key>
struct Buckets : Keyed<Key, TokenBucket> {
  explicit Buckets(std::size_t keys) : Keyed<Key, TokenBucket>(hourly, room_for(keys)) {}
};

struct Windows : Keyed<Id, SlidingWindow> {
  explicit Windows(std::size_t keys) : Keyed({.limit = 100'000, .per = 1h}, room_for(keys)) {}
};

// It grows as keys come, like ours, unless it is `Reserved`.
template <class Map, bool Reserved = false, bool SameClock = false>
struct PeerBuckets {
  explicit PeerBuckets(std::size_t keys) : map(Reserved ? keys : 0) {}

  bool try_acquire(const typename Map::Key& key) {
    const double now = seconds_on(SameClock ? Clock() : Clock::steady());
    return map.upsert(key, [&](FloatBucket& bucket) { return bucket.take(now, rate, burst); });
  }

  Map map;
  double rate = per_second(hourly);
  double burst = hourly.burst;
};

template <class Limiter, class Key>
void store(Round& round, Limiter& limiter, std::span<const Key> keys) {
  std::size_t stored = 0;
  for (const Key& key : keys) stored += limiter.try_acquire(key) ? 1U : 0U;
  round.check(stored == keys.size(), "every key was stored");
}

// The table holds one key per `share` operations, and call(limiter, key) visits them in no order.
// With a share of zero it starts empty, and every key is new.
template <class Limiter, class Key>
Contender::Play calling(std::size_t share, auto call) {
  return [=](Round& round) {
    const std::span<const Key> keys = keys_for<Key>(round);
    const std::size_t held = keys.size() / std::max<std::size_t>(share, 1);
    const double before = resident_bytes();
    Limiter limiter(held);
    if (share != 0) store(round, limiter, keys.first(held));
    const std::size_t granted = round.run([=, &limiter](std::size_t index) {
      if (share != 0) index = scatter(index, held);
      // Reading an integer from the list would add a cache miss.
      if constexpr (std::is_same_v<Key, Id>) return static_cast<bool>(call(limiter, id_at(index)));
      return static_cast<bool>(call(limiter, keys[index]));
    });
    round.set_bytes_per_key((resident_bytes() - before) / static_cast<double>(held));
    round.check(granted == round.operations(), "every request was granted");
  };
}

constexpr auto acquire = [](auto& limiter, const auto& key) { return limiter.try_acquire(key); };

template <class Key>
void add_row(Table& table, const std::string& name, std::size_t share,
             std::vector<Threads> threads) {
  using Abseil = Sharded<absl::flat_hash_map<Key, FloatBucket>>;
  const std::size_t operations = std::is_same_v<Key, Id> ? million : million / 2;
  Row& row = table.row("keyed/" + name, {operations, std::move(threads)})
                 .ours("Keyed", calling<Buckets<Key>, Key>(share, acquire))
                 .peer(Abseil::name, calling<PeerBuckets<Abseil>, Key>(share, acquire))
                 .reference("the same, sized up front and fed our clock",
                            calling<PeerBuckets<Abseil, true, true>, Key>(share, acquire));
#ifdef SECKILL_BENCH_FOLLY
  using Concurrent = Boost<boost::concurrent_flat_map<Key, FloatBucket>>;
  row.peer(Concurrent::name, calling<PeerBuckets<Concurrent>, Key>(share, acquire));
#else
  row.missing("Boost 1.91");
#endif
}

// One call of job(limiter) on a table with a key for each operation.
Contender::Play whole_table(auto job) {
  return [=](Round& round) {
    Buckets<Id> limiter(round.operations());
    store(round, limiter, keys_for<Id>(round));
    round.run_job([&] { job(limiter); });
    round.check(limiter.size() == round.operations(), "every key is still there");
  };
}

void build(Round& round) {
  const std::size_t granted = round.run(
      [](std::size_t index) { return static_cast<bool>(Buckets<Id>(million).try_acquire(index)); });
  round.check(granted == round.operations(), "every table took a key");
}

void full_table(Round& round, std::size_t keys) {
  Buckets<Id> limiter(keys);
  store(round, limiter, keys_for<Id>(round).first(keys));
  const std::size_t refused = round.run([&](std::size_t index) {
    return limiter.try_acquire(id_at(keys + index)).verdict() == Verdict::table_full;
  });
  round.check(refused == round.operations(), "every new key was refused");
}

template <Live Share>
void churning_table(Round& round, std::size_t keys) {
  const double before = resident_bytes();
  Churn churn(keys, Share);
  Keyed<Id, TokenBucket> limiter({.tokens = 1, .per = churn.lifetime(), .burst = 1}, room_for(keys),
                                 churn.clock());
  churn.run(round, [&](std::size_t index) {
    return static_cast<bool>(limiter.try_acquire(id_at(index)));
  });
  round.set_bytes_per_key((resident_bytes() - before) / static_cast<double>(keys));
}

const Family keyed([](Table& table) {
  add_row<Id>(table, "100 keys", 10'240, {{1}, {2}});
  add_row<Id>(table, "10k keys", 100, {{1}, {2}});
  add_row<Id>(table, "1M keys", 1, {{1}, {2}, {8}});
  add_row<Id>(table, "new keys", 0, {{1}, {2}});
  add_row<Text>(table, "10k keys, text", 50, {{2}});
  add_row<Text>(table, "new keys, text", 0, {{2}});

  const Work few{million / 4, {{2}}};
  const auto add_call = [&](const char* name, auto call) {
    table.row(std::string("keyed/10k keys, ") + name, few)
        .ours("Keyed", calling<Buckets<Id>, Id>(25, call));
  };
  add_call("peek", [](auto& limiter, Id key) { return limiter.peek(key); });
  add_call("take and put back", [](auto& limiter, Id key) {
    const Decision decision = limiter.try_acquire(key);
    limiter.put_back(key);
    return decision;
  });
  add_call("take and reset", [](auto& limiter, Id key) {
    const Decision decision = limiter.try_acquire(key);
    limiter.reset(key);
    return decision;
  });
  add_call("set and clear a rate", [](auto& limiter, Id key) {
    return limiter.set_rate(key, hourly).ok() && limiter.clear_rate(key).ok();
  });
  table.row("keyed/10k keys, windows", few).ours("Keyed", calling<Windows, Id>(25, acquire));

  const Work once{million, {{1}}};
  table.row("keyed/set_rate, per key", once).ours("Keyed", whole_table([](auto& limiter) {
                                                    keep(limiter.set_rate(hourly).ok());
                                                  }));
  table.row("keyed/trim, per key", once).ours("Keyed", whole_table([](auto& limiter) {
                                                limiter.trim();
                                              }));
  table.row("keyed/build for 1M keys", {1000, {{1}}}).ours("Keyed", build);

  add_growth_rows(table, "keyed churn 90% live", few, "Keyed", churning_table<Live::nine_tenths>);
  add_growth_rows(table, "keyed churn full", few, "Keyed", churning_table<Live::to_the_brim>);
  add_growth_rows(table, "keyed refuse full", {million, {{2}}}, "Keyed", full_table);
});

}  // namespace
}  // namespace seckill::bench
