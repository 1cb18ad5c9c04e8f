#pragma once

#include "seckill/adapters/sql/detail/dialect.hpp"

namespace seckill::detail::mysql {

inline constexpr sql::Dialect dialect{
    .types = {"BIGINT", "VARCHAR(16)", "MEDIUMBLOB", "VARBINARY(255)", "VARBINARY(2048)",
              "MEDIUMBLOB"},
    .serial_key = "AUTO_INCREMENT PRIMARY KEY",
    // After a restart, OceanBase skips a million numbers and TiDB 30,000. Slots would run out.
    .serial_may_jump = true,
    .after_table = " ENGINE = InnoDB",
    .indexes_in_table = true,
    .count_tables =
        "SELECT COUNT(*) FROM information_schema.tables"
        " WHERE table_schema = DATABASE() AND table_name = ?",
    .list_columns =
        "SELECT column_name FROM information_schema.columns"
        " WHERE table_schema = DATABASE() AND table_name = ?",
    // This lock outlasts the commits that DDL makes. The connection's own timeout ends the wait.
    .lock_schema = "SELECT GET_LOCK(CONCAT('seckill_schema_', CRC32(DATABASE())), 100000)",
    .after_schema = "SELECT RELEASE_LOCK(CONCAT('seckill_schema_', CRC32(DATABASE())))",
    .clock = "TIMESTAMPDIFF(MICROSECOND, '1970-01-01', UTC_TIMESTAMP(6))",
    .use_index = {" FORCE INDEX (", ")"},
    .new_value = {"VALUES(", ")"},
    .keep_sale = " ON DUPLICATE KEY UPDATE sale = sale",
    .replace_row = " ON DUPLICATE KEY UPDATE ",
    .rows_per_insert = 256,
    .keys_per_select = 4096};

}  // namespace seckill::detail::mysql
