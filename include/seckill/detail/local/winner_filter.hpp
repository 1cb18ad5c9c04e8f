#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <vector>

#include "seckill/detail/base/atomic.hpp"

namespace seckill::detail {

// A Bloom filter of the buyers who have an order, so that a loser can be refused without a lock.
//
// Invariant: no false negative. Below the expected number of winners, about one loser in 500 is a
//            false positive; more winners cost speed, never correctness.
// Progress:  wait-free; a look reads one word and writes nothing.
// Ordering:  none of its own. Add a buyer before releasing the stock level that counts them, and
//            look after acquiring it.
class WinnerFilter {
 public:
  explicit WinnerFilter(std::int64_t winners = 0)
      : words_(std::bit_ceil(
            static_cast<std::size_t>(std::clamp<std::int64_t>(winners / 2, 2048, 1 << 21)))) {}

  void add(std::uint64_t hash) noexcept {
    words_[index(hash)].fetch_or(bits(hash), std::memory_order_relaxed);
  }

  [[nodiscard]] bool may_contain(std::uint64_t hash) const noexcept {
    return (words_[index(hash)].load(std::memory_order_relaxed) & bits(hash)) == bits(hash);
  }

 private:
  std::size_t index(std::uint64_t hash) const noexcept {
    return (hash >> 18U) & (words_.size() - 1);
  }

  static std::uint64_t bits(std::uint64_t hash) noexcept {
    const auto bit = [hash](unsigned shift) { return std::uint64_t{1} << ((hash >> shift) & 63U); };
    return bit(0) | bit(6) | bit(12);
  }

  std::vector<Atomic<std::uint64_t>> words_;
};

}  // namespace seckill::detail
