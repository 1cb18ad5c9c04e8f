#pragma once

// The commands that only read: they print sales, items, orders and refunds.

#include <unistd.h>

#include <cstdint>
#include <iostream>
#include <numeric>
#include <optional>
#include <set>
#include <span>
#include <string>

#include <absl/strings/str_join.h>
#include <absl/time/time.h>

#include <seckill/sale/sale_admin.hpp>

#include "table.hpp"

namespace admin {

using seckill::OrderState;
using seckill::SaleAdmin;

inline constexpr std::uint64_t most_items_unasked = 20;

inline std::string show(seckill::WallTime time) {
  if (time == seckill::WallTime::max()) return "never";
  if (time == seckill::WallTime::min()) return "always";
  return absl::FormatTime("%Y-%m-%d %H:%M:%S%Ez",
                          absl::FromUnixNanos(time.time_since_epoch().count()),
                          absl::LocalTimeZone());
}

inline std::string show(std::optional<seckill::WallTime> time) { return time ? show(*time) : ""; }

inline std::string show(const std::vector<seckill::OrderLine>& lines) {
  return absl::StrJoin(lines, "; ", [](std::string* out, const seckill::OrderLine& line) {
    absl::StrAppend(out, line.item, " x ", line.quantity);
    if (line.returned > 0) absl::StrAppend(out, " (", line.returned, " returned)");
  });
}

inline const char* condition(const seckill::SaleRecord& sale) {
  const seckill::WallTime now = seckill::Clock().wall();
  if (sale.settings.halted) return "halted";
  if (now >= sale.settings.closes_at) return "closed";
  if (sale.settings.paused) return "paused";
  return now < sale.settings.opens_at ? "not open" : "open";
}

inline std::int64_t count_orders(const seckill::SaleRecord& sale) {
  return std::accumulate(sale.orders.begin(), sale.orders.end(), std::int64_t{0});
}

// Reads one of the sale's lists a page at a time, so that a long list needs little memory, and
// calls `visit(rows)` for each page. Stops at the first error. If `total` is given, it shows its
// progress on a terminal.
absl::Status for_each_page(SaleAdmin& sale, auto list, const auto& visit, std::int64_t total = 0) {
  const bool progress = total > 0 && ::isatty(STDERR_FILENO) != 0;
  std::int64_t done = 0;
  for (seckill::Page page{.limit = 1000};;) {
    const auto rows = (sale.*list)(page);
    SECKILL_TRY(rows);
    SECKILL_TRY(visit(*rows));
    done += std::ssize(*rows);
    if (progress) std::cerr << '\r' << done << " of " << total << (rows->empty() ? "\n" : "");
    if (rows->empty()) return absl::OkStatus();
    page.after = rows->back().number;
  }
}

// Calls `add(row)` for each row of a list, and flushes the table after each page.
absl::Status print_list(SaleAdmin& sale, auto list, Table& table, const auto& add,
                        std::int64_t total = 0) {
  const auto print = [&](const auto& rows) {
    for (const auto& row : rows) add(row);
    table.flush();
    return std::cout.flush() ? absl::OkStatus()
                             : absl::DataLossError("the output could not be written");
  };
  return for_each_page(sale, list, print, ::isatty(STDOUT_FILENO) == 0 ? total : 0);
}

inline absl::Status show_sales(seckill::OrderStore& store, Format format) {
  Table table(format);
  table.add({"sale", "condition", "stock", "available", "paid orders", "refunds due"});
  for (std::string after;;) {
    const auto sales = seckill::list_sales(store, after);
    SECKILL_TRY(sales);
    for (const seckill::SaleRecord& sale : *sales) {
      table.add({sale.id, condition(sale), sale.stock, sale.available, sale.count(OrderState::paid),
                 sale.refunds_due});
    }
    table.flush();
    if (sales->empty()) return absl::OkStatus();
    after = sales->back().id;
  }
}

// Prints every item and pool, or just the one that is named by `only`.
inline absl::Status show_items(SaleAdmin& sale, Format format, const std::string& only = {}) {
  Table table(format);
  table.add({"item", "stock", "available", "pool", "opens", "closes"});
  bool found = only.empty();
  SECKILL_TRY(print_list(sale, &SaleAdmin::items, table, [&](const seckill::ItemRecord& item) {
    if (!only.empty() && item.id != only) return;
    found = true;
    table.add({item.id, item.stock, item.available, item.is_pool ? Cell("(a pool)") : item.pool,
               Ours(show(item.opens_at)), Ours(show(item.closes_at))});
  }));
  return found ? absl::OkStatus() : absl::NotFoundError("the sale has no item '" + only + "'");
}

// Prints the sale's settings and counts. Then it prints `item` if that is given, or else all the
// items if they are few.
inline absl::Status show_sale(SaleAdmin& admin, const std::string& item = {}) {
  const auto sale = admin.record();
  SECKILL_TRY(sale);
  const seckill::Settings& now = sale->settings;
  const absl::Duration hold = absl::FromChrono(now.pay_within);
  Table table;
  table.add({"sale", sale->id});
  table.add({"condition", condition(*sale)});
  table.add({"stock", sale->stock});
  table.add({"available", sale->available});
  table.add({"max per buyer", now.max_per_buyer});
  table.add({"max waiting", now.max_waiting});
  table.add({"pay within", hold == absl::ZeroDuration() ? "no limit" : absl::FormatDuration(hold)});
  table.add({"opens", show(now.opens_at)});
  table.add({"closes", show(now.closes_at)});
  table.add({"running", sale->sellers.empty() ? "no" : "yes, or it was not shut down"});
  for (std::size_t i = 0; i < seckill::order_state_count; ++i) {
    const std::string state(to_string(static_cast<OrderState>(i)));
    if (sale->orders.at(i) > 0) table.add({state + " orders", sale->orders.at(i)});
  }
  table.add({"refunds due", sale->refunds_due});
  const bool many = sale->items > most_items_unasked;
  if (many) table.add({"items", absl::StrCat(sale->items, "; the `items` command lists them")});
  table.flush();
  if (item.empty() && (many || sale->items == 0)) return absl::OkStatus();
  std::cout << '\n';
  return show_items(admin, Format::columns, item);
}

// The names of an order's columns. `units` names the column that says which items were bought.
inline Row order_heading(const char* units = "lines") {
  return {"order", "buyer",   "key",     "state",    "quantity", "returned",
          units,   "payment", "created", "deadline", "reason",   "payload"};
}

// The row for the units of `line`, which may be one line of the order or a summary of all.
inline Row order_row(const SaleAdmin& sale, const seckill::Order& order,
                     const seckill::OrderLine& line) {
  return {Ours(sale.order_id(order.ref())),
          order.buyer,
          order.key,
          to_string(order.state),
          line.quantity,
          line.returned,
          line.item,
          order.payment_id,
          Ours(show(order.created_at)),
          Ours(show(order.deadline)),
          order.reason,
          order.payload};
}

inline Row order_row(const SaleAdmin& sale, const seckill::Order& order) {
  return order_row(sale, order, {show(order.lines), order.quantity, order.returned});
}

inline void show_orders(const SaleAdmin& admin, const std::string& sale,
                        std::span<const seckill::Order> orders) {
  Table table;
  const Row heading = order_heading();
  for (const seckill::Order& order : orders) {
    if (&order != orders.data()) table.add({});
    table.add({"sale", sale});
    const Row row = order_row(admin, order);
    for (std::size_t i = 0; i < row.size(); ++i) {
      if (!row[i].text.empty()) table.add({heading[i], row[i]});
    }
  }
  table.flush();
}

// Writes the orders that are in one of `states`, or all of them if `states` is empty.
inline absl::Status export_orders(SaleAdmin& admin, Format format,
                                  const std::set<OrderState>& states, bool row_per_line) {
  const auto sale = admin.record();
  SECKILL_TRY(sale);
  Table table(format);
  table.add(order_heading(row_per_line ? "item" : "lines"));
  const auto add = [&](const seckill::Order& order) {
    if (!states.empty() && !states.contains(order.state)) return;
    if (row_per_line && !order.lines.empty()) {
      for (const seckill::OrderLine& line : order.lines) table.add(order_row(admin, order, line));
    } else {
      table.add(order_row(admin, order));
    }
  };
  return print_list(admin, &SaleAdmin::orders, table, add, count_orders(*sale));
}

inline absl::Status show_refunds(SaleAdmin& sale, Format format) {
  Table table(format);
  table.add({"order", "buyer", "key", "payment", "refund", "units", "why", "since", "lines"});
  return print_list(sale, &SaleAdmin::refunds_due, table, [&](const seckill::RefundDue& due) {
    table.add({Ours(due.order_id), due.buyer, due.key, due.payment_id, due.refund_key, due.quantity,
               to_string(due.verdict), Ours(show(due.created_at)), show(due.lines)});
  });
}

// In a sale of many items, it prints only those whose units do not add up.
inline absl::Status audit(SaleAdmin& sale) {
  const auto found = sale.audit();
  SECKILL_TRY(found);
  Table table;
  table.add({"", "stock", "available", "placed", "paid", "missing"});
  const auto add = [&](const std::string& name, const auto& row) {
    table.add({name, row.stock, row.available, row.placed, row.paid, row.missing});
  };
  add("all", *found);
  for (const seckill::ItemAudit& item : found->items) {
    if (found->items.size() <= most_items_unasked || item.missing != 0) add(item.id, item);
  }
  table.flush();
  std::cout << to_string(found->diagnosis) << '\n';
  return found->balanced() ? absl::OkStatus() : absl::DataLossError("the audit does not balance");
}

}  // namespace admin
