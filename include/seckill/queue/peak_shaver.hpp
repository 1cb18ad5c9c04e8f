#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <exception>
#include <iterator>
#include <mutex>
#include <span>
#include <thread>
#include <type_traits>
#include <utility>
#include <vector>

#include <absl/functional/any_invocable.h>
#include <absl/status/status.h>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/atomic.hpp"
#include "seckill/core/detail/catching.hpp"
#include "seckill/core/detail/options.hpp"
#include "seckill/core/detail/retry_delay.hpp"
#include "seckill/limit/token_bucket.hpp"
#include "seckill/queue/bounded_mpsc_queue.hpp"

namespace seckill {

struct PeakShaverOptions {
  std::size_t capacity = 0;     // Items that may wait, not counting the batch being handled.
  TokenBucketOptions rate{};    // An item costs one token.
  std::size_t max_batch = 256;  // The most items in one call of the handler.
  bool own_thread = true;       // If false, nothing is handled until you call step().

  [[nodiscard]] absl::Status validate() const {
    absl::Status status = detail::check_queue_size("capacity", capacity);
    status.Update(rate.validate());
    status.Update(detail::check_queue_size("max_batch", max_batch));
    return status;
  }
};

// What a PeakShaver's handler may return. Returning nothing means `done`.
enum class Handled : std::uint8_t {
  done,
  retry,  // Pass the same batch again, after a pause. It costs its tokens again.
};

// Accepts a burst at once, and passes it to a handler in batches at a capped rate.
//
// Invariant: each `pushed` item goes to the handler once, in the order its thread pushed, unless
//            the handler asks for a retry or shutdown() returns the item. In any span of time t,
//            the handler gets at most burst + t × rate items.
// Threads:   any thread may push, close, observe and call take_failed(). One thread at a time may
//            call step() or shutdown(), and the handler may call neither. Calls of the handler
//            never overlap.
// Progress:  as BoundedMpscQueue. The consumer sleeps while it lacks items or tokens.
template <class T>
class PeakShaver {
 public:
  using Options = PeakShaverOptions;

  // A callable that takes a std::span<T> of at least one item, and returns void or Handled. It may
  // move from the items, unless it asks for a retry. If it throws, see take_failed().
  class Handler {
   public:
    Handler(std::nullptr_t = nullptr) {}
    template <std::invocable<std::span<T>> Callable>
    Handler(Callable callable) {
      if constexpr (std::same_as<std::invoke_result_t<Callable&, std::span<T>>, Handled>) {
        call_ = std::move(callable);
      } else if (absl::AnyInvocable<void(std::span<T>)> plain = std::move(callable)) {
        call_ = [plain = std::move(plain)](std::span<T> batch) mutable {
          plain(batch);
          return Handled::done;
        };
      }
    }

   private:
    friend PeakShaver;
    absl::AnyInvocable<Handled(std::span<T>)> call_;
  };

  // A batch on which the handler threw. Its items are as the handler left them.
  struct FailedBatch {
    std::vector<T> items;
    std::exception_ptr error;
  };

  // Throws std::invalid_argument on invalid options or an empty handler.
  PeakShaver(const Options& options, Handler handler, Clock clock = {})
      : queue_(detail::validated(options).capacity),
        bucket_(options.rate, clock),
        handler_(std::move(handler.call_)),
        max_batch_(static_cast<std::int64_t>(options.max_batch)),
        clock_(clock),
        own_thread_(options.own_thread) {
    if (!handler_) detail::require(detail::invalid_option("handler", "must not be empty"));
    if (own_thread_) consumer_ = std::thread([this] { consume(); });
  }

  // Blocks until every item is handled, at the capped rate, and destroys the failed batches. Call
  // shutdown() first to bound the wait and to get those items back.
  ~PeakShaver() { (void)shutdown(Duration::max()); }

  // Returns `pushed`, `full` or `closed`, and never blocks. A refusal leaves `item` intact.
  [[nodiscard]] Push try_push(T&& item) noexcept { return queue_.try_push(std::move(item)); }
  [[nodiscard]] Push try_push(const T& item) { return queue_.try_push(item); }

  // Returns how many items fitted; see BoundedMpscQueue::try_push_batch().
  template <class Items>
  [[nodiscard]] std::size_t try_push_batch(Items&& items) {
    return queue_.try_push_batch(std::forward<Items>(items));
  }

  // Like try_push(), but blocks up to `timeout`, in real time, for room before it returns `full`.
  [[nodiscard]] Push push(T&& item, Duration timeout) {
    return queue_.push(std::move(item), timeout);
  }
  [[nodiscard]] Push push(const T& item, Duration timeout) { return queue_.push(item, timeout); }

  // Passes one batch to the handler if items and tokens allow, and returns its size. It never
  // waits. If the handler throws, it keeps the batch for take_failed() and throws too. A shaver
  // with its own thread already has a consumer, so this returns 0.
  std::size_t step() { return own_thread_ ? 0 : handle_batch(); }

