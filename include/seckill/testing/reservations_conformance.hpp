#pragma once

// Checks a kind of Reservations against its contract, with any test framework or none:
//
//   const auto make = [] { return std::make_shared<MyReservations>(); };
//   for (const std::string& failure : seckill::check_reservations(make)) std::cerr << failure;

#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/functional/function_ref.h>

#include "seckill/reserve/reservations.hpp"
#include "seckill/testing/detail/reservations_checks.hpp"

namespace seckill {

// Runs the checks, and returns a line for each that failed. Blocks. `make` is called for each
// check, and must return a new, unattached object. The checks use sales of their own and erase
// them. They cannot see what survives a crash.
[[nodiscard]] inline std::vector<std::string> check_reservations(
    absl::FunctionRef<std::shared_ptr<Reservations>()> make) {
  using namespace detail::conformance;
  using NamedCheck = std::pair<std::string_view, absl::Status (*)(ReservationsProbe&)>;
  std::vector<std::string> failures;
  for (const auto& [name, check] : {NamedCheck{"knows repeats", knows_repeats},
                                    {"keeps orders whole", keeps_orders_whole},
                                    {"holds until applied", holds_until_applied},
                                    {"applies once", applies_once},
                                    {"follows items", follows_items},
                                    {"keeps item hours", keeps_item_hours},
                                    {"follows cart changes", follows_cart_changes},
                                    {"rebuilds", rebuilds},
                                    {"grants claims", grants_claims},
                                    {"claims items", claims_items},
                                    {"bars buyers", bars_buyers},
                                    {"halts", halts},
                                    {"deducts on payment", deducts_on_payment},
                                    {"never oversells", never_oversells}}) {
    ReservationsProbe probe(make());
    note(failures, name, check(probe));
  }
  for (const AdmissionCase& given : admission_cases()) {
    for (const bool stored : {false, true}) {
      if (stored && given.owned.empty() && given.sold.empty()) continue;
      ReservationsProbe probe(make());
      note(failures, detail::concat("admits ", given.name, stored ? ", with stored orders" : ""),
           admits(probe, given, stored));
    }
  }
  return failures;
}

}  // namespace seckill
