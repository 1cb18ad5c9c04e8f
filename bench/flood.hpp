#pragma once

// Callers who arrive at a fixed rate, whatever the answers. A Crowd slows down when the service
// does, and so cannot show a collapse.

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <future>
#include <string_view>
#include <thread>
#include <vector>

#include "timing.hpp"

namespace seckill::bench {

// A 36-character id that looks random, and costs far less than the purchase that it names.
class BuyerId {
 public:
  explicit BuyerId(std::uint64_t number) {
    const std::uint64_t mixed = number * 0x9e3779b97f4a7c15U;
    text_.fill('-');
    for (std::size_t i = 0; i < 16; ++i) text_[i] = "0123456789abcdef"[mixed >> (60 - 4 * i) & 15];
  }
  std::string_view text() const { return {text_.data(), text_.size()}; }

 private:
  std::array<char, 36> text_;
};

// Counts waits in steps of 0.1 ms, so that a longer flood needs no more memory. Any thread may add.
class Waits {
 public:
  void add(double ms) {
    const auto step = static_cast<std::size_t>(std::max(ms, 0.0) * 10);
    counts_[std::min(step, counts_.size() - 1)].fetch_add(1, std::memory_order_relaxed);
    total_.fetch_add(1);
  }

  std::size_t count() const { return total_.load(); }

  double p99_ms() const {
    std::size_t step = 0;
    for (std::size_t seen = counts_[0]; seen < count() * 99 / 100;) seen += counts_[++step];
    return static_cast<double>(step + 1) / 10;
  }

 private:
  std::vector<std::atomic<std::uint32_t>> counts_ = decltype(counts_)(200'000);
  std::atomic<std::size_t> total_ = 0;
};

// Does a job every 200 ms on a thread of its own, as a payer or a checkout does during a flood.
class Bystander {
 public:
  explicit Bystander(std::function<void(std::size_t turn)> job)
      : times_(std::async(std::launch::async, [job = std::move(job), ended = end_.get_future()] {
          std::vector<double> ms;
          do {
            const Stopwatch watch;
            job(ms.size());
            ms.push_back(watch.ms());
          } while (ended.wait_for(std::chrono::milliseconds(200)) == std::future_status::timeout);
          return ms;
        })) {}
  Bystander(const Bystander&) = delete;
  Bystander& operator=(const Bystander&) = delete;
  ~Bystander() { end_ = {}; }

  // Returns the milliseconds that each turn took.
  std::vector<double> stop() {
    end_.set_value();
    return times_.get();
  }

 private:
  std::promise<void> end_;
  std::future<std::vector<double>> times_;
};

class Flood {
 public:
  Flood(double offers_a_second, double seconds)
      : per_ms_(offers_a_second / 1000),
        offers_(static_cast<std::size_t>(offers_a_second * seconds)) {}

  // Calls `offer(index)` as each offer falls due. It returns once answered() has been called for
  // every one.
  void run(const auto& offer) {
    watch_ = {};
    for (std::size_t next = 0; next < offers_;) {
      std::this_thread::sleep_for(std::chrono::microseconds(200));
      const auto due = std::min(offers_, static_cast<std::size_t>(watch_.ms() * per_ms_));
      for (; next < due; ++next) offer(next);
    }
    seconds_ = watch_.seconds();
    memory_ = resident_bytes() - memory_before_;
    poll(std::chrono::milliseconds(1), [&] { return waits_.count() == offers_; });
  }

  // A wait counts from when the offer was due, so a sender who falls behind hides nothing.
  double waited_ms(std::size_t index) const {
    return watch_.ms() - static_cast<double>(index) / per_ms_;
  }

  // This must be the last thing that the offer's callback does.
  void answered(std::size_t index) { waits_.add(waited_ms(index)); }

  std::size_t offers() const { return offers_; }
  double seconds() const { return seconds_; }  // How long the offers took to make.

  void record(Trial& trial) const {
    trial.record("offers a second", static_cast<double>(offers_) / seconds_);
    trial.record("an answer, p99 ms", waits_.p99_ms());
    trial.record("memory, MB", memory_ / 1e6);
  }

 private:
  const double per_ms_;
  const std::size_t offers_;
  Waits waits_;
  const double memory_before_ = resident_bytes();
  Stopwatch watch_;
  double seconds_ = 0;
  double memory_ = 0;
};

}  // namespace seckill::bench
