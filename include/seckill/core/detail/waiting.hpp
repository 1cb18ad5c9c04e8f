#pragma once

#include <condition_variable>
#include <cstddef>
#include <mutex>
#include <optional>
#include <type_traits>
#include <utility>

namespace seckill::detail {

// Marks a thread while it does a job that others wait for, such as delivering a server's replies.
// A blocking call on such a thread could wait for itself, so it checks the mark and refuses.
//
// Objects with the same `Job` share one thread-local counter. But a shared library that hides its
// symbols has a counter of its own, so each object remembers the counter that it was made with.
// Keep the mark with whatever owns the threads, and code in any library then gets the right answer.
template <class Job>
class ThreadMark {
 public:
  // Marks the calling thread for as long as it lives. Scopes may nest.
  class Scope {
   public:
    explicit Scope(ThreadMark mark) noexcept : depth_(++mark.depth_()) {}
    Scope(const Scope&) = delete;
    Scope& operator=(const Scope&) = delete;
    ~Scope() { --depth_; }

   private:
    int& depth_;
  };

  [[nodiscard]] bool on_this_thread() const noexcept { return depth_() > 0; }

 private:
  static int& depth_in_this_library() noexcept {
    static constinit thread_local int depth = 0;
    return depth;
  }

  int& (*depth_)() noexcept = &depth_in_this_library;
};

// Marks the threads that deliver a server's replies, and so run users' callbacks.
using IoThreadMark = ThreadMark<struct DeliveringReplies>;

// Turns an asynchronous call into a blocking one. Calls `start` with a callback, waits until that
// is called, and returns its argument. Meanwhile it calls `help` for as long as that returns true,
// which lets the waiting thread do the work itself.
template <class Result, class Help = std::false_type>
Result wait_for(const auto& start, const Help& help = {}) {
  std::mutex mutex;
  std::condition_variable arrived;
  std::optional<Result> answer;
  start([&](Result result) {
    const std::lock_guard lock(mutex);
    answer.emplace(std::move(result));
    arrived.notify_one();  // Under the lock, since the waiter destroys both.
  });
  std::unique_lock lock(mutex);
  for (bool helping = true; helping && !answer; lock.lock()) {
    lock.unlock();
    helping = help();
  }
  arrived.wait(lock, [&] { return answer.has_value(); });
  return *std::move(answer);  // NOLINT(bugprone-unchecked-optional-access): the wait saw it.
}

// Counts operations that have not finished, so that their owner can wait for them to end.
class InFlight {
 public:
  void enter() {
    const std::lock_guard lock(mutex_);
    ++count_;
  }

  void leave() {
    const std::lock_guard lock(mutex_);
    if (--count_ == 0) none_.notify_all();
  }

  void wait_for_none() {
    std::unique_lock lock(mutex_);
    none_.wait(lock, [this] { return count_ == 0; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable none_;
  std::size_t count_ = 0;
};

}  // namespace seckill::detail
