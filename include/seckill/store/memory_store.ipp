#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <limits>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "seckill/store/memory_store.hpp"

namespace seckill {

// The data of one sale. The current value of a row is its latest change in the feed, so most
// members only hold positions in `feed`.
struct MemoryStore::Tables {
  using Index = std::set<std::pair<std::int64_t, std::uint64_t>>;  // A value, and a row's number.

  SaleRecord sale{};
  std::deque<Change> feed{};
  std::vector<ItemRecord> items{};
  std::unordered_map<std::string, std::size_t> item_places{};
  std::unordered_map<std::string, std::size_t> adjustments{};
  std::map<std::uint64_t, std::size_t> orders{};  // Keyed by the row's number, as is `entries`.
  std::map<std::uint64_t, std::size_t> entries{};
  std::unordered_map<std::uint32_t, std::vector<std::uint64_t>> buyers{};
  std::unordered_map<std::uint32_t, std::vector<std::uint64_t>> payers{};
  Index waiting{};
  Index holds{};
  Index due{};

  Rows load(const Query& query) const {
    Rows rows;
    const auto add_order = [&](std::uint64_t number) {
      rows.orders.push_back(feed[orders.at(number)].order);
    };
    const auto add_entry = [&](std::uint64_t number) {
      rows.entries.push_back(*feed[entries.at(number)].entry());
    };
    each(buyers, query.buyers, [&](const auto& numbers) {
      for (const std::uint64_t number : numbers) add_order(number);
    });
    each(payers, query.payers, [&](const auto& numbers) {
      for (const std::uint64_t number : numbers) add_entry(number);
    });
    each(item_places, query.items, [&](std::size_t place) { rows.items.push_back(items[place]); });
    each(adjustments, query.keys,
         [&](std::size_t place) { rows.adjustments.push_back(*feed[place].adjustment()); });

    const auto scan = [&](const Index& index, const auto& add) {
      auto row = index.upper_bound({query.after, std::numeric_limits<std::uint64_t>::max()});
      for (std::size_t i = 0; i < query.limit && row != index.end() && row->first <= query.until;
           ++i) {
        add((row++)->second);
      }
    };
    const auto first = static_cast<std::uint64_t>(std::max<std::int64_t>(query.after, 0));
    const auto within = [&](std::uint64_t number, std::size_t count) {
      return count < query.limit && std::cmp_less_equal(number, query.until);
    };
    if (query.list == Query::List::waiting) scan(waiting, add_order);
    if (query.list == Query::List::holds) scan(holds, add_order);
    if (query.list == Query::List::refunds_due) scan(due, add_entry);
    if (query.list == Query::List::orders) {
      for (auto row = orders.upper_bound(first);
           row != orders.end() && within(row->first, rows.orders.size()); ++row) {
        rows.orders.push_back(feed[row->second].order);
      }
    }
    if (query.list == Query::List::items) {
      for (std::size_t i = first; i < items.size() && within(i + 1, rows.items.size()); ++i) {
        rows.items.push_back(items[i]);
      }
    }
    return rows;
  }

  void write(const Update& update) {
    sale = update.sale;
    for (const ItemRecord& item : update.items) {
      items.resize(std::max<std::size_t>(items.size(), item.number));
      items[item_places[item.id] = item.number - 1] = item;
    }
    for (const Change& change : update.changes) {
      if (change.has_order()) write(change.order);
      if (const LedgerEntry* entry = change.entry()) write(*entry);
      if (change.adjustment() && !change.adjustment()->key.empty()) {
        adjustments[change.adjustment()->key] = feed.size();
      }
      feed.push_back(change);
    }
  }

  void write(const Order& order) {
    const auto [row, added] = orders.try_emplace(order.number, feed.size());
    if (added) buyers[sale.tag(order.buyer)].push_back(order.number);
    if (!added) index(feed[std::exchange(row->second, feed.size())].order, false);
    index(order, true);
  }

  void write(const LedgerEntry& entry) {
    if (entries.insert_or_assign(entry.number, feed.size()).second) {
      payers[entry.buyer_tag].push_back(entry.number);
    }
    set(due, static_cast<std::int64_t>(entry.number), entry.number,
        entry.state == RefundState::due);
  }

