#pragma once

#include <libpq-fe.h>

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <variant>
#include <vector>

#include <absl/status/statusor.h>

#include "seckill/adapters/postgres/detail/address.hpp"
#include "seckill/adapters/postgres/detail/binary.hpp"
#include "seckill/adapters/postgres/detail/dialect.hpp"
#include "seckill/adapters/postgres/detail/link.hpp"
#include "seckill/adapters/postgres/detail/settings.hpp"
#include "seckill/adapters/sql/detail/session.hpp"
#include "seckill/adapters/sql/detail/statement_cache.hpp"
#include "seckill/adapters/sql/detail/tokens.hpp"
#include "seckill/adapters/sql/sql_connection.hpp"
#include "seckill/core/detail/status.hpp"
#include "seckill/core/detail/url.hpp"

namespace seckill::detail::postgres {

// Replaces each `?` with $1, $2 and so on, except in quotations and comments. `??` becomes a plain
// question mark, for the JSON operators.
inline std::string number_placeholders(std::string_view sql) {
  std::string numbered;
  for (int count = 0; !sql.empty();) {
    const std::string_view token = sql.substr(0, sql::token_length(sql));
    if (token == "?") {
      numbered += concat(" $", ++count, " ");
    } else {
      numbered += token == "??" ? "?" : token;
    }
    sql.remove_prefix(token.size());
  }
  return numbered;
}

// A Session on PostgreSQL. A user's statements exchange values as text, so that they work with any
// column type. The store's own statements use binary formats, which are faster.
class Connection final : public sql::Session {
 public:
  static absl::StatusOr<std::unique_ptr<Connection>> open(std::string_view url,
                                                          std::chrono::milliseconds timeout) {
    const auto address = read_address(url);
    SECKILL_TRY(address);
    auto link = open_first(address->servers, [&](const auto& server) -> absl::StatusOr<Link> {
      auto opened = Link::open(server, timeout + std::chrono::seconds(1));
      SECKILL_TRY(opened);
      SECKILL_TRY(opened->require_writable(std::string(ask_read_only)));
      return opened;
    });
    SECKILL_TRY(link);
    return std::unique_ptr<Connection>(
        new Connection(*std::move(link), timeout, address->allow_data_loss));
  }

  absl::Status query(std::string_view sql, std::span<const SqlValue> params,
                     OnRow on_row) override {
    const auto result =
        params.empty() ? link_.execute(number_placeholders(sql)) : run_bound(sql, params);
    SECKILL_TRY(result);
    changed_rows_ = sql::leading_number(PQcmdTuples(result->get()));
    // After a failed statement, COMMIT rolls back and reports no error.
    if (sql == "COMMIT" && std::string_view(PQcmdStatus(result->get())) == "ROLLBACK") {
      return Link::failure(absl::StatusCode::kInternal,
                           "the transaction was rolled back, since a statement in it had failed");
    }
    return read_rows(result->get(), on_row);
  }

  [[nodiscard]] std::int64_t changed_rows() const override { return changed_rows_; }
  [[nodiscard]] bool usable() const override { return link_.usable(); }

 private:
  struct Statement {
    std::string text;
    std::vector<Oid> types{};  // The types that the server expects for the parameters.
  };

  static constexpr std::string_view ask_read_only = "SHOW transaction_read_only";

  Connection(Link link, std::chrono::milliseconds timeout, bool allow_data_loss)
      : link_(std::move(link)),
        settings_(transaction_settings(timeout)),
        allow_data_loss_(allow_data_loss) {}

  const sql::Dialect& dialect() const override { return postgres::dialect; }

  absl::Status check_settings() override {
    if (!allow_data_loss_) SECKILL_TRY(check_durability(*this));
    return check_row_security(*this);
  }

  // The settings and the check that the server is writable go in the same round trip as BEGIN.
  absl::Status begin(sql::Access access) override {
    const std::string start = access == sql::Access::write
                                  ? concat("BEGIN ISOLATION LEVEL READ COMMITTED; ", write_settings)
                                  : "BEGIN ISOLATION LEVEL REPEATABLE READ";
    return link_.require_writable(concat(start, "; ", settings_, "; ", ask_read_only));
  }

  absl::Status fetch(std::string_view sql, Params params, OnRow on_row) override {
    Parameters parameters;
    for (const SqlValue& value : params) parameters.add(value);
    return run_binary(sql, parameters, on_row);
  }

  // Sends the keys as one array. The subquery hides them from the planner, which would otherwise
  // spend time on an estimate for each key.
  absl::Status fetch_any(std::string_view select, std::span<const std::int64_t> keys,
                         OnRow on_row) override {
    if (keys.empty()) return absl::OkStatus();
    Parameters parameters;
    parameters.add_array(bigint_type, sql::Values(keys.begin(), keys.end()), 1);
    return run_binary(concat(select, " = ANY ((SELECT ?::bigint[])::bigint[])"), parameters,
                      on_row);
  }

