#pragma once

#include <cstddef>
#include <initializer_list>
#include <string_view>

namespace seckill::detail {

// Returns the name of an enum's value, or "unknown". `names` lists the values in order from zero.
constexpr std::string_view enum_name(auto value, std::initializer_list<std::string_view> names) {
  const auto index = static_cast<std::size_t>(value);
  return index < names.size() ? names.begin()[index] : "unknown";
}

}  // namespace seckill::detail
