#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "seckill/core/detail/enum_name.hpp"

namespace seckill {

// An audit's conclusion.
enum class Diagnosis : std::uint8_t {
  settled,  // Every unit is accounted for, and nothing is waiting.
  backlog,  // Orders or changes are waiting, and are being worked through. No action is needed.
  store_failing,  // The store or its hook refuses orders or other changes, which are waiting.
  lost_orders,    // Units were reserved or stored, and their orders are gone.
  inconsistent,   // More units are counted than exist, or the sale's row contradicts its orders.
  drift,  // Every unit is accounted for, but the shop has fewer than the sale; see Audit::withheld.
};

constexpr std::string_view to_string(Diagnosis diagnosis) noexcept {
  return detail::enum_name(
      diagnosis, {"settled", "backlog", "store_failing", "lost_orders", "inconsistent", "drift"});
}

// Where every unit of one item or pool is. The fields mean what they do in Audit.
struct ItemAudit {
  std::string id{};
  std::int64_t stock = 0;
  std::int64_t available = 0;
  std::int64_t reserved = 0;  // Held by queued orders and claims.
  std::int64_t placed = 0;
  std::int64_t paid = 0;
  std::int64_t missing = 0;
  std::int64_t withheld = 0;
};

// Where every unit of a sale is, at one point of its change feed. It is exact under live traffic.
struct Audit {
  std::int64_t stock = 0;      // All units, according to the sale's row in the store.
  std::int64_t available = 0;  // Units on sale, according to the reservations.
  std::int64_t queued = 0;     // Units in accepted orders that are not stored yet.
  std::int64_t placed = 0;     // Units in stored, unpaid orders.
  std::int64_t paid = 0;
  // Stock that is neither available, claimed, queued, placed nor paid. It is negative if those add
  // up to more than the stock. With Deduct::on_payment, queued and placed orders hold no stock and
  // are left out.
  std::int64_t missing = 0;
  std::uint64_t unapplied = 0;  // How many later changes the reservations have yet to apply.
  Diagnosis diagnosis = Diagnosis::settled;
  std::int64_t claimed = 0;  // Units kept from buyers for a moment, as for a late payment.
  std::vector<ItemAudit> items{};
  // Units that are kept off sale, and out of `stock`, because SaleOptions::stock_source lacks them.
  std::int64_t withheld = 0;

  // Returns whether every unit is accounted for.
  [[nodiscard]] bool balanced() const noexcept {
    return diagnosis != Diagnosis::lost_orders && diagnosis != Diagnosis::inconsistent;
  }
};

}  // namespace seckill
