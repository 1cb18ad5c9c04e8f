// The cases that every backend must pass.

#include "sale/orders_test.cpp"   // NOLINT(bugprone-suspicious-include)
#include "sale/payment_test.cpp"  // NOLINT(bugprone-suspicious-include)
#include "sql/databases.hpp"

namespace seckill::test {

const std::vector<Backend>& backends() {
  static const std::vector<Backend> all{postgres().backend(), mysql().backend()};
  return all;
}

TEST_CASE("the servers' stores pass the conformance kit") {
  SECKILL_ON_EVERY_BACKEND();
  for (const std::string& failure : check_order_store(*shop.store)) FAIL_CHECK(failure);
}

}  // namespace seckill::test
