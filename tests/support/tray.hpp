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
    Reader(Tray& from, std::size_t most_held) : tray(from), prefetch(most_held) {}
    ~Reader() override {
      const std::lock_guard lock(tray.mutex);
      tray.bodies.insert(tray.bodies.begin(), held.begin(), held.end());
    }

    absl::StatusOr<std::vector<std::string>> receive(std::size_t most, Duration /*wait*/) override {
      std::this_thread::yield();
      const std::lock_guard lock(tray.mutex);
      std::vector<std::string> batch;
      while (batch.size() < most && held.size() < prefetch && !tray.bodies.empty()) {
        batch.push_back(held.emplace_back(std::move(tray.bodies.front())));
        tray.bodies.pop_front();
      }
      return batch;
    }
    absl::Status dead_letter(std::string_view body, std::string_view reason) override {
      const std::lock_guard lock(tray.mutex);
      tray.reasons.emplace_back(reason);
      const Message letter{.body = std::string(body)};
      return tray.dead ? tray.dead->publish({&letter, 1}) : absl::OkStatus();
    }
    absl::Status acknowledge() override {
      const std::lock_guard lock(tray.mutex);
      tray.acknowledged += std::exchange(held, {}).size();
      return absl::OkStatus();
    }

    Tray& tray;
    std::size_t prefetch;
    std::vector<std::string> held;
  };

  absl::Status publish(std::span<const Message> messages) override {
    const std::lock_guard lock(mutex);
    if (down) return absl::UnavailableError("the broker is down");
    for (const Message& message : messages) bodies.push_back(message.body);
    return absl::OkStatus();
  }
  absl::StatusOr<std::unique_ptr<Inbox>> subscribe(std::size_t prefetch) override {
    const std::lock_guard lock(mutex);
    ++subscribers;
    return std::make_unique<Reader>(*this, prefetch);
  }

  std::mutex mutex;
  bool down = false;
  std::deque<std::string> bodies;  // Not yet delivered.
  std::size_t acknowledged = 0;
  std::size_t subscribers = 0;
  std::vector<std::string> reasons;
  std::shared_ptr<Tray> dead;  // Takes the dead letters, if it is set.
};

}  // namespace seckill::test
