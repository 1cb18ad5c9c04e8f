#pragma once

#include <string>
#include <string_view>
#include <utility>

#include <absl/functional/any_invocable.h>

#include "seckill/limit/any_limiter.hpp"
#include "seckill/limit/decision.hpp"
#include "seckill/limit/detail/all_or_none.hpp"

namespace seckill::detail {

// The per-buyer limiter and the global limiter of a sale or a gate. A purchase takes a token from
// both or from neither. Either limiter may be absent.
//
// Threads: any thread may call any method.
class LimiterPair {
 public:
  using Done = absl::AnyInvocable<void(Decision) &&>;

  LimiterPair(BuyerLimiter buyer, GlobalLimiter global)
      : buyer_(std::move(buyer)), global_(std::move(global)) {}

  explicit operator bool() const noexcept { return buyer_ || global_; }

  // Returns whether either limiter is on a server.
  [[nodiscard]] bool remote() const noexcept { return buyer_.remote() || global_.remote(); }

  // Takes one token from each limiter, or none. It blocks if remote().
  [[nodiscard]] Decision try_acquire(std::string_view buyer) const {
    if (!buyer_) return global_.ask(Ask::acquire, buyer);
    if (!global_) return buyer_.ask(Ask::acquire, buyer);
    AllOrNone steps(2);
    while (!steps.finished()) {
      if (steps.limiter() == 1) {
        steps.record(global_.ask(steps.ask(), buyer));
      } else {
        steps.record(skips_buyer_limiter(steps) ? no_objection : buyer_.ask(steps.ask(), buyer));
      }
    }
    return steps.result();
  }

  // Like the call above, but never blocks, and passes the decision to `done`. It copies `buyer`.
  // The pair must live until `done` is called.
  void try_acquire(std::string_view buyer, Done done) const {
    if (!buyer_) {
      global_.ask(Ask::acquire, buyer, std::move(done));
    } else if (!global_) {
      buyer_.ask(Ask::acquire, buyer, std::move(done));
    } else {
      run_steps(AllOrNone(2), buyer, std::move(done));
    }
  }

 private:
  // Once the global limiter has refused, a per-buyer limiter on a server is not asked.
  bool skips_buyer_limiter(const AllOrNone& steps) const noexcept {
    return steps.optional() && buyer_.remote();
  }

  // Makes the next step, and continues from its callback. The buyer's limiter has index 0 and so is
  // taken from first. A bot that it refuses therefore never holds a global token.
  void run_steps(const AllOrNone& steps, std::string_view buyer, Done done) const {
    if (steps.finished() || skips_buyer_limiter(steps)) {
      std::move(done)(steps.result());
      return;
    }
    Done next = [this, later = steps, copy = std::string(buyer),
                 done = std::move(done)](const Decision& answer) mutable {
      later.record(answer);
      run_steps(later, copy, std::move(done));
    };
    if (steps.limiter() == 1) {
      global_.ask(steps.ask(), buyer, std::move(next));
    } else {
      buyer_.ask(steps.ask(), buyer, std::move(next));
    }
  }

  BuyerLimiter buyer_;
  GlobalLimiter global_;
};

}  // namespace seckill::detail
