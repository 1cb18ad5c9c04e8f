// The key set and the map beside concurrent hash tables. Every table is sized up front. The peers
// have no bound and no expiry, so they do less.

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/flat_hash_set.h>
#include <absl/hash/hash.h>
#ifdef SECKILL_BENCH_FOLLY
#include <folly/AtomicHashMap.h>
#endif
#ifdef SECKILL_BENCH_TBB
#include <tbb/concurrent_hash_map.h>
#endif

#include "growth.hpp"
#include "harness.hpp"
#include "seckill/detail/base/spin_lock.hpp"
#include "seckill/idempotency/idempotency_map.hpp"
#include "seckill/idempotency/idempotency_set.hpp"

namespace seckill::bench {
namespace {

using namespace std::chrono_literals;
using Id = std::uint64_t;
constexpr std::size_t batch = 256;

// Distinct for distinct indices, and scattered like real request ids.
Id id_at(std::size_t index) { return (index + 1) * 0x9e3779b97f4a7c15; }

template <class Key>
std::vector<Key> keys_for(const Round& round) {
  std::vector<Key> keys;
  keys.reserve(round.operations());
  for (std::size_t i = 0; i < round.operations(); ++i) {
    if constexpr (std::is_same_v<Key, Id>) {
      keys.push_back(id_at(i));
    } else {
      keys.push_back(std::to_string(id_at(i)));
      keys.back().resize(36, '-');  // as long as a UUID
    }
  }
  return keys;
}

template <class Key>
struct Ours {
  explicit Ours(std::size_t capacity) : set({.capacity = capacity}) {}
  bool insert(const Key& key) { return set.insert(key) == Insert::inserted; }
  IdempotencySet<Key> set;
};

struct OursWithTtl {
  explicit OursWithTtl(std::size_t capacity) : set({.capacity = capacity, .ttl = 24h}) {}
  bool insert(Id key) { return set.insert(key) == Insert::inserted; }
  IdempotencySet<Id> set;
};

template <class Hashed>
class Sharded {
 public:
  explicit Sharded(std::size_t capacity) {
    for (Shard& shard : shards_) shard.table.reserve(capacity / shards_.size() * 11 / 10);
  }

  template <class Key, class Use>
  bool with(const Key& key, Use use) {
    Shard& shard = shards_[absl::HashOf(key) >> 56];
    const std::lock_guard hold(shard.lock);
    return use(shard.table);
  }

  template <class Key>
  bool insert(const Key& key) {
    return with(key, [&](Hashed& table) { return table.insert(key).second; });
  }

 private:
  struct alignas(64) Shard {
    detail::SpinLock lock;
    Hashed table;
  };
  std::array<Shard, 256> shards_;
};

#ifdef SECKILL_BENCH_FOLLY
struct Folly {
  explicit Folly(std::size_t capacity) : map(capacity) {}
  bool insert(Id key) { return map.insert(key, true).second; }
  folly::AtomicHashMap<Id, bool> map;
};
#endif

#ifdef SECKILL_BENCH_TBB
template <class Key>
struct Tbb {
  // Its allocator reuses the memory of earlier rounds, so the resident size would flatter it.
  using Unweighable = void;

