#pragma once

#include <array>
#include <string_view>

#include "seckill/detail/sql/sql_dialect.hpp"

namespace seckill::detail::postgres {

inline constexpr std::array<std::string_view, 6> schema{
    R"(CREATE TABLE IF NOT EXISTS seckill_sales (
  sale bytea PRIMARY KEY, uid bigint NOT NULL, initial_stock bigint NOT NULL,
  max_per_buyer bigint NOT NULL, deduct text NOT NULL, pay_within bigint NOT NULL,
  stock bigint NOT NULL, available bigint NOT NULL, seq bigint NOT NULL,
  digest bigint NOT NULL, epoch bigint NOT NULL, changed_at bigint NOT NULL,
  CHECK (available BETWEEN 0 AND stock)
))",
    R"(CREATE TABLE IF NOT EXISTS seckill_orders (
  sale bytea NOT NULL, buyer bytea NOT NULL, order_key bytea NOT NULL,
  quantity bigint NOT NULL CHECK (quantity >= 0), state text NOT NULL, seq bigint NOT NULL,
  created_at bigint NOT NULL, changed_at bigint NOT NULL, deadline bigint,
  payment_id bytea NOT NULL, retakes bigint NOT NULL, payload bytea NOT NULL,
  PRIMARY KEY (sale, buyer, order_key)
))",
    R"(CREATE INDEX IF NOT EXISTS seckill_orders_due ON seckill_orders (sale, deadline)
  WHERE deadline IS NOT NULL)",
    R"(CREATE TABLE IF NOT EXISTS seckill_changes (
  sale bytea NOT NULL, seq bigint NOT NULL, buyer bytea NOT NULL, order_key bytea NOT NULL,
  previous text NOT NULL, state text NOT NULL, changed_at bigint NOT NULL, deadline bigint,
  payment_id bytea NOT NULL, retakes bigint NOT NULL,
  PRIMARY KEY (sale, seq)
))",
    "CREATE TABLE IF NOT EXISTS seckill_schema (version integer PRIMARY KEY)",
    "INSERT INTO seckill_schema VALUES (1) ON CONFLICT DO NOTHING"};

// The planner takes a new sale for a tiny one, and would read all of its orders to find a few.
// A LATERAL subquery with an OFFSET leaves it only a lookup by key.
inline constexpr SqlDialect dialect{
    .schema = schema,
    .count_schema_tables = "SELECT COUNT(to_regclass('seckill_schema'))",
    .lock_schema = "SELECT pg_advisory_xact_lock(hashtext('seckill_schema'))",
    .begin = "BEGIN",
    .lock_row = " FOR UPDATE",
    .keep_sale = " ON CONFLICT DO NOTHING",
    .update_order = on_conflict_update_order,
    .single_writer = false,
    .before_buyers = "(SELECT ?::bytea, unnest(ARRAY[",
    .after_buyers =
        "]::bytea[])) AS wanted (s, b), LATERAL (SELECT * FROM seckill_orders"
        " WHERE sale = s AND buyer = b OFFSET 0) o",
    .order_of_change =
        "LATERAL (SELECT * FROM seckill_orders WHERE sale = c.sale"
        " AND buyer = c.buyer AND order_key = c.order_key OFFSET 0) o ON true"};

}  // namespace seckill::detail::postgres
