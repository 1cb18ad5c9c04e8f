#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "seckill/adapters/sql/detail/pool.hpp"
#include "seckill/adapters/sql/detail/shop_tables.hpp"

namespace seckill::detail::sql {

// The StockBackend of every SQL adapter. It stores each batch in one transaction if it can.
class SqlStockBackend final : public StockBackend {
 public:
  SqlStockBackend(Pool::Connect connect, ShopStatements statements, const SqlStockOptions& options)
      : pool_(std::move(connect), options.max_connections, options.timeout),
        statements_(std::move(statements)),
        unique_index_(options.unique_index),
        on_rejected_(options.on_rejected) {}

  // Checks the server's settings if the backend will write, and runs the statements that only read.
  absl::Status try_statements() {
    return pool_.run([&](Session& db) {
      if (statements_.can_write()) SECKILL_TRY(db.check_settings());
      return ShopTables(db, statements_).try_statements();
    });
  }

  absl::StatusOr<std::int64_t> available(std::string_view item) override {
    absl::StatusOr<std::int64_t> count;
    SECKILL_TRY(pool_.run([&](Session& db) {
      count = ShopTables(db, statements_).available(item);
      return count.status();
    }));
    return count;
  }

  absl::StatusOr<std::vector<Bought>> store(std::span<const Purchase> purchases) override {
    if (!statements_.can_write()) {
      return invalid_option("insert", "is needed to store orders, with count_orders and deduct");
    }
    for (const Purchase& purchase : purchases) {
      if (purchase.lines.size() != 1 || purchase.lines[0].item != purchases[0].lines[0].item ||
          purchase.quantity < 1 || purchase.quantity > max_units) {
        return error(absl::StatusCode::kInvalidArgument,
                     "each purchase needs one line of the same item, and 1 to 10^12 units");
      }
    }
    std::vector<Bought> answers(purchases.size());
    if (unique_index_ && purchases.size() > 1) {
      absl::Status status = commit(purchases, answers, /*trust_index=*/true);
      if (status.ok()) return answers;
      if (!absl::IsFailedPrecondition(status)) return status;
    }
    if (!purchases.empty()) SECKILL_TRY(store_or_split(purchases, answers));
    return answers;
  }

 private:
  absl::Status commit(std::span<const Purchase> purchases, std::span<Bought> answers,
                      bool trust_index) {
    return pool_.run([&](Session& db) {
      return db.transaction(Access::write, [&] {
        return ShopTables(db, statements_).sell(purchases, answers, trust_index);
      });
    });
  }

  // Stores the batch. If the database refuses its data, each half is tried as a transaction of its
  // own, until the refused purchase is alone. Savepoints would be cheaper, but would not catch a
  // constraint that is checked at the commit.
  // NOLINTNEXTLINE(misc-no-recursion): each level halves the batch.
  absl::Status store_or_split(std::span<const Purchase> purchases, std::span<Bought> answers) {
    absl::Status status = commit(purchases, answers, /*trust_index=*/false);
    if (!absl::IsFailedPrecondition(status)) return status;
    if (purchases.size() == 1) {
      answers[0] = Bought::rejected;
      if (on_rejected_) on_rejected_(purchases[0], status);
      return absl::OkStatus();
    }
    const std::size_t half = purchases.size() / 2;
    SECKILL_TRY(store_or_split(purchases.first(half), answers.first(half)));
    return store_or_split(purchases.subspan(half), answers.subspan(half));
  }

  Pool pool_;
  const ShopStatements statements_;
  const bool unique_index_;
  const decltype(SqlStockOptions::on_rejected) on_rejected_;
};

}  // namespace seckill::detail::sql