  // Returns the batches on which the handler has thrown, and forgets them. They are not passed
  // again, because only the caller can know which of their items took effect. While they hold
  // `capacity` items or more, an open shaver handles nothing, so that its memory stays bounded.
  [[nodiscard]] std::vector<FailedBatch> take_failed() {
    const std::lock_guard hold(failed_mutex_);
    failed_items_.store(0, std::memory_order_relaxed);
    return std::exchange(failed_, {});
  }

  // Refuses further pushes. Queued items are still handled.
  void close() noexcept { queue_.close(); }

  // Closes, then blocks until every item is handled or `timeout` has passed on the clock. A running
  // handler is never interrupted. Returns the items that were not handled: those of failed batches
  // that were not taken, and then those that still wait.
  [[nodiscard]] std::vector<T> shutdown(Duration timeout) {
    const Duration span = std::max(timeout, Duration::zero());
    // Relaxed: the consumer polls it, and it publishes nothing.
    stop_at_.store(detail::saturating_add(clock_.now(), span).count(), std::memory_order_relaxed);
    close();
    if (consumer_.joinable()) {
      consumer_.join();
    } else {
      consume();
    }
    std::vector<T> unhandled;
    // If memory runs out, it does so before any item has moved.
    unhandled.reserve(failed_items_.load(std::memory_order_relaxed) + batch_.size() +
                      queue_.size());
    for (FailedBatch& failed : take_failed()) {
      for (T& item : failed.items) unhandled.push_back(std::move(item));
    }
    for (T& item : batch_) unhandled.push_back(std::move(item));
    batch_.clear();
    (void)queue_.pop_batch(std::back_inserter(unhandled), queue_.capacity());
    return unhandled;
  }

  // Returns how many items are queued. It is exact while no push or pop runs.
  [[nodiscard]] std::size_t size() const noexcept { return queue_.size(); }

 private:
  // The consumer never sleeps longer than this, so that it notices shutdown()'s timeout in time.
  static constexpr Duration longest_nap = std::chrono::milliseconds(10);

  void consume() {
    while ((!batch_.empty() || queue_.wait(Duration::max())) &&
           clock_.now().count() < stop_at_.load(std::memory_order_relaxed)) {
      // An exception needs no report here: it is kept with its batch.
      detail::discarding_exceptions([this] {
        if (handle_batch() == 0) clock_.sleep_for(std::min(until_next_batch(), longest_nap));
      });
    }
  }

  bool too_many_failed() const noexcept {
    return failed_items_.load(std::memory_order_relaxed) >= queue_.capacity() && !queue_.closed();
  }

  Duration until_next_batch() const noexcept {
    if (too_many_failed()) return longest_nap;
    if (batch_.empty()) return bucket_.peek().retry_after();
    return std::max(bucket_.peek(std::ssize(batch_)).retry_after(), retry_at_ - clock_.now());
  }

  std::size_t handle_batch() {
    if (too_many_failed()) return 0;
    if (batch_.empty()) {
      // Items stay in the queue until their tokens exist, so the capacity covers all that wait.
      const std::int64_t allowed = std::min(bucket_.peek().remaining(), max_batch_);
      (void)queue_.pop_batch(std::back_inserter(batch_), static_cast<std::size_t>(allowed));
    } else if (clock_.now() < retry_at_) {
      return 0;
    }
    const std::size_t count = batch_.size();
    if (count == 0 || !bucket_.try_acquire(std::ssize(batch_))) return 0;
    const bool done = call_handler() == Handled::done;
    const Duration pause = retry_delay_.after(done);
    if (done) {
      batch_.clear();
    } else {
      retry_at_ = clock_.now() + pause;
    }
    return count;
  }

  Handled call_handler() {
#ifdef __cpp_exceptions
    try {
      return handler_(std::span<T>(batch_));
    } catch (...) {
      const std::lock_guard hold(failed_mutex_);
      FailedBatch& failed = failed_.emplace_back();
      failed.items.swap(batch_);
      failed.error = std::current_exception();
      failed_items_.fetch_add(failed.items.size(), std::memory_order_relaxed);
      throw;
    }
#else
    return handler_(std::span<T>(batch_));
#endif
  }

  BoundedMpscQueue<T> queue_;
  TokenBucket bucket_;
  absl::AnyInvocable<Handled(std::span<T>)> handler_;
  std::vector<T> batch_;  // Between calls of the handler, it holds only a batch to retry.
  detail::RetryDelay retry_delay_;
  Duration retry_at_{};
  std::mutex failed_mutex_;
  std::vector<FailedBatch> failed_;
  detail::Atomic<std::size_t> failed_items_{0};  // Relaxed: it changes only under the mutex.
  std::int64_t max_batch_;
  Clock clock_;
  detail::Atomic<Duration::rep> stop_at_{Duration::max().count()};
  std::thread consumer_;
  bool own_thread_;
};

}  // namespace seckill
