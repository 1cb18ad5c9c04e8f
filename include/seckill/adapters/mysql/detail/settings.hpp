#pragma once

// The server's variables that could lose an order or stop a sale. Those that a session can change
// are overridden on each connection, and the store refuses to open under the others.

#include <cstdint>
#include <initializer_list>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include <absl/status/statusor.h>

#include "seckill/adapters/sql/detail/columns.hpp"
#include "seckill/adapters/sql/detail/server_url.hpp"
#include "seckill/adapters/sql/sql_connection.hpp"
#include "seckill/core/detail/status.hpp"

namespace seckill::detail::mysql {

// A session's variables, as SHOW VARIABLES lists them. MySQL, MariaDB and the databases that
// imitate them each have a different set, so any variable may be missing, and then reads as empty.
using Variables = std::map<std::string, std::string>;

inline absl::StatusOr<Variables> read_variables(SqlConnection& db) {
  Variables all;
  SECKILL_TRY(db.select("SHOW VARIABLES", {},
                        [&](const SqlRow& row) { all.emplace(row.bytes(0), row.bytes(1)); }));
  return all;
}

// The first statement of a session. These two limits would silently cut a long result short, or
// refuse a query once a table is large. They apply to SHOW VARIABLES too.
inline constexpr std::string_view unlimited_results =
    "SET sql_select_limit = 18446744073709551615, max_join_size = 18446744073709551615";

// Returns the SET statement that prepares a new session. `seconds` is the store's timeout.
inline std::string session_settings(const Variables& server, unsigned seconds) {
  const std::string once = concat(seconds);
  const std::string twice = concat(2 * seconds);
  const std::initializer_list<std::pair<const char*, std::string_view>> settings{
      {"sql_mode", "'STRICT_ALL_TABLES,NO_ENGINE_SUBSTITUTION'"},
      {"innodb_lock_wait_timeout", once},
      {"lock_wait_timeout", once},
      {"net_read_timeout", twice},
      {"net_write_timeout", twice},
      // MySQL can only limit all idleness. The pool replaces a connection that MySQL has closed.
      {server.contains("idle_transaction_timeout") ? "idle_transaction_timeout" : "wait_timeout",
       twice},
      // The other values make COMMIT begin a new transaction, or close the connection.
      {"completion_type", "'NO_CHAIN'"},
      // These would refuse a statement once a table is large, or the server is busy.
      {"sql_safe_updates", "0"},
      {"max_statement_time", "0"},
      {"max_execution_time", "0"},
      // A Galera node first applies what other nodes have committed. Otherwise its older data
      // would look like a database that was restored from a backup.
      {"wsrep_sync_wait", "1"},
      // TiDB's other mode takes no row locks.
      {"tidb_txn_mode", "'pessimistic'"}};
  std::string statement = "SET autocommit = 1";
  for (const auto& [name, value] : settings) {
    if (server.contains(name)) statement += concat(", ", name, " = ", value);
  }
  return statement;
}

// Returns FailedPrecondition, with advice, if the server's settings would make writes fail.
inline absl::Status check_limits(Variables& server) {
  // A large batch needs this much. A small one passes, so the failure would first show under load.
  for (const auto& [name, least] : {std::pair{"max_allowed_packet", 4 << 20},
                                    {"max_binlog_cache_size", 1 << 30},
                                    {"wsrep_max_ws_size", 1 << 30},
                                    {"wsrep_max_ws_rows", 1 << 17}}) {
    // This is 0 if the variable is missing, turned off or huge.
    if (const std::int64_t limit = sql::leading_number(server[name]); limit > 0 && limit < least) {
      return error(absl::StatusCode::kFailedPrecondition, "MySQL has ", name, " = ", limit,
                   ", which is too little for a large batch of orders. Set it to ", least,
                   " or more");
    }
  }
  if (server["log_bin"] == "ON" && server["binlog_format"] == "STATEMENT") {
    return error(absl::StatusCode::kFailedPrecondition,
                 "MySQL has binlog_format = STATEMENT, which forbids writes under READ COMMITTED. "
                 "Set it to ROW or MIXED");
  }
  return absl::OkStatus();
}

// Returns FailedPrecondition, with advice, if a crash of the server could undo a commit. Both
// variables are global, so a session cannot ask for more than they give.
inline absl::Status check_durability(Variables& server) {
  const std::string_view flush = server["innodb_flush_log_at_trx_commit"];
  if (flush == "0" || flush == "2") {
    return sql::may_lose_commits(concat("MySQL has innodb_flush_log_at_trx_commit = ", flush),
                                 "Set it to 1");
  }
  // Crash recovery rolls back the transactions that the binary log lacks.
  const std::string_view sync = server["sync_binlog"];
  if (server["log_bin"] == "ON" && !sync.empty() && sync != "1") {
    return sql::may_lose_commits(concat("MySQL has a binary log and sync_binlog = ", sync),
                                 "Set sync_binlog to 1");
  }
  return absl::OkStatus();
}

// Returns FailedPrecondition if one of the store's tables could not be rolled back.
inline absl::Status check_engines(SqlConnection& db) {
  absl::Status status;
  SECKILL_TRY(db.select(
      "SELECT table_name, engine FROM information_schema.tables WHERE table_schema = DATABASE()"
      " AND LEFT(table_name, 8) = 'seckill_' AND engine IN ('MyISAM', 'Aria', 'MEMORY')",
      {}, [&](const SqlRow& row) {
        status =
            error(absl::StatusCode::kFailedPrecondition, "the table ", row.bytes(0), " uses ",
                  row.bytes(1),
                  ", which has no transactions. Convert it with ALTER TABLE ... ENGINE = InnoDB");
      }));
  return status;
}

}  // namespace seckill::detail::mysql
