#pragma once

#include <cstddef>
#include <span>
#include <vector>

#include "seckill/broker/message.hpp"
#include "seckill/store/change_feed.hpp"

namespace seckill {

// Publishes the next changes of `feed`, and returns how many. The feed moves on only once the
// broker has confirmed them. Blocks.
inline absl::StatusOr<std::size_t> publish_changes(ChangeFeed& feed, Broker& broker) {
  return feed.poll([&](std::span<const Change> changes) {
    std::vector<Message> messages;
    messages.reserve(changes.size());
    for (const Change& change : changes)
      messages.push_back(encode(ChangeMessage{feed.sale(), change}));
    return broker.publish(messages);
  });
}

}  // namespace seckill
