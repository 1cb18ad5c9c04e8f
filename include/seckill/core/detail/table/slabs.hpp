#pragma once

// Tracks which cells of a table are vacant, and where keys will expire next.

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <set>
#include <span>
#include <utility>

#include <absl/base/attributes.h>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/atomic.hpp"
#include "seckill/core/detail/pages.hpp"
#include "seckill/core/detail/spin_lock.hpp"
#include "seckill/core/detail/thread_index.hpp"

namespace seckill::detail {

// The index of a cell in its table.
using Position = std::uint32_t;

inline constexpr Duration end_of_time = Duration::max();

// Caps a clock reading just below end_of_time, so that a key with that deadline never expires.
constexpr Duration before_the_end(Duration now) noexcept {
  return std::min(now, end_of_time - Duration(1));
}

// A run of up to 256 cells, in rows of 16. A thread fills a row with keys that arrive together, so
// they tend to expire together, and one sweep frees the row.
//
// Invariant: each row has a time called its bound, before which none of its keys expires.
//            Postponing a key's deadline keeps that true, so it needs no change to the slab.
// Threads:   callers hold the slab's lock. Without it, has_vacancy() and keys() are only hints.
class alignas(cache_line_bytes) Slab : public SpinLock {
 public:
  static constexpr Position row_cells = 16;
  static constexpr Position rows = 16;

  Position first() const noexcept { return first_; }
  Position cells() const noexcept { return cells_; }
  std::size_t keys() const noexcept { return keys_.load(std::memory_order_relaxed); }
  bool has_vacancy() const noexcept { return keys() < cells_; }

  // Returns the cell that must be passed to the next occupy(). The slab must have a vacancy.
  Position vacancy() const noexcept {
    Position row = 0;
    while (vacant_[row] == 0) ++row;
    return first_ + row * row_cells + lowest(vacant_[row]);
  }

  void occupy(Position cell) noexcept {
    set_keys(keys() + 1);
    Bits& vacant = vacant_[row_of(cell)];
    vacant &= static_cast<Bits>(vacant - 1);
  }

  void vacate(Position cell) noexcept {
    set_keys(keys() - 1);
    vacant_[row_of(cell)] |= static_cast<Bits>(1U << (cell - first_) % row_cells);
  }

  Duration& bound(Position row) noexcept { return bounds_[row]; }
  void lower_bound_for(Position cell, Duration deadline) noexcept {
    bound(row_of(cell)) = std::min(bound(row_of(cell)), deadline);
  }

  // Calls visit(position) for each key in the row.
  template <class Visit>
  void for_each(Position row, Visit visit) const {
    const Position start = std::min<Position>(row * row_cells, cells_);
    const unsigned all = (1U << std::min(cells_ - start, row_cells)) - 1;
    for (unsigned left = all & ~unsigned{vacant_[row]}; left != 0; left &= left - 1) {
      visit(first_ + start + lowest(left));
    }
  }

  // Returns the earliest time at which a cell can be vacant.
  Duration room_at() const noexcept {
    return has_vacancy() ? Duration::min() : *std::ranges::min_element(bounds_);
  }

 private:
  friend class Slabs;
  using Bits = std::uint16_t;

  void open(Position first, Position cells) noexcept {
    first_ = first;
    cells_ = static_cast<std::uint16_t>(cells);
    recorded_time_ = Duration::min();
    bounds_.fill(end_of_time);
    for (Position row = 0; row * row_cells < cells; ++row) {
      vacant_[row] = static_cast<Bits>((1U << std::min(cells - row * row_cells, row_cells)) - 1);
    }
  }

  static Position lowest(unsigned bits) noexcept {
    return static_cast<Position>(std::countr_zero(bits));
  }
  Position row_of(Position cell) const noexcept { return (cell - first_) / row_cells; }

  // Relaxed: the slab's lock orders the count.
  void set_keys(std::size_t count) noexcept {
    keys_.store(static_cast<std::uint16_t>(count), std::memory_order_relaxed);
  }

  Atomic<std::uint8_t> last_thread_;  // The thread slot that last chose this slab.
  std::uint16_t cells_;
  Atomic<std::uint16_t> keys_;
  Position first_;
  Duration recorded_time_;         // This slab's entry in Slabs::room_times_.
  std::array<Bits, rows> vacant_;  // For each row, a bit for each vacant cell.
  std::array<Duration, rows> bounds_;
};

// All the slabs of a table, and a sorted set that records when each slab may next have room.
//
// Any cell can hold any key, so each thread fills a slab of its own, and consults the set only
// when that slab is full. A new slab is opened only when no other has room, so the cells in use
// stay together at the start of the table.
//
// Invariant: while a slab is unlocked, its recorded time is no later than its room_at(). So if no
//            recorded time has come, live keys fill the table. A time that is too early stays until
//            a thread searches that slab, which keeps most calls away from the set.
// Threads:   any thread may call any method. The set's lock is the last that a thread takes.
class Slabs {
 public:
  Slabs(std::size_t capacity, Backing backing)
      : capacity_(capacity),
        slab_cells_(
            std::clamp<std::size_t>(capacity / 2, 1, std::size_t{Slab::rows} * Slab::row_cells)),
        slabs_((capacity + slab_cells_ - 1) / slab_cells_, backing) {
    open_another();
  }

