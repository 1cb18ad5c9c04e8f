#pragma once

// What the adapters for SQLite, PostgreSQL and MySQL share. This folder's public headers hold
// SqlConnection and the options. The files in detail/ fit together like this:
//
//   open.hpp               Makes a store or a stock backend from an adapter's connect function.
//   session.hpp            The interface that each adapter implements. dialect.hpp lists where
//                          their SQL differs, and pool.hpp lends sessions to threads.
//   sql_store.hpp          The OrderStore. It loads rows with reading.hpp, saves them with
//                          writing.hpp, and runs the user's hook with hook.hpp.
//   tables.hpp             Describes every table once, in the terms of columns.hpp.
//   migration.hpp          Creates the tables with schema.hpp, or upgrades older ones with
//                          version1.hpp and version2.hpp.
//   sql_stock_backend.hpp  The StockBackend. It runs a shop's own statements, which
//                          shop_statement.hpp parses, in the order that shop_tables.hpp gives.
//   tokens.hpp             Splits SQL into tokens, so that placeholders can be found.

#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <span>
#include <string_view>
#include <variant>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include "seckill/core/detail/status.hpp"

namespace seckill {

// Marks a parameter as binary (BLOB, bytea, VARBINARY). A plain string is sent as text.
struct SqlBytes {
  std::string_view bytes;

  bool operator==(const SqlBytes&) const = default;
};

// A statement's parameter. It is sent apart from the SQL text, so it needs no escaping.
using SqlValue = std::variant<std::nullptr_t, std::int64_t, std::string_view, SqlBytes>;

// One row of a result. The row and its bytes are valid only during the callback that receives it.
// Columns count from 0.
class SqlRow {
 public:
  // Returns whether the value is NULL, or the row has no such column.
  [[nodiscard]] virtual bool is_null(int column) const = 0;
  // Returns the value as an integer, or 0 for NULL.
  [[nodiscard]] virtual std::int64_t integer(int column) const = 0;
  // Returns the value as text or binary data, or an empty view for NULL.
  [[nodiscard]] virtual std::string_view bytes(int column) const = 0;

 protected:
  ~SqlRow() = default;
};

// A connection to a database, such as the one that a hook is given. Only one thread may use a
// connection at a time. Every call that runs a statement blocks, and can fail with these codes:
//
//   Aborted             The transaction met a deadlock, and running it again may help.
//   Unavailable         The database is down, locked or too slow.
//   FailedPrecondition  A constraint, a trigger or a column's type refused the data.
//   PermissionDenied    The database's user lacks a right.
//   ResourceExhausted   The database is out of disk space or memory.
//   DataLoss            A SQLite file is corrupt.
//   Internal            The statement is wrong, and could never run.
//
// Of these, only FailedPrecondition rejects an order when a hook returns it.
class SqlConnection {
 public:
  using OnRow = absl::FunctionRef<void(const SqlRow&)>;

  virtual ~SqlConnection() = default;

  // Runs one statement, in which each `?` stands for the next of `params`, and calls `on_row` for
  // each row of its result. `on_row` may run further statements on this connection.
  virtual absl::Status query(std::string_view sql, std::span<const SqlValue> params,
                             OnRow on_row) = 0;

  // Returns how many rows the last statement changed, if that was an INSERT, UPDATE or DELETE. A
  // row that an UPDATE matched counts even if its values stayed the same.
  [[nodiscard]] virtual std::int64_t changed_rows() const = 0;

  // Returns false once the connection is closed, after which every statement fails.
  [[nodiscard]] virtual bool usable() const = 0;

  // Does what query() does, with the parameters in braces.
  absl::Status select(std::string_view sql, std::initializer_list<SqlValue> params, OnRow on_row) {
    return query(sql, params, on_row);
  }

  // Runs one statement, and discards any rows that it returns.
  absl::Status execute(std::string_view sql, std::initializer_list<SqlValue> params = {}) {
    return query(sql, params, [](const SqlRow&) {});
  }

 protected:
  static absl::Status wrong_parameter_count(std::string_view sql, std::size_t given) {
    return detail::error(absl::StatusCode::kInternal, given,
                         " parameters do not match the placeholders in: ", sql);
  }
};

}  // namespace seckill
