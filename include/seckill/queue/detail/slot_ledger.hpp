#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <mutex>

#include <absl/base/attributes.h>

#include "seckill/core/detail/atomic.hpp"
#include "seckill/core/detail/spin_lock.hpp"

namespace seckill::detail {

// Producers are spread over this many lanes, however many threads come and go.
inline constexpr std::size_t queue_lanes = 16;

// Counts a queue's free slots, and knows whether the queue is closed. It stores no items.
//
// Free slots are in a shared pool. A lane draws several at a time, and keeps those that it does not
// need yet as credits. So most pushes write nothing that another lane reads.
//
// Invariants: 1. pool + credits + slots in use = capacity.
//             2. A lane that holds credits has its bit set in the pool's word. So one load of zero
//                proves that every slot is in use.
// Threads:    any thread may call any method.
// Progress:   a lane has a spin lock, held for one push or batch. Nobody holds two.
class SlotLedger {
 public:
  explicit SlotLedger(std::size_t capacity) noexcept
      : capacity_(capacity), pool_(capacity * one_slot) {}

  // Claims from one to `wanted` slots, and runs store(count) with the lane locked. store() returns
  // how many slots it filled. Returns that number, or zero if the queue is full or closed.
  template <class Store>
  [[nodiscard]] ABSL_ATTRIBUTE_ALWAYS_INLINE std::size_t admit(std::size_t index,
                                                               std::size_t wanted,
                                                               Store store) noexcept {
    Lane& lane = lanes_[index];
    // A full queue refuses without a write. A lane with credits does not even read the pool.
    while (credits_of(lane) != 0 || reclaim_if_dry()) {
      const std::lock_guard lock(lane.lock);
      if (closed()) break;
      std::uint64_t credits = credits_of(lane);
      if (credits == 0) credits = draw(index, wanted);
      if (credits == 0) continue;
      const auto claimed = static_cast<std::size_t>(std::min<std::uint64_t>(credits, wanted));
      set_credits(lane, credits - claimed);
      const std::size_t filled = store(claimed);
      if (filled != claimed) [[unlikely]] {
        release(claimed - filled);
      }
      return filled;
    }
    return 0;
  }

  // Returns a bit for each lane that has ever had a slot. Relaxed: the bit is set before the lane's
  // first item, so whoever must see that item sees the bit.
  [[nodiscard]] std::uint32_t used_lanes() const noexcept {
    return used_lanes_.load(std::memory_order_relaxed);
  }

  // Returns slots to the pool, once their items have been popped.
  void release(std::size_t count) noexcept {
    // Sequentially consistent: a producer may be going to sleep on has_room().
    pool_.fetch_add(count * one_slot, std::memory_order_seq_cst);
  }

  // Refuses new pushes, and waits for those in flight.
  void close() noexcept {
    // Sequentially consistent, twice: a producer may be going to sleep on closed(), and the
    // consumer on sealed(). A push that missed the first holds its lane's lock.
    closed_.store(true, std::memory_order_seq_cst);
    for (std::size_t index = 0; index < queue_lanes; ++index) reclaim(index);
    sealed_.store(true, std::memory_order_seq_cst);
  }

  // Locks the lane, which waits for a push that is in progress there.
  [[nodiscard]] std::lock_guard<SpinLock> hold(std::size_t index) noexcept {
    return std::lock_guard(lanes_[index].lock);
  }

  // These three pair with the writes in release() and close().
  [[nodiscard]] bool has_room() const noexcept { return pool() != 0; }
  [[nodiscard]] bool closed() const noexcept { return closed_.load(std::memory_order_seq_cst); }
  // Returns whether close() has finished: no push is in progress, and no lane has credits.
  [[nodiscard]] bool sealed() const noexcept { return sealed_.load(std::memory_order_seq_cst); }

