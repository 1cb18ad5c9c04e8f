#pragma once

// A crowd of buyers: threads that start together and time each request, in fixed memory.

#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <chrono>
#include <condition_variable>
#include <cstdint>
#include <cstdio>
#include <latch>
#include <mutex>
#include <numeric>
#include <string>
#include <thread>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/strings/str_format.h>

#include <seckill/core/clock.hpp>

namespace race {

// A histogram with 16 steps per power of two, so a percentile is at most 6% low.
class Latencies {
 public:
  void add(seckill::Duration latency) {
    const auto nanoseconds = static_cast<std::uint64_t>(latency.count());
    const auto shift = static_cast<std::size_t>(std::bit_width(nanoseconds / (2 * steps)));
    ++counts_[shift * steps + (nanoseconds >> shift)];
  }

  void add(const Latencies& other) {
    std::ranges::transform(counts_, other.counts_, counts_.begin(), std::plus());
  }

  seckill::Duration percentile(std::int64_t percent) const {
    const std::int64_t total = std::accumulate(counts_.begin(), counts_.end(), std::int64_t{0});
    std::size_t index = 0;
    for (std::int64_t seen = counts_[0]; seen * 100 < total * percent;) seen += counts_[++index];
    const std::size_t shift = std::max<std::size_t>(index / steps, 1) - 1;
    return seckill::Duration((index - shift * steps) << shift);
  }

 private:
  static constexpr std::size_t steps = 16;
  std::array<std::int64_t, 64 * steps> counts_{};
};

struct Crowd {
  std::int64_t buyers = 0;
  int threads = 0;

  struct Result {
    seckill::Duration wall{};
    Latencies latencies{};
  };

  // Calls `buy` once per buyer, then `finish`. The clock runs from when all threads are ready.
  Result run(const char* label, absl::FunctionRef<void(const std::string&)> buy,
             absl::FunctionRef<void()> finish) const {
    const seckill::Clock clock;
    Result result;
    std::mutex mutex;
    std::atomic<std::int64_t> served = 0;
    std::latch ready(threads);
    std::latch go(1);
    std::latch done(threads);

    std::vector<std::jthread> pool;
    pool.reserve(static_cast<std::size_t>(threads));
    for (int thread = 0; thread < threads; ++thread) {
      pool.emplace_back([&, thread] {
        Latencies mine;
        ready.count_down();
        go.wait();
        for (std::int64_t buyer = thread; buyer < buyers; buyer += threads) {
          const std::string id = std::to_string(buyer);
          const seckill::Duration asked = clock.now();
          buy(id);
          mine.add(clock.now() - asked);
          if (thread == 0) served.store(buyer, std::memory_order_relaxed);
        }
        const std::lock_guard lock(mutex);
        result.latencies.add(mine);
        done.count_down();
      });
    }

    const std::jthread progress([&](const std::stop_token& stop) { show(label, served, stop); });
    ready.wait();
    const seckill::Duration start = clock.now();
    go.count_down();
    done.wait();
    finish();
    result.wall = clock.now() - start;
    return result;
  }

 private:
  void show(const char* label, const std::atomic<std::int64_t>& served,
            const std::stop_token& stop) const {
    if (::isatty(STDERR_FILENO) == 0) return;
    std::mutex mutex;
    std::unique_lock lock(mutex);
    std::condition_variable_any never;
    while (!never.wait_for(lock, stop, std::chrono::milliseconds(250),
                           [&] { return stop.stop_requested(); })) {
      absl::FPrintF(stderr, "\r%s: %d%%", label, served.load() * 100 / buyers);
    }
    absl::FPrintF(stderr, "\r\33[K");
  }
};

}  // namespace race
