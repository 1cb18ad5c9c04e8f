#pragma once

#include <cstdint>
#include <span>
#include <string_view>

namespace seckill::detail {

inline constexpr std::int64_t sql_schema_version = 1;

// Where databases differ.
struct SqlDialect {
  std::span<const std::string_view> schema;  // Creates the tables; each statement can be repeated.
  std::string_view count_schema_tables;      // Yields 1 if seckill_schema exists.
  std::string_view lock_schema;              // Keeps instances from creating it at once; or empty.
  std::string_view begin;
  std::string_view lock_row;      // Ends a SELECT.
  std::string_view keep_sale;     // Ends an INSERT, so that it keeps an existing row.
  std::string_view update_order;  // Ends an INSERT, so that it updates the moving columns.
  bool single_writer;             // The whole database has one write lock.

  // Ways into seckill_orders, for a planner that needs telling. The first two enclose a list.
  std::string_view before_buyers = "seckill_orders WHERE sale = ? AND buyer IN (";
  std::string_view after_buyers = ")";
  std::string_view order_of_change =
      "seckill_orders o ON o.sale = c.sale AND o.buyer = c.buyer AND o.order_key = c.order_key";
  std::string_view orders_by_deadline = "seckill_orders";
};

// The same in SQLite and PostgreSQL.
inline constexpr std::string_view on_conflict_update_order =
    " ON CONFLICT (sale, buyer, order_key) DO UPDATE SET state = excluded.state,"
    " seq = excluded.seq, changed_at = excluded.changed_at, deadline = excluded.deadline,"
    " payment_id = excluded.payment_id, retakes = excluded.retakes";

}  // namespace seckill::detail
