#pragma once

#include <atomic>

#include "seckill/core/clock.hpp"

namespace seckill {

// A clock for tests, which moves only when advance() or set() is called. It starts at 0, which as
// wall time is the Unix epoch.
//
// Pass it wherever a Clock is taken; it must outlive whatever it was passed to.
// Threads: any thread may call any method.
class ManualClock {
 public:
  // Moves the time forward.
  void advance(Duration by) noexcept { now_.fetch_add(by.count()); }

  // Sets the time. It may go backwards, as real wall clocks can.
  void set(Duration to) noexcept { now_.store(to.count()); }

  // These return the time, as Clock::now() and Clock::wall() do.
  [[nodiscard]] Duration now() const noexcept { return Duration(now_.load()); }
  [[nodiscard]] WallTime wall() const noexcept { return WallTime(now()); }

  operator Clock() & noexcept { return Clock(now_); }

 private:
  std::atomic<Duration::rep> now_{0};
};

}  // namespace seckill
