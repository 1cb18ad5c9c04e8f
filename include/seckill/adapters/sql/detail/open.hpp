#pragma once

#include <chrono>
#include <memory>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "seckill/adapters/sql/detail/pool.hpp"
#include "seckill/adapters/sql/sql_options.hpp"
#include "seckill/adapters/sql/sql_stock_options.hpp"
#include "seckill/core/detail/compilation.hpp"
#include "seckill/gate/stock_backend.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill::detail::sql {

// Returns a function that opens an adapter's Connection to `address`, which is a URL or a file.
template <class Connection>
Pool::Connect connect_to(std::string_view address, std::chrono::milliseconds timeout) {
  return [copy = std::string(address), timeout] { return Connection::open(copy, timeout); };
}

// Connects, checks the server's settings, and creates or upgrades the tables. Blocks.
absl::StatusOr<std::shared_ptr<OrderStore>> open_store(const Dialect& dialect,
                                                       const Pool::Connect& connect,
                                                       const SqlOptions& options);

// Parses the shop's statements, connects, and tries the statements that only read. Blocks.
absl::StatusOr<std::shared_ptr<StockBackend>> open_stock_backend(Pool::Connect connect,
                                                                 const SqlStockOptions& options);

}  // namespace seckill::detail::sql

#ifndef SECKILL_SEPARATE_COMPILATION
#include "seckill/adapters/sql/detail/open.ipp"
#endif
