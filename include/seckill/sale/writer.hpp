#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <thread>
#include <utility>

#include "seckill/core/status.hpp"
#include "seckill/limit/token_bucket.hpp"
#include "seckill/reconcile/reconciler.hpp"
#include "seckill/sale/opening.hpp"
#include "seckill/sale/sale_options.hpp"
#include "seckill/sale/stats.hpp"
#include "seckill/sale/workers.hpp"
#include "seckill/store/place_orders.hpp"

namespace seckill::detail {

// A sale's background work, in rounds: store one batch of pending orders, apply the feed, and check
// that the sale is still ours. A round that fails is simply run again after a back-off. It never
// releases stock, since a commit may have happened even though its reply was lost.
class Writer {
 public:
  Writer(std::shared_ptr<OrderStore> store, std::shared_ptr<Reservations> reservations,
         const SaleOptions& options)
      : store_(std::move(store)),
        reservations_(std::move(reservations)),
        reconciler_(store_, reservations_, {.sale = options.id}, options.clock),
        clock_(options.clock),
        on_error_(options.on_error),
        workers_(options.workers ? options.workers : std::make_shared<Workers>()),
        task_(*workers_, [this] { return step(); }) {
    if (const auto rate = options.max_write_rate) {
      batch_ = std::clamp<std::int64_t>(*rate / 10, 1, batch_);
      pace_.emplace(
          TokenBucketOptions{.tokens = *rate, .per = std::chrono::seconds(1), .burst = batch_},
          clock_);
    }
  }

  // Takes the sale over and starts the rounds. Whatever is likely to fail comes before the present
  // owner is disturbed.
  absl::Status start(SaleRecord sale) {
    sale_ = std::move(sale);
    SECKILL_TRY(reconciler_.catch_up());
    SECKILL_TRY(own());
    const auto progress = reconciler_.catch_up();
    SECKILL_TRY(progress);
    deposed_ = check_owner(progress);
    if (on_error_ && !deposed_.ok()) on_error_(deposed_);
    task_.start();
    return absl::OkStatus();
  }

  // Stops selling. After this, a new owner is no news.
  void close(std::string_view reason) {
    closed_.store(true);
    reservations_->close(reason);
  }

  [[nodiscard]] bool owns(const SaleRecord& sale) const { return sale.epoch == epoch_.load(); }

  void wake() { task_.wake(); }

  // Waits until the orders accepted before the call are stored and the feed is applied.
  absl::Status drain(Duration timeout) {
    if (Workers::inside_step()) return would_deadlock();
    const auto deadline = deadline_after(timeout);
    std::unique_lock lock(mutex_);
    std::uint64_t seen = begun_;
    std::optional<Snapshot> goal;
    task_.wake();
    while (await_round(lock, seen, deadline)) {
      seen = ended_;
      if (status_.ok()) {
        if (!goal || goal->epoch != snapshot_.epoch) goal = snapshot_;
        if (snapshot_.settled >= goal->accepted) return absl::OkStatus();
      }
      if (std::chrono::steady_clock::now() >= deadline) break;
    }
    const absl::Status cause = status_;
    lock.unlock();
    const std::size_t backlog = reservations_->last_snapshot().backlog;
    return error(absl::StatusCode::kDeadlineExceeded, "sale '", sale_.id, "' ",
                 backlog > 0 ? concat("still has ", backlog, " queued orders")
                             : "could not read the store's feed in time",
                 cause.ok() ? "" : "; last error: ", std::string(cause.message()));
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

  static constexpr Duration idle_rest = Milliseconds(250);  // Bounds how stale an owner can be.
  static constexpr Duration busy_rest = Milliseconds(10);   // While another instance has a backlog.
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
    const absl::StatusOr<Update> written = write(rest);
    const bool wrote = written.ok() && !written->changes.empty();
    const auto progress = wrote ? reconciler_.catch_up(*written) : reconciler_.catch_up();
    const absl::Status status = written.ok() ? progress.status() : written.status();
    const absl::Status deposed = check_owner(progress);

    if (!status.ok()) {
      back_off_ = std::clamp(back_off_ * 2, first_back_off, last_back_off);
      rest = {back_off_, back_off_};
    } else {
      back_off_ = Duration::zero();
      if (progress->reservations.backlog > 0) rest.at_most = std::min(rest.at_most, busy_rest);
      rest.at_most = std::max(rest.at_most, rest.at_least);
    }
    if (on_error_ && !deposed.ok()) on_error_(deposed);
    if (on_error_ && !status.ok()) on_error_(status);

    const std::lock_guard lock(mutex_);
    ++ended_;
    writes_ += wrote ? 1 : 0;
    errors_ += status.ok() ? 0 : 1;
    status_ = status;
    if (!deposed.ok()) deposed_ = deposed;
    if (status.ok()) snapshot_ = progress->reservations;
    round_ended_.notify_all();
    return rest;
  }

