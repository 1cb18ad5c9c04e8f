#pragma once

#include <algorithm>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <absl/status/status.h>

#include "seckill/core/clock.hpp"
#include "seckill/detail/base/atomic.hpp"
#include "seckill/detail/base/backoff.hpp"
#include "seckill/detail/base/options.hpp"
#include "seckill/detail/base/thread_index.hpp"
#include "seckill/detail/queue/lane_storage.hpp"
#include "seckill/detail/queue/slot_ledger.hpp"
#include "seckill/detail/queue/wake_signal.hpp"

namespace seckill {
namespace detail {

inline absl::Status check_queue_size(const char* name, std::size_t size) {
  constexpr std::size_t most = std::size_t{1} << 31;
  if (size >= 1 && size <= most) return absl::OkStatus();
  return invalid_option(name, "must be between 1 and " + std::to_string(most));
}

}  // namespace detail

// A queue from many threads to one, which holds exactly `capacity` items.
//
// Invariant: `full` means that every slot holds an item, or one being pushed or popped. Each
//            `pushed` item is popped once, in the order its thread pushed. No order holds between
//            threads, but the consumer serves them in turn.
// Threads:   any thread may push, close and observe. One thread at a time may pop or wait.
// Progress:  only calls given a timeout sleep. A push holds one of 16 spin locks while it moves its
//            item in, so a thread preempted there delays its lane, close(), a consumer about to
//            sleep, and pushes that need the last free slots.
// Ordering:  a push happens before the pop that returns its item.
template <class T>
class BoundedMpscQueue {
  static_assert(std::is_nothrow_move_constructible_v<T>,
                "seckill: a queue's items need a noexcept move constructor; "
                "hold others by std::unique_ptr");

 public:
  // Throws std::invalid_argument unless 1 <= capacity <= 2^31. Memory is allocated as items arrive.
  explicit BoundedMpscQueue(std::size_t capacity) : slots_(capacity) {
    detail::require(detail::check_queue_size("capacity", capacity));
    staged_.reserve(std::min(capacity, max_staged));
  }

  // A refusal leaves `item` intact. Running out of memory reads as `full`.
  // Inlined, because an item passed through the stack stalls behind the last push's stores.
  [[nodiscard, gnu::always_inline]] Push try_push(T&& item) noexcept {
    const std::size_t lane = thread_index_() % detail::queue_lanes;
    bool had_slot = false;
    const Push result = slots_.admit(lane, [&] {
      had_slot = true;
      return items_.push(lane, item);
    });
    if (result == Push::pushed) {
      item_arrived_.notify();
    } else if (had_slot) {
      // Memory ran out and the slot went back. Another producer may have gone to sleep for it.
      room_freed_.notify();
    }
    return result;
  }

  [[nodiscard, gnu::always_inline]] Push try_push(const T& item)
    requires std::copy_constructible<T>
  {
    return try_push(T(item));
  }

  // Blocks up to `timeout` for room. Waiting producers are not served in order of arrival.
  [[nodiscard, gnu::always_inline]] Push push(T&& item, Duration timeout) {
    const Push result = try_push(std::move(item));
    // NOLINTNEXTLINE(bugprone-use-after-move): a refusal left it intact.
    return result == Push::full && timeout > Duration::zero() ? push_later(item, timeout) : result;
  }

  [[nodiscard, gnu::always_inline]] Push push(const T& item, Duration timeout)
    requires std::copy_constructible<T>
  {
    return push(T(item), timeout);
  }

  [[nodiscard]] std::optional<T> try_pop() { return pop(Duration::zero()); }

  // Blocks up to `timeout` for an item. Returns at once when done().
  [[nodiscard]] std::optional<T> pop(Duration timeout) {
    if (!wait(timeout)) return std::nullopt;
    Popped popped{*this};
    popped.count = 1;
    return std::move(staged_[next_staged_++]);
  }

  // Moves up to `max` items to `out`, and returns how many. Blocks up to `timeout` for the first,
  // but returns at once when done(). If `out` throws, the items it did not take stay queued.
  template <std::output_iterator<T> Out>
  [[nodiscard]] std::size_t pop_batch(Out out, std::size_t max, Duration timeout = {}) {
    if (max == 0 || !stage_within(timeout, max)) return 0;
    Popped popped{*this};
    do {
      const std::size_t end = next_staged_ + std::min(staged_left(), max - popped.count);
      for (; next_staged_ < end; ++next_staged_, ++popped.count, ++out) {
        *out = std::move(staged_[next_staged_]);
      }
    } while (popped.count < max && stage_next(max - popped.count));
    return popped.count;
  }

  // Blocks up to `timeout` until there is an item to pop. False at once when done().
  [[nodiscard]] bool wait(Duration timeout) { return stage_within(timeout, 1); }

