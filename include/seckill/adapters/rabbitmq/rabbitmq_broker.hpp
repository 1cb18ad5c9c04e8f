#pragma once

#include <memory>
#include <string_view>

#include <absl/status/statusor.h>

#include "seckill/adapters/rabbitmq/rabbitmq_options.hpp"
#include "seckill/broker/broker.hpp"
#include "seckill/core/detail/compilation.hpp"

namespace seckill {

// A Broker that uses a durable RabbitMQ queue behind a fanout exchange. It declares both unless
// they exist, and declares `<queue>.dead` for the first dead letter. A message counts as published
// once a queue has it on disk.
//
// In detail/, address.hpp parses the URL, and channel.hpp is one connection, whose timeout
// watchdog.hpp enforces. topology.hpp declares the exchange and the queue. publisher.hpp and
// subscription.hpp send and receive, and settings.hpp checks the broker's limit on message size.
class RabbitMqBroker {
 public:
  // Connects to `url`, which is
  // amqp[s]://user:password@host[:port][,host…][/vhost][?option=value&…], and blocks until the
  // exchange and the queue exist. Returns InvalidArgument for a bad URL or option, Unavailable if
  // the broker cannot be reached or refuses, and FailedPrecondition if its max_message_size is too
  // small for a large order.
  static absl::StatusOr<std::shared_ptr<Broker>> connect(std::string_view url,
                                                         RabbitMqOptions options = {});
};

}  // namespace seckill

#ifndef SECKILL_SEPARATE_COMPILATION
#include "seckill/adapters/rabbitmq/rabbitmq_broker.ipp"
#endif
