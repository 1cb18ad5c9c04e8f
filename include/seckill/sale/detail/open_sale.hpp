#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/core/detail/catching.hpp"
#include "seckill/core/detail/compiler.hpp"
#include "seckill/order/detail/order_id.hpp"
#include "seckill/sale/detail/engine.hpp"
#include "seckill/sale/sale_interface.hpp"
#include "seckill/store/detail/reads.hpp"

namespace seckill::detail {

// The implementation of Sale. It passes each call to the part of the engine that serves it.
class OpenSale final : public Sale {
 public:
  explicit OpenSale(std::unique_ptr<Engine> engine) : engine_(std::move(engine)) {}

  ~OpenSale() override {
    if (engine_->funnel.in_child()) {
      // In a forked child the engine's threads do not exist, and its files and sockets belong to
      // the parent, so the engine must not be destroyed.
      [[maybe_unused]] const Engine* left_alone = engine_.release();
      return;
    }
    if (!shut_down_.load()) shutdown(std::chrono::seconds(5)).IgnoreError();
    // Stop before the members are destroyed, since callbacks may still call this object.
    engine_->stop();
  }

  // Flattened, because g++ stops inlining the funnel in a file as large as the compiled engine.
  SECKILL_FLATTEN Reply buy(const Purchase& purchase) override {
    return engine_->funnel.buy(purchase);
  }

  SECKILL_FLATTEN std::optional<Reply> start_buying(
      const Purchase& purchase, absl::FunctionRef<Callback<Reply>()> later) override {
    return engine_->funnel.start_buying(purchase, later);
  }

  Reply join_waiting_list(const Purchase& purchase) override {
    if (!engine_->waiting_list.has_room()) return buy(purchase);
    return engine_
        ->await<absl::StatusOr<Reply>>([&](auto done) { join_waiting_list_async(purchase, done); })
        .value_or(Reply{.reason = waits_for_itself});
  }
  void join_waiting_list_async(const Purchase& purchase, Callback<Reply> done) override {
    if (!engine_->waiting_list.has_room()) {
      buy_async(purchase, std::move(done));
      return;
    }
    engine_->funnel.buy_or(purchase, std::bind_front(&OpenSale::enlist, this), std::move(done));
  }

  std::int64_t waiting_place(OrderRef order) const override {
    return engine_->funnel.in_child() ? 0 : engine_->waiting_list.place(order);
  }

  absl::StatusOr<Watch> watch(OrderRef order, Watch::Callback callback) override {
    SECKILL_TRY(engine_->check_process());
    SECKILL_TRY(check(engine_->sale, order));
    SECKILL_TRY(invalid_unless(callback != nullptr, "the callback is empty"));
    return engine_->watch(order, std::move(callback));
  }

  std::int64_t available(std::string_view item) const override {
    if (item.empty())
      return std::max<std::int64_t>(engine_->reservations->last_snapshot().available, 0);
    return engine_->reservations->available(item);
  }

  std::string order_id(OrderRef order) const override { return engine_->sale.order_id(order); }

  absl::StatusOr<OrderState> order_state(OrderRef order) override {
    SECKILL_TRY(engine_->check_process());
    SECKILL_TRY(check(engine_->sale, order));
    if (order.id.empty()) {
      if (auto known = engine_->reservations->state(order); known.ok()) return known;
    }
    // Read the queue first. An order moves from there to the store, so it cannot be missed by both.
    const auto queued = engine_->reservations->queued({&order, 1});
    const auto stored =
        read_order(*engine_->store, engine_->sale.id, OrderId::of(engine_->sale, order), order);
    SECKILL_TRY(stored);
    for (const Order& found : stored->orders) {
      return state_at(found.state, found.deadline, engine_->clock.wall());
    }
    if (stored->sale.sellers.empty()) return OrderState::none;
    SECKILL_TRY(queued);
    return queued->empty() ? OrderState::none : OrderState::queued;
  }

