#include "seckill/gate/stock_gate.hpp"

#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <future>
#include <optional>
#include <stdexcept>
#include <thread>

#include "seckill/limit/keyed.hpp"
#include "seckill/limit/token_bucket.hpp"
#include "seckill/testing/manual_clock.hpp"
#include "support/catch.hpp"
#include "support/memory_shop.hpp"
#include "support/process.hpp"
#include "support/status.hpp"
#include "support/threads.hpp"

namespace seckill::test {
namespace {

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

TEST_CASE_METHOD(Stepped, "only a purchase that might win spends tokens") {
  const TokenBucketOptions hourly{.tokens = 1, .per = 1h, .burst = 1};
  const auto global =
      std::make_shared<TokenBucket>(TokenBucketOptions{.tokens = 1, .per = 1s, .burst = 2}, clock);
  using PerBuyer = Keyed<std::string, TokenBucket>;
  const auto each = std::make_shared<PerBuyer>(hourly, KeyedOptions{100}, clock);
  StockGate& gate = open({.limiter = global, .buyer_limiter = each});
  CHECK((gate.buy({"ann"}) == stored && gate.buy({"ann"}) == duplicate));
  CHECK(gate.buy({"ann", "second"}) == throttled);
  CHECK((gate.buy({"bob"}) == stored && gate.buy({"cy"}) == throttled));
  clock.advance(2s);
  CHECK((gate.buy({"cy"}) == stored && gate.buy({"dee"}) == sold_out));
  CHECK(global->peek().remaining() == 1);
}

// Answers when the test says so, as a limiter on a server does.
struct LateLimiter {
  using Done = absl::AnyInvocable<void(Decision) &&>;
  static Decision try_acquire() { throw std::logic_error("a gate must not block on a limiter"); }
  static Decision peek() { return try_acquire(); }
  void try_acquire_async(std::int64_t /*tokens*/, Done done) { asked.push_back(std::move(done)); }
  void peek_async(std::int64_t tokens, Done done) { try_acquire_async(tokens, std::move(done)); }

  std::vector<Done> asked;
};

TEST_CASE_METHOD(Stepped, "a purchase is judged again when a remote limiter has answered") {
  const auto limiter = std::make_shared<LateLimiter>();
  open({.limiter = limiter});
  for (const char* buyer : {"ann", "ann", "ann", "bob", "cy"}) start({buyer});
  const auto tell = [&](std::size_t i, Decision decision) {
    std::move(limiter->asked.at(i))(decision);
  };
  tell(0, detail::no_objection);
  tell(1, detail::no_objection);
  workers->step();
  tell(2, detail::no_objection);
  tell(3, Decision::unavailable());
  must(opened->shutdown(0s));
  tell(4, detail::no_objection);
  CHECK(answers == decltype(answers){stored, in_doubt, duplicate, busy, busy});
  CHECK(opened->available() == 2);
}

TEST_CASE_METHOD(Stepped, "a flood does not queue for a remote limiter") {
  const auto limiter = std::make_shared<LateLimiter>();
  open({.limiter = limiter});
  start_many(0, 2000);
  CHECK((limiter->asked.size() == 512 && opened->stats().count(busy) == 2000 - 512));
  for (auto& done : std::exchange(limiter->asked, {})) std::move(done)(Decision::table_full(1s));
  const auto& next = start({"ann"});
  std::move(limiter->asked.at(0))(detail::no_objection);
  workers->step();
  CHECK((next == stored && opened->stats().count(throttled) == 512));
}

TEST_CASE_METHOD(Stepped, "the backlog holds what the backend stores in batch_time") {
  shop->add_stock(100'000);
  StockGate& gate = open({.max_backlog = 1000});
  int next = 0;
  const auto backlog_after_batch_of = [&](Duration took) {
    shop->after_commit = [&](auto&) { clock.advance(took); };
    workers->step();
    start_many(std::exchange(next, next + 1500), 1500);
    return gate.stats().backlog;
  };
  CHECK(backlog_after_batch_of(0s) == 1000);
  CHECK((answers.back() == busy && gate.available() == 99'003));
  CHECK(backlog_after_batch_of(10ms) == 500);
  CHECK(backlog_after_batch_of(1s) == 256);
  CHECK(backlog_after_batch_of(1ms) == 1000);
  shop->after_commit = [](auto&) {};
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

TEST_CASE_METHOD(Stepped, "shutting down stores those who wait, and refuses the rest") {
  StockGate& gate = open();
  const auto& ann = start({"ann"});
  gate.buy_async({"bob"}, [&](Bought) {
    CHECK(gate.reconcile().ok());
    CHECK(fails_with(gate.shutdown(1s), "a callback cannot wait"));
  });
  must(gate.shutdown(0s));
  CHECK((ann == stored && gate.buy({"ann"}) == duplicate && gate.buy({"cy"}) == busy));

  open().buy_async({"cy"}, [&](Bought answer) { answers.emplace_back(answer); });
  opened.reset();
  CHECK(answers.back() == stored);
}

TEST_CASE_METHOD(Stepped, "a callback that would wait for itself is refused") {
  StockGate& gate = open();
  gate.buy_async({"ann"}, [&](Bought) { answers.emplace_back(gate.buy({"bob"})); });
  workers->step();
  CHECK(answers.at(0) == invalid);
}

TEST_CASE_METHOD(Stepped, "callbacks that throw cost nobody else an answer") {
  const auto on_error = [&](const absl::Status& error) {
    errors.push_back(error);
    throw std::runtime_error("the log is full");
  };
  opened = must(StockGate::open(shop, {.workers = workers, .on_error = on_error}));
  const auto throws = [](Bought) { throw std::runtime_error("no socket"); };
  opened->buy_async({"ann"}, throws);
  const auto& bob = start({"bob"});
  workers->step();
  CHECK((bob == stored && fails_with(errors.at(0), "buy_async threw: no socket")));
  CHECK_THROWS(opened->buy_async({"ann"}, throws));

  shop->before_commit = [] { return absl::UnavailableError("down"); };
  CHECK((opened->buy({"cy"}) == in_doubt && opened->stats().errors == 2));
  shop->before_commit = absl::OkStatus;
  workers->step();
  CHECK(opened->buy({"cy"}) == stored);
}

TEST_CASE_METHOD(Stepped, "a forked child cannot use its parent's gate") {
  StockGate& gate = open();
  const pid_t child = ::fork();
  if (child == 0) {
    const bool refused = gate.buy({"ann"}) == invalid && contains(gate.defect({"ann"}), "fork");
    opened.reset();
    ::_exit(refused ? 0 : 1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  CHECK(status == 0);
}

// ThreadSanitizer cannot start threads in the child of a process that has several.
#ifndef ABSL_HAVE_THREAD_SANITIZER
TEST_CASE("a forked child gets threads of its own, and may not use its parent's") {
  const auto shop = std::make_shared<MemoryShop>(3);
  const auto workers = std::make_shared<Workers>(1);
  const auto parents = must(StockGate::open(shop, {.reconcile_every = 1h, .timeout = 24h}));
  REQUIRE(parents->buy({"ann"}) == stored);
  const pid_t child = ::fork();
  if (child == 0) {
    ::alarm(20);  // Turns a hang into a failure.
    const auto own = StockGate::open(shop);
    if (!own.ok() || (*own)->buy({"bob"}) != stored) ::_exit(1);
    ::_exit(absl::IsFailedPrecondition(StockGate::open(shop, {.workers = workers}).status()) ? 0
                                                                                             : 2);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  CHECK(status == 0);
}
#endif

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
