#pragma once

#include <memory>
#include <string_view>
#include <utility>

#include <absl/functional/any_invocable.h>

#include "seckill/limit/decision.hpp"
#include "seckill/limit/detail/all_or_none.hpp"

namespace seckill {

// Holds a std::shared_ptr to a limiter of any type, or nothing. Assign the pointer to it. Sales and
// gates that are given the same limiter share its allowance.
//
// Threads: any thread may call any method.
template <bool PerBuyer>
class AnyLimiter {
 public:
  using Ask = detail::Ask;
  using Done = absl::AnyInvocable<void(Decision) &&>;

  AnyLimiter() = default;

  template <class Limiter>
    requires(PerBuyer == requires(Limiter& limiter) { limiter.try_acquire(std::string_view()); })
  AnyLimiter(std::shared_ptr<Limiter> limiter)
      : limiter_(std::move(limiter)), ask_(&ask_now<Limiter>) {
    if constexpr (detail::is_remote<Limiter>) ask_async_ = &ask_later<Limiter>;
  }

  // Returns whether it holds a limiter.
  explicit operator bool() const noexcept { return limiter_ != nullptr; }

  // Returns whether the limiter is on a server, so that a call takes a round trip.
  [[nodiscard]] bool remote() const noexcept { return limiter_ && ask_async_ != nullptr; }

  // Peeks at, takes or puts back one token, and returns the decision. It blocks if remote().
  // Without a limiter, it grants.
  Decision ask(Ask what, std::string_view buyer) const {
    return limiter_ ? ask_(limiter_.get(), what, buyer) : detail::no_objection;
  }

  // Like the call above, but never blocks. It passes the decision to `done`, at once unless
  // remote().
  void ask(Ask what, std::string_view buyer, Done done) const {
    if (remote()) {
      ask_async_(limiter_.get(), what, buyer, std::move(done));
    } else {
      std::move(done)(ask(what, buyer));
    }
  }

 private:
  // Returns call(limiter, buyer), or call(limiter) for a limiter that takes no key.
  template <class Limiter>
  static auto with_key(void* limiter, [[maybe_unused]] std::string_view buyer, const auto& call) {
    if constexpr (PerBuyer) {
      return call(*static_cast<Limiter*>(limiter), buyer);
    } else {
      return call(*static_cast<Limiter*>(limiter));
    }
  }

  template <class Limiter>
  static Decision ask_now(void* held, Ask what, std::string_view buyer) {
    return with_key<Limiter>(held, buyer, [&](Limiter& limiter, auto... key) {
      return detail::call_limiter(limiter, what, key...);
    });
  }

  template <class Limiter>
  static void ask_later(void* held, Ask what, std::string_view buyer, Done done) {
    with_key<Limiter>(held, buyer, [&](Limiter& limiter, auto... key) {
      if (what == Ask::peek) {
        limiter.peek_async(key..., 1, std::move(done));
      } else if (what == Ask::acquire) {
        limiter.try_acquire_async(key..., 1, std::move(done));
      } else if constexpr (requires { &Limiter::put_back_async; }) {
        limiter.put_back_async(key..., 1, [done = std::move(done)](const auto& /*status*/) mutable {
          std::move(done)(detail::no_objection);
        });
      } else {
        std::move(done)(detail::no_objection);
      }
    });
  }

  std::shared_ptr<void> limiter_;
  Decision (*ask_)(void*, Ask, std::string_view) = nullptr;
  void (*ask_async_)(void*, Ask, std::string_view, Done) = nullptr;
};

using GlobalLimiter = AnyLimiter<false>;  // Such as TokenBucket or RedisSlidingWindow.
using BuyerLimiter = AnyLimiter<true>;    // Such as Keyed<std::string, TokenBucket>.

}  // namespace seckill
