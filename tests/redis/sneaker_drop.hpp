#pragma once

#include <atomic>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "redis/faults.hpp"
#include "support/catch.hpp"
#include "support/threads.hpp"

namespace seckill::test {

// Twelve sizes of 100 pairs, one pair to a buyer. Each buyer tries four sizes at once, on both
// replicas.
inline void check_sneaker_drop(const std::string& url) {
  const auto store = std::make_shared<MemoryStore>();
  SaleOptions options{.id = "sneakers"};
  for (int size = 36; size < 48; ++size) options.items.push_back({std::to_string(size), 100});
  const auto first = open_on_redis(store, url, options);
  const auto second = open_on_redis(store, url, options);

  std::atomic<int> queued = 0;
  race(2, [&](int replica) {
    detail::InFlight calls;
    for (int buyer = 0; buyer < 5000; ++buyer) {
      for (const int choice : {replica, replica + 2}) {
        const std::string size = std::to_string(36 + (buyer + 5 * choice) % 12);
        const Line line{size};
        calls.enter();
        (replica == 0 ? first : second)
            ->buy_async({.buyer = std::to_string(buyer), .key = size, .lines = {&line, 1}},
                        [&](Reply reply) {
                          if (reply.outcome == Outcome::queued) ++queued;
                          calls.leave();
                        });
      }
      if (buyer % 50 == 49) calls.wait_for_none();
    }
  });
  CHECK(queued == 1200);
  CHECK(placed_at_rest(*first) == 1200);
  std::set<std::string> winners;
  for (const Change& change : must(store->changes(options.id, 0, 10'000))) {
    if (!change.has_order()) continue;
    REQUIRE(change.order.state == OrderState::placed);
    winners.insert(change.order.buyer);
  }
  CHECK(winners.size() == 1200);
  for (const ItemAudit& item : must(second->audit()).items) CHECK(item.placed == 100);
}

}  // namespace seckill::test
