#pragma once

// What the operator's page counts besides the sale's own figures. Only the event loop touches
// these.

#include <array>
#include <bitset>
#include <cstddef>
#include <cstdint>
#include <map>
#include <string_view>
#include <unordered_map>

namespace shop {

// Requests that ended before they reached the sale, which counts the rest.
inline struct Traffic {
  std::uint64_t pages = 0;
  std::uint64_t stock_reads = 0;
  std::uint64_t kept_waiting = 0;
  std::uint64_t failed_challenges = 0;
  std::uint64_t bad_tokens = 0;

  [[nodiscard]] std::map<std::string_view, std::uint64_t> by_name() const {
    return {{"pages", pages},
            {"stock_reads", stock_reads},
            {"kept_waiting", kept_waiting},
            {"failed_challenges", failed_challenges},
            {"bad_tokens", bad_tokens}};
  }
} traffic;

// Counts people. A visitor's page asks again and again, but each step counts them only once.
inline class Visitors {
 public:
  enum Step : std::uint8_t { arrived, waited, let_in, found_sold_out, joined_list, ordered };

  // To bound its memory, it ignores newcomers once it knows this many visitors.
  static constexpr std::size_t limit = 1'000'000;

  void count(std::string_view buyer, Step step) {
    const std::size_t id = std::hash<std::string_view>()(buyer);
    if (steps_.size() == limit && !steps_.contains(id)) return;
    Steps& taken = steps_[id];
    for (const Step one : {arrived, step}) {
      if (!taken.test(one)) ++totals_.at(one);
      taken.set(one);
    }
  }

  [[nodiscard]] std::map<std::string_view, std::uint64_t> by_name() const {
    return {{"arrived", totals_[arrived]},         {"waited", totals_[waited]},
            {"let_in", totals_[let_in]},           {"found_sold_out", totals_[found_sold_out]},
            {"joined_list", totals_[joined_list]}, {"ordered", totals_[ordered]}};
  }

 private:
  using Steps = std::bitset<ordered + 1>;

  std::unordered_map<std::size_t, Steps> steps_;  // By the hash of the visitor's name.
  std::array<std::uint64_t, ordered + 1> totals_{};
} visitors;

}  // namespace shop
