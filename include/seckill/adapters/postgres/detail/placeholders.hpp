#pragma once

// PostgreSQL writes parameters as $1, $2, … where the other databases write `?`.

#include <cstddef>
#include <string>
#include <string_view>

#include <absl/strings/ascii.h>

#include "seckill/core/detail/status.hpp"

namespace seckill::detail::postgres {

inline bool in_word(char letter) {
  const auto byte = static_cast<unsigned char>(letter);
  return absl::ascii_isalnum(byte) || letter == '_' || byte >= 0x80;
}

// The next four functions return the length of the token at the start of `sql`. A quotation or a
// comment that is never closed runs to the end.

inline std::size_t length_through(std::string_view sql, std::string_view close, std::size_t from) {
  const std::size_t at = sql.find(close, from);
  return at == std::string_view::npos ? sql.size() : at + close.size();
}

inline std::size_t escape_string_length(std::string_view sql) {
  for (std::size_t at = 2; at < sql.size(); ++at) {
    if (sql[at] == '\\' || sql.substr(at, 2) == "''") {
      ++at;
    } else if (sql[at] == '\'') {
      return at + 1;
    }
  }
  return sql.size();
}

inline std::size_t nested_comment_length(std::string_view sql) {
  std::size_t at = 2;
  for (int depth = 1; depth > 0 && at < sql.size(); ++at) {
    const std::string_view pair = sql.substr(at, 2);
    if (pair != "/*" && pair != "*/") continue;
    depth += pair == "/*" ? 1 : -1;
    ++at;
  }
  return at;
}

inline std::size_t token_length(std::string_view sql) {
  if (sql[0] == '\'' || sql[0] == '"') return length_through(sql, sql.substr(0, 1), 1);
  if (sql.starts_with("E'") || sql.starts_with("e'")) return escape_string_length(sql);
  if (sql.starts_with("--")) return length_through(sql, "\n", 2);
  if (sql.starts_with("/*")) return nested_comment_length(sql);
  if (sql.starts_with("??")) return 2;
  const bool word = in_word(sql[0]);
  if (!word && sql[0] != '$') return 1;
  std::size_t end = 1;
  while (end < sql.size() && (in_word(sql[end]) || (word && sql[end] == '$'))) ++end;
  const bool tag = sql.substr(end).starts_with('$');
  return tag ? length_through(sql, sql.substr(0, end + 1), end + 1) : end;
}

// Replaces each `?` with $1, $2 and so on, except in quotations and comments. `??` becomes a plain
// question mark, for the JSON operators.
inline std::string number_placeholders(std::string_view sql) {
  std::string numbered;
  for (int count = 0; !sql.empty();) {
    const std::string_view token = sql.substr(0, token_length(sql));
    if (token == "?") {
      numbered += concat(" $", ++count, " ");
    } else {
      numbered += token == "??" ? "?" : token;
    }
    sql.remove_prefix(token.size());
  }
  return numbered;
}

}  // namespace seckill::detail::postgres
