#pragma once

// Orders and changes as messages. A body is an HTML form (name=value&…), which any language can
// read and which holds ids and payloads byte for byte. docs/brokers.md gives the fields.

#include <cstddef>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>

#include <absl/status/statusor.h>

#include "seckill/broker/broker.hpp"
#include "seckill/detail/base/percent.hpp"
#include "seckill/detail/base/status.hpp"
#include "seckill/order/purchase.hpp"
#include "seckill/order/sale_record.hpp"

namespace seckill {

inline constexpr std::int64_t message_version = 1;
inline constexpr std::string_view message_content_type = "application/x-www-form-urlencoded";
inline constexpr std::size_t max_message_bytes = 65'536;

// An accepted order, on its way to the store.
struct OrderMessage {
  std::string sale{};
  std::int64_t uid = 0;
  Order order{};

  bool operator==(const OrderMessage&) const = default;
};

// An entry of a sale's change feed.
struct ChangeMessage {
  std::string sale{};
  Change change{};

  bool operator==(const ChangeMessage&) const = default;
};

namespace detail {

inline std::int64_t nanoseconds(WallTime time) { return time.time_since_epoch().count(); }

inline std::string order_fields(std::string_view type, std::string_view sale, const Order& order) {
  return concat("version=", message_version, "&type=", type, "&sale=", percent_encoded(sale),
                "&buyer=", percent_encoded(order.buyer), "&key=", percent_encoded(order.key),
                "&quantity=", order.quantity, "&payload=", percent_encoded(order.payload),
                "&state=", to_string(order.state), "&sequence=", order.sequence,
                "&created_at=", nanoseconds(order.created_at));
}

// Reads fields by name, and remembers the first fault. Fields that nobody asks for are ignored.
class Form {
 public:
  Form(std::string_view body, std::string_view type) {
    expect(body.size() <= max_message_bytes, "is longer than 65,536 bytes");
    body = body.substr(0, body.find_last_not_of("\r\n") + 1);
    while (status_.ok() && !body.empty()) {
      std::string_view value = take_until(body, "&");
      const std::string_view name = take_until(value, "=");
      expect(fields_.emplace(name, value).second, "has a field twice");
    }
    const auto version = number<std::int64_t>("version");
    expect(version == message_version, "has format version ", version,
           ", but this release reads only version ", message_version);
    expect(text("type") == type, "is not of type '", type, "'");
  }

  void expect(bool holds, const auto&... otherwise) {
    if (!holds && status_.ok()) {
      status_ = error(absl::StatusCode::kInvalidArgument, "the message ", otherwise...);
    }
  }

  [[nodiscard]] const absl::Status& status() const noexcept { return status_; }
  [[nodiscard]] bool has(std::string_view name) const { return fields_.contains(name); }

  std::string text(std::string_view name) {
    expect(has(name), "has no field '", name, "'");
    return has(name) ? percent_decoded(fields_[name], ' ') : std::string();
  }

  template <class Number>
  Number number(std::string_view name) {
    Number value = 0;
    expect(read_number(text(name), value), "has no whole number in '", name, "'");
    return value;
  }

  WallTime time(std::string_view name) { return WallTime(Duration(number<std::int64_t>(name))); }

  OrderState state(std::string_view name) {
    const auto found = parse_order_state(text(name));
    expect(found.has_value(), "has an unknown state in '", name, "'");
    return found.value_or(OrderState::none);
  }

  std::string sale() {
    std::string id = text("sale");
    expect(is_id(id), "has no valid sale id");
    return id;
  }

  Order order() {
    Order order;
    order.buyer = text("buyer");
    order.key = text("key");
    order.quantity = number<std::int64_t>("quantity");
    order.payload = text("payload");
    order.state = state("state");
    order.sequence = number<std::uint64_t>("sequence");
    order.created_at = time("created_at");
    return order;
  }

 private:
  std::map<std::string_view, std::string_view> fields_;
  absl::Status status_;
};

}  // namespace detail

inline Message encode(const OrderMessage& message) {
  return {message.sale, detail::concat(detail::order_fields("order", message.sale, message.order),
                                       "&uid=", message.uid)};
}

inline Message encode(const ChangeMessage& message) {
  using namespace detail;
  const Order& order = message.change.order;
  return {message.sale,
          concat(order_fields("change", message.sale, order), "&previous=",
                 to_string(message.change.previous), "&changed_at=", nanoseconds(order.changed_at),
                 "&payment_id=", percent_encoded(order.payment_id), "&retakes=", order.retakes,
                 order.deadline ? concat("&deadline=", nanoseconds(*order.deadline)) : "")};
}

// Both give InvalidArgument, with the reason, for anything but a well-formed message of their type.
inline absl::StatusOr<OrderMessage> decode_order(std::string_view body) {
  detail::Form form(body, "order");
  OrderMessage message;
  message.sale = form.sale();
  message.uid = form.number<std::int64_t>("uid");
  message.order = form.order();
  const Order& order = message.order;
  form.expect(defect(order).empty(), "has an order whose ", defect(order));
  form.expect(order.quantity <= max_units, "has an order whose quantity is above 10^12");
  form.expect(order.state == (order.sequence == 0 ? OrderState::queued : OrderState::expired),
              "has an order that is not pending");
  SECKILL_TRY(form.status());
  return message;
}

inline absl::StatusOr<ChangeMessage> decode_change(std::string_view body) {
  detail::Form form(body, "change");
  ChangeMessage message;
  message.sale = form.sale();
  Order& order = message.change.order = form.order();
  message.change.previous = form.state("previous");
  order.changed_at = form.time("changed_at");
  order.payment_id = form.text("payment_id");
  order.retakes = form.number<std::int64_t>("retakes");
  if (form.has("deadline")) order.deadline = form.time("deadline");
  SECKILL_TRY(form.status());
  return message;
}

}  // namespace seckill
