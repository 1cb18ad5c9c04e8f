#pragma once

#include <chrono>
#include <cstddef>
#include <functional>

#include <absl/status/status.h>

#include "seckill/adapters/sql/sql_connection.hpp"
#include "seckill/core/detail/options.hpp"
#include "seckill/order/change.hpp"

namespace seckill {

// Your own code, which runs inside the transaction that writes `change`. What it writes through
// `db` commits together with the change, or not at all. It may be called again for the same change.
//
// To reject the change, return FailedPrecondition (as a violated constraint does), InvalidArgument,
// AlreadyExists, NotFound or OutOfRange. After any other error, or an exception, the change waits
// and is tried again, while the rest of its batch commits. An expiry or a payment provider's notice
// cannot be rejected, so it always waits. If the database is down, the whole batch is tried again.
using SqlHook =
    std::function<absl::Status(SqlConnection& db, const SaleRecord& sale, const Change& change)>;

// The options of SqliteStore, PostgresStore and MysqlStore.
struct SqlOptions {
  // How long one statement may wait for a lock or for the server.
  std::chrono::milliseconds timeout{5000};
  // The most connections open at once. They are opened on demand.
  std::size_t max_connections = 8;
  // If set, it is called for each change of the kinds `order`, `cart_changed`, `units_returned` and
  // `payment`.
  SqlHook on_change{};

  // Returns InvalidArgument, with the option's name, if an option is out of range.
  [[nodiscard]] absl::Status validate() const {
    if (timeout.count() <= 0 || timeout > std::chrono::hours(24)) {
      return detail::invalid_option("timeout", "must be between 1 ms and 24 h");
    }
    if (max_connections == 0) return detail::invalid_option("max_connections", "must be positive");
    return absl::OkStatus();
  }
};

}  // namespace seckill
