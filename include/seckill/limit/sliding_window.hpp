#pragma once

#include <cstdint>

#include <absl/base/attributes.h>
#include <absl/status/status.h>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/options.hpp"
#include "seckill/limit/decision.hpp"
#include "seckill/limit/detail/limit_state.hpp"
#include "seckill/limit/detail/window_rule.hpp"
#include "seckill/limit/options.hpp"

namespace seckill {

// Grants at most `limit` tokens in any span of length `per`. It remembers each grant, so it is
// exact: unlike a fixed window, it has no boundary at which twice the limit gets through.
//
// Invariant: a grant counts against the limit for `per`. If the clock has stepped back, that time
//            is measured from the newest earlier grant.
// Threads:   any thread may call any method.
// Progress:  a repeated refusal of one token only reads. Other calls hold a spin lock for
//            O(log limit) steps. A grant allocates if the window holds more grants than ever
//            before.
// Ordering:  publishes no other memory.
class SlidingWindow {
 public:
  using Options = SlidingWindowOptions;
  using Rule = detail::WindowRule;

  // Throws std::invalid_argument for an invalid option.
  explicit SlidingWindow(const Options& options, Clock clock = {})
      : state_(Rule(detail::validated(options)), clock) {}

  // Takes all n tokens or none, and never waits. The decision converts to true if it took them.
  ABSL_ATTRIBUTE_ALWAYS_INLINE Decision try_acquire(std::int64_t n = 1) {
    return state_.try_acquire(n);
  }

  // Returns the verdict that try_acquire(n) would, but takes nothing.
  Decision peek(std::int64_t n = 1) const noexcept { return state_.peek(n); }

  // Returns n unused tokens, by undoing the newest grants.
  void put_back(std::int64_t n = 1) noexcept {
    state_.change([n](Rule& /*rule*/, Rule::State& log) { log.drop_newest(n); });
  }

  // Forgets every grant, which restores the whole limit.
  void reset() noexcept {
    state_.change([](Rule& /*rule*/, Rule::State& log) { log = {}; });
  }

  // Changes the limit and the period. Each grant that counts now goes on counting, until the new
  // period has passed since it was made. Returns InvalidArgument, and changes nothing, for an
  // invalid option.
  [[nodiscard]] absl::Status set_rate(const Options& options) {
    if (absl::Status status = options.validate(); !status.ok()) return status;
    state_.change([&](Rule& rule, Rule::State& log) {
      Rule::inherit(rule, log, state_.clock().now());
      rule = Rule(options);
    });
    return absl::OkStatus();
  }

 private:
  mutable detail::LimitState<Rule> state_;
};

}  // namespace seckill
