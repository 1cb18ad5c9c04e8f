#pragma once

#include <algorithm>  // Also for the range concepts, since <ranges> is slow to compile.
#include <bit>
#include <chrono>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <memory>
#include <optional>
#include <string>
#include <type_traits>
#include <utility>
#include <vector>

#include <absl/base/attributes.h>
#include <absl/status/status.h>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/atomic.hpp"
#include "seckill/core/detail/backoff.hpp"
#include "seckill/core/detail/options.hpp"
#include "seckill/core/detail/thread_index.hpp"
#include "seckill/queue/detail/lane_storage.hpp"
#include "seckill/queue/detail/slot_ledger.hpp"
#include "seckill/queue/detail/wake_signal.hpp"
#include "seckill/queue/push.hpp"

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
// Producers are spread over 16 lanes. detail/slot_ledger.hpp counts the free slots and has each
// lane's lock, detail/lane_storage.hpp stores the items, and detail/wake_signal.hpp puts waiting
// threads to sleep. PeakShaver adds a consumer with a rate limit to this queue.
//
// Invariant: `full` means that every slot holds an item, or one being pushed or popped. Each
//            `pushed` item is popped once, in the order its thread pushed. No order holds between
//            threads, but the consumer serves them in turn.
// Threads:   any thread may push, close and observe. One thread at a time may pop or wait.
// Progress:  only calls given a timeout sleep. A push holds one of 16 spin locks while it moves its
//            items in, so a thread preempted there delays its lane, close(), a consumer about to
//            sleep, and pushes that need the last free slots.
// Ordering:  a push happens before the pop that returns its item.
template <class T>
class BoundedMpscQueue {
  static_assert(std::is_nothrow_move_constructible_v<T>,
                "seckill: a queue's items need a noexcept move constructor; "
                "hold others by std::unique_ptr");

 public:
  // Throws std::invalid_argument unless 1 <= capacity <= 2^31. Memory is allocated as items arrive.
  explicit BoundedMpscQueue(std::size_t capacity) : ledger_(capacity) {
    detail::require(detail::check_queue_size("capacity", capacity));
    staged_.reserve(std::min(capacity, max_staged));
  }

  // Returns `pushed`, `full` or `closed`, and never blocks. A refusal leaves `item` intact. If
  // memory runs out, it returns `full`.
  //
  // It is inlined, because an item passed through the stack stalls behind the last push's stores.
  [[nodiscard]] ABSL_ATTRIBUTE_ALWAYS_INLINE Push try_push(T&& item) noexcept {
    return admit_one(std::make_move_iterator(std::addressof(item)));
  }

  [[nodiscard]] ABSL_ATTRIBUTE_ALWAYS_INLINE Push try_push(const T& item)
    requires std::copy_constructible<T>
  {
    if constexpr (std::is_nothrow_copy_constructible_v<T>) {
      return admit_one(std::addressof(item));
    } else {
      return try_push(T(item));  // Made outside the lane's lock.
    }
  }

  // Pushes items in order until the queue is full or closed, and returns how many. The rest stay
  // intact. Items are copied, unless they cannot be or their container is an rvalue. If a copy
  // throws, those before it have been pushed.
  template <std::ranges::random_access_range Items>
    requires std::ranges::sized_range<Items> && std::same_as<std::ranges::range_value_t<Items>, T>
  [[nodiscard]] std::size_t try_push_batch(Items&& items) {
    constexpr bool ours =
        !std::ranges::borrowed_range<Items> && !std::ranges::view<std::remove_cvref_t<Items>>;
    const auto count = static_cast<std::size_t>(std::ranges::size(items));
    if constexpr (ours || !std::copy_constructible<T>) {
      return push_all(std::make_move_iterator(std::ranges::begin(items)), count);
    } else {
      return push_all(std::ranges::begin(items), count);
    }
  }

  // Like try_push(), but blocks up to `timeout` for room before it returns `full`. Waiting
  // producers are not served in order of arrival.
  [[nodiscard]] Push push(T&& item, Duration timeout) { return push_within(item, timeout); }

