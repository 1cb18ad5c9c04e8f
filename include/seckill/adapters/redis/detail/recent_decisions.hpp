#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <optional>

#include <absl/container/flat_hash_map.h>

#include "seckill/limit/token_bucket.hpp"

namespace seckill::detail::redis {

// Returns a limiter for rechecks, which are requests that go to Redis although they could be
// refused from memory. Below its rate every reply is exact, and above it the memory still gets
// refreshed.
inline TokenBucket allowance_for_rechecks(Clock clock) {
  return TokenBucket({.tokens = 1000, .per = std::chrono::seconds(1), .burst = 1000}, clock);
}

// Remembers what a shared limiter has lately refused, so that a flood of the same request is
// answered from memory. It keeps the answers to peeks too, since a peek takes nothing.
//
// A refusal stands until its tokens can have come, but for 100 ms at most. Then one request at a
// time goes to Redis, while the others are still refused. Each grant lets two more go. So the
// requests that reach Redis settle at about twice what the limit grants, whatever the limit is.
//
// Invariant: it never grants a request that takes tokens.
// Threads:   the owner serialises all calls.
class RecentDecisions {
 public:
  static constexpr Duration memory = std::chrono::milliseconds(100);
  static constexpr std::size_t capacity = 100'000;

  explicit RecentDecisions(Clock clock) : rechecks_(allowance_for_rechecks(clock)) {}

  // Returns the answer to give from memory, or nothing if Redis must be asked. `request` is a hash
  // of the key, the operation and the count.
  std::optional<Decision> recall(std::size_t request, Duration now) {
    const auto found = entries_.find(request);
    if (found == entries_.end() || found->second.is_stale(now)) return std::nullopt;
    Entry& entry = found->second;
    const bool has_pass = entry.passes > 0 && now >= entry.ask_again_at();
    if (has_pass || rechecks_.try_acquire()) {
      if (has_pass) --entry.passes;
      entry.last_passed_at = now;
      return std::nullopt;
    }
    const Decision& last = entry.decision;
    if (last.verdict() != Verdict::later) return last;
    const auto rest_of = [&](Duration wait) {
      return std::max<Duration>(wait - (now - entry.asked_at), std::chrono::microseconds(1));
    };
    return Decision::later(last.remaining(), rest_of(last.retry_after()),
                           rest_of(last.reset_after()), last.limit());
  }

  // Takes in Redis's decision on a request that was sent at `asked_at`.
  void learn(std::size_t request, bool is_peek, const Decision& decision, Duration asked_at) {
    if (asked_at >= sweep_at_) {
      absl::erase_if(entries_, [&](const auto& pair) { return pair.second.is_stale(asked_at); });
      sweep_at_ = asked_at + 2 * memory;
    }
    const auto found = entries_.find(request);
    const bool took_tokens = decision && !is_peek;
    if (found == entries_.end()) {
      if (!took_tokens && entries_.size() < capacity)
        entries_.emplace(request, Entry{decision, asked_at});
    } else if (Entry& entry = found->second; took_tokens) {
      entry.passes += 2;
    } else {
      entry.decision = decision;
      entry.asked_at = asked_at;
      // Only the last request that went to Redis gives its pass back. If every refused request did,
      // the number of passes would never fall.
      if (entry.passes == 0 && asked_at >= entry.last_passed_at) entry.passes = 1;
    }
  }

 private:
  struct Entry {
    Decision decision;
    Duration asked_at;
    std::size_t passes = 1;  // How many requests may go to Redis from ask_again_at() on.
    Duration last_passed_at = Duration::min();

    Duration ask_again_at() const { return asked_at + std::min(decision.retry_after(), memory); }
    bool is_stale(Duration now) const { return now >= ask_again_at() + memory; }
  };

  TokenBucket rechecks_;
  absl::flat_hash_map<std::size_t, Entry> entries_;
  Duration sweep_at_ = Duration::min();
};

}  // namespace seckill::detail::redis
