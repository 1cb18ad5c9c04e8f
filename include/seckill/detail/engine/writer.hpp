#pragma once

#include <algorithm>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "seckill/broker/relay.hpp"
#include "seckill/detail/base/status.hpp"
#include "seckill/detail/base/waiting.hpp"
#include "seckill/detail/engine/batch.hpp"
#include "seckill/detail/engine/command.hpp"
#include "seckill/detail/engine/ownership.hpp"
#include "seckill/limit/token_bucket.hpp"
#include "seckill/reconcile/reconciler.hpp"
#include "seckill/sale/sale_options.hpp"
#include "seckill/sale/stats.hpp"
#include "seckill/sale/workers.hpp"

namespace seckill::detail {

// A sale's background work, in rounds: commit one Batch, apply the feed, answer the batch's
// commands, and check that the sale is still ours. A round that fails is simply run again after a
// back-off. It never releases stock, since a commit may have happened even though its reply was
// lost.
class Writer {
 public:
  Writer(std::shared_ptr<OrderStore> store, std::shared_ptr<Reservations> reservations,
         const SaleOptions& options)
      : store_(std::move(store)),
        reservations_(std::move(reservations)),
        reconciler_(store_, reservations_, {.sale = options.id}, options.clock),
        ownership_(*store_, *reservations_, options.id),
        clock_(options.clock),
        on_error_(options.on_error),
        workers_(options.workers ? options.workers : std::make_shared<Workers>()),
        task_(*workers_, [this] { return step(); }) {
    if (options.broker) relay_.emplace(options.broker, options.resend_after, clock_);
    if (const auto rate = options.max_write_rate) {
      const auto burst = std::clamp<std::int64_t>(*rate / 10, 1, batch_size);
      pending_limit_ = static_cast<std::size_t>(burst);
      pace_.emplace(
          TokenBucketOptions{.tokens = *rate, .per = std::chrono::seconds(1), .burst = burst},
          clock_);
    }
  }

  Writer(const Writer&) = delete;
  Writer& operator=(const Writer&) = delete;

  ~Writer() {
    task_.stop();
    commands_.close();
    Batch{.commands = commands_.take(2 * CommandQueue::capacity)}.answer(CommandQueue::destroyed(),
                                                                         *reservations_);
  }

  // Takes the sale over and starts the rounds. Whatever is likely to fail comes before the present
  // owner is disturbed.
  absl::Status start(SaleRecord sale) {
    sale_ = std::move(sale);
    SECKILL_TRY(reconciler_.catch_up());
    SECKILL_TRY(ownership_.take());
    const auto progress = reconciler_.catch_up();
    SECKILL_TRY(progress);
    deposed_ = ownership_.check(progress);
    report(deposed_);
    task_.start();
    return absl::OkStatus();
  }

  Ownership& ownership() noexcept { return ownership_; }

  void wake() { task_.wake(); }

  void submit(std::unique_ptr<Command> command) {
    const absl::Status queued = commands_.push(command);
    if (queued.ok()) {
      task_.wake();
      return;
    }
    command->fail(queued);
    command->answer();
  }

  // Calls `start` with a callback, and waits for what that is given.
  template <class Result>
  Result await(const auto& start) {
    if (Workers::inside_step() || on_io_thread) return would_deadlock();
    std::optional<Result> answer;
    start([&](Result result) {
      const std::lock_guard lock(mutex_);
      answer = std::move(result);
    });
    std::unique_lock lock(mutex_);
    while (!answer) {
      if (workers_->threads() > 0) {
        round_ended_.wait(lock);
      } else {
        lock.unlock();
        task_.step();
        lock.lock();
      }
    }
    return *std::move(answer);
  }

  // Waits until all that was accepted or due before the call is stored, and the feed is applied.
  absl::Status drain(Duration timeout) {
    if (Workers::inside_step() || on_io_thread) return would_deadlock();
    const auto deadline = deadline_after(timeout);
    const std::uint64_t issued = commands_.issued();
    std::unique_lock lock(mutex_);
    std::uint64_t seen = begun_;
    std::optional<Snapshot> goal;
    task_.wake();
    while (await_round(lock, seen, deadline)) {
      seen = ended_;
      if (status_.ok()) {
        if (!goal || goal->epoch != snapshot_.epoch) goal = snapshot_;
        if (snapshot_.settled >= goal->accepted && answered_ >= issued && swept_) {
          return absl::OkStatus();
        }
      }
      if (std::chrono::steady_clock::now() >= deadline) break;
    }
    const absl::Status cause = status_;
    lock.unlock();
    const std::size_t backlog = reservations_->last_snapshot().backlog;
    return error(absl::StatusCode::kDeadlineExceeded, "sale '", sale_.id, "' ",
                 backlog > 0 ? concat("still has ", backlog, " queued orders")
                             : "did not catch up with its store in time",
                 cause.ok() ? "" : "; last error: ", std::string(cause.message()));
  }

  // Whether every command so far has had its answer.
  bool idle() {
    const std::uint64_t issued = commands_.issued();
    const std::lock_guard lock(mutex_);
    return answered_ >= issued;
  }

  absl::StatusOr<Audit> audit() const {
    std::unique_lock lock(mutex_);
    const absl::Status last_write = status_;
    lock.unlock();
    return reconciler_.audit(last_write);
  }

  void describe(Stats& stats) const {
    const std::lock_guard lock(mutex_);
    stats.store_writes = writes_;
    stats.store_errors = errors_;
    stats.last_error = status_.ok() ? deposed_ : status_;
  }

