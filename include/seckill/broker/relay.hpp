#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>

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

namespace detail {

// Sends a sale's pending orders to a broker. An order stays pending until the store's feed shows
// it, so one that is pending for too long is sent again: the broker may have lost it.
//
// Threads: one at a time.
class Relay {
 public:
  Relay(std::shared_ptr<Broker> broker, Duration resend_after, Clock clock)
      : broker_(std::move(broker)), resend_after_(resend_after), clock_(clock) {}

  // `pending` is the front of the outbox. Blocks.
  absl::Status send(const SaleRecord& sale, std::vector<Order> pending) {
    const Duration now = clock_.now();
    Schedule next;
    next.reserve(pending.size());
    std::vector<Message> messages;
    for (Order& order : pending) {
      Identity identity{order.buyer, order.key, order.sequence};
      const auto known = sent_.find(identity);
      Sent sent = known == sent_.end() ? Sent{now, resend_after_} : known->second;
      if (now >= sent.again_at) {
        // Ever more rarely, so that a stopped consumer does not come back to a flood of repeats.
        sent = {now + sent.wait, std::min(2 * sent.wait, 64 * resend_after_)};
        messages.push_back(encode(OrderMessage{sale.id, sale.uid, std::move(order)}));
      }
      next.emplace(std::move(identity), sent);
    }
    if (!messages.empty()) SECKILL_TRY(broker_->publish(messages));
    sent_ = std::move(next);
    return absl::OkStatus();
  }

 private:
  struct Sent {
    Duration again_at;
    Duration wait;
  };

  using Identity = std::tuple<std::string, std::string, std::uint64_t>;
  using Schedule = absl::flat_hash_map<Identity, Sent>;

  std::shared_ptr<Broker> broker_;
  Duration resend_after_;
  Clock clock_;
  Schedule sent_;
};

}  // namespace detail
}  // namespace seckill