  absl::StatusOr<std::vector<Order>> orders_of(std::string_view buyer) const override {
    SECKILL_TRY(engine_->check_process());
    return detail::orders_of(*engine_->store, engine_->sale, buyer);
  }
  void orders_of_async(std::string_view buyer,
                       Callback<absl::StatusOr<std::vector<Order>>> done) override {
    post([this, buyer = std::string(buyer)] { return orders_of(buyer); }, std::move(done));
  }

  absl::StatusOr<std::vector<RefundDue>> refunds_due(Page page) const override {
    SECKILL_TRY(engine_->check_process());
    return list(*engine_->store, engine_->sale.id, engine_->sale.uid, Query::List::refunds_due,
                page, &Rows::entries);
  }
  void refunds_due_async(Page page,
                         Callback<absl::StatusOr<std::vector<RefundDue>>> done) override {
    post([this, page] { return refunds_due(page); }, std::move(done));
  }

  absl::Status pause() override {
    SECKILL_TRY(engine_->check_may_wait());
    engine_->reconciler.impose(&Settings::paused).IgnoreError();
    return amend({.paused = true});
  }

  absl::Status drain(Duration timeout) override { return engine_->drain(deadline_after(timeout)); }

  absl::StatusOr<Audit> audit() const override {
    SECKILL_TRY(engine_->check_process());
    auto audit = engine_->reconciler.audit(engine_->last_round().status);
    const Stats now = engine_->reporter.stats();
    if (audit.ok() && audit->balanced() && now.changes_waiting > 0 && !now.last_error.ok()) {
      audit->diagnosis = Diagnosis::store_failing;
    }
    return audit;
  }

  Stats stats() const override {
    const Snapshot snapshot = engine_->reservations->last_snapshot();
    const WallTime now = engine_->clock.wall();
    Stats stats = engine_->reporter.stats();
    stats.outcomes = engine_->funnel.counts();
    stats.available = std::max<std::int64_t>(snapshot.available, 0);
    stats.backlog = snapshot.backlog;
    stats.orders[static_cast<std::size_t>(OrderState::queued)] =
        static_cast<std::int64_t>(snapshot.backlog);
    stats.paused = snapshot.settings.paused;
    stats.oldest_queued = now - std::min(snapshot.oldest.value_or(now), now);
    return stats;
  }

  absl::Status shutdown(Duration timeout) override {
    const Engine::Deadline deadline = deadline_after(timeout);
    shut_down_.store(true);
    SECKILL_TRY(engine_->check_process());
    engine_->ownership.give_up("this instance has shut down");
    absl::Status status = engine_->idle() ? absl::OkStatus() : engine_->drain(deadline);
    if (const std::size_t notices = engine_->last_round().kept_notices;
        status.ok() && notices > 0) {
      return error(absl::StatusCode::kUnavailable, "sale '", engine_->sale.id, "' has ", notices,
                   " notices of payments that it cannot store yet");
    }
    if (status.ok() && !left_.load()) {
      const auto leave = [this](SaleTransaction& txn, rules::MakeClaim) {
        engine_->ownership.leave(txn);
        return 0;
      };
      status = engine_->run({.rule = leave}, deadline).status();
      left_.store(status.ok());
    }
    return absl::IsNotFound(status) ? absl::OkStatus() : status;
  }

  absl::Status erase(Duration timeout) override {
    const Engine::Deadline deadline = deadline_after(timeout);
    absl::Status status;
    do {
      status = engine_->drain(deadline);
      if (status.ok()) status = engine_->run(command_for({.kind = Kind::erase}), deadline).status();
    } while (absl::IsAborted(status) && std::chrono::steady_clock::now() < deadline);
    if (!absl::IsNotFound(status)) SECKILL_TRY(status);
    left_.store(true);
    engine_->ownership.give_up("the sale was erased");
    return engine_->ownership.clean_up();
  }

 private:
  // Returns an empty slot for the order if the request may need the guards' verdict, or else null.
  GuardSlot make_guard_slot(const Request& request) const {
    const bool needs_guards =
        request.kind == Kind::begin_payment || request.kind == Kind::change_order;
    return needs_guards && engine_->funnel.has_guards() ? std::make_shared<std::optional<Order>>()
                                                        : nullptr;
  }

