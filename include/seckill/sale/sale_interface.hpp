#pragma once

// Declares Sale without the engine behind it, so that files which only use a sale compile faster.
// The file that opens the sale includes <seckill/sale/sale.hpp>.

#include <concepts>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/functional/any_invocable.h>
#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "seckill/order/purchase.hpp"
#include "seckill/sale/sale_calls.hpp"
#include "seckill/sale/stats.hpp"
#include "seckill/sale/watch.hpp"

namespace seckill {

class OrderStore;
struct SaleOptions;

// A running flash sale. It decides each purchase in memory or in Redis, and writes only the
// accepted orders to the store, in the background. A purchase passes these steps:
//
//   buy → repeat? → sold out? → open? → guards → limiters → reserve → "queued" ⇢ store
//
// Invariant: it never oversells, and one request has one effect. `queued` survives a killed process
//            and ends as `placed` or `failed`.
// Threads:   any thread may call any method. Calls that can block say so, and those that wait for
//            the store have an _async form that never blocks and copies its text.
class Sale : public SaleCalls {
 public:
  // The callback of an _async call. It is called once: on a worker thread, or before the call
  // returns if the call is refused at once. It may start further _async calls, but must not throw,
  // destroy the sale or make a blocking call on a sale. While the sale is being destroyed it gets
  // Cancelled, and a callback that keeps retrying is eventually dropped.
  template <class Result>
  using Callback = absl::AnyInvocable<void(Result) &&>;

  // Creates the sale, or opens it as it was left. Blocks.
  //
  // Reopening changes nothing: each option that describes the sale must be left out, or equal what
  // the sale was created with or what is in force now. Returns FailedPrecondition if one differs,
  // if the sale was erased, or if its queued orders may be elsewhere (see SaleOptions::take_over).
  // Returns InvalidArgument for a wrong option, and passes on errors of the store.
  static absl::StatusOr<std::unique_ptr<Sale>> open(std::shared_ptr<OrderStore> store,
                                                    SaleOptions options);

  // Opens a sale that exists, or returns NotFound. It ignores the options that describe the sale,
  // such as its stock, items, cap and hours. Blocks.
  static absl::StatusOr<std::unique_ptr<Sale>> resume(std::shared_ptr<OrderStore> store,
                                                      SaleOptions options);
  using SaleCalls::resume;

  Sale(const Sale&) = delete;
  Sale& operator=(const Sale&) = delete;

  // Unless shutdown() was called, gives queued orders five seconds to be stored. It then waits for
  // a call to the store that is still under way, which the store's own timeout ends.
  ~Sale() override = default;

  // Decides a purchase, and returns the outcome; see Outcome. It never waits for the store, and it
  // blocks only if the reservations or a limiter are in Redis.
  virtual Reply buy(const Purchase& purchase) = 0;

  // Does what buy() does without blocking, and calls `done(Reply)` once. If the reply is known at
  // once, `done` runs before this returns. Otherwise it runs on a Redis client's thread, where it
  // must be quick and must not wait for the sale or destroy it. The purchase's text need not
  // outlive this call.
  template <std::invocable<Reply> Done>
  void buy_async(const Purchase& purchase, Done done) {
    const auto refused = start_buying(purchase, [&] { return Callback<Reply>(std::move(done)); });
    // NOLINTNEXTLINE(bugprone-use-after-move): it is moved only if there is no refusal.
    if (refused) std::move(done)(*refused);
  }

  // Does what buy() does, but if the purchase is sold out, puts it on the waiting list and returns
  // `waiting`. If there is no list or it is full, the reply stays `sold_out`, without a trip to the
  // store. To leave the list, call cancel().
  //
  // The first form blocks while the entry is stored. The second calls `done` as buy_async() does,
  // or on a worker thread.
  virtual Reply join_waiting_list(const Purchase& purchase) = 0;
  virtual void join_waiting_list_async(const Purchase& purchase, Callback<Reply> done) = 0;

  // Returns an order's place among those who wait for the same item, counted from 1; for a cart,
  // the worst of its places. Returns 0 if it is not on the list. Does no I/O, so just after a join
  // on another replica it may still return 0.
  [[nodiscard]] virtual std::int64_t waiting_place(OrderRef order) const = 0;

  // Calls `callback` with the order as it is now, and again after each change to it that any
  // instance stores, until the returned Watch is destroyed. An order that does not exist is
  // reported in the state `none`. Never blocks.
  //
  // Returns InvalidArgument for a malformed `order` or an empty callback, and ResourceExhausted if
  // this instance has 1,000,000 watches.
  virtual absl::StatusOr<Watch> watch(OrderRef order, Watch::Callback callback) = 0;

  // Returns how many units of an item or pool are on sale, as far as this instance knows. Without
  // an argument, it returns the figure for the whole sale. Does no I/O.
  [[nodiscard]] virtual std::int64_t available(std::string_view item = {}) const = 0;

  // Returns the order's state, which is `none` if there is no such order. It reads this process's
  // memory, or Redis, so polling does not load the database. It reads the store only for an order
  // that is named by id, or while this instance is not selling.
  //
  // Returns InvalidArgument for a malformed `order`, and another error if the state cannot be read.
  virtual absl::StatusOr<OrderState> order_state(OrderRef order) = 0;

