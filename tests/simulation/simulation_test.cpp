#define SECKILL_ATOMICS_HEADER "simulation/atomics.hpp"
#undef SECKILL_SEPARATE_COMPILATION  // The compiled engine has the real atomics.

#include <cstdint>
#include <cstdlib>
#include <initializer_list>
#include <string>
#include <string_view>
#include <utility>

#include "simulation/world.hpp"
#include "support/catch.hpp"
#include "support/temp_dir.hpp"

namespace seckill::test {
namespace {

std::uint64_t setting(const char* name, std::uint64_t otherwise) {
  const char* text = std::getenv(name);  // NOLINT(concurrency-mt-unsafe): there is one thread.
  return text ? std::stoull(text) : otherwise;
}

void check_seed(std::uint64_t seed, const TempDir& dir) {
  INFO("replay with: SECKILL_SEED=" << seed << " SECKILL_SEEDS=1 tests/run simulation");
  std::uint64_t digest = 0;
  CHECK_NOTHROW(digest = World(seed, dir.path()).run());
  INFO(story.broken);
  CHECK(story.broken.empty());
  if (seed % 63 == 0 && !story.aloud) CHECK(World(seed, dir.path()).run() == digest);
}

bool reaches(std::uint64_t seed, std::string_view event, const TempDir& dir) {
  story.reached.clear();
  check_seed(seed, dir);
  return story.reached.contains(event);
}

// A seed plays out differently once the simulation throws its dice differently. The test then
// fails, and names a seed to put in its place.
TEST_CASE("sequences of faults that once broke a promise are replayed") {
  if (setting("SECKILL_SEED", 0) != 0) return;
  const TempDir dir;
  for (const auto& [seed, event] :
       std::initializer_list<std::pair<std::uint64_t, std::string_view>>{
           {9, scenario::second_restore},
           {338, scenario::restore_in_rebuild},
           {70, scenario::halt_not_stored},
           {62, scenario::commit_after_loss},
           {6, scenario::lost_commit_shared},
           {62, scenario::halt_restored_away}}) {
    if (reaches(seed, event, dir)) continue;
    std::uint64_t other = 1;
    while (other < 100'000 && !reaches(other, event, dir)) ++other;
    FAIL_CHECK("seed " << seed << " no longer reaches \"" << event
                       << "\"; the search for one that does ended at " << other);
  }
}

TEST_CASE("whole sales keep every promise through faults") {
  constexpr std::uint64_t usual = 2000;
  const TempDir dir;
  const std::uint64_t first = setting("SECKILL_SEED", 1);
  const std::uint64_t seeds = setting("SECKILL_SEEDS", usual);
  story.aloud = seeds == 1;
  story.reached.clear();
  for (std::uint64_t seed = first; seed < first + seeds; ++seed) check_seed(seed, dir);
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
                            "item_amended",
                            "cart_changed",
                            "payment_begun",
                            "set_aside",
                            "a cart grows",
                            "an entry's item closes",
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
                            "waiting",
                            "an entry is served",
                            "an entry is served beside a queued order",
                            "an entry is passed over",
                            "an entry leaves",
                            "the list is dismissed",
                            "a watcher hears of a change",
                            "a kept notice is stored",
                            "a hold outlasts an outage",
                            "an admin is answered",
                            "an admin gives up",
                            "an admin acts alone",
                            "an admin dies",
                            "requests wait together",
                            "a late payment takes stock again",
                            "the broker is down",
                            "the broker delivers",
                            "a payment covers two orders",
                            "a round runs inside another",
                            "another journal is refused"}) {
    INFO("no run came to: " << event);
    CHECK(story.reached.contains(event));
  }
}

}  // namespace
}  // namespace seckill::test
