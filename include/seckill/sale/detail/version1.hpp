#pragma once

// Completes a sale that release 0.1 created, when it is first opened. That release stored neither a
// sale's hours nor a pause.

#include "seckill/sale/sale_options.hpp"
#include "seckill/store/detail/sale_rules.hpp"

namespace seckill::detail {

inline bool lacks_stored_hours(const SaleRecord& sale) noexcept {
  return sale.keeper.kind == Keeper::Kind::none && sale.first_options == Amendment{};
}

// Returns whether the reservations have a pause that release 0.1 kept in Redis alone.
inline bool has_old_pause(const Snapshot& reservations, const SaleRecord& sale) noexcept {
  return sale.keeper.kind == Keeper::Kind::none && reservations.place.generation == 0 &&
         reservations.settings.paused;
}

// Stores the hours that the options give, as if the sale had been created with them.
inline absl::Status store_old_hours(SaleTransaction& txn, const SaleOptions& options) {
  if (!lacks_stored_hours(txn.sale())) return absl::OkStatus();
  return rules::amend(txn, txn.sale().first_options = options.amendable());
}

}  // namespace seckill::detail
