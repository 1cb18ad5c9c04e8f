#pragma once

// Destroys the handlers of waiting operations when their execution context is destroyed, as Asio
// does for the operations of its own sockets and timers.

#include <atomic>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include <boost/asio/execution_context.hpp>

namespace seckill::detail::async {

// An operation that a ShutdownService can track.
class TrackedOperation {
 public:
  virtual ~TrackedOperation() = default;

  // Destroys the handler without calling it. Afterwards the operation never touches the context.
  virtual void abandon() = 0;

  // Is set once the operation has let go of its context. An expired weak_ptr could not say that,
  // since reading one does not order the context's destruction after the operation's last write.
  std::atomic<bool> released{false};
};

// Each context has one such service. Asio calls its shutdown() at the start of the context's
// destructor.
//
// Threads: any thread may call track().
class ShutdownService final : public boost::asio::execution_context::service {
 public:
  // A shared library with a copy of this key gets a service of its own, which works as well.
  static inline boost::asio::execution_context::id id;

  explicit ShutdownService(boost::asio::execution_context& owner) : service(owner) {}

  // Abandons `operation` when the context shuts down, or at once if it already has.
  void track(const std::shared_ptr<TrackedOperation>& operation) {
    std::unique_lock lock(mutex_);
    // Operations that have ended are forgotten when the vector is full. Leaving it half empty keeps
    // the average cost of that constant.
    if (operations_.size() == operations_.capacity()) {
      std::erase_if(operations_, [](const auto& known) { return known->released.load(); });
      operations_.reserve(2 * operations_.size());
    }
    operations_.push_back(operation);
    if (!shut_down_) return;
    lock.unlock();
    operation->abandon();
  }

 private:
  void shutdown() override {
    std::unique_lock lock(mutex_);
    shut_down_ = true;
    const auto all = std::exchange(operations_, {});
    lock.unlock();
    for (const auto& operation : all) operation->abandon();
  }

  std::mutex mutex_;
  std::vector<std::shared_ptr<TrackedOperation>> operations_;
  bool shut_down_ = false;
};

}  // namespace seckill::detail::async
