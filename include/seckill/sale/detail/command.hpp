#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/functional/any_invocable.h>

#include "seckill/sale/detail/sale_request.hpp"
#include "seckill/store/detail/order_rules.hpp"

namespace seckill::detail {

// A call that waits to share the next transaction.
struct Command {
  using Rule = absl::AnyInvocable<CallResult(SaleTransaction&, rules::MakeClaim)>;
  using Done = absl::AnyInvocable<void(CallResult) &&>;
  using Kind = SaleRequest::Kind;

  std::optional<Kind> kind{};  // Is set if the command carries out a SaleRequest.
  OrderName order{};
  // What to do in the transaction. If it is empty, `done` is merely called on a worker.
  Rule rule{};
  Done done{};
  std::string payment_id{};  // Is set for confirm_payment(), which KeptNotices retries if it fails.
  // The rule creates the order, so a purchase with the same name must not get in first.
  bool creates = false;
  CallResult result = 0;
  std::uint64_t ticket = 0;  // Its place in the queue, or the id of its StoredRequest.
  // How many times the rule has returned Aborted, which makes the next round run it again.
  int reruns = 0;

  // Runs the rule. If the store retries the transaction, this runs again, and the last result
  // counts.
  void run(SaleTransaction& txn, rules::MakeClaim make_claim) {
    // A sale halts when its store has lost commits, as in a restore from a backup. This order may
    // be among the losses, and then any result could be wrong.
    if (txn.sale().settings.halted && !order.empty()) {
      result = error(absl::StatusCode::kUnavailable, store_went_back);
    } else if (rule) {
      result = rule(txn, make_claim);
    }
  }

  // Calls `done` with the result, unless it has been called already.
  void answer() {
    if (done) std::exchange(done, nullptr)(result);
  }

  // Calls `done` with an error, on the caller's own thread, and returns true. A callback that
  // retries would recurse without end, so past a few levels this does nothing and returns false.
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

// The commands that wait for the next round, in order of arrival.
//
// Threads: any thread may call any method.
class CommandQueue {
 public:
  static constexpr std::size_t capacity = 65'536;

  // Queues the command, or fails it at once if the queue is full or closed. If its callback keeps
  // retrying, the command is queued beyond the capacity, or dropped if the queue is closed.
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

  // Takes the waiting commands, but leaves any changes of cart beyond the first `most_carts`. A
  // transaction can claim units for only so many, and would load the orders of the rest in vain.
  Commands take(std::size_t most_carts = SIZE_MAX) {
    const std::lock_guard lock(mutex_);
    Commands taken;
    std::size_t carts = 0;
    for (auto& command : std::exchange(waiting_, {})) {
      const bool left = command->kind == Command::Kind::change_order && ++carts > most_carts;
      (left ? waiting_ : taken).push_back(std::move(command));
    }
    return taken;
  }

  // Puts commands back in their places. Returns the highest ticket up to which none is waiting.
  std::uint64_t put_back(Commands commands) {
    const std::lock_guard lock(mutex_);
    std::ranges::move(commands, std::back_inserter(waiting_));
    if (!commands.empty()) std::ranges::sort(waiting_, {}, &Command::ticket);
    return waiting_.empty() ? issued_ : waiting_.front()->ticket - 1;
  }

  std::uint64_t issued() {
    const std::lock_guard lock(mutex_);
    return issued_;
  }

  // Fails every waiting command with Cancelled, and every command that is pushed later.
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
