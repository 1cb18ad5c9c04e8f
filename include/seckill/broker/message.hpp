#pragma once

// Orders and changes as messages. A body is an HTML form (name=value&…), which any language can
// read and which holds ids and payloads byte for byte. docs/reference/brokers.md gives the fields.

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "seckill/broker/broker.hpp"
#include "seckill/core/detail/compilation.hpp"
#include "seckill/order/change.hpp"

namespace seckill {

// The newest version of the format. A message is written in version 2, unless it is of a kind that
// version 2 lacks.
inline constexpr std::int64_t message_version = 3;
inline constexpr std::string_view message_content_type = "application/x-www-form-urlencoded";
inline constexpr std::size_t max_message_bytes = 524'288;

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

// Each returns the message to publish, with the sale's id as its key.
Message encode(const OrderMessage& message);
Message encode(const ChangeMessage& message);

// Each parses a body of version 1 to 3. It returns InvalidArgument, with the reason, unless the
// body is a well-formed message of its type.
absl::StatusOr<OrderMessage> decode_order(std::string_view body);
absl::StatusOr<ChangeMessage> decode_change(std::string_view body);

}  // namespace seckill

#ifndef SECKILL_SEPARATE_COMPILATION
#include "seckill/broker/message.ipp"
#endif
