#pragma once

#include <string>
#include <string_view>
#include <utility>

#include <absl/functional/any_invocable.h>

#include "seckill/limit/any_limiter.hpp"
#include "seckill/limit/decision.hpp"

namespace seckill::detail {

// A sale's two limiters, asked as one. Either may be missing. Threads: any thread may call any
// method.
class LimiterPair {
 public:
  using Done = absl::AnyInvocable<void(Decision) &&>;

  LimiterPair(BuyerLimiter buyer, GlobalLimiter global)
      : buyer_(std::move(buyer)), global_(std::move(global)) {}

  explicit operator bool() const noexcept { return buyer_ || global_; }

  // Whether one of them asks a server, so that the first try_acquire() blocks.
  [[nodiscard]] bool remote() const noexcept { return buyer_.remote() || global_.remote(); }

  [[nodiscard]] Decision try_acquire(std::string_view buyer) const {
    for (int stage = first_stage();; ++stage) {
      if (const Decision decision = ask(stage, buyer); !decision || stage == last_stage) {
        return decision;
      }
    }
  }

  // Never blocks, and copies `buyer`. The pair must live until `done` is called.
  void try_acquire(std::string_view buyer, Done done) const {
    walk(first_stage(), buyer, std::move(done));
  }

 private:
  // The buyer's own limit comes before the global one, or a bot could spend everyone's tokens. The
  // look before both keeps a crowd that would be refused anyway from spending its own.
  static constexpr int last_stage = 2;
  int first_stage() const noexcept { return global_ && buyer_ ? 0 : 1; }

  Decision ask(int stage, std::string_view buyer) const {
    if (stage == 1) return buyer_.ask(Ask::acquire, buyer);
    return global_.ask(stage == 0 ? Ask::peek : Ask::acquire, buyer);
  }

  void walk(int stage, std::string_view buyer, Done done) const {
    Done next = [this, stage, copy = std::string(buyer),
                 done = std::move(done)](Decision decision) mutable {
      if (!decision || stage == last_stage) {
        std::move(done)(decision);
      } else {
        walk(stage + 1, copy, std::move(done));
      }
    };
    if (stage == 1) {
      buyer_.ask(Ask::acquire, buyer, std::move(next));
    } else {
      global_.ask(stage == 0 ? Ask::peek : Ask::acquire, buyer, std::move(next));
    }
  }

  BuyerLimiter buyer_;
  GlobalLimiter global_;
};

}  // namespace seckill::detail