  [[nodiscard]] Push push(const T& item, Duration timeout)
    requires std::copy_constructible<T>
  {
    return push_within(item, timeout);
  }

  // Returns an item, or nullopt if there is none now.
  [[nodiscard]] std::optional<T> try_pop() { return pop(Duration::zero()); }

  // Returns an item, or nullopt if none arrives within `timeout`. It does not wait when done().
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

  // Blocks up to `timeout` until there is an item to pop, and returns whether there is. It does not
  // wait when done().
  [[nodiscard]] bool wait(Duration timeout) { return stage_within(timeout, 1); }

  // Refuses further pushes and wakes every waiter. Queued items can still be popped. It spins until
  // the pushes that are in progress have finished.
  void close() noexcept {
    ledger_.close();
    item_arrived_.notify();
    room_freed_.notify();
  }

  // Returns whether close() has been called.
  [[nodiscard]] bool closed() const noexcept { return ledger_.closed(); }

  // Returns whether the queue is closed and empty, so that no item will ever be popped again.
  [[nodiscard]] bool done() const noexcept { return ledger_.sealed() && size() == 0; }

  // Returns the number of items. It is exact while no push or pop runs. Otherwise it is an
  // estimate, which is never above the capacity.
  [[nodiscard]] std::size_t size() const noexcept { return ledger_.in_use(); }

  // Returns the most items that the queue holds.
  [[nodiscard]] std::size_t capacity() const noexcept { return ledger_.capacity(); }

 private:
  using Storage = detail::LaneStorage<T, detail::queue_lanes>;

  // The consumer moves items from a lane to `staged_` in runs, since a whole run costs as many
  // atomic steps as one item does.
  static constexpr std::size_t min_staged = 16;
  static constexpr std::size_t max_staged = 256;

  // Frees the slots of the items handed out, even if the caller's iterator throws.
  struct Popped {
    BoundedMpscQueue& queue;
    std::size_t count = 0;

    ~Popped() {
      if (queue.staged_left() == 0) queue.clear_stage();
      queue.ledger_.release(count);
      queue.room_freed_.notify();
    }
  };

  // Pushes up to `wanted` items under one lock. Returns how many, or zero if full or closed.
  template <class Iterator>
  ABSL_ATTRIBUTE_ALWAYS_INLINE std::size_t admit(Iterator items, std::size_t wanted) noexcept {
    const std::size_t lane = thread_index_() % detail::queue_lanes;
    std::size_t claimed = 0;
    const std::size_t pushed = ledger_.admit(lane, wanted, [&](std::size_t count) {
      claimed = count;
      return items_.push(lane, items, count);
    });
    if (pushed != 0) item_arrived_.notify();
    // If memory ran out, slots went back. Another producer may have gone to sleep for them.
    if (pushed != claimed) room_freed_.notify();
    return pushed;
  }

  ABSL_ATTRIBUTE_ALWAYS_INLINE Push admit_one(auto item) noexcept {
    if (admit(item, 1) != 0) return Push::pushed;
    return closed() ? Push::closed : Push::full;
  }

  template <class Iterator>
  std::size_t push_all(Iterator items, std::size_t count) {
    std::size_t pushed = 0;
    for (std::size_t more = 1; more != 0 && pushed < count; pushed += more) {
      const Iterator next = items + static_cast<std::iter_difference_t<Iterator>>(pushed);
      if constexpr (std::is_nothrow_constructible_v<T, std::iter_reference_t<Iterator>>) {
        more = admit(next, std::min(count - pushed, max_staged));
      } else {
        more = try_push(T(*next)) == Push::pushed ? 1 : 0;
      }
    }
    return pushed;
  }

  // Spins for a few microseconds, which often saves both sides a system call. It also yields,
  // because the other side may be waiting for this very core.
  template <class Ready>
  static bool spin_until(Ready ready) {
    detail::Backoff backoff;
    for (int round = 0; round < 9; ++round) {
      backoff.wait();
      if (ready()) return true;
    }
    return false;
  }

