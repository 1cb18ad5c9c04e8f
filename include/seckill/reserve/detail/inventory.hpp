#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include <absl/base/attributes.h>
#include <absl/container/inlined_vector.h>

#include "seckill/core/detail/atomic.hpp"
#include "seckill/order/detail/admit.hpp"
#include "seckill/reserve/detail/atomic_hours.hpp"
#include "seckill/reserve/detail/catalogue.hpp"

namespace seckill::detail {

// The units of one item or pool, or of the whole sale.
struct StockLevel {
  Atomic<std::int64_t> available{0};
  std::int64_t reserved = 0;   // Held by queued orders and claims.
  std::int64_t stock = 0;      // The total stock, as the store last reported it.
  Atomic<bool> listed{false};  // Whether the item has been loaded since the last reset.
  AtomicHours hours;
};

using StockItem = Catalogue<StockLevel>::Entry;

// One T for each line of a cart. The longest cart fits on the stack, so this never allocates.
template <class T>
using PerLine = absl::InlinedVector<T, max_lines>;

// The units that an order or a claim takes, with its items looked up.
struct Basket {
  struct Part {
    StockItem* item;
    std::int64_t units;
  };
  using Parts = PerLine<Part>;

  std::int64_t units = 0;
  std::span<const Part> parts{};  // Empty in a sale without items.
  // Usually a part takes units from its item and from that item's pool. A ClaimKind::stock names
  // one item or one pool, and takes from that alone.
  bool is_stock_claim = false;
  bool capped = true;  // False for a claim that has no buyer, and so no caps.
};

// The units on sale of each item and pool. A cart is decided whole before any of it is taken, so a
// reader never sees a level that is about to be rolled back.
//
// Threads: any thread may read. reserve(), commit() and clear() need the owner's lock. One thread
//          at a time applies the store's changes: it stages them without that lock, and then
//          commits them.
class Inventory {
 public:
  void sell_items(bool has_items) noexcept { has_items_ = has_items; }

  // Returns the item or pool, or null unless it has been loaded from the store.
  StockItem* find(std::string_view id) const noexcept {
    StockItem* item = items_.find(id);
    return item && item->state.listed.load(std::memory_order_acquire) ? item : nullptr;
  }

  // Adds the items of these lines to `parts`. Returns false if the sale lacks one of them.
  // With `may_name_pools`, a line may also name a pool.
  bool look_up(const auto& lines, Basket::Parts& parts,
               bool may_name_pools = false) const noexcept {
    if (lines.size() > max_lines) return false;
    for (const auto& line : lines) {
      StockItem* item = find(line.item);
      if (!item || (item->is_pool && !may_name_pools)) return false;
      parts.push_back({item, line.quantity});
    }
    return !lines.empty() || !has_items_;
  }

  std::int64_t total() const noexcept { return on_sale(total_); }

  std::int64_t available(std::string_view id) const noexcept {
    std::int64_t units = id.empty() ? total() : 0;
    if (const StockItem* item = find(id)) {
      units = on_sale(item->state);
      if (item->pool) units = std::min(units, on_sale(item->pool->state));
    }
    return std::max<std::int64_t>(units, 0);
  }

  // Returns the stock or cap that the basket does not fit, if any. `owner.units()` must return how
  // many units the buyer owns, and `owner.units(item)` how many of one item.
  ABSL_ATTRIBUTE_ALWAYS_INLINE std::optional<Shortfall> shortfall(
      const Basket& basket, std::int64_t cap, const auto& owner) const noexcept {
    if (!basket.parts.empty()) return cart_shortfall(basket, cap, owner);
    const Want want{.units = basket.units, .available = total()};
    return detail::shortfall({&want, 1}, cap, owner.units());
  }

  // Takes the units off sale at once or, with a sign of -1, gives them back.
  void reserve(const Basket& basket, std::int64_t sign) noexcept {
    for_each_level(basket, [&](StockLevel& level, std::int64_t units) {
      move(level, {-sign * units, sign * units});
    });
  }

  // Stages an item's stock and hours, which buyers see after commit().
  void stage(const ItemRecord& record) {
    if (record.number == 0) {
      if (!has_items_) restock(total_, record.stock);
      return;
    }
    StockLevel& level = items_.add(record).state;
    if (!record.is_pool) changes_[&total_].available += record.stock - level.stock;
    restock(level, record.stock);
    changes_[&level].hours = Hours::of(record);
  }

