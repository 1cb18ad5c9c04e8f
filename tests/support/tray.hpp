#pragma once

#include <deque>
#include <memory>
#include <mutex>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "seckill/broker/broker.hpp"

namespace seckill::test {

// A broker in memory that does as the test says. Touch its fields only while no other thread can.
struct Tray final : Broker {
  struct Reader final : Inbox {
    explicit Reader(Tray& from) : tray(from) {}

    absl::StatusOr<std::vector<std::string>> receive(std::size_t most, Duration /*wait*/) override {
      std::this_thread::yield();
      const std::lock_guard lock(tray.mutex);
      std::vector<std::string> batch;
      for (; batch.size() < most && !tray.bodies.empty(); tray.bodies.pop_front()) {
        batch.push_back(tray.bodies.front());
      }
      held += batch.size();
      return batch;
    }
    absl::Status dead_letter(std::string_view /*body*/, std::string_view reason) override {
      const std::lock_guard lock(tray.mutex);
      tray.reasons.emplace_back(reason);
      return absl::OkStatus();
    }
    absl::Status acknowledge() override {
      const std::lock_guard lock(tray.mutex);
      tray.acknowledged += std::exchange(held, 0);
      return absl::OkStatus();
    }

    Tray& tray;
    std::size_t held = 0;
  };

  absl::Status publish(std::span<const Message> messages) override {
    const std::lock_guard lock(mutex);
    if (down) return absl::UnavailableError("the broker is down");
    for (const Message& message : messages) bodies.push_back(message.body);
    return absl::OkStatus();
  }
  absl::StatusOr<std::unique_ptr<Inbox>> subscribe(std::size_t /*prefetch*/) override {
    const std::lock_guard lock(mutex);
    ++subscribers;
    return std::make_unique<Reader>(*this);
  }

  std::mutex mutex;
  bool down = false;
  std::deque<std::string> bodies;  // Not yet delivered.
  std::size_t acknowledged = 0;
  std::size_t subscribers = 0;
  std::vector<std::string> reasons;
};

}  // namespace seckill::test
