#pragma once

// Buyers, and a way to keep many of their calls in flight.

#include <atomic>
#include <chrono>
#include <condition_variable>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <random>
#include <string>
#include <thread>
#include <utility>
#include <vector>

#include "../tests/support/status.hpp"
#include "../tests/support/temp_dir.hpp"

namespace seckill::bench {

using test::must;
using test::TempDir;

// Random UUIDs as text, the same in every run.
inline std::vector<std::string> buyer_ids(std::size_t count) {
  std::mt19937_64 random(1);
  std::vector<std::string> ids(count, "xxxxxxxx-xxxx-4xxx-xxxx-xxxxxxxxxxxx");
  for (std::string& id : ids) {
    for (char& digit : id) {
      if (digit == 'x') digit = "0123456789abcdef"[random() % 16];
    }
  }
  return ids;
}

// How long a caller who was told to try again waits first, and how long it keeps trying.
inline constexpr std::chrono::milliseconds retry_pause{5};
inline constexpr std::chrono::minutes patience{10};

// Makes asynchronous calls. Each answer starts the next call, so no thread sits between them.
class Crowd {
 public:
  enum class Answer : std::uint8_t { good, retry, bad };

  // Starts call number `index`, whose callback passes its answer to answer(). A good answer must
  // come on another thread, or the calls would nest without end.
  using Start = std::function<void(Crowd&, std::size_t index)>;

  // Blocks, and returns whether each of the calls ended well.
  static bool run(std::size_t calls, std::size_t in_flight, Start start) {
    Crowd crowd(calls, in_flight, std::move(start));
    for (std::size_t lane = 0; lane < in_flight; ++lane) crowd.start_next();
    return crowd.retry_until_done();
  }

  void answer(std::size_t index, Answer heard) {
    if (heard == Answer::retry && !failed_) {
      const std::lock_guard lock(mutex_);
      retries_.push_back(index);
      return;
    }
    if (heard != Answer::good) failed_ = true;
    start_next();
  }

 private:
  Crowd(std::size_t calls, std::size_t lanes, Start start)
      : calls_(calls), start_(std::move(start)), lanes_(lanes) {}

  void start_next() {
    if (const std::size_t index = next_++; index < calls_ && !failed_) {
      start_(*this, index);
      return;
    }
    const std::lock_guard lock(mutex_);
    if (--lanes_ == 0) done_.notify_one();
  }

  bool retry_until_done() {
    const auto deadline = std::chrono::steady_clock::now() + patience;
    std::unique_lock lock(mutex_);
    while (!done_.wait_for(lock, retry_pause, [this] { return lanes_ == 0; })) {
      if (std::chrono::steady_clock::now() > deadline) failed_ = true;
      const std::vector<std::size_t> again = std::exchange(retries_, {});
      lock.unlock();
      for (const std::size_t index : again) start_(*this, index);
      lock.lock();
    }
    return !failed_;
  }

  const std::size_t calls_;
  const Start start_;
  std::atomic<std::size_t> next_ = 0;
  std::atomic<bool> failed_ = false;
  std::mutex mutex_;
  std::condition_variable done_;
  std::size_t lanes_;
  std::vector<std::size_t> retries_;
};

}  // namespace seckill::bench
