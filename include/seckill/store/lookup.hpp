#pragma once

// Finds sales and orders in a store, from any process. All of these block, and see only what is
// stored: an order that is still queued is not there yet.

#include <cstddef>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "seckill/core/detail/compilation.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill {

// An order, and the row of the sale that it belongs to.
struct FoundOrder {
  SaleRecord sale{};
  Order order{};
};

// Returns the sale that an order id belongs to, whether or not that order exists. Returns NotFound
// if the store has no such sale or it was erased, and InvalidArgument if the text is not an order
// id.
absl::StatusOr<SaleRecord> find_sale(OrderStore& store, std::string_view order_id);

// Returns the order with this id, and its sale. Fails as find_sale() does, and also returns
// NotFound if the sale has no such order.
absl::StatusOr<FoundOrder> find_order(OrderStore& store, std::string_view order_id);

// Returns sales in order of id. For the next page, pass the last one's id as `after`.
absl::StatusOr<std::vector<SaleRecord>> list_sales(OrderStore& store, std::string_view after = {},
                                                   std::size_t limit = 100);

// Returns a page of a sale's orders, in order of arrival, or NotFound if there is no such sale.
absl::StatusOr<std::vector<Order>> list_orders(OrderStore& store, std::string_view sale,
                                               Page page = {});

}  // namespace seckill

#ifndef SECKILL_SEPARATE_COMPILATION
#include "seckill/store/lookup.ipp"
#endif
