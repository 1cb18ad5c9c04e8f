#pragma once

#include <exception>
#include <string_view>

#include <absl/status/status.h>

#include "seckill/core/detail/status.hpp"

namespace seckill::detail {

// Runs `work`, which is the user's code and returns a Status or a StatusOr. An exception becomes an
// Unknown error, whose message starts with `who`.
auto catching([[maybe_unused]] std::string_view who, const auto& work) -> decltype(work()) {
#ifdef __cpp_exceptions
  try {
    return work();
  } catch (const std::exception& thrown) {
    return error(absl::StatusCode::kUnknown, who, " threw: ", thrown.what());
  } catch (...) {
    return error(absl::StatusCode::kUnknown, who, " threw an exception");
  }
#else
  return work();
#endif
}

// Runs `work`, which calls a user's callback that has nobody to report to, and discards whatever it
// throws. The thread can then go on to serve other callers.
void discarding_exceptions(const auto& work) {
  catching("a callback", [&] {
    work();
    return absl::OkStatus();
  }).IgnoreError();
}

}  // namespace seckill::detail
