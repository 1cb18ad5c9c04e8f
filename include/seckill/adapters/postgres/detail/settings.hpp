#pragma once

// The server's settings that could lose an order or stop a sale. Those that a transaction can
// change are overridden in each one, and the store refuses to open under the others.

#include <chrono>
#include <string>
#include <string_view>

#include <absl/status/status.h>

#include "seckill/adapters/sql/detail/server_url.hpp"
#include "seckill/adapters/sql/sql_connection.hpp"
#include "seckill/core/detail/status.hpp"

namespace seckill::detail::postgres {

// Returns the statements that follow each BEGIN. Their effect ends with the transaction, so it
// reaches no other client of a pooler.
inline std::string transaction_settings(std::chrono::milliseconds timeout) {
  return concat(
      "SET LOCAL statement_timeout = ", timeout.count(),
      // A shorter limit would fail only when instances compete for a sale's row.
      "; SET LOCAL lock_timeout = 0"
      // These two free the sale's row if this process freezes, or stops reading its socket.
      "; SET LOCAL idle_in_transaction_session_timeout = ",
      2 * timeout.count(), "; SET LOCAL tcp_user_timeout = ", 2 * timeout.count(),
      "; SET LOCAL standard_conforming_strings = on"
      // A sale fills its tables faster than statistics follow, so the planner must use indexes.
      "; SET LOCAL enable_seqscan = off; SET LOCAL enable_bitmapscan = off"
      "; SET LOCAL jit = off; SET LOCAL max_parallel_workers_per_gather = 0");
}

// A transaction that writes also runs this statement.
inline constexpr std::string_view write_settings =
    // With `off`, COMMIT returns before the data is safe. Every other value waits for the disk, and
    // is kept, since it also says how long to wait for standbys.
    "SELECT CASE WHEN current_setting('synchronous_commit') = 'off'"
    " THEN set_config('synchronous_commit', 'on', true) END,"
    // PostgreSQL 17 can limit a whole transaction, which would end an erase or a large batch.
    " CASE WHEN current_setting('transaction_timeout', true) <> '0'"
    " THEN set_config('transaction_timeout', '0', true) END";

// Selects the names of the store's tables. A query may add conditions on pg_class, which is `c`.
inline constexpr std::string_view select_tables =
    "SELECT c.relname FROM pg_class c WHERE starts_with(c.relname, 'seckill_') AND c.relkind = 'r'"
    " AND pg_table_is_visible(c.oid)";

// Returns FailedPrecondition, with advice, if a crash of the server could undo a commit.
inline absl::Status check_durability(SqlConnection& db) {
  absl::Status status;
  // Neon runs with fsync off, since a commit there waits for its storage service instead.
  SECKILL_TRY(
      db.select("SELECT 1 WHERE current_setting('fsync') = 'off'"
                " AND current_setting('neon.tenant_id', true) IS NULL",
                {}, [&](const SqlRow&) {
                  status = sql::may_lose_commits("PostgreSQL has fsync = off", "Turn it on");
                }));
  SECKILL_TRY(
      db.select(concat(select_tables, " AND c.relpersistence = 'u'"), {}, [&](const SqlRow& row) {
        status = sql::may_lose_commits(concat("the table ", row.bytes(0), " is unlogged"),
                                       "Run ALTER TABLE ... SET LOGGED");
      }));
  return status;
}

// Returns FailedPrecondition if row-level security might hide a row of the store's from this user.
// A hidden order would not count towards its buyer's cap.
inline absl::Status check_row_security(SqlConnection& db) {
  // Permissive policies are joined by OR, and restrictive ones by AND.
  constexpr std::string_view may_hide_rows =
      " AND row_security_active(c.oid) AND (SELECT bool_or(permissive AND all_rows)"
      " AND bool_and(permissive OR all_rows) FROM (SELECT p.polpermissive AS permissive,"
      " COALESCE(pg_get_expr(p.polqual, c.oid) = 'true', false) AS all_rows"
      " FROM pg_policy p, unnest(p.polroles) r WHERE p.polrelid = c.oid"
      " AND (r = 0 OR pg_has_role(r, 'USAGE'))) policies) IS NOT TRUE";
  absl::Status status;
  SECKILL_TRY(db.select(concat(select_tables, may_hide_rows), {}, [&](const SqlRow& row) {
    status = error(absl::StatusCode::kFailedPrecondition, "row-level security may hide rows of ",
                   row.bytes(0),
                   " from this user. Give the user a policy with USING (true) and no restrictive "
                   "one, or BYPASSRLS");
  }));
  return status;
}

}  // namespace seckill::detail::postgres
