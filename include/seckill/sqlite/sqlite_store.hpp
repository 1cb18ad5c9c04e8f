#pragma once

#include <array>
#include <chrono>
#include <filesystem>
#include <memory>
#include <string_view>
#include <system_error>

#include <absl/status/statusor.h>

#include "seckill/detail/sql/sql_store.hpp"
#include "seckill/sqlite/sqlite_connection.hpp"
#include "seckill/store/order_store.hpp"
#include "seckill/store/sql_options.hpp"

namespace seckill {

// Orders in a SQLite file, which may be your own database: all tables start with `seckill_`.
// Opening puts the file in WAL mode.
class SqliteStore {
 public:
  static constexpr std::array<std::string_view, 6> schema{
      R"(CREATE TABLE IF NOT EXISTS seckill_sales (
  sale BLOB PRIMARY KEY, uid INTEGER NOT NULL, initial_stock INTEGER NOT NULL,
  max_per_buyer INTEGER NOT NULL, deduct TEXT NOT NULL, pay_within INTEGER NOT NULL,
  stock INTEGER NOT NULL, available INTEGER NOT NULL, seq INTEGER NOT NULL,
  digest INTEGER NOT NULL, epoch INTEGER NOT NULL, changed_at INTEGER NOT NULL,
  CHECK (available BETWEEN 0 AND stock)
) WITHOUT ROWID)",
      // With a rowid, orders lie in order of arrival, so those that expire together share pages.
      R"(CREATE TABLE IF NOT EXISTS seckill_orders (
  sale BLOB NOT NULL, buyer BLOB NOT NULL, order_key BLOB NOT NULL,
  quantity INTEGER NOT NULL CHECK (quantity >= 0), state TEXT NOT NULL, seq INTEGER NOT NULL,
  created_at INTEGER NOT NULL, changed_at INTEGER NOT NULL, deadline INTEGER,
  payment_id BLOB NOT NULL, retakes INTEGER NOT NULL, payload BLOB NOT NULL,
  PRIMARY KEY (sale, buyer, order_key)
))",
      R"(CREATE INDEX IF NOT EXISTS seckill_orders_due ON seckill_orders (sale, deadline)
  WHERE deadline IS NOT NULL)",
      R"(CREATE TABLE IF NOT EXISTS seckill_changes (
  sale BLOB NOT NULL, seq INTEGER NOT NULL, buyer BLOB NOT NULL, order_key BLOB NOT NULL,
  previous TEXT NOT NULL, state TEXT NOT NULL, changed_at INTEGER NOT NULL, deadline INTEGER,
  payment_id BLOB NOT NULL, retakes INTEGER NOT NULL,
  PRIMARY KEY (sale, seq)
) WITHOUT ROWID)",
      "CREATE TABLE IF NOT EXISTS seckill_schema (version INTEGER PRIMARY KEY)",
      "INSERT INTO seckill_schema VALUES (1) ON CONFLICT DO NOTHING"};

  // Creates the file and the tables if they are missing. Blocks.
  static absl::StatusOr<std::shared_ptr<OrderStore>> open(const std::filesystem::path& path,
                                                          const SqlOptions& options = {}) {
    // Later connections must find the same file, even if the working directory changes.
    std::error_code failed;
    const std::filesystem::path file = std::filesystem::absolute(path, failed);
    if (failed || path.empty() || path == ":memory:") {
      return detail::error(absl::StatusCode::kInvalidArgument, "SqliteStore needs a file, not '",
                           path.string(), "'; for orders in memory use MemoryStore");
    }
    return detail::SqlStore::open(
        dialect,
        [file, timeout = options.timeout] { return SqliteConnection::open(file, timeout); },
        options);
  }

 private:
  static constexpr detail::SqlDialect dialect{
      .schema = schema,
      .count_schema_tables = "SELECT COUNT(*) FROM sqlite_master WHERE name = 'seckill_schema'",
      .lock_schema = "",
      .begin = "BEGIN IMMEDIATE",
      .lock_row = "",
      .keep_sale = " ON CONFLICT DO NOTHING",
      .update_order = detail::on_conflict_update_order,
      .single_writer = true};
};

}  // namespace seckill