  // Call this before you charge. It returns the time until which the order's units are held, which
  // is WallTime::max() if the sale has no deadlines; have the provider refuse to charge after it.
  // Once for each order, it makes the hold last at least payment_grace more. A hold that has lapsed
  // is renewed once, if the order could be bought now. If the buyer must not be charged, it returns
  // FailedPrecondition with the reason. Blocks.
  absl::StatusOr<WallTime> begin_payment(OrderRef order) {
    return run<absl::StatusOr<WallTime>>(Request::on_order(Kind::begin_payment, order));
  }
  void begin_payment_async(OrderRef order, Callback<absl::StatusOr<WallTime>> done) {
    start(Request::on_order(Kind::begin_payment, order), std::move(done));
  }

  // Pauses the sale. Unlike an admin's pause, this takes effect at once, even if the store is down.
  // In that case it returns the store's error, and the pause is stored later, by any replica or
  // after a restart.
  absl::Status pause() override = 0;

  // The _async forms of the calls in SaleCalls. Each passes the same result to `done`.

  virtual void orders_of_async(std::string_view buyer,
                               Callback<absl::StatusOr<std::vector<Order>>> done) = 0;
  virtual void refunds_due_async(Page page,
                                 Callback<absl::StatusOr<std::vector<RefundDue>>> done) = 0;

  void confirm_payment_async(OrderRef order, std::string_view payment_id,
                             Callback<absl::StatusOr<Payment>> done) {
    start(Request::on_order(Kind::confirm_payment, order, payment_id), std::move(done));
  }
  void confirm_refund_async(OrderRef order, std::string_view payment_id,
                            std::string_view refund_key, Callback<absl::Status> done) {
    start(Request::on_order(Kind::confirm_refund, order, payment_id, refund_key), std::move(done));
  }
  void payment_reversed_async(OrderRef order, std::string_view payment_id, Reversal how,
                              Callback<absl::Status> done) {
    start(Request::to_reverse(order, payment_id, how), std::move(done));
  }
  void dismiss_refund_async(const RefundDue& due, Callback<absl::Status> done) {
    start(Request::to_dismiss(due), std::move(done));
  }
  void change_order_async(OrderRef order, const CartChange& change, Callback<absl::Status> done) {
    start(Request::on_cart(Kind::change_order, order, change), std::move(done));
  }
  void cancel_async(OrderRef order, Callback<absl::StatusOr<OrderState>> done) {
    start(Request::on_order(Kind::cancel, order), std::move(done));
  }
  void refund_async(OrderRef order, const Refund& part, Callback<absl::StatusOr<OrderState>> done) {
    start(Request::to_refund(order, part), std::move(done));
  }
  void refund_async(OrderRef order, Callback<absl::StatusOr<OrderState>> done) {
    refund_async(order, {}, std::move(done));
  }
  void add_stock_async(std::int64_t units, std::string_view key, std::string_view item,
                       Callback<absl::Status> done) {
    start(Request::on_stock(Kind::add_stock, units, key, item), std::move(done));
  }
  void add_stock_async(std::int64_t units, std::string_view key, Callback<absl::Status> done) {
    add_stock_async(units, key, {}, std::move(done));
  }
  void remove_stock_async(std::int64_t units, std::string_view key, std::string_view item,
                          Callback<absl::Status> done) {
    start(Request::on_stock(Kind::remove_stock, units, key, item), std::move(done));
  }
  void add_item_async(const Item& item, Callback<absl::Status> done) {
    start({.kind = Kind::add_item, .item = item}, std::move(done));
  }
  void amend_async(const Amendment& amendment, Callback<absl::Status> done) {
    start({.kind = Kind::amend, .amendment = amendment}, std::move(done));
  }
  void accept_rollback_async(Callback<absl::Status> done) {
    start({.kind = Kind::accept_rollback}, std::move(done));
  }

  // Blocks until every order accepted so far is stored, holds that were due have expired, and this
  // instance has caught up with the store. Returns DeadlineExceeded after `timeout`. Nothing is
  // lost then, and the work goes on in the background.
  virtual absl::Status drain(Duration timeout) = 0;

  // Returns counters and gauges for monitoring. Does no I/O.
  [[nodiscard]] virtual Stats stats() const = 0;

  // Stops selling on this instance, where buy() then returns `unavailable`, and waits as drain()
  // does. Once this has succeeded, the sale may be opened with any journal. It blocks for at most
  // `timeout`, and may be called again.
  //
  // Returns DeadlineExceeded if time runs out, and Unavailable while this instance has the notice
  // of a payment that it cannot store.
  virtual absl::Status shutdown(Duration timeout) = 0;

  // Deletes the sale, its orders and its journal or Redis keys for good. Only its id is remembered.
  // It returns FailedPrecondition while money is owed or may be on its way, while buyers are on the
  // waiting list, and while other replicas sell and the sale is neither paused nor closed. It
  // pauses the sale first, so if a last order then makes it refuse, the sale stays paused. Blocks
  // for at most `timeout`; may be called again.
  virtual absl::Status erase(Duration timeout) = 0;

 protected:
  Sale() = default;

  // The first half of buy_async(). If the purchase can be refused at once, this returns the
  // refusal, without allocating. Otherwise it gets a callback from `later`, and passes the reply to
  // that.
  virtual std::optional<Reply> start_buying(const Purchase& purchase,
                                            absl::FunctionRef<Callback<Reply>()> later) = 0;

  // Hands the request to the engine, which calls `done` with the result.
  virtual void submit(Request request, Callback<detail::CallResult> done) = 0;

 private:
  template <class Result>
  void start(Request request, Callback<Result> done) {
    submit(std::move(request), [done = std::move(done)](const detail::CallResult& result) mutable {
      std::move(done)(detail::from_call_result<Result>(result));
    });
  }
};

}  // namespace seckill
