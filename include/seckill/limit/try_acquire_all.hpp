#pragma once

#include <cstddef>
#include <cstdint>
#include <type_traits>

#include "seckill/limit/decision.hpp"
#include "seckill/limit/detail/all_or_none.hpp"

namespace seckill {

// A limiter that takes no key, such as a TokenBucket, a RedisSlidingWindow or `users.at(key)`.
template <class Limiter>
concept SingleLimiter = requires(Limiter& limiter, std::int64_t n) {
  limiter.peek(n);
  limiter.try_acquire(n);
  limiter.put_back(n);
  limiter.try_acquire();
};

// Takes n tokens from every limiter, or from none. A grant has the figures of the limiter with the
// fewest tokens left; among equals, of the limiter that takes longest to refill. A refusal has the
// figures of the limiter with the longest wait. Decision::limit() says which limit that is.
//
// It holds no lock across the limiters. If another caller takes one limiter's last tokens midway,
// the tokens already taken from the others are put back, and are unavailable until then. The call
// blocks if one of the limiters does.
template <SingleLimiter... Limiters>
  requires(sizeof...(Limiters) > 0)
Decision try_acquire_all(std::int64_t n, Limiters&&... limiters) {
  detail::AllOrNone steps(sizeof...(Limiters));
  const auto step = [&]<class Limiter>(std::size_t index, Limiter& limiter) {
    if (index != steps.limiter()) return;
    const bool skip = detail::is_remote<std::remove_const_t<Limiter>> && steps.optional();
    steps.record(skip ? detail::no_objection : detail::call_limiter(limiter, steps.ask(), n));
  };
  while (!steps.finished()) {
    std::size_t index = 0;
    (step(index++, limiters), ...);
  }
  return steps.result();
}

// Takes one token from every limiter, or from none.
template <SingleLimiter... Limiters>
  requires(sizeof...(Limiters) > 0)
Decision try_acquire_all(Limiters&&... limiters) {
  return try_acquire_all(1, limiters...);
}

}  // namespace seckill
