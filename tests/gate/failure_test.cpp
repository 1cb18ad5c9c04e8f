// What a gate does when its backend fails, misbehaves or hangs.

#include <atomic>
#include <filesystem>
#include <functional>
#include <future>
#include <map>
#include <stdexcept>

#include "gate/stepped_gate.hpp"
#include "support/catch.hpp"
#include "support/process.hpp"

namespace seckill::test {
namespace {

TEST_CASE_METHOD(Stepped,
                 "a repeat settles a commit whose reply was lost, even after the last unit") {
  StockGate& gate = open();
  shop->after_commit = [](auto& given) { given = absl::UnavailableError("connection lost"); };
  start_many(0, 3);
  workers->step();
  CHECK((answers[0] == in_doubt && answers[2] == in_doubt && shop->orders() == 3));
  CHECK((gate.buy({"0"}) == in_doubt && gate.buy({"new"}) == busy));
  CHECK(fails_with(gate.stats().last_error, "connection lost"));

  shop->after_commit = [](auto&) {};
  workers->step();
  CHECK((gate.stats().last_error.ok() && gate.buy({"new"}) == sold_out));
  CHECK((gate.buy({"0"}) == duplicate && gate.buy({"0"}) == duplicate));
  CHECK((gate.stats().sent == 4 && shop->orders() == 3 && errors.size() == 1));
}

TEST_CASE_METHOD(Stepped, "an outage holds nothing, and its units go back on sale") {
  StockGate& gate = open();
  shop->before_commit = shop->after_read = [] { return absl::UnavailableError("down"); };
  CHECK(gate.buy({"ann"}) == in_doubt);
  for (int round = 0; round < 5; ++round) {
    start_many(1000 * round, 1000);
    workers->step();
  }
  CHECK((gate.stats().count(busy) == 5000 && gate.stats().backlog == 0));
  CHECK((gate.stats().sent == 1 && gate.stats().errors == 6));
  shop->before_commit = shop->after_read = absl::OkStatus;
  workers->step();
  CHECK((gate.available() == 3 && gate.buy({"ann"}) == stored));
}

TEST_CASE_METHOD(Stepped, "a backend that misbehaves is an error that names the cause") {
  using Fault = std::pair<std::function<void(MemoryShop::Answers&)>, std::string>;
  const Fault fault = GENERATE(
      Fault{[](auto&) { throw std::runtime_error("no driver"); }, "the backend threw: no driver"},
      Fault{[](auto&) { throw 7; }, "the backend threw an exception"},
      Fault{[](auto& given) { given->clear(); }, "returned 0 answers for 1 purchases"},
      Fault{[](auto& given) { given->push_back(stored); }, "returned 2 answers for 1 purchases"},
      Fault{[](auto& given) { given->front() = throttled; }, "a backend must answer stored"});
  StockGate& gate = open();
  shop->after_commit = fault.first;
  CHECK(gate.buy({"ann"}) == in_doubt);
  CHECK(fails_with(errors.at(0), fault.second));
  shop->after_commit = [](auto&) {};
  workers->step();
  CHECK((gate.buy({"ann"}) == duplicate && gate.available() == 2));
}

// A shop whose commits hang until thaw().
struct Frozen {
  Frozen() {
    shop->before_commit = [this] {
      ++hanging;
      thawed.wait();
      return absl::OkStatus();
    };
  }

  static std::future<Bought> start(StockGate& gate, const Purchase& purchase) {
    std::promise<Bought> promise;
    std::future<Bought> answer = promise.get_future();
    gate.buy_async(purchase,
                   [p = std::move(promise)](Bought given) mutable { p.set_value(given); });
    return answer;
  }

  std::shared_ptr<MemoryShop> shop = std::make_shared<MemoryShop>(1000);
  std::atomic<int> hanging = 0;
  std::promise<void> thaw;
  std::shared_future<void> thawed = thaw.get_future().share();
};

TEST_CASE_METHOD(Frozen, "buyers of a hundred gates are answered while every worker hangs") {
  const auto threads = [] {
    return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task"));
  };
  std::vector<std::unique_ptr<StockGate>> gates;
  gates.push_back(must(StockGate::open(shop, {.timeout = 1s})));
  const auto with_one_gate = threads();
  while (gates.size() < 100) gates.push_back(must(StockGate::open(shop, {.timeout = 1s})));
  CHECK(threads() <= with_one_gate);

  std::vector<std::future<Bought>> answers;
  answers.reserve(gates.size());
  for (const auto& gate : gates) answers.push_back(start(*gate, {std::to_string(answers.size())}));
  std::map<Bought, int> heard;
  for (std::future<Bought>& answer : answers) ++heard[answer.get()];
  CHECK(heard == std::map<Bought, int>{{busy, 96}, {in_doubt, 4}});
  CHECK(gates[0]->buy({"late"}) == busy);
  CHECK(absl::IsDeadlineExceeded(gates[0]->stats().last_error));

  thaw.set_value();
  for (std::size_t i = 0; i < gates.size(); ++i) {
    eventually([&] { return gates[i]->buy({std::to_string(i)}) <= duplicate; });
  }
  CHECK((shop->orders() == 100 && shop->stock() == 900));
}

TEST_CASE_METHOD(Frozen, "a shutdown that times out still answers everybody") {
  const auto gate = must(StockGate::open(shop, {.timeout = 1h}));
  auto sent = start(*gate, {"ann"});
  eventually([&] { return hanging == 1; });
  auto unsent = start(*gate, {"bob"});
  CHECK(absl::IsDeadlineExceeded(gate->shutdown(10ms)));
  CHECK((sent.get() == in_doubt && unsent.get() == busy));
  thaw.set_value();
  must(gate->shutdown(1min));
  CHECK((gate->buy({"ann"}) == duplicate && shop->orders() == 1));
}

}  // namespace
}  // namespace seckill::test
