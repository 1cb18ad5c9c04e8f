#pragma once

#include <cstdint>
#include <memory>
#include <set>
#include <span>
#include <string_view>
#include <utility>

#include "seckill/adapters/rabbitmq/detail/topology.hpp"
#include "seckill/broker/message.hpp"

namespace seckill::detail::rabbitmq {

// Publishes persistent messages and waits for the broker to confirm them. After an error it
// connects again, which also declares an exchange or a queue that has been deleted.
//
// Threads: one at a time.
class Publisher {
 public:
  explicit Publisher(Address address) : address_(std::move(address)) {}

  // Connects, unless the connection is still open.
  absl::Status connect() {
    // The broker may have closed an idle connection. Finding that out now spares the caller an
    // error.
    if (channel_ &&
        channel_->with_timeout([&] { return channel_->next(Duration()).status(); }).ok()) {
      return absl::OkStatus();
    }
    channel_.reset();
    auto opened = Channel::open(address_, [&](const Channel& channel) {
      SECKILL_TRY(declare_topology(channel, address_.options));
      amqp_confirm_select(channel.state(), Channel::id);
      return channel.replied();
    });
    SECKILL_TRY(opened);
    channel_ = *std::move(opened);
    sent_ = 0;
    return absl::OkStatus();
  }

  // Returns once the broker has confirmed every message. A dead letter's `reason` goes in a header.
  absl::Status publish(std::span<const Message> messages, std::string_view reason = {}) {
    SECKILL_TRY(connect());
    absl::Status status = channel_->with_timeout([&] { return send(messages, reason); });
    if (!status.ok()) channel_.reset();
    return status;
  }

 private:
  absl::Status send(std::span<const Message> messages, std::string_view reason) {
    amqp_table_entry_t header{bytes(dead_letter_header),
                              {AMQP_FIELD_KIND_UTF8, {.bytes = bytes(reason)}}};
    amqp_basic_properties_t properties{};
    properties._flags = AMQP_BASIC_CONTENT_TYPE_FLAG | AMQP_BASIC_DELIVERY_MODE_FLAG;
    properties.content_type = bytes(message_content_type);
    properties.delivery_mode = AMQP_DELIVERY_PERSISTENT;
    if (!reason.empty()) {
      properties._flags |= AMQP_BASIC_HEADERS_FLAG;
      properties.headers = table({&header, 1});
    }

    std::set<std::uint64_t> unconfirmed;  // Confirms may come in any order.
    for (const Message& message : messages) {
      // Without the mandatory flag, the broker would confirm a message that reached no queue.
      SECKILL_TRY(channel_->check(
          amqp_basic_publish(channel_->state(), Channel::id, bytes(address_.options.exchange),
                             bytes(""), /*mandatory=*/1,
                             /*immediate=*/0, &properties, bytes(message.body))));
      unconfirmed.insert(unconfirmed.end(), ++sent_);
    }
    while (!unconfirmed.empty()) {
      const auto method = channel_->next();
      SECKILL_TRY(method);
      if (method->id != AMQP_BASIC_ACK_METHOD) continue;
      const auto& confirm = *static_cast<const amqp_basic_ack_t*>(method->decoded);
      unconfirmed.erase(unconfirmed.lower_bound(confirm.multiple != 0 ? 0 : confirm.delivery_tag),
                        unconfirmed.upper_bound(confirm.delivery_tag));
    }
    return absl::OkStatus();
  }

  const Address address_;
  std::unique_ptr<Channel> channel_;
  std::uint64_t sent_ =
      0;  // How many messages this channel has sent, which is how they are numbered.
};

}  // namespace seckill::detail::rabbitmq
