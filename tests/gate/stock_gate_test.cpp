// What a gate sells and remembers while its backend works.

#include <atomic>
#include <string>

#include "gate/stepped_gate.hpp"
#include "support/catch.hpp"
#include "support/process.hpp"
#include "support/threads.hpp"

namespace seckill::test {
namespace {

TEST_CASE_METHOD(Stepped, "winners share a batch, and losers and repeats never leave memory") {
  StockGate& gate = open();
  start_many(0, 1000);
  CHECK((!answers[0] && !answers[2] && answers[3] == sold_out && shop->orders() == 0));
  CHECK(start({"0"}) == in_doubt);
  workers->step();
  CHECK((answers[0] == stored && answers[2] == stored && shop->stock() == 0));
  CHECK(gate.buy({"0"}) == duplicate);
  CHECK(gate.buy({"0", "another key"}) == sold_out);
  const StockGateStats stats = gate.stats();
  CHECK((stats.batches == 1 && stats.sent == 3 && stats.available == 0 && stats.backlog == 0));
  CHECK((stats.count(stored) == 3 && stats.count(sold_out) == 998 && stats.count(duplicate) == 1));
}

TEST_CASE_METHOD(Stepped, "no two pairs of a buyer and a key are confused") {
  using namespace std::string_view_literals;
  shop->add_stock(10);
  StockGate& gate = open();
  const std::string longest(255, 'x');
  for (const Bought expected : {stored, duplicate}) {
    for (const Purchase& purchase :
         {Purchase{"ab"}, {"a", "b"}, {"\0\1ab"sv}, {"ab", "c"}, {"a", "bc"}, {longest, longest}}) {
      CHECK(gate.buy(purchase) == expected);
    }
  }
  CHECK(gate.stats().sent == 6);
}

TEST_CASE_METHOD(Stepped, "a rejected purchase returns its units, and may be tried again") {
  StockGate& gate = open({.max_quantity = 3});
  CHECK(gate.buy({.buyer = "ann", .quantity = 3, .payload = "bad"}) == rejected);
  CHECK(gate.buy({.buyer = "ann", .quantity = 2}) == stored);
  CHECK(gate.buy({.buyer = "bob", .quantity = 2}) == sold_out);
  CHECK(gate.available() == 1);
}

TEST_CASE_METHOD(Stepped, "the counter is corrected on a timer, and when the backend disagrees") {
  StockGate& gate = open();
  shop->add_stock(497);
  workers->step();
  CHECK(gate.available() == 3);
  clock.advance(1s);
  workers->step();
  CHECK(gate.available() == 500);

  shop->add_stock(-505);
  CHECK(gate.buy({"ann"}) == sold_out);
  CHECK(gate.stats().drift == Drift{.source = 0, .counter = 499, .corrected = -499});
  CHECK((gate.buy({"bob"}) == sold_out && gate.stats().sent == 1));
  shop->add_stock(6);
  CHECK(must(gate.reconcile()).corrected == 1);
  CHECK(gate.buy({"ann"}) == stored);
}

TEST_CASE_METHOD(Stepped, "an order from before a restart is a duplicate, and costs no unit") {
  CHECK(open().buy({"ann"}) == stored);
  StockGate& gate = open();
  CHECK((gate.buy({"ann"}) == duplicate && gate.available() == 2));
  CHECK((gate.buy({"ann"}) == duplicate && gate.stats().sent == 1));
}

TEST_CASE_METHOD(Stepped, "bad options, purchases and backends are refused by name") {
  for (const auto& [options, name] :
       {std::pair<StockGateOptions, const char*>{{.item = std::string(256, 'x')}, "'item'"},
        {{.max_quantity = 0}, "'max_quantity'"},
        {{.reconcile_every = 0s}, "'reconcile_every'"},
        {{.timeout = 0s}, "'timeout'"},
        {{.batch_time = 0s}, "'batch_time'"},
        {{.max_backlog = 0}, "'max_backlog'"},
        {{.max_winners = 0}, "'max_winners'"}}) {
    CHECK(fails_with(StockGate::open(shop, options), name));
  }
  CHECK(fails_with(StockGate::open(nullptr), "needs a backend"));

  StockGate& gate = open();
  const std::string huge(3000, 'x');
  const Line line{"shoes"};
  for (const auto& [purchase, why] : {std::pair{Purchase{}, "buyer is empty"},
                                      {{.buyer = huge}, "buyer is longer"},
                                      {{.buyer = "a", .key = huge}, "key is longer"},
                                      {{.buyer = "a", .quantity = 0}, "below 1"},
                                      {{.buyer = "a", .quantity = 2}, "above max_quantity"},
                                      {{.buyer = "a", .payload = huge}, "payload is longer"},
                                      {{.buyer = "a", .lines = {&line, 1}}, "no lines"}}) {
    CHECK((gate.buy(purchase) == invalid && contains(gate.defect(purchase), why)));
  }
  shop->after_read = [] { return absl::NotFoundError("no such product"); };
  CHECK(fails_with(StockGate::open(shop), "no such product"));
}

TEST_CASE_METHOD(Stepped, "a gate remembers up to max_winners orders, whatever it opened with") {
  StockGate& gate = open({.max_winners = 9000});
  shop->add_stock(10'000);
  must(gate.reconcile());
  for (int first = 0; first < 10'000; first += 1000) {
    start_many(first, 1000);
    workers->step();
  }
  CHECK((gate.buy({"0"}) == duplicate && gate.buy({"8999"}) == duplicate));
  CHECK(gate.stats().sent == 10'000);
  CHECK((gate.buy({"9000"}) == duplicate && gate.stats().sent == 10'001));
}

TEST_CASE("threads that all click for the same buyers win once each, and sell out exactly") {
  const auto shop = std::make_shared<MemoryShop>(300);
  const auto gate = must(StockGate::open(shop, {.reconcile_every = 1ms, .timeout = 1min}));
  std::atomic<int> false_answers = 0;
  race(8, [&](int thread) {
    for (int turn = 0; turn < 600; ++turn) {
      const std::string buyer = std::to_string((turn + thread / 2 * 150) % 600);
      const Bought answer = gate->buy({buyer});
      if (answer != in_doubt && (answer <= duplicate) != shop->has_order(buyer)) ++false_answers;
    }
  });
  CHECK(false_answers == 0);
  CHECK((gate->stats().count(stored) == 300 && gate->stats().sent == 300 && shop->stock() == 0));
}

}  // namespace
}  // namespace seckill::test
