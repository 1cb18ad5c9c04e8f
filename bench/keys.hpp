#pragma once

// The keys that the tables' rows use.

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <type_traits>
#include <vector>

#include "round.hpp"

namespace seckill::bench {

using Id = std::uint64_t;
using Text = std::string;

// Distinct for distinct indices, and scattered like real request ids.
inline Id id_at(std::size_t index) { return (index + 1) * 0x9e3779b97f4a7c15; }

// Some index below `count`, in no order.
inline std::size_t scatter(std::size_t index, std::size_t count) {
  return (id_at(index) >> 32) * count >> 32;
}

template <class Key>
std::span<const Key> keys_for(const Round& round) {
  static std::vector<Key> keys;
  for (std::size_t i = keys.size(); i < round.operations(); ++i) {
    if constexpr (std::is_same_v<Key, Id>) {
      keys.push_back(id_at(i));
    } else {
      keys.push_back(std::to_string(id_at(i)));
      keys.back().resize(36, '-');  // as long as a UUID
    }
  }
  return std::span(keys).first(round.operations());
}

}  // namespace seckill::bench
