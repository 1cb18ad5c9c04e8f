#include "seckill/detail/table/key_table.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <new>
#include <string>

#include "seckill/detail/base/secret_hash.hpp"
#include "seckill/detail/table/key.hpp"
#include "support/catch.hpp"

namespace seckill::detail {
namespace {

using IntTable = KeyTable<KeyCell<int>, true>;

Insert put(IntTable& table, std::uint64_t hash, int key, int now, int deadline) {
  return table.insert(
      hash, key, Duration(now), Duration(deadline), [key] { return KeyCell<int>::make(key); },
      [](auto&) { return Edit{}; });
}

TEST_CASE("a table stays exact when every key has the same hash") {
  IntTable table(100, 4);
  for (int key = 0; key < 100; ++key) REQUIRE(put(table, 0, key, 0, 100 - key) == Insert::inserted);
  CHECK(put(table, 0, 100, 0, 500) == Insert::full);
  for (int key = 0; key < 100; ++key) REQUIRE(put(table, 0, key, 0, 500) == Insert::duplicate);
  // Another shard gets the room back, one key as each expires.
  for (int now = 1; now <= 100; ++now) {
    REQUIRE(put(table, ~std::uint64_t{0}, -now, now, 500) == Insert::inserted);
    REQUIRE(put(table, ~std::uint64_t{0}, 1000, now, 500) == Insert::full);
  }
}

TEST_CASE("a key that cannot be allocated costs no room") {
  IntTable table(2, 2);
  const auto fail = []() -> int { throw std::bad_alloc(); };
  for (int key = 0; key < 2; ++key) {
    CHECK_THROWS_AS(table.insert(0, key, {}, Duration(9), fail, [](auto&) { return Edit{}; }),
                    std::bad_alloc);
    CHECK(put(table, 0, key, 0, 9) == Insert::inserted);
  }
  CHECK(put(table, 0, 2, 0, 9) == Insert::full);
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
