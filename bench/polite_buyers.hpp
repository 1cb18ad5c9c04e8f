#pragma once

// Studies of buyers who wait for their answers, and so offer a sale only what it can take. The
// floods are compared with the rates that these reach.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include "buyers.hpp"
#include "flood.hpp"
#include "harness.hpp"

namespace seckill::bench {

inline constexpr std::int64_t ample = 1'000'000'000;

inline std::size_t stored_in(Sale& sale) {
  const Stats stats = sale.stats();
  return static_cast<std::size_t>(stats.orders[static_cast<std::size_t>(OrderState::placed)] +
                                  stats.orders[static_cast<std::size_t>(OrderState::paid)]);
}

// Returns the orders a second from so many buyers at a time, who wait for their answers and retry
// after `busy`. `items` is the size of the catalogue from which each buys one line, or zero.
inline double polite_rate(std::size_t orders, Front front, std::size_t in_flight,
                          std::size_t items = 0) {
  Site site(Database::postgres, front);
  SaleOptions options{.id = "sale", .stock = items == 0 ? ample : 0};
  while (options.items.size() < items) {
    options.items.push_back({"sku-" + std::to_string(options.items.size()), 1'000'000});
  }
  const auto sale = site.open(options);
  const auto with_purchase = [&](std::size_t index, const auto& use) {
    const Line line{items == 0 ? std::string_view() : options.items[index * 7919 % items].id};
    use(Purchase{.buyer = BuyerId(index).text(), .lines = {&line, items == 0 ? 0U : 1U}});
  };
  const auto buy = [&](Crowd& crowd, std::size_t index) {
    with_purchase(index, [&](const Purchase& one) {
      sale->buy_async(one, [&crowd, index](Reply reply) { crowd.answer(index, judge(reply)); });
    });
  };
  const Stopwatch watch;
  if (front == Front::redis) require(Crowd::run(orders, in_flight, buy), "every buyer won");
  for (std::size_t index = 0; front == Front::journal && index < orders; ++index) {
    with_purchase(index,
                  [&](const Purchase& one) { win(*sale, std::string(one.buyer), one.lines); });
  }
  must(sale->drain(patience));
  require(stored_in(*sale) == orders, "every order was stored");
  return per_second(orders, watch);
}

inline void polite_buyers(Trial& trial, std::size_t orders) {
  const double journal = polite_rate(orders, Front::journal, 1);
  const double few = polite_rate(orders, Front::redis, 200);
  const double many = polite_rate(orders, Front::redis, 20'000);
  trial.record("on a journal, orders a second", journal);
  trial.record("200 in flight, orders a second", few);
  trial.record("20,000 in flight, orders a second", many);
  trial.record("20,000 in flight, ratio to the journal", many / journal);
}

inline void catalogue(Trial& trial, std::size_t orders) {
  const double one = polite_rate(orders, Front::redis, 200);
  const double many = polite_rate(orders, Front::redis, 200, 10'000);
  trial.record("one item, orders a second", one);
  trial.record("one line among 10,000 items, orders a second", many);
  trial.record("ratio", many / one);
  trial.record("the same ratio on a journal", polite_rate(orders, Front::journal, 1, 10'000) /
                                                  polite_rate(orders, Front::journal, 1));
}

}  // namespace seckill::bench
