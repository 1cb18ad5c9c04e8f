#pragma once

#include <cstdint>
#include <string_view>

#include "seckill/core/detail/enum_name.hpp"

namespace seckill {

// What IdempotencySet::insert() did.
enum class Insert : std::uint8_t {
  inserted,   // The key was new, and is now remembered.
  duplicate,  // The key was already in the set.
  full,       // The key is new, but `capacity` other keys are in the set.
};

constexpr std::string_view to_string(Insert outcome) noexcept {
  return detail::enum_name(outcome, {"inserted", "duplicate", "full"});
}

}  // namespace seckill
