#pragma once

#include <chrono>
#include <cstddef>
#include <functional>
#include <string>
#include <vector>

#include <absl/status/status.h>

#include "seckill/order/purchase.hpp"

namespace seckill {

// A shop's own statements, from which a SQL adapter makes a StockBackend. In them, :item, :buyer,
// :key, :quantity and :payload stand for bound parameters. A backend that is only a StockSource
// needs `available` alone.
struct SqlStockOptions {
  // Selects the item's count from one row. The backend appends FOR UPDATE when it stores a batch.
  //   SELECT stock FROM products WHERE id = :item
  std::string available{};
  // Counts the orders that make a purchase a duplicate. With IN (:buyer) in place of = :buyer, and
  // likewise for :key, one statement checks many purchases, which is several times faster.
  //   SELECT COUNT(*) FROM orders WHERE product_id = :item AND buyer IN (:buyer)
  std::string count_orders{};
  // Writes one order. The row after VALUES is repeated, to write many orders in one statement.
  //   INSERT INTO orders (product_id, buyer, quantity) VALUES (:item, :buyer, :quantity)
  std::string insert{};
  // Lowers the count. It runs once for each batch, and :quantity is the batch's total.
  //   UPDATE products SET stock = stock - :quantity WHERE id = :item
  std::string deduct{};
  // More statements for each order, such as for its lines or an outbox. If there are any, orders
  // are written one at a time, so that these statements can use the last inserted id.
  std::vector<std::string> after_insert{};
  // Set this if a unique index makes `insert` fail for every order that `count_orders` would find.
  // A batch is then inserted first, and searched for duplicates only if that fails. That is much
  // faster in a large sale, where the database's statistics do not yet know the item's orders.
  bool unique_index = false;
  // If set, it is called with the database's error for each purchase that is `rejected`. It runs on
  // the thread that called store(), outside any transaction.
  std::function<void(const Purchase&, const absl::Status&)> on_rejected{};
  // How long one statement may wait for a lock or for the server.
  std::chrono::milliseconds timeout{5000};
  // The most connections open at once. They are opened on demand. SQLite uses only one.
  std::size_t max_connections = 4;
};

}  // namespace seckill
