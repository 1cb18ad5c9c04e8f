#pragma once

#include <set>
#include <string>
#include <string_view>
#include <unordered_map>
#include <utility>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/secret_hash.hpp"

namespace seckill::detail {

// A time for each of some names, in order of time, like a sorted set in Redis.
//
// Threads: one at a time.
class Timetable {
 public:
  using Entries = std::set<std::pair<Duration, std::string>>;

  void set(std::string_view name, Duration time) {
    erase(name);
    const auto entry = entries_.emplace(time, name).first;
    by_name_.emplace(entry->second, entry);
  }

  // Removes the name, and returns whether it was there. `name` may refer to the entry's own text.
  bool erase(std::string_view name) {
    const auto node = by_name_.extract(name);
    if (node) entries_.erase(node.mapped());
    return !node.empty();
  }

  // Returns whether the earliest time is `time` or before.
  bool any_by(Duration time) const { return !entries_.empty() && entries_.begin()->first <= time; }
  std::string_view earliest() const { return entries_.begin()->second; }

  const Entries& entries() const noexcept { return entries_; }

 private:
  Entries entries_;
  std::unordered_map<std::string_view, Entries::iterator, SecretHash> by_name_;
};

}  // namespace seckill::detail
