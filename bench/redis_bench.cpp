// Buying and limiting through Redis, beside the usual script call for each. The server saves
// nothing.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "crowd.hpp"
#include "harness.hpp"
#include "script_client.hpp"
#include "seckill/redis.hpp"
#include "seckill/sale/sale.hpp"
#include "seckill/store/memory_store.hpp"
#include "shared_redis.hpp"

#ifdef SECKILL_BENCH_OPENSSL
#include "seckill/openssl/waiting_room.hpp"
#endif

namespace seckill::bench {
namespace {

constexpr std::size_t in_flight = 200;

// With `items`, each has the stock, and they are named by number.
std::unique_ptr<Sale> open_sale(std::size_t stock, std::size_t writers, std::size_t items = 0) {
  shared_redis().cli({"FLUSHALL"});
  SaleOptions options{.id = "sale",
                      .stock = items == 0 ? static_cast<std::int64_t>(stock) : 0,
                      .max_per_buyer = 3,
                      .max_backlog = stock,
                      .workers = std::make_shared<Workers>(writers),
                      .reservations = must(RedisReservations::connect(shared_redis().url()))};
  for (std::size_t item = 0; item < items; ++item) {
    options.items.push_back({std::to_string(item), static_cast<std::int64_t>(stock)});
  }
  return must(Sale::open(std::make_shared<MemoryStore>(), std::move(options)));
}

Crowd::Answer good_if(bool good) { return good ? Crowd::Answer::good : Crowd::Answer::bad; }

// Returns whether the first `count` buyers all won.
bool rush(Sale& sale, const std::vector<std::string>& ids, std::size_t count) {
  return Crowd::run(count, in_flight, [&](Crowd& crowd, std::size_t index) {
    sale.buy_async({.buyer = ids[index]}, [&crowd, index](Reply reply) {
      crowd.answer(index, good_if(reply.outcome == Outcome::queued));
    });
  });
}

// The bytes per key are the server's for each order: queued without a writer, stored with one.
template <std::size_t Writers>
void winners(Round& round) {
  const auto sale = open_sale(round.operations(), Writers);
  const std::vector<std::string> ids = buyer_ids(round.operations());
  const double before = redis_info("used_memory");
  bool won = false;
  round.run_job([&] {
    won = rush(*sale, ids, ids.size());
    if (Writers > 0) must(sale->drain(std::chrono::minutes(1)));
  });
  round.check(won, "every buyer won");
  round.set_bytes_per_key((redis_info("used_memory") - before) / static_cast<double>(ids.size()));
  sale->shutdown(Duration::zero()).IgnoreError();
}

// `purchase_of(ids, index)` is accepted, or repeats one that was.
void shoppers(Round& round, std::size_t items, const auto& purchase_of) {
  const auto sale = open_sale(round.operations(), 0, items);
  const std::vector<std::string> ids = buyer_ids(round.operations());
  bool served = false;
  round.run_job([&] {
    served = Crowd::run(ids.size(), in_flight, [&](Crowd& crowd, std::size_t index) {
      sale->buy_async(purchase_of(ids, index), [&crowd, index](Reply reply) {
        crowd.answer(index, good_if(reply.state == OrderState::queued));
      });
    });
  });
  round.check(served, "every buyer has an order");
  sale->shutdown(Duration::zero()).IgnoreError();
}

void double_clicks(Round& round) {
  shoppers(round, 0, [](const auto& ids, std::size_t index) {
    return Purchase{.buyer = ids[index % 10 == 9 ? index - 9 : index]};
  });
}

void carts(Round& round) {
  const std::array<Line, 3> cart{{{"0"}, {"1"}, {"2"}}};
  shoppers(round, 3, [&](const auto& ids, std::size_t index) {
    return Purchase{.buyer = ids[index], .lines = cart};
  });
}

// Buyers spread evenly over `Wanted` of 10,000 items.
template <std::size_t Wanted>
void catalogue(Round& round) {
  std::vector<std::string> names(Wanted);
  std::vector<Line> lines(Wanted);
  for (std::size_t item = 0; item < Wanted; ++item) {
    lines[item].item = names[item] = std::to_string(item * 7919 % 10'000);
  }
  shoppers(round, 10'000, [&](const auto& ids, std::size_t index) {
    return Purchase{.buyer = ids[index], .lines = {&lines[index % Wanted], 1}};
  });
}

void blocking_winners(Round& round) {
  const auto sale = open_sale(round.operations(), 0);
  const std::vector<std::string> ids = buyer_ids(round.operations());
  const std::size_t won = round.run([&](std::size_t index) {
    return sale->buy({.buyer = ids[index]}).outcome == Outcome::queued;
  });
  round.check(won == ids.size(), "every buyer won");
  sale->shutdown(Duration::zero()).IgnoreError();
}

// The losers are all different, so the filter's false positives are paid for.
void losers(Round& round) {
  constexpr std::size_t stock = 10'000;
  const auto sale = open_sale(stock, 1);
  static const std::vector<std::string> ids = buyer_ids(stock + round.operations());
  const bool won = rush(*sale, ids, stock);
  must(sale->drain(std::chrono::minutes(1)));

  // Nearly all are answered inline, so far fewer than 200 are ever in flight.
  round.run_job([&] {
    for (std::size_t index = stock; index < ids.size(); ++index) {
      sale->buy_async({.buyer = ids[index]}, [](Reply) {});
    }
    while (sale->stats().requests() < ids.size()) std::this_thread::yield();
  });
  round.check(won && sale->stats().count(Outcome::sold_out) == round.operations(),
              "every late buyer heard sold_out");
}

// Each of 1,000 keys may have 1,000 grants a minute, so every call is granted.
constexpr std::size_t limited_keys = 1000;

template <class Limiter>
void limit(Round& round, const typename Limiter::Options& options) {
  shared_redis().cli({"FLUSHALL"});
  const auto limiter = must(RedisKeyed<Limiter>::create(
      must(RedisClient::connect(shared_redis().url())), "users", options));
  const std::vector<std::string> ids = buyer_ids(limited_keys);
  bool granted = false;
  round.run_job([&] {
    granted = Crowd::run(round.operations(), in_flight, [&](Crowd& crowd, std::size_t index) {
      limiter->try_acquire_async(ids[index % ids.size()], 1, [&crowd, index](Decision decision) {
        crowd.answer(index, good_if(static_cast<bool>(decision)));
      });
    });
  });
  round.check(granted, "every call was granted");
}

#ifdef SECKILL_BENCH_OPENSSL
// Visitors with tickets ask again before opening. Most are behind the front, as in any crowd.
void visit_room(Round& round) {
  shared_redis().cli({"FLUSHALL"});
  const auto shared =
      must(RedisRoom::create(must(RedisClient::connect(shared_redis().url())), "s"));
  const auto room = must(WaitingRoom::create(
      {.sale = "sale", .keys = {std::string(32, 'k')}, .admit = 20, .shared = shared}));
  const WallTime opens_at = Clock().wall() + std::chrono::hours(1);
  const std::vector<std::string> ids = buyer_ids(round.operations());
  std::vector<std::string> tickets(ids.size());
  const auto all_visit = [&] {
    return Crowd::run(ids.size(), in_flight, [&](Crowd& crowd, std::size_t index) {
      room.visit_async({ids[index], tickets[index], opens_at}, [&, index](auto turn) {
        if (turn.ok()) tickets[index] = std::move(turn->ticket);
        crowd.answer(index, good_if(turn.ok() && turn->check == Check::valid));
      });
    });
  };
  bool placed = all_visit();
  round.run_job([&] { placed &= all_visit(); });
  round.check(placed, "every visitor kept a place");
}
#endif

// A peer's script, and what follows its hash in a call. It answers 1 for yes, or a list that
// starts so.
struct Script {
  const char* name;
  const char* source;
  Words (*arguments)(const std::vector<std::string>& ids, std::size_t index);
};

constexpr Script deduct{"deduct-only script", R"(
if tonumber(redis.call('GET', KEYS[1])) < tonumber(ARGV[1]) then return 0 end
redis.call('DECRBY', KEYS[1], ARGV[1])
return 1)",
                        [](const auto&, std::size_t) { return Words{"1", "stock", "1"}; }};

constexpr Script order{"dedupe, deduct and queue script", R"(
if tonumber(redis.call('GET', KEYS[1])) < tonumber(ARGV[2]) then return 0 end
if redis.call('SADD', KEYS[2], ARGV[1]) == 0 then return 2 end
redis.call('DECRBY', KEYS[1], ARGV[2])
redis.call('XADD', KEYS[3], '*', 'buyer', ARGV[1], 'quantity', ARGV[2])
return 1)",
                       [](const auto& ids, std::size_t index) {
                         return Words{"3", "stock", "buyers", "orders", ids[index], "1"};
                       }};

