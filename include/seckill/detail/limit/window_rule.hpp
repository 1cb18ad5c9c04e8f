#pragma once

// A sliding window's options and arithmetic, apart from any clock or thread.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <utility>

#include <absl/status/status.h>

#include "seckill/core/clock.hpp"
#include "seckill/detail/base/options.hpp"
#include "seckill/limit/decision.hpp"

namespace seckill {

struct SlidingWindowOptions {
  static constexpr std::int64_t max_limit = 1'000'000'000;

  std::int64_t limit = 0;  // At most this many are granted…
  Duration per{};          // …in any span of this length.

  [[nodiscard]] absl::Status validate() const {
    if (limit < 1 || limit > max_limit) {
      return detail::invalid_option("limit", "must be from 1 to 10^9");
    }
    if (per <= Duration::zero()) return detail::invalid_option("per", "must be positive");
    return absl::OkStatus();
  }
};

namespace detail {

// Grants in order of expiry, in a ring that doubles as needed. Each entry carries a running total,
// so the tokens in any run of entries are one subtraction, however many there are.
class GrantLog {
 public:
  std::uint32_t size() const noexcept { return size_; }
  Duration expiry(std::uint32_t index) const noexcept { return at(index).expires; }
  Duration last_expiry() const noexcept { return size_ > 0 ? expiry(size_ - 1) : Duration::min(); }

  // The tokens in entries from `index` on. Totals wrap; their differences are below 2^30.
  std::int64_t tokens_from(std::uint32_t index) const noexcept {
    return index < size_ ? total_ - at(index).total_before : 0;
  }

  // The first index from `low` on at which `reached` holds, or size(). It gallops, because the
  // answer is nearly always close by.
  template <class Predicate>
  std::uint32_t find(std::uint32_t low, Predicate reached) const noexcept {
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

  // A grant never expires before an older one, even if the clock has stepped back.
  void append(Duration expires, std::int64_t tokens) {
    if (size_ == 0 || expires > last_expiry()) {
      if (size_ == capacity_) grow();
      at(size_++) = {expires, total_};
    }
    total_ += static_cast<std::uint32_t>(tokens);
  }

 private:
  struct Entry {
    Duration expires;
    std::uint32_t total_before;
  };
  using Ring = Entry[];  // NOLINT(modernize-avoid-c-arrays): a vector would add 16 bytes per key.

  Entry& at(std::uint32_t index) const noexcept { return ring_[(head_ + index) & (capacity_ - 1)]; }

  [[gnu::noinline]] void grow() {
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

  Decision take(State& log, Duration now, std::int64_t n) const {
    const std::uint32_t live = first_live(log, now);
    const std::int64_t left = limit_ - log.tokens_from(live);
    if (n < 1 || n > left) return judge(log, live, now, n);
    log.drop_oldest(live);
    log.append(saturating_add(now, per_), n);
    return Decision::granted(left - n, time_until(log.last_expiry(), now));
  }

  // From idle_at() on, the state behaves like a new one, and so may be forgotten.
  static bool idle(const State& log, Duration now) noexcept { return idle_at(log) <= now; }
  static Duration idle_at(const State& log) noexcept { return log.last_expiry(); }

  // Before this instant, not one token is free.
  Duration exhausted_until(const State& log) const noexcept {
    return log.tokens_from(0) == limit_ ? log.expiry(0) : Duration::min();
  }

 private:
  static std::uint32_t first_live(const State& log, Duration now) noexcept {
    return log.find(0, [&](std::uint32_t index) { return log.expiry(index) > now; });
  }

  Decision judge(const State& log, std::uint32_t live, Duration now,
                 std::int64_t n) const noexcept {
    const std::int64_t left = limit_ - log.tokens_from(live);
    const Duration reset = time_until(log.last_expiry(), now);
    if (n < 1 || n > limit_) return Decision::impossible(left, reset);
    if (n <= left) return Decision::granted(left, reset);
    const std::uint32_t last_in_the_way = log.find(
        live, [&](std::uint32_t index) { return log.tokens_from(index + 1) + n <= limit_; });
    return Decision::later(left, time_until(log.expiry(last_in_the_way), now), reset);
  }

  std::int64_t limit_;
  Duration per_;
};

}  // namespace detail
}  // namespace seckill
