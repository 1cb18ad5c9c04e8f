#pragma once

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <vector>

#include "seckill/core/atomic.hpp"

namespace seckill::detail {

// Counts the frequent hashes of a stream. A hash belongs to one bucket of four cells. A stranger
// wears down the weakest cell and takes it at zero, so rare keys cancel each other out and leave
// the frequent ones alone.
//
// Ordering: relaxed loads and stores throughout. A race loses a count, which costs less than a
// locked
//           instruction would, and a cell is one word, so a count never goes to another print.
class Sketch {
 public:
  explicit Sketch(std::size_t bytes) : buckets_(bytes / sizeof(Bucket)) {}

  // Returns the count afterwards; zero if the hash has no cell.
  std::uint32_t add(std::uint64_t hash) noexcept {
    Bucket& bucket = buckets_[index(hash)];
    // One minimum finds its own cell or else the weakest, without a branch that could be
    // mispredicted.
    std::uint64_t best = std::numeric_limits<std::uint64_t>::max();
#pragma GCC unroll 4
    for (std::uint64_t at = 0; at < ways; ++at) {
      const std::uint64_t cell = bucket.cells[at].load(std::memory_order_relaxed);
      const std::uint64_t foreign = print_of(cell) != print_of(hash) ? 1 : 0;
      best = std::min(best, foreign << 63U | std::uint64_t{count_of(cell)} * ways | at);
    }
    Atomic<std::uint64_t>& chosen = bucket.cells[best % ways];
    const std::uint64_t cell = chosen.load(std::memory_order_relaxed);
    const bool own = print_of(cell) == print_of(hash);
    const bool takes = own || count_of(cell) <= 1;
    const std::uint32_t count = own ? std::min(count_of(cell), most - 1) + 1 : 1;
    chosen.store(takes ? std::uint64_t{count} << 32U | print_of(hash) : cell - one,
                 std::memory_order_relaxed);
    return takes ? count : 0;
  }

  [[nodiscard]] std::uint32_t count(std::uint64_t hash) const noexcept {
    for (const auto& word : buckets_[index(hash)].cells) {
      const std::uint64_t cell = word.load(std::memory_order_relaxed);
      if (print_of(cell) == print_of(hash)) return count_of(cell);
    }
    return 0;
  }

  // `times` is 1 to 32. A thread that is counting a key at that instant may undo it for that key.
  void halve(unsigned times) noexcept {
    for (Bucket& bucket : buckets_) {
      for (auto& word : bucket.cells) {
        const std::uint64_t cell = word.load(std::memory_order_relaxed);
        word.store(std::uint64_t{count_of(cell)} >> times << 32U | print_of(cell),
                   std::memory_order_relaxed);
      }
    }
  }

 private:
  static constexpr std::uint64_t ways = 4;
  static constexpr std::uint64_t one = std::uint64_t{1} << 32U;
  static constexpr std::uint32_t most = std::numeric_limits<std::uint32_t>::max();

  struct alignas(ways * 8) Bucket {
    std::array<Atomic<std::uint64_t>, ways> cells{};
  };

  static std::uint32_t print_of(std::uint64_t word) noexcept {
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
