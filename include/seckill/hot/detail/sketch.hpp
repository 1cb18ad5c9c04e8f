#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "seckill/core/detail/atomic.hpp"
#include "seckill/core/detail/compiler.hpp"

namespace seckill::detail {

// Counts the frequent hashes of a stream, in fixed memory. Each hash maps to a bucket of two cells,
// and a cell holds a 32-bit fingerprint and a count. A hash that has no cell decrements the lower
// of the two counts, and takes over that cell when the count reaches zero. So rare keys cancel each
// other out, and frequent keys keep their cells.
//
// Ordering: relaxed, since a cell is one word and publishes nothing else. Every write is a
//           compare-and-swap, so a thread that was preempted cannot put back an old count.
class Sketch {
 public:
  explicit Sketch(std::size_t bytes) : buckets_(bytes / sizeof(Bucket)) {}

  void prefetch(std::uint64_t hash) const noexcept { prefetch_to_read(&buckets_[index(hash)]); }

  // Counts one occurrence. Returns the new count, or zero if the hash has no cell.
  std::uint32_t add(std::uint64_t hash) noexcept {
    auto& cells = buckets_[index(hash)].cells;
    const std::uint64_t first = cells[0].load(std::memory_order_relaxed);
    const std::uint64_t second = cells[1].load(std::memory_order_relaxed);
    // This uses masks instead of branches, because whether a key has a cell is unpredictable.
    const auto rank = [&](std::uint64_t word) {
      return mask(fingerprint_of(word) != fingerprint_of(hash)) & (word | 1U);
    };
    // Choose the hash's own cell, or else the one with the lower count. If a race gave the hash
    // both cells, choose the first, as count() does.
    const bool at = rank(second) < rank(first);
    std::uint64_t cell = first ^ (mask(at) & (first ^ second));
    const std::uint64_t own = mask(fingerprint_of(cell) == fingerprint_of(hash));
    const std::uint64_t takes = own | mask(count_of(cell) <= 1);
    const std::uint64_t count = (own & std::min(count_of(cell), most - 1)) + 1;
    // There is no retry, because losing one count is better than contending for the cache line.
    cells[static_cast<std::size_t>(at)].compare_exchange_strong(
        cell, (takes & (count << 32U | fingerprint_of(hash))) | (~takes & (cell - one)),
        std::memory_order_relaxed);
    return static_cast<std::uint32_t>(takes & count);
  }

  [[nodiscard]] std::uint32_t count(std::uint64_t hash) const noexcept {
    for (const auto& word : buckets_[index(hash)].cells) {
      const std::uint64_t cell = word.load(std::memory_order_relaxed);
      if (fingerprint_of(cell) == fingerprint_of(hash)) return count_of(cell);
    }
    return 0;
  }

  // Halves every count `times` times, which must be from 1 to 32.
  void halve(unsigned times) noexcept {
    for (Bucket& bucket : buckets_) {
      for (auto& word : bucket.cells) {
        std::uint64_t cell = word.load(std::memory_order_relaxed);
        while (count_of(cell) > 0 &&
               !word.compare_exchange_weak(
                   cell, std::uint64_t{count_of(cell)} >> times << 32U | fingerprint_of(cell),
                   std::memory_order_relaxed)) {
        }
      }
    }
  }

 private:
  static constexpr std::uint64_t ways = 2;
  static constexpr std::uint64_t one = std::uint64_t{1} << 32U;
  static constexpr std::uint32_t most = std::numeric_limits<std::uint32_t>::max();

  struct alignas(ways * 8) Bucket {
    std::array<Atomic<std::uint64_t>, ways> cells{};
  };

  static std::uint64_t mask(bool all) noexcept { return 0 - static_cast<std::uint64_t>(all); }
  static std::uint32_t fingerprint_of(std::uint64_t word) noexcept {
    return static_cast<std::uint32_t>(word);
  }
  static std::uint32_t count_of(std::uint64_t cell) noexcept {
    return static_cast<std::uint32_t>(cell >> 32U);
  }
  std::size_t index(std::uint64_t hash) const noexcept {
    return (hash >> 32U) * buckets_.size() >> 32U;
  }

  std::vector<Bucket> buckets_;
};

}  // namespace seckill::detail