  void index(const Order& order, bool in) {
    if (order.deadline) set(holds, order.deadline->time_since_epoch().count(), order.number, in);
    if (order.state == OrderState::waiting) {
      set(waiting, static_cast<std::int64_t>(order.number), order.number, in);
    }
  }

  static void set(Index& index, std::int64_t value, std::uint64_t number, bool in) {
    if (in) index.emplace_hint(index.end(), value, number);
    if (!in) index.erase({value, number});
  }

  template <class Map>
  static void each(const Map& map, const auto& keys, const auto& use) {
    for (const auto& key : keys) {
      if (const auto found = map.find(typename Map::key_type(key)); found != map.end())
        use(found->second);
    }
  }
};

SECKILL_INLINE MemoryStore::MemoryStore() = default;

SECKILL_INLINE MemoryStore::MemoryStore(const MemoryStore& other) {
  const std::lock_guard lock(other.mutex_);
  for (const auto& [id, tables] : other.tables_) tables_[id] = std::make_unique<Tables>(*tables);
}

SECKILL_INLINE MemoryStore::~MemoryStore() = default;

SECKILL_INLINE absl::StatusOr<SaleRecord> MemoryStore::create(const SaleRecord& sale,
                                                              std::span<const ItemRecord> items) {
  const std::lock_guard lock(mutex_);
  if (const Tables* existing = find(sale.id); existing && !existing->sale.erased)
    return existing->sale;
  auto tables = std::make_unique<Tables>();
  tables->write({.sale = sale, .items = {items.begin(), items.end()}});
  tables_[sale.id] = std::move(tables);
  return sale;
}

SECKILL_INLINE absl::Status MemoryStore::transact(std::string_view sale, Decide decide) {
  const std::lock_guard lock(mutex_);
  Tables* tables = find(sale);
  if (!tables) return no_such_sale(sale);
  const auto load = [&](const Query& query) -> absl::StatusOr<Rows> { return tables->load(query); };
  const auto update = decide({tables->sale, load});
  SECKILL_TRY(update);
  SECKILL_TRY(check_update(**update));
  if ((*update)->sale.erased) *tables = Tables();
  tables->write(**update);
  return absl::OkStatus();
}

SECKILL_INLINE absl::StatusOr<SaleView> MemoryStore::read(std::string_view sale,
                                                          const Query& query) {
  const std::lock_guard lock(mutex_);
  const Tables* tables = find(sale);
  if (!tables) return no_such_sale(sale);
  return SaleView{tables->load(query), tables->sale};
}

SECKILL_INLINE absl::StatusOr<std::vector<Change>> MemoryStore::changes(std::string_view sale,
                                                                        std::uint64_t after,
                                                                        std::size_t limit) {
  const std::lock_guard lock(mutex_);
  std::vector<Change> page;
  const Tables* tables = find(sale);
  while (tables && after < tables->feed.size() && page.size() < limit) {
    page.push_back(tables->feed[after++]);
  }
  return page;
}

SECKILL_INLINE absl::StatusOr<Tally> MemoryStore::tally(std::string_view sale) {
  const std::lock_guard lock(mutex_);
  const Tables* tables = find(sale);
  if (!tables) return no_such_sale(sale);
  Tally tally{.sale = tables->sale, .items = tables->items};
  for (const auto& [number, place] : tables->orders) tally.add(tables->feed[place].order);
  return tally;
}

SECKILL_INLINE absl::StatusOr<std::vector<SaleStamp>> MemoryStore::sales(const SaleQuery& query) {
  const std::unordered_set uids(query.uids.begin(), query.uids.end());
  const std::lock_guard lock(mutex_);
  std::vector<SaleStamp> stamps;
  for (const auto& [id, tables] : tables_) {
    if (uids.empty() ? id > query.after && stamps.size() < query.limit
                     : uids.contains(tables->sale.uid)) {
      stamps.push_back({id, tables->sale.uid, tables->sale.stamp});
    }
  }
  return stamps;
}

SECKILL_INLINE MemoryStore::Tables* MemoryStore::find(std::string_view sale) {
  const auto found = tables_.find(sale);
  return found == tables_.end() ? nullptr : found->second.get();
}

}  // namespace seckill
