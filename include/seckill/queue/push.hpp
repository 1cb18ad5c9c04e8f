#pragma once

#include <cstdint>
#include <string_view>

#include "seckill/core/detail/enum_name.hpp"

namespace seckill {

// What a push did. After `full` or `closed`, the caller still has the item.
enum class Push : std::uint8_t { pushed, full, closed };

[[nodiscard]] constexpr std::string_view to_string(Push result) noexcept {
  return detail::enum_name(result, {"pushed", "full", "closed"});
}

}  // namespace seckill
