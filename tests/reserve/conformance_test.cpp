#include <memory>

#include "seckill/reserve/local_reservations.hpp"
#include "seckill/testing/reservations_conformance.hpp"
#include "support/catch.hpp"

namespace seckill::test {
namespace {

TEST_CASE("LocalReservations passes the conformance kit") {
  const auto failures = check_reservations([] { return std::make_shared<LocalReservations>(); });
  CAPTURE(failures);
  CHECK(failures.empty());
}

TEST_CASE("the conformance kit names each check that reservations fail") {
  const auto failures = check_reservations([] {
    auto closed = std::make_shared<LocalReservations>();
    CHECK(closed->attach({.sale = {.id = "taken", .uid = 1}}).ok());
    return closed;
  });
  REQUIRE(failures.size() == 7);
  CHECK(failures[0] == "decides purchases: seckill: these reservations already serve sale 'taken'");
}

}  // namespace
}  // namespace seckill::test
