#pragma once

#include <latch>
#include <thread>
#include <vector>

namespace seckill::test {

// Runs body(0) … body(count - 1) on threads that start together, and joins them.
template <class Body>
void race(int count, Body body) {
  std::latch start(count);
  std::vector<std::jthread> threads;
  threads.reserve(static_cast<std::size_t>(count));
  for (int index = 0; index < count; ++index) {
    threads.emplace_back([&, index] {
      start.arrive_and_wait();
      body(index);
    });
  }
}

}  // namespace seckill::test
