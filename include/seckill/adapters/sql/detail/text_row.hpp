#pragma once

#include <charconv>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include "seckill/adapters/sql/sql_connection.hpp"

namespace seckill::detail {

// Returns the integer that the text starts with, or 0 if there is none or it is too large.
inline std::int64_t leading_number(std::string_view digits) {
  std::int64_t number = 0;
  std::from_chars(digits.data(), digits.data() + digits.size(), number);
  return number;
}

// A row whose numbers arrive as digits. A column that does not exist reads as NULL, as in SQLite.
class SqlTextRow final : public SqlRow {
 public:
  using Cell = std::optional<std::string_view>;

  void clear() { cells_.clear(); }
  void add(Cell cell) { cells_.push_back(cell); }

  bool is_null(int column) const override { return !cell(column); }
  std::string_view bytes(int column) const override { return cell(column).value_or(""); }
  std::int64_t integer(int column) const override { return leading_number(bytes(column)); }

 private:
  Cell cell(int column) const {
    const auto index = static_cast<std::size_t>(column);
    return index < cells_.size() ? cells_[index] : std::nullopt;
  }

  std::vector<Cell> cells_;
};

}  // namespace seckill::detail
