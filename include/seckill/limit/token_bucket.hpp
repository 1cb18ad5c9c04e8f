#pragma once

// The files of limit/ fit together as follows. Every limiter takes its options from options.hpp and
// returns a Decision. The arithmetic is in detail/bucket_rule.hpp and detail/window_rule.hpp, which
// know nothing of threads. TokenBucket and SlidingWindow put one such rule behind a lock, in
// detail/limit_state.hpp, and Keyed applies one rule to a table of keys. try_acquire_all.hpp
// combines limiters, and any_limiter.hpp lets a sale or a gate hold a limiter of any type.

#include <cstdint>
#include <optional>

#include <absl/base/attributes.h>
#include <absl/status/status.h>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/options.hpp"
#include "seckill/limit/decision.hpp"
#include "seckill/limit/detail/bucket_rule.hpp"
#include "seckill/limit/detail/limit_state.hpp"
#include "seckill/limit/detail/waiting_line.hpp"
#include "seckill/limit/options.hpp"

namespace seckill {

// Grants tokens at a steady rate, and lets up to `burst` of them build up.
//
// Invariant: in any span of time t, it grants at most burst + t × rate tokens, plus those that were
//            put back. Nothing is rounded, so the rate does not drift, and a clock that steps back
//            creates no tokens.
// Threads:   any thread may call any method.
// Progress:  a repeated refusal of one token only reads. Other calls hold a spin lock for a few
//            dozen instructions. Only acquire() allocates, when it has to wait.
// Ordering:  publishes no other memory.
class TokenBucket {
 public:
  using Options = TokenBucketOptions;
  using Rule = detail::BucketRule;

  // Throws std::invalid_argument for an invalid option.
  explicit TokenBucket(const Options& options, Clock clock = {})
      : state_(Rule(detail::validated(options)), clock) {
    amend([&](Rule& rule, State& state, Duration now) {
      state = rule.holding(options.initial.value_or(options.burst), now);
    });
  }

  // Takes all n tokens or none, and never waits. The decision converts to true if it took them.
  ABSL_ATTRIBUTE_ALWAYS_INLINE Decision try_acquire(std::int64_t n = 1) noexcept {
    return state_.try_acquire(n);
  }

  // Returns the verdict that try_acquire(n) would, but takes nothing.
  Decision peek(std::int64_t n = 1) const noexcept { return state_.peek(n); }

  // Blocks until it has taken n tokens, and returns the grant. Waiters are served in order of
  // arrival, and ahead of try_acquire(). It returns a refusal, and takes nothing, as soon as it is
  // clear that the tokens will not arrive within `timeout`.
  Decision acquire(std::int64_t n, Duration timeout) {
    const Decision first = try_acquire(n);
    if (first.verdict() != Verdict::later || first.retry_after() > timeout) return first;
    Waiter waiter{.place = Line::Place(n), .deadline = detail::saturating_add(latest(), timeout)};
    const auto look = [&](Rule& rule, State& state) { return take_turn(waiter, rule, state); };
    for (;; sleepers_.sleep(state_.clock(), waiter.wait, waiter.interrupts)) {
      if (const std::optional<Decision> decision = state_.change(look)) return *decision;
    }
  }

  // Returns n unused tokens to the bucket. Any that do not fit within the burst are dropped.
  void put_back(std::int64_t n = 1) noexcept {
    amend([n](Rule& rule, State& state, Duration now) { rule.put_back(state, now, n); });
  }

  // Fills the bucket.
  void reset() noexcept {
    amend([](Rule& /*rule*/, State& state, Duration /*now*/) { state = {}; });
  }

  // Changes the rate and the burst. The bucket keeps its tokens, up to the new burst, and gains
  // none, so `initial` is ignored. Returns InvalidArgument, and changes nothing, for an invalid
  // option.
  [[nodiscard]] absl::Status set_rate(const Options& options) {
    if (absl::Status status = options.validate(); !status.ok()) return status;
    const Rule next(options);
    amend([&](Rule& rule, State& state, Duration now) {
      next.inherit(rule, state, now);
      rule = next;
    });
    return absl::OkStatus();
  }

 private:
  using Line = detail::WaitingLine;
  using State = Rule::State;

  // One call of acquire() that has to wait.
  struct Waiter {
    Line::Place place;
    Duration deadline;
    Duration wait{};               // How long it is until this waiter's tokens have arrived.
    std::uint64_t interrupts = 0;  // The count when `wait` was computed. A new interrupt ends it.
  };

  Duration latest() const noexcept { return detail::ClockAccess::latest(state_.clock()); }

  // Returns the waiter's decision, or nullopt if it must go on waiting. Needs the lock.
  //
  // A waiter borrows its tokens on its first turn, which puts it ahead of all who come later. Its
  // tokens have arrived when the bucket owes only what the waiters behind it have borrowed.
  std::optional<Decision> take_turn(Waiter& waiter, const Rule& rule, State& state) noexcept {
    const Duration now = latest();
    const std::int64_t n = waiter.place.tokens();
    const bool first_turn = !waiter.place.joined();
    if (first_turn && !line_.join(waiter.place)) return rule.take(state, now, n);
    if (first_turn) rule.borrow(state, now, n);
    waiter.wait = rule.until_owing(state, now, line_.behind(waiter.place));
    waiter.interrupts = sleepers_.interrupts();

    const bool possible = n <= rule.burst();
    if (possible && waiter.wait == Duration::zero()) {
      line_.leave(waiter.place);
      const Decision left = rule.peek(state, now, 1);
      return Decision::granted(left.remaining(), left.reset_after(), left.limit());
    }
    const Duration due = detail::saturating_add(now, waiter.wait);
    if (possible && due <= waiter.deadline && due != Duration::max()) return std::nullopt;
    line_.withdraw(waiter.place);
    rule.put_back(state, now, n);
    if (!first_turn) sleepers_.interrupt();  // The waiters behind this one move up.
    return rule.peek(state, now, n);
  }

  // Calls edit(rule, state, now) on the bucket as it would be if its waiters had borrowed nothing.
  // They then borrow again, and are woken to compute their new waits.
  void amend(const auto& edit) noexcept {
    const bool anybody_waits = state_.change([&](Rule& rule, State& state) {
      const Duration now = state_.clock().now();
      rule.put_back(state, now, line_.tokens());
      edit(rule, state, now);
      rule.borrow(state, now, line_.tokens());
      return line_.tokens() > 0;
    });
    if (anybody_waits) sleepers_.interrupt();
  }

  mutable detail::LimitState<Rule> state_;
  Line line_;  // Guarded by the lock of state_.
  detail::Interrupter sleepers_;
};

}  // namespace seckill
