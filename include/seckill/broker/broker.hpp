#pragma once

// Broker and Inbox, the interfaces to a message broker such as Kafka or RabbitMQ.
//
// A sale with SaleOptions::broker publishes its accepted orders through detail/relay.hpp, and
// order_consumer.hpp stores them. relay.hpp publishes a sale's change feed for other services.
// message.hpp encodes both kinds of message.

#include <chrono>
#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/options.hpp"

namespace seckill {

// A dead letter is a message that cannot be processed. It goes to the queue or topic whose name has
// this suffix, and carries the reason in this header.
inline constexpr const char* dead_letter_suffix = ".dead";
inline constexpr const char* dead_letter_header = "seckill-reason";

// A message to publish.
struct Message {
  std::string key{};  // Messages with one key keep their order.
  std::string body{};
};

// One consumer's subscription to a queue or topic. When it is destroyed, the messages that it has
// not acknowledged are delivered to another consumer. After any error, destroy it and subscribe
// again.
//
// Threads: one at a time. Every method may block.
class Inbox {
 public:
  virtual ~Inbox() = default;

  // Returns the bodies of up to `most` messages. It waits up to `wait` for the first, and adds any
  // others that have arrived by then. If none arrives, the result is empty.
  virtual absl::StatusOr<std::vector<std::string>> receive(std::size_t most, Duration wait) = 0;

  // Publishes a copy of a message as a dead letter, with the reason. Returns once the broker has
  // it.
  virtual absl::Status dead_letter(std::string_view body, std::string_view reason) = 0;

  // Acknowledges every message that receive() has returned, so that none is delivered again.
  virtual absl::Status acknowledge() = 0;
};

// One queue or topic. It may repeat or lose messages, since the store ignores a repeated order and
// the sale sends a lost one again.
//
// Threads: any thread may call any method. Each blocks, for a bounded time, and reconnects if need
// be.
class Broker {
 public:
  virtual ~Broker() = default;

  // Publishes the messages, and succeeds once the broker has confirmed them all. After an error,
  // any of them may have arrived.
  virtual absl::Status publish(std::span<const Message> messages) = 0;

  // Returns a new inbox, which holds at most `prefetch` unacknowledged messages at a time.
  virtual absl::StatusOr<std::unique_ptr<Inbox>> subscribe(std::size_t prefetch) = 0;
};

namespace detail {

inline absl::Status check_prefetch(std::size_t prefetch) {
  if (prefetch >= 1 && prefetch <= 65'535) return absl::OkStatus();
  return invalid_option("prefetch", "must be from 1 to 65,535");
}

inline absl::Status check_broker_timeout(Duration timeout) {
  using std::chrono::milliseconds;
  if (timeout >= milliseconds(100) && timeout <= milliseconds(300'000)) return absl::OkStatus();
  return invalid_option("timeout", "must be from 100 ms to five minutes");
}

}  // namespace detail
}  // namespace seckill