  // Stages that an order holds these units or, with a sign of -1, no longer does.
  void stage(const Basket& basket, bool queued, std::int64_t sign) {
    for_each_level(basket, [&](StockLevel& level, std::int64_t units) {
      Movement& change = changes_[&level];
      change.available -= sign * units;
      if (queued) change.reserved += sign * units;
    });
  }

  // Does what find() does, but also finds items that are only staged.
  StockItem* find_staged(std::string_view id) const noexcept {
    StockItem* item = items_.find(id);
    const bool known = item != nullptr && (item->state.listed.load(std::memory_order_relaxed) ||
                                           changes_.contains(&item->state));
    return known ? item : nullptr;
  }

  // Publishes what was staged. Each level moves once, so no buyer sees units that one order freed
  // and the next took.
  void commit() noexcept {
    for (const auto& [level, change] : changes_) move(*level, change);
    // List new items last, or one could be found before its pool has stock.
    for (const auto& [level, change] : changes_) {
      if (change.hours) level->hours.store(*change.hours);
      if (!level->listed.load(std::memory_order_relaxed))
        level->listed.store(true, std::memory_order_release);
    }
    changes_.clear();
  }

  void clear() noexcept {
    const auto empty = [](StockLevel& level) {
      level.listed.store(false, std::memory_order_release);
      level.available.store(0, std::memory_order_release);
      level.reserved = level.stock = 0;
    };
    empty(total_);
    items_.for_each([&](StockItem& item) { empty(item.state); });
    changes_.clear();
  }

  // Returns the loaded items, sorted by number. Only the thread that stages may call it.
  std::vector<const StockItem*> listed() {
    std::vector<const StockItem*> found;
    items_.for_each([&](const StockItem& item) {
      if (item.state.listed.load(std::memory_order_relaxed)) found.push_back(&item);
    });
    std::ranges::sort(found, {}, &StockItem::number);
    return found;
  }

  // Acquire: a thread that sees a level also finds the buyers who took those units in the
  // WinnerFilter.
  static std::int64_t on_sale(const StockLevel& level) noexcept {
    return level.available.load(std::memory_order_acquire);
  }

 private:
  struct Movement {
    std::int64_t available = 0;
    std::int64_t reserved = 0;
    std::optional<Hours> hours{};
  };

  std::optional<Shortfall> cart_shortfall(const Basket& basket, std::int64_t cap,
                                          const auto& owner) const noexcept {
    PerLine<Want> cart;
    for (const auto& [item, units] : basket.parts) {
      Want& want = cart.emplace_back(Want{item->id, units, on_sale(item->state)});
      if (basket.capped && item->max_per_buyer != no_cap) {
        want.cap = item->max_per_buyer;
        want.owned = owner.units(*item);
      }
      if (item->pool && !basket.is_stock_claim) {
        want.pool = item->pool->id;
        want.pool_available = on_sale(item->pool->state);
      }
    }
    return detail::shortfall(cart, cap, owner.units());
  }

  // Calls visit(level, units) for each item and pool that the basket draws on, and for the total.
  void for_each_level(const Basket& basket, const auto& visit) {
    std::int64_t in_all = has_items_ ? 0 : basket.units;
    for (const auto& [item, units] : basket.parts) {
      visit(item->state, units);
      if (item->pool && !basket.is_stock_claim) visit(item->pool->state, units);
      if (!item->is_pool) in_all += units;
    }
    visit(total_, in_all);
  }

  void restock(StockLevel& level, std::int64_t stock) {
    changes_[&level].available += stock - level.stock;
    level.stock = stock;
  }

  // Writes only if the level changes, since any store takes the cache line away from all readers.
  static void move(StockLevel& level, const Movement& change) noexcept {
    level.reserved += change.reserved;
    if (change.available == 0) return;
    level.available.store(level.available.load(std::memory_order_relaxed) + change.available,
                          std::memory_order_release);
  }

  Catalogue<StockLevel> items_;
  bool has_items_ = false;
  alignas(cache_line_bytes) StockLevel total_;
  alignas(cache_line_bytes) std::unordered_map<StockLevel*, Movement> changes_;  // What is staged.
};

}  // namespace seckill::detail
