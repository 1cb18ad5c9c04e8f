#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace seckill {

enum class Check : std::uint8_t {
  valid,
  forged,  // Malformed, under an unknown key, or made for another sale, buyer or purpose.
  expired,
  too_soon,  // A challenge was answered before its least time.
  wrong_answer,
  throttled,  // The buyer is out of attempts, or their limiter gave no answer.
};

constexpr std::string_view to_string(Check check) noexcept {
  constexpr std::array<std::string_view, 6> names{"valid",    "forged",       "expired",
                                                  "too_soon", "wrong_answer", "throttled"};
  return names[static_cast<std::size_t>(check)];
}

// Whom something is issued to.
struct Holder {
  std::string_view sale{};
  std::string_view buyer{};
};

}  // namespace seckill
