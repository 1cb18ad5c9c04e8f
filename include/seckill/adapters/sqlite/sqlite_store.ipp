#pragma once

#include <system_error>
#include <utility>

#include "seckill/adapters/sql/detail/open.hpp"
#include "seckill/adapters/sqlite/detail/connection.hpp"
#include "seckill/adapters/sqlite/sqlite_store.hpp"

namespace seckill::detail::sqlite {

// `file` must be absolute, so that later connections find it even if the working directory changes.
inline sql::Pool::Connect connect_to(const std::filesystem::path& file,
                                     std::chrono::milliseconds timeout) {
  const std::u8string utf8 = file.u8string();  // SQLite takes UTF-8, on Windows too.
  return sql::connect_to<Connection>(std::string(utf8.begin(), utf8.end()), timeout);
}

}  // namespace seckill::detail::sqlite

namespace seckill {

SECKILL_INLINE absl::StatusOr<std::shared_ptr<OrderStore>> SqliteStore::open(
    const std::filesystem::path& path, const SqlOptions& options) {
  std::error_code failed;
  const std::filesystem::path file = std::filesystem::absolute(path, failed);
  if (failed || path.empty() || path == ":memory:") {
    return detail::error(absl::StatusCode::kInvalidArgument, "SqliteStore needs a file, not '",
                         path.string(), "'; for orders in memory use MemoryStore");
  }
  if (!std::filesystem::is_directory(file.parent_path(), failed)) {
    return detail::error(absl::StatusCode::kInvalidArgument, "the folder of SQLite database '",
                         file.string(), "' does not exist");
  }
  return detail::sql::open_store(detail::sqlite::dialect,
                                 detail::sqlite::connect_to(file, options.timeout), options);
}

SECKILL_INLINE absl::StatusOr<std::shared_ptr<StockBackend>> SqliteStockBackend::open(
    const std::filesystem::path& path, const SqlStockOptions& options) {
  std::error_code failed;
  const std::filesystem::path file = std::filesystem::canonical(path, failed);
  if (failed) {
    return detail::error(absl::StatusCode::kInvalidArgument, "cannot open SQLite database '",
                         path.string(), "': ", failed.message());
  }
  // Only one connection can write at a time, and waiting in our pool is faster than SQLite's
  // polling.
  SqlStockOptions with_one = options;
  with_one.max_connections = 1;
  return detail::sql::open_stock_backend(detail::sqlite::connect_to(file, options.timeout),
                                         with_one);
}

SECKILL_INLINE absl::StatusOr<std::unique_ptr<SqlConnection>> SqliteConnection::open(
    std::string path, std::chrono::milliseconds timeout) {
  return detail::sqlite::Connection::open(std::move(path), timeout);
}

}  // namespace seckill
