#pragma once

#include <chrono>

#include "seckill/core/detail/options.hpp"

namespace seckill {

struct RedisOptions {
  // The longest that any call takes, waiting and connecting included. Looking up a host name has
  // the system's own limit. In a flood, calls queue for about a hundredth of this time, and the
  // rest are refused at once.
  std::chrono::milliseconds timeout{1000};
  // How long an instance may hold queued orders without storing them before another instance takes
  // them over. Taking them over too early costs a wasted write, and nothing else.
  std::chrono::milliseconds reclaim_after{2000};

  // Returns InvalidArgument, with the name of the option, if one is out of range.
  [[nodiscard]] absl::Status validate() const {
    if (timeout < std::chrono::milliseconds(150) || timeout > std::chrono::hours(1)) {
      return detail::invalid_option("timeout", "must be between 150 ms and 1 h");
    }
    if (reclaim_after.count() <= 0 || reclaim_after > std::chrono::hours(1)) {
      return detail::invalid_option("reclaim_after", "must be between 1 ms and 1 h");
    }
    return absl::OkStatus();
  }
};

}  // namespace seckill
