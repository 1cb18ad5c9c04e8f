#pragma once

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>

#include "seckill/adapters/sql/detail/columns.hpp"
#include "seckill/adapters/sql/detail/dialect.hpp"
#include "seckill/adapters/sql/sql_connection.hpp"
#include "seckill/core/detail/status.hpp"

namespace seckill::detail::sql {

enum class Access : std::uint8_t {
  read,   // Every statement sees the same snapshot, and takes no lock.
  write,  // Each statement sees all that was committed before it began.
};

enum class Write : std::uint8_t {
  insert,
  insert_or_replace,
  replace,  // Every row exists. An adapter may treat this like `insert_or_replace`.
};

// A connection, with the calls that the store needs beyond those of a hook. The default versions
// use plain SQL, and an adapter overrides those for which its database has a faster way.
class Session : public SqlConnection {
 public:
  using Params = std::span<const SqlValue>;

  [[nodiscard]] virtual const Dialect& dialect() const = 0;

  // Starts a transaction. If the server is a standby or read-only, this returns Unavailable and
  // closes the connection, since a replica's old data would look like a restored backup.
  virtual absl::Status begin(Access access) = 0;

  // Returns FailedPrecondition, with advice, if the server has a setting that could lose an order
  // or stop a sale. It is called only at opening, so that it never stops a sale that is running.
  virtual absl::Status check_settings() { return absl::OkStatus(); }

  // Returns whether the statement that has just failed also ended the whole transaction.
  [[nodiscard]] virtual bool rolled_back() const { return false; }

  // Returns FailedPrecondition if a deferred constraint is already known to forbid the commit.
  [[nodiscard]] virtual absl::Status check_deferred() const { return absl::OkStatus(); }

  // Does what query() does, for the store's own statements. An adapter may skip conversions here:
  // each parameter has the type of its column, and each result is read as the type that it has.
  virtual absl::Status fetch(std::string_view sql, Params params, OnRow on_row) {
    return query(sql, params, on_row);
  }

  // Runs `select`, which ends with a column's name, for the rows in which that column equals one of
  // `keys`. The keys must be sorted and distinct. Here and in write(), each list has a length that
  // is a power of two, so that a connection prepares only a few statements.
  virtual absl::Status fetch_any(std::string_view select, std::span<const std::int64_t> keys,
                                 OnRow on_row) {
    Values values;
    while (!keys.empty()) {
      const auto part = keys.first(std::min(keys.size(), dialect().keys_per_select));
      values.assign(part.begin(), part.end());
      values.resize(std::bit_ceil(part.size()), part.back());
      SECKILL_TRY(fetch(concat(select, " IN ", marks(values.size())), values, on_row));
      keys = keys.subspan(part.size());
    }
    return absl::OkStatus();
  }

  // Writes rows to `table`. `rows` holds all the values of the first row, then all those of the
  // second, and so on. No two rows may have the same key.
  virtual absl::Status write(const Table& table, Write how, Params rows) {
    const std::size_t width = table.columns.size();
    while (!rows.empty()) {
      const std::size_t size =
          std::bit_floor(std::min(rows.size() / width, dialect().rows_per_insert));
      const std::string values = concat("VALUES ", repeated(marks(width), size));
      SECKILL_TRY(run(insertion(table, how, values), rows.first(size * width)));
      rows = rows.subspan(size * width);
    }
    return absl::OkStatus();
  }

  // Calls fetch(), and discards the rows.
  absl::Status run(std::string_view sql, Params params = {}) {
    return fetch(sql, params, [](const SqlRow&) {});
  }

  // Calls fetch(), and returns the integer in the first column, or 0 if there is no row.
  absl::StatusOr<std::int64_t> fetch_integer(std::string_view sql, const Values& params = {}) {
    std::int64_t number = 0;
    SECKILL_TRY(fetch(sql, params, [&](const SqlRow& row) { number = row.integer(0); }));
    return number;
  }

  absl::StatusOr<bool> has_table(std::string_view name) {
    return fetch_integer(dialect().count_tables, {name});
  }

  // Runs `work` in a transaction, which commits if `work` succeeds and is rolled back if not.
  absl::Status transaction(Access access, absl::FunctionRef<absl::Status()> work) {
    absl::Status status = begin(access);
    if (status.ok()) status = work();
    if (status.ok()) status = execute("COMMIT");
    // ROLLBACK fails only if no transaction is open, so its error does not matter.
    if (!status.ok() && usable()) execute("ROLLBACK").IgnoreError();
    return status;
  }

  // Returns `count` placeholders in brackets, such as "(?,?,?)".
  static std::string marks(std::size_t count) { return concat("(", repeated("?", count), ")"); }

 protected:
  // Returns an INSERT statement whose rows come from `source`, a VALUES or SELECT clause.
  std::string insertion(const Table& table, Write how, std::string_view source) const {
    const Dialect& words = dialect();
    std::string sql = concat(words.insert, table.name, " ", source);
    if (how == Write::insert) return sql;
    return concat(sql, words.replace_row, listed(table.moving, [&](const Column& column) {
                    return concat(column.name, " = ", words.new_value[0], column.name,
                                  words.new_value[1]);
                  }));
  }

  static std::string repeated(std::string_view item, std::size_t times) {
    std::string list(item);
    for (std::size_t i = 1; i < times; ++i) (list += ',') += item;
    return list;
  }
};

// Calls `fetch(on_row)`, and calls `read` with a RowReader for each row. Returns the error of
// `fetch`, or DataLoss if a row holds an invalid value.
absl::Status read_each(const auto& fetch, const auto& read) {
  absl::Status fault;
  SECKILL_TRY(fetch([&](const SqlRow& row) {
    RowReader column(row, fault);
    read(column);
  }));
  return fault;
}

absl::Status read_each(Session& db, std::string_view sql, const Values& params, const auto& read) {
  return read_each([&](Session::OnRow on_row) { return db.fetch(sql, params, on_row); }, read);
}

}  // namespace seckill::detail::sql
