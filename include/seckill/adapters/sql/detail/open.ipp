#pragma once

#include <memory>
#include <utility>

#include "seckill/adapters/sql/detail/open.hpp"
#include "seckill/adapters/sql/detail/sql_stock_backend.hpp"
#include "seckill/adapters/sql/detail/sql_store.hpp"

namespace seckill::detail::sql {

SECKILL_INLINE absl::StatusOr<std::shared_ptr<OrderStore>> open_store(const Dialect& dialect,
                                                                      const Pool::Connect& connect,
                                                                      const SqlOptions& options) {
  SECKILL_TRY(options.validate());
  auto store = std::make_shared<SqlStore>(dialect, connect, options);
  SECKILL_TRY(store->prepare_database());
  return store;
}

SECKILL_INLINE absl::StatusOr<std::shared_ptr<StockBackend>> open_stock_backend(
    Pool::Connect connect, const SqlStockOptions& options) {
  SECKILL_TRY(SqlOptions{.timeout = options.timeout, .max_connections = options.max_connections}
                  .validate());
  auto statements = ShopStatements::parse(options);
  SECKILL_TRY(statements);
  auto backend =
      std::make_shared<SqlStockBackend>(std::move(connect), *std::move(statements), options);
  SECKILL_TRY(backend->try_statements());
  return backend;
}

}  // namespace seckill::detail::sql
