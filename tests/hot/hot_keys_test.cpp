#include "seckill/hot/hot_keys.hpp"

#include <atomic>
#include <string>
#include <vector>

#include "seckill/testing/manual_clock.hpp"
#include "support/catch.hpp"
#include "support/threads.hpp"
#include "support/zipf.hpp"

namespace seckill::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("256 KB find 95 of the top 100 of a million Zipf keys") {
  ManualClock clock;
  HotKeys<std::uint64_t> numbers({}, clock);
  HotKeys<std::string> names({}, clock);
  std::vector<std::uint32_t> exact(1'000'000);
  for (const std::uint64_t key : zipf(exact.size(), 1'000'000)) {
    ++exact[key];
    numbers.record(key);
    names.record(std::to_string(key));
  }
  std::vector<std::uint32_t> leading(100);
  std::ranges::partial_sort_copy(exact, leading, std::greater());

  int by_number = 0;
  int by_name = 0;
  for (const auto& entry : numbers.top()) by_number += exact[entry.key] >= leading.back() ? 1 : 0;
  for (const auto& entry : names.top())
    by_name += exact[std::stoul(entry.key)] >= leading.back() ? 1 : 0;
  CHECK(by_number >= 95);
  CHECK(by_name >= 95);
  CHECK(numbers.top().size() == 100);
  CHECK(numbers.top().front().key == 0);
  CHECK(numbers.count(0) <= exact[0]);
  CHECK(numbers.count(0) >= exact[0] * 99 / 100);
}

TEST_CASE("counts halve, so that a new hot key overtakes an old one") {
  ManualClock clock;
  HotKeys<std::string> hot({.top = 1, .half_life = 10s, .hot_at = 300}, clock);
  for (const char* key : {"old", "older", "oldest"}) {
    for (int i = 0; i < 1000; ++i) hot.record(key);
  }
  clock.set(10s - 1ns);
  CHECK(hot.count("old") == 1000);
  clock.set(10s);
  CHECK(hot.is_hot("old"));
  clock.set(25s);
  for (int i = 0; i < 300; ++i) hot.record("new");
  CHECK(hot.count("old") == 250);
  CHECK(!hot.is_hot("old"));
  CHECK(hot.is_hot("new"));
  CHECK(hot.top().front().key == "new");
  clock.advance(100'000h);
  CHECK(hot.top().empty());
}

TEST_CASE("a marked key is hot without traffic, until it is unmarked") {
  ManualClock clock;
  HotKeys<std::string> hot({.top = 2}, clock);
  hot.record("seen");
  CHECK(hot.mark("launch"));
  CHECK(hot.mark("launch"));
  CHECK(hot.is_hot("launch"));
  REQUIRE(hot.top().size() == 2);
  CHECK(hot.top().front().marked);
  CHECK(!hot.mark(std::string(256, 'x')));
  CHECK(hot.mark("second"));
  CHECK(!hot.mark("third"));
  hot.unmark("launch");
  CHECK(!hot.is_hot("launch"));
  CHECK(contains(rejection([] { HotKeys<int>({.bytes = 1000}); }), "'bytes'"));
}

TEST_CASE("threads that race find the hot key, and never overcount it") {
  ManualClock clock;
  HotKeys<int> hot({}, clock);
  race(4, [&](int thread) {
    for (int i = 0; i < 20'000; ++i) hot.record(i % 2 == 0 ? -1 : thread * 20'000 + i);
    static_cast<void>(hot.top());
  });
  CHECK(hot.top().front().key == -1);
  CHECK(hot.count(-1) <= 40'000);
}

TEST_CASE("the least memory that is accepted still counts") {
  ManualClock clock;
  HotKeysOptions options{.top = 1, .bytes = 1};
  while (!options.validate().ok()) ++options.bytes;
  HotKeys<std::string> hot(options, clock);
  for (int i = 0; i < 1000; ++i) hot.record(i % 2 == 0 ? "hot" : std::to_string(i));
  CHECK(hot.top().front().key == "hot");
}

TEST_CASE("a thread that is counting a key cannot undo its halving") {
  detail::Sketch sketch(1024);
  std::atomic<std::uint32_t> added = 0;
  std::atomic<bool> over = false;
  int undone = 0;
  race(2, [&](int thread) {
    if (thread == 0) {
      for (; !over; ++added) sketch.add(7);
      return;
    }
    for (int i = 0; i < 20'000; ++i) {
      const std::uint32_t before = added;
      sketch.halve(32);
      const std::uint32_t count = sketch.count(7);
      undone += count > added - before + 1 ? 1 : 0;
    }
    over = true;
  });
  CHECK(undone == 0);
}

}  // namespace
}  // namespace seckill::test
