#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <mutex>

#include <absl/status/status.h>

#include "seckill/core/clock.hpp"
#include "seckill/detail/base/atomic.hpp"
#include "seckill/detail/base/backoff.hpp"
#include "seckill/detail/base/options.hpp"
#include "seckill/detail/base/spin_lock.hpp"
#include "seckill/detail/limit/bucket_rule.hpp"
#include "seckill/limit/decision.hpp"

namespace seckill {

// Grants tokens at a steady rate, and lets up to `burst` of them build up.
//
// Invariant: any span of time t sees at most burst + t × rate tokens granted. Nothing is rounded,
//            so nothing drifts, and a clock that steps back mints nothing.
// Threads:   any thread may call any method.
// Progress:  never allocates. A grant is one compare-and-swap, and a refusal only reads. A spin
//            lock is taken only by set_rate(), when the state has outgrown its word (at most every
//            few seconds at a billion tokens a second), and by every call if it never fits one.
// Ordering:  publishes no other memory.
class TokenBucket {
 public:
  using Options = TokenBucketOptions;
  using Rule = detail::BucketRule;

  explicit TokenBucket(const Options& options, Clock clock = {})
      : clock_(clock), rule_(detail::validated(options)) {
    const Duration now = clock_.now();
    thaw(rule_.holding(options.initial.value_or(options.burst), now), now);
  }

  // Takes all n tokens, or none.
  [[gnu::always_inline]] Decision try_acquire(std::int64_t n = 1) noexcept {
    const View view = look([&] { return clock_.now(); });
    if (view.usable()) [[likely]] {
      const Decision decision = view.decide(n, true);
      if (!decision || commit(view, n)) [[likely]] {
        return decision;
      }
    }
    return retry(n, view.now);
  }

  // What try_acquire(n) would answer. Takes nothing.
  Decision peek(std::int64_t n = 1) const noexcept {
    const View view = look([&] { return clock_.now(); });
    if (view.usable()) return view.decide(n, false);
    const std::lock_guard hold(lock_);
    return peek_locked(n);
  }

  // Blocks until n tokens are taken. Refuses as soon as it is plain that they will not come within
  // `timeout`. Waiters form no queue, and notice set_rate() only when they wake.
  Decision acquire(std::int64_t n, Duration timeout) {
    const Duration deadline =
        detail::saturating_add(clock_.now(), std::max(timeout, Duration::zero()));
    for (;;) {
      const Decision decision = try_acquire(n);
      if (decision.verdict() != Verdict::later) return decision;
      const Duration wait = decision.retry_after();
      const Duration ready = detail::saturating_add(clock_.now(), wait);
      if (ready > deadline || ready == Duration::max()) return decision;
      clock_.sleep_for(wait);
    }
  }

  // Changes the rate and the burst. The bucket keeps its tokens, up to the new burst, and gains
  // none: `initial` plays no part. Invalid options change nothing.
  [[nodiscard]] absl::Status set_rate(const Options& options) {
    if (absl::Status status = options.validate(); !status.ok()) return status;
    const Rule next(options);
    const std::lock_guard hold(lock_);
    const Rule::State old = freeze();
    const Duration now = clock_.now();
    const Rule::State state = next.inherit(rule_, old, now);
    rule_ = next;
    thaw(state, now);
    return absl::OkStatus();
  }

 private:
  // The word is `base` plus the units from `anchor` until the bucket is full, modulo 2^63. Its top
  // bit means "ask under the lock". Each thaw() starts above the last word, so a value recurs
  // only after 2^63 units, and a compare-and-swap that succeeds was reckoned from current fields.
  static constexpr std::uint64_t frozen = std::uint64_t{1} << 63;

  // One consistent reading of the word, the fields that give it meaning, and the time.
  struct View {
    std::uint64_t word;
    std::uint64_t base;
    Duration now;
    std::uint64_t elapsed;  // Nanoseconds since the anchor; huge if the clock is before it.
    std::uint64_t horizon;  // Up to how many of them the word cannot overflow.
    Rule::Scale scale;

    bool usable() const noexcept { return word < frozen && elapsed <= horizon; }
    std::int64_t earned() const noexcept { return static_cast<std::int64_t>(elapsed) * scale.gain; }
    std::int64_t full_at() const noexcept { return std::max(offset(word, base), earned()); }
    Decision decide(std::int64_t n, bool taking) const noexcept {
      return Rule::decide_narrow(scale, full_at() - earned(), n, taking);
    }
  };

  static std::int64_t offset(std::uint64_t word, std::uint64_t base) noexcept {
    return static_cast<std::int64_t>((word - base) % frozen);
  }

