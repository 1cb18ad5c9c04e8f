#pragma once

#include <sqlite3.h>

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>

#include <absl/status/statusor.h>

#include "seckill/adapters/sql/detail/session.hpp"
#include "seckill/adapters/sql/detail/statement_cache.hpp"
#include "seckill/adapters/sql/sql_connection.hpp"
#include "seckill/adapters/sqlite/detail/dialect.hpp"
#include "seckill/core/detail/handle.hpp"
#include "seckill/core/detail/status.hpp"

namespace seckill::detail::sqlite {

// A Session on a SQLite file.
class Connection final : public sql::Session {
 public:
  static absl::StatusOr<std::unique_ptr<Connection>> open(std::string path,
                                                          std::chrono::milliseconds busy_timeout) {
    // If the program has turned on SQLite's shared cache, a reader would lock out the writer.
    constexpr int flags =
        SQLITE_OPEN_READWRITE | SQLITE_OPEN_CREATE | SQLITE_OPEN_NOMUTEX | SQLITE_OPEN_PRIVATECACHE;
    sqlite3* raw = nullptr;
    const int code = sqlite3_open_v2(path.c_str(), &raw, flags, nullptr);
    std::unique_ptr<Connection> db(new Connection(raw, std::move(path)));
    if (code != SQLITE_OK) return db->failure(code);
    sqlite3_busy_timeout(raw, static_cast<int>(busy_timeout.count()));

    // A build of SQLite can default to keeping its lock, which would shut out our other
    // connections.
    SECKILL_TRY(db->execute("PRAGMA locking_mode = NORMAL"));
    std::string mode;
    const absl::Status switched = db->select("PRAGMA journal_mode = WAL", {},
                                             [&](const SqlRow& row) { mode = row.bytes(0); });
    // If two connections switch to WAL at once, SQLite fails one of them without waiting. The pool
    // tries again after Aborted.
    if (absl::IsUnavailable(switched)) return absl::AbortedError(switched.message());
    SECKILL_TRY(switched);
    if (mode != "wal") {
      return error(absl::StatusCode::kFailedPrecondition, "SQLite database '", db->path_,
                   "' cannot use WAL mode; give a file on a local disk, or use MemoryStore");
    }
    SECKILL_TRY(db->execute("PRAGMA synchronous = FULL"));
    SECKILL_TRY(db->execute("PRAGMA fullfsync = ON"));  // On macOS a plain fsync does not flush.
    SECKILL_TRY(db->execute("PRAGMA foreign_keys = ON"));
    return db;
  }

  absl::Status query(std::string_view sql, std::span<const SqlValue> params,
                     OnRow on_row) override {
    const auto cached = statements_.get(sql, [&] { return prepare(sql); });
    SECKILL_TRY(cached);
    sqlite3_stmt* statement = (*cached)->get();
    if (std::cmp_not_equal(sqlite3_bind_parameter_count(statement), params.size())) {
      return wrong_parameter_count(sql, params.size());
    }
    const Handle<sqlite3_stmt, sqlite3_reset> running(statement);  // `on_row` may throw.
    for (int index = 0; const SqlValue& param : params) {
      if (const int code = bind(statement, ++index, param); code != SQLITE_OK) return failure(code);
    }
    int code = SQLITE_OK;
    while ((code = sqlite3_step(statement)) == SQLITE_ROW) on_row(Row(statement));
    return code == SQLITE_DONE ? absl::OkStatus() : failure(code);
  }

  [[nodiscard]] std::int64_t changed_rows() const override { return sqlite3_changes(db_.get()); }
  [[nodiscard]] bool usable() const override { return true; }

 private:
  using Statement = Handle<sqlite3_stmt, sqlite3_finalize>;

  const sql::Dialect& dialect() const override { return sqlite::dialect; }

  absl::Status check_settings() override {
    if (sqlite3_threadsafe() != 0) return absl::OkStatus();
    return error(absl::StatusCode::kFailedPrecondition,
                 "this SQLite was built without thread safety. Build it with SQLITE_THREADSAFE set "
                 "to 1 or 2");
  }

  absl::Status begin(sql::Access access) override {
    if (access == sql::Access::read) return execute("BEGIN");
    if (!std::exchange(writes_, true)) {
      // The cache holds the pages that a large batch changes. Most batches change the same pages of
      // the buyers' index, and a long log copies them to the database once for several batches.
      SECKILL_TRY(execute("PRAGMA cache_size = -131072"));
      SECKILL_TRY(execute("PRAGMA wal_autocheckpoint = 32768"));
    }
    return execute("BEGIN IMMEDIATE");
  }

