// Sale::buy beside the cheapest things that a service could do instead.

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "crowd.hpp"
#include "growth.hpp"
#include "harness.hpp"
#include "seckill/sale/sale.hpp"
#include "seckill/store/memory_store.hpp"

namespace seckill::bench {
namespace {

void buy_sold_out(Round& round) {
  constexpr std::size_t stock = 100;
  constexpr std::size_t losers = 4096;
  const auto sale = must(Sale::open(std::make_shared<MemoryStore>(),
                                    {.id = "sale", .stock = stock, .journal = no_journal}));
  const std::vector<std::string> ids = buyer_ids(losers + stock);
  for (std::size_t i = losers; i < ids.size(); ++i) keep(sale->buy({.buyer = ids[i]}).outcome);
  must(sale->drain(std::chrono::seconds(10)));
  const std::size_t refused = round.run([&](std::size_t index) {
    return sale->buy({.buyer = ids[index % losers]}).outcome == Outcome::sold_out;
  });
  round.check(refused == round.operations(), "every buyer heard sold_out");
}

// Each buyer asks for one of `Items` deals, all of which have ended although the sale is open.
template <std::size_t Items>
void buy_ended_deal(Round& round) {
  std::vector<Item> items;
  items.reserve(Items);
  for (std::size_t i = 0; i < Items; ++i) {
    items.push_back({.id = "deal-" + std::to_string(i),
                     .stock = 100,
                     .closes_at = Clock().wall() - std::chrono::hours(1)});
  }
  const auto sale = must(Sale::open(std::make_shared<MemoryStore>(),
                                    {.id = "sale", .journal = no_journal, .items = items}));
  const std::vector<std::string> ids = buyer_ids(4096);
  const std::size_t refused = round.run([&](std::size_t index) {
    const std::array cart{Line{items[index % Items].id}};
    return sale->buy({.buyer = ids[index % ids.size()], .lines = cart}).outcome == Outcome::closed;
  });
  round.check(refused == round.operations(), "every buyer heard closed");
}

void read_clock(Round& round) {
  const auto start = std::chrono::steady_clock::now();
  const std::size_t later =
      round.run([&](std::size_t /*index*/) { return std::chrono::steady_clock::now() >= start; });
  round.check(later == round.operations(), "the clock never went back");
}

// Every buyer wins a unit of `Lines` of the `Items`, or of the one unnamed item. The committer is
// stopped, since the peer stores no orders either.
template <std::size_t Items = 0, std::size_t Lines = 0>
void buy_winner(Round& round) {
  const TempDir dir;
  const auto stock = static_cast<std::int64_t>(round.operations());
  std::vector<Item> items;
  items.reserve(Items);
  for (std::size_t i = 0; i < Items; ++i) {
    items.push_back({.id = "item-" + std::to_string(i), .stock = stock});
  }
  const auto sale = must(Sale::open(std::make_shared<MemoryStore>(),
                                    {.id = "sale",
                                     .stock = Items == 0 ? stock : 0,
                                     .journal = dir / "journal",
                                     .max_per_buyer = std::max<std::int64_t>(Lines, 1),
                                     .max_backlog = round.operations(),
                                     .workers = std::make_shared<Workers>(0),
                                     .items = items}));
  const std::vector<std::string> ids = buyer_ids(round.operations());
  // Each request has its own text, as it would off the wire.
  std::vector<std::string> wanted(round.operations() * Lines);
  std::mt19937_64 random(1);
  for (std::size_t i = 0; i < wanted.size(); ++i) {
    wanted[i] = items[(Lines == 1 ? random() : i) % items.size()].id;
  }
  const std::size_t won = round.run([&](std::size_t index) {
    std::array<Line, Lines> cart;
    for (std::size_t at = index * Lines; Line & line : cart) line.item = wanted[at++];
    return sale->buy({.buyer = ids[index], .lines = cart}).outcome == Outcome::queued;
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

// All of the stock is sold and none of it stored, so the backlog grows with it.
template <Outcome Timed>
void buy_at_size(Round& round, std::size_t stock) {
  const std::vector<std::string> ids =
      buyer_ids(stock + (Timed == Outcome::queued ? 0 : round.operations()));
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
      heard += sale->buy({.buyer = ids[index]}).outcome == outcome ? 1U : 0U;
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
  table.row("sale/buy sold out", {.operations = 4'000'000, .threads = {{1}, {2}, {8}}})
      .ours("Sale::buy", buy_sold_out)
      .reference("one steady_clock::now()", read_clock);

  table.row("sale/buy an ended deal", {.operations = 1'000'000, .threads = {{1}, {2}, {8}}})
      .ours("Sale::buy, 24 deals", buy_ended_deal<24>)
      .reference("Sale::buy, 10,000 deals", buy_ended_deal<10'000>);

  table.row("sale/buy winner", {.operations = 60'000, .threads = {{1}, {2}, {8}}})
      .ours("Sale::buy, journalled", buy_winner<>)
      .reference("write() of one record", write_record);

  table.row("sale/buy a cart of three lines", {.operations = 60'000, .threads = {{1}}})
      .ours("Sale::buy, journalled", buy_winner<3, 3>)
      .reference("a sale of one unnamed item", buy_winner<>);

  table.row("sale/buy one of 10,000 items", {.operations = 60'000, .threads = {{1}}})
      .ours("Sale::buy, journalled", buy_winner<10'000, 1>)
      .reference("a sale of one unnamed item", buy_winner<>);

  add_growth_rows(table, "sale winner by stock", {million, {{1}}}, "Sale",
                  buy_at_size<Outcome::queued>);
  add_growth_rows(table, "sale loser by stock", {million, {{1}}}, "Sale",
                  buy_at_size<Outcome::sold_out>);
});

}  // namespace
}  // namespace seckill::bench
