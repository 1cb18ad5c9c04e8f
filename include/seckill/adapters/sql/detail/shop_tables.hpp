#pragma once

// Stores a batch of purchases in a shop's own tables, with the shop's own statements.

#include <algorithm>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "seckill/adapters/sql/detail/session.hpp"
#include "seckill/adapters/sql/detail/shop_statement.hpp"
#include "seckill/adapters/sql/sql_stock_options.hpp"
#include "seckill/core/detail/status.hpp"
#include "seckill/gate/stock_backend.hpp"

namespace seckill::detail::sql {

// The statements of SqlStockOptions, parsed.
struct ShopStatements {
  ShopStatement available;
  // The rest are empty if the backend is only a StockSource.
  ShopStatement count_orders{};
  ShopStatement deduct{};
  std::vector<ShopStatement> inserts{};  // `insert`, and then `after_insert`.

  [[nodiscard]] bool can_write() const { return !inserts.empty(); }

  // Returns InvalidArgument, with the option's name, for a statement that cannot be used.
  static absl::StatusOr<ShopStatements> parse(const SqlStockOptions& options) {
    using enum ShopStatement::Field;
    using Repeat = ShopStatement::Repeat;
    auto available = ShopStatement::parse("available", options.available);
    SECKILL_TRY(available);
    if (options.count_orders.empty() && options.insert.empty() && options.deduct.empty()) {
      return ShopStatements{*std::move(available)};
    }
    const auto count = ShopStatement::parse("count_orders", options.count_orders, {buyer}, {key},
                                            Repeat::in_lists);
    const auto insert = ShopStatement::parse("insert", options.insert, {buyer},
                                             {key, quantity, payload}, Repeat::values_row);
    const auto deduct = ShopStatement::parse("deduct", options.deduct, {quantity});
    for (const auto* parsed : {&count, &insert, &deduct}) SECKILL_TRY(*parsed);
    if (options.unique_index &&
        std::ranges::any_of(split_into_tokens(options.insert), hides_conflicts)) {
      return invalid_option("unique_index", "needs an 'insert' that fails on a conflict");
    }
    ShopStatements statements{*std::move(available), *count, *deduct, {*insert}};
    for (const std::string& sql : options.after_insert) {
      auto more = ShopStatement::parse("after_insert", sql, {}, {buyer, key, quantity, payload});
      SECKILL_TRY(more);
      statements.inserts.push_back(*std::move(more));
    }
    return statements;
  }

  static bool hides_conflicts(const Token& word) {
    return word.is("ignore") || word.is("replace") || word.is("conflict") || word.is("duplicate");
  }
};

// Runs a shop's statements on one connection.
//
// The item's row is locked first and stays locked, so no other gate can store an order between our
// search for duplicates and our insert. That is why the orders need no unique index. The new count
// and orders are read back before the commit, so that a mistaken statement is an error and not a
// wrong sale.
class ShopTables {
 public:
  ShopTables(Session& db, const ShopStatements& statements) : db_(db), statements_(statements) {}

  // Runs the queries with NULL for each parameter, which finds mistakes in their text.
  absl::Status try_statements() {
    const Line line;
    const Purchase nobody{.lines = {&line, 1}};
    const auto attempt = [&](const char* option, const ShopStatement& query, std::string_view end) {
      const std::vector<SqlValue> nulls(query.parameters({&nobody, 1}).size());
      return name_statement(option,
                            db_.query(concat(query.text(), end), nulls, [](const SqlRow&) {}));
    };
    if (!statements_.can_write()) return attempt("available", statements_.available, "");
    SECKILL_TRY(attempt("available", statements_.available, db_.dialect().lock_row));
    return attempt("count_orders", statements_.count_orders, "");
  }

  // Returns the item's count, or NotFound. `lock` is appended to the statement.
  absl::StatusOr<std::int64_t> available(std::string_view item, std::string_view lock = "") {
    const Line line{item};
    const Purchase of_item{.lines = {&line, 1}};
    return select_number("available", statements_.available, {&of_item, 1}, lock);
  }

  // Stores purchases of one item within the caller's transaction, and fills in `answers`. Returns
  // FailedPrecondition if the database refuses one of them. With `trust_index` it may skip the
  // search for duplicates, so that error can also mean that a purchase is a duplicate.
  absl::Status sell(std::span<const Purchase> purchases, std::span<Bought> answers,
                    bool trust_index) {
    const std::string_view item = purchases[0].lines[0].item;
    const auto before = available(item, db_.dialect().lock_row);
    SECKILL_TRY(before);
    left_ = *before;
    if (trust_index && units_of(purchases) <= left_) {
      SECKILL_TRY(insert(purchases));
      std::ranges::fill(answers, Bought::stored);
    } else {
      SECKILL_TRY(place(purchases, answers));
    }
    if (left_ == *before) return absl::OkStatus();

    const Purchase total{.quantity = *before - left_, .lines = purchases[0].lines};
    SECKILL_TRY(run("deduct", statements_.deduct, {&total, 1}));
    const auto after = available(item);
    SECKILL_TRY(after);
    if (*after == left_) return absl::OkStatus();
    return error(absl::StatusCode::kInternal, "statement 'deduct' should have lowered item '", item,
                 "' from ", *before, " to ", left_, ", but 'available' then returned ", *after);
  }

