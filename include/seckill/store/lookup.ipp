#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "seckill/order/detail/order_id.hpp"
#include "seckill/store/detail/reads.hpp"
#include "seckill/store/lookup.hpp"

namespace seckill {

SECKILL_INLINE absl::StatusOr<SaleRecord> find_sale(OrderStore& store, std::string_view order_id) {
  const std::optional<detail::OrderId> id = detail::OrderId::parse(order_id);
  if (!id) {
    return detail::error(absl::StatusCode::kInvalidArgument,
                         "an order id has 32 letters and digits");
  }
  const auto sales = store.sales({.uids = {&id->uid, 1}});
  SECKILL_TRY(sales);
  if (sales->empty()) {
    return detail::error(absl::StatusCode::kNotFound, "no sale in the store has order ",
                         id->text());
  }
  auto view = detail::read_sale(store, sales->front().id, id->uid);
  SECKILL_TRY(view);
  return std::move(view->sale);
}

SECKILL_INLINE absl::StatusOr<FoundOrder> find_order(OrderStore& store, std::string_view order_id) {
  const auto sale = find_sale(store, order_id);
  SECKILL_TRY(sale);
  const OrderRef ref{.id = order_id};
  const auto id = detail::OrderId::of(*sale, ref);
  auto view = detail::read_order(store, sale->id, id, ref);
  SECKILL_TRY(view);
  if (view->orders.empty()) {
    return detail::error(absl::StatusCode::kNotFound, "sale '", sale->id, "' has no order ",
                         id.text());
  }
  return FoundOrder{std::move(view->sale), std::move(view->orders.front())};
}

SECKILL_INLINE absl::StatusOr<std::vector<SaleRecord>> list_sales(OrderStore& store,
                                                                  std::string_view after,
                                                                  std::size_t limit) {
  std::vector<SaleRecord> sales;
  // Erased sales are skipped, so it may take several of the store's pages to fill the result.
  for (std::string last(after); sales.size() < limit;) {
    const auto stamps = store.sales({.after = last, .limit = limit - sales.size()});
    SECKILL_TRY(stamps);
    if (stamps->empty()) break;
    for (const SaleStamp& stamp : *stamps) {
      auto view = detail::read_sale(store, stamp.id);
      if (absl::IsNotFound(view.status())) continue;
      SECKILL_TRY(view);
      sales.push_back(std::move(view->sale));
    }
    last = stamps->back().id;
  }
  return sales;
}

SECKILL_INLINE absl::StatusOr<std::vector<Order>> list_orders(OrderStore& store,
                                                              std::string_view sale, Page page) {
  return detail::list(store, sale, {}, Query::List::orders, page, &Rows::orders);
}

}  // namespace seckill
