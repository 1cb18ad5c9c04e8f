#pragma once

// The steps of Sale::open that concern the store. They are ordered so that a refused open neither
// creates a sale nor disturbs its present owner.

#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <string_view>
#include <utility>

#include "seckill/core/status.hpp"
#include "seckill/reserve/journal.hpp"
#include "seckill/sale/sale_options.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill::detail {

inline absl::Status check_terms(const SaleRecord& sale, const Terms& wanted) {
  const auto differs = [&](std::string_view option, const auto& stored, const auto& given) {
    if (stored == given) return absl::OkStatus();
    return error(absl::StatusCode::kFailedPrecondition, "option '", option, "' is ", given,
                 ", but sale '", sale.id, "' was created with ", stored,
                 "; reopening resumes a sale, so a new one needs a new id");
  };
  SECKILL_TRY(differs("stock", sale.terms.stock, wanted.stock));
  return differs("max_per_buyer", sale.terms.max_per_buyer, wanted.max_per_buyer);
}

inline absl::StatusOr<SaleRecord> find_or_create(OrderStore& store, const SaleOptions& options,
                                                 const Journal& journal) {
  const auto found = store.read(options.id, {});
  if (!absl::IsNotFound(found.status())) {
    SECKILL_TRY(found);
    return found->sale;
  }
  SECKILL_TRY(journal.check_store(std::nullopt));
  std::random_device entropy;
  return store.create({.id = options.id,
                       .uid = std::uniform_int_distribution<std::int64_t>(1)(entropy),
                       .terms = options.terms(),
                       .stock = options.stock,
                       .available = options.stock,
                       .changed_at = options.clock.wall()});
}

// Starts a new epoch, which tells every older owner to stop selling. Replicas that share their
// reservations share an epoch too: theirs are even, and a sole owner's are odd. The step is random,
// so that a store restored from a backup does not hand out the same epoch twice.
inline absl::StatusOr<SaleRecord> take_ownership(OrderStore& store, const SaleRecord& sale,
                                                 bool shared) {
  std::random_device entropy;
  const std::uint64_t step =
      2 * std::uniform_int_distribution<std::uint64_t>(1, 1U << 30U)(entropy);
  Update update;
  SECKILL_TRY(store.transact(sale.id, {}, [&](SaleView view) -> const Update& {
    update.sale = std::move(view.sale);
    std::uint64_t& epoch = update.sale.epoch;
    if (!shared || epoch % 2 == 1) epoch += step - epoch % 2 + (shared ? 0 : 1);
    return update;
  }));
  return std::move(update.sale);
}

}  // namespace seckill::detail
