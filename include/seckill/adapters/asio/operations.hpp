#pragma once

// The calls of a Sale that wait, as Boost.Asio operations.
//
//   const Reply reply = co_await async_buy(sale, {.buyer = "ann"}, asio::use_awaitable);
//
// Each takes the arguments of the call that it is named for, copies them at once, and completes
// with that call's result: on the handler's executor, which it keeps running, and never inside the
// initiating call. If the executor's context is destroyed first, the handler is destroyed with it.
//
// Cancelling ends the wait and not the work. A purchase is then `in_doubt`, and any other result is
// a Cancelled status. Calls that only read obey every type of cancellation; the rest only terminal.

#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>
#include <vector>

#include <boost/version.hpp>

static_assert(BOOST_VERSION >= 108100, "seckill/asio.hpp needs Boost 1.81 or newer");

#include <absl/cleanup/cleanup.h>

#include "seckill/adapters/asio/detail/bound_call.hpp"
#include "seckill/adapters/asio/detail/operation.hpp"
#include "seckill/adapters/asio/detail/unread_changes.hpp"
#include "seckill/sale/sale_interface.hpp"

namespace seckill {

template <class Token>
auto async_buy(Sale& sale, const Purchase& purchase, Token&& token) {
  const auto method = [](Sale& self, auto... args) { self.buy_async(std::move(args)...); };
  return detail::async::launch<Reply>(detail::async::writes,
                                      detail::async::bound(method, sale, purchase),
                                      std::forward<Token>(token));
}

template <class Token>
auto async_join_waiting_list(Sale& sale, const Purchase& purchase, Token&& token) {
  return detail::async::launch<Reply>(
      detail::async::writes, detail::async::bound(&Sale::join_waiting_list_async, sale, purchase),
      std::forward<Token>(token));
}

template <class Token>
auto async_orders_of(Sale& sale, std::string_view buyer, Token&& token) {
  return detail::async::launch<absl::StatusOr<std::vector<Order>>>(
      detail::async::reads, detail::async::bound(&Sale::orders_of_async, sale, buyer),
      std::forward<Token>(token));
}

template <class Token>
auto async_refunds_due(Sale& sale, Page page, Token&& token) {
  return detail::async::launch<absl::StatusOr<std::vector<RefundDue>>>(
      detail::async::reads, detail::async::bound(&Sale::refunds_due_async, sale, page),
      std::forward<Token>(token));
}

template <class Token>
auto async_begin_payment(Sale& sale, OrderRef order, Token&& token) {
  return detail::async::launch<absl::StatusOr<WallTime>>(
      detail::async::writes, detail::async::bound(&Sale::begin_payment_async, sale, order),
      std::forward<Token>(token));
}

template <class Token>
auto async_confirm_payment(Sale& sale, OrderRef order, std::string_view payment_id, Token&& token) {
  return detail::async::launch<absl::StatusOr<Payment>>(
      detail::async::writes,
      detail::async::bound(&Sale::confirm_payment_async, sale, order, payment_id),
      std::forward<Token>(token));
}

template <class Token>
auto async_change_order(Sale& sale, OrderRef order, const CartChange& change, Token&& token) {
  return detail::async::launch<absl::Status>(
      detail::async::writes, detail::async::bound(&Sale::change_order_async, sale, order, change),
      std::forward<Token>(token));
}

template <class Token>
auto async_cancel(Sale& sale, OrderRef order, Token&& token) {
  return detail::async::launch<absl::StatusOr<OrderState>>(
      detail::async::writes, detail::async::bound(&Sale::cancel_async, sale, order),
      std::forward<Token>(token));
}

template <class Token>
auto async_refund(Sale& sale, OrderRef order, const Refund& part, Token&& token) {
  const auto method = [](Sale& self, auto... args) { self.refund_async(std::move(args)...); };
  return detail::async::launch<absl::StatusOr<OrderState>>(
      detail::async::writes, detail::async::bound(method, sale, order, part),
      std::forward<Token>(token));
}

template <class Token>
auto async_confirm_refund(Sale& sale, OrderRef order, std::string_view payment_id,
                          std::string_view refund_key, Token&& token) {
  return detail::async::launch<absl::Status>(
      detail::async::writes,
      detail::async::bound(&Sale::confirm_refund_async, sale, order, payment_id, refund_key),
      std::forward<Token>(token));
}

template <class Token>
auto async_payment_reversed(Sale& sale, OrderRef order, std::string_view payment_id, Reversal how,
                            Token&& token) {
  return detail::async::launch<absl::Status>(
      detail::async::writes,
      detail::async::bound(&Sale::payment_reversed_async, sale, order, payment_id, how),
      std::forward<Token>(token));
}

template <class Token>
auto async_dismiss_refund(Sale& sale, const RefundDue& due, Token&& token) {
  return detail::async::launch<absl::Status>(
      detail::async::writes, detail::async::bound(&Sale::dismiss_refund_async, sale, due),
      std::forward<Token>(token));
}

template <class Token>
auto async_add_stock(Sale& sale, std::int64_t units, std::string_view key, std::string_view item,
                     Token&& token) {
  const auto method = [](Sale& self, auto... args) { self.add_stock_async(std::move(args)...); };
  return detail::async::launch<absl::Status>(detail::async::writes,
                                             detail::async::bound(method, sale, units, key, item),
                                             std::forward<Token>(token));
}

template <class Token>
auto async_remove_stock(Sale& sale, std::int64_t units, std::string_view key, std::string_view item,
                        Token&& token) {
  return detail::async::launch<absl::Status>(
      detail::async::writes,
      detail::async::bound(&Sale::remove_stock_async, sale, units, key, item),
      std::forward<Token>(token));
}

template <class Token>
auto async_add_item(Sale& sale, const Item& item, Token&& token) {
  return detail::async::launch<absl::Status>(
      detail::async::writes, detail::async::bound(&Sale::add_item_async, sale, item),
      std::forward<Token>(token));
}

template <class Token>
auto async_amend(Sale& sale, const Amendment& amendment, Token&& token) {
  return detail::async::launch<absl::Status>(
      detail::async::writes, detail::async::bound(&Sale::amend_async, sale, amendment),
      std::forward<Token>(token));
}

template <class Token>
auto async_resume(Sale& sale, Token&& token) {
  return async_amend(sale, {.paused = false}, std::forward<Token>(token));
}

template <class Token>
auto async_accept_rollback(Sale& sale, Token&& token) {
  return detail::async::launch<absl::Status>(
      detail::async::writes, detail::async::bound(&Sale::accept_rollback_async, sale),
      std::forward<Token>(token));
}

// The next six have no form that calls back, so each blocks a thread of `pool`, which is an
// executor such as an asio::thread_pool's. Join the pool before destroying the sale.

template <class Executor, class Token>
auto async_order_state(Sale& sale, OrderRef order, Executor pool, Token&& token) {
  return detail::async::launch<absl::StatusOr<OrderState>>(
      detail::async::reads,
      detail::async::on(std::move(pool), detail::async::bound(&Sale::order_state, sale, order)),
      std::forward<Token>(token));
}

template <class Executor, class Token>
auto async_audit(Sale& sale, Executor pool, Token&& token) {
  return detail::async::launch<absl::StatusOr<Audit>>(
      detail::async::reads,
      detail::async::on(std::move(pool), detail::async::bound(&Sale::audit, sale)),
      std::forward<Token>(token));
}

template <class Executor, class Token>
auto async_pause(Sale& sale, Executor pool, Token&& token) {
  return detail::async::launch<absl::Status>(
      detail::async::writes,
      detail::async::on(std::move(pool), detail::async::bound(&Sale::pause, sale)),
      std::forward<Token>(token));
}

template <class Executor, class Token>
auto async_drain(Sale& sale, Duration timeout, Executor pool, Token&& token) {
  return detail::async::launch<absl::Status>(
      detail::async::reads,
      detail::async::on(std::move(pool), detail::async::bound(&Sale::drain, sale, timeout)),
      std::forward<Token>(token));
}

template <class Executor, class Token>
auto async_shutdown(Sale& sale, Duration timeout, Executor pool, Token&& token) {
  return detail::async::launch<absl::Status>(
      detail::async::writes,
      detail::async::on(std::move(pool), detail::async::bound(&Sale::shutdown, sale, timeout)),
      std::forward<Token>(token));
}

template <class Executor, class Token>
auto async_erase(Sale& sale, Duration timeout, Executor pool, Token&& token) {
  return detail::async::launch<absl::Status>(
      detail::async::writes,
      detail::async::on(std::move(pool), detail::async::bound(&Sale::erase, sale, timeout)),
      std::forward<Token>(token));
}

// Any other call that calls back, from whatever thread. `start(done)` begins it, when the token
// does, and hands `done` on to get the Result: a Reply, a Status or a StatusOr. Nothing is copied,
// so what `start` refers to must last until then.
template <class Result, class Start, class Token>
auto async_call(Start start, Token&& token) {
  return detail::async::launch<Result>(detail::async::writes, std::move(start),
                                       std::forward<Token>(token));
}

// Sale::watch, to be awaited: the order as it is now, and then each change. Changes are kept until
// they are read, so neither a slow reader nor a cancelled wait misses one.
//
// It may outlive its sale, and then gets no more changes. Destroying it cancels the wait.
class OrderChanges {
 public:
  // Never blocks. If the sale refuses to watch, every async_next() gives the reason.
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

  // Completes with an absl::StatusOr<Order>. A second wait cancels one that is still waiting.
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
