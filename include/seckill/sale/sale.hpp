#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <memory>
#include <optional>
#include <utility>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "seckill/detail/base/status.hpp"
#include "seckill/detail/engine/funnel.hpp"
#include "seckill/detail/engine/opening.hpp"
#include "seckill/detail/engine/writer.hpp"
#include "seckill/order/purchase.hpp"
#include "seckill/reconcile/audit.hpp"
#include "seckill/reserve/local_reservations.hpp"
#include "seckill/sale/sale_options.hpp"
#include "seckill/sale/stats.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill {

// One item on sale: a funnel that lets only winners reach the store.
//
//   buy → repeat? → sold out? → open? → limiters → reserve → "queued" ⇢ writer → store
//
// Invariant: it never oversells, and one request has one effect. `queued` survives a killed process
//            and ends as `placed` or `failed`.
// Threads:   any thread may call any method. Calls that can block say so.
class Sale {
  struct Key {};  // Only open() can construct.

 public:
  // Is called once: on a worker, or before the call returns if that is refused outright. It must
  // not throw, destroy the sale or wait for it.
  template <class Result>
  using Callback = absl::AnyInvocable<void(Result) &&>;

  // Creates the sale, or resumes it where it was left. Blocks.
  static absl::StatusOr<std::unique_ptr<Sale>> open(std::shared_ptr<OrderStore> store,
                                                    SaleOptions options) {
    SECKILL_TRY(options.validate());
    if (!store) return detail::error(absl::StatusCode::kInvalidArgument, "the store is null");

    absl::StatusOr<std::unique_ptr<Journal>> journal = Journal::in_memory();
    if (!options.journal.path.empty()) journal = Journal::open(options.journal.path, options.id);
    SECKILL_TRY(journal);
    auto record = detail::find_or_create(*store, options, **journal);
    SECKILL_TRY(record);
    SECKILL_TRY(detail::check_terms(*record, options.terms()));

    if (!options.reservations) {
      options.reservations = std::make_shared<LocalReservations>(*std::move(journal));
    }
    auto sale = std::make_unique<Sale>(Key{}, std::move(store), options);
    SECKILL_TRY(sale->start(*record, options));
    return sale;
  }

  Sale(Key /*key*/, std::shared_ptr<OrderStore> store, const SaleOptions& options)
      : reservations_(options.reservations),
        clock_(options.clock),
        id_(options.id),
        store_(std::move(store)),
        funnel_(options),
        writer_(store_, reservations_, options) {}

  Sale(const Sale&) = delete;
  Sale& operator=(const Sale&) = delete;

  // Unless shutdown() was called, gives queued orders five seconds to be stored. Blocks.
  ~Sale() {
    if (selling_.load()) shutdown(std::chrono::seconds(5)).IgnoreError();
    // No callback may come after this.
    funnel_.wait_for_errands();
    if (attached_) reservations_->close("this instance has shut down");
  }

  // Never waits for the store. With in-process reservations and limiters it never blocks.
  Reply buy(const Purchase& purchase) { return funnel_.buy(purchase); }

  // Never blocks. Calls `done(Reply)` once: before returning if the answer is known at once,
  // otherwise on a Redis client's thread, where it must be quick and must not wait for the sale or
  // destroy it. The purchase's text need not outlive this call.
  template <std::invocable<Reply> Done>
  void buy_async(const Purchase& purchase, Done done) {
    funnel_.buy_async(purchase, std::move(done));
  }

