#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "seckill/adapters/mysql/detail/address.hpp"
#include "seckill/adapters/mysql/detail/binding.hpp"
#include "seckill/adapters/mysql/detail/connect.hpp"
#include "seckill/adapters/mysql/detail/dialect.hpp"
#include "seckill/adapters/mysql/detail/errors.hpp"
#include "seckill/adapters/mysql/detail/settings.hpp"
#include "seckill/adapters/sql/detail/session.hpp"
#include "seckill/adapters/sql/detail/statement_cache.hpp"
#include "seckill/adapters/sql/sql_connection.hpp"
#include "seckill/core/detail/handle.hpp"
#include "seckill/core/detail/status.hpp"
#include "seckill/core/detail/url.hpp"

namespace seckill::detail::mysql {

// A Session on MySQL or MariaDB.
class Connection final : public sql::Session {
 public:
  static absl::StatusOr<std::unique_ptr<Connection>> open(std::string_view url,
                                                          std::chrono::milliseconds timeout) {
    const auto address = Address::parse(url);
    SECKILL_TRY(address);
    const auto seconds =
        static_cast<unsigned>(std::chrono::ceil<std::chrono::seconds>(timeout).count());
    return open_first(address->servers, [&](const Endpoint& server) {
      return open_server(*address, server, seconds);
    });
  }

  absl::Status query(std::string_view sql, std::span<const SqlValue> params,
                     OnRow on_row) override {
    if (!usable()) return lost_;
    // MySQL cannot prepare BEGIN or SAVEPOINT, so only a statement with parameters is prepared.
    SECKILL_TRY(params.empty() ? run_once(sql, on_row) : run_prepared(sql, params, on_row));
    if (ends_transaction(sql)) in_galera_transaction_ = false;
    return check_still_in_transaction();
  }

  [[nodiscard]] std::int64_t changed_rows() const override {
    return static_cast<std::int64_t>(mysql_affected_rows(db_.get()));
  }
  [[nodiscard]] bool usable() const override { return lost_.ok(); }

 private:
  using Statement = Handle<MYSQL_STMT, mysql_stmt_close>;
  using Result = Handle<MYSQL_RES, mysql_free_result>;

  Connection(Link db, Endpoint server, bool allow_data_loss)
      : db_(std::move(db)), server_(std::move(server)), allow_data_loss_(allow_data_loss) {}

