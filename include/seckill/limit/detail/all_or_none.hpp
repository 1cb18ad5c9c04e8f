#pragma once

#include <cstddef>
#include <cstdint>

#include "seckill/limit/decision.hpp"

namespace seckill::detail {

// Which method of a limiter to call.
enum class Ask : std::uint8_t { peek, acquire, put_back };

// True for a limiter whose state is on a server.
template <class Limiter>
inline constexpr bool is_remote = requires { &Limiter::try_acquire_async; };

// Stands in for the decision of a limiter that is absent, or was not asked.
inline constexpr Decision no_objection = Decision::granted(1, Duration::zero());

// Makes the call that `what` names. `arguments` are the key, if the limiter takes one, and the
// count.
Decision call_limiter(auto& limiter, Ask what, const auto&... arguments) {
  if (what == Ask::peek) return limiter.peek(arguments...);
  if (what == Ask::acquire) return limiter.try_acquire(arguments...);
  // A limiter of the user's own need not have this call.
  if constexpr (requires { limiter.put_back(arguments...); }) (void)limiter.put_back(arguments...);
  return no_objection;
}

// The steps that take tokens from several limiters, or from none. This class calls no limiter
// itself, so both blocking and asynchronous callers can follow its steps.
//
// It peeks at all limiters but the first, and then takes from each in order. So a limiter that has
// no tokens costs the others nothing, even for an instant. Tokens are taken and put back only when
// another caller gets in between the peek and the take.
class AllOrNone {
 public:
  // There must be at least one limiter.
  explicit AllOrNone(std::size_t limiters) noexcept
      : limiters_(limiters), next_(limiters - 1), ask_(next_ > 0 ? Ask::peek : Ask::acquire) {}

  bool finished() const noexcept { return next_ >= limiters_; }

  // These return the index of the limiter to call next, and which call to make.
  std::size_t limiter() const noexcept { return next_; }
  Ask ask() const noexcept { return ask_; }

  // Returns true if the request is already refused, and the next step could only find a longer
  // wait. The caller should skip such a step if it would cost a round trip.
  bool optional() const noexcept { return ask_ == Ask::peek && !result_; }

  // Records the limiter's decision, and moves to the next step.
  void record(const Decision& answer) noexcept {
    if (ask_ == Ask::acquire && answer) {
      if (next_++ == 0 || is_tighter(answer)) result_ = answer;
      return;
    }
    if (ask_ != Ask::put_back && !answer &&
        (result_ || answer.retry_after() > result_.retry_after())) {
      result_ = answer;
    }
    if (ask_ == Ask::acquire) ask_ = Ask::put_back;
    // Peeks and put-backs go backwards. After the first limiter, the index wraps, which finishes.
    if (--next_ == 0 && result_) ask_ = Ask::acquire;
  }

  // Returns the tightest grant, or the refusal with the longest wait.
  const Decision& result() const noexcept { return result_; }

 private:
  // Of two grants, the tighter left fewer tokens, or as many and takes longer to refill.
  bool is_tighter(const Decision& grant) const noexcept {
    if (grant.remaining() != result_.remaining()) return grant.remaining() < result_.remaining();
    return grant.reset_after() > result_.reset_after();
  }

  std::size_t limiters_;
  std::size_t next_;
  Ask ask_;
  Decision result_ = no_objection;
};

}  // namespace seckill::detail
