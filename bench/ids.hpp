#pragma once

// What the rows that look up short ids share.

#include <cstddef>
#include <mutex>
#include <shared_mutex>
#include <string>
#include <vector>

namespace seckill::bench {

using Exclusive = std::unique_lock<std::mutex>;
using Shared = std::shared_lock<std::shared_mutex>;

inline constexpr std::size_t id_count = 1024;

inline const std::vector<std::string>& ids() {
  static const auto all = [] {
    std::vector<std::string> made(id_count);
    for (std::size_t id = 0; id < id_count; ++id) made[id] = "id-" + std::to_string(1'000'000 + id);
    return made;
  }();
  return all;
}

}  // namespace seckill::bench
