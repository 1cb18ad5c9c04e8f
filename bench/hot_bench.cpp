// Hot keys, the local cache and lanes, beside locked containers.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <thread>
#include <type_traits>
#include <vector>

#include <absl/container/flat_hash_map.h>

#include "harness.hpp"
#include "ids.hpp"
#include "seckill/hot/hot_keys.hpp"
#include "seckill/hot/lanes.hpp"
#include "seckill/hot/local_cache.hpp"
#include "support/zipf.hpp"

namespace seckill::bench {
namespace {

using namespace std::chrono_literals;

const std::vector<std::uint64_t>& traffic(const Round& round) {
  static std::vector<std::uint64_t> keys;
  if (keys.size() < round.operations()) keys = test::zipf(1'000'000, round.operations());
  return keys;
}

// Texts repeat the short list of ids, with the same skew.
template <class Key>
decltype(auto) key_of(std::uint64_t draw, const std::vector<std::string>& texts) {
  if constexpr (std::is_same_v<Key, std::string>) {
    return texts[draw % id_count];
  } else {
    return Key{draw};
  }
}

template <class Key>
void count_in_sketch(Round& round) {
  const auto& draws = traffic(round);
  const auto& texts = ids();
  HotKeys<Key> hot;
  round.run([&](std::size_t index) { return hot.record(key_of<Key>(draws[index], texts)); });
  round.check(hot.top().front().key == key_of<Key>(0, texts), "the hottest key was found");
}

template <class Key>
void count_exactly(Round& round) {
  const auto& draws = traffic(round);
  const auto& texts = ids();
  std::mutex mutex;
  absl::flat_hash_map<Key, std::uint32_t> counts;
  // Room for the keys that occur, so it never rehashes.
  counts.reserve(std::is_same_v<Key, std::string> ? id_count : round.operations() / 5);
  round.run([&](std::size_t index) {
    const std::lock_guard lock(mutex);
    return ++counts[key_of<Key>(draws[index], texts)];
  });
  round.check(counts.at(key_of<Key>(0, texts)) > counts.at(key_of<Key>(1, texts)),
              "the hottest key was found");
}

// ask(hot, index) says whether it got the right answer. Keys 0 to 99 are hot.
Contender::Play asking(auto ask) {
  return [=](Round& round) {
    HotKeys<std::uint64_t> hot({.half_life = 1h, .hot_at = 100});
    for (std::uint64_t sighting = 0; sighting < 20'000; ++sighting) hot.record(sighting % 100);
    expect_all(round, [&](std::size_t index) { return ask(hot, index); });
  };
}

void find_in_cache(Round& round) {
  LocalCache<std::size_t, int> cache({.capacity = id_count, .ttl = 1h});
  for (std::size_t id = 0; id < id_count; ++id) cache.get(id, [] { return 7; }).IgnoreError();
  expect_all(round, [&](std::size_t index) { return cache.find(index % id_count) == 7; });
}

// Every key is new, so each call loads, and evicts or erases.
template <bool Erases>
void miss_cache(Round& round) {
  LocalCache<std::size_t, int> cache({.capacity = id_count, .ttl = 1h});
  expect_all(round, [&](std::size_t index) {
    const bool loaded = *cache.get(index, [] { return 7; }) == 7;
    if (Erases) cache.erase(index);
    return loaded;
  });
}

void hit_cache(Round& round) {
  LocalCache<std::string, int> cache({.capacity = id_count, .ttl = 1h});
  for (const std::string& id : ids()) cache.get(id, [] { return 7; }).IgnoreError();
  const std::string& key = ids().front();
  expect_all(round, [&](std::size_t) { return *cache.get(key, [] { return 0; }) == 7; });
}

// It checks the ttl, but keeps no order of use.
template <class Lock>
void hit_map(Round& round) {
  const Clock clock = Clock::coarse();
  typename Lock::mutex_type mutex;
  absl::flat_hash_map<std::string, std::pair<int, Duration>> cache;
  for (const std::string& id : ids()) cache[id] = {7, clock.now() + 1h};
  const std::string& key = ids().front();
  expect_all(round, [&](std::size_t) {
    const Lock lock(mutex);
    const auto& [value, expires_at] = cache.at(key);
    return clock.now() < expires_at && value == 7;
  });
}

// Its plain modulo moves nearly every id when a lane is added.
class LockedLanes {
 public:
  explicit LockedLanes(const LanesOptions& options)
      : queues_(options.lanes), capacity_(options.capacity) {}

  Push try_push(std::string_view item, std::size_t job) {
    Queue& queue = queues_[detail::stable_hash(item) % queues_.size()];
    const std::lock_guard lock(queue.mutex);
    if (queue.jobs.size() == capacity_) return Push::full;
    queue.jobs.push_back(job);
    return Push::pushed;
  }

  std::size_t pop_batch(std::size_t* out, std::size_t max) {
    for (std::size_t tried = 0; tried < queues_.size(); ++tried) {
      Queue& queue = queues_[turn_++ % queues_.size()];
      const std::lock_guard lock(queue.mutex);
      const std::size_t count = std::min(max, queue.jobs.size());
      if (count == 0) continue;
      std::copy_n(queue.jobs.begin(), count, out);
      queue.jobs.erase(queue.jobs.begin(), queue.jobs.begin() + static_cast<std::ptrdiff_t>(count));
      return count;
    }
    return 0;
  }

 private:
  struct alignas(detail::cache_line_bytes) Queue {
    std::mutex mutex;
    std::deque<std::size_t> jobs;
  };

  std::vector<Queue> queues_;
  std::size_t capacity_;
  alignas(detail::cache_line_bytes) std::size_t turn_ = 0;
};

template <class Queues>
void pass_through(Round& round) {
  Queues lanes({.lanes = 8, .capacity = 4096});
  const auto& items = ids();
  const std::size_t jobs = round.operations();
  std::size_t sum = 0;
  const auto produce = [&](std::size_t job) {
    while (lanes.try_push(items[job % id_count], job) != Push::pushed) std::this_thread::yield();
    return true;
  };
  const auto consume = [&] {
    std::array<std::size_t, 256> batch{};
    for (std::size_t left = jobs; left > 0;) {
      const std::size_t popped = lanes.pop_batch(batch.data(), batch.size());
      if (popped == 0) std::this_thread::yield();
      for (std::size_t at = 0; at < popped; ++at) sum += batch[at];
      left -= popped;
    }
  };
  round.run(produce, {.consumer = consume});
  round.check(sum == jobs * (jobs - 1) / 2, "every job arrived once");
}

const Family hot_rows([](Table& table) {
  table.row("hot/record", {.operations = 2'000'000, .threads = {{1}, {2}, {8}}})
      .ours("HotKeys", count_in_sketch<std::uint64_t>)
      .peer("flat_hash_map + mutex", count_exactly<std::uint64_t>);
  table.row("hot/record, text", {1'000'000, {{1}, {2}}})
      .ours("HotKeys", count_in_sketch<std::string>)
      .peer("flat_hash_map + mutex", count_exactly<std::string>);
  table.row("hot/is_hot", {1'000'000, {{2}}}).ours("HotKeys", asking([](auto& hot, auto index) {
                                                     return hot.is_hot(index % 200) ==
                                                            (index % 200 < 100);
                                                   }));
  table.row("hot/top", {2000, {{1}}}).ours("HotKeys", asking([](auto& hot, auto /*index*/) {
                                             return hot.top().size() == 100;
                                           }));
  table.row("hot/mark and unmark", {20'000, {{1}}}).ours("HotKeys", asking([](auto& hot, auto key) {
                                                           const bool marked = hot.mark(key);
                                                           hot.unmark(key);
                                                           return marked;
                                                         }));
  table.row("hot/cache find", {1'000'000, {{2}}}).ours("LocalCache", find_in_cache);
  table.row("hot/cache miss", {20'000, {{1}, {2}}}).ours("LocalCache", miss_cache<false>);
  table.row("hot/cache miss and erase", {20'000, {{1}}}).ours("LocalCache", miss_cache<true>);
  table.row("hot/cache hit", {.operations = 1'000'000})
      .ours("LocalCache", hit_cache)
      .peer("flat_hash_map + mutex", hit_map<Exclusive>)
      .peer("flat_hash_map + shared_mutex", hit_map<Shared>);
  table.row("hot/lanes", {.operations = 500'000})
      .ours("Lanes", pass_through<Lanes<std::size_t>>)
      .peer("deques + mutexes", pass_through<LockedLanes>);
});

}  // namespace
}  // namespace seckill::bench
