#pragma once

// Picks the store that a --db flag names. The build defines SECKILL_EXAMPLE_POSTGRES and
// SECKILL_EXAMPLE_MYSQL where it finds their client libraries.

#include <memory>
#include <string>
#include <string_view>

#include <absl/strings/ascii.h>
#include <absl/strings/match.h>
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
  [[maybe_unused]] const auto scheme_has = [&](const char* word) {
    return absl::StrContains(absl::AsciiStrToLower(std::string(db.substr(0, db.find("://")))),
                             word);
  };
#ifdef SECKILL_EXAMPLE_POSTGRES
  if (scheme_has("postgres")) return seckill::PostgresStore::open(db, options);
#endif
#ifdef SECKILL_EXAMPLE_MYSQL
  if (scheme_has("mysql") || scheme_has("mariadb")) {
    return seckill::MysqlStore::open(db, options);
  }
#endif
  return absl::InvalidArgumentError(
      "--db takes a SQLite file, a postgres:// URL if built with libpq, or a mysql:// URL if built "
      "with MariaDB Connector/C");
}

}  // namespace example
