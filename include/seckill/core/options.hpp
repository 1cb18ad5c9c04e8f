#pragma once

#include <cstdio>
#include <cstdlib>
#include <stdexcept>
#include <string>

#include <absl/status/status.h>

namespace seckill::detail {

// What validate() returns for a bad option: invalid_option("burst", "must be positive").
inline absl::Status invalid_option(const char* name, const std::string& problem) {
  return absl::InvalidArgumentError(std::string("seckill: option '") + name + "' " + problem);
}

// For constructors, which cannot return a status: throws std::invalid_argument, or aborts with the
// same message where exceptions are off.
inline void require(const absl::Status& status) {
  if (status.ok()) return;
  const std::string message(status.message());
#ifdef __cpp_exceptions
  throw std::invalid_argument(message);
#else
  std::fprintf(stderr, "%s\n", message.c_str());
  std::abort();
#endif
}

// Checks options in a member initialiser, before anything is computed from them.
template <class Options>
Options validated(Options options) {
  require(options.validate());
  return options;
}

}  // namespace seckill::detail
