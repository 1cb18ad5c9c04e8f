#pragma once

#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <span>
#include <utility>

#include <absl/status/statusor.h>

#include "seckill/broker/broker.hpp"
#include "seckill/core/detail/status.hpp"

namespace seckill::detail {

// The Broker of the adapters for Kafka and RabbitMQ. Threads take turns at the adapter's one
// Publisher, and each waits up to `timeout` for its turn.
template <class Publisher>
class Transport final : public Broker {
 public:
  // Opens a new inbox. Several threads may call it at once.
  using OpenInbox = std::function<absl::StatusOr<std::unique_ptr<Inbox>>(std::size_t prefetch)>;

  Transport(Publisher publisher, Duration timeout, OpenInbox open_inbox)
      : timeout_(timeout), open_inbox_(std::move(open_inbox)), publisher_(std::move(publisher)) {}

  absl::Status publish(std::span<const Message> messages) override {
    const std::unique_lock turn(mutex_, timeout_);
    if (turn) return publisher_.publish(messages);
    return error(absl::StatusCode::kUnavailable, "other threads are still waiting for the broker");
  }

  absl::StatusOr<std::unique_ptr<Inbox>> subscribe(std::size_t prefetch) override {
    SECKILL_TRY(check_prefetch(prefetch));
    return open_inbox_(prefetch);
  }

 private:
  const Duration timeout_;
  const OpenInbox open_inbox_;
  std::timed_mutex mutex_;  // Guards the publisher.
  Publisher publisher_;
};

}  // namespace seckill::detail
