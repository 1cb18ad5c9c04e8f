#pragma once

#include <stdexcept>
#include <string>
#include <utility>

#include <absl/status/statusor.h>

namespace seckill::test {

// Both throw on an error, so they may be used on any thread and in any expression.
inline void must(const absl::Status& status) {
  if (!status.ok()) throw std::runtime_error(status.ToString());
}

template <class T>
T must(absl::StatusOr<T> result) {
  must(result.status());
  return *std::move(result);
}

// Whether it failed with a message that holds `part`.
inline bool fails_with(const absl::Status& status, const std::string& part) {
  return !status.ok() && std::string(status.message()).find(part) != std::string::npos;
}

template <class T>
bool fails_with(const absl::StatusOr<T>& result, const std::string& part) {
  return fails_with(result.status(), part);
}

}  // namespace seckill::test
