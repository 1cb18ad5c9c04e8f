#include "seckill/queue/peak_shaver.hpp"

#include <chrono>
#include <cstddef>
#include <memory>
#include <span>
#include <stdexcept>
#include <vector>

#include "seckill/testing/manual_clock.hpp"
#include "support/catch.hpp"
#include "support/threads.hpp"

namespace seckill::test {
namespace {

using namespace std::chrono_literals;

constexpr PeakShaverOptions stepped{.capacity = 10,
                                    .rate = {.tokens = 10, .per = 1s, .burst = 5},
                                    .max_batch = 3,
                                    .own_thread = false};

// A shaver on a manual clock, filled with 0 to 9.
struct FullShaver {
  FullShaver() : shaver(stepped, [this](std::span<int> batch) { record(batch); }, clock) {
    REQUIRE(shaver.try_push(0) == Push::pushed);
    REQUIRE(shaver.try_push_batch(std::vector{1, 2, 3, 4, 5, 6, 7, 8, 9, 10}) == 9);
  }

  void record(std::span<int> batch) { handled.insert(handled.end(), batch.begin(), batch.end()); }

  ManualClock clock;
  std::vector<int> handled;
  PeakShaver<int> shaver;
};

TEST_CASE("A shaver names its bad option") {
  const auto refusal = [](const PeakShaverOptions& options) {
    return rejection([&] { return PeakShaver<int>(options, [](std::span<int>) {}); });
  };
  CHECK(contains(refusal({.rate = stepped.rate}), "'capacity'"));
  CHECK(contains(refusal({.capacity = 1}), "'tokens'"));
  CHECK(contains(refusal({.capacity = 1, .rate = stepped.rate, .max_batch = 0}), "'max_batch'"));
  CHECK(contains(rejection([] { return PeakShaver<int>(stepped, nullptr); }), "'handler'"));
}

TEST_CASE("A batch is capped by its size, the tokens and the backlog") {
  FullShaver full;
  auto& [clock, handled, shaver] = full;
  CHECK(shaver.try_push(10) == Push::full);
  CHECK(shaver.step() == 3);
  CHECK(shaver.step() == 2);
  clock.advance(100ms - 1ns);
  CHECK(shaver.step() == 0);
  CHECK(shaver.size() == 5);
  clock.advance(1ns);
  CHECK(shaver.step() == 1);
  clock.advance(1h);
  CHECK(shaver.step() == 3);
  CHECK(shaver.step() == 1);
  CHECK(handled == std::vector{0, 1, 2, 3, 4, 5, 6, 7, 8, 9});

  // Finding nothing spends nothing: the last token is still there.
  CHECK(shaver.step() == 0);
  REQUIRE(shaver.try_push(10) == Push::pushed);
  CHECK(shaver.step() == 1);
}

TEST_CASE("Shutdown returns what it had no time for") {
  FullShaver full;
  CHECK(full.shaver.shutdown(250ms) == std::vector{7, 8, 9});
  CHECK(full.handled == std::vector{0, 1, 2, 3, 4, 5, 6});
  CHECK(full.shaver.try_push(10) == Push::closed);
  CHECK(full.shaver.shutdown(1s).empty());
}

TEST_CASE("Shutdown interrupts a consumer that waits for a token") {
  PeakShaver<int> shaver(
      {.capacity = 1, .rate = {.tokens = 1, .per = 24h, .burst = 1, .initial = 0}},
      [](std::span<int>) {});
  REQUIRE(shaver.try_push(7) == Push::pushed);
  CHECK(shaver.shutdown(5ms) == std::vector{7});
}

TEST_CASE("A handler that throws under step() loses only its batch") {
  ManualClock clock;
  std::vector<int> firsts;
  const auto handler = [&](std::span<int> batch) {
    firsts.push_back(batch.front());
    if (firsts.size() == 1) throw std::runtime_error("down");
  };
  PeakShaver<int> shaver(stepped, handler, clock);
  for (int item = 0; item < 4; ++item) REQUIRE(shaver.try_push(item) == Push::pushed);
  CHECK_THROWS_AS(shaver.step(), std::runtime_error);
  CHECK(shaver.step() == 1);
  CHECK(firsts == std::vector{0, 3});
}

TEST_CASE("Its own thread handles everything, at the rate, before destruction ends") {
  ManualClock clock;
  long handled = 0;
  bool too_fast = false;
  {
    const auto handler = [&](std::span<std::unique_ptr<int>> batch) {
      for (const auto& item : batch) handled += *item;
      too_fast = too_fast || handled > 50 + clock.now() / 1ms;
    };
    PeakShaver<std::unique_ptr<int>> shaver(
        {.capacity = 64, .rate = {.tokens = 1000, .per = 1s, .burst = 50}}, handler, clock);
    race(4, [&](int) {
      for (int item = 0; item < 500; ++item) {
        (void)shaver.push(std::make_unique<int>(1), Duration::max());
      }
    });
    CHECK(shaver.step() == 0);
  }
  CHECK(handled == 2000);
  CHECK_FALSE(too_fast);
  CHECK(clock.now() == 1950ms);
}

}  // namespace
}  // namespace seckill::test
