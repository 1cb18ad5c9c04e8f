#pragma once

// Loads rows of one sale. Every query uses an index, so its cost depends on how many rows it
// returns, and not on the size of the sale.

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_set.h>
#include <absl/status/statusor.h>

#include "seckill/adapters/sql/detail/session.hpp"
#include "seckill/adapters/sql/detail/tables.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill::detail::sql {

// Returns `count` as a parameter for LIMIT, which takes only signed numbers.
inline std::int64_t bounded(std::uint64_t count) {
  return integer(std::min<std::uint64_t>(count, std::numeric_limits<std::int64_t>::max()));
}

// Sorts the keys and removes repeats, as Session::fetch_any requires.
inline std::vector<std::int64_t> sorted(std::vector<std::int64_t> keys) {
  std::ranges::sort(keys);
  keys.erase(std::ranges::unique(keys).begin(), keys.end());
  return keys;
}

// Reads the column that Dialect::clock selects.
inline std::optional<WallTime> read_clock(RowReader& column) {
  std::optional<std::int64_t> microseconds;
  column("clock", microseconds);
  if (!microseconds) return std::nullopt;
  return WallTime(std::chrono::microseconds(*microseconds));
}

enum class Lock : std::uint8_t { none, row };

// Returns the sale's row, or NotFound. With Lock::row, the row stays locked until the transaction
// ends, which keeps every other writer out of the whole sale.
inline absl::StatusOr<StoredSale> find_sale(Session& db, std::string_view id, Lock lock) {
  std::optional<StoredSale> sale;
  SECKILL_TRY(read_each(
      db,
      concat(select_record<StoredSale>(), ", ", db.dialect().clock,
             " FROM seckill_sales WHERE sale = ?", lock == Lock::row ? db.dialect().lock_row : ""),
      {SqlBytes{id}}, [&](RowReader& column) {
        record(sale.emplace(), column);
        sale->read_at = read_clock(column);
      }));
  if (!sale) return error(absl::StatusCode::kNotFound, "the store has no sale '", id, "'");
  return *std::move(sale);
}

// Answers OrderStore's queries about one sale, within the caller's transaction.
class SaleReader {
 public:
  // If the caller has locked the sale's row, listing holds also deletes each HoldRun whose orders
  // have all been paid, ended or given another deadline.
  SaleReader(Session& db, const StoredSale& sale, Lock lock = Lock::none)
      : db_(db), sale_(sale), lock_(lock) {}

  // Adds the rows that `query` selects to `rows`.
  absl::Status load(const Query& query, Rows& rows) {
    SECKILL_TRY(by_tag(all_.orders, query.buyers, rows.orders));
    SECKILL_TRY(by_tag(all_.ledger, query.payers, rows.entries));
    SECKILL_TRY(by_name(all_.items, query.items, rows.items, &ItemRecord::id));
    SECKILL_TRY(by_name(all_.adjustments, query.keys, rows.adjustments, &Adjustment::key));
    return list(query, rows);
  }

  // Reads up to `limit` changes after number `after`. A change that only placed an order has no row
  // in the feed's table, so it is rebuilt from the order's row.
  absl::Status changes(std::uint64_t after, std::size_t limit, std::vector<Change>& changes) {
    if (after >= sale_.record.sequence) return absl::OkStatus();
    const std::uint64_t count = std::min<std::uint64_t>(limit, sale_.record.sequence - after);
    const Values range{sale_.id(after), sale_.id(after + count)};
    changes.resize(count);
    std::size_t found = 0;
    const auto keep = [&](Change& change) {
      const std::uint64_t place = change.order.sequence - after - 1;
      if (place < count) changes[place] = std::move(change);
      ++found;
    };
    SECKILL_TRY(read_each(
        db_,
        concat(select_record<Change>(), ", (SELECT payload FROM ", all_.orders.name,
               " o WHERE o.id = c.payload_in) FROM ", all_.changes.name, " c WHERE ", in_range),
        range, [&](RowReader& column) {
          Change change;
          record(change, column);
          column("payload", change.order.payload);
          keep(change);
        }));
    if (found == count) return absl::OkStatus();
    const auto columns = describe([&](Describer& column) { placing(all_.change, column); });
    SECKILL_TRY(read_each(db_,
                          concat("SELECT ", names(columns), " FROM ", all_.orders.name, " WHERE ",
                                 in_range, " AND first_digest IS NOT NULL"),
                          range, [&](RowReader& column) {
                            Change change;
                            placing(change, column);
                            finish_placing(change.order);
                            keep(change);
                          }));
    // If someone has deleted a row by hand, the changes before the gap are still returned.
    const auto missing = [](const Change& change) { return change.order.sequence == 0; };
    changes.erase(std::ranges::find_if(changes, missing), changes.end());
    if (!changes.empty()) return absl::OkStatus();
    return error(absl::StatusCode::kDataLoss, "the feed of sale '", sale_.record.id,
                 "' lacks change ", after + 1);
  }