// Like ours, these two use the server's clock, let idle keys expire, and say what remains and when
// to retry.
constexpr Script bucket{"token bucket script", R"(
local time, rate, burst = redis.call('TIME'), ARGV[1] / ARGV[2], tonumber(ARGV[1])
local now, stored = time[1] * 1000000 + time[2], redis.call('HMGET', KEYS[1], 'level', 'at')
local level = math.min(burst, (stored[1] or burst) + (now - (stored[2] or now)) * rate)
if level < 1 then return {0, 0, math.ceil((1 - level) / rate)} end
redis.call('HSET', KEYS[1], 'level', level - 1, 'at', now)
redis.call('PEXPIRE', KEYS[1], math.ceil((burst - level + 1) / rate / 1000))
return {1, level - 1, 0})",
                        [](const auto& ids, std::size_t index) {
                          return Words{"1", ids[index % limited_keys], "1000", "60000000"};
                        }};

constexpr Script window{"sorted set script", R"(
local time = redis.call('TIME')
local now = time[1] * 1000000 + time[2]
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', now - ARGV[2])
local left = ARGV[1] - redis.call('ZCARD', KEYS[1])
if left < 1 then return {0, 0, redis.call('ZRANGE', KEYS[1], 0, 0, 'WITHSCORES')[2] + ARGV[2] - now} end
redis.call('ZADD', KEYS[1], now, ARGV[3])
redis.call('PEXPIRE', KEYS[1], ARGV[2] / 1000)
return {1, left - 1, 0})",
                        [](const auto& ids, std::size_t index) {
                          return Words{"1", ids[index % limited_keys], "1000", "60000000",
                                       std::to_string(index)};
                        }};

