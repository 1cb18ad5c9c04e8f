#pragma once

#include <list>
#include <memory>
#include <mutex>
#include <utility>

#include <absl/status/statusor.h>
#include <boost/asio/cancellation_state.hpp>
#include <boost/asio/compose.hpp>

#include "seckill/adapters/asio/detail/operation.hpp"
#include "seckill/sale/sale_interface.hpp"

namespace seckill::detail::async {

// The changes of an order that nobody has read yet.
//
// Threads: any thread may call any method. No callback runs or is destroyed under the lock.
class UnreadChanges {
 public:
  using Wake = Sale::Callback<absl::Status>;

  void put(const Order& order) {
    update([&] { unread_.push_back(order); });
  }

  // Makes take() return the error `why` from now on.
  void close(absl::Status why) {
    update([&] { closed_ = std::move(why); });
  }

  // Calls `wake` once take() has something to return. An earlier waiter is dropped.
  void wait(Wake wake) {
    update([&] { waiter_.swap(wake); });
  }

  // Removes the oldest change, and returns it.
  absl::StatusOr<Order> take() {
    const std::lock_guard lock(mutex_);
    if (!closed_.ok()) return closed_;
    if (unread_.empty()) return cancelled<absl::Status>();  // Another reader took it.
    Order order = std::move(unread_.front());
    unread_.pop_front();
    return order;
  }

 private:
  // Runs `change` under the lock, and then wakes the waiter if there is something to take.
  void update(const auto& change) {
    std::unique_lock lock(mutex_);
    change();
    if (!waiter_ || (unread_.empty() && closed_.ok())) return;
    Wake wake = std::exchange(waiter_, nullptr);
    lock.unlock();
    std::move(wake)(absl::OkStatus());
  }

  std::mutex mutex_;
  std::list<Order> unread_;  // Unlike a deque, it costs nothing while it is empty.
  absl::Status closed_;
  Wake waiter_;
};

// The two steps of reading a change: waiting for it, and taking it. The second runs on the
// handler's executor, so a cancellation that comes even after the wake-up leaves the change for the
// next read.
template <class Limit>
struct ReadChange {
  std::shared_ptr<UnreadChanges> changes;
  Limit limit;

  void operator()(auto& self) const {
    self.reset_cancellation_state(asio::enable_total_cancellation());
    // These are copies, since moving `self` moves this object too.
    const auto wait = [from = changes](UnreadChanges::Wake wake) { from->wait(std::move(wake)); };
    const Limit time_limit = limit;
    BeginOperation<absl::Status>()(std::move(self), reads, wait, time_limit);
  }

  void operator()(auto& self, const absl::Status& woken) const {
    const bool wanted = woken.ok() && self.cancelled() == asio::cancellation_type::none;
    self.complete(wanted ? changes->take() : cancelled<absl::StatusOr<Order>>());
  }
};

// Returns an operation that completes with the oldest unread change, once there is one.
template <class Token>
auto read_change(const std::shared_ptr<UnreadChanges>& changes, Token&& token) {
  return with_time_limit(std::forward<Token>(token), [&]<class Inner>(Inner&& inner, auto limit) {
    return asio::async_compose<Inner, void(absl::StatusOr<Order>)>(
        ReadChange<decltype(limit)>{changes, limit}, inner);
  });
}

}  // namespace seckill::detail::async
