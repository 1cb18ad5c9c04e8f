#pragma once

// The reads that Sale, SaleAdmin and lookup.hpp share. All of them block.

#include <algorithm>
#include <cstdint>
#include <limits>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/order/detail/order_id.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill::detail {

template <class Row>
absl::StatusOr<std::vector<Row>> list(OrderStore& store, std::string_view sale,
                                      std::optional<std::int64_t> uid, Query::List list, Page page,
                                      std::vector<Row> Rows::* rows) {
  constexpr std::uint64_t last = std::numeric_limits<std::int64_t>::max();
  auto view = read_sale(store, sale, uid,
                        {.list = list,
                         .after = static_cast<std::int64_t>(std::min(page.after, last)),
                         .limit = page.limit});
  SECKILL_TRY(view);
  return std::move((*view).*rows);
}

// Returns the sale's row, with the one order that `ref` names if that exists.
inline absl::StatusOr<SaleView> read_order(OrderStore& store, std::string_view sale, OrderId id,
                                           OrderRef ref) {
  auto view = read_sale(store, sale, id.uid, {.buyers = {&id.tag, 1}});
  SECKILL_TRY(view);
  std::erase_if(view->orders,
                [&](const Order& order) { return !names(view->sale, ref, order.ref()); });
  return view;
}

inline absl::StatusOr<std::vector<Order>> orders_of(OrderStore& store, const SaleRecord& sale,
                                                    std::string_view buyer) {
  const std::uint32_t tag = sale.tag(buyer);
  auto view = read_sale(store, sale.id, sale.uid, {.buyers = {&tag, 1}});
  SECKILL_TRY(view);
  std::vector<Order>& orders = view->orders;
  std::erase_if(orders, [&](const Order& order) { return order.buyer != buyer; });
  std::ranges::sort(orders, {}, &Order::number);
  return std::move(orders);
}

}  // namespace seckill::detail
