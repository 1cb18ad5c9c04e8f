#pragma once

#include <cstdint>
#include <limits>
#include <optional>
#include <string>

#include "seckill/core/clock.hpp"

namespace seckill {

inline constexpr std::int64_t no_cap = std::numeric_limits<std::int64_t>::max();

// One of the things that a sale offers.
struct Item {
  std::string id{};
  std::int64_t stock = 0;
  std::string pool{};  // If set, each unit also takes one of this pool's.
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

// An item or a pool, as it is stored. The two share one set of ids.
struct ItemRecord {
  std::string id{};
  std::uint64_t number = 0;  // From 1, without gaps. A pool comes before its items.
  bool is_pool = false;
  std::string pool{};
  std::int64_t max_per_buyer = no_cap;
  std::int64_t initial_stock = 0;
  std::int64_t stock = 0;
  std::int64_t available = 0;  // The part of it that no stored order holds.
  std::int64_t withheld = 0;   // Units that were taken out of `stock`, since the shop lacks them.
  // The hours that are in force, and those that the item was created with.
  std::optional<WallTime> opens_at{};
  std::optional<WallTime> closes_at{};
  std::optional<WallTime> first_opens_at{};
  std::optional<WallTime> first_closes_at{};

  bool operator==(const ItemRecord&) const = default;
};

// A change of stock.
struct Adjustment {
  std::string key{};       // Makes it safe to repeat. It is empty unless the call took a key.
  std::int64_t units = 0;  // Negative for a removal.
  ItemRecord item{};       // As it stood afterwards. The unnamed item has id "" and number 0.

  bool operator==(const Adjustment&) const = default;
};

}  // namespace seckill
