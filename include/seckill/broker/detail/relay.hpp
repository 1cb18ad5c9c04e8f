#pragma once

#include <algorithm>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "seckill/broker/message.hpp"

namespace seckill::detail {

// Sends a sale's pending orders to a broker. An order stays pending until the store's feed shows
// it, so one that is pending for too long is sent again: the broker may have lost it.
//
// Threads: one at a time.
class Relay {
 public:
  Relay(std::shared_ptr<Broker> broker, Duration resend_after, Clock clock)
      : broker_(std::move(broker)), resend_after_(resend_after), clock_(clock) {}

  // Publishes those of `pending`, the oldest queued orders, that are new or due to be sent again.
  // Blocks.
  absl::Status send(const SaleRecord& sale, std::vector<Order> pending) {
    const Duration now = clock_.now();
    Schedule next;
    std::vector<Message> messages;
    for (Order& order : pending) {
      Identity identity{order.buyer, order.key};
      const auto known = sent_.find(identity);
      Sent sent = known == sent_.end() ? Sent{now, resend_after_} : known->second;
      if (now >= sent.again_at) {
        // Double the wait each time, so that a stopped consumer does not return to a flood of
        // repeats.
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

  using Identity = std::pair<std::string, std::string>;
  using Schedule = std::map<Identity, Sent>;

  std::shared_ptr<Broker> broker_;
  Duration resend_after_;
  Clock clock_;
  Schedule sent_;
};

}  // namespace seckill::detail
