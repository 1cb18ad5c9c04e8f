#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <mutex>
#include <vector>

#include "seckill/core/atomic.hpp"
#include "seckill/core/clock.hpp"
#include "seckill/core/spin_lock.hpp"

namespace seckill::detail {

// Holds one instant per index, and knows the earliest: a tournament tree.
//
// Threads:  any thread may call any method. A read that overlaps a set() may be out of date.
// Progress: reads take no lock. set() holds a spin lock for O(log count) steps.
// Ordering: all relaxed. The answers say where to look; what lies there has a lock of its own.
class Earliest {
 public:
  // `count` is a power of two. Every instant starts as Duration::max().
  explicit Earliest(std::size_t count) : leaves_(count), nodes_(2 * count) {
    for (auto& node : nodes_) node.store(Duration::max().count(), std::memory_order_relaxed);
  }

  Duration time() const noexcept { return Duration(at(1)); }

  std::size_t index() const noexcept {
    std::size_t node = 1;
    while (node < leaves_) node = 2 * node + (at(2 * node + 1) < at(2 * node) ? 1 : 0);
    return node - leaves_;
  }

  void set(std::size_t index, Duration time) noexcept {
    const std::lock_guard hold(lock_);
    Duration::rep winner = time.count();
    for (std::size_t node = leaves_ + index; node > 0 && at(node) != winner; node /= 2) {
      nodes_[node].store(winner, std::memory_order_relaxed);
      winner = std::min(winner, at(node ^ 1));
    }
  }

 private:
  Duration::rep at(std::size_t node) const noexcept {
    return nodes_[node].load(std::memory_order_relaxed);
  }

  std::size_t leaves_;
  std::vector<Atomic<Duration::rep>> nodes_;  // Node i has the children 2i and 2i + 1.
  SpinLock lock_;
};

}  // namespace seckill::detail