 private:
  using Rest = Workers::Rest;
  using Milliseconds = std::chrono::milliseconds;

  static constexpr std::size_t batch_size = 4096;
  // Bounds how stale an owner can be, and how late a sweep.
  static constexpr Duration idle_rest = Milliseconds(250);
  static constexpr Duration busy_rest = Milliseconds(10);  // While others are storing our backlog.
  static constexpr Duration first_back_off = Milliseconds(10);
  static constexpr Duration last_back_off = Milliseconds(750);

  static absl::Status would_deadlock() {
    return error(absl::StatusCode::kFailedPrecondition,
                 "a blocking call from a sale's own callback would wait for itself");
  }

  Rest step() {
    {
      const std::lock_guard lock(mutex_);
      ++begun_;
    }
    Rest rest{.at_most = idle_rest};
    Batch batch{.commands = commands_.take(batch_size)};
    // Payments and expiry go on while the outbox cannot be read.
    absl::Status status = take_pending(batch, rest);
    status.Update(take_due(batch));
    const auto written = batch.commit(*store_, *reservations_, sale_, clock_);
    const bool wrote = written.ok() && !written->changes.empty();
    const auto progress = wrote ? reconciler_.catch_up(*written) : reconciler_.catch_up();
    status.Update(written.status());
    status.Update(progress.status());
    const absl::Status deposed = ownership_.check(progress);
    const std::uint64_t answered =
        commands_.put_back(batch.answer(written.status(), *reservations_));
    const bool swept = batch.due.size() < batch_size;

    if (status.ok()) {
      back_off_ = Duration::zero();
      if (progress->reservations.backlog > 0) rest.at_most = std::min(rest.at_most, busy_rest);
      if (!swept || answered < commands_.issued()) rest.at_most = Duration::zero();
      rest.at_most = std::max(rest.at_most, rest.at_least);
    } else {
      back_off_ = std::clamp(back_off_ * 2, first_back_off, last_back_off);
      rest = {back_off_, back_off_};
    }
    report(deposed);
    if (!absl::IsNotFound(status)) report(status);  // Reported once, as the reason for stopping.
    if (written.ok()) {
      for (const Veto& veto : written->vetoes) report(veto.reason);
    }

    const std::lock_guard lock(mutex_);
    ++ended_;
    writes_ += wrote ? 1 : 0;
    errors_ += status.ok() ? 0 : 1;
    answered_ = answered;
    swept_ = swept;
    status_ = status;
    if (!deposed.ok()) deposed_ = deposed;
    if (status.ok()) snapshot_ = progress->reservations;
    round_ended_.notify_all();
    return rest;
  }

  absl::Status take_pending(Batch& batch, Rest& rest) {
    auto pending = reservations_->pending(pending_limit_);
    if (relay_ && pending.ok()) return relay_->send(sale_, *std::move(pending));
    if (!pending.ok() || pending->empty()) return pending.status();
    if (pace_) {
      if (const Decision turn = pace_->try_acquire(std::ssize(*pending)); !turn) {
        rest.at_least = std::min(turn.retry_after(), idle_rest);
        return absl::OkStatus();
      }
    }
    rest.at_most = Duration::zero();
    batch.pending = *std::move(pending);
    return absl::OkStatus();
  }

  absl::Status take_due(Batch& batch) {
    if (sale_.terms.pay_within == Duration::zero()) return absl::OkStatus();
    auto due = store_->due(sale_.id, clock_.wall(), batch_size);
    SECKILL_TRY(due);
    batch.due = *std::move(due);
    return absl::OkStatus();
  }

  void report(const absl::Status& status) const {
    if (on_error_ && !status.ok() && !ownership_.erased()) on_error_(status);
  }

  // Waits for the end of a round later than `seen`. Without threads, runs it here.
  bool await_round(std::unique_lock<std::mutex>& lock, std::uint64_t seen,
                   std::chrono::steady_clock::time_point deadline) {
    if (workers_->threads() > 0) {
      return round_ended_.wait_until(lock, deadline, [&] { return ended_ > seen; });
    }
    lock.unlock();
    const Rest rest = task_.step();
    std::this_thread::sleep_until(std::min(deadline, deadline_after(rest.at_least)));
    lock.lock();
    return true;
  }

  const std::shared_ptr<OrderStore> store_;
  const std::shared_ptr<Reservations> reservations_;
  Reconciler reconciler_;
  Ownership ownership_;
  const Clock clock_;
  const std::function<void(const absl::Status&)> on_error_;
  SaleRecord sale_;  // As it was when we opened it.
  CommandQueue commands_;

  // Only rounds touch these, one at a time.
  std::size_t pending_limit_ = batch_size;
  std::optional<TokenBucket> pace_;
  std::optional<Relay> relay_;
  Duration back_off_{};

  mutable std::mutex mutex_;  // Guards what the latest round left.
  std::condition_variable round_ended_;
  std::uint64_t begun_ = 0;
  std::uint64_t ended_ = 0;
  std::uint64_t writes_ = 0;
  std::uint64_t errors_ = 0;
  std::uint64_t answered_ = 0;  // Every command up to this ticket.
  bool swept_ = false;
  absl::Status status_;
  absl::Status deposed_;
  Snapshot snapshot_;

  const std::shared_ptr<Workers> workers_;
  Workers::Task task_;
};

}  // namespace seckill::detail
