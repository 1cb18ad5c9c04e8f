#pragma once

// Converts the types of this folder to and from text. Messages and tables hold these field names,
// so the names are part of the stored format.

#include <array>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <variant>

#include "seckill/core/detail/url_encoded_record.hpp"
#include "seckill/order/change.hpp"

namespace seckill::detail {

template <>
struct Text<OrderState> : EnumText<OrderState::waiting> {};
template <>
struct Text<ChangeKind> : EnumText<ChangeKind::set_aside> {};
template <>
struct Text<Payment> : EnumText<Payment::refunded> {};
template <>
struct Text<RefundState> : EnumText<RefundState::dismissed> {};
template <>
struct Text<Deduct> : EnumText<Deduct::on_payment> {};
template <>
struct Text<Keeper::Kind> : EnumText<Keeper::Kind::shared> {};

// "adult:2", or "adult:2:1" after one unit was refunded.
template <>
struct Text<OrderLine> {
  static std::string write(const OrderLine& line) {
    const std::string text = concat(percent_encoded(line.item), ":", line.quantity);
    return line.returned == 0 ? text : concat(text, ":", line.returned);
  }
  static bool read(std::string_view text, OrderLine& line) {
    line.item = percent_decoded(take_until(text, ":"));
    return read_number(take_until(text, ":"), line.quantity) &&
           (text.empty() || read_number(text, line.returned));
  }
};

// The key, the quantity and each line, with semicolons between: "c1;3;adult:2;child:1".
template <>
struct Text<KeyedCart> {
  static std::string write(const KeyedCart& cart) {
    std::string text = concat(percent_encoded(cart.key), ";", cart.quantity);
    for (const OrderLine& line : cart.lines) (text += ';') += Text<OrderLine>::write(line);
    return text;
  }
  static bool read(std::string_view text, KeyedCart& cart) {
    cart.key = percent_decoded(take_until(text, ";"));
    bool good = read_number(take_until(text, ";"), cart.quantity);
    while (good && !text.empty())
      good = Text<OrderLine>::read(take_until(text, ";"), cart.lines.emplace_back());
    return good;
  }
};

// The token, followed by `doubted_at` if that is set: "123" or "123:456".
template <>
struct Text<Seller> {
  static std::string write(const Seller& seller) {
    return concat(seller.token,
                  seller.doubted_at ? ":" + Text<WallTime>::write(*seller.doubted_at) : "");
  }
  static bool read(std::string_view text, Seller& seller) {
    return read_number(take_until(text, ":"), seller.token) &&
           (text.empty() || Text<WallTime>::read(text, seller.doubted_at.emplace()));
  }
};

// Visits a field that is left out when it is zero or empty, so that records from before it existed
// can be read.
template <class Field>
void visit_sparse(std::string_view name, Field& field, auto& visit) {
  using Value = std::remove_const_t<Field>;
  auto stored = field == Value() ? std::nullopt : std::optional(field);
  visit(name, stored);
  if constexpr (!std::is_const_v<Field>) field = stored.value_or(Value());
}

void visit_fields(Is<StoredRequest> auto& request, auto& visit) {
  visit("id", request.id);
  visit("expires_at", request.expires_at);
  visit("call", request.call);
  visit("answer", request.answer);
}

void visit_fields(Is<LedgerEntry> auto& entry, auto& visit) {
  visit("entry_buyer", entry.buyer);
  visit("entry_key", entry.key);
  visit("entry_payment_id", entry.payment_id);
  visit("order_id", entry.order_id);
  visit("refund_key", entry.refund_key);
  visit("refund_quantity", entry.quantity);
  visit("refund_lines", entry.lines);
  visit("verdict", entry.verdict);
  visit("refund_state", entry.state);
  visit("entry", entry.number);
  visit("buyer_tag", entry.buyer_tag);
  visit("entry_created_at", entry.created_at);
  visit_sparse("written_off", entry.written_off, visit);
}

void visit_fields(Is<ItemRecord> auto& item, auto& visit) {
  visit("item", item.id);
  visit("item_number", item.number);
  visit("is_pool", item.is_pool);
  visit("pool", item.pool);
  visit("max_per_buyer", item.max_per_buyer);
  visit("initial_stock", item.initial_stock);
  visit("stock", item.stock);
  visit("available", item.available);
  visit_sparse("withheld", item.withheld, visit);
  visit("opens_at", item.opens_at);
  visit("closes_at", item.closes_at);
  visit("first_opens_at", item.first_opens_at);
  visit("first_closes_at", item.first_closes_at);
}

void visit_fields(Is<Adjustment> auto& adjustment, auto& visit) {
  visit("stock_key", adjustment.key);
  visit("units", adjustment.units);
  visit_fields(adjustment.item, visit);
}

// Visits the fields that Settings and Amendment have in common.
void visit_amendable(auto& settings, auto& visit) {
  visit("max_per_buyer", settings.max_per_buyer);
  visit("pay_within", settings.pay_within);
  visit("opens_at", settings.opens_at);
  visit("closes_at", settings.closes_at);
  visit("max_waiting", settings.max_waiting);
  visit("paused", settings.paused);
}

void visit_fields(Is<Amendment> auto& amendment, auto& visit) { visit_amendable(amendment, visit); }

void visit_fields(Is<Settings> auto& settings, auto& visit) {
  visit_amendable(settings, visit);
  visit("halted", settings.halted);
  visit("rollbacks", settings.rollbacks);
}

// A Change::Detail is written as the name of its type and then its fields. An empty one writes
// nothing.
inline constexpr std::array<std::string_view, 4> detail_names{"", "entry", "adjustment",
                                                              "settings"};

inline void visit_fields(const Change::Detail& detail, UrlEncodedWriter& form) {
  if (detail.index() != 0) form("detail", std::string(detail_names[detail.index()]));
  if (const auto* entry = std::get_if<LedgerEntry>(&detail)) visit_fields(*entry, form);
  if (const auto* adjustment = std::get_if<Adjustment>(&detail)) visit_fields(*adjustment, form);
  if (const auto* settings = std::get_if<Settings>(&detail)) visit_fields(*settings, form);
}

inline void visit_fields(Change::Detail& detail, UrlEncodedReader& form) {
  std::optional<std::string> name;
  form("detail", name);
  if (name == detail_names[1]) visit_fields(detail.emplace<LedgerEntry>(), form);
  if (name == detail_names[2]) visit_fields(detail.emplace<Adjustment>(), form);
  if (name == detail_names[3]) visit_fields(detail.emplace<Settings>(), form);
  form.expect(!name || detail.index() != 0, "has an unknown detail");
}

// Writes a whole struct as one URL-encoded value.
template <class Record>
struct UrlEncodedText {
  static std::string write(const Record& record) {
    UrlEncodedWriter form;
    visit_fields(record, form);
    return std::move(form).text();
  }
  static bool read(std::string_view text, Record& record) {
    UrlEncodedReader form(text, "");
    visit_fields(record, form);
    return form.status().ok();
  }
};

template <>
struct Text<Settings> : UrlEncodedText<Settings> {};
template <>
struct Text<Amendment> : UrlEncodedText<Amendment> {};
template <>
struct Text<Adjustment> : UrlEncodedText<Adjustment> {};
template <>
struct Text<StoredRequest> : UrlEncodedText<StoredRequest> {};
template <>
struct Text<Change::Detail> : UrlEncodedText<Change::Detail> {};

}  // namespace seckill::detail
