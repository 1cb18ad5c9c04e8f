#pragma once

#include <chrono>
#include <cstddef>

#include <absl/status/status.h>

#include "seckill/core/options.hpp"

namespace seckill {

struct SqlOptions {
  // How long one statement may wait for a lock or for the server.
  std::chrono::milliseconds timeout{5000};
  // The most connections open at once. They are opened on demand.
  std::size_t max_connections = 8;

  [[nodiscard]] absl::Status validate() const {
    if (timeout.count() <= 0 || timeout > std::chrono::hours(24)) {
      return detail::invalid_option("timeout", "must be between 1 ms and 24 h");
    }
    if (max_connections == 0) return detail::invalid_option("max_connections", "must be positive");
    return absl::OkStatus();
  }
};

}  // namespace seckill
