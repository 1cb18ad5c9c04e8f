// Floods each way into a sale with far more calls than it can serve. The sale is on Redis and
// PostgreSQL with default options, and one thread confirms a payment every 200 ms throughout.

#include "flood.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include <absl/flags/flag.h>

#include "buyers.hpp"
#include "harness.hpp"
#include "polite_buyers.hpp"
#include "seckill/broker/broker.hpp"
#include "seckill/openssl/waiting_room.hpp"

ABSL_FLAG(double, flood_seconds, 5, "how long each flood lasts");
ABSL_FLAG(double, flood_rate, 1e6, "offers a second in each flood of the family `flood`");

namespace seckill::bench {
namespace {

using namespace std::chrono_literals;
using Count = std::atomic<std::size_t>;

double seconds_of(const Trial& trial) { return trial.scaled(absl::GetFlag(FLAGS_flood_seconds)); }
Flood flood_for(const Trial& trial, double share = 1) {
  return {share * absl::GetFlag(FLAGS_flood_rate), seconds_of(trial)};
}
std::size_t polite_orders(const Trial& trial) {
  return static_cast<std::size_t>(60'000 * seconds_of(trial));
}
double percent(std::size_t part, double whole) { return 100 * static_cast<double>(part) / whole; }

std::shared_ptr<RedisClient> connect() { return must(RedisClient::connect(shared_redis().url())); }

// Buys an order for each payment that the Bystander may make.
std::size_t buy_for_payer(const Trial& trial, Sale& sale) {
  const auto orders = static_cast<std::size_t>(10 + 10 * seconds_of(trial));
  for (std::size_t turn = 0; turn < orders; ++turn) win(sale, "payer-" + std::to_string(turn));
  must(sale.drain(patience));
  return orders;
}

// Runs `work` while payments are confirmed, and records the slowest. A payment that is refused for
// now is repeated, as its provider would, and that time counts.
void while_paying(Trial& trial, Sale& sale, std::size_t orders, const std::function<void()>& work) {
  Bystander payer([&](std::size_t turn) {
    const std::string buyer = "payer-" + std::to_string(turn % orders);
    poll(retry_pause, [&] { return sale.confirm_payment({buyer}, buyer).ok(); });
  });
  work();
  trial.record("slowest payment, ms", std::ranges::max(payer.stop()));
}

// Runs `work`, and returns the orders a second that were stored meanwhile.
double storing_rate(Sale& sale, const std::function<void()>& work) {
  const std::size_t before = stored_in(sale);
  const Stopwatch watch;
  work();
  return per_second(stored_in(sale) - before, watch);
}

struct Buyers {
  std::size_t regulars = 0;  // If there are any, they make 99 offers in 100, in turn.
  bool new_keys = false;     // Whether each of their clicks has a new idempotency key.
  bool join = false;         // Whether they join the waiting list if it is sold out.
};

// Floods the sales in turn with purchases, and returns the orders stored a second.
double flood_sales(Trial& trial, const std::vector<Sale*>& sales, std::size_t payable, Buyers who) {
  Flood flood = flood_for(trial);
  Waits winners;
  Count newcomers_served = 0;
  Count in_doubt = 0;
  const auto offer = [&](std::size_t index) {
    const bool regular = who.regulars > 0 && index % 100 != 0;
    const BuyerId buyer(regular ? (index - index / 100) % who.regulars : who.regulars + index);
    const std::string key = regular && who.new_keys ? std::to_string(index) : "";
    const auto done = [&, index, regular](const Reply& reply) {
      if (reply.outcome == Outcome::queued || reply.outcome == Outcome::waiting) {
        winners.add(flood.waited_ms(index));
        if (!regular) ++newcomers_served;
      }
      if (reply.outcome == Outcome::in_doubt) ++in_doubt;
      flood.answered(index);
    };
    Sale& sale = *sales[index % sales.size()];
    who.join ? sale.join_waiting_list_async({buyer.text(), key}, done)
             : sale.buy_async({buyer.text(), key}, done);
  };
  double stored = 0;
  while_paying(trial, *sales.front(), payable,
               [&] { stored = storing_rate(*sales.front(), [&] { flood.run(offer); }); });
  flood.record(trial);
  trial.record("stored a second", stored);
  trial.record("accepted", static_cast<double>(winners.count()));
  trial.record("an accepted buyer's answer, p99 ms", winners.p99_ms());
  trial.record("in doubt", static_cast<double>(in_doubt));
  if (who.regulars > 0) {
    trial.record("% of new buyers served at the first click",
                 percent(newcomers_served, static_cast<double>(flood.offers()) / 100));
  }
  return stored;
}

double flood_sale(Trial& trial, Site& site, SaleOptions options, Buyers who = {}) {
  options.id = "sale";
  options.stock = ample;
  const auto sale = site.open(std::move(options));
  const std::size_t payable = buy_for_payer(trial, *sale);
  const double stored = flood_sales(trial, {sale.get()}, payable, who);
  must(sale->drain(patience));
  require(must(sale->audit()).balanced(), "the books balance");
  return stored;
}

// The best rate is that of the same sale when it is offered only what it can take.
template <Front Where>
void new_buyers(Trial& trial) {
  const double best = polite_rate(polite_orders(trial), Where, 200);
  Site site(Database::postgres, Where);
  trial.record("% of the best rate", 100 * flood_sale(trial, site, {}) / best);
}

void repeats(Trial& trial, Site& site) { flood_sale(trial, site, {}, {.regulars = 1000}); }

auto shared_bucket(std::int64_t rate) {
  return must(
      RedisTokenBucket::create(connect(), "all", {.tokens = rate, .per = 1s, .burst = rate / 10}));
}

// Each buyer may try once a minute.
auto limit_for_each() {
  return must(
      RedisKeyed<TokenBucket>::create(connect(), "each", {.tokens = 1, .per = 1min, .burst = 1}));
}

void behind_bucket(Trial& trial, Site& site) {
  flood_sale(trial, site, {.limiter = shared_bucket(1000)});
}

void bots(Trial& trial, Site& site) {
  flood_sale(trial, site, {.buyer_limiter = limit_for_each()}, {5000, true});
}

void bots_and_bucket(Trial& trial, Site& site) {
  flood_sale(trial, site, {.limiter = shared_bucket(50'000), .buyer_limiter = limit_for_each()},
             {5000, true});
}

void three_instances(Trial& trial, Site& site) {
  std::vector<std::unique_ptr<Sale>> sales;
  for (; sales.size() < 3; site.disconnect()) {
    sales.push_back(
        site.open({.id = "sale", .stock = ample, .workers = std::make_shared<Workers>(1)}));
  }
  flood_sales(trial, {sales[0].get(), sales[1].get(), sales[2].get()},
              buy_for_payer(trial, *sales[0]), {});
  for (const auto& sale : sales) must(sale->shutdown(patience));
}

void waiting_list_joins(Trial& trial, Site& site) {
  const auto sale = site.open({.id = "sale", .stock = ample, .max_waiting = 100'000});
  const std::size_t payable = buy_for_payer(trial, *sale);
  must(sale->remove_stock(sale->available(), "all"));
  flood_sales(trial, {sale.get()}, payable, {.join = true});
}

// Takes 100 ms over each call, and has no consumer.
class SlowBroker final : public Broker {
  absl::Status publish(std::span<const Message> /*messages*/) override {
    std::this_thread::sleep_for(100ms);
    return absl::OkStatus();
  }
  absl::StatusOr<std::unique_ptr<Inbox>> subscribe(std::size_t /*prefetch*/) override {
    return absl::UnimplementedError("nobody consumes");
  }
};

void slow_broker(Trial& trial, Site& site) {
  const auto direct = [&] { return site.open("sale", ample); };
  const std::size_t payable = buy_for_payer(trial, *direct());
  auto sale = site.open({.id = "sale", .stock = ample, .broker = std::make_shared<SlowBroker>()});
  flood_sales(trial, {sale.get()}, payable, {});
  sale->shutdown(0s).IgnoreError();
}

// Floods a call other than a purchase, while the sale is otherwise quiet. `offer` must add one to
// `served` for each call that succeeds.
void flood_call(Trial& trial, Sale& sale, double share, const auto& offer) {
  const std::size_t payable = buy_for_payer(trial, sale);
  Flood flood = flood_for(trial, share);
  Count served = 0;
  while_paying(trial, sale, payable,
               [&] { flood.run([&](std::size_t index) { offer(flood, served, index); }); });
  flood.record(trial);
  trial.record("served a second", static_cast<double>(served) / flood.seconds());
}

void payment_notices(Trial& trial, Site& site) {
  const auto sale = site.open("sale", ample);
  const std::vector<std::string> buyers = buyer_ids(trial.scaled<std::size_t>(100'000));
  flood(site, *sale, buyers);
  flood_call(trial, *sale, 0.5, [&](Flood& flood, Count& served, std::size_t index) {
    const std::string& buyer = buyers[index % buyers.size()];
    sale->confirm_payment_async({buyer}, buyer, [&, index](const auto& payment) {
      if (payment.ok()) ++served;
      flood.answered(index);
    });
  });
}

// Each visitor keeps their watch for a tenth of a second's worth of offers.
void watches(Trial& trial, Site& site) {
  const auto sale = site.open("sale", ample);
  std::vector<Watch> open(50'000);
  flood_call(trial, *sale, 0.5, [&](Flood& flood, Count& served, std::size_t index) {
    open[index % open.size()] =
        must(sale->watch({BuyerId(index).text()}, [&](const Order& /*order*/) { ++served; }));
    flood.answered(index);
    if (index + 1 == flood.offers()) open.clear();
  });
}

void room_visits(Trial& trial, Site& site) {
  const auto room = must(WaitingRoom::create({.sale = "sale",
                                              .keys = {std::string(32, 'k')},
                                              .admit = 1000,
                                              .shared = must(RedisRoom::create(connect(), "s"))}));
  flood_call(trial, *site.open("sale", ample), 0.2,
             [&](Flood& flood, Count& served, std::size_t index) {
               room.visit_async({BuyerId(index).text()}, [&, index](const auto& turn) {
                 if (turn.ok()) ++served;
                 flood.answered(index);
               });
             });
}

// 1,000 threads make one blocking call after another. `call` returns whether it succeeded.
void flood_from_threads(Trial& trial, Sale& sale, const std::function<bool(std::size_t)>& call) {
  const std::size_t payable = buy_for_payer(trial, sale);
  Waits waits;
  Count next = 0;
  Count served = 0;
  const double seconds = seconds_of(trial);
  const auto work = [&] {
    const Stopwatch whole;
    std::vector<std::jthread> threads(1000);
    const auto caller = [&] {
      while (whole.seconds() < seconds) {
        const Stopwatch watch;
        const bool good = call(next++);
        waits.add(watch.ms());
        good ? void(++served) : std::this_thread::sleep_for(retry_pause);
      }
    };
    std::ranges::generate(threads, [&] { return std::jthread(caller); });
  };
  while_paying(trial, sale, payable,
               [&] { trial.record("stored a second", storing_rate(sale, work)); });
  trial.record("served a second", static_cast<double>(served) / seconds);
  trial.record("an answer, p99 ms", waits.p99_ms());
}

void blocking_buyers(Trial& trial, Site& site) {
  const auto sale = site.open("sale", ample);
  flood_from_threads(trial, *sale, [&](std::size_t index) {
    return sale->buy({BuyerId(index).text()}).outcome == Outcome::queued;
  });
}

template <bool ById>
void polling(Trial& trial, Site& site) {
  const auto sale = site.open("sale", ample);
  const std::string id = sale->order_id({"payer-0"});
  flood_from_threads(trial, *sale, [&](std::size_t /*index*/) {
    return sale->order_state(ById ? OrderRef{.id = id} : OrderRef{"payer-0"}).ok();
  });
}

// Floods a limiter by itself. `ask(index, done)` makes one request. Returns the number of grants.
double flood_limiter(Trial& trial, const auto& ask) {
  Flood flood = flood_for(trial);
  Count granted = 0;
  flood.run([&](std::size_t index) {
    ask(index, [&, index](const Decision& decision) {
      if (decision) ++granted;
      flood.answered(index);
    });
  });
  flood.record(trial);
  trial.record("granted a second", static_cast<double>(granted) / flood.seconds());
  return static_cast<double>(granted);
}

template <std::int64_t Rate>
void bucket_alone(Trial& trial, Site& /*site*/) {
  const auto bucket = shared_bucket(Rate);
  const Stopwatch watch;
  const double granted = flood_limiter(
      trial, [&](std::size_t /*index*/, auto done) { bucket->try_acquire_async(1, done); });
  require(granted <= Rate * (watch.seconds() + 0.1), "the limit held");
  trial.record("% of what the limit allows", 100 * granted / (Rate * (seconds_of(trial) + 0.1)));
}

void window_alone(Trial& trial, Site& /*site*/) {
  const auto window =
      must(RedisSlidingWindow::create(connect(), "all", {.limit = 10'000, .per = 1s}));
  flood_limiter(trial,
                [&](std::size_t /*index*/, auto done) { window->try_acquire_async(1, done); });
}

void new_keys_alone(Trial& trial, Site& /*site*/) {
  const auto each = limit_for_each();
  flood_limiter(trial, [&](std::size_t index, auto done) {
    each->try_acquire_async(BuyerId(index).text(), 1, done);
  });
}

const Family flood_studies([](Table& table) {
  const auto add = [&](const std::string& name, void (*play)(Trial&, Site&)) {
    table.studies.push_back({"flood/" + name, Runs::once, [=](Trial& trial) {
                               Site site(Database::postgres, Front::redis);
                               play(trial, site);
                             }});
  };
  table.studies.push_back({"flood/polite buyers", Runs::once,
                           [](Trial& trial) { polite_buyers(trial, polite_orders(trial)); }});
  table.studies.push_back({"flood/catalogue", Runs::once,
                           [](Trial& trial) { catalogue(trial, polite_orders(trial)); }});
  table.studies.push_back({"flood/buy/new buyers", Runs::once, new_buyers<Front::redis>});
  table.studies.push_back({"flood/buy/journal", Runs::once, new_buyers<Front::journal>});
  add("buy/repeats", repeats);
  add("buy/bucket", behind_bucket);
  add("buy/bots", bots);
  add("buy/two limiters and bots", bots_and_bucket);
  add("buy/three instances", three_instances);
  add("buy/slow broker", slow_broker);
  add("threads/buy", blocking_buyers);
  add("threads/order_state", polling<false>);
  add("threads/order ids", polling<true>);
  add("calls/joins", waiting_list_joins);
  add("calls/payments", payment_notices);
  add("calls/watch", watches);
  add("calls/room", room_visits);
  add("limiter/slow bucket", bucket_alone<1000>);
  add("limiter/fast bucket", bucket_alone<100'000>);
  add("limiter/window", window_alone);
  add("limiter/new keys", new_keys_alone);
});

}  // namespace
}  // namespace seckill::bench
