#pragma once

// How orders, items, settings and claims are packed for the script. These layouts are stored, and
// docs/contributing/formats.md describes them.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "seckill/adapters/redis/detail/bytes.hpp"
#include "seckill/core/detail/keyed_hash.hpp"
#include "seckill/order/detail/admit.hpp"
#include "seckill/order/detail/order_id.hpp"
#include "seckill/reserve/reservations.hpp"

namespace seckill::detail::redis {

// The winners' log is a list of 8-byte words: an owner for each new order, and a random mark for
// each change of the sale. Only a mark has this bit set.
inline constexpr std::uint64_t mark_bit = std::uint64_t{1} << 63U;

// Returns a buyer's owner, a 63-bit hash that tells apart the buyers who share a 32-bit tag.
inline std::uint64_t owner_of(const SaleRecord& sale, std::string_view buyer) noexcept {
  return keyed_hash(buyer, ~sale.secret) & ~mark_bit;
}

// What Redis keeps of each order for as long as the sale exists. The order's lines follow it, each
// as an item's name and a number of units. lua/orders.hpp has the script's accessors.
struct Record {
  static constexpr std::size_t size = 34;

  std::uint64_t check = 0;  // A hash of the buyer and the key, which is part of the order's id.
  std::uint64_t owner = 0;  // See owner_of().
  OrderState state = OrderState::none;
  bool tombstone = false;
  std::uint64_t entry_or_deadline = 0;  // Its stream entry's name while it is queued.
  std::uint64_t fingerprint = 0;  // A hash of what was asked for, to tell a repeat from a mismatch.

