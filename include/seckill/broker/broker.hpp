#pragma once

#include <cstddef>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "seckill/core/clock.hpp"

namespace seckill {

struct Message {
  std::string key{};  // Messages with one key keep their order.
  std::string body{};
};

// One consumer's share of a queue or topic. What it has not acknowledged when it is destroyed goes
// to another. After an error, make a new one.
//
// Threads: one at a time. Every method may block.
class Inbox {
 public:
  virtual ~Inbox() = default;

  // The bodies of up to `most` messages. Waits up to `wait` for the first.
  virtual absl::StatusOr<std::vector<std::string>> receive(std::size_t most, Duration wait) = 0;

  // Files a copy, with the reason, where people can look at it. Returns once the broker has it.
  virtual absl::Status dead_letter(std::string_view body, std::string_view reason) = 0;

  // Of all that has been received.
  virtual absl::Status acknowledge() = 0;
};

// One queue or topic. It may repeat or lose messages: the outbox and the store make up for both.
//
// Threads: any thread may call any method. Each blocks, for a bounded time, and reconnects if need
// be.
class Broker {
 public:
  virtual ~Broker() = default;

  // Succeeds once the broker has confirmed them all. After an error, any of them may have arrived.
  virtual absl::Status publish(std::span<const Message> messages) = 0;

  // The inbox holds at most `prefetch` messages that it has not acknowledged.
  virtual absl::StatusOr<std::unique_ptr<Inbox>> subscribe(std::size_t prefetch) = 0;
};

}  // namespace seckill
