#pragma once

// Converts values to and from MYSQL_BIND, the form in which a prepared statement exchanges them.

// Debian, Conan and vcpkg each put MariaDB Connector/C's header in a different place.
#if __has_include(<mariadb/mysql.h>)
#include <mariadb/mysql.h>
#elif __has_include(<mysql.h>)
#include <mysql.h>
#else
#include <mysql/mysql.h>
#endif

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <variant>
#include <vector>

#include "seckill/adapters/sql/detail/columns.hpp"
#include "seckill/adapters/sql/sql_connection.hpp"

namespace seckill::detail::mysql {

inline MYSQL_BIND bind(enum_field_types type, const void* data, std::size_t size) {
  MYSQL_BIND bound{};
  bound.buffer_type = type;
  bound.buffer = const_cast<void*>(data);
  bound.buffer_length = size;
  return bound;
}

// The result points into `value`. Connector/C only reads through that pointer.
inline MYSQL_BIND bind_value(const SqlValue& value) {
  if (const auto* number = std::get_if<std::int64_t>(&value)) {
    return bind(MYSQL_TYPE_LONGLONG, number, sizeof *number);
  }
  if (std::holds_alternative<std::nullptr_t>(value)) return bind(MYSQL_TYPE_NULL, "", 0);
  const std::string_view bytes = sql::bytes_of(value);
  const auto type = std::holds_alternative<SqlBytes>(value) ? MYSQL_TYPE_BLOB : MYSQL_TYPE_STRING;
  return bind(type, bytes.data(), bytes.size());
}

// The parameters of many rows, arranged column by column for MariaDB's bulk execution.
class BulkParameters {
 public:
  BulkParameters(std::span<const sql::Column> columns, std::span<const SqlValue> rows)
      : numbers_(rows.size()), strings_(rows.size()), lengths_(rows.size()), nulls_(rows.size()) {
    const std::size_t width = columns.size();
    const std::size_t count = rows.size() / width;
    for (std::size_t row = 0; row < count; ++row) {
      for (std::size_t column = 0; column < width; ++column) {
        set(column * count + row, rows[row * width + column]);
      }
    }
    for (std::size_t column = 0; column < width; ++column) {
      const std::size_t first = column * count;
      const bool numeric = columns[column].type == sql::Type::integer;
      MYSQL_BIND& bound = binds_.emplace_back(
          numeric ? bind(MYSQL_TYPE_LONGLONG, &numbers_[first], 0)
                  : bind(MYSQL_TYPE_BLOB, static_cast<const void*>(&strings_[first]), 0));
      if (!numeric) bound.length = &lengths_[first];
      bound.u.indicator = &nulls_[first];
    }
  }

  [[nodiscard]] MYSQL_BIND* binds() { return binds_.data(); }

 private:
  void set(std::size_t at, const SqlValue& value) {
    if (const auto* number = std::get_if<std::int64_t>(&value)) {
      numbers_[at] = *number;
    } else if (std::holds_alternative<std::nullptr_t>(value)) {
      nulls_[at] = STMT_INDICATOR_NULL;
    } else {
      const std::string_view bytes = sql::bytes_of(value);
      strings_[at] = bytes.data();
      lengths_[at] = bytes.size();
    }
  }

  std::vector<std::int64_t> numbers_;
  std::vector<const char*> strings_;
  std::vector<unsigned long> lengths_;
  std::vector<char> nulls_;
  std::vector<MYSQL_BIND> binds_;
};

// The buffers for one row of a result. From a prepared statement, a BIGINT arrives as a number.
// Everything else arrives as text. A column that does not exist reads as NULL.
class Row final : public SqlRow {
 public:
  explicit Row(unsigned columns) : cells_(columns) {}

  // Copies a row of a statement that was not prepared.
  void assign(MYSQL_ROW values, const unsigned long* lengths) {
    for (std::size_t i = 0; i < cells_.size(); ++i) {
      cells_[i].null = values[i] ? 0 : 1;
      cells_[i].length = lengths[i];
      if (values[i]) cells_[i].text.assign(values[i], lengths[i]);
    }
  }

  // Makes the statement fetch each of its rows into this object. Returns false if that fails.
  bool receive_from(MYSQL_STMT* statement) {
    // For a number, max_length is its binary size, and not the length of its digits.
    constexpr std::size_t longest_number = 512;
    for (const MYSQL_FIELD* field = mariadb_stmt_fetch_fields(statement); Cell & cell : cells_) {
      cell.numeric = field->type == MYSQL_TYPE_LONGLONG && (field->flags & UNSIGNED_FLAG) == 0;
      if (!cell.numeric) cell.text.resize(std::max<std::size_t>(field->max_length, longest_number));
      binds_.push_back(cell.numeric ? bind(MYSQL_TYPE_LONGLONG, &cell.number, sizeof cell.number)
                                    : bind(MYSQL_TYPE_STRING, cell.text.data(), cell.text.size()));
      binds_.back().length = &cell.length;
      binds_.back().is_null = &cell.null;
      ++field;
    }
    return mysql_stmt_bind_result(statement, binds_.data()) == 0;
  }

  bool is_null(int column) const override { return find(column) == nullptr; }

  std::string_view bytes(int column) const override {
    const Cell* cell = find(column);
    if (!cell) return "";
    if (cell->numeric) return cell->text = std::to_string(cell->number);
    return std::string_view(cell->text).substr(0, cell->length);
  }

  std::int64_t integer(int column) const override {
    if (const Cell* cell = find(column); cell != nullptr && cell->numeric) return cell->number;
    return sql::leading_number(bytes(column));
  }

 private:
  struct Cell {
    mutable std::string text;
    std::int64_t number = 0;
    unsigned long length = 0;
    my_bool null = 0;
    bool numeric = false;
  };

  const Cell* find(int column) const {
    const auto index = static_cast<std::size_t>(column);
    return index < cells_.size() && cells_[index].null == 0 ? &cells_[index] : nullptr;
  }

  std::vector<Cell> cells_;
  std::vector<MYSQL_BIND> binds_;
};

}  // namespace seckill::detail::mysql
