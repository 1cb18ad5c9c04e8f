#pragma once

// The options of the limiters, both in this process and in Redis. Each validate() returns
// InvalidArgument with the name of the first invalid option.

#include <cstdint>
#include <optional>

#include <absl/status/status.h>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/options.hpp"

namespace seckill {

struct TokenBucketOptions {
  static constexpr std::int64_t max_count = 1'000'000'000'000'000'000;

  std::int64_t tokens = 0;                // How many tokens arrive in each `per`, evenly spaced.
  Duration per{};                         // The period of the rate.
  std::int64_t burst = 0;                 // The most tokens that the bucket holds.
  std::optional<std::int64_t> initial{};  // The tokens that it starts with; `burst` if unset.

  [[nodiscard]] absl::Status validate() const {
    if (tokens < 1 || tokens > max_count) {
      return detail::invalid_option("tokens", "must be from 1 to 10^18");
    }
    if (per <= Duration::zero()) return detail::invalid_option("per", "must be positive");
    if (burst < 1 || burst > max_count) {
      return detail::invalid_option("burst", "must be from 1 to 10^18");
    }
    if (initial && (*initial < 0 || *initial > burst)) {
      return detail::invalid_option("initial", "must be from 0 to the burst");
    }
    return absl::OkStatus();
  }
};

struct SlidingWindowOptions {
  static constexpr std::int64_t max_limit = 1'000'000'000;

  std::int64_t limit = 0;  // The most tokens that are granted in any span of length `per`.
  Duration per{};          // The length of the window.

  [[nodiscard]] absl::Status validate() const {
    if (limit < 1 || limit > max_limit) {
      return detail::invalid_option("limit", "must be from 1 to 10^9");
    }
    if (per <= Duration::zero()) return detail::invalid_option("per", "must be positive");
    return absl::OkStatus();
  }
};

namespace detail {

// Validates the options of a limit that applies to each key separately.
template <class Options>
absl::Status validate_per_key(const Options& options) {
  absl::Status status = options.validate();
  if constexpr (requires { options.initial; }) {
    if (status.ok() && options.initial.value_or(options.burst) != options.burst) {
      return invalid_option("initial",
                            "must be unset: a new key starts full, like a forgotten one");
    }
  }
  return status;
}

}  // namespace detail
}  // namespace seckill