  absl::Status write(const sql::Table& table, sql::Write how, Params rows) override {
    const bool updates = how == sql::Write::replace;
    const std::size_t width = table.columns.size();
    Parameters parameters;
    std::string select;
    for (std::size_t at = 0; at < width; ++at) {
      const sql::Column& column = table.columns[at];
      const bool moves = std::ranges::count(table.moving, column.name, &sql::Column::name) > 0;
      if (updates && at > 0 && !moves) continue;
      select +=
          concat(at == 0 ? "SELECT " : ", ",
                 add_column(parameters, column, rows.subspan(at), width), " AS ", column.name);
    }
    const auto assignment = [](const sql::Column& column) {
      return concat(column.name, " = n.", column.name);
    };
    return run_binary(
        updates ? concat("UPDATE ", table.name, " t SET ", sql::listed(table.moving, assignment),
                         " FROM (", select, ") n WHERE t.id = n.id")
                : insertion(table, how, select),
        parameters, [](const SqlRow&) {});
  }

  // Adds one column of a batch, which is every `width`th of `values`, and returns the SQL that
  // selects it. Most columns have the same value in every row. Such a column is sent as one value
  // and not as an array, which makes a batch as fast as COPY would.
  std::string add_column(Parameters& parameters, const sql::Column& column, Params values,
                         std::size_t width) const {
    const std::string_view type = dialect().types[static_cast<std::size_t>(column.type)];
    for (std::size_t at = width; at < values.size(); at += width) {
      if (values[at] == values[0]) continue;
      parameters.add_array(type_of(column.type), values, width);
      return concat("unnest(?::", type, "[])");
    }
    parameters.add(values[0]);
    return concat("?::", type);
  }

  absl::Status run_binary(std::string_view sql, const Parameters& parameters, OnRow on_row) {
    const auto result = link_.execute(number_placeholders(sql), parameters, binary_format);
    return result.ok() ? read_rows(result->get(), on_row) : result.status();
  }

  absl::StatusOr<Result> run_bound(std::string_view sql, std::span<const SqlValue> params) {
    const auto cached = statements_.get(sql, [&] { return describe(sql); });
    SECKILL_TRY(cached);
    const Statement& statement = **cached;
    const std::size_t count = params.size();
    if (statement.types.size() != count) return wrong_parameter_count(sql, count);

    // A bytea travels as it is. All else travels as text, which the server checks and converts.
    Parameters parameters;
    for (std::size_t i = 0; i < count; ++i) {
      if (std::holds_alternative<std::nullptr_t>(params[i])) {
        parameters.add(nullptr);
        continue;
      }
      const auto* number = std::get_if<std::int64_t>(&params[i]);
      std::string text = number ? std::to_string(*number) : std::string(sql::bytes_of(params[i]));
      const bool binary = statement.types[i] == bytea_type;
      if (!binary && text.find('\0') != std::string::npos) {
        return Link::failure(absl::StatusCode::kFailedPrecondition, "only a bytea can hold a NUL");
      }
      parameters.add(std::move(text), inferred_type, binary ? binary_format : text_format);
    }
    return link_.execute(statement.text, parameters);
  }

  // Asks the server for the types of a statement's parameters.
  absl::StatusOr<Statement> describe(std::string_view sql) {
    Statement statement{number_placeholders(sql)};
    // Only a transaction makes a pooler send both requests to one server.
    const bool alone = link_.idle();
    if (alone) SECKILL_TRY(link_.execute("BEGIN"));
    auto described = link_.request(PQsendPrepare, "", statement.text.c_str(), 0, nullptr);
    if (described.ok()) described = link_.request(PQsendDescribePrepared, "");
    if (alone) link_.execute("ROLLBACK").IgnoreError();
    SECKILL_TRY(described);
    for (int i = 0; i < PQnparams(described->get()); ++i) {
      statement.types.push_back(PQparamtype(described->get(), i));
    }
    return statement;
  }

  static absl::Status read_rows(const PGresult* result, OnRow on_row) {
    for (int index = 0, rows = PQntuples(result); index < rows; ++index) {
      const Row row(result, index);
      on_row(row);
      if (row.ran_out_of_memory()) {
        return Link::failure(absl::StatusCode::kResourceExhausted, "out of memory");
      }
    }
    return absl::OkStatus();
  }

  Link link_;
  std::string settings_;
  bool allow_data_loss_;
  std::int64_t changed_rows_ = 0;
  StatementCache<Statement> statements_;
};

}  // namespace seckill::detail::postgres