  // Asks the reservations, so polling buyers cost the store nothing. Blocks on Redis, and on the
  // store while this instance is not selling.
  absl::StatusOr<OrderState> order_state(OrderRef order) {
    if (const std::string_view why = defect(order); !why.empty()) {
      return detail::error(absl::StatusCode::kInvalidArgument, why);
    }
    const auto known = reservations_->find({&order, 1});
    if (known.ok()) return current_state(known->front().order);

    const auto stored = store_->read(id_, {&order.buyer, 1});
    SECKILL_TRY(stored);
    const auto found = std::ranges::find(stored->orders, order.key, &Order::key);
    if (found != stored->orders.end()) return current_state(*found);
    // Only the reservations can tell "no such order" from "still queued".
    const auto snapshot = reservations_->snapshot();
    if (snapshot.ok() && snapshot->ready && snapshot->backlog == 0 &&
        snapshot->cursor <= stored->sale.sequence && writer_.ownership().holds(stored->sale)) {
      return OrderState::none;
    }
    return known.status();
  }

  // The five calls below block until the store has committed, sharing one transaction with whatever
  // else is waiting. They work on an order that is still queued, and are safe to repeat. Each has
  // an _async form that never blocks and copies its text.

  // Whether the stock is still theirs. Ask before charging. A lapsed hold is renewed once, if stock
  // remains. With Deduct::on_payment, true only means that there is stock right now.
  absl::StatusOr<bool> begin_payment(OrderRef order) {
    return writer_.await<absl::StatusOr<bool>>(
        [&](auto done) { begin_payment_async(order, done); });
  }
  void begin_payment_async(OrderRef order, Callback<absl::StatusOr<bool>> done) {
    submit(defect(order), order, detail::Retake::once, rules::begin_payment, std::move(done));
  }

  // Records the provider's notice. A late one takes stock again if some remains. An error means
  // "retry", unless it is InvalidArgument, NotFound (the sale is erased) or Cancelled (it is being
  // destroyed).
  absl::StatusOr<Payment> confirm_payment(OrderRef order, std::string_view payment_id) {
    return writer_.await<absl::StatusOr<Payment>>(
        [&](auto done) { confirm_payment_async(order, payment_id, done); });
  }
  void confirm_payment_async(OrderRef order, std::string_view payment_id,
                             Callback<absl::StatusOr<Payment>> done) {
    submit(
        detail::is_id(payment_id) ? defect(order) : "a payment id must have 1 to 255 bytes", order,
        detail::Retake::always,
        [id = std::string(payment_id)](Ledger& ledger, OrderRef ref) {
          return rules::confirm_payment(ledger, ref, id);
        },
        std::move(done));
  }

  // Cancels an unpaid order, and returns its state afterwards. A paid one stays paid.
  absl::StatusOr<OrderState> cancel(OrderRef order) {
    return writer_.await<absl::StatusOr<OrderState>>([&](auto done) { cancel_async(order, done); });
  }
  void cancel_async(OrderRef order, Callback<absl::StatusOr<OrderState>> done) {
    submit(defect(order), order, detail::Retake::never, rules::cancel, std::move(done));
  }

  // Cancels a paid order and puts its units back on sale. Returning the money is up to you.
  absl::StatusOr<OrderState> refund(OrderRef order) {
    return writer_.await<absl::StatusOr<OrderState>>([&](auto done) { refund_async(order, done); });
  }
  void refund_async(OrderRef order, Callback<absl::StatusOr<OrderState>> done) {
    submit(defect(order), order, detail::Retake::never, rules::refund, std::move(done));
  }

  // Adds units, once per `key`. Reopen the sale with the stock that it was created with.
  absl::Status add_stock(std::int64_t units, std::string_view key) {
    return writer_.await<absl::Status>([&](auto done) { add_stock_async(units, key, done); });
  }
  void add_stock_async(std::int64_t units, std::string_view key, Callback<absl::Status> done) {
    submit(
        detail::is_id(key) ? "" : "a restock's key must have 1 to 255 bytes", {"", key},
        detail::Retake::never,
        [units](Ledger& ledger, OrderRef ref) { return rules::add_stock(ledger, units, ref.key); },
        std::move(done));
  }

