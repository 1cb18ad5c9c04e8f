// Sale::buy beside the cheapest things that a service could do instead, and SQLite's hot row.

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <vector>

#include "harness.hpp"
#include "seckill/sqlite.hpp"
#include "seckill/store/memory_store.hpp"
#include "stores.hpp"

namespace seckill::bench {
namespace {

std::vector<std::string> buyer_ids(std::size_t first, std::size_t count) {
  std::vector<std::string> ids(count);
  for (std::string& id : ids) id = buyer_id(first++);
  return ids;
}

void buy_sold_out(Round& round) {
  constexpr std::size_t stock = 100;
  constexpr std::size_t losers = 4096;
  const auto sale = must(Sale::open(std::make_shared<MemoryStore>(),
                                    {.id = "sale", .stock = stock, .journal = no_journal}));
  for (const std::string& id : buyer_ids(losers, stock)) keep(sale->buy({.buyer = id}).outcome);
  must(sale->drain(std::chrono::seconds(10)));
  const std::vector<std::string> ids = buyer_ids(0, losers);
  const std::size_t refused = round.run([&](std::size_t index) {
    return sale->buy({.buyer = ids[index % losers]}).outcome == Outcome::sold_out;
  });
  round.check(refused == round.operations(), "every buyer heard sold_out");
}

void read_clock(Round& round) {
  const auto start = std::chrono::steady_clock::now();
  const std::size_t later =
      round.run([&](std::size_t /*index*/) { return std::chrono::steady_clock::now() >= start; });
  round.check(later == round.operations(), "the clock never went back");
}

// The writer is stopped, since the peer stores no orders either.
void buy_winner(Round& round) {
  const TempDir dir;
  const auto sale = must(Sale::open(std::make_shared<MemoryStore>(),
                                    {.id = "sale",
                                     .stock = static_cast<std::int64_t>(round.operations()),
                                     .journal = dir / "journal",
                                     .max_backlog = round.operations(),
                                     .workers = std::make_shared<Workers>(0)}));
  const std::vector<std::string> ids = buyer_ids(0, round.operations());
  const std::size_t won = round.run([&](std::size_t index) {
    return sale->buy({.buyer = ids[index]}).outcome == Outcome::queued;
  });
  round.check(won == round.operations(), "every buyer won");
}

void write_record(Round& round) {
  const TempDir dir;
  const int file = ::open((dir / "log").c_str(), O_WRONLY | O_CREAT | O_APPEND, S_IRUSR | S_IWUSR);
  const std::array<char, 64> record{};
  const std::size_t written = round.run([&](std::size_t /*index*/) {
    return ::write(file, record.data(), record.size()) == std::ssize(record);
  });
  ::close(file);
  round.check(written == round.operations(), "every record was written");
}

void sqlite_through_sale(Round& round) {
  const TempDir dir;
  store_through_sale(round, must(SqliteStore::open(dir / "shop.db")));
}

void sqlite_transaction_each(Round& round) {
  const TempDir dir;
  store_each_in_a_transaction(round, 1, "BEGIN IMMEDIATE", [&] {
    return must(SqliteConnection::open(dir / "shop.db", std::chrono::seconds(5)));
  });
}

const Family sale_rows([](Table& table) {
  table.row("sale/buy sold out", {.operations = 4'000'000, .threads = {{1, 1}, {2}, {8}}})
      .ours("Sale::buy", buy_sold_out)
      .peer("one steady_clock::now()", read_clock);

  table.row("sale/buy winner", {.operations = 60'000, .threads = {{1, 3}, {2}, {8}}})
      .ours("Sale::buy, journalled", buy_winner)
      .peer("write() of one record", write_record);

  table.row("store/sqlite hot row", {.operations = 20'000, .threads = {{1, 30}}})
      .ours("Sale on SqliteStore", sqlite_through_sale)
      .peer("a transaction per order", sqlite_transaction_each);
});

}  // namespace
}  // namespace seckill::bench
