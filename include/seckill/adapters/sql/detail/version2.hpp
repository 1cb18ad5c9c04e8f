#pragma once

// Upgrades the tables of version 2 in place. No order is copied: a few columns of the small tables
// go, a few nullable ones come, and the ledger's entries get their keys.

#include <functional>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/adapters/sql/detail/reading.hpp"
#include "seckill/adapters/sql/detail/schema.hpp"
#include "seckill/order/detail/order_id.hpp"
#include "seckill/store/detail/money_rules.hpp"

namespace seckill::detail::sql {

struct ColumnChange {
  std::string_view table;
  std::string_view column;
  bool adds = false;
  std::string statement;
};

// Returns the columns to drop, and then those to add. Version 2 reads the dropped ones in every
// transaction, so a process of that version fails from then on, and writes nothing.
inline std::vector<ColumnChange> changes_since_version_2(const Dialect& dialect) {
  const Tables& all = tables();
  std::vector<ColumnChange> changes;
  for (const std::string_view name : {"request", "last_options", "last_deadline", "longest_hold"}) {
    changes.push_back(
        {all.sales.name, name, false, concat("ALTER TABLE seckill_sales DROP COLUMN ", name)});
  }
  // Rows are inserted by position, so new columns are the last in a table's description.
  for (const auto& [table, first_new] : {std::pair{&all.sales, "requests"},
                                         {&all.items, "withheld"},
                                         {&all.orders, "paying"},
                                         {&all.changes, "paying"},
                                         {&all.ledger, "written_off"},
                                         {&all.adjustments, "withheld"}}) {
    for (bool is_new = false; const Column& column : table->columns) {
      is_new = is_new || column.name == first_new;
      if (!is_new) continue;
      changes.push_back(
          {table->name, column.name, true,
           concat("ALTER TABLE ", table->name, " ADD COLUMN ", definition(dialect, column))});
    }
  }
  return changes;
}

// Alters the tables. It skips the changes that an earlier attempt made, since MySQL commits each
// one.
inline absl::Status alter_version_2(Session& db) {
  std::map<std::string_view, std::set<std::string, std::less<>>> columns_by_table;
  for (const ColumnChange& change : changes_since_version_2(db.dialect())) {
    auto& columns = columns_by_table[change.table];
    if (columns.empty()) {
      SECKILL_TRY(db.fetch(db.dialect().list_columns, Values{change.table},
                           [&](const SqlRow& row) { columns.emplace(row.bytes(0)); }));
    }
    if (columns.contains(change.column) != change.adds) SECKILL_TRY(db.execute(change.statement));
  }
  Script views;
  add_views(views, db.dialect());
  for (const std::string& statement : views) SECKILL_TRY(db.execute(statement));
  return absl::OkStatus();
}

// Version 2 gave no key to the refund of a whole payment, and named no units for a payment that
// bought nothing. This completes a page of such entries, and returns false if there were none.
inline absl::StatusOr<bool> complete_old_refunds(Session& db) {
  std::vector<std::pair<std::string, LedgerEntry>> entries;  // Each with the id of its sale.
  SECKILL_TRY(read_each(db,
                        concat(select_record<LedgerEntry>(),
                               ", sale FROM seckill_ledger WHERE LENGTH(refund_key) = 0 LIMIT 500"),
                        {}, [&](RowReader& column) {
                          record(entries.emplace_back().second, column);
                          column("sale", entries.back().first);
                        }));
  for (auto& [id, entry] : entries) {
    const auto found = find_sale(db, id, Lock::none);
    if (absl::IsNotFound(found.status())) {
      return error(absl::StatusCode::kDataLoss, "seckill_ledger has rows of sale '", id,
                   "', which is gone");
    }
    SECKILL_TRY(found);
    const StoredSale& sale = *found;
    Rows rows;
    SECKILL_TRY(SaleReader(db, sale).load({.buyers = {&entry.buyer_tag, 1}}, rows));
    for (const Order& order : rows.orders) {
      if (entry.quantity > 0 || !detail::names(sale.record, entry.ref(), order.ref())) continue;
      rules::name_units(entry, rules::share_of(order, entry.payment_id));
    }
    entry.refund_key = rules::key_of_share(entry.order_id, entry.payment_id);
    RowWriter row;
    named_row(sale, entry.number, sale.tag(entry.buyer_tag), entry, row);
    SECKILL_TRY(db.write(tables().ledger, Write::insert_or_replace, row.values()));
  }
  return !entries.empty();
}

}  // namespace seckill::detail::sql
