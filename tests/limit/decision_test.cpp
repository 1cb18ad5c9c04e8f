#include "seckill/limit/decision.hpp"

#include <chrono>

#include "support/catch.hpp"

namespace seckill {
using namespace std::chrono_literals;

TEST_CASE("a decision gives back the figures it was made from") {
  const Decision granted = Decision::granted(4, 2s);
  CHECK(granted);
  CHECK(granted.remaining() == 4);
  CHECK(granted.retry_after() == 0s);
  CHECK(granted.reset_after() == 2s);

  const Decision later = Decision::later(1, 3ms, Duration::max());
  CHECK(later.remaining() == 1);
  CHECK(later.retry_after() == 3ms);
  CHECK(later.reset_after() == Duration::max());

  CHECK(Decision::impossible(3, 0s).retry_after() == Duration::max());
  CHECK(Decision::table_full(5s).retry_after() == 5s);
}

TEST_CASE("every refusal is false, and says why") {
  const auto refusal = [](const Decision& decision) {
    CHECK_FALSE(decision);
    CHECK(decision.never() == (to_string(decision) == "never"));
    return to_string(decision);
  };
  CHECK(refusal(Decision::later(0, 1s, 1s)) == "later");
  CHECK(refusal(Decision::impossible(0, 1s)) == "never");
  CHECK(refusal(Decision::table_full(1s)) == "table_full");
  CHECK(refusal(Decision::unavailable()) == "unavailable");
}

}  // namespace seckill