  // Returns the slots in use. It is exact while no push or pop runs, and never above the capacity.
  [[nodiscard]] std::size_t in_use() const noexcept {
    const std::uint64_t word = pool();
    std::uint64_t unused = word / one_slot;
    for (std::uint64_t bits = word % one_slot; bits != 0; bits &= bits - 1) {
      unused += credits_of(lanes_[lowest_lane(bits)]);
    }
    return unused < capacity_ ? capacity_ - static_cast<std::size_t>(unused) : 0;
  }

  [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }

 private:
  // The pool's word holds one bit per lane, and above them the number of free slots.
  static constexpr std::uint64_t one_slot = std::uint64_t{1} << queue_lanes;
  static constexpr std::uint64_t max_credits = 64;

  struct alignas(cache_line_bytes) Lane {
    SpinLock lock;
    Atomic<std::uint64_t> credits{0};
  };

  static std::uint64_t bit_of(std::size_t index) noexcept { return std::uint64_t{1} << index; }
  static std::size_t lowest_lane(std::uint64_t bits) noexcept {
    return static_cast<std::size_t>(std::countr_zero(bits));
  }

  // Relaxed: the lane's lock orders these. Read without it, credits are only a hint.
  static std::uint64_t credits_of(const Lane& lane) noexcept {
    return lane.credits.load(std::memory_order_relaxed);
  }
  static void set_credits(Lane& lane, std::uint64_t credits) noexcept {
    lane.credits.store(credits, std::memory_order_relaxed);
  }

  std::uint64_t pool() const noexcept { return pool_.load(std::memory_order_seq_cst); }

  // Takes slots from the pool for a locked lane that has none. Returns how many.
  ABSL_ATTRIBUTE_NOINLINE std::uint64_t draw(std::size_t index, std::uint64_t wanted) noexcept {
    if ((used_lanes() & bit_of(index)) == 0) {
      used_lanes_.fetch_or(static_cast<std::uint32_t>(bit_of(index)), std::memory_order_relaxed);
    }
    for (;;) {
      std::uint64_t word = pool();
      const std::uint64_t free = word / one_slot;
      // Credits are at most half of the pool, so that few credits lie idle in a queue that is
      // nearly full.
      const std::uint64_t drawn = std::max(std::min(free, wanted), std::min(free / 2, max_credits));
      if (drawn == 0) return 0;
      const std::uint64_t rest = word - drawn * one_slot;
      // Slots that are used at once leave no credit.
      const std::uint64_t next = drawn > wanted ? rest | bit_of(index) : rest & ~bit_of(index);
      // Acquire: a slot is used only after the pop that freed it. Relaxed on failure: value unused.
      if (pool_.compare_exchange_strong(word, next, std::memory_order_acquire,
                                        std::memory_order_relaxed)) {
        return drawn;
      }
    }
  }

  // Takes lanes' credits back until the pool has a slot. Returns false if every slot is in use.
  bool reclaim_if_dry() noexcept {
    std::uint64_t word = pool();
    for (; word != 0 && word < one_slot; word = pool()) reclaim(lowest_lane(word));
    return word != 0;
  }

  ABSL_ATTRIBUTE_NOINLINE void reclaim(std::size_t index) noexcept {
    const auto held = hold(index);
    // The lane's bit changes only under its lock.
    if ((pool() & bit_of(index)) == 0) return;
    const std::uint64_t credits = credits_of(lanes_[index]);
    set_credits(lanes_[index], 0);
    // One addition returns the credits and clears the bit, so the pool never wrongly reads zero.
    // Release: in_use() does not count the credits twice.
    pool_.fetch_add(credits * one_slot - bit_of(index), std::memory_order_release);
  }

  std::size_t capacity_;
  Atomic<bool> closed_{false};
  Atomic<bool> sealed_{false};
  Atomic<std::uint32_t> used_lanes_{0};
  alignas(cache_line_bytes) Atomic<std::uint64_t> pool_;
  std::array<Lane, queue_lanes> lanes_;
};

}  // namespace seckill::detail
