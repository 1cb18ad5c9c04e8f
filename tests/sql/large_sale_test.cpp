#include <cstdint>
#include <string>

#include "sql/databases.hpp"

namespace seckill::test {
namespace {

// How many rows this connection has read. PostgreSQL adds to it until it next reports statistics.
std::int64_t rows_read(const Database& database, SqlConnection& db) {
  std::int64_t rows = 0;
  must(db.select(database.is_postgres()
                     ? "SELECT 0, seq_tup_read + idx_tup_fetch FROM pg_stat_xact_user_tables"
                     : "SHOW SESSION STATUS LIKE 'Handler_read%'",
                 {}, [&](const SqlRow& row) { rows += row.integer(1); }));
  return rows;
}

// Passes statements on, and keeps the most rows that any one SELECT has read.
struct Metered final : SqlConnection {
  Metered(const Database& chosen, const SqlServer::Login& login, std::int64_t& meter)
      : database(chosen), inner(chosen.connect(login)), most(meter) {}

  absl::Status query(std::string_view sql, std::span<const SqlValue> params,
                     OnRow on_row) override {
    if (sql == "COMMIT" || sql == "BEGIN") in_transaction = sql == "BEGIN";
    if (!sql.starts_with("SELECT")) return inner->query(sql, params, on_row);
    const bool wrap = database.is_postgres() && !in_transaction;  // Holds the report back.
    if (wrap) must(inner->execute("BEGIN"));
    const std::int64_t before = rows_read(database, *inner);
    must(inner->query(sql, params, on_row));
    most = std::max(most, rows_read(database, *inner) - before);
    return wrap ? inner->execute("COMMIT") : absl::OkStatus();
  }
  bool usable() const override { return inner->usable(); }

  Database database;
  std::unique_ptr<SqlConnection> inner;
  std::int64_t& most;
  bool in_transaction = false;
};

constexpr int crowd = 12'000;

TEST_CASE("a new sale's orders are found by index, whatever the statistics say") {
  SECKILL_ON_EVERY_SERVER();
  const auto login = database.create("unanalysed");
  std::int64_t most = 0;
  Shop shop({database.name, [&](const TempDir&) {
               return must(detail::SqlStore::open(
                   database.is_postgres() ? detail::postgres::dialect : detail::mysql::dialect,
                   [&] { return std::make_unique<Metered>(database, login, most); }, {}));
             }});
  const auto sale = shop.open({.stock = crowd, .pay_within = 900s});
  // Small rounds first, so that the plans are made and kept while the tables are tiny.
  for (int buyer = 0; buyer < 8; ++buyer) {
    buy(*sale, buyer);
    must(sale->drain(60s));
    must(shop.store->changes(shop.id, 0, 10));
  }
  shop.clock.advance(1s);
  count_buys(*sale, 8, crowd - 1);
  must(sale->drain(60s));
  CHECK(most < 1000);

  most = 0;
  buy(*sale, crowd);
  shop.clock.set(900s);
  must(sale->drain(60s));
  CHECK(must(shop.store->changes(shop.id, crowd, 10)).size() == 8);
  CHECK(must(shop.store->due(shop.id, WallTime::max(), 10)).size() == 10);
  CHECK((most >= 10 && most < 100));
}

TEST_CASE("a large sale is erased whole, and its neighbour is left") {
  SECKILL_ON_EVERY_DATABASE();
  Shop shop(database.backend());
  Shop neighbour(database.backend());
  count_buys(*neighbour.open({.stock = 3}), 0, 3);
  const auto sale = shop.open({.stock = crowd});
  count_buys(*sale, 0, crowd);
  CHECK(settle(*sale).placed == crowd);
  must(sale->shutdown(60s));

  must(shop.store->erase(shop.id));
  const auto db = database.connect();
  for (const std::string table : {"sales", "orders", "changes"}) {
    CHECK(text_of(*db, "SELECT COUNT(*) FROM seckill_" + table + " WHERE sale = ?",
                  {SqlBytes{shop.id}}) == "0");
  }
  CHECK(must(shop.store->tally(neighbour.id)).placed == 3);
}

}  // namespace
}  // namespace seckill::test
