#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>

#include "seckill/core/detail/retry_delay.hpp"
#include "seckill/sale/detail/announcer.hpp"
#include "seckill/sale/detail/committer.hpp"
#include "seckill/sale/detail/dispatcher.hpp"
#include "seckill/sale/detail/funnel.hpp"
#include "seckill/sale/detail/reporter.hpp"
#include "seckill/sale/detail/rounds.hpp"
#include "seckill/sale/detail/store_watcher.hpp"
#include "seckill/sale/detail/version1.hpp"

namespace seckill::detail {

// Owns the parts of an open sale, and does its background work in rounds. A round commits one batch
// of orders and commands, applies the change feed to the reservations, checks that this instance
// still owns the sale, notifies the watchers, and calls the commands' callbacks.
//
// If a commit fails, its callers get the error. Queued orders and notices of payments are tried
// again after a delay. A round whose commit fails keeps the claims that it made, since the commit
// may have happened even though its reply was lost.
class Engine {
 public:
  using Deadline = std::chrono::steady_clock::time_point;

  Engine(std::shared_ptr<OrderStore> to_store, std::shared_ptr<StoreWatcher> watcher,
         SaleRecord record, const SaleOptions& options)
      : store(std::move(to_store)),
        reservations(options.reservations),
        sale(std::move(record)),
        clock(options.clock),
        payment_grace(options.payment_grace),
        funnel(*reservations, sale, options),
        reconciler(store, reservations, {.sale = sale.id}, clock),
        ownership(*store, *reservations, sale, clock),
        reporter(options.on_error),
        waiting_list(sale, clock),
        watcher_(std::move(watcher)),
        watchers_(sale),
        source_(options.stock_source, *store, sale, clock),
        committer_(*store, *reservations, reconciler, ownership, source_,
                   waiting_list.waiting_index(), sale, clock, payment_grace),
        dispatcher_(*reservations, sale, options),
        announcer_(*store, *reservations, watchers_, waiting_list),
        rounds_(watcher_->workers(), *reservations, [this] { return round(); }),
        side_task_(watcher_->workers(), [this] { return run_side_jobs(); }),
        source_task_(watcher_->workers(), [this] { return poll_source(); }),
        alarm_{rounds_.task(), sale.id, clock} {}

  Engine(const Engine&) = delete;
  Engine& operator=(const Engine&) = delete;
  ~Engine() { stop(); }

  // Takes ownership of the sale and starts the rounds. The steps that are likely to fail come
  // first, so that a failed start does not disturb the present owner.
  absl::Status start(const SaleOptions& options) {
    const auto stamps = store->sales({.uids = {&sale.uid, 1}});
    SECKILL_TRY(stamps);
    for (const SaleStamp& stamp : *stamps) clock.observe(stamp.now);
    if (!options.take_over) SECKILL_TRY(ownership.check_free(sale));
    SECKILL_TRY(reservations->attach({.sale = sale,
                                      .max_backlog = options.max_backlog,
                                      .max_unpaid = options.max_unpaid.value_or(1000),
                                      .clock = clock,
                                      .on_work = [this] { rounds_.task().wake(); },
                                      .on_error =
                                          [this](const absl::Status& trouble) {
                                            if (reporter.post(trouble)) rounds_.task().wake();
                                          },
                                      .max_unpaid_follows_stock = !options.max_unpaid}));
    attached_ = true;
    SECKILL_TRY(store_inherited_pause(*store, *reservations, sale, clock));
    SECKILL_TRY(reconciler.catch_up());
    SECKILL_TRY(source_.poll());
    // Corrections that give units back are left for the first round, which serves the waiting list
    // too.
    const SourceTracker::Corrections corrections = source_.corrections();
    SECKILL_TRY(ownership.take(options, [&](SaleTransaction& txn) {
      committer_.outages().open(txn, ownership.shared());
      SourceTracker::correct(txn, corrections, false);
      return store_old_hours(txn, options);
    }));
    const auto progress = reconciler.catch_up();
    SECKILL_TRY(progress);
    act_on_row(progress);
    SECKILL_TRY(announcer_.announce(progress->sale, {}));
    watcher_->add(sale.uid, alarm_);
    rounds_.task().start();
    if (source_.active()) source_task_.start();
    return absl::OkStatus();
  }

  // Ends the background work. Commands that are still waiting get Cancelled.
  void stop() {
    if (stopping_.exchange(true)) return;
    funnel.wait_for_limiters();
    if (attached_) ownership.give_up("this instance has shut down");
    watcher_->remove(sale.uid, alarm_);
    source_task_.stop();
    rounds_.task().stop();
    side_task_.stop();
    side_jobs_.close();
    commands_.close();
  }

  // Queues the command for the next round. If `checked` is an error, the command fails with that at
  // once. Never blocks.
  void submit(Command command, absl::Status checked = {}) {
    checked.Update(check_process());
    if (!checked.ok()) {
      command.refuse(std::move(checked));
      return;
    }
    commands_.push(std::make_unique<Command>(std::move(command)));
    rounds_.task().wake();
  }

