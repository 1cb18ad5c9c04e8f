#pragma once

// Supports the tokens asio::cancel_after and asio::cancel_at, which came with Boost 1.86.
//
// Asio would start their timer on the executor of the operation's I/O object, and a Sale has none.
// The system executor cannot stand in: its timer would outlive the handler's io_context, and then
// post to it. So we take the limit out of the token, and the operation runs the timer itself.

#include <chrono>
#include <memory>
#include <utility>

#include <boost/asio/basic_waitable_timer.hpp>
#include <boost/asio/cancellation_type.hpp>
#include <boost/asio/deferred.hpp>

namespace seckill::detail::async {

struct NoTimeLimit {};

// `When` is a duration, which counts from the start of the operation, or a time point of `Clock`.
template <class Clock, class When>
struct TimeLimit {
  When when;
  boost::asio::cancellation_type type;

  // Calls `expire(type)` on `executor` when the time is up, unless the result is destroyed first.
  template <class Executor>
  std::shared_ptr<void> start(const Executor& executor, auto expire) const {
    using Timer =
        boost::asio::basic_waitable_timer<Clock, boost::asio::wait_traits<Clock>, Executor>;
    auto timer = std::make_shared<Timer>(executor, when);
    timer->async_wait([expire, type = type](boost::system::error_code destroyed) {
      if (!destroyed) expire(type);
    });
    return timer;
  }
};

// Returns the token inside a cancel_after or cancel_at. If there is none, it returns `deferred`.
template <class Token>
decltype(auto) inner_token(Token&& token) {
  if constexpr (requires { token.token_; }) {
    return (std::forward<Token>(token).token_);
  } else {
    return boost::asio::deferred_t();
  }
}

// Returns `initiate(token, limit)`, with the time limit taken out of the token if it has one. The
// tokens are known by their members, which Asio leaves public. A token that brings its own timer
// needs no executor, so it is left to Asio.
template <class Token>
auto with_time_limit(Token&& token, auto initiate) {
  constexpr bool needs_timer = requires { token.cancel_type_; } && !requires { token.timer_; };
  if constexpr (needs_timer && requires { token.timeout_; }) {
    using Limit = TimeLimit<std::chrono::steady_clock, decltype(token.timeout_)>;
    const Limit limit{token.timeout_, token.cancel_type_};
    return initiate(inner_token(std::forward<Token>(token)), limit);
  } else if constexpr (needs_timer && requires { token.expiry_; }) {
    using When = decltype(token.expiry_);
    const TimeLimit<typename When::clock, When> limit{token.expiry_, token.cancel_type_};
    return initiate(inner_token(std::forward<Token>(token)), limit);
  } else {
    return initiate(std::forward<Token>(token), NoTimeLimit());
  }
}

}  // namespace seckill::detail::async
