#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "seckill/core/clock.hpp"

namespace seckill {

// The value of `max_per_buyer` that means no limit.
inline constexpr std::int64_t no_cap = std::numeric_limits<std::int64_t>::max();

// One of the things that a sale offers.
struct Item {
  std::string id{};
  std::int64_t stock = 0;
  std::string pool{};  // If set, each unit that is sold also takes one unit from this pool.
  std::int64_t max_per_buyer = no_cap;
  // The item's own hours. It is sold only while both it and its sale are open.
  std::optional<WallTime> opens_at{};
  std::optional<WallTime> closes_at{};
};

// Stock that several items share, such as the seats of a hall.
struct Pool {
  std::string id{};
  std::int64_t stock = 0;
};

// An item or a pool, as it is stored. An item and a pool cannot have the same id.
struct ItemRecord {
  std::string id{};
  std::uint64_t number = 0;  // Counts from 1, without gaps. A pool comes before its items.
  bool is_pool = false;
  std::string pool{};
  std::int64_t max_per_buyer = no_cap;
  std::int64_t initial_stock = 0;
  std::int64_t stock = 0;
  std::int64_t available = 0;  // The part of `stock` that no stored order holds.
  // Units taken out of `stock` because SaleOptions::stock_source lacks them.
  std::int64_t withheld = 0;
  // The hours that are in force, and those that the item was created with.
  std::optional<WallTime> opens_at{};
  std::optional<WallTime> closes_at{};
  std::optional<WallTime> first_opens_at{};
  std::optional<WallTime> first_closes_at{};

  bool operator==(const ItemRecord&) const = default;
};

// A change to the stock or the hours of one item or pool.
struct Adjustment {
  std::string key{};       // The idempotency key of add_stock() or remove_stock(), or else empty.
  std::int64_t units = 0;  // Negative for a removal.
  // The item after the change. In a sale without items, it has an empty id and number 0.
  ItemRecord item{};

  bool operator==(const Adjustment&) const = default;
};

}  // namespace seckill
