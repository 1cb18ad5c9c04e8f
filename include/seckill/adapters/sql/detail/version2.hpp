#pragma once

// Upgrades the tables of version 2 in place. No order is copied. The upgrade drops a few columns of
// the sale's row, adds a few nullable columns, and gives each entry of the ledger its refund key.

#include <functional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "seckill/adapters/sql/detail/reading.hpp"
#include "seckill/adapters/sql/detail/schema.hpp"
#include "seckill/order/detail/order_id.hpp"
#include "seckill/store/detail/money_rules.hpp"

namespace seckill::detail::sql {

// Returns the statements that turn the tables of version 2 into those of tables.hpp. It compares
// the two, and so leaves out what an interrupted attempt has done, since MySQL commits each
// statement.
inline absl::StatusOr<Script> alteration_script(Session& db) {
  Script script;
  for (const Table* table : tables().all) {
    std::set<std::string, std::less<>> present;
    SECKILL_TRY(db.fetch(db.dialect().list_columns, Values{table->name},
                         [&](const SqlRow& row) { present.emplace(row.bytes(0)); }));
    const std::string alter = concat("ALTER TABLE ", table->name);
    // Version 2 reads these columns of the sale's row in every transaction. Once they are gone, a
    // process of that version fails, and so writes nothing.
    for (const char* name : {"request", "last_options", "last_deadline", "longest_hold"}) {
      if (present.contains(name)) script.push_back(concat(alter, " DROP COLUMN ", name));
    }
    // Rows are inserted by position, so new columns must be the last in a table's description.
    for (const Column& column : table->columns) {
      if (present.contains(column.name)) continue;
      script.push_back(concat(alter, " ADD COLUMN ", definition(db.dialect(), column)));
    }
  }
  add_views(script, db.dialect());
  script.push_back(recording_version());
  return script;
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
      rules::set_units(entry, order);
    }
    entry.refund_key = rules::key_of_share(entry.order_id, entry.payment_id);
    RowWriter row;
    named_row(sale, entry.number, sale.tag(entry.buyer_tag), entry, row);
    SECKILL_TRY(db.write(tables().ledger, Write::insert_or_replace, row.values()));
  }
  return !entries.empty();
}

}  // namespace seckill::detail::sql
