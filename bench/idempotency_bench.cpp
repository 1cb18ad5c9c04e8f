// The key set and the map beside concurrent hash tables. A large table has a million integers or
// half as many texts; a small one has a hundredth of that.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include "growth.hpp"
#include "harness.hpp"
#include "keys.hpp"
#include "peer_tables.hpp"
#include "seckill/idempotency/idempotency_map.hpp"
#include "seckill/idempotency/idempotency_set.hpp"

namespace seckill::bench {
namespace {

using namespace std::chrono_literals;
constexpr std::size_t batch = 256;

template <class Key, bool Timed = false>
struct Ours {
  static constexpr const char* name = Timed ? "IdempotencySet with a ttl" : "IdempotencySet";

  explicit Ours(std::size_t capacity)
      : set({.capacity = capacity, .ttl = Timed ? std::optional<Duration>(24h) : std::nullopt}) {}
  bool insert(const Key& key) { return set.insert(key) == Insert::inserted; }
  bool contains(const Key& key) { return set.contains(key); }
  bool erase(const Key& key) { return set.erase(key); }

  IdempotencySet<Key> set;
};

// What a ttl asks of a peer: a deadline for each key, and our clock. Nothing is ever reclaimed.
struct PeerWithTtl {
  static constexpr const char* name = "sharded Abseil with deadlines";

  explicit PeerWithTtl(std::size_t capacity) : map(capacity) {}
  bool insert(Id key) {
    const Duration now = Clock().now();
    return map.upsert(key, [&](Duration& deadline) {
      const bool is_new = deadline <= now;
      if (is_new) deadline = now + 24h;
      return is_new;
    });
  }

