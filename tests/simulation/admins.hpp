#pragma once

// Any number of admins, each in the midst of a call. They poll, give up and die at any time, and
// their clock is hours ahead of the store's.

#include <algorithm>
#include <chrono>
#include <functional>
#include <list>
#include <memory>
#include <utility>

#include "seckill/sale/detail/admin_call.hpp"
#include "seckill/testing/manual_clock.hpp"
#include "simulation/story.hpp"

namespace seckill::test {

class Admins {
 public:
  using Done = std::function<void(const detail::CallResult&)>;
  static constexpr Duration patience = std::chrono::seconds(8);

  Admins(Dice& dice, OrderStore& store, SaleRecord sale)
      : dice_(dice), store_(store), sale_(std::move(sale)) {
    wrong_clock_.set(std::chrono::years(1) + std::chrono::hours(5));
  }

  void ask(const detail::SaleRequest& request, Done done) {
    if (const absl::Status checked = detail::check(sale_, request); !checked.ok()) {
      done(checked);
      return;
    }
    calls_.push_back(
        {std::make_unique<detail::AdminCall>(store_, sale_, request, patience,
                                             detail::ClockAccess::as_machine(wrong_clock_)),
         std::move(done)});
    if (step(std::prev(calls_.end()), false).value_or(absl::UnknownError("")).ok())
      reach("an admin acts alone");
  }

  void tend_one() {
    if (calls_.empty()) return;
    if (calls_.size() > 1) reach("requests wait together");
    const auto call = std::next(calls_.begin(), dice_.pick(0, std::ssize(calls_) - 1));
    if (dice_.one_in(12)) {
      reach("an admin dies");
      calls_.erase(call);
    } else if (const auto result = step(call, dice_.one_in(8))) {
      if (result->ok()) reach("an admin is answered");
      if (absl::IsDeadlineExceeded(result->status())) reach("an admin gives up");
    }
  }

  void give_up_all() {
    while (!calls_.empty()) step(calls_.begin(), true);
  }

  // After a restore, their answers could be about commits that are gone.
  void stop_listening() {
    for (Call& call : calls_) call.done = [](const detail::CallResult&) {};
  }

  // Call with the row before and after each transaction.
  static void check(const SaleRecord& before, const SaleRecord& after, WallTime now) {
    for (const StoredRequest& request : after.requests) {
      const auto old = std::ranges::find(before.requests, request.id, &StoredRequest::id);
      if (old == before.requests.end()) {
        promise(request.expires_at == now + patience, "a request expires by the store's clock");
        for (const StoredRequest& other : before.requests) {
          promise(other.expires_at <= now || std::ranges::count(after.requests, other) == 1,
                  "a request does not take another's place");
        }
      } else if (*old != request) {
        promise(old->answer.empty(), "a request is carried out at most once");
        promise(now < request.expires_at, "a request is not carried out late");
      }
    }
  }

 private:
  struct Call {
    std::unique_ptr<detail::AdminCall> pending;
    Done done;
  };

  std::optional<detail::CallResult> step(std::list<Call>::iterator call, bool last) {
    auto result = call->pending->step(last);
    tell("  admin", last, result ? result->status().ToString() : "waits");
    if (!result) return result;
    const Done done = std::move(call->done);
    calls_.erase(call);
    done(*result);
    return result;
  }

  Dice& dice_;
  OrderStore& store_;
  const SaleRecord sale_;
  ManualClock wrong_clock_;
  std::list<Call> calls_;
};

}  // namespace seckill::test
