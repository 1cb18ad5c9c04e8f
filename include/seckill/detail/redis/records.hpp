#pragma once

// Orders as bytes, the way scripts.hpp reads them. docs/deployment.md gives the format.

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>

#include "seckill/detail/base/stable_hash.hpp"
#include "seckill/order/order.hpp"

namespace seckill::detail::redis {

template <class Number>
void put(std::string& bytes, Number number) {
  const auto raw = std::bit_cast<std::array<char, sizeof number>>(number);
  bytes.append(raw.data(), raw.size());
}

inline std::string_view take(std::string_view& bytes, std::size_t size) {
  const std::string_view head = bytes.substr(0, size);
  bytes.remove_prefix(head.size());
  return head;
}

// Bytes that are missing read as zero.
template <class Number>
Number take(std::string_view& bytes) {
  std::array<char, sizeof(Number)> raw{};
  std::ranges::copy(take(bytes, raw.size()), raw.begin());
  return std::bit_cast<Number>(raw);
}

// What Redis keeps of each order for good. Scripts reckon with the fields that are doubles.
struct Record {
  std::int64_t quantity = 0;
  OrderState state = OrderState::none;
  std::uint64_t sequence = 0;
  std::uint64_t fingerprint = 0;  // Of the payload.
  std::optional<WallTime> deadline{};
  std::string_view key{};

  static Record of(const Order& order) {
    return {order.quantity, order.state, order.sequence, stable_hash(order.payload),
            order.deadline, order.key};
  }

  void put_in(std::string& bytes) const {
    put(bytes, static_cast<double>(quantity));
    put(bytes, state);
    put(bytes, static_cast<double>(sequence));
    put(bytes, fingerprint);
    put(bytes, deadline.value_or(WallTime::min()));
    put(bytes, static_cast<std::uint8_t>(key.size()));
    bytes += key;
  }

  static Record take_from(std::string_view& bytes) {
    Record record{.quantity = static_cast<std::int64_t>(take<double>(bytes)),
                  .state = std::min(take<OrderState>(bytes), OrderState::refund_due),
                  .sequence = static_cast<std::uint64_t>(take<double>(bytes)),
                  .fingerprint = take<std::uint64_t>(bytes)};
    if (const auto deadline = take<WallTime>(bytes); deadline != WallTime::min()) {
      record.deadline = deadline;
    }
    record.key = take(bytes, take<std::uint8_t>(bytes));
    return record;
  }
};

// A change as it is sent: its record, then its buyer's hash.
inline std::string change_bytes(const Record& record, std::uint64_t buyer_hash,
                                std::size_t room = 0) {
  std::string bytes;
  bytes.reserve(42 + record.key.size() + room);
  record.put_in(bytes);
  put(bytes, buyer_hash);
  return bytes;
}

// A pending order in the stream: the same, then when it was accepted, then its payload.
inline std::string pending_bytes(const Record& record, std::uint64_t buyer_hash,
                                 WallTime created_at, std::string_view payload) {
  std::string bytes = change_bytes(record, buyer_hash, sizeof created_at + payload.size());
  put(bytes, created_at);
  bytes += payload;
  return bytes;
}

inline Order read_pending(std::string_view buyer, std::string_view bytes) {
  const Record record = Record::take_from(bytes);
  take<std::uint64_t>(bytes);
  const auto created_at = take<WallTime>(bytes);
  return {.buyer = std::string(buyer),
          .key = std::string(record.key),
          .quantity = record.quantity,
          .payload = std::string(bytes),
          .state = record.state,
          .sequence = record.sequence,
          .created_at = created_at};
}

}  // namespace seckill::detail::redis
