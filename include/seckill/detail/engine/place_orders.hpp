#pragma once

#include <algorithm>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "seckill/detail/base/options.hpp"
#include "seckill/detail/engine/ledger.hpp"
#include "seckill/detail/engine/rules.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill {

namespace detail {
inline absl::Status check_write_rate(std::optional<std::int64_t> rate) {
  if (!rate || (*rate >= 1 && *rate <= max_units)) return absl::OkStatus();
  return invalid_option("max_write_rate", "must be from 1 to 10^12, or left unset");
}
}  // namespace detail

// Runs `rules` in one transaction over the orders of `buyers`, who may repeat, and returns what was
// written. Only the id and uid of `sale` are used. Blocks.
inline absl::StatusOr<Update> run_rules(OrderStore& store, const SaleRecord& sale,
                                        std::vector<std::string_view> buyers, Clock clock,
                                        absl::FunctionRef<void(Ledger&)> rules) {
  std::ranges::sort(buyers);
  buyers.erase(std::ranges::unique(buyers).begin(), buyers.end());
  Update update;
  SECKILL_TRY(store.transact(sale.id, buyers, [&](SaleView view) -> const Update& {
    // Read under the lock, so that a payment and an expiry agree on which came first.
    Ledger ledger(std::move(view), clock.wall());
    if (ledger.sale().uid == sale.uid) rules(ledger);
    return update = std::move(ledger).finish();
  }));
  if (update.sale.uid != sale.uid) {
    return detail::error(absl::StatusCode::kNotFound, "sale '", sale.id,
                         "' was deleted, and the store now has another of that id");
  }
  return update;
}

// Stores accepted orders in one transaction. Those that are stored already are left alone.
inline absl::StatusOr<Update> place_orders(OrderStore& store, const SaleRecord& sale,
                                           std::span<const Order> pending, Clock clock = {}) {
  std::vector<std::string_view> buyers;
  buyers.reserve(pending.size());
  for (const Order& order : pending) buyers.emplace_back(order.buyer);
  return run_rules(store, sale, std::move(buyers), clock, [&](Ledger& ledger) {
    for (const Order& order : pending) rules::place(ledger, order);
  });
}

}  // namespace seckill
