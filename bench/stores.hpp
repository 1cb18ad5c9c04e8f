#pragma once

// Storing orders on one hot row, for any OrderStore.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "../tests/support/status.hpp"
#include "../tests/support/temp_dir.hpp"
#include "../tests/support/threads.hpp"
#include "round.hpp"
#include "seckill/sale/sale.hpp"
#include "seckill/store/sql_connection.hpp"

namespace seckill::bench {

using test::must;
using test::TempDir;

// Ids that arrive in no particular order, as real buyers' do.
inline std::string buyer_id(std::size_t index) {
  return std::to_string(static_cast<std::uint32_t>(index * 2'654'435'761U));
}

// From the first purchase until the last order is stored.
inline void store_through_sale(Round& round, const std::shared_ptr<OrderStore>& store) {
  const TempDir dir;
  const auto units = static_cast<std::int64_t>(round.operations());
  const std::string id = dir.path().filename();
  const auto sale = must(Sale::open(
      store,
      {.id = id, .stock = units, .journal = dir / "journal", .max_backlog = round.operations()}));
  round.run_job([&] {
    for (std::size_t index = 0; index < round.operations(); ++index) {
      keep(sale->buy({.buyer = buyer_id(index)}).outcome);
    }
    must(sale->drain(std::chrono::minutes(5)));
  });
  round.check(must(store->tally(id)).placed == units, "every order was stored");
}

// The usual way, at its leanest: prepared statements, one narrow row per order, no change feed.
// It is so slow that it stores only a sample of the round's orders.
inline void store_each_in_a_transaction(
    Round& round, int clients, std::string_view begin,
    const std::function<std::unique_ptr<SqlConnection>()>& connect) {
  const int share = static_cast<int>(round.operations()) / 20 / clients;
  const std::int64_t orders = std::int64_t{share} * clients;
  std::vector<std::unique_ptr<SqlConnection>> connections(static_cast<std::size_t>(clients));
  std::ranges::generate(connections, connect);
  SqlConnection& admin = *connections.front();
  for (const char* statement :
       {"DROP TABLE IF EXISTS item", "DROP TABLE IF EXISTS bought",
        "CREATE TABLE item (id INTEGER PRIMARY KEY, stock BIGINT CHECK (stock >= 0))",
        "CREATE TABLE bought (buyer VARCHAR(255) PRIMARY KEY)"}) {
    must(admin.execute(statement));
  }
  must(admin.execute("INSERT INTO item VALUES (1, ?)", {orders}));

  round.run_sample(static_cast<std::size_t>(orders), [&] {
    test::race(clients, [&](int client) {
      SqlConnection& db = *connections[static_cast<std::size_t>(client)];
      for (int index = client * share; index < (client + 1) * share; ++index) {
        must(db.execute(begin));
        must(db.execute("INSERT INTO bought VALUES (?)",
                        {buyer_id(static_cast<std::size_t>(index))}));
        must(db.execute("UPDATE item SET stock = stock - 1 WHERE id = ?", {1}));  // Last: it locks.
        must(db.execute("COMMIT"));
      }
    });
  });
  std::int64_t left = -1;
  must(admin.select("SELECT stock FROM item", {},
                    [&](const SqlRow& row) { left = row.integer(0); }));
  round.check(left == 0, "every order was stored");
}

}  // namespace seckill::bench
