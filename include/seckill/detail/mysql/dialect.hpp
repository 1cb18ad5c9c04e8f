#pragma once

#include <array>
#include <string_view>

#include "seckill/detail/sql/sql_dialect.hpp"

namespace seckill::detail::mysql {

// Each statement commits by itself, so the version comes last: it says that the rest is there.
inline constexpr std::array<std::string_view, 5> schema{
    R"(CREATE TABLE IF NOT EXISTS seckill_sales (
  sale VARBINARY(255) PRIMARY KEY, uid BIGINT NOT NULL, initial_stock BIGINT NOT NULL,
  max_per_buyer BIGINT NOT NULL, deduct VARCHAR(16) NOT NULL, pay_within BIGINT NOT NULL,
  stock BIGINT NOT NULL, available BIGINT NOT NULL, seq BIGINT NOT NULL,
  digest BIGINT NOT NULL, epoch BIGINT NOT NULL, changed_at BIGINT NOT NULL,
  CHECK (available BETWEEN 0 AND stock)
) ENGINE = InnoDB)",
    R"(CREATE TABLE IF NOT EXISTS seckill_orders (
  sale VARBINARY(255) NOT NULL, buyer VARBINARY(255) NOT NULL, order_key VARBINARY(255) NOT NULL,
  quantity BIGINT NOT NULL CHECK (quantity >= 0), state VARCHAR(16) NOT NULL, seq BIGINT NOT NULL,
  created_at BIGINT NOT NULL, changed_at BIGINT NOT NULL, deadline BIGINT,
  payment_id VARBINARY(255) NOT NULL, retakes BIGINT NOT NULL, payload VARBINARY(2048) NOT NULL,
  PRIMARY KEY (sale, buyer, order_key),
  INDEX seckill_orders_due (sale, deadline)
) ENGINE = InnoDB)",
    R"(CREATE TABLE IF NOT EXISTS seckill_changes (
  sale VARBINARY(255) NOT NULL, seq BIGINT NOT NULL, buyer VARBINARY(255) NOT NULL,
  order_key VARBINARY(255) NOT NULL, previous VARCHAR(16) NOT NULL, state VARCHAR(16) NOT NULL,
  changed_at BIGINT NOT NULL, deadline BIGINT, payment_id VARBINARY(255) NOT NULL,
  retakes BIGINT NOT NULL,
  PRIMARY KEY (sale, seq)
) ENGINE = InnoDB)",
    "CREATE TABLE IF NOT EXISTS seckill_schema (version INTEGER PRIMARY KEY) ENGINE = InnoDB",
    "INSERT IGNORE INTO seckill_schema VALUES (1)"};

inline constexpr SqlDialect dialect{
    .schema = schema,
    .count_schema_tables =
        "SELECT COUNT(*) FROM information_schema.tables"
        " WHERE table_schema = DATABASE() AND table_name = 'seckill_schema'",
    .lock_schema = "",
    .begin = "START TRANSACTION",
    .lock_row = " FOR UPDATE",
    .keep_sale = " ON DUPLICATE KEY UPDATE sale = sale",
    .update_order =
        " ON DUPLICATE KEY UPDATE state = VALUES(state), seq = VALUES(seq),"
        " changed_at = VALUES(changed_at), deadline = VALUES(deadline),"
        " payment_id = VALUES(payment_id), retakes = VALUES(retakes)",
    .single_writer = false,
    .before_buyers = "seckill_orders FORCE INDEX (PRIMARY) WHERE sale = ? AND buyer IN (",
    .order_of_change =
        "seckill_orders o FORCE INDEX (PRIMARY)"
        " ON o.sale = c.sale AND o.buyer = c.buyer AND o.order_key = c.order_key",
    .orders_by_deadline = "seckill_orders FORCE INDEX (seckill_orders_due)"};

}  // namespace seckill::detail::mysql
