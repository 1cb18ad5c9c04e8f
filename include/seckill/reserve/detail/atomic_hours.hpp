#pragma once

#include <atomic>
#include <cstdint>

#include "seckill/core/detail/atomic.hpp"
#include "seckill/order/detail/admit.hpp"

namespace seckill::detail {

// Hours that any thread may read while one thread changes them. A reader may see the old opening
// with the new closing, so only a refusal may rest on a reading that was made without the writer's
// lock.
class AtomicHours {
 public:
  // Acquire: whoever sees a time also sees all that was published before it.
  [[nodiscard]] Hours load() const noexcept {
    return {WallTime(Duration(opens_at_.load(std::memory_order_acquire))),
            WallTime(Duration(closes_at_.load(std::memory_order_acquire)))};
  }

  void store(Hours hours) noexcept {
    opens_at_.store(hours.opens_at.time_since_epoch().count(), std::memory_order_release);
    closes_at_.store(hours.closes_at.time_since_epoch().count(), std::memory_order_release);
  }

 private:
  Atomic<std::int64_t> opens_at_{Duration::min().count()};
  Atomic<std::int64_t> closes_at_{Duration::max().count()};
};

}  // namespace seckill::detail
