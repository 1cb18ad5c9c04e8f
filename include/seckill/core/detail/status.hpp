#pragma once

#include <concepts>
#include <new>
#include <string>
#include <string_view>
#include <system_error>

#include <absl/status/status.h>

// Returns a failed absl::Status, or the status of a failed absl::StatusOr, to the caller.
#define SECKILL_TRY(...) SECKILL_TRY_AS(SECKILL_PASTE(seckill_status_, __LINE__), __VA_ARGS__)
#define SECKILL_TRY_AS(name, ...)                                                                 \
  do {                                                                                            \
    if (::absl::Status name = ::seckill::detail::status_of(__VA_ARGS__); !name.ok()) return name; \
  } while (false)
#define SECKILL_PASTE(a, b) SECKILL_PASTE_EXPANDED(a, b)
#define SECKILL_PASTE_EXPANDED(a, b) a##b

namespace seckill::detail {

inline absl::Status status_of(const absl::Status& status) { return status; }
absl::Status status_of(const auto& status_or) { return status_or.status(); }

inline void append(std::string& text, std::string_view part) { text += part; }
void append(std::string& text, std::integral auto number) { text += std::to_string(number); }

// Joins strings and integers. absl::StrCat would accept std::string_view only in some builds.
std::string concat(const auto&... parts) {
  std::string text;
  (append(text, parts), ...);
  return text;
}

// Returns a Status whose message is "seckill: " and the parts.
absl::Status error(absl::StatusCode code, const auto&... parts) {
  return {code, concat("seckill: ", parts...)};
}

// Runs `work`, which returns a Status or a StatusOr, and returns ResourceExhausted if it runs out
// of memory or threads. Without exceptions, the standard library aborts instead.
auto within_resources([[maybe_unused]] std::string_view what, const auto& work)
    -> decltype(work()) {
#ifdef __cpp_exceptions
  try {
    return work();
  } catch (const std::bad_alloc&) {
    return error(absl::StatusCode::kResourceExhausted, what, ": out of memory");
  } catch (const std::system_error& failure) {
    return error(absl::StatusCode::kResourceExhausted, what, ": ", failure.what());
  }
#else
  return work();
#endif
}

}  // namespace seckill::detail
