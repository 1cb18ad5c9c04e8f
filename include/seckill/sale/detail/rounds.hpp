#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <mutex>
#include <string_view>
#include <thread>
#include <utility>

#include "seckill/core/detail/waiting.hpp"
#include "seckill/core/workers.hpp"
#include "seckill/reserve/reservations.hpp"

namespace seckill::detail {

inline constexpr std::string_view waits_for_itself =
    "a blocking call from a sale's own callback would wait for itself";

// The result of one round of the engine, for the callers that wait for it.
struct RoundEnd {
  absl::Status status{};
  Snapshot snapshot{};         // The reservations after the round, if it succeeded.
  std::uint64_t answered = 0;  // Every command up to this ticket has been answered.
  // Whether every hold that was due at the start of the round has been dealt with.
  bool swept = false;
  std::size_t kept_notices = 0;
  Rest rest{};
};

// Runs the engine's rounds (see engine.hpp) on the sale's workers, and lets callers wait for them.
// If the workers have no threads, a caller that waits runs the rounds itself.
//
// Threads: any thread may call any method.
class Rounds {
 public:
  Rounds(Workers& workers, const Reservations& reservations, std::function<RoundEnd()> round)
      : reservations_(reservations),
        threaded_(workers.threads() > 0),
        round_(std::move(round)),
        task_(workers, [this] { return step(); }) {}

  [[nodiscard]] Task& task() noexcept { return task_; }

  [[nodiscard]] RoundEnd last() const {
    const std::lock_guard lock(mutex_);
    return last_;
  }

  absl::Status check_may_block() const {
    if (!task_.inside_step() && !reservations_.in_callback()) return absl::OkStatus();
    return error(absl::StatusCode::kFailedPrecondition, waits_for_itself);
  }

  // Calls `start` with a callback, waits until that callback is called, and returns its argument.
  template <class Result>
  Result await(const auto& start) {
    SECKILL_TRY(check_may_block());
    return wait_for<Result>(start, [this] {
      if (!threaded_) task_.step();
      return !threaded_;
    });
  }

  // Waits for one round after another, until `done` returns true for a round's result. Returns
  // false if the deadline comes first.
  bool run_until(std::chrono::steady_clock::time_point deadline, const auto& done) {
    std::unique_lock lock(mutex_);
    std::uint64_t seen = begun_;
    task_.wake();
    while (await_round(lock, seen, deadline)) {
      seen = ended_;
      if (done(last_)) return true;
      if (std::chrono::steady_clock::now() >= deadline) break;
    }
    return false;
  }

 private:
  Rest step() {
    std::unique_lock lock(mutex_);
    ++begun_;
    lock.unlock();
    RoundEnd end = round_();
    lock.lock();
    ++ended_;
    last_ = std::move(end);
    round_ended_.notify_all();
    return last_.rest;
  }

  // Waits for the end of a round later than `seen`, and returns false if the deadline comes first.
  // It need not wake the task, since a round that leaves work undone schedules the next.
  bool await_round(std::unique_lock<std::mutex>& lock, std::uint64_t seen,
                   std::chrono::steady_clock::time_point deadline) {
    if (threaded_) {
      return round_ended_.wait_until(lock, deadline, [&] { return ended_ > seen; });
    }
    lock.unlock();
    const Rest rest = task_.step();
    std::this_thread::sleep_until(std::min(deadline, deadline_after(rest.at_least)));
    lock.lock();
    return true;
  }

  const Reservations& reservations_;
  const bool threaded_;
  const std::function<RoundEnd()> round_;
  mutable std::mutex mutex_;
  std::condition_variable round_ended_;
  std::uint64_t begun_ = 0;
  std::uint64_t ended_ = 0;
  RoundEnd last_;
  Task task_;
};

}  // namespace seckill::detail