  Sharded<absl::flat_hash_map<Id, Duration>> map;
};

// Builds a table for `keys` keys, and weighs it after use(table).
template <class Subject>
void weighing(Round& round, std::size_t keys, auto use) {
  const double before = resident_bytes();
  Subject subject(keys);
  use(subject);
  if constexpr (!requires { typename Subject::Unweighable; }) {
    round.set_bytes_per_key((resident_bytes() - before) / static_cast<double>(keys));
  }
}

enum class Call : std::uint8_t { add, repeat, find, miss, erase, erase_and_add };

// One call for each operation. The table holds one key for each `Share` of them.
template <Call Kind, std::size_t Share = 1>
struct SetCalls {
  template <class Set, class Key>
  static void play(Round& round) {
    const std::span<const Key> keys = keys_for<Key>(round);
    const std::size_t held = keys.size() / Share;
    const std::size_t own = held / round.threads();
    const std::size_t calls = keys.size() / round.threads();
    weighing<Set>(round, held, [&](Set& set) {
      // In another order, or keys would be read back in the order of their addresses.
      for (std::size_t i = 0; Kind != Call::add && i < held; ++i) {
        keep(set.insert(keys[i * 1'000'003 % held]));
      }
      const std::size_t yes = round.run([=, &set](std::size_t index) {
        const Key& key = keys[Share == 1 ? index : scatter(index, held)];
        if constexpr (Kind == Call::add) return set.insert(key);
        if constexpr (Kind == Call::repeat) return !set.insert(key);
        if constexpr (Kind == Call::find) return set.contains(key);
        if constexpr (Kind == Call::miss) return !set.contains(key + 1);
        if constexpr (Kind == Call::erase) return set.erase(key);
        if constexpr (Kind == Call::erase_and_add) {
          const Key& mine = keys[index / calls * own + scatter(index, own)];
          return set.erase(mine) && set.insert(mine);
        }
      });
      round.check(yes == keys.size(), "every answer was right");
    });
  }
};

// We touch our memory when built and the peers as keys come, so this counts both.
struct BuildAndFill {
  template <class Set, class Key>
  static void play(Round& round) {
    const std::span<const Key> keys = keys_for<Key>(round);
    std::unique_ptr<Set> set;
    std::size_t stored = 0;
    keep(resident_bytes());  // Makes the allocator give back the last round's pages.
    round.run_job([&] {
      set = std::make_unique<Set>(keys.size());
      for (const Key& key : keys) stored += set->insert(key) ? 1U : 0U;
    });
    round.check(stored == keys.size(), "every key was stored");
  }
};

template <class Subject>
void build(Round& round) {
  std::unique_ptr<Subject> subject;
  round.run_job([&] { subject = std::make_unique<Subject>(round.operations()); });
  round.check(subject->insert({}), "it takes a key");
}

template <bool Repeats>
void in_batches(Round& round) {
  const std::span<const Id> keys = keys_for<Id>(round);
  Ours<Id> ours(keys.size());
  for (std::size_t i = 0; Repeats && i < keys.size(); ++i) {
    keep(ours.insert(keys[i * 1'000'003 % keys.size()]));
  }
  const std::size_t inserted = round.run(
      [&ours, keys, outcomes = std::array<Insert, batch>{}](std::size_t index) mutable {
        return ours.set.insert_batch(keys.subspan(index, batch), outcomes);
      },
      {.batch = batch});
  round.check(inserted == (Repeats ? 0 : keys.size()), "each key was new once");
}

void count_keys(Round& round) {
  Ours<Id, true> ours(round.operations());
  for (const Id key : keys_for<Id>(round)) keep(ours.insert(key));
  std::size_t size = 0;
  round.run_job([&] { size = ours.set.size(); });
  round.check(size == round.operations(), "every key was counted");
}

template <class Game, class Key, class Peer>
void add_peer(Row& row) {
  row.peer(Peer::name, Game::template play<Peer, Key>);
}

template <class Game, class Key>
Row& add_peers(Row& row) {
  add_peer<Game, Key, Sharded<absl::flat_hash_set<Key>>>(row);
#ifdef SECKILL_BENCH_FOLLY
  add_peer<Game, Key, Boost<boost::concurrent_flat_set<Key>>>(row);
  if constexpr (std::is_same_v<Key, Id> && !std::is_same_v<Game, SetCalls<Call::erase>> &&
                !std::is_same_v<Game, SetCalls<Call::erase_and_add, 100>>) {
    add_peer<Game, Key, FollySet>(row);
  }
#else
  row.missing("Boost 1.91 and folly");
#endif
  return row;
}

template <class Game, class Key, bool Timed = false>
Row& add_set_row(Table& table, const std::string& name, std::vector<Threads> threads) {
  constexpr bool text = std::is_same_v<Key, Text>;
  Row& row = table.row("set/" + name + (text ? ", text" : "") + (Timed ? ", ttl" : ""),
                       {text ? million / 2 : million, std::move(threads)});
  row.ours(Ours<Key, Timed>::name, Game::template play<Ours<Key, Timed>, Key>);
  return add_peers<Game, Key>(row);
}

template <Call Kind>
void add_insert_rows(Table& table, const std::string& name, const std::vector<Threads>& lasting,
                     const std::vector<Threads>& timed) {
  using Game = SetCalls<Kind>;
  Row& row = add_set_row<Game, Id>(table, name, lasting);
#ifdef SECKILL_BENCH_TBB
  add_peer<Game, Id, TbbSet<Id>>(row);
#else
  row.missing("TBB");
#endif
  add_set_row<Game, Id, true>(table, name, timed)
      .reference(PeerWithTtl::name, Game::template play<PeerWithTtl, Id>);
  add_set_row<Game, Text>(table, name, {{2}});
  add_set_row<Game, Text, true>(table, name, {{2}});
  add_peers<Game, Id>(table.row("set/" + name + ", batch", {million, {{2}}}))
      .ours("insert_batch", in_batches < Kind == Call::repeat >);
}

// Fills a set, and expects `successes` from operation(set, index).
template <class Set>
void when_full(Round& round, std::size_t keys, std::size_t successes, auto operation) {
  weighing<Set>(round, keys, [&](Set& set) {
    for (std::size_t i = 0; i < keys; ++i) keep(set.insert(id_at(i)));
    const auto on_set = [&set, operation](std::size_t index) { return operation(set, index); };
    round.check(round.run(on_set) == successes, "answers were right");
  });
}

void repeating(Round& round, std::size_t keys) {
  when_full<Ours<Id>>(round, keys, 0, [keys](auto& set, std::size_t index) {
    return set.insert(id_at(scatter(index, keys)));
  });
}

void refusing(Round& round, std::size_t keys) {
  when_full<Ours<Id, true>>(round, keys, 0, [keys](auto& set, std::size_t index) {
    return set.insert(id_at(keys + index));
  });
}

// The only room is one erased key's.
void swapping(Round& round, std::size_t keys) {
  const std::size_t calls = round.operations() / round.threads();
  const std::size_t own = keys / round.threads();
  when_full<Ours<Id, true>>(round, keys, round.operations(), [=](auto& set, std::size_t index) {
    const std::size_t turn = index % calls;
    const std::size_t oldest = turn < own ? index / calls * own + turn : keys + index - own;
    return set.erase(id_at(oldest)) && set.insert(id_at(keys + index));
  });
}

template <Live Share>
void churning(Round& round, std::size_t keys) {
  Churn churn(keys, Share);
  IdempotencySet<Id> set({.capacity = keys, .ttl = churn.lifetime()}, churn.clock());
  churn.run(round,
            [&set](std::size_t index) { return set.insert(id_at(index)) == Insert::inserted; });
}

template <class Key, class Result>
struct OurMap {
  explicit OurMap(std::size_t capacity) : map({.capacity = capacity, .ttl = 24h, .lease = 30s}) {}
  bool insert(const Key& key) { return map.begin(key, 7).complete(Result{}); }
  bool replay(const Key& key) { return map.begin(key, 7).result() != nullptr; }
  bool abandon(const Key& key) { return map.begin(key, 7).abandon(); }

  IdempotencyMap<Key, Result> map;
};

template <class Result>
struct Request {
  Id fingerprint;
  Duration deadline;
  std::optional<Result> result{};
};

// The same steps and reads of the same clock, but nothing is ever reclaimed.
template <class Map, class Result>
struct PeerMap {
  using Key = typename Map::Key;

