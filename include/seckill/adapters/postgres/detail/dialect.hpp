#pragma once

#include "seckill/adapters/sql/detail/dialect.hpp"

namespace seckill::detail::postgres {

inline constexpr sql::Dialect dialect{
    .types = {"bigint", "text", "text", "bytea", "bytea", "bytea"},
    .serial_key = "GENERATED ALWAYS AS IDENTITY PRIMARY KEY",
    // An update writes a new version of its row, and touches no index if that version fits in the
    // same page. Holds end page by page, so half of each page is left free.
    .after_updated_table = " WITH (fillfactor = 50)",
    .count_tables = "SELECT COUNT(*) FROM pg_class WHERE relname = ? AND pg_table_is_visible(oid)",
    .list_columns = "SELECT attname FROM pg_attribute WHERE attrelid = to_regclass(?)",
    .lock_schema = "SELECT pg_advisory_xact_lock(hashtext('seckill_schema'))",
    // A user's view or foreign key would follow an old table to its new name, and go stale.
    // Dropping the tables fails while there is one, so the upgrade first tries that, and then
    // undoes it.
    .before_renaming = {"SAVEPOINT seckill_trial",
                        "DROP TABLE seckill_sales, seckill_changes, seckill_orders",
                        "ROLLBACK TO SAVEPOINT seckill_trial"},
    .clock = "CAST(EXTRACT(EPOCH FROM clock_timestamp()) * 1000000 AS bigint)"};

}  // namespace seckill::detail::postgres
