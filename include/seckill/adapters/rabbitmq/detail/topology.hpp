#pragma once

#include <string>
#include <string_view>

#include "seckill/adapters/rabbitmq/detail/channel.hpp"

namespace seckill::detail::rabbitmq {

// Returns whether an existing queue may differ from ours in the way that the broker's error says.
// Any argument that starts with "x-" may differ, except for the type if `quorum` is set. The dead
// letters' queue may have any type, since refusing an old one would hold up the orders.
inline bool is_tolerable(const absl::Status& mismatch, const RabbitMqOptions& options) {
  const auto differs_in = [&](std::string_view argument) {
    return mismatch.message().find(concat("inequivalent arg '", argument)) != std::string::npos;
  };
  const bool type_matters = options.quorum && !options.queue.ends_with(dead_letter_suffix);
  return differs_in("x-") && !(type_matters && differs_in("x-queue-type"));
}

// Makes sure that an exchange or a queue exists. `declare(passive)` sends its declaration.
//
// This tries a real declaration first, since only that reveals a queue that is not durable. If the
// user may not declare, it asks whether the object exists, with a passive declaration. Some
// releases of RabbitMQ forbid that too, and then the object is assumed to exist.
absl::Status declare_or_find(const Channel& channel, const RabbitMqOptions& options,
                             const auto& declare) {
  declare(/*passive=*/0);
  absl::Status answer = channel.replied();
  if (channel.refusal() == AMQP_PRECONDITION_FAILED && is_tolerable(answer, options)) {
    return channel.reopen();
  }
  if (channel.refusal() != AMQP_ACCESS_REFUSED) return answer;

  SECKILL_TRY(channel.reopen());
  declare(/*passive=*/1);
  if (channel.refusal() == AMQP_NOT_FOUND) {
    return {answer.code(), concat(std::string(answer.message()), ", and it does not exist")};
  }
  return channel.refusal() == AMQP_ACCESS_REFUSED ? channel.reopen() : channel.replied();
}

// Declares the exchange, the queue and the binding between them, or uses those that an operator
// made. Succeeds if all three exist, as far as this user can tell.
inline absl::Status declare_topology(const Channel& channel, const RabbitMqOptions& options) {
  const auto exchange = [&](amqp_boolean_t passive) {
    amqp_exchange_declare(channel.state(), Channel::id, bytes(options.exchange), bytes("fanout"),
                          passive, /*durable=*/1, /*auto_delete=*/0, /*internal=*/0,
                          amqp_empty_table);
  };
  const auto queue = [&](amqp_boolean_t passive) {
    amqp_table_entry_t type{bytes("x-queue-type"),
                            {AMQP_FIELD_KIND_UTF8, {.bytes = bytes("quorum")}}};
    amqp_queue_declare(channel.state(), Channel::id, bytes(options.queue), passive, /*durable=*/1,
                       /*exclusive=*/0, /*auto_delete=*/0,
                       options.quorum ? table({&type, 1}) : amqp_empty_table);
  };
  SECKILL_TRY(declare_or_find(channel, options, exchange));
  SECKILL_TRY(declare_or_find(channel, options, queue));
  amqp_queue_bind(channel.state(), Channel::id, bytes(options.queue), bytes(options.exchange),
                  bytes(""), amqp_empty_table);
  // AMQP cannot ask whether a binding exists. If it is missing, publishing fails and says so.
  return channel.refusal() == AMQP_ACCESS_REFUSED ? channel.reopen() : channel.replied();
}

}  // namespace seckill::detail::rabbitmq