  // The word is read before the time, so a fresh time is no older than the state that it judges.
  template <class Time>
  [[gnu::always_inline]] View look(Time time) const noexcept {
    // Acquire, on the word: its fields are visible. On the fields: if one is newer than the word,
    // then so is base_, which thaw() writes first and which is read again last.
    constexpr auto acquire = std::memory_order_acquire;
    const std::uint64_t base = base_.load(acquire);
    const std::uint64_t word = word_.load(acquire);
    const Duration now = time();
    const std::uint64_t elapsed = static_cast<std::uint64_t>(now.count()) - anchor_.load(acquire);
    const std::uint64_t horizon = horizon_.load(acquire);
    const Rule::Scale scale{gain_.load(acquire), cost_.load(acquire), burst_.load(acquire)};
    const bool torn = base_.load(std::memory_order_relaxed) != base;
    return {torn ? frozen : word, base, now, elapsed, horizon, scale};
  }

  [[gnu::always_inline]] bool commit(const View& view, std::int64_t n) noexcept {
    std::uint64_t seen = view.word;
    const auto next = static_cast<std::uint64_t>(view.full_at() + n * view.scale.cost);
    // Relaxed: the word alone is the state. As a read-modify-write, this keeps thaw()'s release in
    // force for later readers.
    return word_.compare_exchange_strong(seen, (view.base + next) % frozen,
                                         std::memory_order_relaxed);
  }

  // After a lost race, or an unusable view. It tries the old time first: with no clock read between
  // its load and its compare-and-swap, the loser is likely to win. But an old time may only grant,
  // never refuse.
  [[gnu::noinline]] Decision retry(std::int64_t n, Duration now) noexcept {
    // Long pauses, since the winner reads its clock between one swap and the next.
    detail::Backoff backoff(64, 256);
    // Relaxed: only a hint. A frozen word means a lock to wait for, not a race to sit out.
    if (word_.load(std::memory_order_relaxed) < frozen) backoff.pause();
    for (bool fresh = false;;) {
      const View view = look([&] { return fresh ? clock_.now() : now; });
      if (!view.usable()) return take_locked(n);
      now = view.now;
      const Decision decision = view.decide(n, true);
      if (decision ? commit(view, n) : fresh) return decision;
      if (decision) backoff.pause();
      fresh = !decision;
    }
  }

  [[gnu::noinline]] Decision take_locked(std::int64_t n) noexcept {
    const std::lock_guard hold(lock_);
    if (n < 1 || n > rule_.scale().burst) return peek_locked(n);
    Rule::State state = freeze();
    const Duration now = clock_.now();
    const Decision decision = rule_.take(state, now, n);
    thaw(state, now);
    return decision;
  }

  // The rest need the lock.

  [[gnu::noinline]] Decision peek_locked(std::int64_t n) const noexcept {
    // Relaxed: the lock orders all but the word itself.
    const Rule::State state = state_of(word_.load(std::memory_order_relaxed));
    return rule_.peek(state, clock_.now(), n);
  }

  Rule::State state_of(std::uint64_t word) const noexcept {
    if (word >= frozen) return wide_;
    // Relaxed: these change only under the lock.
    const Duration anchor(static_cast<Duration::rep>(anchor_.load(std::memory_order_relaxed)));
    return {rule_.units_at(anchor) + offset(word, base_.load(std::memory_order_relaxed))};
  }

  // Relaxed: thaw()'s releases order this before the fields that it writes.
  Rule::State freeze() noexcept {
    return state_of(word_.fetch_or(frozen, std::memory_order_relaxed));
  }

  // Hands the state back to the word, if it fits.
  void thaw(const Rule::State& state, Duration now) noexcept {
    wide_ = state;
    const Rule::Units debt = rule_.debt(state, now);
    if (!rule_.narrow(debt)) return;
    const Rule::Scale& scale = rule_.scale();
    const std::uint64_t base = (word_.load(std::memory_order_relaxed) + 1) % frozen;
    // Release: pairs with look(). Whoever sees the new base sees the word frozen, or newer.
    constexpr auto release = std::memory_order_release;
    base_.store(base, release);
    anchor_.store(static_cast<std::uint64_t>(now.count()), release);
    horizon_.store(static_cast<std::uint64_t>(2 * Rule::narrow_max / scale.gain), release);
    gain_.store(scale.gain, release);
    cost_.store(scale.cost, release);
    burst_.store(scale.burst, release);
    word_.store((base + static_cast<std::uint64_t>(debt)) % frozen, release);
  }

  // All that a grant or a refusal touches, but for the clock, is on this one line.
  alignas(detail::cache_line_bytes) detail::Atomic<std::uint64_t> word_{frozen};
  detail::Atomic<std::uint64_t> base_{0};
  detail::Atomic<std::uint64_t> anchor_{0};
  detail::Atomic<std::uint64_t> horizon_{0};
  detail::Atomic<std::int64_t> gain_{0};
  detail::Atomic<std::int64_t> cost_{0};
  detail::Atomic<std::int64_t> burst_{0};

  alignas(detail::cache_line_bytes) Clock clock_;
  mutable detail::SpinLock lock_;
  Rule rule_;         // Guarded by lock_.
  Rule::State wide_;  // Guarded by lock_. The state while the word is frozen.
};

}  // namespace seckill