  // Counts the units of all placed and paid orders, for the audit.
  absl::Status tally(Tally& tally) {
    tally.sale = sale_.record;
    const Query all{.limit = std::numeric_limits<std::size_t>::max()};
    SECKILL_TRY(page(all_.items, all, tally.items));
    // MySQL compares only the start of long values when it groups them, so each long cart gets a
    // group of its own.
    const std::string sums = concat(
        "SELECT state, quantity, returned, order_lines, COUNT(*) FROM ", all_.orders.name,
        " WHERE ", in_range, " AND state IN ('placed', 'paid') GROUP BY state, quantity, returned,",
        " order_lines, CASE WHEN LENGTH(order_lines) > 250 THEN id END");
    return in_ranges(sale_, [&](const Values& range) {
      return read_each(db_, sums, range, [&](RowReader& column) {
        Order order;
        std::int64_t orders = 0;
        column("state", order.state);
        column("quantity", order.quantity);
        column("returned", order.returned);
        column("order_lines", order.lines);
        column("count", orders);
        tally.add(order, orders);
      });
    });
  }

 private:
  // Returns " FROM table WHERE ". It names the index to use where the database allows that, since a
  // sale fills its tables faster than the planner's statistics follow.
  std::string from(const Table& table, const Index* index = nullptr) const {
    const auto [before, after] = db_.dialect().use_index;
    const bool told = index != nullptr && !before.empty();
    return concat(" FROM ", table.name, told ? concat(before, index->name, after) : "", " WHERE ");
  }

  template <class Record>
  static auto into(std::vector<Record>& records) {
    return [&records](RowReader& column) { record(records.emplace_back(), column); };
  }

  template <class Record>
  absl::Status by_keys(const std::string& where, std::span<const std::int64_t> keys,
                       std::vector<Record>& records) {
    const std::string select = select_record<Record>() + where;
    return read_each([&](Session::OnRow on_row) { return db_.fetch_any(select, keys, on_row); },
                     into(records));
  }

  absl::Status by_tag(const Table& table, const auto& wanted, auto& records) {
    if (wanted.empty()) return absl::OkStatus();
    std::vector<std::int64_t> tags;
    tags.reserve(wanted.size());
    for (const auto& one : wanted) tags.push_back(sale_.tag(one));
    return by_keys(from(table, &table.indexes.front()) + "tag", sorted(std::move(tags)), records);
  }

  // Different names may have the same tag, so this drops the rows whose names are not `wanted`.
  template <class Record>
  absl::Status by_name(const Table& table, std::span<const std::string_view> wanted,
                       std::vector<Record>& records, std::string Record::* name) {
    SECKILL_TRY(by_tag(table, wanted, records));
    const absl::flat_hash_set<std::string_view> set(wanted.begin(), wanted.end());
    std::erase_if(records, [&](const Record& found) { return !set.contains(found.*name); });
    return absl::OkStatus();
  }

  // Returns the parameters for first_in_range().
  Values bounds(const Query& query) const {
    const auto id = [&](std::int64_t number) {
      return sale_.id(std::clamp<std::int64_t>(number, 0, ids_per_sale - 1));
    };
    return {id(query.after), id(query.until), bounded(query.limit)};
  }

  static std::string first_in_range() { return concat(in_range, " ORDER BY id LIMIT ?"); }

  template <class Record>
  absl::Status page(const Table& table, const Query& query, std::vector<Record>& records,
                    const Index* index = nullptr, std::string_view condition = "") {
    return read_each(
        db_, concat(select_record<Record>(), from(table, index), condition, first_in_range()),
        bounds(query), into(records));
  }

  absl::Status list(const Query& query, Rows& rows) {
    switch (query.list) {
      case Query::List::orders:
        rows.orders.reserve(std::min<std::uint64_t>(query.limit, sale_.record.sequence));
        return page(all_.orders, query, rows.orders);
      case Query::List::waiting:
        return waiting(query, rows.orders);
      case Query::List::holds:
        return holds(query, rows.orders);
      case Query::List::refunds_due:
        return page(all_.ledger, query, rows.entries, &all_.ledger.indexes.back(),
                    "state = 'due' AND ");
      case Query::List::items:
        return page(all_.items, query, rows.items);
      case Query::List::none:
        break;
    }
    return absl::OkStatus();
  }

