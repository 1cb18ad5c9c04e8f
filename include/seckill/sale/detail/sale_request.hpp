#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "seckill/core/clock.hpp"
#include "seckill/order/item.hpp"
#include "seckill/order/payment.hpp"
#include "seckill/order/purchase.hpp"
#include "seckill/order/sale_record.hpp"

namespace seckill::detail {

// An OrderRef that owns its text. It is empty for a call on the sale as a whole.
struct OrderName {
  OrderName() = default;
  explicit OrderName(OrderRef order) : buyer(order.buyer), key(order.key), id(order.id) {}

  [[nodiscard]] OrderRef ref() const noexcept { return {buyer, key, id}; }
  [[nodiscard]] bool empty() const noexcept { return buyer.empty() && id.empty(); }

  std::string buyer;
  std::string key;
  std::string id;
};

// One call that changes a sale, with a copy of its arguments. A Sale hands it to its own engine,
// and a SaleAdmin leaves it in the store for any engine. calls.hpp checks it and carries it out.
struct SaleRequest {
  // The order matters to check(): the kinds up to `dismiss_refund` name a payment, and the kinds up
  // to `refund` name an order.
  enum class Kind : std::uint8_t {
    confirm_payment,
    confirm_refund,
    payment_reversed,
    dismiss_refund,
    begin_payment,
    change_order,
    cancel,
    refund,
    add_stock,
    remove_stock,
    add_item,
    amend,
    accept_rollback,
    erase,
  };

  Kind kind = Kind::erase;
  OrderName order{};
  std::string payment_id{};
  std::string key{};
  std::optional<std::int64_t> units{};
  std::vector<OrderLine> lines{};
  std::uint64_t entry = 0;  // The number of the ledger's entry to dismiss.
  bool restock = false;
  Item item{};
  Amendment amendment{};
  std::optional<Duration> payment_grace{};

  static SaleRequest on_order(Kind kind, OrderRef order, std::string_view payment_id = {},
                              std::string_view key = {}) {
    return {kind, OrderName(order), std::string(payment_id), std::string(key)};
  }

  static SaleRequest to_reverse(OrderRef order, std::string_view payment_id, Reversal how) {
    SaleRequest request = on_order(Kind::payment_reversed, order, payment_id);
    request.restock = how.restock;
    return request;
  }

  static SaleRequest to_dismiss(const RefundDue& due) {
    SaleRequest request = on_order(Kind::dismiss_refund, due.ref(), due.payment_id, due.refund_key);
    request.entry = due.number;
    return request;
  }

  // `cart` is a Refund or a CartChange.
  static SaleRequest on_cart(Kind kind, OrderRef order, const auto& cart) {
    SaleRequest request = on_order(kind, order, {}, cart.key);
    request.units = cart.quantity;
    for (const Line& line : cart.lines)
      request.lines.push_back({std::string(line.item), line.quantity});
    return request;
  }

  static SaleRequest to_refund(OrderRef order, const Refund& part) {
    SaleRequest request = on_cart(Kind::refund, order, part);
    request.restock = part.restock;
    return request;
  }

  static SaleRequest on_stock(Kind kind, std::int64_t units, std::string_view key,
                              std::string_view item) {
    return {.kind = kind, .key = std::string(key), .units = units, .item = {std::string(item)}};
  }
};

// Every call returns nothing, an enumerator or a time, so one number can carry any result.
using CallResult = absl::StatusOr<std::int64_t>;

inline CallResult to_call_result(const absl::Status& status) {
  return status.ok() ? CallResult(0) : status;
}

template <class T>
CallResult to_call_result(const absl::StatusOr<T>& result) {
  if (!result.ok()) return result.status();
  if constexpr (std::is_enum_v<T>) {
    return static_cast<std::int64_t>(*result);
  } else {
    return result->time_since_epoch().count();
  }
}

// Undoes to_call_result(). `Result` is the Status or StatusOr type that it was given.
template <class Result>
Result from_call_result(const CallResult& result) {
  if constexpr (!std::is_same_v<Result, absl::Status>) {
    using T = typename Result::value_type;
    using Number = std::conditional_t<std::is_enum_v<T>, std::int64_t, Duration>;
    if (result.ok()) return static_cast<T>(static_cast<Number>(*result));
  }
  return result.status();
}

}  // namespace seckill::detail
