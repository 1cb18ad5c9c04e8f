#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "seckill/core/detail/catching.hpp"
#include "seckill/core/detail/fork.hpp"
#include "seckill/core/detail/retry_delay.hpp"
#include "seckill/core/detail/status.hpp"
#include "seckill/core/detail/striped_counts.hpp"
#include "seckill/core/detail/waiting.hpp"
#include "seckill/core/workers.hpp"
#include "seckill/gate/detail/backlog.hpp"
#include "seckill/gate/detail/known_orders.hpp"
#include "seckill/gate/gate_options.hpp"
#include "seckill/gate/gate_stats.hpp"
#include "seckill/limit/detail/limiter_pair.hpp"
#include "seckill/reconcile/stock_reconciler.hpp"

namespace seckill::detail::gate {

// The implementation of StockGate, whose header describes the public methods. Three kinds of thread
// work here: buyers fill the backlog, the writer empties it into the backend, and the watchdog
// answers winners when the writer hangs.
class Gate {
 public:
  Gate(std::shared_ptr<StockBackend> backend, StockGateOptions options,
       std::shared_ptr<Workers> timer)
      : stock_(backend, options.item),
        backlog_(options.max_backlog, options.batch_time),
        options_(std::move(options)),
        backend_(std::move(backend)),
        timer_(std::move(timer)),
        limiters_(options_.buyer_limiter, options_.limiter),
        known_(options_.max_backlog, options_.max_winners, options_.clock),
        writer_(*options_.workers, [this] { return write(); }),
        watchdog_(*timer_, [this] { return watch(); }) {}

  absl::Status start() {
    SECKILL_TRY(reconcile());
    writer_.start();
    watchdog_.start();
    return absl::OkStatus();
  }

  ~Gate() {
    if (!shutdown(options_.timeout).ok()) give_up();
    limiter_callbacks_.wait_for_none();
  }

  bool in_child() const noexcept { return process_.in_child(); }
  std::int64_t available() const noexcept { return stock_.available(); }

  std::string_view defect(const Purchase& purchase) const noexcept {
    if (in_child()) return "this process is a fork of the one that opened the gate";
    if (!purchase.lines.empty()) return "a gate sells one item, so a purchase has no lines";
    if (purchase.quantity > options_.max_quantity) return "quantity is above max_quantity";
    return seckill::defect(purchase);
  }

  // Returns the answer if memory alone decides it, or nullopt if the purchase might win.
  std::optional<Bought> answer_from_memory(const Purchase& purchase) {
    if (!defect(purchase).empty()) return counted(Bought::invalid);
    // The counter is read first. If this buyer's own earlier click took the last unit, the look-up
    // then finds that click, and the buyer is not told `sold_out`.
    const bool in_stock = stock_.available() >= purchase.quantity;
    const Known known = known_.find({purchase.buyer, purchase.key});
    if (known == Known::stored) return counted(Bought::duplicate);
    if (known == Known::in_flight) return counted(Bought::in_doubt);
    if (backend_down_.load()) return counted(try_later(known));
    if (!in_stock && known == Known::nothing) return counted(Bought::sold_out);
    if (backlog_.full() || limiter_calls_.load() >= max_limiter_calls)
      return counted(try_later(known));
    return std::nullopt;
  }

  void submit(const Purchase& purchase, Done done) {
    Winner winner(purchase, std::move(done));
    if (!limiters_.remote()) {
      admit(std::move(winner), limiters_.try_acquire(purchase.buyer));
      return;
    }
    limiter_callbacks_.enter();
    ++limiter_calls_;
    limiters_.try_acquire(purchase.buyer,
                          [this, asked = std::move(winner)](const Decision& decision) mutable {
                            --limiter_calls_;
                            admit(std::move(asked), decision);
                            limiter_callbacks_.leave();
                          });
  }

  Bought submit_and_wait(const Purchase& purchase) {
    if (writer_.inside_step()) return counted(Bought::invalid);
    const Decision limit = limiters_.try_acquire(purchase.buyer);
    return wait_for<Bought>([&](auto done) { admit(Winner(purchase, done), limit); },
                            [this] { return step_by_hand(); });
  }

  absl::StatusOr<Drift> reconcile() {
    const std::lock_guard calling(backend_mutex_);
    auto drift = stock_.reconcile();
    SECKILL_TRY(drift);
    reconcile_at_ = saturating_add(options_.clock.now(), options_.reconcile_every);
    const std::lock_guard lock(stats_mutex_);
    stats_.drift = *drift;
    stats_.last_error = absl::OkStatus();
    backend_down_ = false;
    return drift;
  }

