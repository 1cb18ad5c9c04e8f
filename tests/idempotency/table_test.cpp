#include "seckill/core/detail/table/table.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <limits>
#include <map>
#include <new>
#include <random>
#include <string>
#include <type_traits>
#include <vector>

#include "seckill/core/detail/secret_hash.hpp"
#include "support/catch.hpp"

namespace seckill::detail {
namespace {

// Integer keys with any deadlines, under a hash that has only `hashes` values.
template <bool Grows>
struct PlainCells {
  static constexpr bool grows = Grows;
  static constexpr bool needs_destroy = false;
  static constexpr std::size_t max_searches = std::numeric_limits<std::size_t>::max();

  struct Cell {
    std::uint64_t key;
    Duration deadline;
  };

  PlainCells(std::size_t capacity, std::uint64_t values) : all(capacity), hashes(values) {}

  std::uint64_t hash(std::uint64_t key) const { return key % hashes * 0x9e3779b97f4a7c15; }
  std::uint64_t hash_at(Position cell) const { return hash(all.at(cell).key); }
  static void prepare(Position /*cell*/) {}
  bool due(Position cell, Duration now, Duration& bound) const {
    if (!expire(cell, now)) bound = std::min(bound, all[cell].deadline);
    return expire(cell, now);
  }
  bool expire(Position cell, Duration now) const { return all.at(cell).deadline <= now; }
  static void destroy(Position /*cell*/) {}

  auto holding(std::uint64_t key) const {
    return [this, key](Position cell) { return all.at(cell).key == key; };
  }

  std::vector<Cell> all;
  std::uint64_t hashes;
};

// Stores the key or moves its deadline. False if there is no room.
template <class Cells>
bool put(Table<Cells>& table, std::uint64_t key, Duration now, Duration deadline) {
  Cells& cells = table.cells();
  Position place = 0;
  bool moved = false;
  const auto store = [&](Position cell) {
    cells.all.at(place = cell) = {key, deadline};
    return deadline;
  };
  const auto move = [&](Position cell) {
    moved = deadline < cells.all[cell].deadline;
    store(cell);
  };
  if (!table.visit_or_add(cells.hash(key), now, cells.holding(key), move, std::true_type(), store))
    return false;
  if (moved) table.advance_deadline(place, deadline);
  return true;
}

TEMPLATE_TEST_CASE("the table agrees with a plain map, however its keys collide and expire", "",
                   PlainCells<false>, PlainCells<true>) {
  const auto capacity = GENERATE(as<std::size_t>(), 1, 3, 37, 1700);
  const auto hashes = GENERATE(as<std::uint64_t>(), 1, 90, 1'000'000);
  CAPTURE(capacity, hashes);
  std::mt19937_64 random(capacity + hashes);
  Table<TestType> table(capacity, hashes);
  TestType& cells = table.cells();
  std::map<std::uint64_t, Duration> model;
  std::size_t refusals = 0;
  Duration now{};
  for (std::size_t step = 0; step < 2000 + 6 * capacity; ++step) {
    if (random() % (capacity / 16 + 1) == 0) {
      ++now;
      std::erase_if(model, [&](const auto& entry) { return entry.second <= now; });
    }
    const std::uint64_t key = random() % (4 * capacity);
    const std::uint64_t action = random() % 400;
    const auto live = [&](Position cell) {
      return cells.holding(key)(cell) && !cells.expire(cell, now);
    };
    if (action == 0) {
      table.drop_expired(now);
      REQUIRE(table.size() == model.size());
    } else if (action == 1) {
      const auto later = [&](std::uint64_t any) { return now + Duration(1 + any * 7 % 90); };
      table.revise(now, [&](Position cell) {
        if (!cells.expire(cell, now)) cells.all[cell].deadline = later(cells.all[cell].key);
      });
      for (auto& [any, deadline] : model) deadline = later(any);
    } else if (action < 40) {
      REQUIRE(table.erase(cells.hash(key), live) == (model.erase(key) == 1));
    } else if (action < 80) {
      REQUIRE(table.visit(cells.hash(key), live, [](Position) {}) == model.contains(key));
      REQUIRE(table.has_room(now) == (model.size() < capacity));
    } else {
      const Duration deadline = now + Duration(1 + random() % 90);
      const bool fits = model.contains(key) || model.size() < capacity;
      REQUIRE(put(table, key, now, deadline) == fits);
      if (fits) model[key] = deadline;
      refusals += fits ? 0 : 1;
    }
  }
  CHECK(refusals > 0);
}

TEST_CASE("a key that cannot be allocated costs no room") {
  Table<PlainCells<false>> table(2, 1U);
  const auto fail = [](Position) -> Duration { throw std::bad_alloc(); };
  for (std::uint64_t key = 0; key < 2; ++key) {
    CHECK_THROWS_AS(table.visit_or_add(
                        0, {}, table.cells().holding(key), [](Position) {}, std::true_type(), fail),
                    std::bad_alloc);
    CHECK(put(table, key, {}, Duration(9)));
  }
  CHECK_FALSE(put(table, 2, {}, Duration(9)));
}

TEST_CASE("only runs of cells that hold no key are offered as gaps") {
  constexpr std::uint64_t keys = std::uint64_t{3} * 4096;
  Table<PlainCells<true>> table(keys, keys);
  for (std::uint64_t key = 0; key < keys; ++key) {
    REQUIRE(put(table, key, {}, Duration(key == 5000 ? 2 : 1)));
  }
  table.drop_expired(Duration(1));
  std::map<Position, std::size_t> gaps;
  table.for_each_gap([&](Position first, std::size_t count) { gaps[first] = count; });
  CHECK(gaps == std::map<Position, std::size_t>{{0, 4096}, {8192, 4096}});
}

TEST_CASE("each hash has its own secrets, and scatters patterned keys") {
  const SecretHash hash;
  CHECK(hash(0) != SecretHash()(0));
  CHECK(hash("") != SecretHash()(""));

  // A bin expects 64 keys; chance alone puts 160 in one less than once in 10^20 runs.
  const auto fullest_bin = [&](auto key_at) {
    std::array<int, 256> bins{};
    for (std::uint64_t i = 0; i < 64 * bins.size(); ++i) ++bins[hash(key_at(i)) >> 56];
    return std::ranges::max(bins);
  };
  for (const int shift : {0, 16, 32, 50}) {
    CHECK(fullest_bin([&](std::uint64_t i) { return i << shift; }) < 160);
  }
  const std::string zeroes(40, '\0');
  CHECK(fullest_bin([&](std::uint64_t i) { return zeroes + std::to_string(i); }) < 160);
  CHECK(fullest_bin([&](std::uint64_t i) { return std::to_string(i) + zeroes; }) < 160);
}

}  // namespace
}  // namespace seckill::detail
