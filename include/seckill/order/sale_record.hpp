#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/base/attributes.h>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/compilation.hpp"
#include "seckill/core/detail/enum_name.hpp"
#include "seckill/core/detail/keyed_hash.hpp"
#include "seckill/order/order.hpp"

namespace seckill {

// When an order takes its units from the stock.
enum class Deduct : std::uint8_t {
  on_order,    // An order holds stock from the moment it is accepted.
  on_payment,  // Only paid orders hold stock.
};

constexpr std::string_view to_string(Deduct deduct) noexcept {
  return deduct == Deduct::on_order ? "on_order" : "on_payment";
}

// The terms that a sale was created with. They never change, so the sale can always be reopened
// with its original options.
struct Terms {
  std::int64_t stock = 0;  // Zero in a sale of items.
  std::int64_t max_per_buyer = 1;
  Deduct deduct = Deduct::on_order;
  Duration pay_within{};  // Zero means that orders never expire.

  // Returns whether an order's units are taken from the stock while it is in this state.
  [[nodiscard]] constexpr bool holds_stock(OrderState state) const noexcept {
    return deduct == Deduct::on_order ? is_live(state) : state == OrderState::paid;
  }

  // Returns how many of an order's units are taken from the stock while it is in this state. When
  // an order changes state, the stock moves by the difference between two such figures.
  [[nodiscard]] constexpr std::int64_t units_held(OrderState state,
                                                  std::int64_t quantity) const noexcept {
    return holds_stock(state) ? quantity : 0;
  }

  [[nodiscard]] constexpr bool has_items() const noexcept { return stock == 0; }

  bool operator==(const Terms&) const = default;
};

// A sale's current settings, which amend() changes. Replicas learn of changes from the feed.
struct Settings {
  std::int64_t max_per_buyer = 1;
  Duration pay_within{};
  WallTime opens_at = WallTime::min();
  WallTime closes_at = WallTime::max();
  std::int64_t max_waiting = 0;
  bool paused = false;
  // The store has lost commits, and accept_rollback() has not been called since.
  bool halted = false;
  std::uint64_t rollbacks = 0;  // How often the store has lost commits.

  bool operator==(const Settings&) const = default;
};

// What to change in a live sale. A field that is unset stays as it is.
struct Amendment {
  // Orders that were accepted before are not affected.
  std::optional<std::int64_t> max_per_buyer{};
  std::optional<Duration> pay_within{};  // For holds that begin from now on.
  std::optional<WallTime> opens_at{};
  std::optional<WallTime> closes_at{};
  std::optional<std::int64_t> max_waiting{};
  std::optional<bool> paused{};
  // If set, the hours are changed for this item alone, and only they may be set.
  std::string item{};

  bool operator==(const Amendment&) const = default;
};

// Identifies where a sale keeps its queued orders: in memory, in a journal, or in shared
// reservations such as Redis.
struct Keeper {
  enum class Kind : std::uint8_t { none, memory, journal, shared };

  Kind kind = Kind::none;  // It is `none` for a sale of release 0.1 that has not been opened since.
  std::uint64_t id = 0;    // For a journal, the random number that its file holds.
  std::string name{};      // A name for error messages, such as a journal's path.

  bool operator==(const Keeper&) const = default;
};

constexpr std::string_view to_string(Keeper::Kind kind) noexcept {
  return detail::enum_name(kind, {"none", "memory", "journal", "shared"});
}

// An instance that has opened a sale and has not shut down, so that it may have queued orders.
struct Seller {
  std::uint64_t token = 0;  // A random number that identifies the instance.
  // When another replica asked whether this one is alive. A live instance clears it.
  std::optional<WallTime> doubted_at{};

  bool operator==(const Seller&) const = default;
};

// A call that a SaleAdmin has left in the sale's row, for a running instance to carry out.
struct StoredRequest {
  std::uint64_t id = 0;   // A random number, by which the admin finds its answer.
  WallTime expires_at{};  // From this time on, no engine starts it.
  std::string call{};     // The call and its arguments, as ASCII text.
  std::string answer{};   // Empty until the call has been carried out.

