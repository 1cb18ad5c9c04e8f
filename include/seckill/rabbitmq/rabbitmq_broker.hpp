#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "seckill/detail/rabbitmq/subscription.hpp"

namespace seckill {

// A durable queue behind a fanout exchange. It declares both, and `<queue>.dead` when there is a
// dead letter. A message counts as published once a queue has it on disk.
class RabbitMqBroker final : public Broker {
  struct Key {};  // Only connect() can construct.

 public:
  // `url` is amqp[s]://user:password@host[:port][/vhost]. Blocks.
  static absl::StatusOr<std::shared_ptr<Broker>> connect(std::string_view url,
                                                         RabbitMqOptions options = {}) {
    SECKILL_TRY(options.validate());
    if (options.queue.empty()) options.queue = options.exchange;
    auto broker = std::make_shared<RabbitMqBroker>(Key{}, url, std::move(options));
    SECKILL_TRY(broker->publisher_.connect());
    return broker;
  }

  RabbitMqBroker(Key /*key*/, std::string_view url, RabbitMqOptions options)
      : url_(url), options_(std::move(options)), publisher_(url_, options_) {}

  absl::Status publish(std::span<const Message> messages) override {
    const std::unique_lock turn(mutex_, options_.timeout);
    return turn ? publisher_.publish(messages) : detail::no_turn_to_publish();
  }

  absl::StatusOr<std::unique_ptr<Inbox>> subscribe(std::size_t prefetch) override {
    SECKILL_TRY(detail::check_prefetch(prefetch));
    return detail::rabbitmq::Subscription::open(url_, options_,
                                                static_cast<std::uint16_t>(prefetch));
  }

 private:
  const std::string url_;
  const RabbitMqOptions options_;
  std::timed_mutex mutex_;  // Guards the publisher.
  detail::rabbitmq::Publisher publisher_;
};

}  // namespace seckill