  // Blocks until the store has every order accepted so far, holds that were due have expired, and
  // the feed is applied.
  // After DeadlineExceeded nothing is lost: the writer carries on.
  absl::Status drain(Duration timeout) { return writer_.drain(timeout); }

  // Accounts for every unit, without stopping buyers. Blocks while the store sums its orders.
  absl::StatusOr<Audit> audit() const { return writer_.audit(); }

  // Does no I/O.
  [[nodiscard]] Stats stats() const {
    const Snapshot snapshot = reservations_->last_snapshot();
    const WallTime now = clock_.wall();
    Stats stats{.outcomes = funnel_.counts().totals(),
                .available = std::max<std::int64_t>(snapshot.available, 0),
                .backlog = snapshot.backlog,
                .oldest_queued = now - std::min(snapshot.oldest.value_or(now), now)};
    writer_.describe(stats);
    return stats;
  }

  // While paused, new purchases hear `not_open`; everything else carries on. Both may block.
  absl::Status pause() { return reservations_->set_paused(true); }
  absl::Status resume() { return reservations_->set_paused(false); }

  // Stops selling on this instance, where buyers now hear `unavailable`, and drains. Once that
  // succeeds, the journal is free for the next owner. Blocks; may be called again.
  absl::Status shutdown(Duration timeout) {
    selling_.store(false);
    writer_.ownership().give_up("this instance has shut down");
    const auto snapshot = reservations_->snapshot();
    return snapshot.ok() && snapshot->backlog == 0 && writer_.idle() ? absl::OkStatus()
                                                                     : drain(timeout);
  }

  // Shuts down, and deletes the sale, its orders and its journal for good. Refuses while unpaid
  // holds are running. Pause it first if buyers may still win, or it may refuse after it has shut
  // down. Blocks; may be called again.
  absl::Status erase(Duration timeout) {
    if (writer_.ownership().erased()) return absl::OkStatus();
    const auto no_holds = [&] {
      const auto holds = store_->due(id_, WallTime::max(), 1);
      if (!holds.ok() || holds->empty()) return holds.status();
      return detail::error(absl::StatusCode::kFailedPrecondition, "sale '", id_,
                           "' is not finished: it has holds that may yet be paid");
    };
    if (selling_.load()) SECKILL_TRY(drain(timeout));
    SECKILL_TRY(no_holds());
    SECKILL_TRY(shutdown(timeout));
    SECKILL_TRY(no_holds());
    return writer_.ownership().erase();
  }

 private:
  template <class Result, class Rule>
  void submit(std::string_view defect, OrderRef order, detail::Retake retake, Rule rule,
              Callback<Result> done) {
    if (!defect.empty()) {
      std::move(done)(detail::error(absl::StatusCode::kInvalidArgument, defect));
      return;
    }
    writer_.submit(std::make_unique<detail::CommandFor<Result>>(order, retake, std::move(rule),
                                                                std::move(done)));
  }

  absl::Status start(const SaleRecord& record, const SaleOptions& options) {
    SECKILL_TRY(reservations_->attach(
        {.sale = record,
         .max_backlog = options.max_backlog,
         .max_unpaid = options.max_unpaid.value_or(std::max<std::int64_t>(1000, 2 * options.stock)),
         .closes_at = options.closes_at,
         .clock = clock_,
         .on_pending = [this] { writer_.wake(); }}));
    attached_ = true;
    const absl::Status started = writer_.start(record);
    if (!started.ok()) reservations_->close("the sale did not open");
    selling_.store(started.ok());
    return started;
  }

  OrderState current_state(const Order& order) const noexcept {
    return state_at(order.state, order.deadline, clock_.wall());
  }

  const std::shared_ptr<Reservations> reservations_;
  const Clock clock_;
  const std::string id_;
  const std::shared_ptr<OrderStore> store_;
  bool attached_ = false;
  std::atomic<bool> selling_{false};
  detail::Funnel funnel_;
  detail::Writer writer_;
};

}  // namespace seckill