  // Lists the orders whose deadlines are in the query's range, earliest first. It pages through the
  // HoldRuns in that order, and loads the orders that they name.
  absl::Status holds(const Query& query, std::vector<Order>& orders) {
    const std::string next_runs =
        concat(select_record<HoldRun>(), from(all_.holds, &all_.holds.indexes.front()),
               "slot = ? AND deadline BETWEEN ? AND ? AND (deadline > ? OR id > ?)"
               " ORDER BY deadline, id LIMIT ",
               longest_run);
    absl::flat_hash_set<std::uint64_t> seen;
    // The last two parameters are the deadline and the id of the latest run that has been read.
    Values params{sale_.slot, query.after, query.until, query.after, bounded(~std::uint64_t{0})};
    while (orders.size() < query.limit) {
      std::vector<HoldRun> runs;
      SECKILL_TRY(read_each(db_, next_runs, params, into(runs)));
      if (runs.empty()) break;
      const std::size_t wanted = std::max<std::size_t>(query.limit - orders.size(), longest_run);
      std::vector<std::int64_t> ids;
      std::size_t used = 0;
      for (; used < runs.size() && ids.size() < wanted; ++used) {
        const HoldRun& run = runs[used];
        for (std::uint64_t i = 0; i < run.count; ++i) ids.push_back(sale_.id(run.first + i));
      }
      runs.resize(used);
      SECKILL_TRY(take_holds(runs, std::move(ids), seen, orders));
      params[1] = params[3] = integer(runs.back().deadline);
      params[4] = runs.back().id;
    }
    orders.resize(std::min(orders.size(), query.limit));
    return absl::OkStatus();
  }

  // Appends the orders that still have their run's deadline. Two runs may name the same order, so
  // `seen` has the numbers of those that are listed already.
  absl::Status take_holds(const std::vector<HoldRun>& runs, std::vector<std::int64_t> ids,
                          absl::flat_hash_set<std::uint64_t>& seen, std::vector<Order>& orders) {
    std::vector<Order> held;
    SECKILL_TRY(by_id("deadline IS NOT NULL AND ", std::move(ids), held));
    std::vector<std::int64_t> spent;
    for (const HoldRun& run : runs) {
      const std::size_t before = orders.size();
      auto order = std::ranges::lower_bound(held, run.first, {}, &Order::number);
      for (; order != held.end() && order->number < run.first + run.count; ++order) {
        const bool due = order->deadline == run.deadline && seen.insert(order->number).second;
        if (due) orders.push_back(*order);
      }
      if (orders.size() == before && lock_ == Lock::row) spent.push_back(run.id);
    }
    return db_.fetch_any(concat("DELETE", from(all_.holds), "id"), sorted(std::move(spent)),
                         [](const SqlRow&) {});
  }

  // Loads the orders that have these ids and meet `condition`, sorted by number.
  absl::Status by_id(std::string_view condition, std::vector<std::int64_t> ids,
                     std::vector<Order>& orders) {
    ids = sorted(std::move(ids));
    const std::string where = concat(from(all_.orders), condition);
    // Scanning a range is much faster than looking up each id in it.
    const bool is_range = !ids.empty() && ids.back() - ids.front() + 1 == std::ssize(ids);
    SECKILL_TRY(is_range ? read_each(db_, concat(select_record<Order>(), where, in_range),
                                     {ids.front() - 1, ids.back()}, into(orders))
                         : by_keys(where + "id", ids, orders));
    if (!std::ranges::is_sorted(orders, {}, &Order::number)) {
      std::ranges::sort(orders, {}, &Order::number);
    }
    return absl::OkStatus();
  }

  absl::Status waiting(const Query& query, std::vector<Order>& orders) {
    std::vector<std::int64_t> ids;
    SECKILL_TRY(read_each(db_, concat("SELECT id", from(all_.waiting), first_in_range()),
                          bounds(query),
                          [&](RowReader& column) { column("id", ids.emplace_back()); }));
    return by_id("", std::move(ids), orders);
  }

  Session& db_;
  const StoredSale& sale_;
  Lock lock_;
  const Tables& all_ = tables();
};

}  // namespace seckill::detail::sql