  StockGateStats stats() const {
    const std::lock_guard lock(stats_mutex_);
    StockGateStats stats = stats_;
    stats.answers = counts_.totals();
    stats.available = stock_.available();
    stats.backlog = backlog_.size();
    return stats;
  }

  absl::Status shutdown(Duration timeout) {
    backlog_.close();
    if (writer_.inside_step()) {
      return error(absl::StatusCode::kFailedPrecondition, "a callback cannot wait for a shutdown");
    }
    step_by_hand();
    if (backlog_.wait_for_last_round(timeout)) return absl::OkStatus();
    give_up();
    return error(absl::StatusCode::kDeadlineExceeded, "the backend has not answered every winner");
  }

 private:
  // The most purchases that may wait for a limiter on a server, which answers that many in a few
  // milliseconds. Without a bound, a flood would queue there instead.
  static constexpr std::size_t max_limiter_calls = 512;

  // The methods from here to write() run on buyers' threads.

  void admit(Winner winner, const Decision& limit) {
    if (const std::optional<Bought> refusal = enqueue(winner, limit)) answer(winner.done, *refusal);
  }

  // Claims the order, takes its units and moves it to the backlog, or returns why it cannot.
  std::optional<Bought> enqueue(Winner& winner, const Decision& limit) {
    if (!limit) return limit.verdict() == Verdict::unavailable ? Bought::busy : Bought::throttled;
    const std::optional<Known> known = known_.claim(winner.name());
    if (!known) return Bought::busy;
    if (*known == Known::in_flight) return Bought::in_doubt;
    if (*known == Known::stored) return undo(winner, Bought::duplicate);
    winner.known = *known;
    if (stock_.try_take(winner.quantity)) winner.taken = winner.quantity;
    // A doubtful order goes on without units, since it may be the one that bought the last.
    if (winner.taken == 0 && *known == Known::nothing) return undo(winner, Bought::sold_out);
    if (!backlog_.try_push(winner)) return undo(winner, try_later(*known));
    writer_.wake();
    return std::nullopt;
  }

  // Gives up the claim and the units of a purchase that has not reached the backend. Returns `why`.
  Bought undo(const Winner& winner, Bought why) {
    stock_.put_back(winner.taken);
    known_.release(winner.name());
    return why;
  }

  // Returns the answer for a purchase that cannot be sent now. An earlier attempt may still be in
  // doubt.
  static Bought try_later(Known known) noexcept {
    return known == Known::doubtful ? Bought::in_doubt : Bought::busy;
  }

  // Counts the result and passes it to `done`, unless the buyer has been answered already.
  void answer(Done& done, Bought result) {
    if (!done) return;
    const absl::Status called = catching("the callback of buy_async", [&] {
      std::exchange(done, nullptr)(counted(result));
      return absl::OkStatus();
    });
    if (!called.ok()) report(called);
  }

  Bought counted(Bought result) noexcept {
    counts_.add(result);
    return result;
  }

  // Runs the writer on this thread if it has no thread of its own, and returns whether it did.
  bool step_by_hand() {
    if (options_.workers->threads() == 0) writer_.step();
    return options_.workers->threads() == 0;
  }

  // One round of the writer. It stores the waiting purchases, reconciles if that is due or the
  // backend disagreed with the counter, and then answers the buyers.
  Rest write() {
    if (backlog_.closed_and_empty()) return {};
    const bool was_down = backend_down_.load();
    std::unique_lock calling(backend_mutex_);
    const std::span<const Winner> batch = backlog_.begin_batch();
    std::vector<Bought> answers(batch.size(), Bought::in_doubt);
    absl::Status status = batch.empty() ? absl::OkStatus() : store(batch, answers);
    if (!status.ok()) backend_down_ = true;  // Before settle(), which leaves the counter too low.
    const bool disagreed = settle(batch, answers);
    const Duration until_due = reconcile_at_ - options_.clock.now();
    calling.unlock();
    const bool due = disagreed || backend_down_.load() || until_due <= Duration::zero();
    if (status.ok() && due) status = reconcile().status();
    if (!status.ok()) note_failure(status);

    std::vector<Winner> answered = backlog_.end_batch();
    for (std::size_t i = 0; i < answered.size(); ++i) answer(answered[i].done, answers[i]);
    if (!status.ok()) give_up();
    backlog_.end_round();

    // A successful read after an outage does not reset the delay, since writes may still fail.
    const Duration pause = was_down && status.ok() ? Duration() : retry_.after(status.ok());
    if (!status.ok()) return {.at_least = pause, .at_most = pause};
    return {.at_most = due ? options_.reconcile_every : until_due};
  }

