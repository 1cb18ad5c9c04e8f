#pragma once

// The statements that make the tables. The scripts under docs/schema are made from these.

#include <algorithm>
#include <cstddef>
#include <map>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "seckill/adapters/sql/detail/dialect.hpp"
#include "seckill/adapters/sql/detail/tables.hpp"
#include "seckill/core/detail/status.hpp"

namespace seckill::detail::sql {

using Script = std::vector<std::string>;

inline std::string definition(const Dialect& dialect, const Column& column) {
  return concat(column.name, " ", dialect.types[static_cast<std::size_t>(column.type)],
                column.nullable ? "" : " NOT NULL");
}

// Returns the statement that records this release's version in seckill_schema.
inline std::string recording_version() {
  return concat("INSERT INTO seckill_schema VALUES (", schema_version, ")");
}

// Adds the statements that create the table and its indexes.
inline void add_table(Script& script, const Dialect& dialect, const Table& table) {
  std::string body = concat("\n  ", table.columns.front().name, " ", dialect.types[0], " ",
                            &table == &tables().sales ? dialect.serial_key : "PRIMARY KEY");
  for (const Column& column : std::span(table.columns).subspan(1)) {
    body += concat(",\n  ", definition(dialect, column));
  }
  if (!table.constraints.empty()) body += concat(",\n  ", table.constraints);
  Script after;
  for (const Index& index : table.indexes) {
    if (dialect.indexes_in_table) {
      body += concat(",\n  INDEX ", index.name, " (", index.columns, ")");
    } else {
      after.push_back(concat("CREATE INDEX IF NOT EXISTS ", index.name, " ON ", table.name, " (",
                             index.columns, ")"));
    }
  }
  script.push_back(concat("CREATE TABLE IF NOT EXISTS ", table.name, " (", body, "\n)",
                          dialect.after_table,
                          table.moving.empty() ? "" : dialect.after_updated_table));
  script.insert(script.end(), after.begin(), after.end());
}

// Adds the views seckill_orders and seckill_changes, from which users read orders and the feed by
// the sale's id.
inline void add_views(Script& script, const Dialect& dialect) {
  const auto blank = [&](const Column& column) -> std::string_view {
    if (column.type == Type::integer) return "0";
    return column.type == Type::text ? "''" : dialect.no_bytes;
  };
  const auto shown = [&](const Column& column) {
    if (!column.nullable || column.name == "deadline") return concat("r.", column.name);
    return concat("COALESCE(r.", column.name, ", ", blank(column), ")");
  };
  // The views keep the columns that they had in version 2, since reports may select them all.
  const auto in_version_2 = [](std::vector<Column> columns) {
    constexpr std::string_view first_new = "paying";
    columns.erase(std::ranges::find(columns, first_new, &Column::name), columns.end());
    return columns;
  };
  const auto select = [](const std::vector<Column>& columns, const auto& value, const Table& from) {
    std::string text = "\nSELECT s.sale";
    for (const Column& column : columns)
      text += concat(",\n  ", value(column), " AS ", column.name);
    return concat(text, "\nFROM seckill_sales s JOIN ", from.name, " r\n  ON r.id > s.slot * ",
                  ids_per_sale, " AND r.id < (s.slot + 1) * ", ids_per_sale);
  };
  const auto create = [&](std::string_view name, const std::string& query) {
    if (!dialect.replaces_views) script.push_back(concat("DROP VIEW IF EXISTS ", name));
    script.push_back(concat(dialect.replaces_views ? "CREATE OR REPLACE VIEW " : "CREATE VIEW ",
                            name, " AS", query));
  };
  create("seckill_orders", select(in_version_2(record_columns<Order>()), shown, tables().orders));

  // The values of a change that only placed an order, and so has no row. See is_placing().
  const std::map<std::string_view, std::string_view> implied{
      {"kind", "'order'"},
      {"previous", "'none'"},
      {"state", "'placed'"},
      {"seq", "r.number"},
      {"quantity", "COALESCE(r.first_quantity, r.quantity)"},
      {"digest", "r.first_digest"},
      {"changed_at", "r.first_changed_at"},
      {"deadline", "r.first_deadline"}};
  const auto fixed =
      describe([](Describer& column) { order_identity(tables().change.order, column); });
  const auto placed = [&](const Column& column) {
    if (implied.contains(column.name)) return std::string(implied.at(column.name));
    const bool kept = std::ranges::count(fixed, column.name, &Column::name) != 0;
    return kept ? shown(column) : std::string(blank(column));
  };
  std::vector<Column> feed = in_version_2(record_columns<Change>());
  std::erase_if(feed, [](const Column& column) { return column.name == "order_lines"; });
  create("seckill_changes",
         concat(select(feed, shown, tables().changes), "\nUNION ALL",
                select(feed, placed, tables().orders), "\nWHERE r.first_digest IS NOT NULL"));
}

// Returns the statements that create all the tables. In MySQL each commits by itself, so each is
// safe to repeat, and the last one records the version.
inline Script creation_script(const Dialect& dialect) {
  Script script;
  for (const Table* table : tables().all) add_table(script, dialect, *table);
  add_views(script, dialect);
  script.push_back(concat("CREATE TABLE IF NOT EXISTS seckill_schema (version INTEGER PRIMARY KEY)",
                          dialect.after_table));
  script.push_back(recording_version());
  return script;
}

}  // namespace seckill::detail::sql