  void put_in(std::string& bytes) const {
    put(bytes, check, owner, state, tombstone, entry_or_deadline, fingerprint);
  }
};

inline void put_line(std::string& bytes, std::string_view item, std::int64_t units) {
  put_name(bytes, item);
  put(bytes, count(units));
}

// Returns the state at `now` from what the script's status_of() cuts out of a record. Empty bytes
// read as `none`.
inline OrderState read_state(std::string_view bytes, WallTime now) noexcept {
  const OrderState state = std::min(take<OrderState>(bytes), OrderState::waiting);
  take<bool>(bytes);
  return state_at(state, take<WallTime>(bytes), now);
}

// Appends an order's body: its size, and then the whole Purchase or queued Order. The script reads
// only the time.
void put_body(std::string& bytes, const auto& order, WallTime created_at) {
  std::size_t size = 19 + order.buyer.size() + order.key.size() + order.payload.size();
  for (const auto& line : order.lines) size += 9 + line.item.size();
  put(bytes, static_cast<std::uint32_t>(size), created_at, order.quantity,
      static_cast<std::uint8_t>(order.lines.size()));
  for (const auto& line : order.lines) {
    put_name(bytes, line.item);
    put(bytes, line.quantity);
  }
  put_name(bytes, order.buyer);
  put_name(bytes, order.key);
  bytes += order.payload;
}

// Removes the first body from `bodies` and returns it, with its size still in front.
inline std::string_view take_body(std::string_view& bodies) noexcept {
  std::string_view start = bodies;
  return take(bodies, sizeof(std::uint32_t) + take<std::uint32_t>(start));
}

// Unpacks what put_body() wrote, as an order that was queued at this sequence number of the store.
inline Order read_body(std::string_view body, std::uint64_t sequence) {
  Order order{.state = OrderState::queued, .sequence = sequence};
  take<std::uint32_t>(body);
  order.created_at = take<WallTime>(body);
  order.quantity = take<std::int64_t>(body);
  order.lines.resize(take<std::uint8_t>(body));
  for (OrderLine& line : order.lines) {
    line.item = take_name(body);
    line.quantity = take<std::int64_t>(body);
  }
  order.buyer = take_name(body);
  order.key = take_name(body);
  order.payload = body;
  return order;
}

// Reads an order from the stream of format 1. Its state is not `queued` if it only renewed an
// expired one.
inline Order read_version_1(std::string_view buyer, std::string_view bytes) {
  Order order{.buyer = std::string(buyer)};
  take_counts(bytes, order.quantity);
  order.state = take<OrderState>(bytes);
  take(bytes, 24);  // Its sequence, its payload's hash and its deadline.
  order.key = take_name(bytes);
  take(bytes, 8);  // Its buyer's hash.
  order.created_at = take<WallTime>(bytes);
  order.payload = bytes;
  return order;
}

inline std::string bytes_of(const Place& place) {
  std::string bytes;
  put(bytes, count(place.generation), count(place.cursor), count(place.digest), count(place.items),
      count(place.orders), count(place.ready_at));
  return bytes;
}

// Packs the settings. The script reads only the first five fields; see lua/state.hpp. The cap comes
// twice: as a double for the script, and exactly for read_settings().
inline std::string bytes_of(const Settings& settings) {
  std::string bytes;
  put(bytes, count(settings.max_per_buyer), settings.opens_at, settings.closes_at, settings.paused,
      settings.halted, settings.max_per_buyer, settings.pay_within, settings.max_waiting,
      settings.rollbacks);
  return bytes;
}

inline Settings read_settings(std::string_view bytes) noexcept {
  Settings settings;
  if (bytes.empty()) return settings;
  take<double>(bytes);
  settings.opens_at = take<WallTime>(bytes);
  settings.closes_at = take<WallTime>(bytes);
  settings.paused = take<bool>(bytes);
  settings.halted = take<bool>(bytes);
  settings.max_per_buyer = take<std::int64_t>(bytes);
  settings.pay_within = take<Duration>(bytes);
  settings.max_waiting = take<std::int64_t>(bytes);
  settings.rollbacks = take<std::uint64_t>(bytes);
  return settings;
}

enum class RowKind : std::uint8_t { unknown, item, pool };

// Appends an item or a pool, as load_items() in lua/mirror.hpp reads it.
inline void put_item(std::string& bytes, const ItemRecord& item) {
  put_name(bytes, item.id);
  put_name(bytes, item.pool);
  const Hours hours = Hours::of(item);
  put(bytes, static_cast<std::uint8_t>(hours == Hours() ? 0 : sizeof hours));
  if (hours != Hours()) put(bytes, hours.opens_at, hours.closes_at);
  put(bytes, count(item.stock), count(item.max_per_buyer), count(item.number),
      item.is_pool ? RowKind::pool : RowKind::item);
}

// An item or a pool as the script sends it back. `reserved` is the units that queued orders and
// claims hold, which are already deducted from `available`.
struct Row {
  ItemRecord item{};
  std::int64_t reserved = 0;

  static Row take_from(std::string_view& bytes) {
    const bool has_hours = take<std::uint8_t>(bytes) > 0;
    Row row{.item = {.id = std::string(take_name(bytes))}};
    ItemRecord& item = row.item;
    take_counts(bytes, item.available, row.reserved, item.stock, item.max_per_buyer, item.number);
    if (item.max_per_buyer == largest_count) item.max_per_buyer = no_cap;
    take<double>(bytes);
    item.is_pool = take<RowKind>(bytes) == RowKind::pool;
    item.pool = take_name(bytes);
    if (has_hours) {
      item.opens_at = take<WallTime>(bytes);
      item.closes_at = take<WallTime>(bytes);
    }
    return row;
  }
};

// Packs a claim, as read_claim() in lua/claims.hpp reads it.
inline std::string bytes_of(const SaleRecord& sale, const Claim& claim) {
  const bool takes_units = claim.kind != ClaimKind::buyer && claim.kind != ClaimKind::pin;
  std::string bytes;
  put(bytes, sale.tag(claim.buyer), !claim.buyer.empty(), claim.kind, count(claim.quantity));
  Record{.owner = owner_of(sale, claim.buyer)}.put_in(bytes);
  if (takes_units && claim.lines.empty()) put_line(bytes, {}, claim.quantity);
  for (const OrderLine& line : claim.lines) {
    put_line(bytes, line.item, line.quantity - line.returned);
  }
  return bytes;
}

}  // namespace seckill::detail::redis
