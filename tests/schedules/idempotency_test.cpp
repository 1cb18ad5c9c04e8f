#include "schedules/verify.hpp"

#include <chrono>
#include <optional>

#include "seckill/idempotency/idempotency_set.hpp"
#include "seckill/testing/manual_clock.hpp"

namespace seckill::test {
namespace {

using namespace std::chrono_literals;

TEST_CASE("of two who insert a key, one is first, and the other sees what it did before") {
  const auto ttl = GENERATE(std::optional<Duration>(), std::optional<Duration>(1s));
  verify([&] {
    ManualClock clock;
    IdempotencySet<int> set({.capacity = 1, .ttl = ttl}, clock);
    Note note;
    Insert writer{};
    Insert reader{};
    bool seen = false;
    interleave(
        [&] {
          note.write();
          writer = set.insert(7);
        },
        [&] {
          reader = set.insert(7);
          seen = note.written();
        });
    expect(writer == Insert::inserted ? reader == Insert::duplicate && seen
                                      : writer == Insert::duplicate && reader == Insert::inserted);
  });
}

TEST_CASE("a key that has expired is inserted again once") {
  verify([] {
    ManualClock clock;
    IdempotencySet<int> set({.capacity = 1, .ttl = 1s}, clock);
    expect(set.insert(7) == Insert::inserted);
    clock.advance(1s);
    int inserted = 0;
    const auto insert = [&] { inserted += set.insert(7) == Insert::inserted ? 1 : 0; };
    interleave(insert, insert);
    expect(inserted == 1 && set.size() == 1);
  });
}

// A capacity of 64 makes two shards. Over these keys, the room lies in a key's own or in the other.
TEST_CASE("a set fills to exactly its capacity, whichever shard has the room") {
  const int room = GENERATE(1, 2);
  const int key = GENERATE(range(100, 106));
  const auto scenario = [&] {
    IdempotencySet<int> set({.capacity = 64});
    for (int old = 1; old <= 64 - room; ++old) expect(set.insert(old) == Insert::inserted);
    int inserted = 0;
    const auto insert = [&](int fresh) {
      inserted += set.insert(fresh) == Insert::inserted ? 1 : 0;
    };
    interleave([&] { insert(key); }, [&] { insert(key + 1); });
    expect(inserted == room && set.size() == 64);
  };
  verify(scenario, shallow);
}

TEST_CASE("two full shards that ask each other for room do not deadlock") {
  const int key = GENERATE(range(100, 106));
  const auto scenario = [&] {
    IdempotencySet<int> set({.capacity = 64});
    for (int old = 1; old <= 64; ++old) expect(set.insert(old) == Insert::inserted);
    // Leaves both shards advertising room that they no longer have.
    for (int old = 1; old <= 8; ++old)
      expect(set.erase(old) && set.insert(old) == Insert::inserted);
    int refused = 0;
    const auto insert = [&](int fresh) { refused += set.insert(fresh) == Insert::full ? 1 : 0; };
    interleave([&] { insert(key); }, [&] { insert(key + 1); });
    expect(refused == 2);
  };
  verify(scenario, {.preemptions = 1, .stale_reads = 1});
}

}  // namespace
}  // namespace seckill::test