  bool rolled_back() const override { return sqlite3_get_autocommit(db_.get()) != 0; }

  absl::Status check_deferred() const override {
    int violated = 0;
    int most = 0;
    sqlite3_db_status(db_.get(), SQLITE_DBSTATUS_DEFERRED_FKS, &violated, &most, 0);
    if (violated == 0) return absl::OkStatus();
    return error(absl::StatusCode::kFailedPrecondition, "SQLite database '", path_,
                 "': a deferred FOREIGN KEY constraint failed");
  }

  static int bind(sqlite3_stmt* statement, int index, const SqlValue& value) {
    if (std::holds_alternative<std::nullptr_t>(value)) return sqlite3_bind_null(statement, index);
    if (const auto* number = std::get_if<std::int64_t>(&value)) {
      return sqlite3_bind_int64(statement, index, *number);
    }
    const std::string_view bytes = sql::bytes_of(value);
    return std::holds_alternative<SqlBytes>(value)
               ? sqlite3_bind_blob64(statement, index, bytes.data(), bytes.size(), nullptr)
               : sqlite3_bind_text64(statement, index, bytes.data(), bytes.size(), nullptr,
                                     SQLITE_UTF8);
  }

  class Row final : public SqlRow {
   public:
    explicit Row(sqlite3_stmt* statement) : statement_(statement) {}

    bool is_null(int column) const override {
      return sqlite3_column_type(statement_, column) == SQLITE_NULL;
    }
    std::int64_t integer(int column) const override {
      return sqlite3_column_int64(statement_, column);
    }
    std::string_view bytes(int column) const override {
      sqlite3_value* value = sqlite3_column_value(statement_, column);
      const int type = sqlite3_value_type(value);
      if (type == SQLITE_NULL) return {};
      // Reading text as a blob would give UTF-16 in a database of that encoding.
      const void* data =
          type == SQLITE_BLOB ? sqlite3_value_blob(value) : sqlite3_value_text(value);
      return {static_cast<const char*>(data), static_cast<std::size_t>(sqlite3_value_bytes(value))};
    }

   private:
    sqlite3_stmt* statement_;
  };

  Connection(sqlite3* db, std::string path) : db_(db), path_(std::move(path)) {}

  absl::StatusOr<Statement> prepare(std::string_view sql) {
    std::string_view rest = sql;
    auto first = prepare_next(rest);
    if (!first.ok() || rest.empty()) return first;
    // Only blanks and comments may follow, and for those SQLite returns a null statement.
    if (const auto second = prepare_next(rest); second.ok() && !*second) return first;
    return error(absl::StatusCode::kInternal, "a call runs only one statement, not: ", sql);
  }

  // Prepares the first statement in `sql`, and removes it from `sql`.
  absl::StatusOr<Statement> prepare_next(std::string_view& sql) {
    sqlite3_stmt* raw = nullptr;
    const char* tail = nullptr;
    const int code = sqlite3_prepare_v3(db_.get(), sql.data(), static_cast<int>(sql.size()),
                                        SQLITE_PREPARE_PERSISTENT, &raw, &tail);
    if (code != SQLITE_OK) return failure(code);
    sql.remove_prefix(static_cast<std::size_t>(tail - sql.data()));
    return Statement(raw);
  }

  absl::Status failure(int code) const {
    return error(classify(code), "SQLite database '", path_, "': ", sqlite3_errmsg(db_.get()));
  }

  static absl::StatusCode classify(int code) {
    switch (code) {
      case SQLITE_BUSY:
      case SQLITE_LOCKED:
      case SQLITE_IOERR:
      case SQLITE_CANTOPEN:  // For example, the process has run out of file descriptors.
      case SQLITE_PROTOCOL:
        return absl::StatusCode::kUnavailable;
      case SQLITE_FULL:
      case SQLITE_NOMEM:
        return absl::StatusCode::kResourceExhausted;
      case SQLITE_CONSTRAINT:
      case SQLITE_MISMATCH:
      case SQLITE_TOOBIG:
        return absl::StatusCode::kFailedPrecondition;
      case SQLITE_NOTADB:
      case SQLITE_CORRUPT:
        return absl::StatusCode::kDataLoss;
      case SQLITE_READONLY:
      case SQLITE_PERM:
        return absl::StatusCode::kPermissionDenied;
      default:
        return absl::StatusCode::kInternal;
    }
  }

  Handle<sqlite3, sqlite3_close> db_;
  StatementCache<Statement> statements_;  // After db_, so that it is finalised first.
  std::string path_;
  bool writes_ = false;  // Whether it has been set up for writing.
};

}  // namespace seckill::detail::sqlite
