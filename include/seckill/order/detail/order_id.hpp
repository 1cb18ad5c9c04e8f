#pragma once

#include <array>
#include <charconv>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "seckill/core/detail/keyed_hash.hpp"
#include "seckill/core/detail/percent.hpp"
#include "seckill/order/order.hpp"

namespace seckill::detail {

// An order's id. It is computed from the buyer and the key, so accepting an order need not generate
// or store one. `uid` finds the sale, `tag` finds the buyer's orders in the store's index, and
// `check` picks one of those. As text, the three are 13, 7 and 12 digits in base 32.
struct OrderId {
  std::int64_t uid = 0;
  std::uint32_t tag = 0;
  std::uint64_t check = 0;

  // Returns the id of an order of `sale`, which is a SaleRecord. `order` must be named by buyer and
  // key, or by a well-formed id.
  static OrderId of(const auto& sale, OrderRef order) noexcept {
    if (!order.id.empty()) return parse(order.id).value_or(OrderId{});
    // `check` hashes the buyer with another key than the tag does. Otherwise two buyers' ids would
    // collide as often as 64-bit hashes do, and not 92-bit ones.
    return {sale.uid, sale.tag(order.buyer),
            keyed_hash(order.key, keyed_hash(order.buyer, ~sale.secret)) >> 4U};
  }

  // Parses an id in upper or lower case, ignoring any space around it.
  static std::optional<OrderId> parse(std::string_view text) noexcept {
    text = trimmed(text);
    OrderId id;
    const bool good = text.size() == 32 && read_number(text.substr(0, 13), id.uid, 32) &&
                      id.uid >= 0 && read_number(text.substr(13, 7), id.tag, 32) &&
                      read_number(text.substr(20), id.check, 32);
    return good ? std::optional(id) : std::nullopt;
  }

  [[nodiscard]] std::string text() const {
    std::string text;
    const auto add = [&](auto number, std::size_t width) {
      std::array<char, 16> digits{};
      char* end = std::to_chars(digits.data(), digits.data() + digits.size(), number, 32).ptr;
      text.append(width - static_cast<std::size_t>(end - digits.data()), '0');
      text.append(digits.data(), end);
    };
    add(uid, 13);
    add(tag, 7);
    add(check, 12);
    return text;
  }

  auto operator<=>(const OrderId&) const = default;
};

// Returns whether `ref`, which may be an id, names the order with the buyer and key of `name`.
bool names(const auto& sale, OrderRef ref, OrderRef name) noexcept {
  if (ref.id.empty()) return ref.buyer == name.buyer && ref.key == name.key;
  return OrderId::of(sale, ref) == OrderId::of(sale, name);
}

}  // namespace seckill::detail
