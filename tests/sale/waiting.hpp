#pragma once

// What the cases of the waiting list share.

#include <string_view>
#include <vector>

#include "sale/cases.hpp"
#include "support/catch.hpp"

namespace seckill::test::waiting_list {

using namespace cases;
using enum OrderState;

inline Outcome join(Sale& sale, std::string_view buyer, std::int64_t quantity = 1) {
  return sale.join_waiting_list({.buyer = buyer, .quantity = quantity}).outcome;
}

inline Outcome join(Sale& sale, std::string_view buyer, const std::vector<Line>& cart,
                    std::string_view key = "") {
  return sale.join_waiting_list({.buyer = buyer, .key = key, .lines = cart}).outcome;
}

// Buyers "0", "1", … buy it all.
inline void sell_out(Sale& sale, int stock) {
  REQUIRE(count_buys(sale, 0, stock) == stock);
  settle(sale);
}

}  // namespace seckill::test::waiting_list
