#pragma once

#include <memory>
#include <optional>
#include <utility>

#include "seckill/reserve/local_reservations.hpp"
#include "seckill/sale/detail/open_sale.hpp"
#include "seckill/sale/detail/opening.hpp"
#include "seckill/sale/sale.hpp"

namespace seckill {

namespace detail {

// The common part of Sale::open and Sale::resume. `find` returns the sale's row. Before it creates
// a sale, it must call its argument, which checks that the journal allows that.
absl::StatusOr<std::unique_ptr<Sale>> open_sale(const std::shared_ptr<OrderStore>& store,
                                                SaleOptions& options, const auto& find) {
  SECKILL_TRY(invalid_unless(store != nullptr, "the store is null"));
  return within_resources("cannot open the sale", [&]() -> absl::StatusOr<std::unique_ptr<Sale>> {
    auto watcher = StoreWatcher::of(store, options.workers);
    SECKILL_TRY(watcher->workers().status());
    std::shared_ptr<LocalReservations> local;
    if (!options.journal.path.empty()) {
      auto opened = LocalReservations::open(options.journal.path, options.id);
      SECKILL_TRY(opened);
      options.reservations = local = *std::move(opened);
    }
    if (!options.reservations) options.reservations = std::make_shared<LocalReservations>();

    absl::StatusOr<SaleRecord> record =
        find([&] { return local ? local->check_store(std::nullopt) : absl::OkStatus(); });
    SECKILL_TRY(record);
    if (local) SECKILL_TRY(local->check_store(record->uid));
    auto engine = std::make_unique<Engine>(store, std::move(watcher), *std::move(record), options);
    SECKILL_TRY(engine->start(options));
    return std::make_unique<OpenSale>(std::move(engine));
  });
}

}  // namespace detail

SECKILL_INLINE absl::StatusOr<std::unique_ptr<Sale>> Sale::open(std::shared_ptr<OrderStore> store,
                                                                SaleOptions options) {
  SECKILL_TRY(options.validate());
  const auto items = detail::within_resources("cannot open the sale",
                                              [&] { return detail::catalogue_of(options); });
  SECKILL_TRY(items);
  return detail::open_sale(store, options, [&](const auto& may_create) {
    return detail::find_or_create(*store, options, *items, may_create);
  });
}

SECKILL_INLINE absl::StatusOr<std::unique_ptr<Sale>> Sale::resume(std::shared_ptr<OrderStore> store,
                                                                  SaleOptions options) {
  SECKILL_TRY(options.validate_instance());
  return detail::open_sale(store, options, [&](const auto&) -> absl::StatusOr<SaleRecord> {
    auto view = detail::read_sale(*store, options.id);
    SECKILL_TRY(view);
    return std::move(view->sale);
  });
}

}  // namespace seckill