  static absl::StatusOr<std::unique_ptr<Connection>> open_server(const Address& address,
                                                                 const Endpoint& server,
                                                                 unsigned seconds) {
    auto link = connect(address, server, seconds + 1);
    SECKILL_TRY(link);
    std::unique_ptr<Connection> db(
        new Connection(*std::move(link), server, address.allow_data_loss));
    SECKILL_TRY(db->execute(unlimited_results));
    auto variables = read_variables(*db);
    SECKILL_TRY(variables);
    SECKILL_TRY(db->execute(session_settings(*variables, seconds)));
    db->galera_ = (*variables)["wsrep_on"] == "ON";
    SECKILL_TRY(db->execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"));
    SECKILL_TRY(db->require_writable());
    return db;
  }

  absl::Status check_settings() override {
    auto variables = read_variables(*this);
    SECKILL_TRY(variables);
    SECKILL_TRY(check_limits(*variables));
    if (!allow_data_loss_) SECKILL_TRY(check_durability(*variables));
    return check_engines(*this);
  }

  // Gives the connection up if the server is read-only. Such a server may be a replica with old
  // data, and it would even take an administrator's writes.
  absl::Status require_writable() {
    // Aurora's readers set only the second variable. Some servers spell the values out.
    const auto writable = fetch_integer(
        "SELECT CONCAT(@@global.read_only) IN ('0', 'OFF')"
        " AND CONCAT(@@global.innodb_read_only) IN ('0', 'OFF')");
    SECKILL_TRY(writable);
    if (*writable == 0) {
      lost_ = error(absl::StatusCode::kUnavailable, "MySQL at ", server_.text(), " is read-only");
    }
    return lost_;
  }

  const sql::Dialect& dialect() const override { return mysql::dialect; }

  absl::Status begin(sql::Access access) override {
    if (access == sql::Access::read) {
      // TiDB refuses READ ONLY, and InnoDB is as fast without it.
      SECKILL_TRY(execute("SET TRANSACTION ISOLATION LEVEL REPEATABLE READ"));
    }
    SECKILL_TRY(execute("START TRANSACTION"));
    in_galera_transaction_ = galera_;
    return require_writable();
  }

  // MariaDB can run one prepared statement for a whole array of rows, which stores orders about a
  // quarter faster than long lists of VALUES do. MySQL cannot.
  absl::Status write(const sql::Table& table, sql::Write how, Params rows) override {
    const std::size_t width = table.columns.size();
    if (!usable() || rows.size() == width || !takes_bulk()) return Session::write(table, how, rows);
    // The SQL comment keeps this statement apart, in the cache, from the one for a single row.
    const std::string sql = insertion(table, how, "/* bulk */ VALUES " + marks(width));
    const auto cached = statements_.get(sql, [&] { return prepare(sql); });
    SECKILL_TRY(cached);
    MYSQL_STMT* statement = (*cached)->get();
    BulkParameters parameters(table.columns, rows);
    const auto count = static_cast<unsigned>(rows.size() / width);
    const bool done = mysql_stmt_attr_set(statement, STMT_ATTR_ARRAY_SIZE, &count) == 0 &&
                      mysql_stmt_bind_param(statement, parameters.binds()) == 0 &&
                      mysql_stmt_execute(statement) == 0;
    return done ? check_still_in_transaction() : failure(statement);
  }

  // Galera rolls a transaction back when it conflicts with one from another node, but may still
  // report success for the statement that was running. Each later statement would then commit by
  // itself. Only a flag in the server's reply shows what happened.
  absl::Status check_still_in_transaction() {
    if (in_galera_transaction_ && (db_->server_status & SERVER_STATUS_IN_TRANS) == 0) {
      lost_ = error(absl::StatusCode::kAborted,
                    "MySQL: Galera rolled the transaction back in favour of another node's");
    }
    return lost_;
  }

  // Returns whether a statement of the store's is meant to end its transaction, as DDL also does.
  static bool ends_transaction(std::string_view sql) {
    return sql == "COMMIT" || sql == "ROLLBACK" || sql.starts_with("CREATE ") ||
           sql.starts_with("ALTER ") || sql.starts_with("DROP ");
  }

  bool takes_bulk() const {
    unsigned long abilities = 0;
    mariadb_get_info(db_.get(), MARIADB_CONNECTION_EXTENDED_SERVER_CAPABILITIES, &abilities);
    return (abilities & (MARIADB_CLIENT_STMT_BULK_OPERATIONS >> 32U)) != 0;
  }

  absl::Status run_once(std::string_view sql, OnRow on_row) {
    MYSQL* db = db_.get();
    if (mysql_real_query(db, sql.data(), sql.size()) != 0) return failure(db);
    for (;;) {  // A CALL has several results.
      const Result result(mysql_store_result(db));
      if (!result && mysql_field_count(db) != 0) return failure(db);
      if (result) read_rows(result.get(), on_row);
      if (mysql_more_results(db) == 0) return absl::OkStatus();
      if (mysql_next_result(db) != 0) return failure(db);
    }
  }

  static void read_rows(MYSQL_RES* result, OnRow on_row) {
    Row row(mysql_num_fields(result));
    while (MYSQL_ROW values = mysql_fetch_row(result)) {
      row.assign(values, mysql_fetch_lengths(result));
      on_row(row);
    }
  }

  absl::Status run_prepared(std::string_view sql, std::span<const SqlValue> params, OnRow on_row) {
    const auto cached = statements_.get(sql, [&] { return prepare(sql); });
    SECKILL_TRY(cached);
    MYSQL_STMT* statement = (*cached)->get();
    if (mysql_stmt_param_count(statement) != params.size()) {
      return wrong_parameter_count(sql, params.size());
    }
    std::vector<MYSQL_BIND> binds(params.size());
    std::ranges::transform(params, binds.begin(), bind_value);
    if (mysql_stmt_bind_param(statement, binds.data()) != 0 || mysql_stmt_execute(statement) != 0) {
      return failure(statement);
    }
    for (;;) {
      if (mysql_stmt_field_count(statement) != 0) SECKILL_TRY(read_rows(statement, on_row));
      if (mysql_stmt_more_results(statement) == 0) return absl::OkStatus();
      if (mysql_stmt_next_result(statement) != 0) return failure(statement);
    }
  }

  absl::StatusOr<Statement> prepare(std::string_view sql) {
    Statement statement(mysql_stmt_init(db_.get()));
    if (!statement) return failure(db_.get());
    const my_bool yes = 1;
    if (mysql_stmt_attr_set(statement.get(), STMT_ATTR_UPDATE_MAX_LENGTH, &yes) != 0 ||
        mysql_stmt_prepare(statement.get(), sql.data(), sql.size()) != 0) {
      return failure(statement.get());
    }
    SECKILL_TRY(check_still_in_transaction());
    return statement;
  }

  absl::Status read_rows(MYSQL_STMT* statement, OnRow on_row) {
    if (mysql_stmt_store_result(statement) != 0) return failure(statement);
    Row row(mysql_stmt_field_count(statement));
    if (!row.receive_from(statement)) return failure(statement);
    int code = 0;
    while ((code = mysql_stmt_fetch(statement)) == 0) on_row(row);
    return code == MYSQL_NO_DATA ? absl::OkStatus() : failure(statement);
  }

  absl::Status failure(MYSQL* db) {
    return failure(mysql_errno(db), mysql_sqlstate(db), mysql_error(db));
  }

  absl::Status failure(MYSQL_STMT* statement) {
    return failure(mysql_stmt_errno(statement), mysql_stmt_sqlstate(statement),
                   mysql_stmt_error(statement));
  }

  absl::Status failure(unsigned number, std::string_view state, std::string_view why) {
    const absl::StatusCode code = classify(number, state, why);
    absl::Status status = error(code, "MySQL: ", why, " (", number, ")");
    // A deadlock ends the transaction, and so may a lock's timeout. If a hook ignored the error,
    // its later statements would each commit by themselves, so the connection is given up. The
    // other causes of Unavailable are also best cured by a new connection.
    if (absl::IsAborted(status) || absl::IsUnavailable(status)) lost_ = status;
    return status;
  }

  Link db_;
  Endpoint server_;
  bool allow_data_loss_;
  bool galera_ = false;
  bool in_galera_transaction_ = false;    // From begin() until a statement that ends it.
  StatementCache<Statement> statements_;  // After db_, so that it is closed first.
  absl::Status lost_;                     // Why the connection is no longer usable.
};

}  // namespace seckill::detail::mysql
