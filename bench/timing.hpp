#pragma once

// Timing for studies.

#include <chrono>
#include <cstddef>
#include <string>
#include <thread>
#include <vector>

#include "crowd.hpp"
#include "round.hpp"
#include "study.hpp"

namespace seckill::bench {

class Stopwatch {
 public:
  double seconds() const {
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start_).count();
  }
  double ms() const { return seconds() * 1000; }

 private:
  std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
};

inline double per_second(std::size_t count, const Stopwatch& watch) {
  return static_cast<double>(count) / watch.seconds();
}

// Asks until the answer is yes, asleep in between.
template <class Done>
void poll(std::chrono::microseconds pause, Done done) {
  const auto deadline = std::chrono::steady_clock::now() + patience;
  while (!done()) {
    require(std::chrono::steady_clock::now() < deadline, "the wait came to an end");
    std::this_thread::sleep_for(pause);
  }
}

inline void record_latency(Trial& trial, const std::string& name, std::vector<double> ms) {
  require(!ms.empty(), "a latency was sampled");
  trial.record(name + ", p50 ms", quantile(ms, 0.5));
  trial.record(name + ", p99 ms", quantile(ms, 0.99));
  trial.record(name + ", samples", static_cast<double>(ms.size()));
}

}  // namespace seckill::bench
