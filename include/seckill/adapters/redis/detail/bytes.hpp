#pragma once

// Writes and reads values in the form that Lua's `struct` library uses. `put` appends to a string,
// and `take` removes from the front of a view. Bytes that are missing read as zero.

#include <algorithm>
#include <array>
#include <bit>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string>
#include <string_view>

namespace seckill::detail::redis {

// Lua computes only with doubles, so every count is sent as one. A larger count is sent as this.
inline constexpr std::int64_t largest_count = std::int64_t{1} << 62U;

template <class... Values>
void put(std::string& bytes, Values... values) {
  std::array<char, (sizeof values + ...)> raw;
  char* end = raw.data();
  ((std::memcpy(end, &values, sizeof values), end += sizeof values), ...);
  bytes.append(raw.data(), raw.size());
}

// Returns a count in the form in which it is sent.
constexpr double count(std::integral auto number) noexcept {
  return std::min(static_cast<double>(number), static_cast<double>(largest_count));
}

// Appends a name of at most 255 bytes, after its length.
inline void put_name(std::string& bytes, std::string_view name) {
  (bytes += static_cast<char>(name.size())) += name;
}

inline std::string_view take(std::string_view& bytes, std::size_t size) noexcept {
  const std::string_view head = bytes.substr(0, size);
  bytes.remove_prefix(head.size());
  return head;
}

template <class Value>
Value take(std::string_view& bytes) noexcept {
  std::array<char, sizeof(Value)> raw{};
  std::ranges::copy(take(bytes, raw.size()), raw.begin());
  if constexpr (std::same_as<Value, bool>) {
    return raw[0] != 0;
  } else {
    return std::bit_cast<Value>(raw);
  }
}

// Fills each of `numbers` from a double.
template <std::integral... Numbers>
void take_counts(std::string_view& bytes, Numbers&... numbers) noexcept {
  const auto next = [&] {
    constexpr auto most = static_cast<double>(largest_count);
    const auto number = take<double>(bytes);
    return static_cast<std::int64_t>(number > -most ? std::min(number, most) : -most);
  };
  ((numbers = static_cast<Numbers>(next())), ...);
}

inline std::string_view take_name(std::string_view& bytes) noexcept {
  return take(bytes, take<std::uint8_t>(bytes));
}

}  // namespace seckill::detail::redis
