// Hot keys, the local cache and lanes, beside locked containers.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <thread>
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

void count_in_sketch(Round& round) {
  const auto& keys = traffic(round);
  HotKeys<std::uint64_t> hot;
  round.run([&](std::size_t index) { return hot.record(keys[index]); });
  round.check(hot.top().front().key == 0, "the hottest key was found");
}

void count_exactly(Round& round) {
  const auto& keys = traffic(round);
  std::mutex mutex;
  absl::flat_hash_map<std::uint64_t, std::uint32_t> counts;
  counts.reserve(round.operations() / 5);  // Room for the keys that occur, so it never rehashes.
  round.run([&](std::size_t index) {
    const std::lock_guard lock(mutex);
    return ++counts[keys[index]];
  });
  round.check(counts.at(0) > counts.at(1), "the hottest key was found");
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
  table.row("hot/record", {.operations = 2'000'000, .threads = {{1, 2}, {2, 2}, {8, 2}}})
      .ours("HotKeys", count_in_sketch)
      .peer("flat_hash_map + mutex", count_exactly);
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