  explicit Tbb(std::size_t capacity) : map(capacity) {}
  bool insert(const Key& key) { return map.insert({key, true}); }
  tbb::concurrent_hash_map<Key, bool> map;
};
#endif

enum class Keys : std::uint8_t { fresh, repeated };

// `time` inserts all the keys and returns how many were new.
template <class Set, class Key, Keys Kind, class Time>
void fill(Round& round, Time time) {
  const std::vector<Key> keys = keys_for<Key>(round);
  const double before = resident_bytes();
  Set set(keys.size());
  if (Kind == Keys::repeated) {
    // In another order, or heap-held keys would be read back in the order of their addresses.
    for (std::size_t i = 0; i < keys.size(); ++i)
      keep(set.insert(keys[i * 1'000'003 % keys.size()]));
  }
  const std::size_t inserted = time(set, std::span(keys));
  if constexpr (!requires { typename Set::Unweighable; }) {
    round.set_bytes_per_key((resident_bytes() - before) / static_cast<double>(keys.size()));
  }
  round.check(inserted == (Kind == Keys::fresh ? keys.size() : 0), "each key was new once");
}

template <class Set, class Key, Keys Kind>
void one_by_one(Round& round) {
  fill<Set, Key, Kind>(round, [&](Set& set, std::span<const Key> keys) {
    return round.run([&set, keys](std::size_t index) { return set.insert(keys[index]); });
  });
}

template <Keys Kind>
void in_batches(Round& round) {
  fill<Ours<Id>, Id, Kind>(round, [&](Ours<Id>& ours, std::span<const Id> keys) {
    return round.run(
        [&ours, keys, outcomes = std::array<Insert, batch>{}](std::size_t index) mutable {
          return ours.set.insert_batch(keys.subspan(index, batch), outcomes);
        },
        {.batch = batch});
  });
}

template <class Key, Keys Kind>
Row& add_peers(Row& row) {
  row.peer("sharded Abseil", one_by_one<Sharded<absl::flat_hash_set<Key>>, Key, Kind>);
#ifdef SECKILL_BENCH_TBB
  row.peer("TBB", one_by_one<Tbb<Key>, Key, Kind>);
#else
  row.missing("TBB");
#endif
  if constexpr (std::is_same_v<Key, Id>) {
#ifdef SECKILL_BENCH_FOLLY
    row.peer("folly::AtomicHashMap", one_by_one<Folly, Id, Kind>);
#else
    row.missing("folly::AtomicHashMap");
#endif
  }
  return row;
}

template <Keys Kind>
void add_set_rows(Table& table, const std::string& name) {
  add_peers<Id, Kind>(table.row("set/" + name, {million, {{1}, {2, 2}, {8}}}))
      .ours("IdempotencySet", one_by_one<Ours<Id>, Id, Kind>)
      .reference("IdempotencySet with a ttl", one_by_one<OursWithTtl, Id, Kind>);
  add_peers<Id, Kind>(table.row("set/" + name + " batch", {million, {{2, 4}}}))
      .ours("insert_batch", in_batches<Kind>);
  add_peers<std::string, Kind>(table.row("set/" + name + " string", {million, {{2, 1.5}}}))
      .ours("IdempotencySet", one_by_one<Ours<std::string>, std::string, Kind>);
}

template <class Set>
void store_ids(Round& round, Set& set, std::size_t keys) {
  std::size_t stored = 0;
  for (std::size_t i = 0; i < keys; ++i) stored += set.insert(id_at(i)) ? 1U : 0U;
  round.check(stored == keys, "every key was stored");
}

// Fills a set, weighs it, and expects `successes` from operation(set, index).
template <class Set, class Operation>
void when_full(Round& round, std::size_t keys, std::size_t successes, Operation operation) {
  const double before = resident_bytes();
  Set set(keys);
  store_ids(round, set, keys);
  round.set_bytes_per_key((resident_bytes() - before) / static_cast<double>(keys));
  const auto on_set = [&set, operation](std::size_t index) { return operation(set, index); };
  round.check(round.run(on_set) == successes, "answers were right");
}

void repeating(Round& round, std::size_t keys) {
  when_full<Ours<Id>>(round, keys, 0, [keys](Ours<Id>& set, std::size_t index) {
    return set.insert(id_at((id_at(index) >> 32) * keys >> 32));
  });
}

void refusing(Round& round, std::size_t keys) {
  when_full<OursWithTtl>(round, keys, 0, [keys](OursWithTtl& set, std::size_t index) {
    return set.insert(id_at(keys + index));
  });
}

// The hardest case: the only room is one erased key's, and nearly always in another shard.
void swapping(Round& round, std::size_t keys) {
  const std::size_t calls = round.operations() / round.threads();
  const std::size_t own = keys / round.threads();
  when_full<OursWithTtl>(round, keys, round.operations(), [=](OursWithTtl& set, std::size_t index) {
    const std::size_t turn = index % calls;
    const std::size_t oldest = turn < own ? index / calls * own + turn : keys + index - own;
    return set.set.erase(id_at(oldest)) && set.insert(id_at(keys + index));
  });
}

template <Live Share>
void churning(Round& round, std::size_t keys) {
  Churn churn(keys, Share);
  IdempotencySet<Id> set({.capacity = keys, .ttl = churn.lifetime()}, churn.clock());
  churn.run(round,
            [&set](std::size_t index) { return set.insert(id_at(index)) == Insert::inserted; });
}

void map_first_call(Round& round) {
  const double before = resident_bytes();
  IdempotencyMap<Id, Id> map({.capacity = round.operations(), .ttl = 24h, .lease = 30s});
  const std::size_t stored =
      round.run([&map](std::size_t index) { return map.begin(id_at(index), 7).complete(index); });
  round.set_bytes_per_key((resident_bytes() - before) / static_cast<double>(round.operations()));
  round.check(stored == round.operations(), "every result was stored");
}

// The same two steps and clock reads, but nothing is ever reclaimed.
void abseil_first_call(Round& round) {
  struct Call {
    Id fingerprint;
    Duration deadline;
    Id result = 0;
    bool done = false;
  };
  const double before = resident_bytes();
  Sharded<absl::flat_hash_map<Id, Call>> map(round.operations());
  const std::size_t stored = round.run([&map](std::size_t index) {
    const Id key = id_at(index);
    const Call claim{7, Clock().now() + 30s};
    if (!map.with(key, [&](auto& calls) { return calls.emplace(key, claim).second; })) return false;
    const Call finished{7, Clock().now() + 24h, index, true};
    return map.with(key, [&](auto& calls) { return !std::exchange(calls.at(key), finished).done; });
  });
  round.set_bytes_per_key((resident_bytes() - before) / static_cast<double>(round.operations()));
  round.check(stored == round.operations(), "every result was stored");
}

const Family idempotency([](Table& table) {
  add_set_rows<Keys::fresh>(table, "new");
  add_set_rows<Keys::repeated>(table, "repeat");

  const Work many{million, {{2}}};
  const Work few{million / 4, {{2}}};
  const std::string timed = "IdempotencySet with a ttl";
  add_growth_rows(table, "set repeat", many, "IdempotencySet", repeating);
  add_growth_rows(table, "set churn 90% live", few, timed, churning<Live::nine_tenths>);
  add_growth_rows(table, "set churn full", few, timed, churning<Live::to_the_brim>);
  add_growth_rows(table, "set refuse full", many, timed, refusing);
  add_growth_rows(table, "set erase + insert full", few, timed, swapping);

  table.row("map/begin and complete", {million / 2})
      .ours("IdempotencyMap", map_first_call)
      .peer("sharded Abseil, unbounded", abseil_first_call);
});

}  // namespace
}  // namespace seckill::bench
