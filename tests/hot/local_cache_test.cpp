#include "seckill/hot/local_cache.hpp"

#include <atomic>
#include <memory>
#include <optional>
#include <stdexcept>
#include <string>
#include <thread>

#include "seckill/testing/manual_clock.hpp"
#include "support/catch.hpp"
#include "support/status.hpp"
#include "support/threads.hpp"

namespace seckill::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("a value is loaded once, and again when its ttl ends") {
  ManualClock clock;
  LocalCache<std::string, int> cache({.capacity = 10, .ttl = 2s}, clock);
  int loads = 0;
  const auto load = [&] { return ++loads; };
  CHECK(!cache.find("stock"));
  CHECK(must(cache.get("stock", load)) == 1);
  clock.set(2s - 1ns);
  CHECK(must(cache.get("stock", load)) == 1);
  clock.set(2s);
  CHECK(must(cache.get("stock", load)) == 2);
  cache.erase("stock");
  CHECK(must(cache.get("stock", load)) == 3);
  CHECK(contains(rejection([] { LocalCache<int, int>({.capacity = 1}); }), "'ttl'"));
}

TEST_CASE("concurrent misses cause one load, which holds up no other key") {
  ManualClock clock;
  LocalCache<int, int> cache({.capacity = 10, .ttl = 2s}, clock);
  std::atomic<int> arrived = 0;
  std::atomic<int> loads = 0;
  std::atomic<int> sum = 0;
  race(32, [&](int) {
    must(cache.get(2, [] { return 0; }));
    ++arrived;
    sum += must(cache.get(1, [&] {
      while (arrived < 32) std::this_thread::yield();
      return ++loads;
    }));
  });
  CHECK(loads == 1);
  CHECK(sum == 32);
}

TEST_CASE("a load that fails or throws is not kept") {
  LocalCache<int, int> cache({.capacity = 10, .ttl = 1h});
  CHECK(fails_with(cache.get(1, [] { return absl::UnavailableError("down"); }), "down"));
  CHECK_THROWS_AS(cache.get(1, []() -> int { throw std::runtime_error("boom"); }),
                  std::runtime_error);
  CHECK(cache.size() == 0);
  CHECK(must(cache.get(1, [] { return 7; })) == 7);
}

TEST_CASE("a value that was erased while it loaded is not kept") {
  LocalCache<int, int> cache({.capacity = 10, .ttl = 1h});
  CHECK(must(cache.get(1, [&] {
          cache.erase(1);
          return 7;
        })) == 7);
  CHECK(!cache.find(1));
}

TEST_CASE("a scan through a full cache does not push out the keys in use") {
  ManualClock clock;
  LocalCache<int, int> cache({.capacity = 100, .ttl = 1s}, clock);
  int hot_loads = 0;
  int wrong = 0;
  for (int i = 0; i < 5000; ++i) {
    must(cache.get(-1 - i % 10, [&] { return ++hot_loads; }));
    wrong += must(cache.get(i, [&] { return i; })) == i && cache.size() <= 100 ? 0 : 1;
  }
  CHECK(hot_loads == 10);
  CHECK(wrong == 0);
}

TEST_CASE("an optional value tells a miss from a cached absence") {
  ManualClock clock;
  LocalCache<int, std::optional<int>> cache({.capacity = 10, .ttl = 1s}, clock);
  CHECK(!cache.find(1).has_value());
  CHECK(must(cache.get(1, [] { return std::optional(7); })) == 7);
  CHECK(!must(cache.get(2, [] { return std::optional<int>(); })));
  CHECK(!must(cache.get(2, [] { return std::optional(7); })));
}

TEST_CASE("an evicted value is destroyed outside the lock") {
  ManualClock clock;
  std::size_t seen = 0;
  LocalCache<int, std::shared_ptr<void>> cache({.capacity = 1, .ttl = 1s}, clock);
  const auto look = [&](void*) { seen = cache.size(); };
  must(cache.get(1, [&] { return std::shared_ptr<void>(nullptr, look); }));
  must(cache.get(2, [] { return std::shared_ptr<void>(); }));
  CHECK(seen == 1);
}

TEST_CASE("loads, failures, erasures and evictions race without mixing up keys") {
  ManualClock clock;
  LocalCache<std::string, std::string> cache({.capacity = 4, .ttl = 1s}, clock);
  std::atomic<int> wrong = 0;
  race(4, [&](int thread) {
    for (int i = 0; i < 500; ++i) {
      const std::string key = std::to_string(i * (thread + 1) % 7);
      if (i % 11 == 0) cache.erase(key);
      const auto got = cache.get(key, [&]() -> absl::StatusOr<std::string> {
        if (i % 5 == 0) return absl::UnavailableError(key);
        return key;
      });
      const std::string said = got.ok() ? *got : std::string(got.status().message());
      wrong += said == key ? 0 : 1;
    }
  });
  CHECK(wrong == 0);
  CHECK(cache.size() == 4);
}

}  // namespace
}  // namespace seckill::test
