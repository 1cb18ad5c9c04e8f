#pragma once

#include <cstddef>
#include <string>

#include <absl/status/status.h>

#include "seckill/adapters/rabbitmq/detail/channel.hpp"

namespace seckill::detail::rabbitmq {

// Returns FailedPrecondition if the broker's max_message_size is too small for a large order. That
// order would be sent again for ever, and would hold up all the orders behind it.
//
// AMQP cannot ask for the limit, so this publishes a message in a transaction, and rolls it back.
// Any other failure proves nothing: the user may lack the right to publish, or an alarm may be on.
inline absl::Status check_max_message_size(const Address& address) {
  constexpr std::size_t least_bytes = 65'536;
  bool refused = false;
  const auto trial = Channel::open(address, [&](const Channel& channel) {
    amqp_tx_select(channel.state(), Channel::id);
    SECKILL_TRY(channel.replied());
    SECKILL_TRY(channel.check(amqp_basic_publish(
        channel.state(), Channel::id, bytes(address.options.exchange), bytes(""), /*mandatory=*/0,
        /*immediate=*/0, nullptr, bytes(std::string(least_bytes, ' ')))));
    amqp_tx_rollback(channel.state(), Channel::id);
    refused = channel.refusal() == AMQP_PRECONDITION_FAILED;
    return channel.replied();
  });
  if (!refused) return absl::OkStatus();
  return {absl::StatusCode::kFailedPrecondition,
          concat(std::string(trial.status().message()), ". Set max_message_size to ", least_bytes,
                 " or more, or a large order would stop its sale")};
}

}  // namespace seckill::detail::rabbitmq
