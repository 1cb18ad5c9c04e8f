#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <forward_list>
#include <string>
#include <string_view>
#include <vector>

#include "seckill/core/detail/atomic.hpp"
#include "seckill/core/detail/keyed_hash.hpp"
#include "seckill/order/item.hpp"

namespace seckill::detail {

// A hash table of a sale's items and pools by id. Each entry has the item's fixed facts, and a
// `State` that the owner defines. It is hand-written because no Abseil table can be read while it
// grows.
//
// Invariant: an entry never moves, and lives as long as the catalogue. Nothing is forgotten, so
//            after a reset the owner must tell from `State` whether the store still has an item.
// Threads:   find() may run at any time. The owner serialises the rest.
// Progress:  find() is wait-free, and writes and allocates nothing. add() is amortised constant.
template <class State>
class Catalogue {
 public:
  struct Entry {
    Entry(const ItemRecord& item, Entry* its_pool)
        : id(item.id),
          pool(its_pool),
          max_per_buyer(item.max_per_buyer),
          number(static_cast<std::uint32_t>(item.number)),
          is_pool(item.is_pool) {}

    State state{};
    const std::string id;
    Entry* const pool;  // Null unless the item draws on a pool.
    const std::int64_t max_per_buyer;
    const std::uint32_t number;  // ItemRecord::number.
    const bool is_pool;
  };

  Catalogue() { grow(2); }

  // Returns the entry with this id, or null if none was added.
  [[nodiscard]] Entry* find(std::string_view id) const noexcept {
    // Acquire, here and in probe(), so that a table or entry is complete when it is seen.
    return probe(*current_.load(std::memory_order_acquire), id).entry;
  }

  // Returns the item's entry, creating it if need be. Add a pool before its items. After a restore,
  // the store may have different facts for a known id, and a new entry then takes over that id.
  Entry& add(const ItemRecord& item) {
    Entry* pool = item.pool.empty() ? nullptr : find(item.pool);
    if (Entry* known = find(item.id);
        known && known->pool == pool && known->max_per_buyer == item.max_per_buyer &&
        known->number == item.number && known->is_pool == item.is_pool) {
      return *known;
    }
    if (2 * entries_.size() >= tables_.front().size()) grow(2 * tables_.front().size());
    Entry& entry = entries_.emplace_back(item, pool);
    place(tables_.front(), entry);
    return entry;
  }

  // Calls `visit(entry)` on every entry, oldest first, including those whose id was taken over.
  void for_each(const auto& visit) {
    for (Entry& entry : entries_) visit(entry);
  }

 private:
  using Table = std::vector<Atomic<Entry*>>;  // At most half full.

  struct Probe {
    std::size_t at;
    Entry* entry;
  };

  // The operator chooses what is added, so the hash needs no secret.
  static Probe probe(const Table& table, std::string_view id) noexcept {
    const std::size_t mask = table.size() - 1;
    for (std::size_t at = keyed_hash(id, 1) & mask;; at = (at + 1) & mask) {
      Entry* entry = table[at].load(std::memory_order_acquire);
      if (!entry || entry->id == id) return {at, entry};
    }
  }

  static void place(Table& table, Entry& entry) noexcept {
    table[probe(table, entry.id).at].store(&entry, std::memory_order_release);
  }

  void grow(std::size_t size) {
    Table& table = tables_.emplace_front(size);
    for (Entry& entry : entries_) place(table, entry);
    current_.store(&table, std::memory_order_release);
  }

  Atomic<const Table*> current_{nullptr};
  std::forward_list<Table> tables_;  // Newest first. A reader may still be in any of them.
  std::deque<Entry> entries_;
};

}  // namespace seckill::detail
