#pragma once

// The engine's side of the requests that admins leave in a sale's row, and their form as text. A
// request is carried out and answered in one transaction, under the row's lock, so that happens at
// most once whoever is killed.

#include <algorithm>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include "seckill/core/detail/enum_name.hpp"
#include "seckill/order/detail/fields.hpp"
#include "seckill/sale/detail/calls.hpp"

namespace seckill::detail {

constexpr std::string_view to_string(SaleRequest::Kind kind) noexcept {
  return enum_name(kind, {"confirm_payment", "confirm_refund", "payment_reversed", "dismiss_refund",
                          "begin_payment", "change_order", "cancel", "refund", "add_stock",
                          "remove_stock", "add_item", "amend", "accept_rollback", "erase"});
}

template <>
struct Text<SaleRequest::Kind> : EnumText<SaleRequest::Kind::erase> {};

void visit_fields(Is<SaleRequest> auto& request, auto& visit) {
  visit("kind", request.kind);
  visit("buyer", request.order.buyer);
  visit("order_key", request.order.key);
  visit("order_id", request.order.id);
  visit("payment_id", request.payment_id);
  visit("key", request.key);
  visit("units", request.units);
  visit("entry", request.entry);
  visit("lines", request.lines);
  visit("restock", request.restock);
  visit("item", request.item.id);
  visit("stock", request.item.stock);
  visit("pool", request.item.pool);
  visit("item_cap", request.item.max_per_buyer);
  visit("item_opens_at", request.item.opens_at);
  visit("item_closes_at", request.item.closes_at);
  visit("amended_item", request.amendment.item);
  visit_amendable(request.amendment, visit);
}

// The status code, a colon, and then the number or the error's message.
template <>
struct Text<CallResult> {
  static std::string write(const CallResult& result) {
    const std::string message(result.status().message());
    return concat(static_cast<int>(result.status().code()), ":",
                  result.ok() ? concat(*result) : percent_encoded(message.substr(0, 1024)));
  }
  static CallResult read(std::string_view text) {
    int code = 0;
    std::int64_t number = 0;
    const bool has_code = read_number(take_until(text, ":"), code);
    if (code != 0) return absl::Status(static_cast<absl::StatusCode>(code), percent_decoded(text));
    if (has_code && read_number(text, number)) return number;
    return error(absl::StatusCode::kDataLoss, "the sale's row has an answer that cannot be read");
  }
};

inline bool is_open(const StoredRequest& request, WallTime now) noexcept {
  return request.answer.empty() && now < request.expires_at;
}

inline bool has_open_requests(const SaleRecord& sale, WallTime now) {
  return std::ranges::any_of(sale.requests,
                             [&](const auto& request) { return is_open(request, now); });
}

// Returns a command for each request that is still to be carried out, in order of arrival.
inline Commands open_requests(SaleTransaction& txn) {
  Commands commands;
  for (StoredRequest& stored : txn.sale().requests) {
    if (!is_open(stored, txn.now())) continue;
    SaleRequest request;
    UrlEncodedReader reader(stored.call, "the request");
    visit_fields(request, reader);
    const absl::Status checked =
        reader.status().ok() ? check(txn.sale(), request) : reader.status();
    if (!checked.ok()) {
      stored.answer = Text<CallResult>::write(checked);
      continue;
    }
    commands.push_back(std::make_unique<Command>(command_for(std::move(request))));
    commands.back()->ticket = stored.id;
  }
  return commands;
}

// Writes the results of the commands from open_requests() into the sale's row. Returns whether any
// of them was aborted, and so must run again in the next round.
inline bool answer_requests(SaleRecord& sale, const Commands& commands) {
  bool again = false;
  for (const auto& command : commands) {
    const auto stored = std::ranges::find(sale.requests, command->ticket, &StoredRequest::id);
    if (absl::IsAborted(command->result.status())) {
      again = true;
    } else if (stored != sale.requests.end()) {
      stored->answer = Text<CallResult>::write(command->result);
    }
  }
  return again;
}

}  // namespace seckill::detail
