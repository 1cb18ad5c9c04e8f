#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include <absl/status/statusor.h>

#include "seckill/adapters/rabbitmq/detail/settings.hpp"
#include "seckill/adapters/rabbitmq/detail/subscription.hpp"
#include "seckill/adapters/rabbitmq/rabbitmq_broker.hpp"
#include "seckill/broker/detail/transport.hpp"

namespace seckill {

SECKILL_INLINE absl::StatusOr<std::shared_ptr<Broker>> RabbitMqBroker::connect(
    std::string_view url, RabbitMqOptions options) {
  namespace rabbitmq = detail::rabbitmq;
  const auto address = rabbitmq::Address::parse(url, std::move(options));
  SECKILL_TRY(address);
  rabbitmq::Publisher publisher(*address);
  SECKILL_TRY(publisher.connect());
  SECKILL_TRY(rabbitmq::check_max_message_size(*address));
  const auto subscribe = [copy = *address](std::size_t prefetch) {
    return rabbitmq::Subscription::open(copy, static_cast<std::uint16_t>(prefetch));
  };
  return std::make_shared<detail::Transport<rabbitmq::Publisher>>(
      std::move(publisher), address->options.timeout, subscribe);
}

}  // namespace seckill
