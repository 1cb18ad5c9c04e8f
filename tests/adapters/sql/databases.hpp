#pragma once

// The SQL databases under test. Each server starts on first use, and serves the whole run.

#include <chrono>
#include <memory>
#include <string>
#include <string_view>

#include "seckill/adapters/mysql/detail/dialect.hpp"
#include "seckill/adapters/postgres/detail/dialect.hpp"
#include "seckill/adapters/sql/detail/open.hpp"
#include "seckill/adapters/sqlite/detail/dialect.hpp"
#include "seckill/mysql.hpp"
#include "seckill/postgres.hpp"
#include "seckill/sqlite.hpp"
#include "support/catch.hpp"
#include "support/shop.hpp"
#include "support/sql_servers.hpp"

namespace seckill::test {

using Dialled = absl::StatusOr<std::unique_ptr<detail::sql::Session>>;

// Every connection of ours is a Session, which also has the calls that the store needs.
inline Dialled as_session(absl::StatusOr<std::unique_ptr<SqlConnection>> opened) {
  SECKILL_TRY(opened);
  return std::unique_ptr<detail::sql::Session>(
      static_cast<detail::sql::Session*>(opened->release()));
}

struct Database {
  std::string name;
  SqlServer* server;  // Null for SQLite.
  absl::StatusOr<std::shared_ptr<OrderStore>> (*open)(std::string_view, const SqlOptions&);
  Dialled (*dial)(std::string_view, std::chrono::milliseconds);
  const detail::sql::Dialect* dialect;

  bool is_postgres() const { return name == "postgres"; }

  std::string url(const SqlServer::Login& login = {}) const {
    static const TempDir dir;
    return server ? server->url(login) : (dir / login.database).string();
  }

  std::unique_ptr<detail::sql::Session> connect(const SqlServer::Login& login = {}) const {
    return must(dial(url(login), 60s));
  }

  // A database with no tables.
  SqlServer::Login create(const std::string& database) const {
    if (server) must(connect()->execute("CREATE DATABASE " + database));
    return {.database = database};
  }

  Backend backend(const SqlOptions& options = {}, const SqlServer::Login& login = {}) const {
    return {name, [=, *this](const TempDir&) { return must(open(url(login), options)); }};
  }
};

inline Database postgres() {
  static PostgresServer server;
  return {"postgres", &server, PostgresStore::open,
          [](std::string_view url, auto timeout) -> Dialled {
            return as_session(PostgresConnection::open(url, timeout));
          },
          &detail::postgres::dialect};
}

inline Database mysql() {
  static MysqlServer server;
  return {"mysql", &server, MysqlStore::open,
          [](std::string_view url, auto timeout) -> Dialled {
            return as_session(MysqlConnection::open(url, timeout));
          },
          &detail::mysql::dialect};
}

inline Database sqlite() {
  return {
      "sqlite", nullptr,
      [](std::string_view path, const auto& options) { return SqliteStore::open(path, options); },
      [](std::string_view path, auto timeout) -> Dialled {
        return as_session(SqliteConnection::open(std::string(path), timeout));
      },
      &detail::sqlite::dialect};
}

// The first column of the last row.
inline std::string text_of(SqlConnection& db, std::string_view sql,
                           std::initializer_list<SqlValue> params = {}) {
  std::string text;
  must(db.select(sql, params, [&](const SqlRow& row) { text = row.bytes(0); }));
  return text;
}

}  // namespace seckill::test

// Each runs the rest of the test once per Database, which it calls `database`.
#define SECKILL_ON(...)                                    \
  const test::Database database = GENERATE(__VA_ARGS__)(); \
  CAPTURE(database.name)
#define SECKILL_ON_EVERY_SERVER() SECKILL_ON(&test::postgres, &test::mysql)
#define SECKILL_ON_EVERY_DATABASE() SECKILL_ON(&test::postgres, &test::mysql, &test::sqlite)
