#pragma once

// The cases for the rules of stock, caps and hours. The rules are written in C++ and again in
// Redis's script, and both must give these results.

#include <cstdint>
#include <string_view>
#include <vector>

#include "seckill/order/purchase.hpp"
#include "seckill/testing/detail/checks.hpp"

namespace seckill::detail::conformance {

inline constexpr std::int64_t unnamed_stock = 10;

inline std::vector<ItemRecord> catalogue() {
  return {pool_of("hall", 1, 6),
          item_of("adult", 2, 5, "hall"),
          item_of("child", 3, 4, "hall", 3),
          item_of("x", 4, 5),
          item_of("y", 5, 1),
          item_of("gone", 6, 0),
          item_of("bulk", 7, max_units - 15)};
}

// A purchase at the time `start`, from catalogue(), or from unnamed_stock if its item is "".
struct AdmissionCase {
  std::string_view name{};
  std::vector<Line> cart{};
  Outcome outcome = Outcome::queued;
  std::string_view item{};
  std::vector<Line> owned{};  // An earlier order of the same buyer.
  std::vector<Line> sold{};   // An earlier order of another buyer.
  Settings settings{.max_per_buyer = no_cap};
  Duration retry_after{};
};

inline std::vector<AdmissionCase> admission_cases() {
  using enum Outcome;
  constexpr Duration tick(1);
  constexpr Settings early{.opens_at = start + tick};
  constexpr Settings late{.closes_at = start};
  constexpr Settings paused{.paused = true};
  const auto cap = [](std::int64_t units) { return Settings{.max_per_buyer = units}; };
  return {
      {"the last units", {{"", 3}}, queued, "", {}, {{"", 7}}},
      {"one unit too many", {{"", 4}}, sold_out, "", {}, {{"", 7}}},
      {"up to the cap", {{"", 1}}, queued, "", {{"", 2}}, {{"", 3}}, cap(3)},
      {"past the cap", {{"", 2}}, quota_exceeded, "", {{"", 2}}, {}, cap(3)},
      {"a lowered cap", {{"", 1}}, quota_exceeded, "", {{"", 2}}, {}, cap(1)},
      {"the cap before the stock", {{"", 2}}, quota_exceeded, "", {}, {{"", 10}}, cap(1)},
      {"the most that can be asked", {{"", no_cap}}, sold_out},
      {"a whole cart", {{"x", 5}, {"y", 1}}},
      {"one line short", {{"x", 2}, {"y", 2}}, sold_out, "y"},
      {"the first line short", {{"x", 3}, {"y", 2}}, sold_out, "x", {}, {{"x", 3}}},
      {"an item without stock", {{"gone", 1}}, sold_out, "gone"},
      {"another item sold out", {{"x", 1}}, queued, "", {}, {{"y", 1}}},
      {"the largest stock", {{"bulk", max_units - 16}}, queued, "", {}, {{"bulk", 1}}},
      {"past the largest stock", {{"bulk", max_units - 15}}, sold_out, "bulk", {}, {{"bulk", 1}}},
      {"a whole pool", {{"adult", 4}, {"child", 2}}},
      {"two lines past a pool", {{"adult", 4}, {"child", 3}}, sold_out, "hall"},
      {"a pool that another item drained", {{"child", 2}}, sold_out, "hall", {}, {{"adult", 5}}},
      {"an item before its pool", {{"adult", 7}}, sold_out, "adult"},
      {"up to an item's cap", {{"child", 1}}, queued, "", {{"adult", 1}, {"child", 2}}},
      {"past an item's cap", {{"child", 2}}, quota_exceeded, "child", {{"child", 2}}},
      {"any cap before any stock", {{"adult", 9}, {"child", 4}}, quota_exceeded, "child"},
      {"the cap across lines", {{"x", 1}, {"y", 1}}, quota_exceeded, "", {}, {}, cap(1)},
      {"the cap across orders", {{"x", 1}}, quota_exceeded, "", {{"y", 1}}, {}, cap(1)},
      {"the sale's cap before an item's", {{"child", 4}}, quota_exceeded, "", {}, {}, cap(3)},
      {"just before opening", {{"", 1}}, not_open, "", {}, {}, early, tick},
      {"within the hours", {{"", 1}}, queued, "", {}, {}, {1, {}, start, start + tick}},
      {"at closing", {{"x", 1}}, closed, "", {}, {}, late},
      {"paused", {{"x", 1}}, not_open, "", {}, {}, paused},
      {"closing before a pause",
       {{"", 1}},
       closed,
       "",
       {},
       {},
       {.closes_at = start, .paused = true}},
      {"the stock before the hours", {{"", 1}}, sold_out, "", {}, {{"", 10}}, late},
      {"the cap before a pause", {{"", 1}}, quota_exceeded, "", {{"", 1}}, {}, paused}};
}

}  // namespace seckill::detail::conformance
