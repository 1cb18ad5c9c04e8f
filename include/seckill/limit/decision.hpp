#pragma once

#include <cstdint>
#include <string_view>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/enum_name.hpp"

namespace seckill {

// Whether a limiter granted a request, and if not, why.
enum class Verdict : std::uint8_t {
  granted,      // The tokens were taken, or for a peek could have been.
  later,        // The request is over the limit now, and can succeed after retry_after().
  never,        // The count is below 1, or above what the limiter can ever grant at once.
  table_full,   // The key is new, and every place in the key table is in use.
  unavailable,  // The limiter's server gave no answer.
};

constexpr std::string_view to_string(Verdict verdict) noexcept {
  return detail::enum_name(verdict, {"granted", "later", "never", "table_full", "unavailable"});
}

namespace detail {

class BucketRule;

// Returns the wait from `now` to `then`: zero if that has passed, and at most Duration::max().
constexpr Duration time_until(Duration then, Duration now) noexcept {
  if (then <= now) return Duration::zero();
  return now < Duration::zero() ? saturating_add(then, -now) : then - now;
}

}  // namespace detail

// What a limiter returns: a verdict, with the figures that RateLimit and Retry-After headers need.
//
// It is a plain value that refers to nothing. It keeps its figures as fractions, so a caller who
// only tests it pays for no division.
class [[nodiscard]] Decision {
 public:
  // These five make a decision with each Verdict, for a limiter of your own. Their parameters are
  // what the accessors of the same names will return, and must not be negative.
  static constexpr Decision granted(std::int64_t remaining, Duration reset_after,
                                    std::int64_t limit = 0) noexcept {
    return {Verdict::granted, remaining, Duration::zero(), reset_after, limit};
  }
  static constexpr Decision later(std::int64_t remaining, Duration retry_after,
                                  Duration reset_after, std::int64_t limit = 0) noexcept {
    return {Verdict::later, remaining, retry_after, reset_after, limit};
  }
  static constexpr Decision impossible(std::int64_t remaining, Duration reset_after,
                                       std::int64_t limit = 0) noexcept {
    return {Verdict::never, remaining, Duration::max(), reset_after, limit};
  }
  static constexpr Decision table_full(Duration retry_after) noexcept {
    return {Verdict::table_full, 0, retry_after, retry_after, 0};
  }
  static constexpr Decision unavailable(Duration retry_after = Duration::zero()) noexcept {
    return {Verdict::unavailable, 0, retry_after, retry_after, 0};
  }

  // Returns whether the request was granted.
  constexpr explicit operator bool() const noexcept { return verdict_ == Verdict::granted; }
  [[nodiscard]] constexpr Verdict verdict() const noexcept { return verdict_; }

  // Returns true if the request cannot succeed however long the caller waits.
  [[nodiscard]] constexpr bool never() const noexcept { return verdict_ == Verdict::never; }

  // Returns the size of the limit that these figures describe: a bucket's burst, or a window's
  // limit. It is zero if no limit was consulted, as with table_full and unavailable.
  [[nodiscard]] constexpr std::int64_t limit() const noexcept { return limit_; }

  // Returns the whole tokens that are left after the call. A refusal or a peek takes none.
  [[nodiscard]] constexpr std::int64_t remaining() const noexcept { return left_ / per_token_; }

  // Returns the shortest wait after which the same request succeeds, if nobody else takes tokens
  // meanwhile. It is zero when granted, and Duration::max() when never().
  [[nodiscard]] constexpr Duration retry_after() const noexcept {
    return never() ? Duration::max() : time_for(lacking_);
  }

  // Returns the wait until the limiter has its whole allowance again.
  [[nodiscard]] constexpr Duration reset_after() const noexcept { return time_for(spent_); }

 private:
  friend class detail::BucketRule;

  constexpr Decision(Verdict verdict, std::int64_t left, Duration retry, Duration reset,
                     std::int64_t limit) noexcept
      : Decision(verdict, left, retry.count(), reset.count(), 1, 1, limit) {}

  constexpr Decision(Verdict verdict, std::int64_t left, std::int64_t lacking, std::int64_t spent,
                     std::int64_t per_token, std::int64_t per_nanosecond,
                     std::int64_t limit) noexcept
      : left_(left),
        lacking_(lacking),
        spent_(spent),
        per_token_(per_token),
        per_nanosecond_(per_nanosecond),
        limit_(limit),
        verdict_(verdict) {}

  constexpr Duration time_for(std::int64_t units) const noexcept {
    return Duration(units / per_nanosecond_ + (units % per_nanosecond_ > 0 ? 1 : 0));
  }

  // The first three are in the limiter's own units: what is left, what the request lacks, and what
  // has been spent. The next two say how many units a token and a nanosecond are worth.
  std::int64_t left_;
  std::int64_t lacking_;
  std::int64_t spent_;
  std::int64_t per_token_;
  std::int64_t per_nanosecond_;
  std::int64_t limit_;
  Verdict verdict_;
};

constexpr std::string_view to_string(const Decision& decision) noexcept {
  return to_string(decision.verdict());
}

}  // namespace seckill
