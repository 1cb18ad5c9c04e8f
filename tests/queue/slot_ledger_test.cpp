#include "seckill/detail/queue/slot_ledger.hpp"

#include <cstddef>
#include <random>

#include "support/catch.hpp"

namespace seckill::test {
namespace {

TEST_CASE("The ledger agrees with a plain count, whichever lanes hold credits") {
  const auto capacity = GENERATE(as<std::size_t>(), 1, 5, 300);
  detail::SlotLedger ledger(capacity);
  std::mt19937 random(static_cast<unsigned>(capacity));
  std::size_t used = 0;
  for (int step = 0; step < 20'000; ++step) {
    if (random() % (capacity + 1) == 0) {
      const std::size_t freed = random() % (used + 1);
      ledger.release(freed);
      used -= freed;
    } else {
      // One store in eight fails, as when memory runs out.
      const bool stores = random() % 8 != 0;
      const bool fits = stores && used < capacity;
      const Push result = ledger.admit(random() % detail::queue_lanes, [&] { return stores; });
      REQUIRE(result == (fits ? Push::pushed : Push::full));
      if (fits) ++used;
    }
    REQUIRE(ledger.in_use() == used);
  }
}

}  // namespace
}  // namespace seckill::test