  // Passes the batch to the backend. Sets `answers` only if that succeeds.
  absl::Status store(std::span<const Winner> batch, std::vector<Bought>& answers) {
    {
      const std::lock_guard lock(stats_mutex_);
      ++stats_.batches;
      stats_.sent += batch.size();
    }
    std::vector<Line> lines(batch.size());
    std::vector<Purchase> purchases(batch.size());
    for (std::size_t i = 0; const Winner& winner : batch) {
      lines[i] = {options_.item, winner.quantity};
      purchases[i] = {winner.buyer, winner.key, winner.quantity, winner.payload, {&lines[i], 1}};
      ++i;
    }
    const Duration start = options_.clock.now();
    auto given = catching("the backend", [&] { return backend_->store(purchases); });
    SECKILL_TRY(given);
    if (given->size() != batch.size()) {
      return error(absl::StatusCode::kInternal, "the backend returned ", given->size(),
                   " answers for ", batch.size(), " purchases");
    }
    if (std::ranges::max(*given) > Bought::rejected) {
      return error(absl::StatusCode::kInternal,
                   "a backend must answer stored, duplicate, sold_out or rejected");
    }
    answers = *std::move(given);
    backlog_.batch_took(options_.clock.now() - start);
    return absl::OkStatus();
  }

  // Applies the backend's answers, and returns whether they show that the counter may be wrong.
  bool settle(std::span<const Winner> batch, std::span<const Bought> answers) {
    bool disagreed = false;
    for (std::size_t i = 0; const Winner& winner : batch) {
      const Bought result = answers[i++];
      // After any answer but these two, the units stay off sale until reconciling finds them.
      const bool expected = result == Bought::stored || result == Bought::rejected;
      disagreed = disagreed || !expected || winner.taken == 0;
      result == Bought::rejected ? stock_.put_back(winner.taken) : stock_.stored(winner.taken);
      known_.record(winner.name(), result);
      known_.release(winner.name());
    }
    return disagreed;
  }

  // One step of the watchdog. It answers all who wait if one of them is close to the timeout.
  Rest watch() {
    const Duration tick = options_.timeout / 10;
    // The limit is eight ticks of ten, because the next check is a tick away and may run late.
    if (backlog_.longest_wait() > 8 * tick) {
      note_failure(error(absl::StatusCode::kDeadlineExceeded,
                         "the backend did not answer within the gate's timeout"));
      give_up();
      writer_.wake();
    }
    return {.at_most = tick};
  }

  // Refuses new purchases until the next successful reconcile().
  void note_failure(const absl::Status& cause) {
    std::unique_lock lock(stats_mutex_);
    backend_down_ = true;
    stats_.last_error = cause;
    lock.unlock();
    report(cause);
  }

  void report(const absl::Status& trouble) {
    std::unique_lock lock(stats_mutex_);
    ++stats_.errors;
    lock.unlock();
    // If on_error throws, there is nobody left to tell.
    if (options_.on_error) discarding_exceptions([&] { options_.on_error(trouble); });
  }

  // Answers everybody who waits. A batch that is with the backend is still settled when it returns.
  void give_up() {
    Backlog::Abandoned all = backlog_.abandon();
    for (Done& done : all.sent) answer(done, Bought::in_doubt);
    for (Winner& winner : all.unsent) answer(winner.done, undo(winner, try_later(winner.known)));
  }

  StockReconciler stock_;
  Backlog backlog_;
  StripedCounts<Bought, bought_count> counts_;
  const StockGateOptions options_;
  const std::shared_ptr<StockBackend> backend_;
  const std::shared_ptr<Workers> timer_;
  const ProcessMark process_;
  const LimiterPair limiters_;
  KnownOrders known_;
  std::atomic<bool> backend_down_ = false;
  std::atomic<std::size_t> limiter_calls_ = 0;
  InFlight limiter_callbacks_;

  // Held while the backend is called, so that a reconciliation never overlaps a batch and is exact.
  std::mutex backend_mutex_;
  Duration reconcile_at_{};
  RetryDelay retry_;

  mutable std::mutex stats_mutex_;
  StockGateStats stats_;

  // Last, so that they stop before anything else is destroyed.
  Task writer_;
  Task watchdog_;
};

}  // namespace seckill::detail::gate
