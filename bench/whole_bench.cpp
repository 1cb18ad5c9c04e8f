// Whole sales on real stores: the rush, the payments and the reopening; a quiet sale; thousands of
// idle ones; and a million holds that expire at once. It makes only calls that the manual shows.

#include <sys/resource.h>
#include <sys/stat.h>

#include <algorithm>
#include <atomic>
#include <chrono>
#include <ctime>
#include <filesystem>
#include <future>
#include <iterator>
#include <memory>
#include <random>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "buyers.hpp"
#include "harness.hpp"
#include "peer_orders.hpp"
#include "seckill/testing/manual_clock.hpp"
#include "sites.hpp"
#include "support/threads.hpp"
#include "timing.hpp"
#include "waiting.hpp"
#include "watching.hpp"

namespace seckill::bench {
namespace {

using namespace std::chrono_literals;

// A flood, while one thread follows 1,000 of the orders to `placed` and another pays for the
// first ones, one at a time. Returns how many it paid for.
std::size_t watched_flood(Trial& trial, const Site& site, Sale& sale, Ids buyers) {
  const std::size_t stride = buyers.size() / 1000;
  std::vector<double> to_placed;
  std::vector<double> to_pay;
  std::future<void> follower;
  std::future<void> payer;
  // Destroyed first, so that a failed flood breaks these promises and ends both threads.
  std::vector<std::promise<Stopwatch>> wins(1000);
  std::promise<void> end;

  std::vector<std::future<Stopwatch>> won;
  std::ranges::transform(wins, std::back_inserter(won), &std::promise<Stopwatch>::get_future);
  follower = std::async(std::launch::async, [&, samples = std::move(won)]() mutable {
    for (std::size_t sample = 0; sample < samples.size(); ++sample) {
      const Stopwatch watch = samples[sample].get();
      await_placed(sale, buyers[sample * stride], 2ms);
      to_placed.push_back(watch.ms());
    }
  });
  payer = std::async(std::launch::async, [&, ended = end.get_future()] {
    do {
      const std::string& buyer = buyers[to_pay.size()];
      await_placed(sale, buyer, 2ms);
      to_pay.push_back(pay(sale, buyer));
    } while (ended.wait_for(20ms) == std::future_status::timeout);
  });
  const Stopwatch watch;
  flood(site, sale, buyers, [&](std::size_t index) {
    if (index % stride == 0) wins[index / stride].set_value({});
  });
  trial.record("orders a second", per_second(buyers.size(), watch));
  end.set_value();
  follower.get();
  payer.get();
  record_latency(trial, "buy to placed in the flood", to_placed);
  record_latency(trial, "a lone payment in the flood", to_pay);
  return to_pay.size();
}

// Returns how many payments a second are confirmed, when each of `payers` pays for their order.
double payment_rate(Sale& sale, Ids payers) {
  const auto confirm = [&](Crowd& crowd, std::size_t index) {
    sale.confirm_payment_async({payers[index]}, payers[index], [&crowd, index](auto payment) {
      const bool counted =
          payment.ok() && (*payment == Payment::paid || *payment == Payment::already_paid);
      const Answer otherwise = payment.ok() ? Answer::bad : Answer::retry;
      crowd.answer(index, counted ? Answer::good : otherwise);
    });
  };
  const Stopwatch watch;
  require(Crowd::run(payers.size(), commands_in_flight, confirm), "every payment counted");
  return per_second(payers.size(), watch);
}

// Up to 100,000 of the buyers pay, in random order. Returns how many.
std::size_t pay_in_bulk(Trial& trial, Sale& sale, Ids buyers) {
  std::vector<std::string> payers(buyers.begin(), buyers.end());
  std::ranges::shuffle(payers, std::mt19937_64(2));
  payers.resize(std::min(payers.size(), trial.scaled<std::size_t>(100'000)));
  trial.record("payments a second", payment_rate(sale, payers));
  return payers.size();
}

template <std::size_t Orders>
void whole_sale(Trial& trial, Site& site) {
  const std::size_t orders = trial.scaled(Orders);
  const std::vector<std::string> ids = buyer_ids(orders + 2);  // Two come after a reopening.
  const Ids buyers = Ids(ids).first(orders);
  const double peer = transaction_per_order(trial, site, buyers);

  auto sale = site.open("sale", ids.size());
  std::size_t paid = 0;
  if constexpr (Orders >= 1'000'000) {
    paid = watched_flood(trial, site, *sale, buyers);
  } else {  // Over too soon to sample.
    const Stopwatch watch;
    flood(site, *sale, buyers);
    trial.record("orders a second", per_second(orders, watch));
  }
  trial.record("peer: a transaction per order, orders a second", peer);
  trial.record("ratio to the peer", trial.figures.front().value / peer);
  paid += pay_in_bulk(trial, *sale, buyers.subspan(paid));

  std::size_t sold = orders;
  const auto reopen = [&](const char* name, bool flush) {
    must(sale->shutdown(patience));
    sale.reset();
    site.disconnect();
    if (flush) shared_redis().cli({"FLUSHALL"});
    const Stopwatch watch;
    sale = site.open("sale", ids.size());
    win(*sale, ids[sold++]);
    trial.record(name, watch.ms());
    require(sale->buy({.buyer = buyers.back()}).outcome == Outcome::duplicate, "it knows buyers");
  };
  reopen("reopening until it sells, ms", false);
  if (site.has_redis()) reopen("the same after a flush of Redis, ms", true);

  must(sale->drain(patience));
  const Audit audit = must(sale->audit());
  require(audit.balanced() && std::cmp_equal(audit.paid, paid) &&
              std::cmp_equal(audit.placed, sold - paid),
          "every order and payment was stored");
}

// The same flood on one unnamed item, on carts of three lines, and on one line among 10,000 items.
void carts(Trial& trial, Site& site) {
  const std::vector<std::string> buyers = buyer_ids(trial.scaled<std::size_t>(100'000));
  const auto stock = std::ssize(buyers);
  std::mt19937_64 random(3);
  const auto sell = [&](const std::string& name, std::size_t items, std::size_t each) {
    SaleOptions options{.id = name, .stock = items == 0 ? stock : 0, .max_per_buyer = 3};
    while (options.items.size() < items) {
      options.items.push_back({"sku-" + std::to_string(options.items.size()), stock});
    }
    std::vector<Line> lines(buyers.size() * each);
    for (std::size_t i = 0; items > 0 && i < lines.size(); ++i) {
      lines[i].item = options.items[(each == 1 ? random() : i) % items].id;
    }
    const Stopwatch opening;
    const auto sale = site.open(options);
    if (each == 1) trial.record("creating and opening a sale of 10,000 items, ms", opening.ms());
    const Stopwatch watch;
    flood(site, *sale, buyers, [](std::size_t /*index*/) {}, lines);
    trial.record(name + ", orders a second", per_second(buyers.size(), watch));
    require(must(sale->audit()).placed == std::max(stock, std::ssize(lines)),
            "every line was stored");
  };
  sell("one item", 0, 0);
  sell("three lines", 3, 3);
  sell("one line among 10,000 items", 10'000, 1);
}

// 50,000 buyers, in random order, each change their cart and then begin to pay.
void checkout(Trial& trial, Site& site) {
  std::vector<std::string> buyers = buyer_ids(trial.scaled<std::size_t>(50'000));
  const auto sale = site.open({.id = "sale", .stock = 2 * std::ssize(buyers), .max_per_buyer = 2});
  flood(site, *sale, buyers);
  std::ranges::shuffle(buyers, std::mt19937_64(4));
  const auto time_calls = [&](const char* name, const auto& start) {
    const auto call = [&](Crowd& crowd, std::size_t index) {
      start(OrderRef{buyers[index]}, [&crowd, index](const absl::Status& status) {
        const Answer otherwise = absl::IsFailedPrecondition(status) ? Answer::bad : Answer::retry;
        crowd.answer(index, status.ok() ? Answer::good : otherwise);
      });
    };
    const Stopwatch watch;
    require(Crowd::run(buyers.size(), commands_in_flight, call), "every call succeeded");
    trial.record(name, per_second(buyers.size(), watch));
  };
  time_calls("change_order, a second", [&](OrderRef order, auto done) {
    sale->change_order_async(order, {.key = "more", .quantity = 2}, done);
  });
  time_calls("begin_payment, a second", [&](OrderRef order, auto done) {
    sale->begin_payment_async(order, [done](const auto& deadline) { done(deadline.status()); });
  });
  require(must(sale->audit()).available == 0, "every cart was changed");
}

// One buyer at a time, each after a pause.
void quiet_sale(Trial& trial, Site& site) {
  const std::vector<std::string> buyers = buyer_ids(trial.scaled<std::size_t>(200));
  const auto sale = site.open("sale", buyers.size());
  std::vector<double> to_placed;
  std::vector<double> to_pay;
  for (const std::string& buyer : buyers) {
    std::this_thread::sleep_for(3ms);
    const Stopwatch watch;
    win(*sale, buyer);
    await_placed(*sale, buyer, 20us);
    to_placed.push_back(watch.ms());
    std::this_thread::sleep_for(3ms);
    to_pay.push_back(pay(*sale, buyer));
  }
  record_latency(trial, "buy to placed", to_placed);
  record_latency(trial, "a payment", to_pay);
}

double disk_bytes(const std::filesystem::path& folder) {
  double bytes = 0;
  for (const auto& file : std::filesystem::recursive_directory_iterator(folder)) {
    struct stat facts{};
    if (::stat(file.path().c_str(), &facts) == 0)
      bytes += 512 * static_cast<double>(facts.st_blocks);
  }
  return bytes;
}

double thread_count() {
  return static_cast<double>(
      std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task")));
}

// Each journal is an open file.
void allow_many_files() {
  rlimit files{};
  ::getrlimit(RLIMIT_NOFILE, &files);
  files.rlim_cur = files.rlim_max;
  ::setrlimit(RLIMIT_NOFILE, &files);
}

void record_idle_load(Trial& trial, const Site& site) {
  const auto commands = [&] {
    return site.has_redis() ? redis_info("total_commands_processed") : 0;
  };
  std::this_thread::sleep_for(trial.scaled(site.count_lag()));
  const auto queries_before = site.queries();
  const double commands_before = commands();
  const std::clock_t cpu_before = std::clock();
  const Stopwatch watch;
  std::this_thread::sleep_for(trial.scaled(4000ms));
  const double cpu = static_cast<double>(std::clock() - cpu_before) / CLOCKS_PER_SEC;
  const double seconds = watch.seconds();
  if (queries_before)
    trial.record("queries a second", (*site.queries() - *queries_before) / seconds);
  if (site.has_redis()) {
    trial.record("Redis commands a second", (commands() - commands_before) / seconds);
  }
  trial.record("this process's CPU, % of a core", 100 * cpu / seconds);
}

// 2,000 sales of 1,000 units, each with an unpaid hold, that nobody visits.
void idle_sales(Trial& trial, Site& site) {
  allow_many_files();
  const std::size_t payments = trial.quick ? 1 : 15;
  const std::vector<std::string> buyers = buyer_ids(2 * payments + 1);
  const double memory_before = resident_bytes();
  const double threads_before = thread_count();
  std::vector<std::unique_ptr<Sale>> sales;
  sales.push_back(site.open("0", 1000));
  flood(site, *sales.front(), buyers);
  const auto median_payment = [&](std::size_t first) {
    std::vector<double> ms;
    for (const std::string& buyer : Ids(buyers).subspan(first, payments)) {
      std::this_thread::sleep_for(10ms);
      ms.push_back(pay(*sales.front(), buyer));
    }
    return quantile(ms, 0.5);
  };
  trial.record("a payment while the sale is alone, p50 ms", median_payment(0));

  sales.resize(trial.scaled<std::size_t>(2000));
  std::atomic<std::size_t> next = 1;
  const auto open_some = [&] {
    for (std::size_t index = next++; index < sales.size(); index = next++) {
      sales[index] = site.open(std::to_string(index), 1000);
      win(*sales[index], buyers.back());
      await_placed(*sales[index], buyers.back(), 1ms);
    }
  };
  // Many at once, since each round trip waits behind the load of the sales already open.
  const Stopwatch watch;
  std::vector<std::future<void>> openers(64);
  std::ranges::generate(openers, [&] { return std::async(std::launch::async, open_some); });
  std::ranges::for_each(openers, &std::future<void>::get);
  trial.record("opening them all, ms", watch.ms());
  record_idle_load(trial, site);
  trial.record("a payment among the idle sales, p50 ms", median_payment(payments));
  trial.record("memory, MB", (resident_bytes() - memory_before) / 1e6);
  if (!site.has_redis()) trial.record("journals on disk, MB", disk_bytes(site.journals()) / 1e6);
  trial.record("threads", thread_count() - threads_before);
}

void mass_expiry(Trial& trial, Site& site) {
  const std::vector<std::string> buyers = buyer_ids(trial.quick ? 2000 : 1'000'000);
  ManualClock clock;
  const auto sale = site.open("sale", buyers.size(), clock);
  const Stopwatch storing;
  flood(site, *sale, buyers);
  const double stored_in = storing.ms();
  trial.record("storing the orders, ms", stored_in);
  require(sale->stats().available == 0, "every unit was held");

  clock.advance(2h);
  const Stopwatch watch;
  // A sale cannot see a manual clock move, so drain() tells it.
  auto drained = std::async(std::launch::async, [&] { return sale->drain(patience); });
  poll(1ms, [&] { return sale->stats().available > 0; });
  trial.record("until the first unit is back, ms", watch.ms());
  poll(1ms, [&] { return std::cmp_equal(sale->stats().available, buyers.size()); });
  trial.record("until the last, ms", watch.ms());
  trial.record("the rate of expiring, over the rate of storing", stored_in / watch.ms());
  must(drained.get());
  require(must(sale->audit()).placed == 0, "every hold expired");
}

// Every hold expires, and then every buyer pays.
template <std::size_t Orders>
void late_payments(Trial& trial, Site& site) {
  const std::vector<std::string> buyers = buyer_ids(trial.quick ? 2000 : Orders);
  for (const Deduct deduct : {Deduct::on_order, Deduct::on_payment}) {
    const std::string name(to_string(deduct));
    ManualClock clock;
    const auto sale =
        site.open({.id = name, .stock = std::ssize(buyers), .deduct = deduct, .clock = clock});
    flood(site, *sale, buyers);
    clock.advance(2h);
    must(sale->drain(patience));
    require(must(sale->audit()).placed == 0, "every hold expired");
    trial.record(name + ", payments a second", payment_rate(*sale, buyers));
  }
}

void add_studies(Table& table, const std::string& store, Database database, Front front,
                 Setup setup = Setup::defaults) {
  const auto add = [&](const std::string& name, Runs runs, void (*play)(Trial&, Site&)) {
    table.studies.push_back({name, runs, [=](Trial& trial) {
                               Site site(database, front, setup);
                               play(trial, site);
                             }});
  };
  add("whole/" + store + "/20k", Runs::each_round, whole_sale<20'000>);
  add("whole/" + store + "/1M", Runs::once, whole_sale<1'000'000>);
  if (setup != Setup::defaults) return;
  add("carts/" + store, Runs::once, carts);
  add("checkout/" + store, Runs::once, checkout);
  add("quiet/" + store, Runs::once, quiet_sale);
  add("watch/" + store, Runs::once, watched_sale);
  add("waiting/" + store, Runs::once, waiting_list);
  add("idle/" + store, Runs::once, idle_sales);
  add("expiry/" + store, Runs::once, mass_expiry);
  add("late/" + store + "/10k", Runs::once, late_payments<10'000>);
  add("late/" + store + "/100k", Runs::once, late_payments<100'000>);
}

const Family whole_studies([](Table& table) {
  add_studies(table, "sqlite", Database::sqlite, Front::journal);
  add_studies(table, "postgres", Database::postgres, Front::journal);
  add_studies(table, "pgbouncer", Database::postgres, Front::journal, Setup::pgbouncer);
  add_studies(table, "mariadb", Database::mariadb, Front::journal);
  add_studies(table, "mariadb-512MB", Database::mariadb, Front::journal, Setup::large_cache);
  add_studies(table, "redis", Database::postgres, Front::redis);
});

}  // namespace
}  // namespace seckill::bench
