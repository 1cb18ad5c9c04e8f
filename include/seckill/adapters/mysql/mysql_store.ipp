#pragma once

#include "seckill/adapters/mysql/detail/connection.hpp"
#include "seckill/adapters/mysql/mysql_store.hpp"
#include "seckill/adapters/sql/detail/open.hpp"

namespace seckill {

SECKILL_INLINE absl::StatusOr<std::shared_ptr<OrderStore>> MysqlStore::open(
    std::string_view url, const SqlOptions& options) {
  return detail::sql::open_store(
      detail::mysql::dialect,
      detail::sql::connect_to<detail::mysql::Connection>(url, options.timeout), options);
}

SECKILL_INLINE absl::StatusOr<std::shared_ptr<StockBackend>> MysqlStockBackend::open(
    std::string_view url, const SqlStockOptions& options) {
  return detail::sql::open_stock_backend(
      detail::sql::connect_to<detail::mysql::Connection>(url, options.timeout), options);
}

SECKILL_INLINE absl::StatusOr<std::unique_ptr<SqlConnection>> MysqlConnection::open(
    std::string_view url, std::chrono::milliseconds timeout) {
  return detail::mysql::Connection::open(url, timeout);
}

}  // namespace seckill
