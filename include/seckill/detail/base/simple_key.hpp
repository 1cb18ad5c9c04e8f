#pragma once

#include <concepts>
#include <functional>
#include <string>
#include <string_view>
#include <type_traits>

#include "seckill/detail/base/secret_hash.hpp"

namespace seckill {

// An integer of up to 64 bits, or a std::string.
template <class Key>
concept SimpleKey = detail::WordSized<Key> || std::same_as<Key, std::string>;

namespace detail {

// What a key is passed as. Looking up a string copies nothing.
template <class Key>
using KeyView = std::conditional_t<std::integral<Key>, Key, std::string_view>;

// With std::equal_to<>, lets an Abseil table be searched by KeyView.
struct TransparentHash : SecretHash {
  using is_transparent = void;
};

}  // namespace detail
}  // namespace seckill
