#pragma once

// The calls of a Sale that wait, as Boost.Asio operations.
//
//   const Reply reply = co_await async_buy(sale, {.buyer = "ann"}, asio::use_awaitable);
//
// Each operation takes the arguments of the Sale call that it is named for, copies them at once,
// and completes with that call's result, which includes its errors. The handler runs on its own
// executor, which is kept running meanwhile, and never inside the initiating call. If the
// executor's context is destroyed first, the handler is destroyed with it.
//
// Cancelling ends the wait and not the work. A purchase is then `in_doubt`, and any other result is
// a Cancelled status. Calls that only read obey every type of cancellation, and the others obey
// only terminal cancellation.
//
// detail/bound_call.hpp copies the arguments, and detail/operation.hpp delivers the result.

#include <cstdint>
#include <memory>
#include <string_view>
#include <utility>

#include <boost/version.hpp>

static_assert(BOOST_VERSION >= 108100, "seckill/asio.hpp needs Boost 1.81 or newer");

#include <absl/cleanup/cleanup.h>

#include "seckill/adapters/asio/detail/bound_call.hpp"
#include "seckill/adapters/asio/detail/operation.hpp"
#include "seckill/adapters/asio/detail/unread_changes.hpp"
#include "seckill/sale/sale_interface.hpp"

