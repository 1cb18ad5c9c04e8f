#pragma once

#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/broker/message.hpp"
#include "seckill/store/detail/order_rules.hpp"

namespace seckill::detail {

// Takes messages from one inbox to the store, a batch at a time. Threads: one at a time.
class InboxWriter {
 public:
  // What commit() did. `reasons` has the error of each dead letter and of each veto by the hook.
  struct Report {
    std::size_t stored = 0;
    std::size_t dead_letters = 0;
    std::vector<absl::Status> reasons{};
  };

  InboxWriter(OrderStore& store, Broker& broker, std::size_t prefetch, Clock clock)
      : store_(store), broker_(broker), prefetch_(prefetch), clock_(clock) {}

  // Makes sure that there is an inbox. Blocks.
  absl::Status subscribe() {
    if (inbox_) return absl::OkStatus();
    auto inbox = broker_.subscribe(prefetch_);
    SECKILL_TRY(inbox);
    inbox_ = *std::move(inbox);
    return absl::OkStatus();
  }

  // Waits up to `wait` for a batch, unless one is held already. Returns how many messages are held.
  absl::StatusOr<std::size_t> fetch(std::size_t most, Duration wait) {
    SECKILL_TRY(subscribe());
    if (bodies_.empty()) {
      auto received = inbox_->receive(most, wait);
      SECKILL_TRY(checked(received.status()));
      bodies_ = *std::move(received);
    }
    return bodies_.size();
  }

  // Stores the batch, and only then acknowledges it. If the store fails, the batch is kept.
  absl::Status commit(Report& report) {
    struct Group {
      std::vector<Order> orders;
      std::vector<const std::string*> bodies;
    };
    std::map<std::pair<std::string, std::int64_t>, Group> sales;
    std::vector<std::pair<const std::string*, absl::Status>> dead;
    for (const std::string& body : bodies_) {
      auto message = decode_order(body);
      if (!message.ok()) {
        dead.emplace_back(&body, message.status());
        continue;
      }
      Group& group = sales[{message->sale, message->uid}];
      group.orders.push_back(std::move(message->order));
      group.bodies.push_back(&body);
    }

    for (const auto& [sale, group] : sales) {
      const auto written =
          place_orders(store_, {.id = sale.first, .uid = sale.second}, group.orders, clock_);
      if (absl::IsNotFound(written.status())) {
        for (const std::string* body : group.bodies) dead.emplace_back(body, written.status());
        continue;
      }
      SECKILL_TRY(written);
      // An order that the hook delays is still queued in its sale, which will send it again.
      report.stored += written->changes.size();
      for (const Veto& veto : written->vetoes) report.reasons.push_back(veto.reason);
    }
    for (const auto& [body, why] : dead) {
      // Truncate the copy. If the broker refused it for its size, the whole batch would be stuck.
      const std::string_view copy = std::string_view(*body).substr(0, max_message_bytes);
      SECKILL_TRY(checked(inbox_->dead_letter(copy, std::string(why.message()))));
      ++report.dead_letters;
      report.reasons.push_back(why);
    }
    bodies_.clear();
    return checked(inbox_->acknowledge());
  }

 private:
  // Drops the inbox after an error. The broker will deliver its messages again.
  absl::Status checked(absl::Status status) {
    if (!status.ok()) {
      inbox_.reset();
      bodies_.clear();
    }
    return status;
  }

  OrderStore& store_;
  Broker& broker_;
  std::size_t prefetch_;
  Clock clock_;
  std::unique_ptr<Inbox> inbox_;
  std::vector<std::string> bodies_;
};

}  // namespace seckill::detail
