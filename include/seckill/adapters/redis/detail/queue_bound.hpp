#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>

#include <absl/container/flat_hash_set.h>

#include "seckill/core/clock.hpp"

namespace seckill::detail::redis {

// Decides which requests may wait for Redis, so that none waits long however many arrive.
//
// A sudden burst may queue about as much as Redis can serve in a fifth of the client's timeout. If
// a burst is larger than that, or a long queue makes a reply take 1/64 of the timeout, it counts as
// a flood. The queue is then cut to what Redis has lately served in 1/128 of the timeout, which is
// 8 ms by default. The flood ends a second after the last sign of it.
//
// A caller who was let in lately is a repeater. Repeaters have a smaller allowance of their own, so
// they can never take the places of other callers' first requests.
//
// Sizes are in units of load, and one purchase is one unit.
//
// Threads: the owner serialises all calls.
class QueueBound {
 public:
  enum Kind : std::uint8_t { first, repeat };
  using Load = std::array<std::size_t, 2>;  // Indexed by Kind.

  // However slow Redis is, this much load may wait. With less, a distant server would be left idle.
  static constexpr std::size_t least = 512;

  explicit QueueBound(std::chrono::milliseconds timeout)
      : timeout_(timeout),
        burst_(std::min<std::size_t>(32 * static_cast<std::size_t>(timeout.count()), 262'144)) {}

  // Counts a request as waiting and returns its kind, or returns nothing if it must be refused.
  // `caller` is a hash of whoever asks, or zero if callers cannot be told apart. An `essential`
  // request may use the room of a burst even during a flood.
  std::optional<Kind> enter(std::size_t load, std::uint32_t caller, bool essential, Duration now) {
    // While the queue is short nobody can crowd out anybody, so callers need not be remembered.
    const bool tracked = caller != 0 && !essential && total() >= least / 8;
    const Kind kind = tracked && is_known(caller) ? repeat : first;
    const std::size_t room = now < flood_ends_at_[kind] && !essential ? flood_room_ : burst_;
    if (waiting_[kind] + load > (kind == first ? room : room / 4)) {
      note_flood(kind, now);
      return std::nullopt;
    }
    if (tracked) remember(caller);
    waiting_[kind] += load;
    return kind;
  }

  // Takes out requests that have had their replies. `ahead` is what total() was when the first of
  // them entered, at the time `entered_at`.
  void leave(Load load, std::size_t ahead, Duration entered_at, Duration now) {
    for (const Kind kind : {first, repeat}) waiting_[kind] -= load[kind];
    const Duration waited = std::max(now - entered_at, Duration(1));
    const auto served = static_cast<Duration::rep>(ahead + load[first] + load[repeat]);
    const auto in_time = static_cast<std::size_t>(served * (timeout_ / 128) / waited);
    flood_room_ = std::clamp(in_time, least, burst_);
    if (waited <= timeout_ / 64 || std::cmp_less(served, least)) return;
    for (const Kind kind : {first, repeat}) note_flood(kind, now);
  }

  // Shortens the queue for this kind of request, for the next second.
  void note_flood(Kind kind, Duration now) { flood_ends_at_[kind] = now + std::chrono::seconds(1); }

  [[nodiscard]] std::size_t waiting(Kind kind) const noexcept { return waiting_[kind]; }
  [[nodiscard]] std::size_t total() const noexcept { return waiting_[first] + waiting_[repeat]; }

 private:
  static constexpr std::size_t callers_in_a_set = 57'000;

  bool is_known(std::uint32_t caller) {
    if (recent_.contains(caller)) return true;
    if (!older_.contains(caller)) return false;
    remember(caller);
    return true;
  }

  // Forgets the older half of the callers when the newer half is full.
  void remember(std::uint32_t caller) {
    if (recent_.size() >= callers_in_a_set) older_ = std::exchange(recent_, {});
    recent_.insert(caller);
  }

  const Duration timeout_;
  const std::size_t burst_;
  std::size_t flood_room_ = least;
  std::array<Duration, 2> flood_ends_at_{};  // Indexed by Kind.
  Load waiting_{};
  absl::flat_hash_set<std::uint32_t> recent_;
  absl::flat_hash_set<std::uint32_t> older_;
};

}  // namespace seckill::detail::redis
