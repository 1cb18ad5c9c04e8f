#pragma once

#include "seckill/detail/base/atomic.hpp"
#include "seckill/detail/base/backoff.hpp"

namespace seckill::detail {

// A one-byte lock for sections of a few dozen instructions. Not fair; waiters yield their core.
class SpinLock {
 public:
  void lock() noexcept {
    // Acquire: pairs with unlock(), so this holder sees the last one's writes.
    for (Backoff backoff(4, 128); held_.exchange(true, std::memory_order_acquire);) {
      // Relaxed: only a hint to try again. Reading keeps the line shared among waiters.
      while (held_.load(std::memory_order_relaxed)) backoff.wait();
    }
  }

  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  Atomic<bool> held_{false};
};

}  // namespace seckill::detail