  // Refuses further pushes and wakes every waiter. Queued items can still be popped. Spins until
  // pushes in flight have landed.
  void close() noexcept {
    slots_.close();
    item_arrived_.notify();
    room_freed_.notify();
  }

  [[nodiscard]] bool closed() const noexcept { return slots_.closed(); }

  // Closed and empty: no item will ever be popped again.
  [[nodiscard]] bool done() const noexcept { return slots_.sealed() && size() == 0; }

  // Exact while no push or pop runs. Otherwise an estimate, never above the capacity.
  [[nodiscard]] std::size_t size() const noexcept { return slots_.in_use(); }

  [[nodiscard]] std::size_t capacity() const noexcept { return slots_.capacity(); }

 private:
  // Items leave a lane in runs, since a run costs as many atomic steps as one item does.
  static constexpr std::size_t min_staged = 16;
  static constexpr std::size_t max_staged = 256;

  // Frees the slots of the items handed out, even if the caller's iterator throws.
  struct Popped {
    BoundedMpscQueue& queue;
    std::size_t count = 0;

    ~Popped() {
      if (queue.staged_left() == 0) queue.clear_stage();
      queue.slots_.release(count);
      queue.room_freed_.notify();
    }
  };

  // A few microseconds of patience often save both sides a system call.
  template <class Ready>
  static bool spin_until(Ready ready) {
    detail::Backoff backoff(64, 256);
    for (int round = 0; round < 3; ++round) {
      backoff.pause();
      if (ready()) return true;
    }
    return false;
  }

  [[gnu::noinline]] Push push_later(T& item, Duration timeout) {
    const auto deadline = detail::deadline_after(timeout);
    const auto attempt = [&] { return try_push(std::move(item)); };
    const auto worth_trying = [&] { return slots_.has_room() || slots_.closed(); };
    Push result = Push::full;
    while (result == Push::full && std::chrono::steady_clock::now() < deadline) {
      if (spin_until(worth_trying) || room_freed_.wait_until(deadline, worth_trying)) {
        result = attempt();
      }
    }
    return result;
  }

  std::size_t staged_left() const noexcept { return staged_.size() - next_staged_; }

  void clear_stage() noexcept {
    staged_.clear();
    next_staged_ = 0;
  }

  // Makes sure that an item is staged, taking a run from the next lane that has any. Gives up once
  // every lane in a row has run dry, so a batch does not chase a producer item by item.
  bool stage_next(std::size_t wanted) noexcept {
    if (staged_left() != 0) return true;
    clear_stage();
    const std::size_t run = std::min(std::max(wanted, min_staged), staged_.capacity());
    while (staged_.empty() && dry_lanes_ < detail::queue_lanes) {
      lane_ = (lane_ + 1) % detail::queue_lanes;
      if constexpr (detail::LaneStorage<T>::under_tsan) {
        const auto held = slots_.hold(lane_);
        items_.pop(lane_, staged_, run);
      } else {
        items_.pop(lane_, staged_, run);
      }
      dry_lanes_ = staged_.size() < run ? dry_lanes_ + 1 : 0;
      if (!staged_.empty()) caught_up_ = dry_lanes_ != 0;
    }
    return !staged_.empty();
  }

  // The same, from a fresh lap of the lanes.
  bool stage(std::size_t wanted) noexcept {
    dry_lanes_ = 0;
    return stage_next(wanted);
  }

  bool stage_within(Duration timeout, std::size_t wanted) {
    // Each look takes a cache line from a producer, so a consumer that has caught up lets a run
    // form.
    if (staged_left() == 0 && std::exchange(caught_up_, false)) detail::Backoff(32).pause();
    if (stage(wanted)) return true;
    if (timeout <= Duration::zero()) return false;
    const auto deadline = detail::deadline_after(timeout);
    const auto ready = [&] { return slots_.sealed() || stage(wanted); };
    const auto ready_for_sure = [&] {
      // A push either left its lane before this, and is seen, or enters later and sees the sleeper.
      for (std::size_t lane = 0; lane < detail::queue_lanes; ++lane) (void)slots_.hold(lane);
      return ready();
    };
    return (spin_until(ready) || item_arrived_.wait_until(deadline, ready_for_sure)) &&
           stage(wanted);
  }

  detail::SlotLedger slots_;
  detail::WakeSignal item_arrived_;
  detail::WakeSignal room_freed_;
  // Each shared library may number threads its own way. Order needs a thread to keep one lane.
  std::uint32_t (*thread_index_)() noexcept = &detail::thread_index;
  detail::LaneStorage<T> items_{detail::queue_lanes};

  // The consumer's own. Staged items still hold their slots.
  alignas(detail::cache_line_bytes) std::vector<T> staged_;
  std::size_t next_staged_ = 0;
  std::size_t lane_ = 0;
  std::size_t dry_lanes_ = 0;  // Lanes in a row that had less than a full run.
  bool caught_up_ = false;     // The last run was not full.
};

}  // namespace seckill