  // Moves `item`, or copies it if it is const. A refusal leaves it intact for the next attempt.
  Push push_within(auto& item, Duration timeout) {
    const auto attempt = [&] { return try_push(std::move(item)); };
    Push result = attempt();
    if (result != Push::full) return result;
    const auto deadline = detail::deadline_after(timeout);
    const auto worth_trying = [&] { return ledger_.has_room() || ledger_.closed(); };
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

  // Moves up to `count` items from the current lane to `staged_`, and returns how many.
  std::size_t take(std::size_t count) noexcept {
    if constexpr (Storage::under_tsan) {
      const auto held = ledger_.hold(lane_);
      return items_.pop(lane_, staged_, count);
    } else {
      return items_.pop(lane_, staged_, count);
    }
  }

  // Makes sure that an item is staged, by taking a run of items from the next lane that has any.
  // Returns false once every lane has run dry, so a batch does not chase a producer item by item.
  bool stage_next(std::size_t wanted) noexcept {
    if (staged_left() != 0) return true;
    clear_stage();
    const std::size_t run = std::min(std::max(wanted, min_staged), staged_.capacity());
    while (lanes_to_visit_ != 0) {
      const std::uint32_t later = lanes_to_visit_ & ~std::uint32_t{1} << lane_;
      lane_ = static_cast<std::size_t>(std::countr_zero(later != 0 ? later : lanes_to_visit_));
      const std::size_t taken = take(run);
      lanes_to_visit_ = taken == run ? ledger_.used_lanes() : lanes_to_visit_ & ~(1U << lane_);
      if (taken == 0) continue;
      if (taken < run) producer_is_fast_ = paused_ ? taken >= min_staged : take(run - taken) != 0;
      return true;
    }
    return false;
  }

  // Like stage_next(), but also visits the lanes that ran dry earlier.
  bool stage(std::size_t wanted) noexcept {
    lanes_to_visit_ = ledger_.used_lanes();
    return stage_next(wanted);
  }

  // Like stage(), but waits up to `timeout` for an item.
  bool stage_within(Duration timeout, std::size_t wanted) {
    // Each look at a lane takes a cache line from its producer, which in a flood costs most of the
    // throughput. So if a producer pushed more even while its lane was being emptied, the consumer
    // pauses to let items gather, and keeps pausing for as long as they do. Otherwise nothing
    // delays an item.
    paused_ = staged_left() == 0 && std::exchange(producer_is_fast_, false);
    for (int i = 0; paused_ && i < 96; ++i) detail::cpu_relax();
    return stage(wanted) || (timeout > Duration::zero() && stage_later(timeout, wanted));
  }

  // The slow part of stage_within(), which spins and then sleeps.
  ABSL_ATTRIBUTE_NOINLINE bool stage_later(Duration timeout, std::size_t wanted) {
    const auto deadline = detail::deadline_after(timeout);
    const auto ready = [&] { return ledger_.sealed() || stage(wanted); };
    const auto ready_for_sure = [&] {
      // A push that unlocked its lane before this loop is seen by ready(). A push that locks its
      // lane later sees that the consumer is asleep, and wakes it.
      for (std::size_t lane = 0; lane < detail::queue_lanes; ++lane) (void)ledger_.hold(lane);
      return ready();
    };
    return (spin_until(ready) || item_arrived_.wait_until(deadline, ready_for_sure)) &&
           stage(wanted);
  }

  detail::SlotLedger ledger_;
  detail::WakeSignal item_arrived_;
  detail::WakeSignal room_freed_;
  // A thread must keep to one lane, or its items would be reordered. Each shared library may number
  // threads in its own way, so the queue always uses the numbering of the library that made it.
  std::uint32_t (*thread_index_)() noexcept = &detail::thread_index;
  Storage items_;

  // Only the consumer uses the rest. Staged items still count against the capacity.
  alignas(detail::cache_line_bytes) std::vector<T> staged_;
  std::size_t next_staged_ = 0;
  std::size_t lane_ = 0;              // The lane that was served last.
  std::uint32_t lanes_to_visit_ = 0;  // A bit for each lane that has not yet run dry.
  bool producer_is_fast_ = false;     // The next pop should begin with a pause; see stage_within().
  bool paused_ = false;               // The current pop began with a pause.
};

}  // namespace seckill
