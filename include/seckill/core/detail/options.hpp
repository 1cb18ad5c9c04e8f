#pragma once

#include <string>

#include <absl/status/status.h>

#include "seckill/core/detail/reject.hpp"

namespace seckill::detail {

// Returns the error for a bad option, as in invalid_option("burst", "must be positive").
inline absl::Status invalid_option(const char* name, const std::string& problem) {
  return absl::InvalidArgumentError(std::string("seckill: option '") + name + "' " + problem);
}

// For constructors: calls reject_argument() with the message of `status`, unless that is OK.
inline void require(const absl::Status& status) {
  if (!status.ok()) reject_argument(std::string(status.message()).c_str());
}

// Returns `options` if they are valid, and otherwise calls reject_argument(). A member initialiser
// uses this to check options before anything is computed from them.
template <class Options>
Options validated(Options options) {
  require(options.validate());
  return options;
}

}  // namespace seckill::detail
