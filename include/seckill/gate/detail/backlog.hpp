#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <mutex>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <absl/functional/any_invocable.h>

#include "seckill/core/clock.hpp"
#include "seckill/gate/detail/known_orders.hpp"
#include "seckill/gate/stock_backend.hpp"
#include "seckill/queue/bounded_mpsc_queue.hpp"

namespace seckill::detail::gate {

using Done = absl::AnyInvocable<void(Bought) &&>;

// A purchase that might win, with its own copy of the text.
struct Winner {
  Winner(const Purchase& purchase, Done callback)
      : buyer(purchase.buyer),
        key(purchase.key),
        payload(purchase.payload),
        quantity(purchase.quantity),
        done(std::move(callback)) {}

  OrderName name() const noexcept { return {buyer, key}; }

  std::string buyer, key, payload;
  std::int64_t quantity;
  Done done;  // Empty once the buyer has been answered.
  Known known = Known::nothing;
  std::int64_t taken = 0;  // The quantity, or zero for a doubtful order that found no units.
};

// The winners who wait: one batch that is with the backend, and a queue that forms the next.
//
// Threads: one writer calls the methods from begin_batch() to end_round(), in that order. Any
//          thread may call the others. Buyers never take the mutex.
class Backlog {
 public:
  Backlog(std::size_t capacity, Duration batch_time)
      : queue_(capacity), batch_time_(batch_time), limit_(capacity) {}

  [[nodiscard]] std::size_t size() const noexcept { return queue_.size(); }
  [[nodiscard]] bool full() const noexcept { return size() >= limit_.load() || queue_.closed(); }

  // Queues the winner. Returns false, and leaves `winner` intact, if the queue is full or closed.
  [[nodiscard]] bool try_push(Winner& winner) {
    return queue_.try_push(std::move(winner)) == Push::pushed;
  }

  void close() noexcept { queue_.close(); }
  [[nodiscard]] bool closed_and_empty() const noexcept { return queue_.done(); }

  // Makes a batch of all who are queued. The caller may read any field but `done`, which abandon()
  // may take.
  std::span<const Winner> begin_batch() {
    const std::lock_guard lock(mutex_);
    batch_since_ = std::exchange(queue_since_, Clock::steady().now());
    writing_ = queue_.pop_batch(std::back_inserter(batch_), queue_.capacity()) > 0;
    return batch_;
  }

  // Lets as many winners queue as the backend stores in `batch_time`, at this batch's speed.
  void batch_took(Duration took) {
    constexpr std::size_t least = 256;  // A smaller batch mostly measures the cost of a commit.
    if (batch_.size() < least) return;
    const std::chrono::duration<double> time = std::max(took, Duration(1));
    const double fitting = batch_time_ / time * static_cast<double>(batch_.size());
    limit_ = static_cast<std::size_t>(
        std::clamp(fitting, double{least}, static_cast<double>(queue_.capacity())));
  }

  // Returns the batch's winners, for the writer to answer.
  std::vector<Winner> end_batch() {
    const std::lock_guard lock(mutex_);
    return std::exchange(batch_, {});
  }

  void end_round() {
    const std::lock_guard lock(mutex_);
    writing_ = false;
    changed_.notify_all();
  }

  // Returns an upper bound, in real time, on how long any winner has waited. It can be too high by
  // the time since the last call, because buyers do not read a clock when they join.
  Duration longest_wait() {
    const std::lock_guard lock(mutex_);
    const Duration now = Clock::steady().now();
    if (queue_.size() == 0) queue_since_ = now;
    return now - (!batch_.empty() && batch_.front().done ? batch_since_ : queue_since_);
  }

  struct Abandoned {
    std::vector<Done> sent;  // Only the callbacks: the writer still settles these purchases.
    std::vector<Winner> unsent;
  };

  // Returns everybody who waits, for the caller to answer.
  Abandoned abandon() {
    Abandoned all;
    const std::lock_guard lock(mutex_);
    for (Winner& winner : batch_) all.sent.push_back(std::exchange(winner.done, nullptr));
    (void)queue_.pop_batch(std::back_inserter(all.unsent), queue_.capacity());
    changed_.notify_all();
    return all;
  }

  // After close(), blocks until the last round has ended. Returns false if `timeout` passes first.
  bool wait_for_last_round(Duration timeout) {
    std::unique_lock lock(mutex_);
    return changed_.wait_until(lock, deadline_after(timeout),
                               [this] { return queue_.done() && !writing_; });
  }

 private:
  BoundedMpscQueue<Winner> queue_;
  const Duration batch_time_;
  std::atomic<std::size_t> limit_;

  std::mutex mutex_;  // Guards popping the queue, and all below.
  std::condition_variable changed_;
  std::vector<Winner> batch_;
  bool writing_ = false;  // A batch has left the queue, and is not yet answered.
  // Nobody in the batch, or in the queue, arrived before these times.
  Duration batch_since_{};
  Duration queue_since_ = Clock::steady().now();
};

}  // namespace seckill::detail::gate
