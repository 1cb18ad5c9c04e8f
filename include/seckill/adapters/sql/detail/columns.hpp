#pragma once

// Each table is described by one function, which calls `column(name, field)` for each of its
// columns. What that does depends on the `column` that is passed in: a Describer collects the
// schema, a RowWriter collects a statement's parameters, and a RowReader fills the record from a
// row. So the three cannot disagree.

#include <charconv>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>
#include <vector>

#include "seckill/adapters/sql/sql_connection.hpp"
#include "seckill/core/detail/status.hpp"
#include "seckill/core/detail/url_encoded_record.hpp"

namespace seckill::detail::sql {

using Values = std::vector<SqlValue>;

// Returns the text or binary data in a value, which must not be a number or null. The result never
// has a null pointer, which the client libraries would take for NULL.
inline std::string_view bytes_of(const SqlValue& value) {
  const auto* blob = std::get_if<SqlBytes>(&value);
  const std::string_view bytes = blob ? blob->bytes : *std::get_if<std::string_view>(&value);
  return bytes.empty() ? "" : bytes;
}

// Returns the integer that the text starts with, or 0 if there is none or it is too large.
inline std::int64_t leading_number(std::string_view digits) {
  std::int64_t number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return number;
}

// The kinds of column. Dialect::types gives the SQL type of each.
enum class Type : std::uint8_t {
  integer,
  word,     // The name of an enumerator.
  text,     // A list or a struct, as ASCII.
  id,       // Up to max_id_bytes.
  payload,  // Up to max_payload_bytes.
  bytes,
};
inline constexpr std::size_t type_count = static_cast<std::size_t>(Type::bytes) + 1;

template <class T>
concept Time = std::same_as<T, WallTime> || std::same_as<T, Duration>;

// Returns a value as it is stored. An unsigned number keeps its bits, and a time is in nanoseconds.
constexpr std::int64_t integer(std::integral auto number) {
  return static_cast<std::int64_t>(number);
}
template <Time T>
constexpr std::int64_t integer(T time) {
  return (time - T()).count();
}

template <class T>
concept Integer = std::integral<T> || Time<T>;

// What a column needs to know beyond the C++ type of its field.
struct Traits {
  Type of_string = Type::id;  // The kind of column, if the field is a std::string.
  bool sparse = false;        // The field is usually zero or empty, which is then stored as NULL.
};
inline constexpr Traits sparse{.sparse = true};

struct Column {
  std::string_view name;
  Type type;
  bool nullable = false;
};

// Collects the names and types of a table's columns.
class Describer {
 public:
  template <class T>
  void operator()(std::string_view name, const T& /*field*/, Traits traits = {}) {
    Type type = std::same_as<T, std::string> ? traits.of_string : Type::text;
    if (Integer<T>) type = Type::integer;
    if (std::is_enum_v<T>) type = Type::word;
    columns.push_back({name, type, traits.sparse});
  }

  template <Integer T>
  void operator()(std::string_view name, const std::optional<T>& /*field*/) {
    columns.push_back({name, Type::integer, true});
  }

  std::vector<Column> columns;
};

std::vector<Column> describe(const auto& visit) {
  Describer describer;
  visit(describer);
  return std::move(describer.columns);
}

// Returns `text(item)` for each item, joined by commas.
std::string listed(const auto& items, const auto& text) {
  std::string list;
  for (const auto& item : items) (list += list.empty() ? "" : ", ") += text(item);
  return list;
}

inline std::string names(std::span<const Column> columns) {
  return listed(columns, [](const Column& column) { return column.name; });
}

// Collects the parameters for one or more rows. They point into the records, which must stay alive.
class RowWriter {
 public:
  template <class T>
  void operator()(std::string_view /*name*/, const T& field, Traits traits = {}) {
    if (traits.sparse && field == T()) {
      values_.emplace_back(nullptr);
    } else if constexpr (Integer<T>) {
      values_.emplace_back(integer(field));
    } else if constexpr (std::is_enum_v<T>) {
      values_.emplace_back(to_string(field));
    } else if constexpr (std::same_as<T, std::string>) {
      values_.emplace_back(SqlBytes{field});
      bytes_ += field.size();
    } else {
      const std::string_view text = texts_.emplace_back(Text<T>::write(field));
      values_.emplace_back(text);
      bytes_ += text.size();
    }
  }

  template <Integer T>
  void operator()(std::string_view /*name*/, const std::optional<T>& field) {
    values_.push_back(field ? SqlValue(integer(*field)) : nullptr);
  }

  [[nodiscard]] std::span<const SqlValue> values() const noexcept { return values_; }
  // Returns the total size of the strings among the values.
  [[nodiscard]] std::size_t bytes() const noexcept { return bytes_; }

  void clear() {
    values_.clear();
    texts_.clear();
    bytes_ = 0;
  }

 private:
  Values values_;
  std::deque<std::string> texts_;
  std::size_t bytes_ = 0;
};

// Reads a row from left to right, into a record that is still empty.
class RowReader {
 public:
  // Sets `fault` to DataLoss if it meets a value that this release cannot have written.
  RowReader(const SqlRow& row, absl::Status& fault) : row_(row), fault_(fault) {}

  template <class T>
  void operator()(std::string_view name, T& field, Traits /*traits*/ = {}) {
    const int column = next_++;
    if constexpr (std::integral<T>) {
      field = static_cast<T>(row_.integer(column));
    } else if constexpr (Time<T>) {
      field = T(Duration(row_.integer(column)));
    } else if constexpr (std::same_as<T, std::string>) {
      if (const std::string_view bytes = row_.bytes(column); !bytes.empty()) field.append(bytes);
    } else if (!Text<T>::read(row_.bytes(column), field)) {
      fault_ = error(absl::StatusCode::kDataLoss, "a row has no valid value in '", name, "'");
    }
  }

  template <Integer T>
  void operator()(std::string_view name, std::optional<T>& field) {
    if (row_.is_null(next_)) {
      ++next_;
    } else {
      (*this)(name, field.emplace());
    }
  }

 private:
  const SqlRow& row_;
  absl::Status& fault_;
  int next_ = 0;
};

struct Index {
  std::string_view name;
  std::string_view columns;
};

struct Table {
  std::string_view name;
  std::vector<Column> columns;   // The first is the key.
  std::vector<Column> moving{};  // The columns that are rewritten when a row is replaced.
  std::vector<Index> indexes{};
  std::string_view constraints{};
};

}  // namespace seckill::detail::sql
