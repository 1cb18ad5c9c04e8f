// How a gate shuts down, and how it treats callbacks and forked children.

#include <sys/wait.h>
#include <unistd.h>

#include <stdexcept>

#include "gate/stepped_gate.hpp"
#include "support/catch.hpp"
#include "support/process.hpp"

namespace seckill::test {
namespace {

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

}  // namespace
}  // namespace seckill::test
