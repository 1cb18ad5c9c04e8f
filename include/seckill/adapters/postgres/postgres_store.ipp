#pragma once

#include "seckill/adapters/postgres/detail/connection.hpp"
#include "seckill/adapters/postgres/postgres_store.hpp"
#include "seckill/adapters/sql/detail/open.hpp"

namespace seckill {

SECKILL_INLINE absl::StatusOr<std::shared_ptr<OrderStore>> PostgresStore::open(
    std::string_view url, const SqlOptions& options) {
  return detail::sql::open_store(
      detail::postgres::dialect,
      detail::sql::connect_to<detail::postgres::Connection>(url, options.timeout), options);
}

SECKILL_INLINE absl::StatusOr<std::shared_ptr<StockBackend>> PostgresStockBackend::open(
    std::string_view url, const SqlStockOptions& options) {
  return detail::sql::open_stock_backend(
      detail::sql::connect_to<detail::postgres::Connection>(url, options.timeout), options);
}

SECKILL_INLINE absl::StatusOr<std::unique_ptr<SqlConnection>> PostgresConnection::open(
    std::string_view url, std::chrono::milliseconds timeout) {
  return detail::postgres::Connection::open(url, timeout);
}

}  // namespace seckill
