#pragma once

// Which of many deadlines is earliest: a tree for one thread, and a board that threads share.

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <mutex>

#include "seckill/core/clock.hpp"
#include "seckill/detail/base/atomic.hpp"
#include "seckill/detail/base/pages.hpp"
#include "seckill/detail/base/spin_lock.hpp"

namespace seckill::detail {

inline constexpr Duration no_deadline = Duration::max();

// A deadline as it is stored: how long before the end of time it is due. So zeroed memory holds no
// deadline, and the earliest of several is their maximum.
using Urgency = std::uint64_t;

constexpr Urgency urgency_of(Duration deadline) noexcept {
  return static_cast<Urgency>(no_deadline.count()) - static_cast<Urgency>(deadline.count());
}

constexpr Duration deadline_of(Urgency urgency) noexcept {
  return Duration(static_cast<Duration::rep>(static_cast<Urgency>(no_deadline.count()) - urgency));
}

// A deadline for each of `leaves` places, and which of them is earliest. All start as no_deadline.
//
// A view of words that its owner keeps. A node holds the earliest of its eight children, which
// share a cache line, so every call reads O(log8 leaves) lines.
// Threads: one at a time.
class DeadlineTree {
 public:
  DeadlineTree() noexcept = default;

  // `words` is words_for(leaves) zeroes.
  DeadlineTree(Urgency* words, std::size_t leaves) noexcept
      : nodes_(words + fanout - 1), inner_(inner_nodes(leaves)) {}

  static constexpr std::size_t words_for(std::size_t leaves) noexcept {
    return (inner_nodes(leaves) + 1) * fanout;
  }

  [[nodiscard]] Duration earliest() const noexcept { return deadline_of(nodes_[0]); }

  // Meaningful only if some leaf has a deadline.
  [[nodiscard]] std::size_t earliest_leaf() const noexcept {
    std::size_t node = 0;
    while (node < inner_) {
      const std::size_t first = node * fanout + 1;
      std::size_t match = 0;
      // No early exit: which child it is cannot be predicted.
#pragma GCC unroll 8
      for (std::size_t i = fanout; i-- > 0;) match = nodes_[first + i] == nodes_[0] ? i : match;
      node = first + match;
    }
    return node - inner_;
  }

  void set(std::size_t leaf, Duration deadline) noexcept {
    Urgency urgency = urgency_of(deadline);
    for (std::size_t node = inner_ + leaf; nodes_[node] != urgency;) {
      nodes_[node] = urgency;
      if (node == 0) return;
      node = (node - 1) / fanout;
#pragma GCC unroll 8
      for (std::size_t i = 1; i <= fanout; ++i) {
        urgency = std::max(urgency, nodes_[node * fanout + i]);
      }
    }
  }

  // Starts loading the two lines at which set() usually stops.
  void prepare(std::size_t leaf) const noexcept {
    prefetch(&nodes_[inner_ + leaf]);
    if (inner_ > 0) prefetch(&nodes_[(inner_ + leaf - 1) / fanout]);
  }

 private:
  static constexpr std::size_t fanout = 8;

  static constexpr std::size_t inner_nodes(std::size_t leaves) noexcept {
    return (leaves + fanout - 3) / (fanout - 1);
  }

  Urgency* nodes_ = nullptr;
  std::size_t inner_ = 0;
};

// A notice board on which each shard of a table posts when it may next have room for a key.
//
// Threads:  any thread may call any method.
// Progress: post() takes a short lock, and no other lock inside it. Questions only read a word.
// Ordering: whoever reads earliest() sees what was written before the posts that led to it.
class alignas(cache_line_bytes) DeadlineBoard {
 public:
  explicit DeadlineBoard(std::size_t shards)
      : words_(DeadlineTree::words_for(shards)), notices_(words_.data(), shards) {}

  void post(std::size_t shard, Duration deadline) noexcept {
    const std::lock_guard hold(lock_);
    notices_.set(shard, deadline);
    const Duration first = notices_.earliest();
    // Relaxed: a hint, which its reader checks under that shard's lock.
    if (first != no_deadline) likeliest_.store(notices_.earliest_leaf(), std::memory_order_relaxed);
    // Release: pairs with earliest().
    earliest_.store(first.count(), std::memory_order_release);
  }

  [[nodiscard]] Duration earliest() const noexcept {
    // Acquire: pairs with post().
    return Duration(earliest_.load(std::memory_order_acquire));
  }

  // The shard with the earliest notice, a moment ago.
  [[nodiscard]] std::size_t likeliest() const noexcept {
    return likeliest_.load(std::memory_order_relaxed);
  }

 private:
  SpinLock lock_;
  Atomic<Duration::rep> earliest_{no_deadline.count()};
  Atomic<std::size_t> likeliest_{0};
  Pages<Urgency> words_;
  DeadlineTree notices_;
};

}  // namespace seckill::detail
