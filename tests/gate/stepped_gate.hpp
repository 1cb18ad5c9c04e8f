#pragma once

#include <deque>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "seckill/gate/stock_gate.hpp"
#include "seckill/testing/manual_clock.hpp"
#include "support/memory_shop.hpp"
#include "support/status.hpp"

namespace seckill::test {

using namespace std::chrono_literals;
using enum Bought;

// A gate that is stepped by hand, over a shop with three units.
struct Stepped {
  StockGate& open(StockGateOptions options = {}) {
    options.workers = workers;
    options.clock = clock;
    options.on_error = [this](const absl::Status& error) { errors.push_back(error); };
    return *(opened = must(StockGate::open(shop, std::move(options))));
  }

  // Starts a purchase, and returns where its answer will be.
  const std::optional<Bought>& start(const Purchase& purchase) {
    std::optional<Bought>& answer = answers.emplace_back();
    opened->buy_async(purchase, [&answer](Bought given) { answer = given; });
    return answer;
  }

  void start_many(int first, int count) {
    for (int buyer = first; buyer < first + count; ++buyer) start({std::to_string(buyer)});
  }

  std::shared_ptr<MemoryShop> shop = std::make_shared<MemoryShop>(3);
  std::shared_ptr<Workers> workers = std::make_shared<Workers>(0);
  ManualClock clock;
  std::vector<absl::Status> errors;
  std::deque<std::optional<Bought>> answers;
  std::unique_ptr<StockGate> opened;
};

}  // namespace seckill::test
