#pragma once

#include <array>
#include <mutex>

#include "seckill/detail/base/atomic.hpp"
#include "seckill/detail/base/thread_index.hpp"

namespace seckill::detail {

// A shared mutex whose readers write no common cache line, as those of std::shared_mutex do. A
// reader locks its own thread's stripe, and a writer locks them all.
template <class Mutex>
class StripedMutex {
 public:
  void lock() {
    for (Stripe& stripe : stripes_) stripe.mutex.lock();
  }
  void unlock() {
    for (Stripe& stripe : stripes_) stripe.mutex.unlock();
  }

  [[nodiscard]] std::lock_guard<Mutex> read() {
    return std::lock_guard(stripes_[thread_index() % stripes_.size()].mutex);
  }

 private:
  struct alignas(cache_line_bytes) Stripe {
    Mutex mutex;
  };

  std::array<Stripe, 32> stripes_;
};

using ReadMostlyMutex = StripedMutex<std::mutex>;

}  // namespace seckill::detail
