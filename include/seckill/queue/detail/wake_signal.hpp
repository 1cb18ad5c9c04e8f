#pragma once

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <mutex>

#include <absl/base/attributes.h>

#include "seckill/core/detail/atomic.hpp"

namespace seckill::detail {

// Lets threads sleep until a condition holds, and costs the other side one load while nobody does.
//
// Threads:  any thread may call any method.
// Ordering: no wake-up is lost if the condition is changed before notify(), and is changed and read
//           either with sequential consistency or under one lock.
class alignas(cache_line_bytes) WakeSignal {
 public:
  // Blocks until ready() is true or the deadline has passed, and returns ready().
  template <class Ready>
  [[nodiscard]] bool wait_until(std::chrono::steady_clock::time_point deadline, Ready ready) {
    std::unique_lock lock(mutex_);
    return woken_.wait_until(lock, deadline, [&] {
      // Sequentially consistent: either ready() sees the change, or notify() sees this.
      armed_.store(true, std::memory_order_seq_cst);
      return ready();
    });
  }

  void notify() noexcept {
    // Sequentially consistent: see above. Disarming lets one caller pay for the system call.
    if (armed_.load(std::memory_order_seq_cst) && armed_.exchange(false, std::memory_order_seq_cst))
        [[unlikely]] {
      wake_all();
    }
  }

 private:
  ABSL_ATTRIBUTE_NOINLINE void wake_all() noexcept {
    // Passing through the mutex waits for a thread that has checked but is not yet asleep.
    mutex_.lock();
    mutex_.unlock();
    woken_.notify_all();
  }

  Atomic<bool> armed_{false};
  std::mutex mutex_;
  std::condition_variable woken_;
};

}  // namespace seckill::detail