 private:
  // Gives all the purchases the same answer if it can. Otherwise it splits them in two, and
  // does the same for each part.
  // NOLINTNEXTLINE(misc-no-recursion): the parts are powers of two, so it is shallow.
  absl::Status place(std::span<const Purchase> purchases, std::span<Bought> answers) {
    const std::size_t size = purchases.size();
    // With two IN lists, the database looks up every pair of a buyer and a key, so they stay short.
    const ShopStatement& count = statements_.count_orders;
    const bool fits =
        size <= count.width() && (size <= 16 || !count.uses(ShopStatement::Field::key));
    if (fits && std::has_single_bit(size) && distinct_buyers(purchases)) {
      const auto common = place_together(purchases);
      SECKILL_TRY(common);
      if (const std::optional<Bought>& answer = *common; answer) {
        std::ranges::fill(answers, *answer);
        return absl::OkStatus();
      }
    }
    const std::size_t first = std::bit_floor(size - 1);
    SECKILL_TRY(place(purchases.first(first), answers.first(first)));
    return place(purchases.subspan(first), answers.subspan(first));
  }

  // Returns the answer that all the purchases share, and inserts them if that is `stored`. If their
  // answers may differ, it writes nothing and returns nullopt.
  absl::StatusOr<std::optional<Bought>> place_together(std::span<const Purchase> purchases) {
    const auto count_orders = [&] {
      return select_number("count_orders", statements_.count_orders, purchases);
    };
    const bool alone = purchases.size() == 1;
    const std::int64_t units = units_of(purchases);
    if (!alone && left_ > 0 && units > left_) return std::nullopt;
    const auto earlier = count_orders();
    SECKILL_TRY(earlier);
    if (*earlier > 0) return alone ? std::optional(Bought::duplicate) : std::nullopt;
    if (units > left_) return Bought::sold_out;

    SECKILL_TRY(insert(purchases));
    const auto written = count_orders();
    SECKILL_TRY(written);
    if (*written < std::ssize(purchases)) {
      return error(absl::StatusCode::kFailedPrecondition,
                   "statement 'count_orders' does not find the order that 'insert' should write");
    }
    return Bought::stored;
  }

  absl::Status insert(std::span<const Purchase> purchases) {
    left_ -= units_of(purchases);
    const std::vector<ShopStatement>& inserts = statements_.inserts;
    const std::size_t width = inserts.size() == 1 ? inserts[0].width() : 1;
    while (!purchases.empty()) {
      const std::size_t size = std::bit_floor(std::min(purchases.size(), width));
      for (const char* option = "insert"; const ShopStatement& statement : inserts) {
        SECKILL_TRY(run(std::exchange(option, "after_insert"), statement, purchases.first(size)));
      }
      purchases = purchases.subspan(size);
    }
    return absl::OkStatus();
  }

  static std::int64_t units_of(std::span<const Purchase> purchases) {
    std::int64_t units = 0;
    for (const Purchase& purchase : purchases) units += purchase.quantity;
    return units;
  }

  // The shop's statements may ignore the key, and then a buyer's second purchase is a duplicate.
  static bool distinct_buyers(std::span<const Purchase> purchases) {
    std::vector<std::string_view> buyers(purchases.size());
    std::ranges::transform(purchases, buyers.begin(), &Purchase::buyer);
    std::ranges::sort(buyers);
    return std::ranges::adjacent_find(buyers) == buyers.end();
  }

  absl::Status run(const char* option, const ShopStatement& statement,
                   std::span<const Purchase> purchases) {
    return name_statement(option, db_.query(statement.text(purchases.size()),
                                            statement.parameters(purchases), [](const SqlRow&) {}));
  }

  absl::StatusOr<std::int64_t> select_number(const char* option, const ShopStatement& query,
                                             std::span<const Purchase> purchases,
                                             std::string_view end = "") {
    std::int64_t number = 0;
    std::size_t rows = 0;
    SECKILL_TRY(
        name_statement(option, db_.query(concat(query.text(purchases.size()), end),
                                         query.parameters(purchases), [&](const SqlRow& row) {
                                           number = row.integer(0);
                                           ++rows;
                                         })));
    if (rows == 1) return number;
    return error(rows == 0 ? absl::StatusCode::kNotFound : absl::StatusCode::kInternal,
                 "statement '", option, "' must return one row, but returned ", rows, " for item '",
                 purchases[0].lines[0].item, "'");
  }

  static absl::Status name_statement(const char* option, const absl::Status& status) {
    if (status.ok()) return status;
    return {status.code(), concat(std::string(status.message()), ", in statement '", option, "'")};
  }

  Session& db_;
  const ShopStatements& statements_;
  std::int64_t left_ = 0;  // The item's stock, less what this transaction has sold.
};

}  // namespace seckill::detail::sql
