#pragma once

// One healthy server, for the cases that need no more.

#include <atomic>
#include <chrono>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "seckill/adapters/redis/detail/client.hpp"
#include "seckill/core/detail/percent.hpp"
#include "seckill/redis.hpp"
#include "support/redis_servers.hpp"
#include "support/shop.hpp"
#include "support/status.hpp"

namespace seckill::test::one_node {

inline const RedisServer& server() {
  static const RedisServer running;
  return running;
}

inline std::shared_ptr<RedisClient> client(
    std::chrono::milliseconds reclaim_after = std::chrono::hours(1)) {
  return must(RedisClient::connect(
      server().url(), {.timeout = std::chrono::seconds(20), .reclaim_after = reclaim_after}));
}

inline std::shared_ptr<Reservations> reservations() {
  return std::make_shared<RedisReservations>(client());
}

// NOLINTNEXTLINE(misc-no-recursion): replies nest a few levels at most.
inline void flatten(const redisReply& reply, std::vector<std::string>& out) {
  if (reply.type == REDIS_REPLY_INTEGER) out.push_back(std::to_string(reply.integer));
  if (reply.str) out.emplace_back(reply.str, reply.len);
  for (const redisReply* item : detail::redis::items_of(reply)) flatten(*item, out);
}

// Every string and number of the server's reply, in order.
inline std::vector<std::string> command(std::vector<std::string> words) {
  std::vector<std::string> out;
  flatten(*must(client()->internals()->await(0, nullptr, std::move(words))), out);
  return out;
}

inline long long number(std::vector<std::string> words) {
  return std::stoll(command(std::move(words)).at(0));
}

inline std::string key(const std::string& sale, const std::string& name) {
  return "seckill:{" + detail::percent_encoded(sale) + "}:" + name;
}

inline long long scripts_run() { return server().calls_of("evalsha"); }

inline Backend in_redis() {
  return {"redis", [](const TempDir&) { return std::make_shared<MemoryStore>(); }, reservations};
}

struct Replicas : Shop {
  explicit Replicas(const SaleOptions& options)
      : Shop(in_redis()), a(open(options)), b(open(options)) {}

  std::unique_ptr<Sale> a;
  std::unique_ptr<Sale> b;
};

// Buyers first…last - 1 all buy this, as many to a call as fit. Returns how many won.
inline int rush(Sale& sale, int first, int last, Purchase purchase = {}) {
  std::atomic<int> won = 0;
  detail::InFlight calls;
  for (int buyer = first; buyer < last; ++buyer) {
    const std::string name = std::to_string(buyer);
    purchase.buyer = name;
    calls.enter();
    sale.buy_async(purchase, [&](Reply reply) {
      if (reply.outcome == Outcome::queued) ++won;
      calls.leave();
    });
  }
  calls.wait_for_none();
  return won;
}

}  // namespace seckill::test::one_node
