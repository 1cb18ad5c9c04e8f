#pragma once

#include <array>
#include <mutex>

#include "seckill/detail/base/atomic.hpp"
#include "seckill/detail/base/spin_lock.hpp"
#include "seckill/detail/base/thread_index.hpp"

namespace seckill::detail {

// A shared mutex whose readers write no common cache line, as those of std::shared_mutex do. A
// reader takes its own thread's spin lock, and a writer takes them all.
class ReadMostlyMutex {
 public:
  void lock() {
    for (Stripe& stripe : stripes_) stripe.mutex.lock();
  }
  void unlock() {
    for (Stripe& stripe : stripes_) stripe.mutex.unlock();
  }

  [[nodiscard]] std::lock_guard<SpinLock> read() {
    return std::lock_guard(stripes_[thread_index() % stripes_.size()].mutex);
  }

 private:
  struct alignas(cache_line_bytes) Stripe {
    SpinLock mutex;
  };

  std::array<Stripe, 32> stripes_;
};

}  // namespace seckill::detail
