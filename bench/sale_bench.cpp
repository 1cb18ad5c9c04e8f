// Sale::buy beside the cheapest things that a service could do instead, and SQLite's hot row
// and expiry.

#include <fcntl.h>
#include <unistd.h>

#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "growth.hpp"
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

// A sale on SQLite whose holds fall due a round's worth at a time. It lasts from round to round.
class Holds {
 public:
  Holds(std::size_t cohorts, std::size_t cohort)
      : cohort_(cohort),
        sale_(must(Sale::open(must(SqliteStore::open(dir_ / "shop.db")),
                              {.id = "sale",
                               .stock = static_cast<std::int64_t>(cohorts * cohort),
                               .journal = no_journal,
                               .workers = std::make_shared<Workers>(0),
                               .pay_within = std::chrono::seconds(cohorts),
                               .clock = clock_}))) {
    for (std::size_t second = 0; second < cohorts; ++second) {
      clock_.advance(std::chrono::seconds(1));
      sell();
    }
  }

  void expire(Round& round) {
    clock_.advance(std::chrono::seconds(1));
    round.run_job([&] { must(sale_->drain(std::chrono::minutes(1))); });
    round.check(std::cmp_equal(sale_->stats().available, cohort_), "the due holds expired");
    sell();
  }

 private:
  void sell() {
    for (std::size_t i = 0; i < cohort_; ++i)
      keep(sale_->buy({.buyer = buyer_id(sold_++)}).outcome);
    must(sale_->drain(std::chrono::minutes(1)));
  }

  TempDir dir_;
  ManualClock clock_;
  std::size_t cohort_;
  std::size_t sold_ = 0;
  std::unique_ptr<Sale> sale_;
};

template <std::size_t Cohorts>
void expire_holds(Round& round) {
  const bool quick = round.operations() < 1000;
  static Holds holds(quick ? Cohorts / 10 : Cohorts, round.operations());
  holds.expire(round);
}

// All of the stock is sold and none of it stored, so the backlog grows with it.
template <Outcome Timed>
void buy_at_size(Round& round, std::size_t stock) {
  const double before = resident_bytes();
  const auto sale =
      must(Sale::open(std::make_shared<MemoryStore>(), {.id = "sale",
                                                        .stock = static_cast<std::int64_t>(stock),
                                                        .journal = no_journal,
                                                        .max_backlog = stock,
                                                        .workers = std::make_shared<Workers>(0)}));
  bool exact = true;
  const auto all_hear = [&](std::size_t first, std::size_t count, Outcome outcome) {
    std::size_t heard = 0;
    for (std::size_t index = first; index < first + count; ++index) {
      heard += sale->buy({.buyer = buyer_id(index)}).outcome == outcome ? 1U : 0U;
    }
    exact = exact && heard == count;
  };
  const auto win = [&] { all_hear(0, stock, Outcome::queued); };
  if constexpr (Timed == Outcome::queued) {
    round.run_sample(stock, win);
  } else {
    win();
    round.run_job([&] { all_hear(stock, round.operations(), Outcome::sold_out); });
  }
  round.check(exact, "the stock was sold exactly");
  round.set_bytes_per_key((resident_bytes() - before) / static_cast<double>(stock));
  sale->shutdown(Duration::zero()).IgnoreError();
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

  table.row("store/sqlite expire 1,000", {.operations = 1024, .threads = {{1, 0.5}}})
      .ours("of 1,000,000 holds", expire_holds<1000>)
      .peer("the same, of 10,000 holds", expire_holds<10>);

  add_growth_rows(table, "sale winner by stock", {million, {{1}}}, "Sale",
                  buy_at_size<Outcome::queued>);
  add_growth_rows(table, "sale loser by stock", {million, {{1}}}, "Sale",
                  buy_at_size<Outcome::sold_out>);
});

}  // namespace
}  // namespace seckill::bench
