#pragma once

#include <chrono>
#include <cstdint>

#include <absl/base/attributes.h>

namespace seckill::detail {

// The most by which a CounterClock is behind the steady clock.
inline constexpr std::int64_t counter_lag_ns = 2048;

// A clock that follows the steady clock by reading a cheaper counter. `Source` is CycleCounter, or
// a test's fake.
//
// At most once a millisecond it reads the steady clock, as an anchor. Until the next anchor it adds
// the counter's ticks, at a speed a thousandth below the one that it has just measured. So it stays
// a little behind the steady clock, and no error outlives its millisecond.
//
// Invariant: readings never step back.
// Threads:   each thread needs a CounterClock of its own.
template <class Source>
class CounterClock {
 public:
  ABSL_ATTRIBUTE_ALWAYS_INLINE std::chrono::nanoseconds now() noexcept {
    // If the counter has gone back, the difference wraps, and so is past the span too.
    const std::uint64_t ticks = span_ticks_ == 0 ? 0 : Source::ticks() - anchor_.ticks_after;
    if (ticks >= span_ticks_) return read_steady();
    return advance_to(anchor_.time + static_cast<std::int64_t>(ticks * scale_ >> 32U));
  }

 private:
  // A reading of the steady clock between two readings of the counter.
  struct Anchor {
    std::uint64_t ticks_before = 0;
    std::int64_t time = 0;
    std::uint64_t ticks_after = 0;
  };

  static constexpr std::int64_t span_ns = 1'000'000;

  std::chrono::nanoseconds advance_to(std::int64_t time) noexcept {
    last_ = time > last_ ? time : last_;  // Not std::max: every file includes this header.
    return std::chrono::nanoseconds(last_);
  }

  ABSL_ATTRIBUTE_NOINLINE std::chrono::nanoseconds read_steady() noexcept {
    span_ticks_ = 0;
    const std::int64_t time = Source::steady().count();
    if (time - anchor_.time >= span_ns && Source::trusted()) take_anchor();
    return advance_to(time);
  }

  // Measures the counter's speed since the last anchor, and trusts the new anchor if that looks
  // sound.
  ABSL_ATTRIBUTE_NOINLINE void take_anchor() noexcept {
    const Anchor next{Source::ticks(), Source::steady().count(), Source::ticks()};
    // This counts the most ticks that can have passed, so that an error makes the clock slow.
    const double tick_ns = static_cast<double>(next.time - anchor_.time) /
                           (static_cast<double>(next.ticks_after - anchor_.ticks_before) + 1);
    // The last two speeds disagree if the counter has jumped, as it does in a suspension.
    const bool steady_speed = tick_ns > tick_ns_ * 0.9995 && tick_ns < tick_ns_ * 1.0005;
    // If the thread was interrupted, the anchor does not show at which tick its time was read.
    const bool precise =
        static_cast<double>(next.ticks_after - next.ticks_before + 1) * tick_ns < 400;
    if (steady_speed && precise) {
      span_ticks_ = static_cast<std::uint64_t>(span_ns / tick_ns);
      scale_ = static_cast<std::uint64_t>(tick_ns * 0.999 * 0x1p32);
    }
    tick_ns_ = tick_ns;
    anchor_ = next;
  }

  std::uint64_t span_ticks_ = 0;  // How many ticks the anchor is good for. Zero if it is not good.
  std::uint64_t scale_ = 0;       // Nanoseconds per tick, times 2^32.
  std::int64_t last_ = 0;
  Anchor anchor_;
  double tick_ns_ = 0;  // As measured between the last two anchors.
};

}  // namespace seckill::detail
