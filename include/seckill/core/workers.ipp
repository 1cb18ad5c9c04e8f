#pragma once

#include <cstddef>
#include <cstdint>
#include <cstdio>
#include <cstdlib>
#include <functional>
#include <mutex>
#include <thread>
#include <utility>

#include "seckill/core/detail/status.hpp"
#include "seckill/core/workers.hpp"

namespace seckill {

SECKILL_INLINE Workers::Workers(std::size_t threads) {
  status_ = detail::within_resources("cannot start the workers' threads", [&] {
    threads_.reserve(threads);
    while (threads_.size() < threads) threads_.emplace_back([this] { serve(); });
    return absl::OkStatus();
  });
}

SECKILL_INLINE Workers::~Workers() {
  {
    const std::lock_guard lock(mutex_);
    stopping_ = true;
  }
  line_changed_.notify_all();
  for (std::thread& thread : threads_) thread.join();
}

SECKILL_INLINE absl::Status Workers::status() const {
  if (threads_.empty() || !process_.in_child()) return status_;
  return absl::FailedPreconditionError("seckill: a forked child needs Workers of its own");
}

SECKILL_INLINE void Workers::step() {
  std::unique_lock lock(mutex_);
  const std::uint64_t pass = ++passes_;
  for (auto next = line_.begin(); next != line_.end();) {
    detail::Task& task = *(next++)->second;
    if (task.pass_ >= pass) continue;
    task.pass_ = pass;
    task.run(lock);
    next = line_.begin();
  }
}

SECKILL_INLINE void Workers::serve() {
  std::unique_lock lock(mutex_);
  while (!stopping_) {
    const Instant due = line_.empty() ? Instant::max() : line_.begin()->first;
    if (due == Instant::max()) {
      line_changed_.wait(lock);
    } else if (due > Instant::clock::now()) {
      line_changed_.wait_until(lock, due);
    } else {
      // This step may take long, so another thread must take over waiting for the next task.
      if (line_.size() > 1 && std::next(line_.begin())->first != Instant::max()) {
        line_changed_.notify_one();
      }
      line_.begin()->second->run(lock);
    }
  }
}

namespace detail {

SECKILL_INLINE Task::Task(Workers& workers, std::function<Rest()> step)
    : workers_(workers), step_(std::move(step)) {
  Workers::Line line{{Instant::max(), this}};
  spare_entry_ = line.extract(line.begin());
}

SECKILL_INLINE Task::~Task() { stop(); }

SECKILL_INLINE void Task::stop() {
  std::unique_lock lock(workers_.mutex_);
  if (runner_ == std::this_thread::get_id()) {
    std::fputs("seckill: a sale was destroyed from its own callback\n", stderr);
    std::abort();  // Waiting would hang this thread, and every sale that shares it.
  }
  leaving_ = true;
  workers_.step_ended_.wait(lock, [this] { return !runner_; });
  unschedule();
}

SECKILL_INLINE void Task::start() {
  const std::lock_guard lock(workers_.mutex_);
  schedule(Instant::clock::now());
}

SECKILL_INLINE Rest Task::step() {
  std::unique_lock lock(workers_.mutex_);
  workers_.step_ended_.wait(lock, [this] { return !runner_; });
  return run(lock);
}

SECKILL_INLINE Rest Task::run(std::unique_lock<std::mutex>& lock) {
  unschedule();
  runner_ = std::this_thread::get_id();
  woken_.store(false);
  lock.unlock();
  const Rest rest = [this] {
    const ThreadMark<Task>::Scope stepping(workers_.stepping_);
    return step_();
  }();
  lock.lock();
  runner_.reset();
  earliest_ = deadline_after(rest.at_least);
  if (!leaving_) schedule(woken_.load() ? earliest_ : deadline_after(rest.at_most));
  workers_.step_ended_.notify_all();
  return rest;
}

SECKILL_INLINE void Task::schedule(Instant due) noexcept {
  unschedule();
  spare_entry_.key() = due;
  place_ = workers_.line_.insert(std::move(spare_entry_));
  if (due != Instant::max()) workers_.line_changed_.notify_one();
}

SECKILL_INLINE void Task::unschedule() noexcept {
  if (in_line()) spare_entry_ = workers_.line_.extract(place_);
}

}  // namespace detail

}  // namespace seckill
