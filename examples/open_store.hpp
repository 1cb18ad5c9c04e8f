#pragma once

// Picks the store that a --db flag names. The build defines SECKILL_EXAMPLE_POSTGRES and
// SECKILL_EXAMPLE_MYSQL where it finds their client libraries.

#include <memory>
#include <string_view>

#include <seckill/sqlite.hpp>
#ifdef SECKILL_EXAMPLE_POSTGRES
#include <seckill/postgres.hpp>
#endif
#ifdef SECKILL_EXAMPLE_MYSQL
#include <seckill/mysql.hpp>
#endif

namespace example {

// `db` is a postgres:// or mysql:// URL, or a SQLite file.
inline absl::StatusOr<std::shared_ptr<seckill::OrderStore>> open_store(
    std::string_view db, const seckill::SqlOptions& options = {}) {
  if (db.find("://") == std::string_view::npos) return seckill::SqliteStore::open(db, options);
#ifdef SECKILL_EXAMPLE_POSTGRES
  if (db.starts_with("postgres")) return seckill::PostgresStore::open(db, options);
#endif
#ifdef SECKILL_EXAMPLE_MYSQL
  if (db.starts_with("mysql") || db.starts_with("mariadb")) {
    return seckill::MysqlStore::open(db, options);
  }
#endif
  return absl::InvalidArgumentError(
      "--db takes a SQLite file, a postgres:// URL if built with libpq, or a mysql:// URL if built "
      "with MariaDB Connector/C");
}

}  // namespace example