  explicit PeerMap(std::size_t capacity) : map(capacity) {}

  bool insert(const Key& key) {
    if (!begin(key)) return false;
    const Duration deadline = Clock().now() + 24h;
    map.visit(key, [&](Request<Result>& request) { request = {7, deadline, Result{}}; });
    return true;
  }
  bool replay(const Key& key) {
    const Duration now = Clock().now();
    std::optional<Result> result;
    map.visit(key, [&](const Request<Result>& request) {
      if (request.fingerprint == 7 && now < request.deadline) result = request.result;
    });
    return result.has_value();
  }
  bool abandon(const Key& key) { return begin(key) && map.erase(key); }
  bool begin(const Key& key) { return map.emplace(key, Request<Result>{7, Clock().now() + 30s}); }

  Map map;
};

template <Call Kind, class Map, class Key>
void map_calls(Round& round) {
  const std::span<const Key> keys = keys_for<Key>(round);
  weighing<Map>(round, keys.size(), [&](Map& map) {
    for (std::size_t i = 0; Kind == Call::repeat && i < keys.size(); ++i) {
      keep(map.insert(keys[i * 1'000'003 % keys.size()]));
    }
    const std::size_t yes = round.run([&map, keys](std::size_t index) {
      if constexpr (Kind == Call::add) return map.insert(keys[index]);
      if constexpr (Kind == Call::repeat) return map.replay(keys[index]);
      if constexpr (Kind == Call::erase) return map.abandon(keys[index]);
    });
    round.check(yes == keys.size(), "every answer was right");
  });
}

template <Call Kind, class Key, class Result>
void add_map_row(Table& table, const std::string& name, std::vector<Threads> threads) {
  using Abseil = Sharded<absl::flat_hash_map<Key, Request<Result>>>;
  Row& row =
      table.row("map/" + name, {std::is_same_v<Key, Id> ? million / 2 : million / 4, threads})
          .ours("IdempotencyMap", map_calls<Kind, OurMap<Key, Result>, Key>)
          .peer(Abseil::name, map_calls<Kind, PeerMap<Abseil, Result>, Key>);
#ifdef SECKILL_BENCH_FOLLY
  using Concurrent = Boost<boost::concurrent_flat_map<Key, Request<Result>>>;
  row.peer(Concurrent::name, map_calls<Kind, PeerMap<Concurrent, Result>, Key>);
#else
  row.missing("Boost 1.91");
#endif
}

const Family idempotency([](Table& table) {
  add_insert_rows<Call::add>(table, "new", {{1}, {2}, {8}}, {{1}, {2}});
  add_insert_rows<Call::repeat>(table, "repeat", {{1}, {2}, {8}}, {{1}, {2}});
  add_set_row<SetCalls<Call::repeat, 100>, Id>(table, "repeat, small", {{2}});
  add_set_row<SetCalls<Call::repeat, 100>, Text>(table, "repeat, small", {{2}});
  add_set_row<SetCalls<Call::find>, Id>(table, "contains", {{2}});
  add_set_row<SetCalls<Call::miss>, Id>(table, "contains not", {{2}});
  add_set_row<SetCalls<Call::erase>, Id>(table, "erase", {{2}});
  add_set_row<SetCalls<Call::erase_and_add, 100>, Id>(table, "erase + insert, small", {{2}});
  add_set_row<BuildAndFill, Id>(table, "build and fill", {{1}});

  const Work once{million, {{1}}};
  table.row("set/build, per key", once)
      .ours(Ours<Id>::name, build<Ours<Id>>)
      .reference(Ours<Id, true>::name, build<Ours<Id, true>>)
      .reference("with texts", build<Ours<Text>>);
  table.row("set/size, per key", once).ours(Ours<Id, true>::name, count_keys);

  const Work many{million, {{2}}};
  const Work few{million / 4, {{2}}};
  const std::string timed = Ours<Id, true>::name;
  add_growth_rows(table, "set repeat", many, Ours<Id>::name, repeating);
  add_growth_rows(table, "set churn 90% live", few, timed, churning<Live::nine_tenths>);
  add_growth_rows(table, "set churn full", few, timed, churning<Live::to_the_brim>);
  add_growth_rows(table, "set refuse full", many, timed, refusing);
  add_growth_rows(table, "set erase + insert full", few, timed, swapping);

  add_map_row<Call::add, Id, Id>(table, "begin and complete", {{1}, {2}, {8}});
  add_map_row<Call::add, Text, Text>(table, "begin and complete, text", {{2}});
  add_map_row<Call::repeat, Id, Id>(table, "replay", {{2}});
  add_map_row<Call::repeat, Text, Text>(table, "replay, text", {{2}});
  add_map_row<Call::erase, Id, Id>(table, "begin and abandon", {{2}});
  table.row("map/build, per key", once).ours("IdempotencyMap", build<OurMap<Id, Id>>);
});

}  // namespace
}  // namespace seckill::bench
