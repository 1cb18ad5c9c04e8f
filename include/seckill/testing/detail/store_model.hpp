#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "seckill/store/order_store.hpp"

namespace seckill::detail::conformance {

// A model of what a store should hold for one sale. It runs each query by scanning every row.
struct StoreModel {
  SaleRecord sale{};
  std::vector<Change> feed{};
  std::map<std::pair<std::string, std::string>, Order> orders{};
  std::map<std::uint64_t, LedgerEntry> entries{};
  std::map<std::uint64_t, ItemRecord> items{};
  std::map<std::string, Adjustment> adjustments{};

  // Numbers a change as the rules would, and applies it to the model.
  const Change& add(Change change) {
    Order& order = change.order;
    order.sequence = ++sale.sequence;
    order.changed_at = sale.changed_at;
    if (change.has_order()) {
      Order& row = orders[{order.buyer, order.key}];
      order.number = row.number == 0 ? order.sequence : row.number;
      change.previous = std::exchange(row, order).state;
      if (change.previous != OrderState::none)
        --sale.orders[static_cast<std::size_t>(change.previous)];
      ++sale.orders[static_cast<std::size_t>(order.state)];
    }
    if (auto* entry = std::get_if<LedgerEntry>(&change.detail)) {
      if (entry->number == 0) entry->number = order.sequence;
      entries[entry->number] = *entry;
      sale.ledger_entries = std::ssize(entries);
      sale.refunds_due = std::ranges::count_if(
          entries, [](const auto& row) { return row.second.state == RefundState::due; });
    }
    const Adjustment* adjustment = change.adjustment();
    if (adjustment && !adjustment->key.empty()) adjustments[adjustment->key] = *adjustment;
    if (change.settings()) sale.settings = *change.settings();
    change.digest = sale.digest = change.added_to(sale.digest, sale.uid);
    sale.stamp = sale.digest << 11U;
    return feed.emplace_back(std::move(change));
  }

  void add(const ItemRecord& item) {
    items[item.number] = item;
    sale.items = items.size();
  }

  [[nodiscard]] Rows answer(const Query& query) const {
    using enum Query::List;
    const auto among = [](const auto& values, const auto& value) {
      return std::ranges::find(values, value) != values.end();
    };
    const auto listed = [&](Query::List list, auto rank) {
      return query.list == list && std::cmp_greater(rank, query.after) &&
             std::cmp_less_equal(rank, query.until);
    };
    Rows rows;
    for (const auto& [name, order] : this->orders) {
      if (among(query.buyers, sale.tag(order.buyer)) || listed(Query::List::orders, order.number) ||
          (order.state == OrderState::waiting && listed(waiting, order.number)) ||
          (order.deadline && listed(holds, order.deadline->time_since_epoch().count()))) {
        rows.orders.push_back(order);
      }
    }
    for (const auto& [number, entry] : entries) {
      if (among(query.payers, entry.buyer_tag) ||
          (entry.state == RefundState::due && listed(refunds_due, number))) {
        rows.entries.push_back(entry);
      }
    }
    for (const auto& [number, item] : this->items) {
      if (among(query.items, item.id) || listed(Query::List::items, number)) {
        rows.items.push_back(item);
      }
    }
    for (const auto& [key, adjustment] : adjustments) {
      if (among(query.keys, key)) rows.adjustments.push_back(adjustment);
    }
    sort(query, rows);
    if (query.list != none) {
      rows.orders.resize(std::min(rows.orders.size(), query.limit));
      rows.entries.resize(std::min(rows.entries.size(), query.limit));
      rows.items.resize(std::min(rows.items.size(), query.limit));
    }
    return rows;
  }

  // Returns whether `given` is a correct result for the query. Only a list must be sorted, and
  // holds with the same deadline may come in any order.
  [[nodiscard]] bool agrees(const Query& query, Rows given) const {
    const bool holds = query.list == Query::List::holds;
    if (holds && !std::ranges::is_sorted(given.orders, {}, &Order::deadline)) return false;
    if (holds || query.list == Query::List::none) sort(query, given);
    const Rows wanted = answer(query);
    return given.orders == wanted.orders && given.entries == wanted.entries &&
           given.items == wanted.items && given.adjustments == wanted.adjustments;
  }

  [[nodiscard]] bool agrees(const Tally& given) const {
    // The units placed and paid of each item. Those of the whole sale are under "".
    using Sums = std::map<std::pair<std::string, OrderState>, std::int64_t>;
    Sums difference{{{"", OrderState::placed}, given.placed}, {{"", OrderState::paid}, given.paid}};
    for (const Tally::Sum& sum : given.sums) {
      difference[{sum.item, OrderState::placed}] += sum.placed;
      difference[{sum.item, OrderState::paid}] += sum.paid;
    }
    for (const auto& [name, order] : orders) {
      if (!is_live(order.state)) continue;
      difference[{"", order.state}] -= order.quantity - order.returned;
      for (const OrderLine& line : order.lines) {
        difference[{line.item, order.state}] -= line.quantity - line.returned;
      }
    }
    return given.sale == sale &&
           given.items == answer({.list = Query::List::items, .limit = max_items}).items &&
           std::ranges::all_of(difference, [](const auto& sum) { return sum.second == 0; });
  }

 private:
  static void sort(const Query& query, Rows& rows) {
    std::ranges::sort(rows.orders, {}, [&](const Order& order) {
      return std::pair(query.list == Query::List::holds ? order.deadline : std::nullopt,
                       order.number);
    });
    std::ranges::sort(rows.entries, {}, &LedgerEntry::number);
    std::ranges::sort(rows.items, {}, &ItemRecord::number);
    std::ranges::sort(rows.adjustments, {}, &Adjustment::key);
  }
};

}  // namespace seckill::detail::conformance
