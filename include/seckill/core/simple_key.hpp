#pragma once

#include <concepts>
#include <cstdint>
#include <string>
#include <string_view>
#include <type_traits>

namespace seckill {
namespace detail {

// An integer of up to 64 bits. This excludes __int128, which is integral in GNU dialects.
template <class T>
concept WordSized = std::integral<T> && sizeof(T) <= sizeof(std::uint64_t);

// The type in which a SimpleKey is passed, so that looking up a string copies nothing.
template <class Key>
using KeyView = std::conditional_t<std::integral<Key>, Key, std::string_view>;

}  // namespace detail

// A key that every table accepts: an integer of up to 64 bits, or a std::string.
template <class Key>
concept SimpleKey = detail::WordSized<Key> || std::same_as<Key, std::string>;

}  // namespace seckill
