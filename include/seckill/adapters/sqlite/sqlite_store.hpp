#pragma once

// The three ways to open a SQLite file. Each puts the file in WAL mode, and waits for the disk at
// every commit. The store and the stock backend are those of adapters/sql. This folder gives them
// their connections, in detail/connection.hpp, and SQLite's words, in detail/dialect.hpp.

#include <chrono>
#include <filesystem>
#include <memory>
#include <string>

#include <absl/status/statusor.h>

#include "seckill/adapters/sql/sql_connection.hpp"
#include "seckill/adapters/sql/sql_options.hpp"
#include "seckill/adapters/sql/sql_stock_options.hpp"
#include "seckill/core/detail/compilation.hpp"
#include "seckill/gate/stock_backend.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill {

// An OrderStore in a SQLite file. It can share your database: all its tables start with `seckill_`.
class SqliteStore {
 public:
  // Creates the file if it is missing, and creates or upgrades the tables. Blocks.
  //
  // Returns InvalidArgument for a bad option, a missing folder or ":memory:", and DataLoss if the
  // file is not a database. Returns FailedPrecondition if the file cannot use WAL mode or a newer
  // release made the tables, and Unavailable if the file stays locked or cannot be opened.
  static absl::StatusOr<std::shared_ptr<OrderStore>> open(const std::filesystem::path& path,
                                                          const SqlOptions& options = {});
};

// A StockBackend over your own tables in a SQLite file. It creates no table.
class SqliteStockBackend {
 public:
  // Opens a file that exists, and tries the statements that only read. Blocks. Returns
  // InvalidArgument for a missing file or a bad option, or else the database's error.
  static absl::StatusOr<std::shared_ptr<StockBackend>> open(const std::filesystem::path& path,
                                                            const SqlStockOptions& options);
};

// A connection to a SQLite file, with foreign keys enforced.
class SqliteConnection {
 public:
  // Opens the file, and creates it if it is missing. Each statement waits up to `timeout` for
  // another connection's lock. Returns the errors that SqlConnection lists, or FailedPrecondition
  // if the file cannot use WAL mode.
  static absl::StatusOr<std::unique_ptr<SqlConnection>> open(std::string path,
                                                             std::chrono::milliseconds timeout);
};

}  // namespace seckill

#ifndef SECKILL_SEPARATE_COMPILATION
#include "seckill/adapters/sqlite/sqlite_store.ipp"
#endif
