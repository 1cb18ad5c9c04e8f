#pragma once

#include <cstdint>

#include "seckill/core/detail/atomic.hpp"

namespace seckill::detail {

// Waits for another thread, such as a lock's holder, a little longer on each call. While a thread
// pauses it leaves the contended cache line alone. After a few calls it yields the core instead,
// since the other thread may have been preempted.
class Backoff {
 public:
  void wait() noexcept {
    if (pauses_ > most_pauses) {
      yield_thread();
      return;
    }
    for (std::uint32_t i = 0; i < pauses_; ++i) cpu_relax();
    pauses_ *= 2;
  }

 private:
  static constexpr std::uint32_t most_pauses = 64;
  std::uint32_t pauses_ = 4;
};

}  // namespace seckill::detail
