#pragma once

// Writes rows as text. Buyers choose some of that text, so it must not act as an escape sequence on
// a terminal, or as a formula in a spreadsheet.

#include <algorithm>
#include <cstdint>
#include <iostream>
#include <string>
#include <string_view>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_replace.h>

namespace admin {

enum class Format : std::uint8_t {
  columns,      // Aligned, for a person to read.
  spreadsheet,  // CSV in which a spreadsheet will not run or convert any text.
  raw,          // CSV with the exact bytes, for another program.
};

// Replaces each control character that is not in `kept` with an escape such as \x1b.
inline std::string escape_controls(const std::string& text, std::string_view kept = {}) {
  std::string escaped;
  for (std::size_t i = 0; i < text.size(); ++i) {
    const auto byte = static_cast<unsigned char>(text[i]);
    // In UTF-8, the control characters U+0080 to U+009F take two bytes.
    if (byte == 0xC2 && (static_cast<unsigned char>(text[i + 1]) & 0xE0U) == 0x80) {
      escaped += absl::CHexEscape(text.substr(i++, 2));
    } else if (absl::ascii_iscntrl(byte) && kept.find(text[i]) == std::string_view::npos) {
      escaped += absl::CHexEscape(text.substr(i, 1));
    } else {
      escaped += text[i];
    }
  }
  return escaped;
}

// Returns whether a spreadsheet might run the text, as it does "=A1", or turn it into a value, as
// it does "007", "1e5", "Mar-1" and "true".
inline bool spreadsheet_might_change(const std::string& text) {
  const auto first = static_cast<unsigned char>(text.front());
  // Full-width signs and digits start with the byte 0xEF.
  if (!absl::ascii_isalnum(first) && (first < 0x80 || first == 0xEF)) return true;
  if (absl::StrContains(absl::StripAsciiWhitespace(text), '\n')) return false;
  for (const char* month :
       {"jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"}) {
    if (absl::StartsWithIgnoreCase(text, month)) {
      return std::ranges::any_of(text, absl::ascii_isdigit);
    }
  }
  return absl::ascii_isdigit(first) || absl::EqualsIgnoreCase(text, "true") ||
         absl::EqualsIgnoreCase(text, "false");
}

using Ours = std::string_view;  // Marks the text of a Cell as made by this program.

// A std::string counts as text that somebody typed. Everything else is written as it is.
struct Cell {
  Cell(std::int64_t number) : text(absl::StrCat(number)) {}
  Cell(const char* ours) : text(ours) {}
  Cell(Ours ours) : text(ours) {}
  Cell(std::string theirs) : text(std::move(theirs)), typed(true) {}

  std::string text;
  bool typed = false;
};

using Row = std::vector<Cell>;

// Collects rows, and writes them to the standard output at each flush().
class Table {
 public:
  explicit Table(Format format = Format::columns) : format_(format) {
    // Without this byte order mark, Excel would not read the file as UTF-8.
    if (format_ == Format::spreadsheet) std::cout << "\xEF\xBB\xBF";
  }

  // Columns only ever widen, so that the pages of a long list line up.
  void add(const Row& row) {
    widths_.resize(std::max(widths_.size(), row.size()));
    std::vector<std::string>& texts = rows_.emplace_back();
    for (std::size_t i = 0; i < row.size(); ++i) {
      texts.push_back(row[i].typed ? protect(row[i].text) : row[i].text);
      widths_[i] = std::max(widths_[i], texts[i].size());
    }
  }

  void flush() {
    const bool csv = format_ != Format::columns;
    for (const std::vector<std::string>& row : rows_) {
      std::string line;
      for (std::size_t i = 0; i < row.size(); ++i) {
        if (i > 0) line += csv ? "," : std::string(widths_[i - 1] + 2 - row[i - 1].size(), ' ');
        line += row[i];
      }
      std::cout << absl::StripTrailingAsciiWhitespace(line) << (csv ? "\r\n" : "\n");
    }
    rows_.clear();
  }

 private:
  [[nodiscard]] std::string protect(std::string text) const {
    if (format_ == Format::columns || text.empty()) return escape_controls(text);
    if (format_ == Format::spreadsheet) {
      // A leading apostrophe makes a spreadsheet keep the cell as text.
      text = (spreadsheet_might_change(text) ? "'" : "") + escape_controls(text, "\t\r\n");
    }
    return absl::StrCat("\"", absl::StrReplaceAll(text, {{"\"", "\"\""}}), "\"");
  }

  Format format_;
  std::vector<std::vector<std::string>> rows_;
  std::vector<std::size_t> widths_;
};

}  // namespace admin
