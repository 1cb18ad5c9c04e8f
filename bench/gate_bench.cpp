// StockGate over a shop's own tables: its losers beside those of Sale, its orders beside a
// transaction per order, and floods of buyers who arrive at a fixed rate whatever the answers.

#include <algorithm>
#include <chrono>
#include <memory>
#include <string>
#include <vector>

#include "flood.hpp"
#include "harness.hpp"
#include "peer_orders.hpp"
#include "support/memory_shop.hpp"

namespace seckill::bench {
namespace {

using namespace std::chrono_literals;

// 100 units are sold, and then `is_loser` is timed.
void time_losers(Round& round, const auto& win, const auto& is_loser) {
  constexpr std::size_t losers = 4096;
  const std::vector<std::string> ids = buyer_ids(losers + 100);
  for (std::size_t i = losers; i < ids.size(); ++i) win(Purchase{ids[i]});
  const std::size_t refused =
      round.run([&](std::size_t index) { return is_loser(Purchase{ids[index % losers]}); });
  round.check(refused == round.operations(), "every buyer heard sold_out");
}

void gate_loser(Round& round) {
  const auto gate = must(StockGate::open(std::make_shared<test::MemoryShop>(100)));
  const auto loses = [&](const Purchase& one) { return gate->buy(one) == Bought::sold_out; };
  time_losers(round, loses, loses);
}

void sale_loser(Round& round) {
  const auto sale = must(Sale::open(std::make_shared<MemoryStore>(),
                                    {.id = "s", .stock = 100, .journal = no_journal}));
  const auto loses = [&](const Purchase& one) {
    return sale->buy(one).outcome == Outcome::sold_out;
  };
  const auto win = [&](const Purchase& one) {
    loses(one);
    must(sale->drain(patience));
  };
  time_losers(round, win, loses);
}

std::unique_ptr<StockGate> open_gate(const Site& site, StockGateOptions options = {},
                                     bool unique_index = true) {
  options.item = "sale";
  SqlStockOptions statements = PlainOrders::statements();
  statements.unique_index = unique_index;
  return must(StockGate::open(site.stock_backend(statements), std::move(options)));
}

// Returns the orders a second with so many buyers at a time, each followed at once by the next.
double orders_a_second(StockGate& gate, std::size_t first, std::size_t orders, std::size_t lanes) {
  const auto buy = [&](Crowd& crowd, std::size_t index) {
    gate.buy_async({BuyerId(first + index).text()}, [&crowd, index](Bought heard) {
      const Answer otherwise = heard == Bought::busy ? Answer::retry : Answer::bad;
      crowd.answer(index, heard == Bought::stored ? Answer::good : otherwise);
    });
  };
  const Stopwatch watch;
  require(Crowd::run(orders, lanes, buy), "every buyer won");
  return per_second(orders, watch);
}

std::size_t stored_orders(SqlConnection& db) {
  std::size_t orders = 0;
  must(db.select("SELECT COUNT(*) FROM bought", {},
                 [&](const SqlRow& row) { orders = static_cast<std::size_t>(row.integer(0)); }));
  return orders;
}

void beside_peer(Trial& trial, Site& site) {
  const double peer = transaction_per_order(trial, site, buyer_ids(20'000));
  const auto db = site.connect();
  const std::size_t before = stored_orders(*db);
  const auto orders = trial.scaled<std::size_t>(50'000);
  const double ours = orders_a_second(*open_gate(site), 0, orders, purchases_in_flight);
  const std::size_t more = orders / 10;
  const std::size_t first = orders;
  const double searching =
      orders_a_second(*open_gate(site, {}, false), first, more, purchases_in_flight);
  require(PlainOrders::holds(*db, before + orders + more), "every order was stored");
  trial.record("orders a second", ours);
  trial.record("peer: a transaction per order, orders a second", peer);
  trial.record("ratio to the peer", ours / peer);
  trial.record("then without unique_index, orders a second", searching);
}

// Offers a million purchases a second for five seconds, from `buyers` different buyers. Meanwhile
// an ordinary checkout sells from the same row every 200 ms.
void flood_gate(Trial& trial, const Site& site, StockGateOptions options, std::size_t buyers,
                bool new_keys = false) {
  const auto db = site.connect();
  PlainOrders::create(*db);
  Flood flood(1e6, trial.scaled(5.0));
  const auto gate = open_gate(site, std::move(options));
  Bystander till(
      [&](std::size_t turn) { PlainOrders::place(*db, "till-" + std::to_string(turn)); });
  const Stopwatch watch;
  flood.run([&](std::size_t index) {
    const std::string key = new_keys ? std::to_string(index) : "";
    gate->buy_async({BuyerId(index % buyers).text(), key},
                    [&, index](Bought /*heard*/) { flood.answered(index); });
  });
  const double seconds = watch.seconds();
  const std::vector<double> checkout_ms = till.stop();
  must(gate->shutdown(patience));

  const StockGateStats stats = gate->stats();
  const std::size_t stored = stats.count(Bought::stored);
  require(stats.errors == 0 && PlainOrders::holds(*db, stored + checkout_ms.size()),
          "exactly the buyers who heard stored have orders");
  trial.record("stored a second", static_cast<double>(stored) / seconds);
  trial.record("stored", static_cast<double>(stored));
  trial.record("purchases that reached the database", static_cast<double>(stats.sent));
  trial.record("slowest checkout, ms", std::ranges::max(checkout_ms));
  flood.record(trial);
}

constexpr std::size_t all_new = ~std::size_t{0};

// For comparison, as many orders then come from buyers who wait for each other.
void flood_of_new_buyers(Trial& trial, Site& site) {
  flood_gate(trial, site, {}, all_new);
  const double flooded = trial.figures[0].value;
  const auto orders = static_cast<std::size_t>(trial.figures[1].value);
  for (const std::size_t lanes : {200U, 2048U}) {
    const auto db = site.connect();
    for (const char* drop : {"DROP TABLE bought", "DROP TABLE item"}) must(db->execute(drop));
    PlainOrders::create(*db);
    const double rate = orders_a_second(*open_gate(site, {.batch_time = 1s}), 0, orders, lanes);
    trial.record("% of the rate with " + std::to_string(lanes) + " buyers at a time",
                 100 * flooded / rate);
  }
}

void flood_of_repeats(Trial& trial, Site& site) { flood_gate(trial, site, {}, 1000); }

std::shared_ptr<RedisClient> empty_redis() {
  shared_redis().cli({"FLUSHALL"});
  return must(RedisClient::connect(shared_redis().url()));
}

void flood_behind_bucket(Trial& trial, Site& site) {
  const auto bucket = must(
      RedisTokenBucket::create(empty_redis(), "all", {.tokens = 1000, .per = 1s, .burst = 100}));
  flood_gate(trial, site, {.limiter = bucket}, all_new);
}

// Each bot may try once a minute, and changes its key each time.
void flood_of_bots(Trial& trial, Site& site) {
  const auto each = must(RedisKeyed<TokenBucket>::create(empty_redis(), "each",
                                                         {.tokens = 1, .per = 1min, .burst = 1}));
  flood_gate(trial, site, {.buyer_limiter = each}, 5000, true);
}

const Family gate_rows([](Table& table) {
  table.row("gate/buy sold out", {.operations = 4'000'000, .threads = {{1}, {2}}})
      .ours("StockGate::buy", gate_loser)
      .reference("Sale::buy", sale_loser);

  const auto add = [&](const std::string& name, Runs runs, Database database,
                       void (*play)(Trial&, Site&)) {
    table.studies.push_back({"gate/" + name, runs, [=](Trial& trial) {
                               Site site(database, Front::journal);
                               play(trial, site);
                             }});
  };
  for (const auto& [name, database] : {std::pair{"sqlite", Database::sqlite},
                                       {"postgres", Database::postgres},
                                       {"mariadb", Database::mariadb}}) {
    add(std::string("orders/") + name, Runs::each_round, database, beside_peer);
    add(std::string("flood/new buyers/") + name, Runs::once, database, flood_of_new_buyers);
  }
  add("flood/repeats", Runs::once, Database::postgres, flood_of_repeats);
  add("flood/bucket", Runs::once, Database::postgres, flood_behind_bucket);
  add("flood/bots", Runs::once, Database::postgres, flood_of_bots);
});

}  // namespace
}  // namespace seckill::bench