  absl::StatusOr<Update> write(Rest& rest) {
    const auto pending = reservations_->pending(static_cast<std::size_t>(batch_));
    SECKILL_TRY(pending);
    if (pending->empty()) return Update{};
    if (pace_) {
      if (const Decision turn = pace_->try_acquire(std::ssize(*pending)); !turn) {
        rest.at_least = std::min(turn.retry_after(), idle_rest);
        return Update{};
      }
    }
    rest.at_most = Duration::zero();
    return place_orders(*store_, sale_, *pending, clock_);
  }

  absl::Status own() {
    const auto owned = take_ownership(*store_, sale_, reservations_->shared());
    if (owned.ok()) epoch_.store(owned->epoch);
    return owned.status();
  }

  // Why this instance must not sell; empty if it may.
  std::string_view objection(const absl::StatusOr<Reconciler::Progress>& progress) const {
    if (absl::IsNotFound(progress.status())) return "the store no longer has this sale";
    if (!progress.ok()) return {};
    const std::uint64_t epoch = progress->sale.epoch;
    if (epoch > epoch_.load() && (epoch % 2 == 1 || !reservations_->shared())) {
      return "another instance has opened this sale; replicas must share it through Redis";
    }
    // Each buyer would be queued, fail, and free the same unit for the next.
    if (progress->surplus() > 0) return "the sale's row has less stock than its orders leave";
    return {};
  }

  // Stops selling if it must, and says so the first time.
  absl::Status check_owner(const absl::StatusOr<Reconciler::Progress>& progress) {
    if (closed_.load()) return absl::OkStatus();
    const std::string_view reason = objection(progress);
    if (reason.empty()) {
      // The store went back to before we opened. If this fails, the next round tries again.
      if (progress.ok() && progress->sale.epoch < epoch_.load() && !reservations_->shared()) {
        own().IgnoreError();
      }
      return absl::OkStatus();
    }
    close(reason);
    return error(absl::StatusCode::kAborted, "sale '", sale_.id, "' has stopped selling: ", reason);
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
  const Clock clock_;
  const std::function<void(const absl::Status&)> on_error_;
  SaleRecord sale_;  // As it was when we opened it.
  std::atomic<std::uint64_t> epoch_{0};
  std::atomic<bool> closed_{false};

  // Only rounds touch these, one at a time.
  std::int64_t batch_ = 4096;
  std::optional<TokenBucket> pace_;
  Duration back_off_{};

  mutable std::mutex mutex_;  // Guards what the latest round left.
  std::condition_variable round_ended_;
  std::uint64_t begun_ = 0;
  std::uint64_t ended_ = 0;
  std::uint64_t writes_ = 0;
  std::uint64_t errors_ = 0;
  absl::Status status_;
  absl::Status deposed_;
  Snapshot snapshot_;

  const std::shared_ptr<Workers> workers_;
  Workers::Task task_;  // Last, so that it stops before anything it uses goes.
};

}  // namespace seckill::detail
