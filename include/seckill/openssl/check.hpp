#pragma once

#include <cstdint>
#include <string_view>

#include "seckill/core/detail/enum_name.hpp"

namespace seckill {

// The result of verifying a purchase token, a challenge's answer or a waiting room's ticket.
enum class Check : std::uint8_t {
  valid,
  forged,  // Malformed, under an unknown key, or made for another sale, buyer or purpose.
  expired,
  too_soon,  // A challenge was answered before its `min_time` had passed.
  wrong_answer,
  throttled,  // The buyer is out of attempts, or their limiter gave no answer.
};

constexpr std::string_view to_string(Check check) noexcept {
  return detail::enum_name(check,
                           {"valid", "forged", "expired", "too_soon", "wrong_answer", "throttled"});
}

// The sale and the buyer for whom a token, a challenge or a ticket is issued. It is valid only for
// them.
struct Holder {
  std::string_view sale{};
  std::string_view buyer{};
};

}  // namespace seckill
