#pragma once

// Rows as text, for a terminal and for a spreadsheet. Buyers choose some of that text, so none of
// it may act as an escape sequence or a formula.

#include <algorithm>
#include <cstdint>
#include <ostream>
#include <string>
#include <vector>

#include <absl/strings/ascii.h>
#include <absl/strings/escaping.h>
#include <absl/strings/match.h>
#include <absl/strings/str_cat.h>
#include <absl/strings/str_join.h>
#include <absl/strings/str_replace.h>
#include <absl/time/time.h>

#include <seckill/sale/sale_admin.hpp>

namespace admin {

inline std::string printable(const std::string& text) {
  return std::ranges::any_of(text, absl::ascii_iscntrl) ? absl::CHexEscape(text) : text;
}

inline std::string show(seckill::WallTime time) {
  if (time == seckill::WallTime::max()) return "never";
  if (time == seckill::WallTime::min()) return "always";
  return absl::FormatTime("%Y-%m-%d %H:%M:%S%Ez",
                          absl::FromUnixNanos(time.time_since_epoch().count()),
                          absl::LocalTimeZone());
}

inline std::string show(const std::vector<seckill::OrderLine>& lines) {
  return absl::StrJoin(lines, "; ", [](std::string* out, const seckill::OrderLine& line) {
    absl::StrAppend(out, line.item, " x ", line.quantity);
    if (line.returned > 0) absl::StrAppend(out, " (", line.returned, " returned)");
  });
}

inline std::string condition(const seckill::SaleRecord& sale, seckill::WallTime now) {
  if (sale.settings.halted) return "halted";
  if (now >= sale.settings.closes_at) return "closed";
  if (sale.settings.paused) return "paused";
  return now < sale.settings.opens_at ? "not open" : "open";
}

using Ours = std::string_view;  // Marks a Cell as one that nobody typed.

// Writes a table as its rows come: in columns, or as CSV.
class Table {
 public:
  // Whether a cell is ours, or holds what somebody typed.
  struct Cell {
    Cell(std::int64_t number) : text(absl::StrCat(number)) {}
    Cell(const char* ours) : text(ours) {}
    Cell(std::string_view ours) : text(ours) {}
    Cell(const std::string& theirs) : text(printable(theirs)), foreign(true) {}

    std::string text;
    bool foreign = false;
  };

  Table(std::ostream& out, bool csv) : out_(out), csv_(csv) {
    if (csv) out_ << "\xEF\xBB\xBF";  // Or Excel would not read it as UTF-8.
  }

  void add(std::vector<Cell> row) { rows_.push_back(std::move(row)); }

  // Columns only ever widen, so that pages line up.
  void flush() {
    for (const std::vector<Cell>& row : rows_) {
      widths_.resize(std::max(widths_.size(), row.size()));
      for (std::size_t i = 0; i < row.size(); ++i)
        widths_[i] = std::max(widths_[i], row[i].text.size());
    }
    for (const std::vector<Cell>& row : rows_) {
      std::string line;
      for (std::size_t i = 0; i < row.size(); ++i) {
        const std::string& text = row[i].text;
        if (csv_ && i > 0) line += ',';
        line += csv_ ? field(row[i]) : text + std::string(widths_[i] + 2 - text.size(), ' ');
      }
      out_ << (csv_ ? line : absl::StripTrailingAsciiWhitespace(line)) << (csv_ ? "\r\n" : "\n");
    }
    rows_.clear();
  }

 private:
  // A spreadsheet runs "=A1", and turns "007", "1e5", "Mar-1" and "true" into values. A leading
  // apostrophe keeps each as text.
  static std::string field(const Cell& cell) {
    if (!cell.foreign || cell.text.empty()) return cell.text;
    const auto first = static_cast<unsigned char>(cell.text.front());
    // Full-width signs and digits start with 0xEF.
    bool guard = !absl::ascii_isalpha(first) && (first < 0x80 || first == 0xEF);
    const bool digits = std::ranges::any_of(cell.text, absl::ascii_isdigit);
    for (const char* month :
         {"jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"}) {
      guard = guard || (digits && absl::StartsWithIgnoreCase(cell.text, month));
    }
    guard = guard || absl::EqualsIgnoreCase(cell.text, "true") ||
            absl::EqualsIgnoreCase(cell.text, "false");
    return absl::StrCat(guard ? "\"'" : "\"", absl::StrReplaceAll(cell.text, {{"\"", "\"\""}}),
                        "\"");
  }

  std::ostream& out_;
  bool csv_;
  std::vector<std::vector<Cell>> rows_;
  std::vector<std::size_t> widths_;
};

inline std::vector<Table::Cell> order_heading() {
  return {"order", "buyer",   "key",     "state",    "quantity", "returned",
          "lines", "payment", "created", "deadline", "reason",   "payload"};
}

inline std::vector<Table::Cell> order_row(const seckill::SaleAdmin& sale,
                                          const seckill::Order& order) {
  return {Ours(sale.order_id(order.ref())),
          order.buyer,
          order.key,
          to_string(order.state),
          order.quantity,
          order.returned,
          show(order.lines),
          order.payment_id,
          Ours(show(order.created_at)),
          Ours(order.deadline ? show(*order.deadline) : ""),
          order.reason,
          order.payload};
}

}  // namespace admin
