#pragma once

#include "seckill/adapters/sql/detail/dialect.hpp"

namespace seckill::detail::sqlite {

inline constexpr sql::Dialect dialect{
    .types = {"INTEGER", "TEXT", "TEXT", "BLOB", "BLOB", "BLOB"},
    .serial_key = "PRIMARY KEY AUTOINCREMENT",
    .no_bytes = "x''",
    .replaces_views = false,
    .count_tables = "SELECT COUNT(*) FROM sqlite_master WHERE name = ?",
    .list_columns = "SELECT name FROM pragma_table_info(?)",
    // With foreign keys on, dropping an old table could delete the user's rows that refer to it.
    .before_schema = "PRAGMA foreign_keys = OFF",
    .after_schema = "PRAGMA foreign_keys = ON",
    // Without this, the user's views would follow the old tables to their new names.
    .before_renaming = {"PRAGMA legacy_alter_table = ON"},
    .lock_row = "",
    .use_index = {" INDEXED BY ", ""},
    // OR FAIL spares SQLite from copying pages in case it has to undo one statement. After a
    // failure we roll back the whole transaction anyway.
    .insert = "INSERT OR FAIL INTO ",
    .rows_per_insert = 32,
    .keys_per_select = 512,
    .single_writer = true};

}  // namespace seckill::detail::sqlite
