#pragma once

// Parses one statement of SqlStockOptions. Each :name becomes a parameter. For a batch, the
// statement is "widened": its row of VALUES, or the items of its IN lists, are repeated for each
// purchase.

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <initializer_list>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/strings/ascii.h>

#include "seckill/adapters/sql/sql_connection.hpp"
#include "seckill/core/detail/options.hpp"
#include "seckill/core/detail/status.hpp"
#include "seckill/order/purchase.hpp"

namespace seckill::detail::sql {

// A word, a :name, a quoted text or one other character.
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
  const auto in_word = [](char letter) {
    return absl::ascii_isalnum(static_cast<unsigned char>(letter)) || letter == '_';
  };
  const auto past = [&](std::string_view close, std::size_t from) {
    return std::min(sql.find(close, from), sql.size() - close.size()) + close.size();
  };
  std::vector<Token> tokens;
  for (std::size_t at = 0, last = 0; at < sql.size();) {
    const std::string_view rest = sql.substr(at);
    const std::size_t start = at++;
    if (rest.starts_with("--")) {
      at = past("\n", at);
    } else if (rest.starts_with("/*")) {
      at = past("*/", at + 1);
    } else if (!absl::ascii_isspace(static_cast<unsigned char>(rest[0]))) {
      if (rest.starts_with("::")) {  // PostgreSQL's cast.
        ++at;
      } else if (rest[0] == '\'' || rest[0] == '"' || rest[0] == '`') {
        at = past(rest.substr(0, 1), at);
      } else if (rest[0] == ':' || in_word(rest[0])) {
        while (at < sql.size() && in_word(sql[at])) ++at;
      }
      tokens.push_back({sql.substr(last, start - last), sql.substr(start, at - start)});
      last = at;
    }
  }
  while (!tokens.empty() && tokens.back().is(";")) tokens.pop_back();
  return tokens;
}

class ShopStatement {
 public:
  // In the order of `names`.
  enum class Field : std::uint8_t { item, buyer, key, quantity, payload };

  // Which part of the statement is repeated for each purchase of a batch.
  enum class Repeat : std::uint8_t { nothing, in_lists, values_row };

  static constexpr std::size_t max_width = 256;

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
    statement.forms_.push_back(widen(tokens, {}, 1));
    for (const Field field : required) {
      if (!statement.uses(field)) {
        return invalid_option(option, concat("must use ", name_of(field)));
      }
    }
    const std::vector<Range> repeated = find_repeated(tokens, repeat);
    for (std::size_t width = 2; !repeated.empty() && width <= max_width; width *= 2) {
      statement.forms_.push_back(widen(tokens, repeated, width));
    }
    return statement;
  }

  // Returns the most purchases that the statement can take at once.
  std::size_t width() const { return std::size_t{1} << (forms_.size() - 1); }

  bool uses(Field field) const {
    return std::ranges::count(forms_[0].placeholders, field, &Slot::field) > 0;
  }

  // In text() and parameters(), the number of purchases must be a power of two, up to width().

  const std::string& text(std::size_t purchases = 1) const { return form(purchases).text; }

  std::vector<SqlValue> parameters(std::span<const Purchase> purchases) const {
    std::vector<SqlValue> values;
    for (const Slot& slot : form(purchases.size()).placeholders) {
      const Purchase& one = purchases[slot.purchase];
      const std::array<SqlValue, names.size()> fields{one.lines[0].item, one.buyer, one.key,
                                                      one.quantity, one.payload};
      values.push_back(fields[static_cast<std::size_t>(slot.field)]);
    }
    return values;
  }

 private:
  static constexpr std::array<std::string_view, 5> names{":item", ":buyer", ":key", ":quantity",
                                                         ":payload"};

  struct Range {  // Positions in a list of tokens.
    std::size_t first, end;
  };
  struct Slot {
    Field field;
    std::size_t purchase;
  };
  struct Form {
    std::string text;
    std::vector<Slot> placeholders;  // One for each `?`.
  };

  static std::string_view name_of(Field field) { return names[static_cast<std::size_t>(field)]; }

  const Form& form(std::size_t purchases) const {
    return forms_[static_cast<std::size_t>(std::countr_zero(purchases))];
  }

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

  static Form widen(std::span<const Token> tokens, std::span<const Range> repeated,
                    std::size_t width) {
    Form form;
    const auto copy = [&](Range range, std::size_t purchase) {
      for (const Token& token : tokens.subspan(range.first, range.end - range.first)) {
        // NOLINTNEXTLINE(readability-qualified-auto): an iterator need not be a pointer.
        const auto name = std::ranges::find_if(names, [&](auto known) { return token.is(known); });
        (form.text += token.before) += name == names.end() ? token.text : "?";
        if (name != names.end())
          form.placeholders.push_back({Field(name - names.begin()), purchase});
      }
    };
    std::size_t next = 0;
    for (const Range& range : repeated) {
      copy({next, range.end}, 0);
      for (std::size_t purchase = 1; purchase < width; ++purchase) {
        form.text += ',';
        copy(range, purchase);
      }
      next = range.end;
    }
    copy({next, tokens.size()}, 0);
    return form;
  }

  std::vector<Form> forms_;  // For 1, 2, 4, … purchases, so that all batches share a few texts.
};

}  // namespace seckill::detail::sql
