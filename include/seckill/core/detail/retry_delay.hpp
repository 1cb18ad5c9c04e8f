#pragma once

#include <algorithm>
#include <chrono>

#include "seckill/core/clock.hpp"

namespace seckill::detail {

// Computes the pause after each attempt to reach a server. It is zero after a success, and doubles
// from 10 ms to 750 ms over consecutive failures.
class RetryDelay {
 public:
  Duration after(bool succeeded) noexcept {
    using std::chrono::milliseconds;
    return delay_ = succeeded
                        ? Duration::zero()
                        : std::clamp<Duration>(2 * delay_, milliseconds(10), milliseconds(750));
  }

 private:
  Duration delay_{};
};

}  // namespace seckill::detail
