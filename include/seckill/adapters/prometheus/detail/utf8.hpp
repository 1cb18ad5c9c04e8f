#pragma once

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace seckill::detail {

// Returns whether the text is strict UTF-8: no overlong forms, surrogates or values past U+10FFFF.
constexpr bool is_utf8(std::string_view text) noexcept {
  constexpr std::array<std::uint32_t, 5> least{0, 0, 0x80, 0x800, 0x10000};  // By length.
  while (!text.empty()) {
    const auto lead = static_cast<std::uint8_t>(text.front());
    const auto ones = static_cast<std::size_t>(std::countl_one(lead));
    const std::size_t length = ones == 0 ? 1 : ones;
    if (ones == 1 || length > 4 || length > text.size()) return false;
    std::uint32_t code = lead & (0x7FU >> ones);
    for (const char next : text.substr(1, length - 1)) {
      const auto byte = static_cast<std::uint8_t>(next);
      if (std::countl_one(byte) != 1) return false;
      code = (code << 6U) | (byte & 0x3FU);
    }
    if (code < least[length] || code > 0x10FFFF || (code >= 0xD800 && code < 0xE000)) return false;
    text.remove_prefix(length);
  }
  return true;
}

}  // namespace seckill::detail
