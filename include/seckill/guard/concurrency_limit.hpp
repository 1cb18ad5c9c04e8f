#pragma once

#include <cstdint>
#include <memory>

#include <absl/status/status.h>

#include "seckill/core/detail/atomic.hpp"
#include "seckill/core/detail/options.hpp"

namespace seckill {

struct ConcurrencyLimitOptions {
  std::int64_t limit = 0;  // The most permits that may be held at once.

  [[nodiscard]] absl::Status validate() const {
    return limit < 1 ? detail::invalid_option("limit", "must be positive") : absl::OkStatus();
  }
};

// Limits how many calls run at once, and refuses the others immediately instead of queueing them.
//
// Invariant: no permit is given while `limit` permits are held.
// Threads:   any thread may call any method. It must outlive its permits.
// Progress:  lock-free; never allocates. A refusal only reads.
// Ordering:  a holder sees what earlier holders wrote before they left.
class ConcurrencyLimit {
  struct Leave {
    void operator()(ConcurrencyLimit* limit) const noexcept {
      limit->in_flight_.fetch_sub(1, std::memory_order_release);
    }
  };

 public:
  // Converts to true if it was granted. Its reset() or destructor gives it back, on any thread.
  using Permit = std::unique_ptr<ConcurrencyLimit, Leave>;

  // Throws std::invalid_argument for an invalid option.
  explicit ConcurrencyLimit(const ConcurrencyLimitOptions& options)
      : limit_(detail::validated(options).limit) {}

  // Returns a permit, or a null one if `limit` permits are held. It never waits.
  [[nodiscard]] Permit try_enter() noexcept {
    for (;;) {
      // Relaxed, but for the acquire that pairs with Leave.
      std::int64_t seen = in_flight();
      if (seen >= limit_.load(std::memory_order_relaxed)) return nullptr;
      if (in_flight_.compare_exchange_strong(seen, seen + 1, std::memory_order_acquire,
                                             std::memory_order_relaxed)) {
        return Permit(this);
      }
    }
  }

  // Changes the limit. Permits that are held stay valid. Returns InvalidArgument if `limit` < 1.
  absl::Status set_limit(std::int64_t limit) {
    absl::Status status = ConcurrencyLimitOptions{limit}.validate();
    if (status.ok()) limit_.store(limit, std::memory_order_relaxed);
    return status;
  }

  // Returns the number of permits that are held.
  [[nodiscard]] std::int64_t in_flight() const noexcept {
    return in_flight_.load(std::memory_order_relaxed);
  }

 private:
  alignas(detail::cache_line_bytes) detail::Atomic<std::int64_t> in_flight_{0};
  detail::Atomic<std::int64_t> limit_;
};

}  // namespace seckill
