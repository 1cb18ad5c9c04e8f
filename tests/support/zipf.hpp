#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <random>
#include <vector>

namespace seckill::test {

// `count` draws from 0…keys - 1, where key k is 1 / (k + 1) as likely as key 0.
inline std::vector<std::uint64_t> zipf(std::size_t keys, std::size_t count) {
  std::vector<double> sums(keys);
  double sum = 0;
  for (std::size_t key = 0; key < keys; ++key) sums[key] = sum += 1 / static_cast<double>(key + 1);
  std::mt19937_64 random(7);
  std::uniform_real_distribution<double> point(0, sum);
  std::vector<std::uint64_t> draws(count);
  for (std::uint64_t& draw : draws) {
    draw = static_cast<std::uint64_t>(std::ranges::lower_bound(sums, point(random)) - sums.begin());
  }
  return draws;
}

}  // namespace seckill::test