// Empties the server, and returns the calls ready to send, so that the peer's client costs least.
std::vector<std::string> prepare(const Script& script, std::size_t count, std::size_t stock) {
  shared_redis().cli({"FLUSHALL"});
  shared_redis().cli({"SET", "stock", std::to_string(stock)});
  const std::string sha = shared_redis().cli({"SCRIPT", "LOAD", script.source}).substr(0, 40);
  const std::vector<std::string> ids = buyer_ids(std::max(count, limited_keys));
  std::vector<std::string> calls(count);
  for (std::size_t index = 0; index < count; ++index) {
    calls[index] = ScriptClient::format(sha, script.arguments(ids, index));
  }
  return calls;
}

// One thread spreads 200 calls evenly over the connections. It reads each one's replies in turn,
// and at once sends it as many calls again. With few connections that is a pipeline, which a
// service gets only if its client gathers calls from many requests; with 200 it is a pool.
void pipelined(Round& round, const Script& script, std::size_t count, bool in_stock,
               std::size_t connections) {
  const std::vector<std::string> calls = prepare(script, count, in_stock ? count : 0);
  std::vector<ScriptClient> clients(connections);
  std::size_t sent = 0;
  std::size_t answered = 0;
  std::size_t expected = 0;
  const auto turn = [&](ScriptClient& client) {
    for (; client.waiting() > 0; ++answered) expected += client.receive() == in_stock ? 1U : 0U;
    while (client.waiting() < in_flight / connections && sent < count) client.send(calls[sent++]);
    client.flush();
  };
  round.run_sample(count, [&] {
    while (answered < count) std::ranges::for_each(clients, turn);
  });
  round.check(expected == count, "the answer was yes if and only if there was stock");
}

void blocking_script(Round& round) {
  const std::vector<std::string> calls = prepare(order, round.operations(), round.operations());
  const std::size_t won = round.run_each([&](std::size_t /*thread*/) {
    return [&, client = ScriptClient()](std::size_t index) mutable {
      client.send(calls[index]);
      return client.receive();
    };
  });
  round.check(won == calls.size(), "every buyer won");
}

// The peer makes one in `share` of the row's calls.
void add_peers(Row& row, const Script& script, std::size_t share, bool in_stock = true) {
  for (const std::size_t connections :
       {std::size_t{1}, std::size_t{2}, std::size_t{4}, in_flight}) {
    row.peer(std::string(script.name) + ", connections: " + std::to_string(connections),
             [=](Round& round) {
               pipelined(round, script, round.operations() / share, in_stock, connections);
             });
  }
}

const Family redis_rows([](Table& table) {
  Row& win = table.row("redis/winners", {.operations = 50'000, .threads = {{1}}})
                 .ours("Sale::buy_async", winners<0>)
                 .reference("the same, until every order is in a MemoryStore", winners<1>)
                 .reference("one click in ten is a repeat", double_clicks)
                 .reference("a cart of three lines", carts)
                 .reference("all want one of 10,000 items", catalogue<1>)
                 .reference("each wants another of 10,000 items", catalogue<10'000>);
  add_peers(win, deduct, 2);
  add_peers(win, order, 2);

  add_peers(table.row("redis/losers", {.operations = 2'000'000, .threads = {{1}}})
                .ours("Sale::buy_async", losers),
            deduct, 80, /*in_stock=*/false);

  table.row("redis/blocking buy", {.operations = 4096, .threads = {{1}, {16}}})
      .ours("Sale::buy", blocking_winners)
      .peer(std::string(order.name) + ", one per thread", blocking_script);

  constexpr std::chrono::minutes minute(1);
  const Work limited{.operations = 10'000, .threads = {{1}}};
  const auto by_bucket = [=](Round& round) {
    limit<TokenBucket>(round, {.tokens = 1000, .per = minute, .burst = 1000});
  };
  const auto by_window = [=](Round& round) {
    limit<SlidingWindow>(round, {.limit = 1000, .per = minute});
  };
  add_peers(table.row("redis/token bucket", limited).ours("RedisKeyed", by_bucket), bucket, 1);
  add_peers(table.row("redis/sliding window", limited).ours("RedisKeyed", by_window), window, 1);
#ifdef SECKILL_BENCH_OPENSSL
  table.row("redis/waiting room visit", {.operations = 4096, .threads = {{1}}})
      .ours("WaitingRoom on a RedisRoom", visit_room);
#endif
});

}  // namespace
}  // namespace seckill::bench
