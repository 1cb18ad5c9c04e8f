// One contract, held by both counters.

#include "seckill/stock/stock_counter.hpp"

#include <atomic>
#include <cstdint>
#include <limits>
#include <random>
#include <thread>

#include "seckill/stock/sharded_stock_counter.hpp"
#include "support/catch.hpp"
#include "support/threads.hpp"

namespace seckill::test {
namespace {

constexpr std::int64_t most_units = std::numeric_limits<std::int64_t>::max();

// Takes one unit on each of `threads` new threads, which leaves a loan idle in their shards.
template <class Counter>
void scatter(Counter& stock, int threads) {
  std::atomic<int> taken = 0;
  race(threads, [&](int) { taken += stock.try_take(1) ? 1 : 0; });
  REQUIRE(taken == threads);
}

TEMPLATE_TEST_CASE("A take is all or nothing", "", StockCounter, ShardedStockCounter) {
  TestType stock(5);
  CHECK(stock.try_take(2));
  CHECK_FALSE(stock.try_take(4));
  CHECK(stock.available() == 3);
  CHECK(stock.try_take(3));
  CHECK_FALSE(stock.try_take());
  CHECK(stock.put_back(7));
  CHECK(stock.try_take(7));
  CHECK(stock.available() == 0);
}

TEMPLATE_TEST_CASE("Bad quantities change nothing", "", StockCounter, ShardedStockCounter) {
  const auto n = GENERATE(as<std::int64_t>(), -5, 0, -most_units - 1, most_units);
  TestType stock(1001);
  REQUIRE(stock.try_take());
  CHECK_FALSE(stock.try_take(n));
  CHECK_FALSE(stock.put_back(n));
  CHECK(stock.available() == 1000);
}

TEMPLATE_TEST_CASE("Stock starts at zero or more", "", StockCounter, ShardedStockCounter) {
  CHECK(contains(rejection([] { return TestType(-1); }), "'stock' must not be negative"));
  CHECK_FALSE(TestType(0).try_take());
}

TEMPLATE_TEST_CASE("Only a true overflow is refused", "", StockCounter, ShardedStockCounter) {
  TestType stock(most_units);
  scatter(stock, 8);
  CHECK_FALSE(stock.put_back(9));
  CHECK(stock.put_back(8));
  scatter(stock, 8);
  CHECK(stock.put_back(8));
  CHECK_FALSE(stock.put_back(1));
  CHECK(stock.try_take(most_units));
}

TEMPLATE_TEST_CASE("Racing buyers get exactly the stock", "", StockCounter, ShardedStockCounter) {
  const int units = GENERATE(100, 10'000);
  TestType stock(units);
  std::atomic<int> sold = 0;
  std::atomic<bool> impossible_reading = false;
  race(16, [&](int) {
    for (int buyer = 0; buyer < 625; ++buyer) {
      sold += stock.try_take() ? 1 : 0;
      const std::int64_t left = buyer % 50 == 0 ? stock.available() : 0;
      if (left < 0 || left > units) impossible_reading = true;
    }
  });
  CHECK(sold == units);
  CHECK_FALSE(impossible_reading);
  CHECK(stock.available() == 0);
}

TEMPLATE_TEST_CASE("A greedy take never fails a modest one", "", StockCounter,
                   ShardedStockCounter) {
  const int units = GENERATE(2, 1000);
  TestType stock(units);
  std::atomic<int> wrong = 0;
  race(2, [&](int thread) {
    for (int round = 0; round < 50'000; ++round) {
      const bool right =
          thread == 0 ? !stock.try_take(units + 1) : stock.try_take(2) && stock.put_back(2);
      if (!right) ++wrong;
    }
  });
  CHECK(wrong == 0);
  CHECK(stock.available() == units);
}

TEMPLATE_TEST_CASE("One take can gather every unit", "", StockCounter, ShardedStockCounter) {
  TestType stock(100'000);
  scatter(stock, 40);
  CHECK_FALSE(stock.try_take(99'961));
  CHECK(stock.try_take(99'960));
  CHECK_FALSE(stock.try_take());
}

TEMPLATE_TEST_CASE("Nobody is refused while there is enough", "", StockCounter,
                   ShardedStockCounter) {
  // Each thread holds at most a quarter, so every take must succeed.
  constexpr std::int64_t share = 500;
  TestType stock(4 * share);
  std::atomic<int> refused = 0;
  race(4, [&](int thread) {
    std::mt19937 random(static_cast<unsigned>(thread));
    for (int round = 0; round < 2000; ++round) {
      for (std::int64_t held = 0, n = 0; held < share; held += n) {
        n = std::uniform_int_distribution<std::int64_t>(1, share - held)(random);
        if (!stock.try_take(n)) ++refused;
      }
      if (!stock.put_back(1) || !stock.put_back(share - 1)) ++refused;
    }
  });
  CHECK(refused == 0);
  CHECK(stock.available() == 4 * share);
}

TEMPLATE_TEST_CASE("A unit carries its last holder's writes", "", StockCounter,
                   ShardedStockCounter) {
  TestType stock(1);
  int guarded = 0;
  race(4, [&](int) {
    for (int round = 0; round < 2000; ++round) {
      while (!stock.try_take()) std::this_thread::yield();
      ++guarded;
      (void)stock.put_back();
    }
  });
  CHECK(guarded == 8000);
}

}  // namespace
}  // namespace seckill::test
