#pragma once

// The arithmetic of a sliding window. It reads no clock and takes no lock.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <utility>

#include <absl/base/attributes.h>

#include "seckill/core/clock.hpp"
#include "seckill/limit/decision.hpp"
#include "seckill/limit/options.hpp"

namespace seckill::detail {

// Grants in order of time, in a ring that doubles as needed. Each entry carries a running total,
// so the tokens in any run of entries are one subtraction, however many there are.
class GrantLog {
 public:
  std::uint32_t size() const noexcept { return size_; }
  Duration time(std::uint32_t index) const noexcept { return at(index).time; }

  // Returns the tokens in the entries from `index` on. Totals wrap, but differ by less than 2^30.
  std::int64_t tokens_from(std::uint32_t index) const noexcept {
    return index < size_ ? total_ - at(index).total_before : 0;
  }

  // Returns the first index from `low` on for which reached(index) is true, or size(). The search
  // starts with small steps and doubles them, because the result is nearly always close to `low`.
  template <class Predicate>
  ABSL_ATTRIBUTE_ALWAYS_INLINE std::uint32_t find(std::uint32_t low,
                                                  Predicate reached) const noexcept {
    std::uint32_t high = low;
    for (std::uint32_t stride = 1; high < size_ && !reached(high); stride *= 2) {
      low = high + 1;
      high = std::min(high + stride, size_);
    }
    while (low < high) {
      const std::uint32_t middle = low + (high - low) / 2;
      if (reached(middle)) {
        high = middle;
      } else {
        low = middle + 1;
      }
    }
    return low;
  }

  void drop_oldest(std::uint32_t count) noexcept {
    head_ += count;
    size_ -= count;
  }

  // Takes tokens off the newest entries.
  void drop_newest(std::int64_t tokens) noexcept {
    while (size_ > 0 && tokens > 0) {
      const std::int64_t held = tokens_from(size_ - 1);
      total_ -= static_cast<std::uint32_t>(std::min(held, tokens));
      if (held <= tokens) --size_;
      tokens -= held;
    }
  }

  // A grant is never dated before an older one, even if the clock has stepped back.
  void append(Duration now, std::int64_t tokens) {
    if (size_ == 0 || now > time(size_ - 1)) {
      if (size_ == capacity_) grow();
      at(size_++) = {now, total_};
    }
    total_ += static_cast<std::uint32_t>(tokens);
  }

 private:
  struct Entry {
    Duration time;
    std::uint32_t total_before;
  };
  using Ring = Entry[];  // NOLINT(modernize-avoid-c-arrays): a vector would add 16 bytes per key.

  Entry& at(std::uint32_t index) const noexcept { return ring_[(head_ + index) & (capacity_ - 1)]; }

  ABSL_ATTRIBUTE_NOINLINE void grow() {
    const std::uint32_t capacity = std::max(capacity_ * 2, std::uint32_t{1});
    auto ring = std::make_unique_for_overwrite<Ring>(capacity);
    for (std::uint32_t index = 0; index < size_; ++index) ring[index] = at(index);
    ring_ = std::move(ring);
    capacity_ = capacity;
    head_ = 0;
  }

  std::unique_ptr<Ring> ring_;
  std::uint32_t capacity_ = 0;  // A power of two.
  std::uint32_t head_ = 0;
  std::uint32_t size_ = 0;
  std::uint32_t total_ = 0;
};

// The exact sliding window: a grant made at t counts against the limit until t + per.
class WindowRule {
 public:
  using Options = SlidingWindowOptions;
  using State = GrantLog;

  explicit WindowRule(const Options& options) noexcept : limit_(options.limit), per_(options.per) {}

  Decision peek(const State& log, Duration now, std::int64_t n) const noexcept {
    return judge(log, first_live(log, now), now, n);
  }

  ABSL_ATTRIBUTE_ALWAYS_INLINE Decision take(State& log, Duration now, std::int64_t n) const {
    const std::uint32_t live = first_live(log, now);
    const std::int64_t left = limit_ - log.tokens_from(live);
    if (n < 1 || n > left) return judge(log, live, now, n);
    log.drop_oldest(live);
    log.append(now, n);
    return Decision::granted(left - n, time_until(idle_at(log), now), limit_);
  }

  // Removes the newest grants. Merely crediting them would return their tokens again on expiry.
  static void put_back(State& log, Duration /*now*/, std::int64_t n) noexcept {
    log.drop_newest(n);
  }

  // Prepares a log of the rule `old` for a new rule. It drops the grants that have expired, so that
  // a longer period cannot make them count again.
  static void inherit(const WindowRule& old, State& log, Duration now) noexcept {
    log.drop_oldest(old.first_live(log, now));
  }

  // A window is idle once its last grant has expired. It then behaves like a new one, so Keyed may
  // forget it.
  bool idle(const State& log, Duration now) const noexcept { return idle_at(log) <= now; }
  Duration idle_at(const State& log) const noexcept {
    return log.size() > 0 ? expiry(log, log.size() - 1) : Duration::min();
  }

 private:
  Duration expiry(const State& log, std::uint32_t index) const noexcept {
    return saturating_add(log.time(index), per_);
  }

  ABSL_ATTRIBUTE_ALWAYS_INLINE std::uint32_t first_live(const State& log,
                                                        Duration now) const noexcept {
    if (now < Duration::min() + per_) return 0;
    const Duration ended = now - per_;
    return log.find(0, [&](std::uint32_t index) { return log.time(index) > ended; });
  }

  // Returns the time at which n tokens fit. `live` is the index of the oldest grant that counts.
  ABSL_ATTRIBUTE_NOINLINE Duration room_at(const State& log, std::uint32_t live,
                                           std::int64_t n) const noexcept {
    const auto last_in_the_way = [&](std::uint32_t index) {
      return log.tokens_from(index + 1) + n <= limit_;
    };
    return expiry(log, log.find(live, last_in_the_way));
  }

  // Returns the decision for n tokens, and takes none. `live` is as in room_at().
  Decision judge(const State& log, std::uint32_t live, Duration now,
                 std::int64_t n) const noexcept {
    // A lowered limit can be less than what is spent.
    const std::int64_t left = std::max<std::int64_t>(limit_ - log.tokens_from(live), 0);
    const Duration reset = time_until(idle_at(log), now);
    if (n < 1 || n > limit_) return Decision::impossible(left, reset, limit_);
    if (n <= left) return Decision::granted(left, reset, limit_);
    return Decision::later(left, time_until(room_at(log, live, n), now), reset, limit_);
  }

  std::int64_t limit_;
  Duration per_;
};

}  // namespace seckill::detail
