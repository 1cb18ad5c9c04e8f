#pragma once

// Checks an OrderStore against its contract, with any test framework or none:
//
//   for (const std::string& failure : seckill::check_order_store(store)) std::cerr << failure;

#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/store/order_store.hpp"
#include "seckill/testing/detail/store_checks.hpp"

namespace seckill {

// Runs the checks, and returns a line for each that failed. Blocks. It creates sales of its own and
// erases them, so the store need not be empty. It cannot see whether a commit is durable or a read
// is cheap, and it may miss a narrow race.
[[nodiscard]] inline std::vector<std::string> check_order_store(OrderStore& store) {
  using namespace detail::conformance;
  using NamedCheck = std::pair<std::string_view, absl::Status (*)(StoreProbe&)>;
  std::vector<std::string> failures;
  for (const auto& [name, check] : {NamedCheck{"creates once", creates_once},
                                    {"keeps the sale", keeps_the_sale},
                                    {"keeps orders", keeps_orders},
                                    {"keeps carts", keeps_carts},
                                    {"keeps the ledger", keeps_the_ledger},
                                    {"compares bytes", compares_bytes},
                                    {"shares tags", shares_tags},
                                    {"keeps sales apart", keeps_sales_apart},
                                    {"takes large updates", takes_large_updates},
                                    {"writes all or nothing", writes_all_or_nothing},
                                    {"pages the lists", pages_the_lists},
                                    {"pages the feed", pages_the_feed},
                                    {"lists sales", lists_sales},
                                    {"erases", erases},
                                    {"serialises", serialises}}) {
    StoreProbe probe(store);
    note(failures, name, check(probe));
  }
  return failures;
}

}  // namespace seckill
