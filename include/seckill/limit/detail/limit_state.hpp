#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>

#include <absl/base/attributes.h>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/atomic.hpp"
#include "seckill/core/detail/spin_lock.hpp"
#include "seckill/limit/decision.hpp"

namespace seckill::detail {

// The state of one TokenBucket or SlidingWindow, behind a spin lock. `Rule` does the arithmetic.
//
// In a flood nearly every call is a refusal of one token. So the first such refusal is remembered,
// and until a token can have arrived, the later ones are answered from it without the lock.
//
// Threads:  any thread may call any method.
// Ordering: publishes no other memory. The remembered refusal is relaxed, because only a change
//           that races with a call can make an old value untrue.
template <class Rule>
class LimitState {
 public:
  using State = typename Rule::State;

  LimitState(const Rule& rule, Clock clock) : clock_(clock), rule_(rule) {}

  const Clock& clock() const noexcept { return clock_; }

  ABSL_ATTRIBUTE_ALWAYS_INLINE Decision try_acquire(std::int64_t n) { return decide<true>(n); }
  Decision peek(std::int64_t n) noexcept { return decide<false>(n); }

  // Returns edit(rule, state), which runs under the lock and may change both.
  auto change(const auto& edit) {
    const std::lock_guard hold(lock_);
    forget_refusal();
    return edit(rule_, state_);
  }

 private:
  static constexpr Duration::rep no_refusal = Duration::min().count();
  static constexpr auto relaxed = std::memory_order_relaxed;

  // Returns the remembered refusal if it applies, and otherwise asks the rule. It is inlined, so
  // that the compiler computes only those figures of the Decision that the caller reads.
  template <bool Taking>
  ABSL_ATTRIBUTE_ALWAYS_INLINE Decision decide(std::int64_t n) {
    const Duration now = clock_.now();
    const Duration until(refused_until_.load(relaxed));
    if (n == 1 && now < until) {
      const Duration full_at = std::max(until, Duration(full_at_.load(relaxed)));
      return Decision::later(0, time_until(until, now), time_until(full_at, now),
                             limit_.load(relaxed));
    }
    const std::lock_guard hold(lock_);
    const Decision decision = Taking ? rule_.take(state_, now, n) : rule_.peek(state_, now, n);
    if (!decision) [[unlikely]]
      return confirm_refusal(n, Taking);
    if (until.count() != no_refusal) [[unlikely]]
      forget_refusal();
    return decision;
  }

  // Another thread may have dated its grant later than this thread's reading of the clock. Such a
  // reading can grant, but it could refuse wrongly, so this decides again with the latest time.
  ABSL_ATTRIBUTE_NOINLINE Decision confirm_refusal(std::int64_t n, bool taking) {
    const Duration now = ClockAccess::latest(clock_);
    const Decision decision = taking ? rule_.take(state_, now, n) : rule_.peek(state_, now, n);
    if (decision) forget_refusal();
    if (n == 1 && !decision) remember_refusal(decision, now);
    return decision;
  }

  void remember_refusal(const Decision& decision, Duration now) noexcept {
    const Duration wait = decision.reset_after();
    // A wait that was cut off at Duration::max() does not give the true time.
    if (wait == Duration::max() || saturating_add(now, wait) == Duration::max()) return;
    limit_.store(decision.limit(), relaxed);
    full_at_.store((now + wait).count(), relaxed);
    refused_until_.store((now + decision.retry_after()).count(), relaxed);
  }

  void forget_refusal() noexcept { refused_until_.store(no_refusal, relaxed); }

  // Every call reads these, and they seldom change.
  alignas(cache_line_bytes) Clock clock_;
  Atomic<Duration::rep> refused_until_{no_refusal};
  Atomic<Duration::rep> full_at_{0};
  Atomic<std::int64_t> limit_{0};
  Rule rule_;  // Guarded by lock_.

  // Every grant writes these.
  alignas(cache_line_bytes) SpinLock lock_;
  State state_;
};

}  // namespace seckill::detail
