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
  const TempDir dir;
  const std::uint64_t first = setting("SECKILL_SEED", 1);
  for (std::uint64_t seed = first; seed < first + setting("SECKILL_SEEDS", 2000); ++seed) {
    INFO("replay with: SECKILL_SEED=" << seed << " SECKILL_SEEDS=1 tests/run simulation");
    REQUIRE_NOTHROW(World(seed, dir.path()).run());
  }
}

}  // namespace
}  // namespace seckill::test