  bool operator==(const StoredRequest&) const = default;
};

// The sale's row in the store, which every transaction locks. A store must keep every field exactly
// as it is given.
struct SaleRecord {
  std::string id{};
  // A random number that distinguishes this sale from any other with the same id.
  std::int64_t uid = 0;
  Terms terms{};
  // The units of all items, including those added later and without those removed.
  std::int64_t stock = 0;
  std::int64_t available = 0;  // The part of `stock` that no stored order holds.
  // The number of the latest change. The feed counts from 1, without gaps.
  std::uint64_t sequence = 0;
  std::uint64_t digest = 0;  // A hash of the feed up to the latest change; see Change::added_to().
  // Is raised by each instance that takes ownership, so that the previous owner stops.
  std::uint64_t tenure = 0;
  WallTime changed_at{};
  Settings settings{};
  std::uint64_t secret = 0;  // The random key with which buyers' ids are hashed.
  // Changes whenever the row has something that other instances must react to.
  std::uint64_t stamp = 0;

  // How many stored orders are in each state; see count().
  std::array<std::int64_t, order_state_count> orders{};
  // How many orders were cancelled before their purchase arrived.
  std::int64_t tombstones = 0;
  std::uint64_t items = 0;  // How many items and pools the sale has.
  std::int64_t ledger_entries = 0;
  std::int64_t refunds_due = 0;

  WallTime first_deadline = WallTime::max();  // No hold ends before this time.
  WallTime payments_until = WallTime::min();  // Until then, a payment may be on its way.

  // `max_per_buyer` was last lowered by change number `cap_since`. An order that was accepted
  // before that is checked against `highest_cap`, the highest earlier value.
  std::int64_t highest_cap = 0;
  std::uint64_t cap_since = 0;

  Amendment first_options{};  // The hours and the `max_waiting` that the sale was created with.

  Keeper keeper{};
  std::vector<Seller> sellers{};  // If this is empty, no order can be queued anywhere.
  std::vector<StoredRequest> requests{};
  // The waiting list needs serving, since an entry may now fit the stock.
  bool waiting_may_fit = false;

  WallTime holds_last_until{};  // After an outage, holds that fall due are extended to this time.
  // Units taken out of `stock` because SaleOptions::stock_source lacks them.
  std::int64_t withheld = 0;
  bool opened_without_hook = false;  // The store of the instance that last opened it had no hook.
  // The units that are out of the stock for entries of the waiting list whose holds the hook has
  // delayed.
  std::vector<OrderLine> set_aside{};
  std::optional<WallTime> list_closes_at{};  // No item that an entry waits for closes before this.
  // Is raised only to find out whether the store takes writes, since it may skip one that changes
  // nothing.
  std::uint64_t test_writes = 0;
  bool erased = false;  // Nothing is left of the sale but this row, with its id and uid.

  // Returns the id of an order of this sale, as Sale::order_id does. A hook can store it.
  [[nodiscard]] std::string order_id(OrderRef order) const;

  [[nodiscard]] std::int64_t count(OrderState state) const noexcept {
    return orders[static_cast<std::size_t>(state)];
  }

  // Returns a hash of the buyer's id, which is the same in every instance.
  [[nodiscard]] ABSL_ATTRIBUTE_ALWAYS_INLINE std::uint64_t hash(
      std::string_view buyer) const noexcept {
    return detail::keyed_hash(buyer, secret);
  }
  // Returns the buyer's tag: 32 bits of the hash, by which stores index orders. Different buyers
  // may have the same tag.
  [[nodiscard]] std::uint32_t tag(std::string_view buyer) const noexcept {
    return static_cast<std::uint32_t>(hash(buyer) >> 32U);
  }

  bool operator==(const SaleRecord&) const = default;
};

}  // namespace seckill

#ifndef SECKILL_SEPARATE_COMPILATION
#include "seckill/order/sale_record.ipp"
#endif
