#pragma once

#include <algorithm>
#include <atomic>
#include <condition_variable>
#include <cstdint>
#include <list>
#include <mutex>

#include "seckill/core/clock.hpp"
#include "seckill/limit/options.hpp"

namespace seckill::detail {

// The callers that wait in TokenBucket::acquire(), in order of arrival, and the tokens that they
// want.
//
// Threads: one at a time.
class WaitingLine {
  // For each waiter, the running total of tokens up to and including its own. Totals wrap.
  using Totals = std::list<std::uint64_t>;

 public:
  // One waiter's place. It allocates its list node in advance, since joining happens under a lock.
  class Place {
   public:
    explicit Place(std::int64_t tokens) : tokens_(tokens) {}
    Place(const Place&) = delete;
    Place& operator=(const Place&) = delete;

    std::int64_t tokens() const noexcept { return tokens_; }
    bool joined() const noexcept { return node_.empty(); }

   private:
    friend class WaitingLine;

    std::int64_t tokens_;
    Totals node_ = Totals(1);
    Totals::iterator total_ = node_.begin();
  };

  std::int64_t tokens() const noexcept { return tokens_; }

  // Adds a waiter. Returns false if the line would then want more tokens than a bucket can count.
  bool join(Place& place) noexcept {
    if (tokens_ + place.tokens_ > TokenBucketOptions::max_count) return false;
    tokens_ += place.tokens_;
    *place.total_ = total_ += static_cast<std::uint64_t>(place.tokens_);
    totals_.splice(totals_.end(), place.node_);
    return true;
  }

  // Returns the tokens of all who joined later, including those who have been served.
  std::int64_t behind(const Place& place) const noexcept {
    return static_cast<std::int64_t>(total_ - *place.total_);
  }

  // Removes a waiter who got their tokens.
  void leave(Place& place) noexcept {
    tokens_ -= place.tokens_;
    place.node_.splice(place.node_.end(), totals_, place.total_);
  }

  // Removes a waiter who gave up, as if they had never joined.
  void withdraw(Place& place) noexcept {
    const auto tokens = static_cast<std::uint64_t>(place.tokens_);
    std::for_each(place.total_, totals_.end(), [&](std::uint64_t& total) { total -= tokens; });
    total_ -= tokens;
    leave(place);
  }

 private:
  Totals totals_;
  std::uint64_t total_ = 0;
  std::int64_t tokens_ = 0;
};

// Lets waiters sleep, and wakes them early when the bucket changes.
//
// Threads: any thread may call any method.
class Interrupter {
 public:
  // Relaxed: callers read it under the lock that guards their state, or under the mutex.
  std::uint64_t interrupts() const noexcept { return interrupts_.load(std::memory_order_relaxed); }

  void interrupt() noexcept {
    const std::lock_guard lock(mutex_);
    interrupts_.fetch_add(1, std::memory_order_relaxed);
    interrupted_.notify_all();
  }

  // Like Clock::sleep_for(), but returns early once interrupts() is no longer `seen`.
  void sleep(const Clock& clock, Duration duration, std::uint64_t seen) {
    if (ClockAccess::is_manual(clock)) {
      if (interrupts() == seen) clock.sleep_for(duration);
      return;
    }
    std::unique_lock lock(mutex_);
    interrupted_.wait_until(lock, deadline_after(duration), [&] { return interrupts() != seen; });
  }

 private:
  std::mutex mutex_;
  std::condition_variable interrupted_;
  std::atomic<std::uint64_t> interrupts_{0};
};

}  // namespace seckill::detail
