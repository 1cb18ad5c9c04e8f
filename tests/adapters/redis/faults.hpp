#pragma once

// What the tests of a failing Redis share. Their sales have a writer thread and the real clock.

#include <chrono>
#include <iterator>
#include <memory>
#include <sstream>
#include <string>
#include <utility>

#include "seckill/adapters/redis/detail/client.hpp"
#include "seckill/redis.hpp"
#include "support/redis_servers.hpp"
#include "support/shop.hpp"

namespace seckill::test {

// Long enough that only a fault makes a call fail, however busy the machine.
inline constexpr RedisOptions patient{.timeout = 30s};

inline std::unique_ptr<Sale> open_on_redis(std::shared_ptr<OrderStore> store,
                                           const std::string& url, SaleOptions options,
                                           const RedisOptions& redis = patient) {
  options.reservations = must(RedisReservations::connect(url, redis));
  return must(Sale::open(std::move(store), std::move(options)));
}

inline std::unique_ptr<Sale> open_on_redis(const std::string& url, SaleOptions options,
                                           const RedisOptions& redis = patient) {
  return open_on_redis(std::make_shared<MemoryStore>(), url, std::move(options), redis);
}

// For the cases that leave every node running. A busy machine must not make it fail over.
inline RedisCluster& shared_cluster() {
  static RedisCluster cluster;
  for (const RedisServer& node : cluster.nodes) {
    node.cli({"CONFIG", "SET", "cluster-node-timeout", "60000"});
  }
  return cluster;
}

// Makes a user with the very command that the manual gives. Its password is PASSWORD.
inline void add_documented_user(const RedisServer& server, const std::string& user) {
  const std::string page = read_file(in_repository("docs/reference/redis.md"));
  const std::size_t start = page.find("ACL SETUSER " + user + " ");
  std::istringstream line(page.substr(start, page.find('\n', start) - start));
  const std::string reply = server.cli({std::istream_iterator<std::string>(line), {}});
  if (reply != "OK\n") throw std::runtime_error(reply);
}

// What a buyer hears who retries for as long as the sale cannot answer.
inline Outcome insist(Sale& sale, int buyer) {
  Outcome outcome{};
  eventually(
      [&] {
        outcome = buy(sale, buyer);
        return outcome != Outcome::unavailable && outcome != Outcome::in_doubt;
      },
      "an answer");
  return outcome;
}

// How many of the buyers first…last - 1 have an order after insisting.
inline int count_winners(Sale& sale, int first, int last) {
  int winners = 0;
  for (int buyer = first; buyer < last; ++buyer) {
    const Outcome outcome = insist(sale, buyer);
    winners += outcome == Outcome::queued || outcome == Outcome::duplicate ? 1 : 0;
  }
  return winners;
}

// The units that the store holds once nothing is waiting and nothing is amiss.
inline std::int64_t placed_at_rest(Sale& sale) {
  absl::StatusOr<Audit> audit;
  eventually(
      [&] {
        must(sale.drain(60s));
        audit = sale.audit();
        return audit.ok() && audit->diagnosis == Diagnosis::settled;
      },
      "a settled audit");
  return audit->placed;
}

}  // namespace seckill::test
