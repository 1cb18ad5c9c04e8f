#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/adapters/rabbitmq/detail/publisher.hpp"

namespace seckill::detail::rabbitmq {

// An Inbox on a connection of its own. Dead letters are published on a second connection, since a
// broker that blocks a publisher also stops reading that connection's acknowledgements.
class Subscription final : public Inbox {
 public:
  static absl::StatusOr<std::unique_ptr<Inbox>> open(Address address, std::uint16_t prefetch) {
    RabbitMqOptions& options = address.options;
    auto opened = Channel::open(address, [&](const Channel& channel) {
      SECKILL_TRY(declare_topology(channel, options));
      amqp_basic_qos(channel.state(), Channel::id, /*prefetch_size=*/0, prefetch, /*global=*/0);
      SECKILL_TRY(channel.replied());
      amqp_basic_consume(channel.state(), Channel::id, bytes(options.queue), bytes(""),
                         /*no_local=*/0, /*no_ack=*/0, /*exclusive=*/0, amqp_empty_table);
      return channel.replied();
    });
    SECKILL_TRY(opened);
    options.exchange = options.queue += dead_letter_suffix;
    return std::make_unique<Subscription>(*std::move(opened), std::move(address));
  }

  Subscription(std::unique_ptr<Channel> channel, Address dead_letters)
      : channel_(std::move(channel)), dead_letters_(std::move(dead_letters)) {}

  absl::StatusOr<std::vector<std::string>> receive(std::size_t most, Duration wait) override {
    std::vector<std::string> bodies;
    while (bodies.size() < most) {
      const auto method = channel_->next(std::max(wait, Duration::zero()));
      SECKILL_TRY(method);
      if (method->id == 0) break;
      if (method->id != AMQP_BASIC_DELIVER_METHOD) continue;
      last_tag_ = static_cast<const amqp_basic_deliver_t*>(method->decoded)->delivery_tag;
      SECKILL_TRY(channel_->with_timeout([&] { return read(bodies.emplace_back()); }));
      wait = Duration::zero();
    }
    return bodies;
  }

  absl::Status dead_letter(std::string_view body, std::string_view reason) override {
    const Message letter{.body = std::string(body)};
    return dead_letters_.publish({&letter, 1}, reason);
  }

  absl::Status acknowledge() override {
    // The broker closes a channel that acknowledges a message twice.
    const std::uint64_t tag = std::exchange(last_tag_, 0);
    if (tag == 0) return absl::OkStatus();
    return channel_->with_timeout([&] {
      return channel_->check(amqp_basic_ack(channel_->state(), Channel::id, tag, /*multiple=*/1));
    });
  }

 private:
  absl::Status read(std::string& body) {
    amqp_message_t message{};
    SECKILL_TRY(channel_->check(amqp_read_message(channel_->state(), Channel::id, &message, 0)));
    body = text(message.body);
    amqp_destroy_message(&message);
    return absl::OkStatus();
  }

  std::unique_ptr<Channel> channel_;
  Publisher dead_letters_;      // Connects when it is first needed.
  std::uint64_t last_tag_ = 0;  // The latest message's delivery tag, or 0 once it is acknowledged.
};

}  // namespace seckill::detail::rabbitmq
