#pragma once

// The arithmetic of a token bucket. It reads no clock, takes no lock and stores no state.

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <numeric>

#include <absl/base/attributes.h>
#include <absl/numeric/int128.h>

#include "seckill/core/clock.hpp"
#include "seckill/limit/decision.hpp"
#include "seckill/limit/options.hpp"

namespace seckill::detail {

// The generic cell rate algorithm, without rounding. Time and tokens share one unit: a nanosecond
// earns `gain` units and a token costs `cost`, where gain / cost is the rate in lowest terms.
//
// A bucket's whole state is the instant at which it is full again, and its debt is how far ahead
// that lies. An earlier clock reading sees more debt, so it creates no tokens. Counts are below
// 2^60 and times below 2^63, so no value here reaches 2^127.
class BucketRule {
 public:
  using Options = TokenBucketOptions;
  using Units = absl::int128;

  // The state is kept as bytes, because the alignment of Units would pad each cell of a Keyed.
  class State {
   public:
    // A bucket that has been full since before any clock reading.
    State() noexcept : State(absl::MakeInt128(-(std::int64_t{1} << 60), 0)) {}
    explicit State(Units full_at) noexcept
        : low_(std::bit_cast<Word>(absl::Int128Low64(full_at))),
          high_(std::bit_cast<Word>(absl::Int128High64(full_at))) {}

    Units full_at() const noexcept {
      return absl::MakeInt128(std::bit_cast<std::int64_t>(high_),
                              std::bit_cast<std::uint64_t>(low_));
    }

   private:
    using Word = std::array<std::byte, 8>;
    Word low_;
    Word high_;
  };

  explicit BucketRule(const Options& options) noexcept
      : gain_(options.tokens / std::gcd(options.tokens, options.per.count())),
        cost_(options.per.count() / (options.tokens / gain_)),
        burst_(options.burst),
        capacity_(Units{cost_} * burst_) {}

  std::int64_t burst() const noexcept { return burst_; }

  // Returns the state of a bucket that has this many tokens now.
  State holding(std::int64_t tokens, Duration now) const noexcept {
    return State(units_at(now) + capacity_ - Units{tokens} * cost_);
  }

  // peek() returns the decision for n tokens. take() also deducts them from `state` if it grants.
  Decision peek(const State& state, Duration now, std::int64_t n) const noexcept {
    return decide(debt(state, now), n, false);
  }

  ABSL_ATTRIBUTE_ALWAYS_INLINE Decision take(State& state, Duration now,
                                             std::int64_t n) const noexcept {
    const Units ahead = state.full_at() - units_at(now);
    if (!narrow(ahead)) return take_wide(state, now, n);
    const std::int64_t owed = ahead < 0 ? 0 : static_cast<std::int64_t>(ahead);
    const Figures<std::int64_t> f = compute(owed, n, true);
    if (f.verdict == Verdict::granted) state = State(units_at(now) + f.spent);
    return {f.verdict, f.left, f.lacking, f.spent, cost_, gain_, burst_};
  }

  // Takes n tokens, whether or not they have arrived.
  void borrow(State& state, Duration now, std::int64_t n) const noexcept {
    state = State(std::max(state.full_at(), units_at(now)) + Units{n} * cost_);
  }

  // Returns the wait until the bucket owes no more than `tokens`.
  Duration until_owing(const State& state, Duration now, std::int64_t tokens) const noexcept {
    const Units excess = debt(state, now) - capacity_ - Units{tokens} * cost_;
    return excess > 0 ? time_for(excess) : Duration::zero();
  }

  void put_back(State& state, Duration now, std::int64_t n) const noexcept {
    if (n < 1) return;
    state = State(state.full_at() - std::min(debt(state, now), Units{n} * cost_));
  }

  // A bucket is idle once it is full again. It then behaves like a new one, so Keyed may forget it.
  bool idle(const State& state, Duration now) const noexcept {
    return state.full_at() <= units_at(now);
  }
  Duration idle_at(const State& state) const noexcept { return time_for(state.full_at()); }

  // Rewrites a state of the rule `old` so that it holds the same tokens under this one.
  void inherit(const BucketRule& old, State& state, Duration now) const noexcept {
    const Units level = old.capacity_ - old.debt(state, now);
    const Units whole = level / old.cost_;
    if (level < 0) {
      // The clock has stepped back. Time that was already spent stays spent.
      state = holding(0, old.time_for(state.full_at() - old.capacity_));
    } else if (whole >= burst_) {
      state = holding(burst_, now);
    } else {
      const Units fraction = level % old.cost_ * cost_ / old.cost_;
      state = State(holding(static_cast<std::int64_t>(whole), now).full_at() - fraction);
    }
  }

 private:
  // A debt and a capacity of up to this size can be added within 64 bits.
  static constexpr std::int64_t narrow_max = (std::int64_t{1} << 61) - 1;

  // A verdict, and the amounts of its Decision in units.
  template <class Int>
  struct Figures {
    Verdict verdict;
    Int left;
    Int lacking;
    Int spent;
  };

  // Decides a request for n tokens, from a bucket whose debt is `owed` units.
  template <class Int>
  Figures<Int> compute(Int owed, std::int64_t n, bool taking) const noexcept {
    const Int level = Int{cost_} * burst_ - owed;
    const Int left = level > 0 ? level : 0;
    if (n < 1 || n > burst_) return {Verdict::never, left, 0, owed};
    const Int price = Int{cost_} * n;
    if (price > level) return {Verdict::later, left, price - level, owed};
    const Int paid = taking ? price : 0;
    return {Verdict::granted, level - paid, 0, owed + paid};
  }

  Units units_at(Duration time) const noexcept { return Units{time.count()} * gain_; }

  Units debt(const State& state, Duration now) const noexcept {
    const Units ahead = state.full_at() - units_at(now);
    return ahead > 0 ? ahead : 0;
  }

  // Returns whether 64 bits are enough for this debt, as they are for all but extreme options.
  bool narrow(Units owed) const noexcept { return capacity_ <= narrow_max && owed <= narrow_max; }

  // Does what take() does, for a debt or a capacity that needs more than 64 bits.
  ABSL_ATTRIBUTE_NOINLINE Decision take_wide(State& state, Duration now,
                                             std::int64_t n) const noexcept {
    const Decision decision = decide(debt(state, now), n, true);
    if (decision) borrow(state, now, n);
    return decision;
  }

  Decision decide(Units owed, std::int64_t n, bool taking) const noexcept {
    if (narrow(owed)) [[likely]] {
      const Figures<std::int64_t> f = compute(static_cast<std::int64_t>(owed), n, taking);
      return {f.verdict, f.left, f.lacking, f.spent, cost_, gain_, burst_};
    }
    const Figures<Units> f = compute(owed, n, taking);
    return {f.verdict, static_cast<std::int64_t>(f.left / cost_), time_for(f.lacking),
            time_for(f.spent), burst_};
  }

  // Converts units to time. It rounds up, and saturates.
  Duration time_for(Units units) const noexcept {
    const Units time = (units > 0 ? units + (gain_ - 1) : units) / gain_;
    if (time > Duration::max().count()) return Duration::max();
    if (time < Duration::min().count()) return Duration::min();
    return Duration(static_cast<std::int64_t>(time));
  }

  std::int64_t gain_;
  std::int64_t cost_;
  std::int64_t burst_;
  Units capacity_;  // The burst, in units.
};

}  // namespace seckill::detail
