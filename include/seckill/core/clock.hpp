#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <ctime>
#include <thread>

namespace seckill {

using Duration = std::chrono::nanoseconds;
using WallTime = std::chrono::sys_time<Duration>;

class ManualClock;

// Where time comes from: the steady clock by default, a coarse one, or a ManualClock.
//
// A small value that is copied freely. It is not a template parameter, so tests run the very types
// that production does; the price is one well-predicted branch.
class Clock {
 public:
  constexpr Clock() noexcept = default;

  // Several times cheaper to read than the steady clock, but it moves once per kernel tick (1 to
  // 10 ms), so a reading is up to one tick old. Errors do not add up: long-run rates stay exact.
  // Where the system has no such clock, this is the steady one.
  [[nodiscard]] static constexpr Clock coarse() noexcept {
    Clock clock;
    clock.source_ = Source::coarse;
    return clock;
  }

  // Time since an arbitrary origin, for measuring intervals. Only a ManualClock can step back.
  [[nodiscard]] Duration now() const noexcept {
    if (source_ == Source::manual) return manual_now();
#ifdef CLOCK_MONOTONIC_COARSE
    if (source_ == Source::coarse) {
      std::timespec time;
      ::clock_gettime(CLOCK_MONOTONIC_COARSE, &time);
      return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec);
    }
#endif
    return std::chrono::steady_clock::now().time_since_epoch();
  }

  // Calendar time, for instants that outlive the process.
  [[nodiscard]] WallTime wall() const noexcept {
    if (source_ == Source::manual) return WallTime(manual_now());
    return std::chrono::system_clock::now();
  }

  // Blocks for `duration`. A ManualClock is advanced instead, so tests never wait.
  void sleep_for(Duration duration) const {
    if (source_ == Source::manual) {
      manual_->fetch_add(duration.count());
    } else {
      std::this_thread::sleep_for(duration);
    }
  }

 private:
  friend class ManualClock;
  enum class Source : std::uint8_t { steady, coarse, manual };

  explicit Clock(std::atomic<Duration::rep>& manual) noexcept
      : manual_(&manual), source_(Source::manual) {}

  Duration manual_now() const noexcept { return Duration(manual_->load()); }

  std::atomic<Duration::rep>* manual_ = nullptr;
  Source source_ = Source::steady;
};

namespace detail {

// `start + span` for a span that is not negative, where Duration::max() must mean "for ever".
constexpr Duration saturating_add(Duration start, Duration span) noexcept {
  return start > Duration::max() - span ? Duration::max() : start + span;
}

// When a wait of `timeout` in real time ends. A negative timeout has already ended.
inline std::chrono::steady_clock::time_point deadline_after(Duration timeout) noexcept {
  const Duration span = timeout < Duration::zero() ? Duration::zero() : timeout;
  return std::chrono::steady_clock::time_point(saturating_add(Clock().now(), span));
}

}  // namespace detail
}  // namespace seckill