  // Calls `start` with a callback, waits until that callback is called, and returns its argument.
  template <class Result>
  Result await(const auto& start) {
    return rounds_.await<Result>(start);
  }

  // Submits the command, and waits for its result until the deadline.
  CallResult run(Command command, Deadline deadline) {
    SECKILL_TRY(check_may_wait());
    struct Slot {
      CallResult result;
      std::atomic<bool> filled{false};
    };
    const auto slot = std::make_shared<Slot>();
    command.done = [slot](CallResult result) {
      slot->result = std::move(result);
      slot->filled.store(true);
    };
    submit(std::move(command));
    if (!slot->filled.load())
      rounds_.run_until(deadline, [&](const RoundEnd&) { return slot->filled.load(); });
    return slot->filled.load() ? slot->result : timed_out();
  }

  // Calls `job` on a worker, outside the rounds, so that it may be slow. Only a round may call
  // this.
  void run_aside(Command::Done job) {
    side_jobs_.push(std::make_unique<Command>(Command{.done = std::move(job)}));
    if (stopping_.load()) return;
    std::exchange(side_task_started_, true) ? side_task_.wake() : side_task_.start();
  }

  absl::StatusOr<Watch> watch(OrderRef order, Watch::Callback callback) {
    auto added = watchers_.add(order, std::move(callback));
    rounds_.task().wake();
    return added;
  }

  // Waits until every order, command and expiry that was pending at the call is stored, and the
  // feed is applied.
  absl::Status drain(Deadline deadline) {
    SECKILL_TRY(check_may_wait());
    const std::uint64_t issued = commands_.issued();
    std::optional<Snapshot> goal;
    absl::Status status;
    const bool in_time = rounds_.run_until(deadline, [&](const RoundEnd& end) {
      status = end.status;
      if (!status.ok()) return absl::IsNotFound(status);
      const Snapshot& now = end.snapshot;
      if (!goal || goal->place.generation != now.place.generation) goal = now;
      return now.settled >= goal->accepted && end.answered >= issued && end.swept;
    });
    return in_time ? status : timed_out();
  }

  // Returns whether this instance is known to have nothing left to store. Never blocks.
  [[nodiscard]] bool idle() {
    const std::uint64_t issued = commands_.issued();
    const RoundEnd last = rounds_.last();
    return !ownership.shared() && reservations->last_snapshot().backlog == 0 &&
           last.kept_notices == 0 && last.answered >= issued && (last.status.ok() || issued == 0);
  }

  [[nodiscard]] RoundEnd last_round() const { return rounds_.last(); }

  [[nodiscard]] absl::Status check_process() const {
    return funnel.in_child() ? error(absl::StatusCode::kUnavailable, forked) : absl::OkStatus();
  }

  [[nodiscard]] absl::Status check_may_wait() const {
    SECKILL_TRY(check_process());
    return rounds_.check_may_block();
  }

  const std::shared_ptr<OrderStore> store;
  const std::shared_ptr<Reservations> reservations;
  const SaleRecord sale;  // The sale's row when this instance opened it.
  const SaleClock clock;
  const std::optional<Duration> payment_grace;
  Funnel funnel;
  Reconciler reconciler;
  Ownership ownership;
  Reporter reporter;
  WaitingList waiting_list;

 private:
  // How long to rest between rounds while a consumer or another replica stores the queued orders.
  static constexpr Duration busy_rest = std::chrono::milliseconds(10);

  absl::Status timed_out() const {
    const absl::Status cause = reporter.stats().last_error;
    const std::size_t backlog = reservations->last_snapshot().backlog;
    return error(absl::StatusCode::kDeadlineExceeded, "sale '", sale.id, "' ",
                 backlog > 0 ? concat("still has ", backlog, " queued orders")
                             : "did not catch up with its store in time",
                 cause.ok() ? "" : "; last error: ", std::string(cause.message()));
  }

  // The shop's count is read outside the rounds, so that payments do not wait for a slow source.
  Rest poll_source() {
    if (ownership.given_up()) return {};
    const absl::Status polled = source_.poll();
    if ((!polled.ok() && reporter.post(polled)) || !source_.corrections().empty())
      rounds_.task().wake();
    return {StoreWatcher::interval, StoreWatcher::interval};
  }

  Rest run_side_jobs() {
    for (const auto& job : side_jobs_.take()) job->answer();
    return {};
  }

  bool needs_commit(const Batch& batch) const {
    return alarm_.until.load() <= batch.cutoff || !batch.pending.empty() ||
           committer_.needs_commit() ||
           std::ranges::any_of(batch.commands,
                               [](const auto& command) { return command->rule != nullptr; });
  }

