#pragma once

#include <array>
#include <atomic>
#include <mutex>

#include "seckill/core/detail/atomic.hpp"
#include "seckill/core/detail/spin_lock.hpp"
#include "seckill/core/detail/thread_index.hpp"

namespace seckill::detail {

// A shared mutex whose readers write no common cache line, as those of std::shared_mutex do. A
// reader takes its own thread's spin lock, and a writer takes them all.
//
// Readers that arrive during a write sleep instead of spinning. That frees the cores for a reader
// that was preempted while it held its lock, and for which the writer is waiting.
class ReadMostlyMutex {
 public:
  void lock() {
    writer_.lock();
    writing_.store(true, std::memory_order_relaxed);
    for (Stripe& stripe : stripes_) stripe.lock();
  }
  void unlock() {
    for (Stripe& stripe : stripes_) stripe.unlock();
    writing_.store(false, std::memory_order_relaxed);
    writer_.unlock();
  }

  [[nodiscard]] std::lock_guard<SpinLock> read() {
    while (writing_.load(std::memory_order_relaxed)) [[unlikely]] {
      const std::lock_guard wait(writer_);
    }
    return std::lock_guard<SpinLock>(stripes_[thread_index() % stripes_.size()]);
  }

 private:
  struct alignas(cache_line_bytes) Stripe : SpinLock {};

  std::array<Stripe, 32> stripes_;
  std::mutex writer_;
  std::atomic<bool> writing_{false};  // Relaxed: only a hint. The stripes do the excluding.
};

}  // namespace seckill::detail
