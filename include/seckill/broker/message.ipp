#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>

#include <absl/status/statusor.h>

#include "seckill/broker/message.hpp"
#include "seckill/order/detail/cart.hpp"
#include "seckill/order/detail/fields.hpp"

namespace seckill {

namespace detail {

// Visits the fields that OrderMessage and ChangeMessage have in common.
void visit_order(auto& sale, Is<Order> auto& order, std::int64_t version, auto& visit) {
  visit("sale", sale);
  visit("buyer", order.buyer);
  visit("key", order.key);
  visit("quantity", order.quantity);
  visit("payload", order.payload);
  visit("state", order.state);
  visit("sequence", order.sequence);
  visit("created_at", order.created_at);
  if (version > 1) visit("lines", order.lines);
}

void visit_message(Is<OrderMessage> auto& message, std::int64_t version, auto& visit) {
  visit_order(message.sale, message.order, version, visit);
  visit("uid", message.uid);
}

void visit_message(Is<ChangeMessage> auto& message, std::int64_t version, auto& visit) {
  auto& order = message.change.order;
  visit_order(message.sale, order, version, visit);
  visit("previous", message.change.previous);
  visit("changed_at", order.changed_at);
  visit("payment_id", order.payment_id);
  visit("retakes", order.retakes);
  visit("deadline", order.deadline);
  if (version == 1) return;
  visit("kind", message.change.kind);
  visit("digest", message.change.digest);
  visit("number", order.number);
  visit("returned", order.returned);
  visit("reason", order.reason);
  visit("extended", order.extended);
  visit("tombstone", order.tombstone);
  visit_sparse("paying", order.paying, visit);
  visit_sparse("old_carts", order.old_carts, visit);
}

UrlEncodedWriter write_message(std::string type, std::int64_t version, const auto& message) {
  UrlEncodedWriter form;
  form("version", version);
  form("type", type);
  visit_message(message, version, form);
  return form;
}

// Parses `body` into `message`. Returns the reader, whose status() has any error, and the version.
std::pair<UrlEncodedReader, std::int64_t> read_message(std::string_view body, std::string_view type,
                                                       auto& message) {
  const bool fits = body.size() <= max_message_bytes;
  UrlEncodedReader form(fits ? body.substr(0, body.find_last_not_of("\r\n") + 1) : "",
                        "the message");
  form.expect(fits, "is longer than 524,288 bytes");
  std::int64_t version = 0;
  form("version", version);
  form.expect(version >= 1 && version <= message_version, "has format version ", version,
              ", but this release reads only up to version ", message_version);
  std::string found;
  form("type", found);
  form.expect(found == type, "is not of type '", type, "'");
  visit_message(message, version, form);
  form.expect(is_id(message.sale), "has no valid sale id");
  return {std::move(form), version};
}

// Returns why no sale could have accepted this order, or an empty string if one could.
inline std::string_view defect_of_queued(const Order& order) {
  if (order.quantity > max_units) return "quantity is above 10^12";
  return as_purchase(order, [&](const Purchase& purchase) -> std::string_view {
    if (!defect(purchase).empty() || order.lines.empty()) return defect(purchase);
    const Cart cart(purchase.lines);
    const bool formed = cart.quantity() == order.quantity && owned(cart.lines()) == order.lines;
    return formed ? "" : "lines are not sorted, or do not add up to its quantity";
  });
}

}  // namespace detail

SECKILL_INLINE Message encode(const OrderMessage& message) {
  return {message.sale, detail::write_message("order", 2, message).text()};
}

SECKILL_INLINE Message encode(const ChangeMessage& message) {
  const std::int64_t version = message.change.kind > ChangeKind::amended ? 3 : 2;
  detail::UrlEncodedWriter form = detail::write_message("change", version, message);
  detail::visit_fields(message.change.detail, form);
  return {message.sale, std::move(form).text()};
}

SECKILL_INLINE absl::StatusOr<OrderMessage> decode_order(std::string_view body) {
  OrderMessage message;
  auto [form, version] = detail::read_message(body, "order", message);
  Order& order = message.order;
  // Version 1 also sent renewals. Their orders are stored, so placing them again changes nothing.
  if (version == 1 && order.state == OrderState::expired) order.state = OrderState::queued;
  const std::string_view why = detail::defect_of_queued(order);
  form.expect(why.empty(), "has an order whose ", why);
  form.expect(order.state == OrderState::queued, "has an order that is not queued");
  SECKILL_TRY(form.status());
  return message;
}

SECKILL_INLINE absl::StatusOr<ChangeMessage> decode_change(std::string_view body) {
  ChangeMessage message;
  auto [form, version] = detail::read_message(body, "change", message);
  Change& change = message.change;
  detail::visit_fields(change.detail, form);
  SECKILL_TRY(form.status());
  // Version 1 sent a restock as an order of the empty buyer.
  if (Order& order = change.order; version == 1 && order.buyer.empty()) {
    change.kind = ChangeKind::stock_added;
    change.detail = Adjustment{order.key, order.quantity};
    order = {.sequence = order.sequence, .changed_at = order.changed_at};
  }
  return message;
}

}  // namespace seckill
