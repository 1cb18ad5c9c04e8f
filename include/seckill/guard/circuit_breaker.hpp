#pragma once

#include <bit>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <string_view>
#include <utility>

#include <absl/status/status.h>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/atomic.hpp"
#include "seckill/core/detail/enum_name.hpp"
#include "seckill/core/detail/options.hpp"

namespace seckill {

// A closed circuit allows every call, an open one allows none, and a half-open one allows a few
// trial calls, which are called probes.
enum class Circuit : std::uint8_t { closed, open, half_open };

constexpr std::string_view to_string(Circuit circuit) noexcept {
  return detail::enum_name(circuit, {"closed", "open", "half_open"});
}

struct CircuitBreakerOptions {
  int failures = 5;  // The circuit opens when this many of the last `window` calls have failed.
  int window = 10;   // How many of the latest calls are remembered.
  Duration open_for = std::chrono::seconds(5);  // How long it stays open before it allows probes.
  int probes = 1;  // How many probes it then allows. If they all succeed, the circuit closes.

  [[nodiscard]] absl::Status validate() const {
    if (window < 1 || window > 64) return detail::invalid_option("window", "must be from 1 to 64");
    if (failures < 1 || failures > window) {
      return detail::invalid_option("failures", "must be from 1 to 'window'");
    }
    if (open_for <= Duration::zero()) return detail::invalid_option("open_for", "must be positive");
    if (probes < 1) return detail::invalid_option("probes", "must be positive");
    return absl::OkStatus();
  }
};

// Stops calling something that keeps failing, and tries it again with a few probes.
//
// Invariant: a call's result counts only if the circuit has not changed state since the call began.
//            So a slow call from before an outage cannot close the circuit. If the probes take
//            longer than `open_for`, further probes are allowed.
// Threads:   any thread may call any method. It must outlive its attempts.
// Progress:  with no failure in the window, a call only reads. Otherwise it takes a mutex.
// Ordering:  publishes no other memory.
class CircuitBreaker {
 public:
  // The permission for one call, or a refusal. Report how the call ended with succeed(), fail() or
  // abandon(). An attempt that is destroyed without a report counts as a failure.
  class [[nodiscard]] Attempt {
   public:
    Attempt(Attempt&& other) noexcept
        : breaker_(std::exchange(other.breaker_, nullptr)),
          phase_(other.phase_),
          wait_(other.wait_) {}
    Attempt& operator=(Attempt&&) = delete;
    ~Attempt() { fail(); }

    // Returns whether the call may go ahead.
    explicit operator bool() const noexcept { return wait_ == Duration::zero(); }

    // After a refusal, returns the longest time until the next probe is allowed.
    [[nodiscard]] Duration retry_after() const noexcept { return wait_; }

    // These report the call's result. Only an attempt's first report counts.
    void succeed() noexcept { report(true); }
    void fail() noexcept { report(false); }

    // Reports a call that proved nothing, such as one that was cancelled. If it was a probe, the
    // next call may probe instead.
    void abandon() noexcept {
      if (breaker_) std::exchange(breaker_, nullptr)->release(phase_);
    }

   private:
    friend class CircuitBreaker;

    Attempt(CircuitBreaker& breaker, std::uint64_t phase) : breaker_(&breaker), phase_(phase) {}
    explicit Attempt(Duration wait) : wait_(wait) {}

    void report(bool succeeded) noexcept {
      if (breaker_) std::exchange(breaker_, nullptr)->record(phase_, succeeded);
    }

    CircuitBreaker* breaker_ = nullptr;
    std::uint64_t phase_ = 0;
    Duration wait_{};
  };

  // Throws std::invalid_argument for an invalid option.
  explicit CircuitBreaker(const CircuitBreakerOptions& options = {}, Clock clock = {})
      : options_(detail::validated(options)), clock_(clock) {}

  // Returns an attempt, which converts to true if the call may go ahead. It never waits.
  Attempt try_enter() noexcept {
    if (const std::uint64_t phase = healthy_phase_.load(std::memory_order_relaxed); phase != 0)
      return {*this, phase};
    const std::lock_guard lock(mutex_);
    if (state_ == Circuit::closed) return {*this, phase_};
    const Duration now = clock_.now();
    if (state_ == Circuit::open || probes_out_ == options_.probes) {
      if (now < until_) return Attempt(until_ - now);
      if (state_ == Circuit::open) begin(Circuit::half_open);
      // A new round of probes. Those of earlier rounds still count when they come back.
      ++phase_;
      probes_out_ = 0;
    }
    ++probes_out_;
    until_ = detail::saturating_add(now, options_.open_for);
    return {*this, phase_};
  }

  // Returns the circuit's current state.
  [[nodiscard]] Circuit state() const {
    const std::lock_guard lock(mutex_);
    return state_ == Circuit::open && clock_.now() >= until_ ? Circuit::half_open : state_;
  }

 private:
  // Counts the result of a call that began in this phase, and changes the state if need be.
  void record(std::uint64_t phase, bool succeeded) noexcept {
    if (succeeded && healthy_phase_.load(std::memory_order_relaxed) != 0) return;
    const std::lock_guard lock(mutex_);
    if (phase < first_phase_) return;
    if (state_ == Circuit::closed) {
      failed_ =
          (failed_ << 1U | (succeeded ? 0U : 1U)) & (~std::uint64_t{0} >> (64 - options_.window));
      if (std::popcount(failed_) >= options_.failures) begin(Circuit::open);
    } else if (!succeeded) {
      begin(Circuit::open);
    } else if (++probes_back_ == options_.probes) {
      begin(Circuit::closed);
    }
    healthy_phase_.store(state_ == Circuit::closed && failed_ == 0 ? phase_ : 0,
                         std::memory_order_relaxed);
  }

  // Lets another call probe in place of an abandoned one.
  void release(std::uint64_t phase) noexcept {
    if (healthy_phase_.load(std::memory_order_relaxed) != 0) return;
    const std::lock_guard lock(mutex_);
    if (state_ == Circuit::half_open && phase == phase_) --probes_out_;
  }

  void begin(Circuit state) noexcept {
    state_ = state;
    first_phase_ = ++phase_;
    failed_ = 0;
    probes_out_ = probes_back_ = 0;
    until_ = detail::saturating_add(clock_.now(), options_.open_for);
  }

  // A phase is a number that grows with each change of state and each round of probes. This is the
  // current phase while the circuit is closed with no failure in the window, and otherwise zero.
  // Relaxed: the word is all that its readers need.
  alignas(detail::cache_line_bytes) detail::Atomic<std::uint64_t> healthy_phase_{1};
  const CircuitBreakerOptions options_;
  const Clock clock_;

  mutable std::mutex mutex_;  // Guards the rest.
  Circuit state_ = Circuit::closed;
  std::uint64_t phase_ = 1;
  std::uint64_t first_phase_ = 1;  // The phase in which the current state began.
  std::uint64_t failed_ = 0;       // A bit for each recent call.
  int probes_out_ = 0;
  int probes_back_ = 0;
  Duration until_{};
};

}  // namespace seckill
