#include "seckill/hot/lanes.hpp"

#include <iterator>
#include <string>
#include <vector>

#include "support/catch.hpp"

namespace seckill::test {
namespace {

TEST_CASE("a hot item fills only its own lane, and the others get their turn") {
  Lanes<std::string> lanes({.lanes = 8, .capacity = 100});
  int hot = 0;
  for (int i = 0; i < 1000; ++i) hot += lanes.try_push("phone", "hot") == Push::pushed ? 1 : 0;
  CHECK(hot == 100);
  REQUIRE(lanes.lane_of("socks") != lanes.lane_of("phone"));
  CHECK(lanes.try_push("socks", "quiet") == Push::pushed);

  std::vector<std::string> jobs;
  const std::size_t first = lanes.pop_batch(std::back_inserter(jobs), 10);
  CHECK(first + lanes.pop_batch(std::back_inserter(jobs), 10) == 11);
  CHECK(std::ranges::count(jobs, "quiet") == 1);

  lanes.close();
  CHECK(lanes.try_push("socks", "late") == Push::closed);
  CHECK(!lanes.done());
  CHECK(lanes.lane(lanes.lane_of("phone")).pop_batch(std::back_inserter(jobs), 100) == 90);
  CHECK(lanes.done());
}

TEST_CASE("an id keeps the lane that 0.1 gave it") {
  const Lanes<int> lanes({.lanes = 100, .capacity = 1});
  std::vector<std::size_t> found;
  for (const char* id : {"", "phone", "socks", "sku-123456789"}) found.push_back(lanes.lane_of(id));
  CHECK(found == std::vector<std::size_t>{3, 74, 17, 83});
}

TEST_CASE("ids spread evenly, and a new lane takes only its share") {
  const Lanes<int> nine({.lanes = 9, .capacity = 1});
  const Lanes<int> ten({.lanes = 10, .capacity = 1});
  std::vector<int> loads(10);
  int strays = 0;
  for (int id = 0; id < 20'000; ++id) {
    const std::size_t lane = ten.lane_of(std::to_string(id));
    ++loads.at(lane);
    strays += lane == 9 || lane == nine.lane_of(std::to_string(id)) ? 0 : 1;
  }
  CHECK(strays == 0);
  CHECK(std::ranges::min(loads) > 1850);
  CHECK(std::ranges::max(loads) < 2150);
  CHECK(contains(rejection([] { Lanes<int>({.capacity = 1}); }), "'lanes'"));
}

}  // namespace
}  // namespace seckill::test
