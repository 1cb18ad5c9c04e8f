#include "seckill/idempotency/idempotency_set.hpp"

#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <limits>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "seckill/limit/token_bucket.hpp"
#include "seckill/testing/manual_clock.hpp"
#include "support/catch.hpp"
#include "support/threads.hpp"

namespace seckill {
namespace {

using namespace std::chrono_literals;
using IdSet = IdempotencySet<std::uint64_t>;

// Eight threads each insert [first, first + count). Returns how many heard `inserted`.
std::size_t race_to_insert(IdSet& set, std::uint64_t first, std::uint64_t count) {
  std::atomic<std::size_t> inserted{0};
  test::race(8, [&](int thread) {
    for (std::uint64_t i = 0; i < count; ++i) {
      const std::uint64_t key = first + (i + static_cast<std::uint64_t>(thread / 2) * 97) % count;
      if (set.insert(key) == Insert::inserted) ++inserted;
    }
  });
  return inserted;
}

TEST_CASE("a set names the option that is wrong") {
  const auto error = [](IdSet::Options options) {
    return test::rejection([&] { const IdSet set(options); });
  };
  CHECK(test::contains(error({}), "'capacity'"));
  CHECK(test::contains(error({.capacity = static_cast<std::size_t>(-1)}), "'capacity'"));
  CHECK(test::contains(error({.capacity = 1, .ttl = 0s}), "'ttl'"));
  CHECK(test::contains(error({.capacity = 1, .ttl = -1s}), "'ttl'"));
}

TEMPLATE_TEST_CASE("no integer is reserved", "", std::int8_t, std::uint64_t) {
  using Limits = std::numeric_limits<TestType>;
  const auto ttl = GENERATE(as<std::optional<Duration>>(), std::nullopt, 1h);
  IdempotencySet<TestType> set({.capacity = 1, .ttl = ttl});
  for (const TestType key : {TestType{0}, TestType(-1), Limits::min(), Limits::max()}) {
    CHECK_FALSE(set.contains(key));
    CHECK(set.insert(key) == Insert::inserted);
    CHECK(set.insert(key) == Insert::duplicate);
    CHECK(set.erase(key));
    CHECK_FALSE(set.erase(key));
  }
}

TEST_CASE("strings of any length are compared byte for byte") {
  std::vector<std::string> keys{"Bob", "bob", "bob ", "张三", "a'--", std::string(100'000, 'x')};
  for (std::size_t size = 0; size < 300; ++size) keys.emplace_back(size, '\0');
  // They differ only in the head, or only in the tail.
  for (std::size_t at = 0; at < 64; ++at) keys.push_back(std::string(64, 'y').replace(at, 1, "z"));
  IdempotencySet<std::string> set({.capacity = keys.size()});
  for (const std::string& key : keys) REQUIRE(set.insert(key) == Insert::inserted);
  for (const std::string_view key : keys) REQUIRE(set.insert(key) == Insert::duplicate);
  CHECK(set.insert("one more") == Insert::full);
}

TEST_CASE("strings of any length give their room back as they expire") {
  ManualClock clock;
  IdempotencySet<std::string> set({.capacity = 1, .ttl = 1s}, clock);
  for (std::size_t size = 0; size < 300; ++size, clock.advance(1s)) {
    REQUIRE(set.insert(std::string(size, 'x')) == Insert::inserted);
  }
}

TEST_CASE("a set holds exactly its capacity, and one erase admits one more") {
  const std::size_t capacity = GENERATE(1U, 2U, 3U, 33U, 1000U, 100'000U);
  IdSet set(
      {.capacity = capacity, .ttl = GENERATE(as<std::optional<Duration>>(), std::nullopt, 1h)});
  CHECK(race_to_insert(set, 0, capacity) == capacity);
  CHECK(set.insert(capacity) == Insert::full);
  CHECK(set.insert(0) == Insert::duplicate);
  CHECK(set.erase(0));
  CHECK(race_to_insert(set, capacity, 100) == 1);
  CHECK(set.size() == capacity);
}

// One bucket in twenty is too small for its keys, so many of these spill.
TEST_CASE("every key of a large set is found until it is erased") {
  constexpr std::uint64_t keys = 20'000;
  IdSet set({.capacity = keys, .ttl = GENERATE(as<std::optional<Duration>>(), std::nullopt, 1h)});
  std::size_t wrong = 0;
  const auto every = [&](std::uint64_t step, auto right) {
    for (std::uint64_t key = 0; key < keys; key += step) wrong += right(key) ? 0U : 1U;
  };
  every(1, [&](auto key) { return set.insert(key) == Insert::inserted; });
  every(1, [&](auto key) { return set.insert(keys + key) == Insert::full; });
  every(2, [&](auto key) { return set.erase(key) && !set.erase(key); });
  every(1, [&](auto key) { return set.contains(key) == (key % 2 == 1); });
  CHECK(set.size() == keys / 2);
  every(1, [&](auto key) { return (set.insert(key) == Insert::duplicate) == (key % 2 == 1); });
  every(1, [&](auto key) { return set.erase(key) && !set.contains(key); });
  CHECK(wrong == 0);
  CHECK(set.size() == 0);
}

TEST_CASE("a batch of integers has its repeats and its refusals") {
  IdSet set({.capacity = 2});
  const std::array<std::uint64_t, 4> keys{5, 0, 5, 6};
  std::array<Insert, 4> outcomes{};
  CHECK(set.insert_batch(keys, outcomes) == 2);
  CHECK(outcomes ==
        std::array{Insert::inserted, Insert::inserted, Insert::duplicate, Insert::full});
}

TEST_CASE("a key lives for exactly its ttl, however often it is repeated") {
  ManualClock clock;
  IdSet set({.capacity = 1, .ttl = 10s}, clock);
  CHECK(set.insert(1) == Insert::inserted);
  clock.set(10s - 1ns);
  CHECK(set.insert(1) == Insert::duplicate);
  CHECK(set.insert(2) == Insert::full);
  clock.set(10s);
  CHECK(set.insert(2) == Insert::inserted);
  CHECK_FALSE(set.contains(1));
}

TEST_CASE("the longest ttl means for ever") {
  ManualClock clock;
  clock.set(1h);
  IdSet set({.capacity = 1, .ttl = Duration::max()}, clock);
  CHECK(set.insert(1) == Insert::inserted);
  clock.set(Duration::max());
  CHECK(set.insert(2) == Insert::full);
  CHECK(set.contains(1));
}

TEST_CASE("racing threads reclaim all expired room and no more") {
  ManualClock clock;
  IdSet set({.capacity = 2000, .ttl = 2s}, clock);
  REQUIRE(race_to_insert(set, 0, 500) == 500);
  for (std::uint64_t second = 1; second <= 10; ++second) {
    clock.advance(1s);
    REQUIRE(race_to_insert(set, second * 10'000, 3000) == (second % 2 == 1 ? 1500 : 500));
  }
}

TEST_CASE("room that is moving between threads never reads as full") {
  IdSet set({.capacity = 256, .ttl = GENERATE(as<std::optional<Duration>>(), std::nullopt, 1h)});
  REQUIRE(race_to_insert(set, 0, 252) == 252);
  std::atomic<int> failures{0};
  test::race(4, [&](int thread) {
    for (std::uint64_t i = 0; i < 30'000; ++i) {
      const std::uint64_t key = 1000 + i * 4 + static_cast<std::uint64_t>(thread);
      if (set.insert(key) != Insert::inserted || !set.erase(key)) ++failures;
    }
  });
  CHECK(failures == 0);
  CHECK(race_to_insert(set, 1000, 100) == 4);
}

TEST_CASE("a batch answers as the same inserts would one by one") {
  const std::size_t count = GENERATE(0U, 1U, 64U, 65U, 200U);
  std::vector<std::string> keys(count);
  for (std::size_t i = 0; i < count; ++i) keys[i] = std::to_string(i * i % 61);
  IdempotencySet<std::string> batched({.capacity = 20, .ttl = 1h});
  IdempotencySet<std::string> single({.capacity = 20});
  std::vector<Insert> outcomes(count);
  const std::size_t inserted = batched.insert_batch(keys, outcomes);
  for (std::size_t i = 0; i < count; ++i) REQUIRE(outcomes[i] == single.insert(keys[i]));
  CHECK(inserted == single.size());
}

// Also proves that a limiter's header compiles after the set's.
TEST_CASE("a request that a limiter refuses can be erased and tried again") {
  ManualClock clock;
  IdSet set({.capacity = 1});
  TokenBucket bucket({.tokens = 1, .per = 1s, .burst = 1, .initial = 0}, clock);
  CHECK(set.insert(7) == Insert::inserted);
  CHECK(bucket.try_acquire().verdict() == Verdict::later);
  CHECK(set.erase(7));
  CHECK(set.insert(7) == Insert::inserted);
}

TEST_CASE("a batch with too few outcomes inserts nothing") {
  IdSet set({.capacity = 10});
  const std::array<std::uint64_t, 2> keys{1, 2};
  std::array<Insert, 1> outcomes{};
  CHECK(test::contains(test::rejection([&] { set.insert_batch(keys, outcomes); }), "outcomes"));
  CHECK(set.size() == 0);
}

}  // namespace
}  // namespace seckill
