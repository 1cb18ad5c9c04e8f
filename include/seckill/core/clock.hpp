#pragma once

// core/ has three public headers: this one, workers.hpp for background threads, and simple_key.hpp
// for the types that a table accepts as keys. Its detail/ has independent helpers that all other
// folders use, such as locks, hashes and the URL parser, and in detail/table/ the hash table under
// the primitives.

#include <atomic>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <thread>

#include <absl/base/attributes.h>

#include "seckill/core/detail/counter_clock.hpp"
#include "seckill/core/detail/cycle_counter.hpp"

namespace seckill {

using Duration = std::chrono::nanoseconds;
using WallTime = std::chrono::sys_time<Duration>;

class ManualClock;

namespace detail {
struct ClockAccess;
}

// A source of time: the default clock, the steady clock, a coarse clock, or a ManualClock.
//
// A Clock is a small value that may be copied freely. It is not a template parameter, so tests run
// the same types as production does. That costs one well-predicted branch.
//
// The default clock is in detail/counter_clock.hpp, which reads detail/cycle_counter.hpp.
class Clock {
 public:
  // The default clock returns the steady clock's time, up to two microseconds late. Where the
  // kernel keeps time by the processor's cycle counter, most readings come straight from that
  // counter, which is cheaper. One thread's readings never step back. Those of two threads can
  // cross by two microseconds.
  constexpr Clock() noexcept = default;

  // Returns a clock that reads std::chrono::steady_clock every time.
  [[nodiscard]] static constexpr Clock steady() noexcept { return Clock(Source::steady); }

  // Returns the clock that is cheapest to read. It moves only once per kernel tick (1 to 10 ms). A
  // reading is usually up to two ticks old, and older if the kernel's timer is late. The errors do
  // not add up, so long-run rates stay exact. A system without such a clock gets the steady clock.
  [[nodiscard]] static constexpr Clock coarse() noexcept { return Clock(Source::coarse); }

  // Returns the time since an arbitrary origin, for measuring intervals.
  [[nodiscard]] Duration now() const noexcept {
    if (source_ == Source::counter) [[likely]] {
      return counter_now();
    }
    if (manual_) return manual_now();
#ifdef CLOCK_MONOTONIC_COARSE
    if (source_ == Source::coarse) {
      std::timespec time;
      ::clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
      return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
    }
#endif
    return std::chrono::steady_clock::now().time_since_epoch();
  }

  // Returns the calendar time, for instants that outlive the process.
  [[nodiscard]] WallTime wall() const noexcept {
    if (manual_) return WallTime(manual_now());
    return std::chrono::system_clock::now();
  }

  // Blocks for `duration`. A ManualClock is advanced instead, so tests never wait.
  void sleep_for(Duration duration) const {
    if (manual_) {
      manual_->fetch_add(duration.count());
    } else {
      std::this_thread::sleep_for(duration);
    }
  }

 private:
  friend class ManualClock;
  friend struct detail::ClockAccess;
  enum class Source : std::uint8_t { counter, steady, coarse, manual };

  // Never inlined, or a caller could keep the thread-local's address while its fiber moves to
  // another thread. A shared library may have its own copy, which follows the same steady clock.
  ABSL_ATTRIBUTE_NOINLINE static Duration counter_now() noexcept {
    static constinit thread_local detail::CounterClock<detail::CycleCounter> clock;
    return clock.now();
  }

  constexpr explicit Clock(Source source) noexcept : source_(source) {}
  explicit Clock(std::atomic<Duration::rep>& manual) noexcept
      : manual_(&manual), source_(Source::manual) {}

  Duration manual_now() const noexcept { return Duration(manual_->load()); }

  std::atomic<Duration::rep>* manual_ = nullptr;
  Source source_ = Source::counter;
};

namespace detail {

struct ClockAccess {
  // Reads the clock without the default clock's lag, so that the time is no earlier than any that
  // another thread has read. It is slower than now().
  static Duration latest(const Clock& clock) noexcept {
    return (clock.source_ == Clock::Source::counter ? Clock::steady() : clock).now();
  }

  static bool is_manual(const Clock& clock) noexcept {
    return clock.source_ == Clock::Source::manual;
  }

  // Returns a copy of a manual clock that still reads the manual time, but for which is_manual() is
  // false. A simulation uses it to play a machine whose clock is wrong.
  static Clock as_machine(Clock clock) noexcept {
    clock.source_ = Clock::Source::steady;
    return clock;
  }
};

// Returns start + span, or Duration::max() if that would overflow. `span` must not be negative.
constexpr Duration saturating_add(Duration start, Duration span) noexcept {
  return start > Duration::max() - span ? Duration::max() : start + span;
}

// Returns the real time at which a wait of `timeout` ends. A negative timeout counts as zero.
inline std::chrono::steady_clock::time_point deadline_after(Duration timeout) noexcept {
  const Duration span = timeout < Duration::zero() ? Duration::zero() : timeout;
  return std::chrono::steady_clock::time_point(saturating_add(Clock::steady().now(), span));
}

}  // namespace detail
}  // namespace seckill
