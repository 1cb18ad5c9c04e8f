#pragma once

#include <atomic>
#include <cstddef>
#include <mutex>

#include "seckill/core/atomic.hpp"
#include "seckill/core/clock.hpp"
#include "seckill/core/pages.hpp"
#include "seckill/core/spin_lock.hpp"
#include "seckill/idempotency/deadline_tree.hpp"

namespace seckill::detail {

// A notice board on which each shard of a table posts when it may next have room for a key.
//
// Threads:  any thread may call any method.
// Progress: post() takes a short lock, and no other lock inside it. Questions only read a word.
class alignas(cache_line_bytes) Vacancies {
 public:
  explicit Vacancies(std::size_t shards)
      : words_(DeadlineTree::words_for(shards)), notices_(words_.data(), shards) {}

  void post(std::size_t shard, Duration room_at) noexcept {
    const std::lock_guard hold(lock_);
    notices_.set(shard, room_at);
    const Duration earliest = notices_.earliest();
    // Relaxed: a hint, which its reader checks under that shard's lock.
    if (earliest != no_deadline)
      likeliest_.store(notices_.earliest_leaf(), std::memory_order_relaxed);
    // Release: pairs with any_by().
    earliest_.store(earliest.count(), std::memory_order_release);
  }

  [[nodiscard]] bool any_by(Duration now) const noexcept {
    // Acquire: whoever is refused also sees the inserts that used up the room.
    return earliest_.load(std::memory_order_acquire) <= now.count();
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
