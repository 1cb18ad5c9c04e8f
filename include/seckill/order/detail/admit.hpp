#pragma once

// The checks that decide whether a purchase is accepted: caps, stock, hours and repeats. The
// store's rules and the in-process reservations both call these. Redis's script implements them
// again, and testing/detail/admission_cases.hpp checks that the results agree.

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>

#include <absl/base/attributes.h>

#include "seckill/core/detail/stable_hash.hpp"
#include "seckill/order/item.hpp"
#include "seckill/order/purchase.hpp"
#include "seckill/order/sale_record.hpp"

namespace seckill::detail {

inline constexpr std::string_view rebuilding = "the reservations are being rebuilt";
inline constexpr std::string_view unknown_item = "the sale has no such item";
inline constexpr std::string_view store_went_back =
    "the store has lost commits; see accept_rollback";

// One line of a cart, with the figures that decide whether it can be bought.
struct Want {
  std::string_view item{};
  std::int64_t units = 0;
  std::int64_t available = 0;
  std::int64_t cap = no_cap;
  std::int64_t owned = 0;  // The buyer's live units of this item.
  std::string_view pool{};
  std::int64_t pool_available = 0;
};

// What keeps a cart from being bought: the stock, a cap, or an item's hours.
struct Shortfall {
  Outcome outcome = Outcome::sold_out;
  // The item or pool. It is empty for the sale's own cap, and in a sale without items.
  std::string_view item{};
};

// Returns what keeps a buyer who has `owned` live units from taking the whole cart, if anything. It
// checks the sale's cap first, then the items' caps, and then each line's stock and pool.
ABSL_ATTRIBUTE_ALWAYS_INLINE constexpr std::optional<Shortfall> shortfall(
    std::span<const Want> cart, std::int64_t cap, std::int64_t owned) noexcept {
  std::int64_t quota = cap - owned;
  for (const Want& want : cart) {
    if (want.units > quota) return Shortfall{Outcome::quota_exceeded};
    quota -= want.units;
  }
  for (const Want& want : cart) {
    if (want.units > want.cap - want.owned) return Shortfall{Outcome::quota_exceeded, want.item};
  }
  for (const Want& want : cart) {
    if (want.units > want.available) return Shortfall{Outcome::sold_out, want.item};
    if (want.pool.empty()) continue;
    std::int64_t left = want.pool_available;
    for (const Want* other = cart.data(); other <= &want; ++other) {
      if (other->pool == want.pool) left -= other->units;
    }
    if (left < 0) return Shortfall{Outcome::sold_out, want.pool};
  }
  return std::nullopt;
}

// Returns the refusal for a new order if the sale is closed, not yet open or paused.
constexpr std::optional<Reply> check_hours(const Settings& settings, WallTime now) noexcept {
  if (now >= settings.closes_at) return Reply{.outcome = Outcome::closed};
  if (now < settings.opens_at) {
    return Reply{.outcome = Outcome::not_open, .retry_after = settings.opens_at - now};
  }
  if (settings.paused) return Reply{.outcome = Outcome::not_open};
  return std::nullopt;
}

// An item's own hours.
struct Hours {
  WallTime opens_at = WallTime::min();
  WallTime closes_at = WallTime::max();

  static constexpr Hours of(const ItemRecord& item) noexcept {
    return {item.opens_at.value_or(WallTime::min()), item.closes_at.value_or(WallTime::max())};
  }
  [[nodiscard]] constexpr bool contain(WallTime time) const noexcept {
    return opens_at <= time && time < closes_at;
  }

  // Returns the reply to a buyer who asks for the item outside these hours. It allows for the
  // sale's hours too, so that `retry_after` is the whole wait.
  [[nodiscard]] constexpr Reply refusal(std::string_view item, const Hours& sale,
                                        WallTime now) const noexcept {
    const WallTime opening = std::max(opens_at, sale.opens_at);
    const bool closed = now >= std::min(closes_at, sale.closes_at);
    return {.outcome = closed ? Outcome::closed : Outcome::not_open,
            .retry_after = closed || opening <= now ? Duration::zero() : opening - now,
            .item = item};
  }

  bool operator==(const Hours&) const = default;
};

// Returns a hash of what was asked for, which distinguishes a repeated purchase from a mismatch.
// Redis stores it, so it must not change.
std::uint64_t fingerprint(std::string_view payload, const auto& cart) noexcept {
  std::uint64_t hash = stable_hash(payload, static_cast<std::uint64_t>(cart.quantity));
  for (const auto& line : cart.lines) {
    hash = stable_hash(line.item, hash + static_cast<std::uint64_t>(line.quantity));
  }
  return hash;
}

inline std::uint64_t fingerprint(const Purchase& purchase) noexcept {
  return fingerprint(purchase.payload, purchase);
}

// An order keeps the fingerprint of its purchase, whatever cart it has now.
inline std::uint64_t fingerprint(const Order& order) noexcept {
  return order.old_carts.empty() ? fingerprint(order.payload, order)
                                 : fingerprint(order.payload, order.old_carts.front());
}

// Returns the reply to a purchase whose order exists already. `same` says whether the two ask for
// the same thing. Callers pass true for a tombstone, which has no cart to compare.
constexpr Reply repeat_of(OrderState state, bool same) noexcept {
  return {.outcome = same ? Outcome::duplicate : Outcome::mismatch, .state = state};
}

}  // namespace seckill::detail
