#define SECKILL_ATOMICS_HEADER "simulation/atomics.hpp"

#include <cstdint>
#include <cstdlib>
#include <string>

#include "simulation/world.hpp"
#include "support/catch.hpp"
#include "support/temp_dir.hpp"

namespace seckill::test {
namespace {

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): there is one thread.
  return text ? std::stoull(text) : otherwise;
}

TEST_CASE("whole sales keep every promise through faults") {
  constexpr std::uint64_t usual = 2000;
  const TempDir dir;
  const std::uint64_t first = setting("SECKILL_SEED", 1);
  const std::uint64_t seeds = setting("SECKILL_SEEDS", usual);
  story.aloud = seeds == 1;
  for (std::uint64_t seed = first; seed < first + seeds; ++seed) {
    INFO("replay with: SECKILL_SEED=" << seed << " SECKILL_SEEDS=1 tests/run simulation");
    std::uint64_t digest = 0;
    REQUIRE_NOTHROW(digest = World(seed, dir.path()).run());
    REQUIRE(story.broken == std::string());
    if (seed % 64 == 0 && !story.aloud) REQUIRE(World(seed, dir.path()).run() == digest);
  }
  if (seeds < usual) return;
  for (const char* event : {"mismatch",
                            "sold_out",
                            "quota_exceeded",
                            "busy",
                            "not_open",
                            "closed",
                            "invalid",
                            "unavailable",
                            "expired",
                            "failed",
                            "hold_extended",
                            "units_returned",
                            "stock_added",
                            "stock_removed",
                            "item_added",
                            "already_paid",
                            "paid_twice",
                            "refund_due",
                            "no_such_order",
                            "refunded",
                            "early",
                            "done",
                            "halted",
                            "deferred",
                            "rejected",
                            "torn",
                            "a kept notice is stored",
                            "a hold from a wrong clock ends",
                            "a round runs inside another",
                            "another journal is refused"}) {
    INFO("no run came to: " << event);
    CHECK(story.reached.contains(event));
  }
}

}  // namespace
}  // namespace seckill::test