namespace seckill {

// Tries to buy, as Sale::buy does. Completes with a Reply.
template <class Token>
auto async_buy(Sale& sale, const Purchase& purchase, Token&& token) {
  const auto method = [](Sale& self, auto... args) { self.buy_async(std::move(args)...); };
  return detail::async::launch<Reply>(detail::async::writes,
                                      detail::async::bound(method, sale, purchase),
                                      std::forward<Token>(token));
}

// Puts the purchase on the waiting list. Completes with a Reply.
template <class Token>
auto async_join_waiting_list(Sale& sale, const Purchase& purchase, Token&& token) {
  return detail::async::call(std::forward<Token>(token), &Sale::join_waiting_list_async, sale,
                             purchase);
}

// Reads a buyer's stored orders. Completes with a StatusOr<std::vector<Order>>.
template <class Token>
auto async_orders_of(Sale& sale, std::string_view buyer, Token&& token) {
  return detail::async::call<detail::async::reads>(std::forward<Token>(token),
                                                   &Sale::orders_of_async, sale, buyer);
}

// Reads a page of the money that is owed back. Completes with a StatusOr<std::vector<RefundDue>>.
template <class Token>
auto async_refunds_due(Sale& sale, Page page, Token&& token) {
  return detail::async::call<detail::async::reads>(std::forward<Token>(token),
                                                   &Sale::refunds_due_async, sale, page);
}

// Holds the order's stock for a payment. Completes with a StatusOr<WallTime>, the end of the hold.
template <class Token>
auto async_begin_payment(Sale& sale, OrderRef order, Token&& token) {
  return detail::async::call(std::forward<Token>(token), &Sale::begin_payment_async, sale, order);
}

// Records the provider's notice of a payment. Completes with a StatusOr<Payment>.
template <class Token>
auto async_confirm_payment(Sale& sale, OrderRef order, std::string_view payment_id, Token&& token) {
  return detail::async::call(std::forward<Token>(token), &Sale::confirm_payment_async, sale, order,
                             payment_id);
}

// Gives a held, unpaid order another cart. Completes with a Status.
template <class Token>
auto async_change_order(Sale& sale, OrderRef order, const CartChange& change, Token&& token) {
  return detail::async::call(std::forward<Token>(token), &Sale::change_order_async, sale, order,
                             change);
}

// Cancels an unpaid order. Completes with a StatusOr<OrderState>.
template <class Token>
auto async_cancel(Sale& sale, OrderRef order, Token&& token) {
  return detail::async::call(std::forward<Token>(token), &Sale::cancel_async, sale, order);
}

// Refunds part of a paid order, or all of it if `part` is {}. Completes with a
// StatusOr<OrderState>.
template <class Token>
auto async_refund(Sale& sale, OrderRef order, const Refund& part, Token&& token) {
  const auto method = [](Sale& self, auto... args) { self.refund_async(std::move(args)...); };
  return detail::async::launch<absl::StatusOr<OrderState>>(
      detail::async::writes, detail::async::bound(method, sale, order, part),
      std::forward<Token>(token));
}

// Records that a refund has been paid out. Completes with a Status.
template <class Token>
auto async_confirm_refund(Sale& sale, OrderRef order, std::string_view payment_id,
                          std::string_view refund_key, Token&& token) {
  return detail::async::call(std::forward<Token>(token), &Sale::confirm_refund_async, sale, order,
                             payment_id, refund_key);
}

// Records a chargeback, or a refund that was made at the provider. Completes with a Status.
template <class Token>
auto async_payment_reversed(Sale& sale, OrderRef order, std::string_view payment_id, Reversal how,
                            Token&& token) {
  return detail::async::call(std::forward<Token>(token), &Sale::payment_reversed_async, sale, order,
                             payment_id, how);
}

// Removes an entry from the refunds that are due, without paying it. Completes with a Status.
template <class Token>
auto async_dismiss_refund(Sale& sale, const RefundDue& due, Token&& token) {
  return detail::async::call(std::forward<Token>(token), &Sale::dismiss_refund_async, sale, due);
}

// Adds units to the stock, once for each `key`. Completes with a Status.
template <class Token>
auto async_add_stock(Sale& sale, std::int64_t units, std::string_view key, std::string_view item,
                     Token&& token) {
  const auto method = [](Sale& self, auto... args) { self.add_stock_async(std::move(args)...); };
  return detail::async::launch<absl::Status>(detail::async::writes,
                                             detail::async::bound(method, sale, units, key, item),
                                             std::forward<Token>(token));
}

// Takes unsold units out of the stock, once for each `key`. Completes with a Status.
template <class Token>
auto async_remove_stock(Sale& sale, std::int64_t units, std::string_view key, std::string_view item,
                        Token&& token) {
  return detail::async::call(std::forward<Token>(token), &Sale::remove_stock_async, sale, units,
                             key, item);
}

// Adds an item to the sale. Completes with a Status.
template <class Token>
auto async_add_item(Sale& sale, const Item& item, Token&& token) {
  return detail::async::call(std::forward<Token>(token), &Sale::add_item_async, sale, item);
}

// Changes the settings that are set in `amendment`. Completes with a Status.
template <class Token>
auto async_amend(Sale& sale, const Amendment& amendment, Token&& token) {
  return detail::async::call(std::forward<Token>(token), &Sale::amend_async, sale, amendment);
}

// Ends a pause. Completes with a Status.
template <class Token>
auto async_resume(Sale& sale, Token&& token) {
  return async_amend(sale, {.paused = false}, std::forward<Token>(token));
}

// Lets a sale go on after it halted because its store lost commits. Completes with a Status.
template <class Token>
auto async_accept_rollback(Sale& sale, Token&& token) {
  return detail::async::call(std::forward<Token>(token), &Sale::accept_rollback_async, sale);
}

// Sale has no _async form of the next six calls, so each blocks a thread of `pool`, which is an
// executor such as an asio::thread_pool's. Join the pool before destroying the sale.

// Looks up an order's state. Completes with a StatusOr<OrderState>.
template <class Executor, class Token>
auto async_order_state(Sale& sale, OrderRef order, Executor pool, Token&& token) {
  return detail::async::call_on<detail::async::reads>(std::move(pool), std::forward<Token>(token),
                                                      &Sale::order_state, sale, order);
}

// Accounts for every unit of the sale. Completes with a StatusOr<Audit>.
template <class Executor, class Token>
auto async_audit(Sale& sale, Executor pool, Token&& token) {
  return detail::async::call_on<detail::async::reads>(std::move(pool), std::forward<Token>(token),
                                                      &Sale::audit, sale);
}

// Stops selling until the sale is resumed. Completes with a Status.
template <class Executor, class Token>
auto async_pause(Sale& sale, Executor pool, Token&& token) {
  return detail::async::call_on(std::move(pool), std::forward<Token>(token), &Sale::pause, sale);
}

// Waits up to `timeout` for the queued orders to be stored. Completes with a Status.
template <class Executor, class Token>
auto async_drain(Sale& sale, Duration timeout, Executor pool, Token&& token) {
  return detail::async::call_on<detail::async::reads>(std::move(pool), std::forward<Token>(token),
                                                      &Sale::drain, sale, timeout);
}

// Stops selling on this instance, and stores its queued orders. Completes with a Status.
template <class Executor, class Token>
auto async_shutdown(Sale& sale, Duration timeout, Executor pool, Token&& token) {
  return detail::async::call_on(std::move(pool), std::forward<Token>(token), &Sale::shutdown, sale,
                                timeout);
}

// Deletes the sale and its orders from the store. Completes with a Status.
template <class Executor, class Token>
auto async_erase(Sale& sale, Duration timeout, Executor pool, Token&& token) {
  return detail::async::call_on(std::move(pool), std::forward<Token>(token), &Sale::erase, sale,
                                timeout);
}

// Makes an Asio operation of any other call that takes a callback. When the token starts the
// operation, `start(done)` is called, and must arrange for `done` to get the Result, on any thread.
// Result is a Reply, a Status or a StatusOr. Whatever `start` refers to is not copied, and so must
// last until the operation starts.
template <class Result, class Start, class Token>
auto async_call(Start start, Token&& token) {
  return detail::async::launch<Result>(detail::async::writes, std::move(start),
                                       std::forward<Token>(token));
}

// An awaitable form of Sale::watch. It yields the order as it is now, and then after each change.
// Changes are kept until they are read, so neither a slow reader nor a cancelled wait misses one.
//
// It may outlive its sale, and then gets no more changes. Destroying it cancels the wait.
class OrderChanges {
 public:
  // Starts to watch the order, and never blocks. If Sale::watch fails, every async_next() completes
  // with its error.
  OrderChanges(Sale& sale, OrderRef order) {
    absl::Cleanup closing = [unread = unread_] {
      unread->close(detail::async::cancelled<absl::Status>());
    };
    auto watch = sale.watch(order, [unread = unread_, closing = std::move(closing)](
                                       const Order& changed) { unread->put(changed); });
    if (watch.ok()) {
      watch_ = *std::move(watch);
    } else {
      unread_->close(watch.status());
    }
  }

  // Waits for the oldest unread change, and completes with an absl::StatusOr<Order>. If an earlier
  // call is still waiting, that call completes with Cancelled.
  template <class Token>
  auto async_next(Token&& token) {
    return detail::async::read_change(unread_, std::forward<Token>(token));
  }

 private:
  std::shared_ptr<detail::async::UnreadChanges> unread_ =
      std::make_shared<detail::async::UnreadChanges>();
  Watch watch_;
};

}  // namespace seckill