  // Returns the slab that the calling thread is filling.
  // Acquire: pairs with move_to(), so that the slab is seen open.
  Slab& own() const noexcept {
    return slabs_[thread_slots_[thread_slot()].slab.load(std::memory_order_acquire)];
  }
  Slab& holding(Position cell) const noexcept { return slabs_[cell / slab_cells_]; }

  // Returns the slabs that have been opened so far. Acquire: pairs with open_another().
  std::span<Slab> opened() const noexcept {
    return {slabs_.data(), opened_.load(std::memory_order_acquire)};
  }
  // Returns a time before which the table has no room. Acquire: pairs with publish().
  Duration room_at() const noexcept { return Duration(room_at_.load(std::memory_order_acquire)); }

  std::size_t opened_cells() const noexcept { return opened().size() * slab_cells_; }

  // Restores the invariant for a locked slab that has room from `time` on.
  void record_if_earlier(Slab& slab, Duration time) noexcept {
    if (time < slab.recorded_time_) record(slab, time);
  }

  // Makes the recorded time of a locked slab exact.
  void record_exact(Slab& slab) noexcept {
    if (const Duration time = slab.room_at(); time != slab.recorded_time_) record(slab, time);
  }

  // Returns whether another thread has moved to the calling thread's slab.
  bool own_is_shared() const noexcept { return used_by_another(index_of(own())); }

  void move_to(Slab& slab) noexcept {
    // Relaxed: this is only a hint, which steers other threads to other slabs.
    slab.last_thread_.store(thread_slot(), std::memory_order_relaxed);
    thread_slots_[thread_slot()].slab.store(index_of(slab), std::memory_order_release);
  }

  // Moves the calling thread to another slab. It prefers an unshared slab that may have room, then
  // a new slab, and then a shared one; `prefer_new` swaps the first two. Returns false if no slab
  // can have room.
  bool move_on(Duration now, bool prefer_new) {
    const std::lock_guard hold(times_lock_);
    const bool can_open = opened().size() < slabs_.size();
    Slab* next = prefer_new && can_open ? nullptr : first_with_room(now, /*even_if_shared=*/false);
    if (!next) next = can_open ? open_another() : first_with_room(now, /*even_if_shared=*/true);
    if (next) move_to(*next);
    return next != nullptr;
  }

 private:
  static constexpr std::size_t thread_slot_count = 32;

  // The slab that is being filled by the threads whose thread_index() selects this slot.
  struct alignas(cache_line_bytes) ThreadSlot {
    Atomic<std::uint32_t> slab{0};
  };

  static std::uint8_t thread_slot() noexcept { return thread_index() % thread_slot_count; }

  std::uint32_t index_of(const Slab& slab) const noexcept {
    return static_cast<std::uint32_t>(&slab - slabs_.data());
  }

  bool used_by_another(std::size_t index) const noexcept {
    const std::uint8_t last = slabs_[index].last_thread_.load(std::memory_order_relaxed);
    return last != thread_slot() &&
           thread_slots_[last].slab.load(std::memory_order_relaxed) == index;
  }

  ABSL_ATTRIBUTE_NOINLINE void record(Slab& slab, Duration time) noexcept {
    const std::lock_guard hold(times_lock_);
    // The entry's node is reused, so this allocates nothing.
    auto entry = room_times_.extract({slab.recorded_time_, index_of(slab)});
    entry.value().first = slab.recorded_time_ = time;
    room_times_.insert(std::move(entry));
    publish();
  }

  // The next three functions need the set's lock.

  Slab* first_with_room(Duration now, bool even_if_shared) const noexcept {
    for (const auto& [time, index] : room_times_) {
      if (time > now) break;
      if (even_if_shared || !used_by_another(index)) return &slabs_[index];
    }
    return nullptr;
  }

  Slab* open_another() {
    const std::size_t index = opened().size();
    room_times_.emplace(Duration::min(), index);  // This may throw, so it comes first.
    const std::size_t first = index * slab_cells_;
    slabs_[index].open(static_cast<Position>(first),
                       static_cast<Position>(std::min(slab_cells_, capacity_ - first)));
    opened_.store(index + 1, std::memory_order_release);
    publish();
    return &slabs_[index];
  }

  void publish() noexcept {
    const Duration time =
        opened().size() < slabs_.size() ? Duration::min() : room_times_.begin()->first;
    // Every new key reads this, so it is written only if it changes.
    if (time != room_at()) room_at_.store(time.count(), std::memory_order_release);
  }

  std::size_t capacity_;
  std::size_t slab_cells_;
  Pages<Slab> slabs_;
  std::array<ThreadSlot, thread_slot_count> thread_slots_;
  alignas(cache_line_bytes) Atomic<Duration::rep> room_at_{Duration::min().count()};
  alignas(cache_line_bytes) SpinLock times_lock_;
  Atomic<std::size_t> opened_{0};
  std::set<std::pair<Duration, std::uint32_t>> room_times_;  // The time and index of each slab.
};

}  // namespace seckill::detail