  RoundEnd round() {
    // A cart that grows makes at least two claims: one on the buyer's caps, and one on the units.
    Batch batch{.cutoff = clock.wall(),
                .commands = commands_.take(Claims::most_per_transaction / 2)};
    // If this fails, the round continues, so that payments and expiry do not depend on the queue of
    // orders or on the broker.
    const absl::StatusOr<Duration> pacing_delay = dispatcher_.fill(batch);
    if (alarm_.store_failed.exchange(false)) committer_.outages().store_failed();
    const bool commits = needs_commit(batch);
    absl::StatusOr<Update> written = Update{};
    const Duration start = clock.now();
    if (commits) written = committer_.commit(batch);
    const Duration took = clock.now() - start;
    if (written.ok()) dispatcher_.note_delayed(batch);
    if (written.ok() && written->sale.erased) ownership.give_up("the sale was erased");

    RoundEnd end{.status = written.status()};
    if (!stopping_.load()) end.status.Update(apply_feed(written, end.snapshot));
    const bool sale_is_gone = absl::IsNotFound(end.status);
    end.status.Update(pacing_delay.status());
    if (commits) end.status.Update(committer_.sweep_status());
    Commands again = committer_.split_finished(batch, written.status());
    end.kept_notices = committer_.kept_notices();
    if (!sale_is_gone) {
      reporter.note_round(end.status, written, took,
                          dispatcher_.delayed() + committer_.changes_to_retry());
    }
    // Call the callbacks only after the feed is applied, so that callers see their own changes.
    for (Command* command : batch.finished) command->answer();
    end.answered = commands_.put_back(std::move(again));

    const Duration delay = retry_.after(end.status.ok());
    end.rest = {delay, delay};
    if (sale_is_gone && ownership.given_up() && ownership.clean_up().ok()) {
      watcher_->remove(sale.uid, alarm_);
      end.rest = {};  // The sale is gone, so run another round only if somebody makes a call.
    }
    if (!end.status.ok()) return end;
    end.swept = commits ? !committer_.left_work() : alarm_.until.load() > batch.cutoff;
    end.rest = {std::min(*pacing_delay, StoreWatcher::interval), longest_rest(end, batch)};
    end.rest.at_most = std::max(end.rest.at_most, end.rest.at_least);
    return end;
  }

  // Brings the reservations, the watchers and our copy of the waiting list up to date.
  absl::Status apply_feed(const absl::StatusOr<Update>& written, Snapshot& snapshot) {
    const auto progress = written.ok() ? reconciler.catch_up(*written) : reconciler.catch_up();
    act_on_row(progress);
    SECKILL_TRY(progress);
    snapshot = progress->reservations;
    absl::Status status = written.ok() ? committer_.release_claims() : absl::OkStatus();
    const auto more = announcer_.announce(
        progress->sale, written.ok() ? written->changes : std::span<const Change>());
    if (more.value_or(false)) rounds_.task().wake();
    status.Update(more.status());
    return status;
  }

  Duration longest_rest(const RoundEnd& end, const Batch& batch) {
    if (!end.swept || end.answered < commands_.issued()) return Duration::zero();
    const std::size_t backlog = end.snapshot.backlog;
    if (backlog > dispatcher_.delayed())
      return batch.pending.size() == batch.delayed.size() ? busy_rest : Duration::zero();
    const bool settled = backlog == 0 && committer_.settled() && end.snapshot.place.ready() &&
                         watchers_.newcomers() == 0;
    return settled ? Duration::max() : StoreWatcher::interval;
  }

  // Acts on the sale's row as it is now: checks ownership, updates the stats, and sets the alarm.
  void act_on_row(const absl::StatusOr<Reconciler::Progress>& progress) {
    reporter.stopped(ownership.check(progress));
    if (!progress.ok()) return;
    const SaleRecord& row = progress->sale;
    reporter.observe(row);
    waiting_list.observe(row);
    alarm_.stamp.store(row.stamp);
    const bool asked = ownership.sells(row) && has_open_requests(row, clock.wall());
    const WallTime sweep_at = ownership.has_left(row) ? WallTime::max() : Sweeper::due_at(row);
    const bool urgent = asked || has_unstored_pause(progress->reservations, row);
    alarm_.until.store(urgent ? WallTime::min() : std::min(sweep_at, rules::list_due_at(row)));
    alarm_.test_writes_from.store(sweep_at == WallTime::max()
                                      ? sweep_at
                                      : sweep_at - rules::grace(row.settings, payment_grace));
  }

  const std::shared_ptr<StoreWatcher> watcher_;
  bool attached_ = false;
  std::atomic<bool> stopping_{false};
  CommandQueue commands_;
  CommandQueue side_jobs_;
  Watchers watchers_;

  SourceTracker source_;

  // Only rounds touch these, one at a time.
  Committer committer_;
  Dispatcher dispatcher_;
  Announcer announcer_;
  RetryDelay retry_;
  bool side_task_started_ = false;

  Rounds rounds_;
  Task side_task_;
  Task source_task_;
  Alarm alarm_;
};

}  // namespace seckill::detail
