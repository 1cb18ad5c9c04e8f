#pragma once

// The three ways to open PostgreSQL. The store and the stock backend are those of adapters/sql, and
// this folder gives them their connections. In detail/, connection.hpp runs statements over the
// libpq handle of link.hpp. It is helped by address.hpp (URLs), settings.hpp (the server's
// settings), binary.hpp (encodings) and dialect.hpp (SQL).

#include <chrono>
#include <memory>
#include <string_view>

#include <absl/status/statusor.h>

#include "seckill/adapters/sql/sql_connection.hpp"
#include "seckill/adapters/sql/sql_options.hpp"
#include "seckill/adapters/sql/sql_stock_options.hpp"
#include "seckill/core/detail/compilation.hpp"
#include "seckill/gate/stock_backend.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill {

// An OrderStore in PostgreSQL. It can share your database: all its tables start with `seckill_`.
class PostgresStore {
 public:
  // Connects to the URL's first writable host, and creates or upgrades the tables. Blocks. The URL
  // may have any of libpq's options:
  //
  //   postgres://user:password@host:5432,standby/database?sslmode=verify-full
  //
  // Returns InvalidArgument for a bad URL or option, and Unavailable if no writable server accepts
  // the login. Returns FailedPrecondition if a setting of the server could lose orders or stop a
  // sale, or if a newer release made the tables, and PermissionDenied if it may not create them.
  static absl::StatusOr<std::shared_ptr<OrderStore>> open(std::string_view url,
                                                          const SqlOptions& options = {});
};

// A StockBackend over your own tables in PostgreSQL. It creates no table.
class PostgresStockBackend {
 public:
  // Connects to a URL like that of PostgresStore::open, and tries the statements that only read.
  // Blocks. Returns InvalidArgument for a bad URL or option, FailedPrecondition for an unsafe
  // setting of the server, or else the database's error.
  static absl::StatusOr<std::shared_ptr<StockBackend>> open(std::string_view url,
                                                            const SqlStockOptions& options);
};

// A connection to PostgreSQL 12 or newer. It works through a pooler such as PgBouncer, since it
// names no prepared statement, and changes no setting for longer than a transaction.
class PostgresConnection {
 public:
  // Connects to the URL's first writable host. Blocks. Returns InvalidArgument for a bad URL, and
  // Unavailable if no writable server accepts the login. The connection closes itself if the server
  // has not answered a statement one second after `timeout`.
  static absl::StatusOr<std::unique_ptr<SqlConnection>> open(std::string_view url,
                                                             std::chrono::milliseconds timeout);
};

}  // namespace seckill

#ifndef SECKILL_SEPARATE_COMPILATION
#include "seckill/adapters/postgres/postgres_store.ipp"
#endif