  static bool awaits_guards(const GuardSlot& slot, const CallResult& result) {
    return absl::IsFailedPrecondition(result.status()) && slot && slot->has_value();
  }

  absl::Status run_guards(const GuardSlot& slot) const {
    return catching("'is_risky'", [&] {
      const bool blocked = as_purchase(slot->value_or(Order{}), [&](const Purchase& purchase) {
        return engine_->funnel.blocked(purchase);
      });
      return blocked ? error(absl::StatusCode::kFailedPrecondition, "a guard refuses the buyer")
                     : absl::OkStatus();
    });
  }

  void enqueue(Request request, GuardSlot slot, Command::Done done) {
    absl::Status checked = check(engine_->sale, request);
    request.payment_grace = engine_->payment_grace;
    Command command = command_for(std::move(request), std::move(slot));
    command.done = std::move(done);
    engine_->submit(std::move(command), std::move(checked));
  }

  // A blocking call runs the guards on its own thread.
  CallResult call(Request request) override {
    if (const GuardSlot slot = make_guard_slot(request)) {
      auto result = engine_->await<CallResult>([&](auto done) { enqueue(request, slot, done); });
      if (!awaits_guards(slot, result)) return result;
      SECKILL_TRY(run_guards(slot));
    }
    return engine_->await<CallResult>(
        [&](auto done) { enqueue(std::move(request), nullptr, done); });
  }

  // An _async call runs the guards on a worker, outside the rounds.
  void submit(Request request, Callback<CallResult> done) override {
    const GuardSlot slot = make_guard_slot(request);
    if (!slot) {
      enqueue(std::move(request), nullptr, std::move(done));
      return;
    }
    enqueue(request, slot, [=, this, done = std::move(done)](const CallResult& result) mutable {
      if (!awaits_guards(slot, result)) {
        std::move(done)(result);
        return;
      }
      engine_->run_aside([=, this, done = std::move(done)](const CallResult& turn) mutable {
        const absl::Status passed = turn.ok() ? run_guards(slot) : turn.status();
        passed.ok() ? enqueue(std::move(request), nullptr, std::move(done))
                    : std::move(done)(passed);
      });
    });
  }

  // Runs a blocking read on a worker, outside any transaction.
  template <class Result>
  void post(auto read, Callback<Result> done) {
    engine_->submit(
        {.done = [read = std::move(read), done = std::move(done)](const CallResult& turn) mutable {
          std::move(done)(turn.ok() ? read() : Result(turn.status()));
        }});
  }

  // Puts a purchase that is sold out on the waiting list, if that has room.
  void enlist(Order entry, const Reply& sold_out, Admission::Completion done) {
    WaitingList& list = engine_->waiting_list;
    WaitingList::Room room = list.make_room(entry.buyer);
    if (!room) {
      std::move(done)(list.has_room() ? Reply{.outcome = Outcome::busy} : sold_out);
      return;
    }
    const auto reply = std::make_shared<Reply>();
    Command command{.order = OrderName(entry.ref()), .creates = true};
    command.rule = [room = std::move(room), entry = std::move(entry), sold_out, reply](
                       SaleTransaction& txn, rules::MakeClaim) mutable {
      room.reset();
      const auto joined = rules::join_list(txn, entry, sold_out);
      if (joined.ok()) *reply = *joined;
      return to_call_result(joined.status());
    };
    command.done = [reply, done = std::move(done)](const CallResult& result) mutable {
      std::move(done)(result.ok() ? *reply : Reply{.outcome = Outcome::in_doubt});
    };
    engine_->submit(std::move(command));
  }

  std::unique_ptr<Engine> engine_;
  std::atomic<bool> shut_down_{false};
  // Whether this instance has been taken off the sale's list of sellers.
  std::atomic<bool> left_{false};
};

}  // namespace seckill::detail
