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
#include "seckill/core/detail/keyed_hash.hpp"
#include "seckill/order/order.hpp"

namespace seckill {

enum class Deduct : std::uint8_t {
  on_order,    // An order holds stock from the moment it is accepted.
  on_payment,  // Only paid orders hold stock.
};

constexpr std::string_view to_string(Deduct deduct) noexcept {
  return deduct == Deduct::on_order ? "on_order" : "on_payment";
}

// What a sale was created with. These options open it for life.
struct Terms {
  std::int64_t stock = 0;  // Zero in a sale of items.
  std::int64_t max_per_buyer = 1;
  Deduct deduct = Deduct::on_order;
  Duration pay_within{};  // Zero: orders never expire.

  // Every change of stock is a difference between two of these.
  [[nodiscard]] constexpr std::int64_t units_held(OrderState state,
                                                  std::int64_t quantity) const noexcept {
    const bool holds = deduct == Deduct::on_order ? is_live(state) : state == OrderState::paid;
    return holds ? quantity : 0;
  }

  [[nodiscard]] constexpr bool has_items() const noexcept { return stock == 0; }

  bool operator==(const Terms&) const = default;
};

// What is in force now. Every replica follows it through the feed.
struct Settings {
  std::int64_t max_per_buyer = 1;
  Duration pay_within{};
  WallTime opens_at = WallTime::min();
  WallTime closes_at = WallTime::max();
  std::int64_t max_waiting = 0;
  bool paused = false;
  bool halted = false;          // The store lost commits, and nobody has accepted that yet.
  std::uint64_t rollbacks = 0;  // How often it has lost commits.

  bool operator==(const Settings&) const = default;
};

// What to change in a live sale. A field that is unset stays as it is.
struct Amendment {
  std::optional<std::int64_t> max_per_buyer{};  // Orders that are accepted already stand.
  std::optional<Duration> pay_within{};         // For holds that begin from now on.
  std::optional<WallTime> opens_at{};
  std::optional<WallTime> closes_at{};
  std::optional<std::int64_t> max_waiting{};
  std::optional<bool> paused{};
  std::string item{};  // If set, the hours are this item's, and no other field may be set.

  bool operator==(const Amendment&) const = default;
};

// Where a sale's queued orders wait.
struct Keeper {
  enum class Kind : std::uint8_t { none, memory, journal, shared };

  Kind kind = Kind::none;  // `none` until this release first opens the sale.
  std::uint64_t id = 0;    // Of a journal: random, and kept in the file.
  std::string name{};      // For messages, such as a journal's path.

  bool operator==(const Keeper&) const = default;
};

constexpr std::string_view to_string(Keeper::Kind kind) noexcept {
  constexpr std::array<std::string_view, 4> names{"none", "memory", "journal", "shared"};
  return names[static_cast<std::size_t>(kind)];
}

// An instance that has opened a sale and has not shut down, so that it may have queued orders.
struct Seller {
  std::uint64_t token = 0;  // A random number that tells the instance from all others.
  // When another replica asked whether this one is alive. A live instance clears it.
  std::optional<WallTime> doubted_at{};

  bool operator==(const Seller&) const = default;
};

// A call that a SaleAdmin has left in the sale's row, for a running instance to carry out.
struct StoredRequest {
  std::uint64_t id = 0;   // A random number, by which the admin finds its answer.
  WallTime expires_at{};  // From this time on, nobody carries it out.
  std::string call{};     // The call and its arguments, as ASCII text.
  std::string answer{};   // Empty until the call has been carried out.

  bool operator==(const StoredRequest&) const = default;
};

// The sale's row, which every transaction locks. A store keeps every field as it is given.
struct SaleRecord {
  std::string id{};
  std::int64_t uid = 0;  // Random. Tells this sale from one of the same id in another store.
  Terms terms{};
  std::int64_t stock = 0;      // Over all items, with all that was added and removed.
  std::int64_t available = 0;  // The part of it that no stored order holds.
  std::uint64_t sequence = 0;  // Of the latest change. The feed counts from 1, without gaps.
  std::uint64_t digest = 0;    // Of the latest change.
  std::uint64_t tenure = 0;    // Raised by each new owner.
  WallTime changed_at{};
  Settings settings{};
  std::uint64_t secret = 0;  // Random. Keys the hashes of buyers.
  std::uint64_t stamp = 0;   // Changes whenever other instances have something to learn.

  std::array<std::int64_t, order_state_count> orders{};  // How many are in each state.
  std::int64_t tombstones = 0;
  std::uint64_t items = 0;  // With the pools.
  std::int64_t ledger_entries = 0;
  std::int64_t refunds_due = 0;

  WallTime first_deadline = WallTime::max();  // No hold ends before this time.
  WallTime payments_until = WallTime::min();  // Until then, a payment may be on its way.

  // Orders accepted before the change `cap_since` may have had any cap up to `highest_cap`.
  std::int64_t highest_cap = 0;
  std::uint64_t cap_since = 0;

  Amendment first_options{};  // The hours and the size of the list that it was created with.

  Keeper keeper{};
  std::vector<Seller> sellers{};  // While there is none, no order can be queued.
  std::vector<StoredRequest> requests{};
  bool waiting_may_fit = false;  // An entry of the waiting list may have stock to take.

  WallTime holds_last_until{};  // After an outage, holds that fall due are extended to this time.
  std::int64_t withheld = 0;    // Units that were taken out of `stock`, since the shop lacks them.
  bool opened_without_hook = false;  // The store of the instance that last opened it had no hook.
  // The units that are out of the stock for entries of the waiting list whose holds the hook has
  // delayed.
  std::vector<OrderLine> set_aside{};
  std::optional<WallTime> list_closes_at{};  // No item that an entry waits for closes before this.
  bool erased = false;  // Nothing is left of the sale but this row, with its id and uid.

  // Returns the id of an order of this sale, as Sale::order_id does. A hook can store it.
  [[nodiscard]] std::string order_id(OrderRef order) const;

  [[nodiscard]] std::int64_t count(OrderState state) const noexcept {
    return orders[static_cast<std::size_t>(state)];
  }

  // The same in every instance. Stores find a buyer's orders by the tag, which buyers may share.
  [[nodiscard]] ABSL_ATTRIBUTE_ALWAYS_INLINE std::uint64_t hash(
      std::string_view buyer) const noexcept {
    return detail::keyed_hash(buyer, secret);
  }
  [[nodiscard]] std::uint32_t tag(std::string_view buyer) const noexcept {
    return static_cast<std::uint32_t>(hash(buyer) >> 32U);
  }

  bool operator==(const SaleRecord&) const = default;
};

}  // namespace seckill

#ifndef SECKILL_SEPARATE_COMPILATION
#include "seckill/order/sale_record.ipp"
#endif
