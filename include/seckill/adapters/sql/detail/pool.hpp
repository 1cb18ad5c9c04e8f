#pragma once

#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <functional>
#include <memory>
#include <mutex>
#include <thread>
#include <utility>
#include <vector>

#include <absl/cleanup/cleanup.h>
#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "seckill/adapters/sql/detail/session.hpp"
#include "seckill/core/workers.hpp"

namespace seckill::detail::sql {

// Lends out up to `size` connections. It opens them on demand, and replaces those that break.
// A thread that is doing a sale's background work gets a connection before any other caller, so
// that a crowd of readers cannot hold up orders and payments.
//
// Threads: any thread may call any method.
class Pool {
 public:
  using Connect = std::function<absl::StatusOr<std::unique_ptr<Session>>()>;

  Pool(Connect connect, std::size_t size, std::chrono::milliseconds timeout)
      : connect_(std::move(connect)), timeout_(timeout), spare_(size) {}

  // Waits for a connection, calls `work` with it, and returns the result. `work` must be safe to
  // repeat: it is called again after a deadlock, or if an idle connection turns out to have died.
  // If finding that out took the whole timeout, the error is returned, so that no caller waits
  // twice.
  absl::Status run(absl::FunctionRef<absl::Status(Session&)> work) {
    constexpr int attempts = 8;
    for (int attempt = 1;; ++attempt) {
      absl::StatusOr<std::unique_ptr<Session>> db = borrow();
      const bool pooled = *db != nullptr;
      const auto deadline = std::chrono::steady_clock::now() + timeout_;
      // If connecting or `work` throws, the connection is closed, and another may take its place.
      absl::Cleanup on_exception = [this] { give_back(nullptr); };
      if (!pooled) db = connect_();
      absl::Status status = db.ok() ? work(**db) : db.status();
      const bool broke = !db.ok() || !(*db)->usable();
      std::move(on_exception).Cancel();
      give_back(broke ? nullptr : *std::move(db));

      const bool reconnect = pooled && broke && std::chrono::steady_clock::now() < deadline;
      if (attempt == attempts || !(absl::IsAborted(status) || reconnect)) return status;
      std::this_thread::sleep_for(std::chrono::milliseconds(attempt * attempt));
    }
  }

  // Returns how many threads are waiting for a connection.
  [[nodiscard]] std::size_t waiting() {
    const std::lock_guard lock(mutex_);
    return waiting_workers_ + waiting_others_;
  }

 private:
  // Returns an idle connection, or null if the caller should open a new one.
  std::unique_ptr<Session> borrow() {
    std::unique_lock lock(mutex_);
    if (worker_.on_this_thread()) {
      ++waiting_workers_;
      returned_for_worker_.wait(lock, [this] { return spare_ > 0; });
      --waiting_workers_;
    } else {
      ++waiting_others_;
      returned_.wait(lock, [this] { return spare_ > waiting_workers_; });
      --waiting_others_;
    }
    --spare_;
    if (idle_.empty()) return nullptr;
    std::unique_ptr<Session> connection = std::move(idle_.back());
    idle_.pop_back();
    return connection;
  }

  // Ends a loan. `connection` is null if it broke, or could not be opened.
  void give_back(std::unique_ptr<Session> connection) {
    const std::lock_guard lock(mutex_);
    if (connection) {
      idle_.push_back(std::move(connection));
    } else {
      idle_.clear();  // Whatever broke it has probably broken the idle ones too.
    }
    ++spare_;
    returned_for_worker_.notify_one();
    if (spare_ > waiting_workers_) returned_.notify_one();
  }

  Connect connect_;
  std::chrono::milliseconds timeout_;
  const ThreadMark<Task> worker_;
  std::mutex mutex_;
  std::condition_variable returned_;
  std::condition_variable returned_for_worker_;
  std::size_t waiting_workers_ = 0;
  std::size_t waiting_others_ = 0;
  std::vector<std::unique_ptr<Session>> idle_;
  std::size_t spare_;  // How many more connections may be lent out.
};

}  // namespace seckill::detail::sql
