#pragma once

// How sales and orders map to columns. Each list of columns sits beside its writer and its reader.

#include <algorithm>
#include <bit>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "seckill/detail/base/status.hpp"
#include "seckill/order/sale_record.hpp"
#include "seckill/store/sql_connection.hpp"

namespace seckill::detail::sql {

using Values = std::vector<SqlValue>;

inline SqlValue value(std::uint64_t number) { return static_cast<std::int64_t>(number); }
inline SqlValue value(WallTime time) { return std::int64_t{time.time_since_epoch().count()}; }
inline SqlValue value(std::optional<WallTime> time) { return time ? value(*time) : nullptr; }

// Reads a row from left to right.
class Columns {
 public:
  explicit Columns(const SqlRow& row) : row_(row) {}

  std::int64_t integer() { return row_.integer(next_++); }
  std::uint64_t count() { return static_cast<std::uint64_t>(integer()); }
  std::string bytes() { return std::string(row_.bytes(next_++)); }
  WallTime time() { return WallTime(Duration(integer())); }
  OrderState state() { return parse_order_state(row_.bytes(next_++)).value_or(OrderState::none); }

  std::optional<WallTime> optional_time() {
    const bool null = row_.is_null(next_);
    const WallTime read = time();
    return null ? std::nullopt : std::optional(read);
  }

 private:
  const SqlRow& row_;
  int next_ = 0;
};

inline constexpr std::string_view sale_columns =
    "sale, uid, initial_stock, max_per_buyer, deduct, pay_within, stock, available, seq, digest, "
    "epoch, changed_at";

inline Values sale_values(const SaleRecord& sale) {
  return {SqlBytes{sale.id},
          sale.uid,
          sale.terms.stock,
          sale.terms.max_per_buyer,
          to_string(sale.terms.deduct),
          std::int64_t{sale.terms.pay_within.count()},
          sale.stock,
          sale.available,
          value(sale.sequence),
          value(sale.digest),
          value(sale.epoch),
          value(sale.changed_at)};
}

inline SaleRecord read_sale(Columns& columns) {
  return {.id = columns.bytes(),
          .uid = columns.integer(),
          .terms = {.stock = columns.integer(),
                    .max_per_buyer = columns.integer(),
                    .deduct = columns.bytes() == to_string(Deduct::on_payment) ? Deduct::on_payment
                                                                               : Deduct::on_order,
                    .pay_within = Duration(columns.integer())},
          .stock = columns.integer(),
          .available = columns.integer(),
          .sequence = columns.count(),
          .digest = columns.count(),
          .epoch = columns.count(),
          .changed_at = columns.time()};
}

// What an order keeps for life, and what each change rewrites.
inline constexpr std::string_view fixed_columns = "quantity, payload, created_at";
inline constexpr std::string_view moving_columns =
    "buyer, order_key, state, seq, changed_at, deadline, payment_id, retakes";

inline void add_fixed(Values& values, const Order& order) {
  values.insert(values.end(), {order.quantity, SqlBytes{order.payload}, value(order.created_at)});
}

inline void add_moving(Values& values, const Order& order) {
  values.insert(values.end(), {SqlBytes{order.buyer}, SqlBytes{order.key}, to_string(order.state),
                               value(order.sequence), value(order.changed_at),
                               value(order.deadline), SqlBytes{order.payment_id}, order.retakes});
}

// The fixed columns, then the moving ones.
inline Order read_order(Columns& columns) {
  Order order;
  order.quantity = columns.integer();
  order.payload = columns.bytes();
  order.created_at = columns.time();
  order.buyer = columns.bytes();
  order.key = columns.bytes();
  order.state = columns.state();
  order.sequence = columns.count();
  order.changed_at = columns.time();
  order.deadline = columns.optional_time();
  order.payment_id = columns.bytes();
  order.retakes = columns.integer();
  return order;
}

// "a,a,a"
inline std::string repeated(std::string_view item, std::size_t times) {
  std::string list(item);
  for (std::size_t i = 1; i < times; ++i) (list += ',') += item;
  return list;
}

// Calls `run` on parts of `items` whose sizes are powers of two, so that a batch of any size takes
// few round trips, and all batches share a few prepared statements.
template <class Item>
absl::Status in_chunks(std::span<Item> items, const auto& run) {
  constexpr std::size_t largest = 256;
  while (!items.empty()) {
    const std::size_t size = std::bit_floor(std::min(items.size(), largest));
    SECKILL_TRY(run(items.first(size)));
    items = items.subspan(size);
  }
  return absl::OkStatus();
}

}  // namespace seckill::detail::sql
