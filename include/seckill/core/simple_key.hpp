#pragma once

#include <concepts>
#include <cstdint>
#include <string>

namespace seckill {

// An integer of up to 64 bits, or a std::string.
template <class Key>
concept SimpleKey =
    (std::integral<Key> && sizeof(Key) <= sizeof(std::uint64_t)) || std::same_as<Key, std::string>;

}  // namespace seckill
