#pragma once

#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include <absl/functional/any_invocable.h>

#include "seckill/sale/detail/sale_request.hpp"
#include "seckill/store/detail/order_rules.hpp"

namespace seckill::detail {

// A call that waits to share the next transaction.
struct Command {
  using Rule = absl::AnyInvocable<CallResult(SaleTransaction&, rules::Reserve)>;
  using Done = absl::AnyInvocable<void(CallResult) &&>;

  OrderName order{};
  Rule rule{};  // Without one, the command only waits for its turn on a worker.
  Done done{};
  std::string payment_id{};  // Set for the notice of a payment, which is kept if it fails.
  bool creates = false;  // It stores its order, which a purchase of that name must not overtake.
  bool erases = false;   // It erases the sale, after all else that the transaction does.
  bool changes_cart = false;
  CallResult result = 0;
  std::uint64_t ticket = 0;  // Its place in the queue, or the id of its StoredRequest.
  int rounds = 0;

  // It may be run more than once, and the last result counts.
  void run(SaleTransaction& txn, rules::Reserve reserve) {
    // The order may be one that the store has lost, and then any answer could be wrong.
    if (txn.sale().settings.halted && !order.empty()) {
      result = error(absl::StatusCode::kUnavailable, store_went_back);
    } else if (rule) {
      result = rule(txn, reserve);
    }
  }

  // Only the first call does anything.
  void answer() {
    if (done) std::exchange(done, nullptr)(result);
  }

  // Answers with an error on the caller's own thread. A callback that retries would then recurse
  // without end, so past a few levels this returns false instead.
  bool refuse(absl::Status why) {
    static thread_local int depth = 0;
    if (depth == 4) return false;
    result = std::move(why);
    ++depth;
    answer();
    --depth;
    return true;
  }
};

using Commands = std::vector<std::unique_ptr<Command>>;

// Commands in order of arrival. Threads: any thread may call any method.
class CommandQueue {
 public:
  static constexpr std::size_t capacity = 65'536;

  // A command that it cannot take is answered here. If its callback insists on retrying, the
  // command is taken beyond the capacity, or dropped if the queue is closed.
  void push(std::unique_ptr<Command> command) {
    std::unique_lock lock(mutex_);
    if (closed_ || waiting_.size() >= capacity) {
      const absl::Status why = closed_
                                   ? destroyed()
                                   : error(absl::StatusCode::kResourceExhausted,
                                           "too many calls are waiting for the store; try again");
      lock.unlock();
      if (command->refuse(why)) return;
      lock.lock();
      if (closed_) return;
    }
    command->ticket = ++issued_;
    waiting_.push_back(std::move(command));
  }

  Commands take() {
    const std::lock_guard lock(mutex_);
    return std::exchange(waiting_, {});
  }

  // Returns commands to the front. Gives the ticket up to which none is waiting.
  std::uint64_t put_back(Commands commands) {
    const std::lock_guard lock(mutex_);
    waiting_.insert(waiting_.begin(), std::make_move_iterator(commands.begin()),
                    std::make_move_iterator(commands.end()));
    return waiting_.empty() ? issued_ : waiting_.front()->ticket - 1;
  }

  std::uint64_t issued() {
    const std::lock_guard lock(mutex_);
    return issued_;
  }

  // Answers all that wait, and all that come.
  void close() {
    {
      const std::lock_guard lock(mutex_);
      closed_ = true;
    }
    for (const auto& command : take()) command->refuse(destroyed());
  }

 private:
  static absl::Status destroyed() {
    return error(absl::StatusCode::kCancelled, "the sale was destroyed");
  }

  std::mutex mutex_;
  Commands waiting_;
  std::uint64_t issued_ = 0;
  bool closed_ = false;
};

}  // namespace seckill::detail
