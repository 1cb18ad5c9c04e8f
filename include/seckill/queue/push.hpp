#pragma once

#include <cstdint>
#include <string_view>

namespace seckill {

enum class Push : std::uint8_t { pushed, full, closed };

[[nodiscard]] constexpr std::string_view to_string(Push result) noexcept {
  switch (result) {
    case Push::pushed:
      return "pushed";
    case Push::full:
      return "full";
    case Push::closed:
      return "closed";
  }
  return "unknown";
}

}  // namespace seckill
