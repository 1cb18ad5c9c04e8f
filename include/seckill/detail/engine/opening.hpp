#pragma once

// The steps of Sale::open that concern the store. They are ordered so that a refused open neither
// creates a sale nor disturbs its present owner.

#include <chrono>
#include <cstdint>
#include <optional>
#include <random>
#include <string>
#include <string_view>

#include "seckill/detail/base/status.hpp"
#include "seckill/detail/local/journal.hpp"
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
  SECKILL_TRY(differs("max_per_buyer", sale.terms.max_per_buyer, wanted.max_per_buyer));
  SECKILL_TRY(differs("deduct", to_string(sale.terms.deduct), to_string(wanted.deduct)));
  const auto text = [](Duration span) {
    if (span == Duration::zero()) return std::string("none");
    return span % std::chrono::seconds(1) == Duration::zero()
               ? concat(span / std::chrono::seconds(1), " s")
               : concat(span.count(), " ns");
  };
  return differs("pay_within", text(sale.terms.pay_within), text(wanted.pay_within));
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

}  // namespace seckill::detail
