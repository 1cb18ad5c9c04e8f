#pragma once

// Makes an Asio operation of any work that ends by calling back, from whatever thread.
//
// Four things race to end an operation: its result, a cancellation, its time limit, and the
// destruction of its handler's context. The first takes the handler, and the others do nothing.

#include <memory>
#include <mutex>
#include <optional>
#include <type_traits>
#include <utility>

#include <absl/status/status.h>
#include <boost/asio/append.hpp>
#include <boost/asio/associated_cancellation_slot.hpp>
#include <boost/asio/associated_executor.hpp>
#include <boost/asio/async_result.hpp>
#include <boost/asio/cancellation_type.hpp>
#include <boost/asio/executor_work_guard.hpp>
#include <boost/asio/is_executor.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/system_executor.hpp>

#include "seckill/adapters/asio/detail/shutdown_service.hpp"
#include "seckill/adapters/asio/detail/time_limit.hpp"
#include "seckill/order/purchase.hpp"

namespace seckill::detail::async {

namespace asio = boost::asio;

// The types of cancellation that an operation obeys. A write goes on after it is cancelled. So it
// cannot say how much it did, as `partial` requires, or that it did nothing, as `total` requires.
inline constexpr auto writes = asio::cancellation_type::terminal;
inline constexpr auto reads = asio::cancellation_type::all;

// Returns the result of an operation that was cancelled.
template <class Result>
Result cancelled() {
  if constexpr (std::is_same_v<Result, Reply>) {
    return {.outcome = Outcome::in_doubt};
  } else {
    return absl::CancelledError("the wait was cancelled");
  }
}

// Asio has two models of executor. io_context::strand is of the older one, which has member
// functions in place of properties.
template <class Executor>
concept StandardExecutor = asio::can_require_v<Executor, asio::execution::blocking_t::never_t> &&
                           asio::can_query_v<Executor, asio::execution::context_t>;
template <class Executor>
concept OlderExecutor = asio::is_executor<Executor>::value;

// Returns the executor on which to queue a handler that has `executor`. That is the same one,
// unless it can only run handlers inline. Then a system thread dispatches the handler.
template <class Executor>
auto queue_for(const Executor& executor) {
  if constexpr (StandardExecutor<Executor> || OlderExecutor<Executor>) {
    return executor;
  } else {
    return asio::system_executor();
  }
}

template <class Executor>
asio::execution_context& context_of(const Executor& executor) {
  if constexpr (StandardExecutor<Executor>) {
    return asio::query(executor, asio::execution::context);
  } else {
    return executor.context();
  }
}

// The part of an operation that does not depend on the handler's type.
template <class Result>
class PendingResult : public TrackedOperation,
                      public std::enable_shared_from_this<PendingResult<Result>> {
 public:
  // Queues the handler with `result`, unless the operation has ended.
  virtual void finish(Result result) = 0;
};

// Holds a handler until the operation ends.
template <class Result, class Handler>
class Operation final : public PendingResult<Result> {
 public:
  explicit Operation(Handler handler) : handler_(std::move(handler)) {}

  // Keeps the handler's context running, and listens for the other ways to end. Call it after the
  // work has begun: most purchases have their answer by then, and so pay for none of this.
  template <class Limit>
  void wait(asio::cancellation_type obeyed, const Limit& limit) {
    const std::lock_guard lock(mutex_);
    if (ended_ || !handler_) return;
    const Executor executor = asio::get_associated_executor(*handler_);
    auto slot = asio::get_associated_cancellation_slot(*handler_);
    work_.emplace(executor);
    // Only the handler's thread may clear the slot. With a weak pointer, it need never be cleared.
    const auto cancel = [weak = this->weak_from_this(), obeyed](asio::cancellation_type type) {
      if ((type & obeyed) == asio::cancellation_type::none) return;
      if (const auto pending = weak.lock()) pending->finish(cancelled<Result>());
    };
    if (slot.is_connected()) slot.assign(cancel);
    const auto queue = queue_for(executor);
    if constexpr (!std::is_same_v<Limit, NoTimeLimit>) timer_ = limit.start(queue, cancel);
    asio::use_service<ShutdownService>(context_of(queue)).track(this->shared_from_this());
  }

  void finish(Result result) override {
    end([&](Handler& handler) {
      auto call = asio::append(std::move(handler), std::move(result));
      if constexpr (StandardExecutor<Executor> || OlderExecutor<Executor>) {
        asio::post(std::move(call));
      } else {
        asio::post(asio::system_executor(), std::move(call));
      }
    });
  }

  void abandon() override {
    end([](Handler&) {});
  }

 private:
  using Executor = asio::associated_executor_t<Handler>;

  // Gives the handler to `use`, if no other call has. It holds the lock until it has let go of the
  // context, so that abandon() makes the context's destructor wait for that.
  void end(const auto& use) {
    const std::lock_guard lock(mutex_);
    if (std::exchange(ended_, true) || !handler_) return;
    Handler& handler = *handler_;
    timer_.reset();
    use(handler);
    work_.reset();
    handler_.reset();
    this->released.store(true);
  }

  // The mutex is recursive, since destroying a handler may destroy the callback that finishes this
  // operation.
  std::recursive_mutex mutex_;
  bool ended_ = false;
  std::optional<Handler> handler_;
  std::optional<asio::executor_work_guard<Executor>> work_;
  std::shared_ptr<void> timer_;
};

// The callback that the work is given. If it is destroyed uncalled, the operation is cancelled.
template <class Result>
class Done {
 public:
  explicit Done(std::shared_ptr<PendingResult<Result>> operation)
      : operation_(std::move(operation)) {}
  Done(Done&&) noexcept = default;
  Done& operator=(Done&&) = delete;

  ~Done() {
    if (operation_) operation_->finish(cancelled<Result>());
  }

  void operator()(Result result) && {
    std::exchange(operation_, nullptr)->finish(std::move(result));
  }

 private:
  std::shared_ptr<PendingResult<Result>> operation_;
};

// Begins an operation now, by calling `start(Done<Result>)`.
template <class Result>
struct BeginOperation {
  // Every argument is taken by value, since the handler may run on another thread, and free the
  // originals, before this returns.
  template <class Handler>
  void operator()(Handler handler, asio::cancellation_type obeyed, auto start, auto limit) const {
    const auto operation = std::make_shared<Operation<Result, Handler>>(std::move(handler));
    std::move(start)(Done<Result>(operation));
    operation->wait(obeyed, limit);
  }
};

// Returns an operation that calls `start(Done<Result>)` when the token begins it, which may be much
// later. It obeys the types of cancellation in `obeyed`.
template <class Result, class Start, class Token>
auto launch(asio::cancellation_type obeyed, Start start, Token&& token) {
  return with_time_limit(std::forward<Token>(token), [&]<class Inner>(Inner&& inner, auto limit) {
    return asio::async_initiate<Inner, void(Result)>(BeginOperation<Result>(), inner, obeyed,
                                                     std::move(start), limit);
  });
}

}  // namespace seckill::detail::async
