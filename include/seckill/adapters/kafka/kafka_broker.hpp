#pragma once

#include <memory>
#include <string_view>

#include <absl/status/statusor.h>

#include "seckill/adapters/kafka/kafka_options.hpp"
#include "seckill/broker/broker.hpp"
#include "seckill/core/detail/compilation.hpp"

namespace seckill {

// A Broker that uses a Kafka topic. All the messages of one sale go to the same partition, and dead
// letters go to `<topic>.dead`.
//
// In detail/, producer.hpp publishes and member.hpp consumes, both through the librdkafka handle in
// client.hpp. servers.hpp parses the list of servers, and settings.hpp checks the topic's settings.
class KafkaBroker {
 public:
  // Connects to `servers`, which is [protocol://]host:port[,…], and blocks until the topic is
  // found. Returns InvalidArgument for a bad option or list, Unavailable if the cluster or the
  // topic cannot be reached, and FailedPrecondition if the topic's settings would lose or refuse
  // messages.
  static absl::StatusOr<std::shared_ptr<Broker>> connect(std::string_view servers,
                                                         KafkaOptions options = {});
};

}  // namespace seckill

#ifndef SECKILL_SEPARATE_COMPILATION
#include "seckill/adapters/kafka/kafka_broker.ipp"
#endif
