#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "seckill/sale/audit.hpp"
#include "seckill/sale/detail/sale_request.hpp"

namespace seckill {

// The calls that a Sale and a SaleAdmin have in common. A running engine carries them out, with its
// reservations, its waiting list and its store's hook. If the sale was shut down, an admin applies
// the same rules itself.
//
// A call that changes the sale blocks until the store has committed, and shares that transaction
// with whatever else is waiting. It works on an order that is still queued, and is safe to repeat.
//
// Errors: InvalidArgument is about the arguments, and AlreadyExists about a key that was used for
//         something else. FailedPrecondition means that the order's state or your hook rules the
//         call out, and NotFound that the sale was erased. After any other error the call may or
//         may not have taken effect, so repeat it.
// Threads: any thread may call any method.
class SaleCalls {
 public:
  virtual ~SaleCalls() = default;

  // Returns the order's id: 32 letters and digits, the same on every instance, whether or not the
  // order exists. Does no I/O.
  [[nodiscard]] virtual std::string order_id(OrderRef order) const = 0;

  // Returns a buyer's stored orders, oldest first. Blocks.
  virtual absl::StatusOr<std::vector<Order>> orders_of(std::string_view buyer) const = 0;

  // Returns a page of the money that is owed back, oldest first. Each entry stays listed until
  // confirm_refund(). Blocks.
  virtual absl::StatusOr<std::vector<RefundDue>> refunds_due(Page page = {}) const = 0;

  // Returns an account of where every unit is, without stopping buyers. Blocks while the store sums
  // its orders.
  virtual absl::StatusOr<Audit> audit() const = 0;

  // Records the provider's notice of a payment, and returns what became of the money.
  //
  // A payment that misses the order's deadline may still succeed. The order keeps its hold until a
  // background sweep stores its expiry, a little after the deadline. From then on, the result is
  // `paid` only if the order fits the buyer's caps, and its whole cart is still in stock after
  // queued orders and the waiting list have had their units. Otherwise it is `refund_due`.
  //
  // Early or late, the result is also `refund_due` if a sale with Deduct::on_payment has sold out,
  // or if the store's hook (your code, which runs in the same transaction) refuses for good to let
  // the order be held again or paid.
  //
  // Returns Unavailable if the hook fails in any other way, or while a paused sale's waiting list
  // may want the units. Repeat the call after such an error, to learn the result. Meanwhile a Sale
  // keeps the notice in memory and retries it too, so the order may change without another call.
  absl::StatusOr<Payment> confirm_payment(OrderRef order, std::string_view payment_id) {
    return run<absl::StatusOr<Payment>>(
        Request::on_order(Kind::confirm_payment, order, payment_id));
  }

  // Records that the provider has returned the money of one entry of refunds_due(). `refund_key` is
  // that entry's key. Returns InvalidArgument if there is no such entry.
  absl::Status confirm_refund(OrderRef order, std::string_view payment_id,
                              std::string_view refund_key) {
    return run(Request::on_order(Kind::confirm_refund, order, payment_id, refund_key));
  }

  // Records that the provider has taken a payment back unasked, as in a chargeback. The order that
  // it paid is cancelled, and nothing of it is owed any more. It may come before confirm_payment().
  absl::Status payment_reversed(OrderRef order, std::string_view payment_id, Reversal how = {}) {
    return run(Request::to_reverse(order, payment_id, how));
  }

  // Takes an entry off refunds_due() although no money went back, because it was a mistake.
  absl::Status dismiss_refund(const RefundDue& due) { return run(Request::to_dismiss(due)); }

  // Gives a held, unpaid order another cart, once for each key. The order takes only the
  // difference, all or nothing, and keeps its deadline. Units that it gives up go to the waiting
  // list. Units that it adds must be on sale now, and must fit the buyer's caps.
  //
  // Returns FailedPrecondition, and leaves the old cart, if the new one does not fit, in which case
  // the message names the item or pool; or if the order is not held, or begin_payment() was called
  // for it.
  absl::Status change_order(OrderRef order, const CartChange& change) {
    return run(Request::on_cart(Kind::change_order, order, change));
  }

  // Cancels an unpaid order for good, or takes it off the waiting list, and returns its state
  // afterwards. An order that is paid, failed or `refund_due` is left as it is.
  absl::StatusOr<OrderState> cancel(OrderRef order) {
    return run<absl::StatusOr<OrderState>>(Request::on_order(Kind::cancel, order));
  }

  // Takes back a paid order or part of it, and lists the money in refunds_due(). Returns the
  // order's state afterwards. If the order is not paid, a whole refund changes nothing, and a
  // partial one returns FailedPrecondition.
  absl::StatusOr<OrderState> refund(OrderRef order, const Refund& part = {}) {
    return run<absl::StatusOr<OrderState>>(Request::to_refund(order, part));
  }

  // Adds units to an item or pool, once for each `key`. Leave `item` empty in a sale without items.
  // Returns InvalidArgument if there is no such item.
  absl::Status add_stock(std::int64_t units, std::string_view key, std::string_view item = {}) {
    return run(Request::on_stock(Kind::add_stock, units, key, item));
  }

  // Removes units of an item or pool, once for each `key`. If fewer are unsold, it removes nothing
  // and returns FailedPrecondition.
  absl::Status remove_stock(std::int64_t units, std::string_view key, std::string_view item = {}) {
    return run(Request::on_stock(Kind::remove_stock, units, key, item));
  }

  // Adds an item to the sale. Returns FailedPrecondition if the sale was not created with items,
  // and AlreadyExists if it has a different item with this id.
  absl::Status add_item(const Item& item) { return run({.kind = Kind::add_item, .item = item}); }

  // Changes the settings that are set in the argument, and leaves the others. The change is stored,
  // so it reaches every replica and survives a restart. With `item`, it changes that item's hours.
  absl::Status amend(const Amendment& amendment) {
    return run({.kind = Kind::amend, .amendment = amendment});
  }

  // pause() makes new purchases return `not_open`, until resume(). Payments and expiry carry on.
  virtual absl::Status pause() { return amend({.paused = true}); }
  absl::Status resume() { return amend({.paused = false}); }

  // Lets the sale sell again after it has halted because its store lost commits, as in a restore
  // from a backup. The sale continues from what the store now has.
  absl::Status accept_rollback() { return run({.kind = Kind::accept_rollback}); }

 protected:
  using Request = detail::SaleRequest;
  using Kind = Request::Kind;

  SaleCalls() = default;
  SaleCalls(const SaleCalls&) = default;
  SaleCalls& operator=(const SaleCalls&) = default;

  // Has an engine carry the request out, and waits for the result.
  virtual detail::CallResult call(Request request) = 0;

  template <class Result = absl::Status>
  Result run(Request request) {
    return detail::from_call_result<Result>(call(std::move(request)));
  }
};

}  // namespace seckill
