#pragma once

// The calls of a Sale, without the engine behind them: for the many files that use a sale, and
// compile faster so. The one that opens it includes <seckill/sale/sale.hpp>.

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

// Items on sale: a funnel that lets only winners reach the store.
//
//   buy → repeat? → sold out? → open? → guards → limiters → reserve → "queued" ⇢ store
//
// Invariant: it never oversells, and one request has one effect. `queued` survives a killed process
//            and ends as `placed` or `failed`.
// Threads:   any thread may call any method. Calls that can block say so, and those that wait for
//            the store have an _async form that never blocks and copies its text.
class Sale : public SaleCalls {
 public:
  // Is called once: on a worker, or before the call returns if the call is refused outright. It may
  // start further _async calls, but must not throw, destroy the sale or wait for one. Once the sale
  // is being destroyed it gets Cancelled, and a callback that keeps retrying is dropped.
  template <class Result>
  using Callback = absl::AnyInvocable<void(Result) &&>;

  // Creates the sale, or opens it as it was left. Reopening changes nothing: each option that
  // describes the sale must be left out, or equal what the sale was created with or what is in
  // force now. Otherwise, or if the sale was erased, it returns FailedPrecondition. Blocks.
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

  // Never waits for the store. With in-process reservations and limiters it never blocks.
  virtual Reply buy(const Purchase& purchase) = 0;

  // Never blocks. Calls `done(Reply)` once: before returning if the answer is known at once,
  // otherwise on a Redis client's thread, where it must be quick and must not wait for the sale or
  // destroy it. The purchase's text need not outlive this call.
  template <std::invocable<Reply> Done>
  void buy_async(const Purchase& purchase, Done done) {
    const auto refused = start_buying(purchase, [&] { return Callback<Reply>(std::move(done)); });
    // NOLINTNEXTLINE(bugprone-use-after-move): it is moved only if there is no refusal.
    if (refused) std::move(done)(*refused);
  }

  // Buys, or if that is sold out joins the waiting list and answers `waiting`. It stays `sold_out`
  // if the list is off or full, which is known from memory. To leave the list, cancel. Blocks while
  // the store takes the entry. The second form calls `done` as buy_async does, or on a worker.
  virtual Reply join_waiting_list(const Purchase& purchase) = 0;
  virtual void join_waiting_list_async(const Purchase& purchase, Callback<Reply> done) = 0;

  // An order's place on the waiting list, from 1, or 0 if it is not there. Does no I/O.
  [[nodiscard]] virtual std::int64_t waiting_place(OrderRef order) const = 0;

  // Calls back with the order as it is now, in the state `none` if there is none, and then with
  // each change that any instance stores, until the Watch is destroyed. Never blocks.
  virtual absl::StatusOr<Watch> watch(OrderRef order, Watch::Callback callback) = 0;

  // The units of an item or pool that are on sale, as far as this instance knows. Does no I/O.
  [[nodiscard]] virtual std::int64_t available(std::string_view item = {}) const = 0;

  // Asks the reservations, so polling buyers cost the store nothing. Blocks on Redis; and on the
  // store for an order that is named by id, or while this instance is not selling.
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

  // A Sale's own pause holds at once, even if the store is down. It then returns the error, and the
  // pause is stored later, by any replica or after a restart.
  absl::Status pause() override = 0;

  // The _async forms of the calls in SaleCalls.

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

  // Blocks until the store has every order accepted so far, holds that were due have expired, and
  // the feed is applied. After DeadlineExceeded nothing is lost: the work goes on.
  virtual absl::Status drain(Duration timeout) = 0;

  // Does no I/O.
  [[nodiscard]] virtual Stats stats() const = 0;

  // Stops selling on this instance, where buyers then get `unavailable`, and drains. Once that has
  // succeeded, any journal may open the sale. It returns Unavailable while it keeps a payment's
  // notice that it cannot store. Blocks for at most `timeout`; may be called again.
  virtual absl::Status shutdown(Duration timeout) = 0;

  // Deletes the sale, its orders and its journal or Redis keys for good. Only its id is remembered.
  // It returns FailedPrecondition while money is owed or may be on its way, while buyers are on the
  // waiting list, and while other replicas sell and the sale is neither paused nor closed. It
  // pauses the sale first, so if a last order then makes it refuse, the sale stays paused. Blocks
  // for at most `timeout`; may be called again.
  virtual absl::Status erase(Duration timeout) = 0;

 protected:
  Sale() = default;

  // Returns a refusal that is known at once, which then costs no allocation; or else takes a
  // callback from `later`.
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
