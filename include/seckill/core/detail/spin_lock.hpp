#pragma once

#include <absl/base/attributes.h>

#include "seckill/core/detail/atomic.hpp"
#include "seckill/core/detail/backoff.hpp"

namespace seckill::detail {

// A one-byte lock for critical sections of a few dozen instructions. It is not fair. A waiter spins
// briefly, and then yields its core.
class SpinLock {
 public:
  void lock() noexcept {
    if (!try_lock()) [[unlikely]] {
      contend();
    }
  }

  // Acquire: pairs with unlock(), so this holder sees the last one's writes.
  [[nodiscard]] bool try_lock() noexcept {
    return !held_.exchange(true, std::memory_order_acquire);
  }

  void unlock() noexcept { held_.store(false, std::memory_order_release); }

 private:
  // Out of line, so that it takes no registers from the caller's usual path.
  ABSL_ATTRIBUTE_NOINLINE void contend() noexcept {
    Backoff backoff;
    do {
      // Relaxed: only a hint to try again. Reading keeps the line shared among waiters.
      while (held_.load(std::memory_order_relaxed)) backoff.wait();
    } while (!try_lock());
  }

  Atomic<bool> held_{false};
};

}  // namespace seckill::detail
