#pragma once

// Parses one statement of SqlStockOptions. Each :name becomes a parameter. For a batch, the
// statement is "widened": its row of VALUES, or the items of its IN lists, are repeated for each
// purchase.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/strings/ascii.h>

#include "seckill/adapters/sql/detail/tokens.hpp"
#include "seckill/adapters/sql/sql_connection.hpp"
#include "seckill/core/detail/options.hpp"
#include "seckill/core/detail/status.hpp"
#include "seckill/order/purchase.hpp"

namespace seckill::detail::sql {

// A token that is neither a blank nor a comment.
struct Token {
  std::string_view before;  // The blanks and comments in front of it.
  std::string_view text;

  bool is(std::string_view lower_case) const {
    return std::ranges::equal(text, lower_case, {}, [](char letter) {
      return absl::ascii_tolower(static_cast<unsigned char>(letter));
    });
  }
  bool is_name() const { return text.size() > 1 && text[0] == ':' && text[1] != ':'; }
};

// Returns the tokens of `sql`. It drops any comments and semicolons at the end, so that a clause
// such as FOR UPDATE can be appended.
inline std::vector<Token> split_into_tokens(std::string_view sql) {
  std::vector<Token> tokens;
  for (std::size_t at = 0, last = 0; at < sql.size();) {
    const std::string_view text = sql.substr(at, token_length(sql.substr(at)));
    const std::string_view before = sql.substr(last, at - last);
    at += text.size();
    const bool blank = absl::ascii_isspace(static_cast<unsigned char>(text[0]));
    if (blank || text.starts_with("--") || text.starts_with("/*")) continue;
    tokens.push_back({before, text});
    last = at;
  }
  while (!tokens.empty() && tokens.back().is(";")) tokens.pop_back();
  return tokens;
}

// One parsed statement, which gives the text and the parameters for any number of purchases.
class ShopStatement {
 public:
  // The fields of a purchase that a statement can use, in the order of `names`.
  enum class Field : std::uint8_t { item, buyer, key, quantity, payload };

  // Which part of the statement is repeated for each purchase of a batch.
  enum class Repeat : std::uint8_t { nothing, in_lists, values_row };

  // Parses `sql`, which must use the `required` fields, and may use the `optional` ones and :item.
  // If it does not, or is empty, this returns InvalidArgument with the name of the `option`.
  static absl::StatusOr<ShopStatement> parse(const char* option, std::string_view sql,
                                             std::initializer_list<Field> required = {},
                                             std::initializer_list<Field> optional = {},
                                             Repeat repeat = Repeat::nothing) {
    const std::vector<Token> tokens = split_into_tokens(sql);
    if (tokens.empty()) return invalid_option(option, "must be a SQL statement");
    for (const Token& token : tokens) {
      const auto named = [&](Field field) { return token.is(name_of(field)); };
      if (token.is_name() && !named(Field::item) && std::ranges::none_of(required, named) &&
          std::ranges::none_of(optional, named)) {
        return invalid_option(option, concat("cannot use ", token.text));
      }
    }
    ShopStatement statement;
    std::size_t next = 0;
    for (const Range& range : find_repeated(tokens, repeat)) {
      statement.add_part(tokens, {next, range.first}, /*repeated=*/false);
      statement.add_part(tokens, range, /*repeated=*/true);
      next = range.end;
    }
    statement.add_part(tokens, {next, tokens.size()}, /*repeated=*/false);
    for (const Field field : required) {
      if (!statement.uses(field)) {
        return invalid_option(option, concat("must use ", name_of(field)));
      }
    }
    return statement;
  }

  // Returns the most purchases that the statement can take at once.
  std::size_t width() const { return parts_.size() > 1 ? max_width : 1; }

  bool uses(Field field) const {
    return std::ranges::any_of(
        parts_, [&](const Part& part) { return std::ranges::count(part.fields, field) > 0; });
  }

