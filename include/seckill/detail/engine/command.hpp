#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <iterator>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include <absl/functional/any_invocable.h>
#include <absl/status/status.h>

#include "seckill/detail/engine/ledger.hpp"

namespace seckill::detail {

// Whether a command would have an expired order take stock again.
enum class Retake : std::uint8_t { never, once, always };

// A payment, cancel, refund or restock, waiting to share the writer's next transaction.
class Command {
 public:
  Command(OrderRef order, Retake retake) : buyer_(order.buyer), key_(order.key), retake_(retake) {}
  virtual ~Command() = default;

  [[nodiscard]] OrderRef ref() const noexcept { return {buyer_, key_}; }

  // May run more than once; the last run counts. `outbox` says whether the pending orders could be
  // read. If not, an order that the store lacks may yet be on its way.
  void run(Ledger& ledger, const absl::Status& outbox) {
    const Order* order = ledger.find(ref());
    wanted.reset();
    if (!order && !buyer_.empty() && !outbox.ok()) {
      fail(outbox);
    } else if (order && wants_stock(*order)) {
      wanted = *order;
    } else {
      decide(ledger);
    }
  }

  virtual void fail(const absl::Status& why) = 0;  // Replaces what run() decided.
  virtual void answer() = 0;

  std::optional<Order> wanted;   // If set, nothing is decided until this has tried for stock.
  std::optional<Order> granted;  // The order when the reservations last gave it stock.
  std::uint64_t refused_at = 0;  // The order's sequence when it was refused stock.
  int attempts = 0;
  std::uint64_t ticket = 0;

 private:
  virtual void decide(Ledger& ledger) = 0;

  bool wants_stock(const Order& order) const noexcept {
    const bool store_refused =
        granted && order.sequence != granted->sequence && order.retakes == granted->retakes;
    return order.state == OrderState::expired && !store_refused && order.sequence != refused_at &&
           (retake_ == Retake::always || (retake_ == Retake::once && order.retakes == 0));
  }

  std::string buyer_;
  std::string key_;
  Retake retake_;
};

// `Result` is a Status or a StatusOr.
template <class Result>
class CommandFor final : public Command {
 public:
  using Rule = absl::AnyInvocable<Result(Ledger&, OrderRef)>;
  using Done = absl::AnyInvocable<void(Result) &&>;

  CommandFor(OrderRef order, Retake retake, Rule rule, Done done)
      : Command(order, retake), rule_(std::move(rule)), done_(std::move(done)) {}

  void fail(const absl::Status& why) override { result_ = why; }
  void answer() override { std::move(done_)(std::move(result_)); }

 private:
  void decide(Ledger& ledger) override { result_ = rule_(ledger, ref()); }

  Rule rule_;
  Done done_;
  Result result_;
};

using Commands = std::vector<std::unique_ptr<Command>>;

// Commands in order of arrival. Threads: any thread may call any method.
class CommandQueue {
 public:
  static constexpr std::size_t capacity = 65'536;

  static absl::Status destroyed() {
    return absl::CancelledError("seckill: the sale was destroyed");
  }

  // Unless it fails, takes `command`.
  absl::Status push(std::unique_ptr<Command>& command) {
    const std::lock_guard lock(mutex_);
    if (closed_) return destroyed();
    if (waiting_.size() >= capacity) {
      return absl::ResourceExhaustedError(
          "seckill: too many calls are waiting for the store; try again");
    }
    command->ticket = ++issued_;
    waiting_.push_back(std::move(command));
    return absl::OkStatus();
  }

  Commands take(std::size_t limit) {
    const std::lock_guard lock(mutex_);
    const auto end =
        waiting_.begin() + static_cast<std::ptrdiff_t>(std::min(limit, waiting_.size()));
    Commands taken(std::make_move_iterator(waiting_.begin()), std::make_move_iterator(end));
    waiting_.erase(waiting_.begin(), end);
    return taken;
  }

  // Returns commands to the front. Gives the ticket up to which none is waiting.
  std::uint64_t put_back(Commands commands) {
    const std::lock_guard lock(mutex_);
    while (!commands.empty()) {
      waiting_.push_front(std::move(commands.back()));
      commands.pop_back();
    }
    return waiting_.empty() ? issued_ : waiting_.front()->ticket - 1;
  }

  std::uint64_t issued() {
    const std::lock_guard lock(mutex_);
    return issued_;
  }

  void close() {
    const std::lock_guard lock(mutex_);
    closed_ = true;
  }

 private:
  std::mutex mutex_;
  std::deque<std::unique_ptr<Command>> waiting_;
  std::uint64_t issued_ = 0;
  bool closed_ = false;
};

}  // namespace seckill::detail
