#pragma once

#include <sys/socket.h>
#include <unistd.h>

#include <chrono>
#include <condition_variable>
#include <mutex>
#include <optional>
#include <thread>

#include "seckill/core/clock.hpp"

namespace seckill::detail::rabbitmq {

// Shuts a socket down when a call on it has run for too long. rabbitmq-c's writes have no timeout,
// and a broker that is short of memory or disk stops reading.
class Watchdog {
 public:
  // Takes ownership of `socket`. It must be a duplicate, since rabbitmq-c may close the original at
  // any time.
  Watchdog(int socket, Duration timeout) : socket_(socket), timeout_(timeout) {}

  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;

  ~Watchdog() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    stop_.notify_one();
    thread_.join();
    ::close(socket_);
  }

  // Starts the timeout. The thread need not be woken, since it never sleeps for longer than that.
  void arm() {
    const std::lock_guard lock(mutex_);
    deadline_ = deadline_after(timeout_);
  }

  // Stops the timeout. Returns false if the socket has been shut down.
  bool disarm() {
    const std::lock_guard lock(mutex_);
    deadline_.reset();
    return !fired_;
  }

 private:
  void watch() {
    std::unique_lock lock(mutex_);
    while (!stopping_ && !fired_) {
      stop_.wait_until(lock, deadline_.value_or(deadline_after(timeout_)));
      fired_ = deadline_ && *deadline_ <= std::chrono::steady_clock::now();
    }
    if (fired_) ::shutdown(socket_, SHUT_RDWR);
  }

  const int socket_;
  const Duration timeout_;

  std::mutex mutex_;  // Guards the next four members.
  std::condition_variable stop_;
  std::optional<std::chrono::steady_clock::time_point> deadline_;
  bool fired_ = false;
  bool stopping_ = false;
  std::thread thread_{[this] { watch(); }};
};

}  // namespace seckill::detail::rabbitmq
