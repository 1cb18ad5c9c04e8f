// Buying through Redis, beside the usual script call per buyer. The server saves nothing.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <latch>
#include <memory>
#include <stdexcept>
#include <string>
#include <thread>
#include <vector>

#include "harness.hpp"
#include "seckill/redis.hpp"
#include "seckill/store/memory_store.hpp"
#include "stores.hpp"
#include "support/redis_servers.hpp"

namespace seckill::bench {
namespace {

constexpr std::size_t in_flight = 200;

// Starts the first time that a round asks.
const test::RedisServer& server() {
  static const test::RedisServer running;
  return running;
}

double server_bytes() {
  const std::string info = server().cli({"INFO", "memory"});
  const std::string_view label = "used_memory:";
  return std::stod(info.substr(info.find(label) + label.size()));
}

std::unique_ptr<Sale> open_sale(std::size_t stock, std::size_t writers) {
  server().cli({"FLUSHALL"});
  return must(Sale::open(std::make_shared<MemoryStore>(),
                         {.id = "sale",
                          .stock = static_cast<std::int64_t>(stock),
                          .max_backlog = stock,
                          .workers = std::make_shared<Workers>(writers),
                          .reservations = must(RedisReservations::connect(server().url()))}));
}

// Each reply starts the next purchase, so 200 are in flight until the end. Returns how many won.
std::size_t rush(Sale& sale, std::size_t buyers) {
  std::atomic<std::size_t> next = 0;
  std::atomic<std::size_t> won = 0;
  std::latch lanes(in_flight);
  const std::function<void()> buy = [&] {
    const std::size_t index = next++;
    if (index >= buyers) {
      lanes.count_down();
      return;
    }
    sale.buy_async({.buyer = buyer_id(index)}, [&](Reply reply) {
      if (reply.outcome != Outcome::queued) {
        lanes.count_down();
        return;
      }
      ++won;
      buy();
    });
  };
  for (std::size_t lane = 0; lane < in_flight; ++lane) buy();
  lanes.wait();
  return won;
}

// The bytes per key are the server's for each order: queued without a writer, stored with one.
template <std::size_t Writers>
void winners(Round& round) {
  const auto sale = open_sale(round.operations(), Writers);
  const double before = server_bytes();
  std::size_t won = 0;
  round.run_job([&] {
    won = rush(*sale, round.operations());
    if (Writers > 0) must(sale->drain(std::chrono::minutes(1)));
  });
  round.check(won == round.operations(), "every buyer won");
  round.set_bytes_per_key((server_bytes() - before) / static_cast<double>(won));
  sale->shutdown(Duration::zero()).IgnoreError();
}

// The losers are all different, so the filter's false positives are paid for.
void losers(Round& round) {
  constexpr std::size_t stock = 10'000;
  const auto sale = open_sale(stock, 1);
  const std::size_t won = rush(*sale, stock);
  must(sale->drain(std::chrono::minutes(1)));
  std::vector<std::string> ids(round.operations());
  std::ranges::generate(ids, [index = stock]() mutable { return buyer_id(index++); });

  // Nearly all are answered inline, so far fewer than 200 are ever in flight.
  round.run_job([&] {
    for (const std::string& id : ids) sale->buy_async({.buyer = id}, [](Reply) {});
    while (sale->stats().requests() < stock + ids.size()) std::this_thread::yield();
  });
  round.check(won == stock && sale->stats().count(Outcome::sold_out) == ids.size(),
              "every late buyer heard sold_out");
}

// The peer at its leanest: bare hiredis and EVALSHA, with no buyer, no repeat check and no order.
// One thread spreads 200 calls evenly over the connections. It reads each one's replies in turn,
// and at once sends it as many calls again. With few connections that is a pipeline, which a
// service gets only if its client gathers calls from many requests; with 200 it is a pool.
void script_each(Round& round, std::size_t calls, bool in_stock, std::size_t connections) {
  server().cli({"SET", "stock", std::to_string(in_stock ? calls : 0)});
  std::string sha =
      server().cli({"SCRIPT", "LOAD",
                    "if tonumber(redis.call('GET', KEYS[1])) < tonumber(ARGV[1]) then "
                    "return 0 end redis.call('DECRBY', KEYS[1], ARGV[1]) return 1"});
  sha.resize(40);
  const std::string call =
      "*5\r\n$7\r\nEVALSHA\r\n$40\r\n" + sha + "\r\n$1\r\n1\r\n$5\r\nstock\r\n$1\r\n1\r\n";
  struct Client {
    detail::Handle<redisContext, redisFree> redis{redisConnect("127.0.0.1", server().port())};
    std::size_t waiting = 0;
  };
  std::vector<Client> clients(connections);

  std::size_t sent = 0;
  std::size_t answered = 0;
  std::size_t expected = 0;
  const auto turn = [&](Client& client) {
    redisContext* const redis = client.redis.get();
    for (; client.waiting > 0; --client.waiting, ++answered) {
      void* raw = nullptr;
      if (redisGetReply(redis, &raw) != REDIS_OK) throw std::runtime_error(redis->errstr);
      const detail::redis::OwnedReply reply(static_cast<redisReply*>(raw));
      if (reply->type == REDIS_REPLY_INTEGER && (reply->integer == 1) == in_stock) ++expected;
    }
    for (; client.waiting < in_flight / connections && sent < calls; ++client.waiting, ++sent) {
      redisAppendFormattedCommand(redis, call.data(), call.size());
    }
    int flushed = 0;
    redisBufferWrite(redis, &flushed);
  };
  round.run_sample(calls, [&] {
    while (answered < calls) std::ranges::for_each(clients, turn);
  });
  round.check(expected == calls, "buyers won if and only if there was stock");
}

const Family redis_rows([](Table& table) {
  Row& win = table.row("redis/winners", {.operations = 50'000, .threads = {{1, 4}}})
                 .ours("Sale::buy_async", winners<0>)
                 .reference("the same, until every order is in a MemoryStore", winners<1>);
  Row& lose = table.row("redis/losers", {.operations = 2'000'000, .threads = {{1, 100}}})
                  .ours("Sale::buy_async", losers);
  for (const std::size_t connections :
       {std::size_t{1}, std::size_t{2}, std::size_t{4}, in_flight}) {
    const std::string peer = "GET + DECRBY script, connections: " + std::to_string(connections);
    win.peer(peer,
             [=](Round& round) { script_each(round, round.operations() / 2, true, connections); });
    lose.peer(peer, [=](Round& round) {
      script_each(round, round.operations() / 80, false, connections);
    });
  }
});

}  // namespace
}  // namespace seckill::bench
