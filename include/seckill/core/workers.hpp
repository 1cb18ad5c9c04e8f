#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <thread>
#include <vector>

#include <absl/status/status.h>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/compilation.hpp"
#include "seckill/core/detail/fork.hpp"
#include "seckill/core/detail/waiting.hpp"

namespace seckill {

namespace detail {

// What a task's step returns: how long to wait before the next step, in real time.
struct Rest {
  Duration at_least{};                 // The task waits this long even if wake() is called.
  Duration at_most = Duration::max();  // The task runs after this long even without wake().
};

class Task;

}  // namespace detail

// Threads that run the background work of any number of sales and gates.
//
// Each sale or gate is a task, which works in steps of about one transaction. After each step, a
// task with more to do goes to the back of the queue, so a flooded sale cannot starve the others.
// Two steps of one task never run at the same time.
//
// With no threads, nothing runs until step(), or a blocking call such as Sale::drain, runs the work
// on the caller's thread. That makes tests deterministic.
class Workers {
 public:
  // Starts the threads. If that fails, status() returns the reason.
  explicit Workers(std::size_t threads = 1);

  Workers(const Workers&) = delete;
  Workers& operator=(const Workers&) = delete;

  // Stops the threads, and waits for them.
  ~Workers();

  // Returns ResourceExhausted if the system could not start the threads, and FailedPrecondition in
  // a forked child, which does not inherit them. Opening a sale or a gate returns the same error.
  [[nodiscard]] absl::Status status() const;

  // Returns the number of threads.
  [[nodiscard]] std::size_t threads() const noexcept { return threads_.size(); }

  // Runs one step of each task on this thread, whether or not it is due, and returns when they
  // have ended. It skips a task that another thread is running.
  void step();

 private:
  friend class detail::Task;
  using Instant = std::chrono::steady_clock::time_point;
  using Line = std::multimap<Instant, detail::Task*>;

  // The loop of each thread, which runs the task that is due first.
  void serve();

  const detail::ProcessMark process_;
  const detail::ThreadMark<detail::Task> stepping_;
  std::mutex mutex_;
  std::condition_variable line_changed_;
  std::condition_variable step_ended_;
  Line line_;                 // The tasks that are not running, ordered by when they are due.
  std::uint64_t passes_ = 0;  // How often step() has been called.
  bool stopping_ = false;
  absl::Status status_;
  std::vector<std::thread> threads_;
};

namespace detail {

// Runs `step` again and again, from start() until stop() or its destruction. The workers must
// outlive it.
class Task {
 public:
  Task(Workers& workers, std::function<Rest()> step);
  Task(const Task&) = delete;
  Task& operator=(const Task&) = delete;

  ~Task();

  // Waits for a step that is in progress, and prevents any further step.
  void stop();

  // Schedules the first step.
  void start();

  // Asks for a step soon. That step sees what the caller has published under any lock that the
  // step also takes. Only the first call between two steps costs more than a load.
  void wake() noexcept {
    if (woken_.load() || woken_.exchange(true)) return;
    const std::lock_guard lock(workers_.mutex_);
    if (!in_line()) return;
    const Instant soonest = std::max(Instant::clock::now(), earliest_);
    if (soonest < place_->first) schedule(soonest);
  }

  // Waits for a step that is in progress, then runs one on this thread and returns its result.
  Rest step();

  // Returns whether this thread is inside the step of any task, where waiting for another step
  // could deadlock.
  [[nodiscard]] bool inside_step() const noexcept { return workers_.stepping_.on_this_thread(); }

 private:
  friend class seckill::Workers;
  using Instant = Workers::Instant;

  // Runs one step with `lock` released, and then schedules the next.
  Rest run(std::unique_lock<std::mutex>& lock);

  // These three need the workers' mutex.
  bool in_line() const noexcept { return spare_entry_.empty(); }
  void schedule(Instant due) noexcept;
  void unschedule() noexcept;

  Workers& workers_;
  std::function<Rest()> step_;
  std::atomic<bool> woken_{false};
  // The workers' mutex guards the remaining members.
  Workers::Line::iterator place_;  // The task's entry, while the task is in the workers' line.
  // The same entry at other times. It is allocated once, so scheduling works when memory is short.
  Workers::Line::node_type spare_entry_;
  Instant earliest_;                       // The next step may not start before this time.
  std::optional<std::thread::id> runner_;  // The thread that is running a step, if any.
  std::uint64_t pass_ = 0;                 // The last call of Workers::step() that ran this task.
  bool leaving_ = false;
};

}  // namespace detail
}  // namespace seckill

#ifndef SECKILL_SEPARATE_COMPILATION
#include "seckill/core/workers.ipp"
#endif
