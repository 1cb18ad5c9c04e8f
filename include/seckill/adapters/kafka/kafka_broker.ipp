#pragma once

#include <cstddef>
#include <memory>
#include <string_view>
#include <utility>

#include <absl/status/statusor.h>

#include "seckill/adapters/kafka/detail/member.hpp"
#include "seckill/adapters/kafka/detail/servers.hpp"
#include "seckill/adapters/kafka/kafka_broker.hpp"
#include "seckill/broker/detail/transport.hpp"

namespace seckill {

SECKILL_INLINE absl::StatusOr<std::shared_ptr<Broker>> KafkaBroker::connect(
    std::string_view servers, KafkaOptions options) {
  namespace kafka = detail::kafka;
  SECKILL_TRY(options.validate());
  const auto list = kafka::read_servers(servers, options);
  SECKILL_TRY(list);
  kafka::Producer producer(*list, options);
  SECKILL_TRY(producer.find_topic());
  SECKILL_TRY(producer.check_topic_settings());
  const auto join = [cluster = *list, options](std::size_t prefetch) {
    return kafka::Member::join(cluster, options, prefetch);
  };
  return std::make_shared<detail::Transport<kafka::Producer>>(std::move(producer), options.timeout,
                                                              join);
}

}  // namespace seckill
