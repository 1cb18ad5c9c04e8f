#pragma once

#include <atomic>
#include <cstdint>

#include "support/threads.hpp"

namespace seckill::test {

// How many of `requests` calls to ask() are granted.
template <class Ask>
int grants(int requests, Ask ask) {
  int granted = 0;
  for (int i = 0; i < requests; ++i) granted += ask() ? 1 : 0;
  return granted;
}

// The same, with that many calls from each of 16 threads.
template <class Ask>
int racing_grants(int requests, Ask ask) {
  std::atomic<int> granted = 0;
  race(16, [&](int) { granted += grants(requests, ask); });
  return granted;
}

// Takes single tokens until refused, and counts them.
template <class Limiter>
std::int64_t exhaust(Limiter& limiter) {
  std::int64_t taken = 0;
  while (limiter.try_acquire()) ++taken;
  return taken;
}

}  // namespace seckill::test
