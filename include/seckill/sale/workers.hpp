#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include "seckill/core/clock.hpp"

namespace seckill {

// Threads that run the background work of any number of sales.
//
// Work comes in steps of about one transaction. A task with more to do goes to the back of the
// line after each, so a flooded sale cannot starve the others. One task never runs twice at once.
//
// With no threads, nothing runs until step() or a blocking call such as Sale::drain runs it on the
// caller's thread. That makes tests deterministic.
class Workers {
  using Instant = std::chrono::steady_clock::time_point;

 public:
  // What a step asks for when it ends, in real time.
  struct Rest {
    Duration at_least{};  // Even if it is woken.
    Duration at_most{};   // Even if it is not.
  };

  // Runs `step` again and again, from start() until stop() or its destruction.
  // The workers must outlive it.
  class Task {
   public:
    Task(Workers& workers, std::function<Rest()> step)
        : workers_(workers), step_(std::move(step)) {}
    Task(const Task&) = delete;
    Task& operator=(const Task&) = delete;

    ~Task() { stop(); }

    // Waits for a step in progress, and runs no more.
    void stop() {
      std::unique_lock lock(workers_.mutex_);
      if (running_ && runner_ == std::this_thread::get_id()) {
        std::fputs("seckill: a sale was destroyed from its own callback\n", stderr);
        std::abort();  // Waiting would hang this thread, and every sale that shares it.
      }
      leaving_ = true;
      workers_.step_ended_.wait(lock, [this] { return !running_; });
      workers_.unschedule(*this);
    }

    void start() {
      const std::lock_guard lock(workers_.mutex_);
      workers_.schedule(*this, Instant::clock::now());
    }

    // Asks for a step soon. That step sees what the caller has published under any lock that the
    // step also takes. Only the first call between two steps costs more than a load.
    void wake() {
      if (woken_.load() || woken_.exchange(true)) return;
      const std::lock_guard lock(workers_.mutex_);
      if (!place_) return;
      const Instant soonest = std::max(Instant::clock::now(), earliest_);
      if (soonest < (*place_)->first) workers_.schedule(*this, soonest);
    }

    // Runs a step on this thread, after any that is in progress.
    Rest step() {
      std::unique_lock lock(workers_.mutex_);
      workers_.step_ended_.wait(lock, [this] { return !running_; });
      return workers_.run(*this, lock);
    }

   private:
    friend class Workers;

    Workers& workers_;
    std::function<Rest()> step_;
    std::atomic<bool> woken_{false};
    // Guarded by the workers' mutex.
    std::optional<std::multimap<Instant, Task*>::iterator> place_;
    Instant earliest_;
    std::thread::id runner_;
    bool running_ = false;
    bool leaving_ = false;
  };

  explicit Workers(std::size_t threads = 1) {
    threads_.reserve(threads);
    for (std::size_t i = 0; i < threads; ++i) threads_.emplace_back([this] { serve(); });
  }

  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  ~Workers() {
    {
      const std::lock_guard lock(mutex_);
      stopping_ = true;
    }
    line_changed_.notify_all();
    for (std::thread& thread : threads_) thread.join();
  }

  [[nodiscard]] std::size_t threads() const noexcept { return threads_.size(); }

  // Runs one step of each waiting task on this thread, due or not. Blocks.
  void step() {
    std::unique_lock lock(mutex_);
    std::vector<const Task*> done;
    for (auto next = line_.begin(); next != line_.end();) {
      if (std::ranges::find(done, next->second) != done.end()) {
        ++next;
        continue;
      }
      done.push_back(next->second);
      run(*next->second, lock);
      next = line_.begin();
    }
  }

  // Whether this thread is inside a step, where waiting for another step could deadlock.
  [[nodiscard]] static bool inside_step() noexcept { return depth() > 0; }

 private:
  static int& depth() noexcept {
    static constinit thread_local int steps = 0;
    return steps;
  }

  void serve() {
    std::unique_lock lock(mutex_);
    while (!stopping_) {
      if (line_.empty()) {
        line_changed_.wait(lock);
      } else if (const auto [due, task] = *line_.begin(); due > Instant::clock::now()) {
        line_changed_.wait_until(lock, due);
      } else {
        run(*task, lock);
      }
    }
  }

  Rest run(Task& task, std::unique_lock<std::mutex>& lock) {
    unschedule(task);
    task.running_ = true;
    task.runner_ = std::this_thread::get_id();
    task.woken_.store(false);
    lock.unlock();
    ++depth();
    const Rest rest = task.step_();
    --depth();
    lock.lock();
    task.running_ = false;
    task.earliest_ = detail::deadline_after(rest.at_least);
    if (!task.leaving_) {
      schedule(task, task.woken_.load() ? task.earliest_ : detail::deadline_after(rest.at_most));
    }
    step_ended_.notify_all();
    return rest;
  }

  void schedule(Task& task, Instant due) {
    unschedule(task);
    task.place_ = line_.emplace(due, &task);
    line_changed_.notify_one();
  }

  void unschedule(Task& task) noexcept {
    if (task.place_) line_.erase(*std::exchange(task.place_, std::nullopt));
  }

  std::mutex mutex_;
  std::condition_variable line_changed_;
  std::condition_variable step_ended_;
  std::multimap<Instant, Task*> line_;  // Tasks that are not running, by when they are due.
  bool stopping_ = false;
  std::vector<std::thread> threads_;
};

}  // namespace seckill
