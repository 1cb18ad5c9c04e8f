#pragma once

#include <algorithm>
#include <chrono>

#include "seckill/core/clock.hpp"
#include "seckill/limit/options.hpp"

namespace seckill::bench {

inline double seconds_on(Clock clock) { return static_cast<double>(clock.now().count()) * 1e-9; }

inline double per_second(const TokenBucketOptions& options) {
  return static_cast<double>(options.tokens) / std::chrono::duration<double>(options.per).count();
}

// The textbook bucket, in floating point. Its owner holds a lock.
struct FloatBucket {
  bool take(double now, double rate, double burst) {
    const double next = std::max(empty_at, now - burst / rate) + 1 / rate;
    if (next > now + 1e-9) return false;
    empty_at = next;
    return true;
  }

  double empty_at = -1e9;
};

}  // namespace seckill::bench