  // Returns the SQL for this many purchases, from 1 to width(). The callers use only powers of two,
  // so that a connection prepares only a few statements.
  std::string text(std::size_t purchases = 1) const {
    std::string sql;
    for (const Part& part : parts_) {
      sql += part.text;
      for (std::size_t i = 1; part.repeated && i < purchases; ++i) (sql += ',') += part.text;
    }
    return sql;
  }

  // Returns one value for each `?` in text(purchases.size()).
  std::vector<SqlValue> parameters(std::span<const Purchase> purchases) const {
    std::vector<SqlValue> values;
    for (const Part& part : parts_) {
      for (const Purchase& one : part.repeated ? purchases : purchases.first(1)) {
        const std::array<SqlValue, names.size()> all{one.lines[0].item, one.buyer, one.key,
                                                     one.quantity, one.payload};
        for (const Field field : part.fields)
          values.push_back(all[static_cast<std::size_t>(field)]);
      }
    }
    return values;
  }

 private:
  static constexpr std::size_t max_width = 256;
  static constexpr std::array<std::string_view, 5> names{":item", ":buyer", ":key", ":quantity",
                                                         ":payload"};

  struct Range {  // Positions in a list of tokens.
    std::size_t first, end;
  };
  struct Part {
    bool repeated = false;        // Whether the part appears once for each purchase.
    std::string text{};           // It has `?` in place of each :name.
    std::vector<Field> fields{};  // The field that each `?` stands for.
  };

  static std::string_view name_of(Field field) { return names[static_cast<std::size_t>(field)]; }

  // Returns the part of the statement that starts at tokens[at], if it is of the kind to repeat.
  static std::optional<Range> repeated_at(std::span<const Token> tokens, std::size_t at,
                                          Repeat repeat) {
    if (repeat == Repeat::in_lists && tokens[at].is_name() && at >= 3 && at + 1 < tokens.size() &&
        !tokens[at - 3].is("not") && tokens[at - 2].is("in") && tokens[at - 1].is("(") &&
        tokens[at + 1].is(")")) {
      return Range{at, at + 1};
    }
    if (repeat == Repeat::values_row && at >= 1 && tokens[at - 1].is("values") &&
        tokens[at].is("(")) {
      int depth = 0;
      for (std::size_t end = at; end < tokens.size(); ++end) {
        // In a widened row, a subquery would not see the rows that come before it.
        if (tokens[end].is("select")) break;
        depth += static_cast<int>(tokens[end].is("(")) - static_cast<int>(tokens[end].is(")"));
        if (depth == 0) return Range{at, end + 1};
      }
    }
    return std::nullopt;
  }

  // Returns the parts to repeat for each purchase. Returns none if the statement cannot be widened,
  // because a field that differs between purchases appears outside those parts.
  static std::vector<Range> find_repeated(std::span<const Token> tokens, Repeat repeat) {
    const auto differs = [](const Token& token) { return token.is_name() && !token.is(names[0]); };
    std::vector<Range> ranges;
    for (std::size_t at = 0; at < tokens.size(); ++at) {
      const std::optional<Range> range = repeated_at(tokens, at, repeat);
      if (range && std::ranges::any_of(tokens.subspan(at, range->end - at), differs)) {
        ranges.push_back(*range);
        at = range->end - 1;
      } else if (differs(tokens[at])) {
        return {};
      }
    }
    return ranges;
  }

  void add_part(std::span<const Token> tokens, Range range, bool repeated) {
    Part& part = parts_.emplace_back(Part{repeated});
    for (const Token& token : tokens.subspan(range.first, range.end - range.first)) {
      (part.text += token.before) += token.is_name() ? "?" : token.text;
      for (std::size_t i = 0; i < names.size(); ++i) {
        if (token.is(names[i])) part.fields.push_back(static_cast<Field>(i));
      }
    }
  }

  std::vector<Part> parts_;  // A statement that cannot be widened has one part.
};

}  // namespace seckill::detail::sql
