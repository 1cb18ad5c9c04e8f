#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include "seckill/limit/decision.hpp"

namespace seckill {

// A shared pointer to a limiter of any type, or to none. Sales that are given the same limiter
// share its allowance.
template <bool PerBuyer>
class AnyLimiter {
 public:
  AnyLimiter() = default;

  template <class Limiter>
    requires(PerBuyer == requires(Limiter& limiter) { limiter.try_acquire(std::string_view()); })
  AnyLimiter(std::shared_ptr<Limiter> limiter)
      : calls_(limiter ? std::make_shared<Bound<Limiter>>(std::move(limiter)) : nullptr) {}

  explicit operator bool() const noexcept { return calls_ != nullptr; }

  // Without a limiter, both grant.
  Decision peek(std::string_view buyer) const { return calls_ ? calls_->peek(buyer) : unlimited; }
  Decision try_acquire(std::string_view buyer) const {
    return calls_ ? calls_->try_acquire(buyer) : unlimited;
  }

 private:
  static constexpr Decision unlimited = Decision::granted(1, Duration::zero());

  struct Calls {
    virtual ~Calls() = default;
    virtual Decision peek(std::string_view buyer) = 0;
    virtual Decision try_acquire(std::string_view buyer) = 0;
  };

  template <class Limiter>
  struct Bound final : Calls {
    explicit Bound(std::shared_ptr<Limiter> bound) : limiter(std::move(bound)) {}

    static auto with_key(std::string_view buyer, const auto& call) {
      if constexpr (PerBuyer) {
        return call(buyer);
      } else {
        return call();
      }
    }

    Decision peek(std::string_view buyer) override {
      return with_key(buyer, [this](auto... key) { return limiter->peek(key...); });
    }
    Decision try_acquire(std::string_view buyer) override {
      return with_key(buyer, [this](auto... key) { return limiter->try_acquire(key...); });
    }

    std::shared_ptr<Limiter> limiter;
  };

  std::shared_ptr<Calls> calls_;
};

using GlobalLimiter = AnyLimiter<false>;  // Such as TokenBucket or SlidingWindow.
using BuyerLimiter = AnyLimiter<true>;    // Such as Keyed<std::string, TokenBucket>.

}  // namespace seckill
