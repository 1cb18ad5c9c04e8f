#pragma once

// Splits SQL into tokens, so that a placeholder can be told from the same text in a quotation or a
// comment. It knows PostgreSQL's quotations and comments, which include the standard ones.

#include <cstddef>
#include <string_view>

#include <absl/strings/ascii.h>

namespace seckill::detail::sql {

inline bool in_word(char letter) {
  const auto byte = static_cast<unsigned char>(letter);
  return absl::ascii_isalnum(byte) || letter == '_' || byte >= 0x80;
}

// The next four functions return the length of the token at the start of `sql`, which must not be
// empty. A quotation or a comment that is never closed runs to the end.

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

// Only PostgreSQL nests comments. If their marks do not pair up, the SQL is for another database,
// where the first closing mark ends the comment.
inline std::size_t comment_length(std::string_view sql) {
  int depth = 0;
  for (std::size_t at = 0; at < sql.size(); ++at) {
    const std::string_view pair = sql.substr(at, 2);
    if (pair != "/*" && pair != "*/") continue;
    depth += pair == "/*" ? 1 : -1;
    if (depth == 0) return at + 2;
    ++at;
  }
  return length_through(sql, "*/", 2);
}

// A token is a quotation, a comment, a word, a :name, `::`, `??` or any other single character.
inline std::size_t token_length(std::string_view sql) {
  const char first = sql[0];
  if (first == '\'' || first == '"' || first == '`')
    return length_through(sql, sql.substr(0, 1), 1);
  if (sql.starts_with("E'") || sql.starts_with("e'")) return escape_string_length(sql);
  if (sql.starts_with("--")) return length_through(sql, "\n", 2);
  if (sql.starts_with("/*")) return comment_length(sql);
  if (sql.starts_with("::") || sql.starts_with("??")) return 2;
  if (!in_word(first) && first != ':' && first != '$') return 1;
  // A word may contain `$`. A token that starts with `$` may open a quotation, as in $tag$...$tag$.
  std::size_t end = 1;
  while (end < sql.size() && (in_word(sql[end]) || (in_word(first) && sql[end] == '$'))) ++end;
  const bool quotes = first == '$' && sql.substr(end).starts_with('$');
  return quotes ? length_through(sql, sql.substr(0, end + 1), end + 1) : end;
}

}  // namespace seckill::detail::sql
