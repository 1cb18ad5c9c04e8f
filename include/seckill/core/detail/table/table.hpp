#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <utility>

#include <absl/base/attributes.h>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/compiler.hpp"
#include "seckill/core/detail/pages.hpp"
#include "seckill/core/detail/table/bucket.hpp"
#include "seckill/core/detail/table/index.hpp"
#include "seckill/core/detail/table/slabs.hpp"

namespace seckill::detail {

// The concurrent hash table behind IdempotencyMap, IdempotencySet and Keyed. It has exactly
// `capacity` cells, each of which holds one key until that key expires. A key never moves, and a
// new key can reuse the cell of any expired key. The files of this folder are its parts:
//
//   index.hpp, bucket.hpp  lead from a key's hash to the position of its cell.
//   slabs.hpp              divides the cells into runs called slabs, and finds a slab with room.
//   stored_key.hpp         stores a key inside a cell.
//
// The class `Cells` owns the cells, and knows when each key expires. It provides:
//   grows                    Whether memory is taken as keys arrive, rather than all at once.
//   needs_destroy            Whether the table's destructor must destroy each key.
//   max_searches             How many slabs one call may search for room before it gives up.
//   hash_at(cell)            Returns the key's hash. The cell's bucket or slab is locked.
//   prepare(cell)            Prefetches the cell. Only a table that grows needs it.
//   due(cell, now, bound)    Returns whether the key has expired. If it has not, lowers `bound` to
//                            the key's deadline. The slab is locked.
//   expire(cell, now)        Destroys the key and returns true, if it has expired. The bucket and
//                            the slab are locked.
//   destroy(cell)            Destroys the key. The bucket and the slab are locked.
// An expired key stays in the index until its cell is needed, and may be given a new deadline.
//
// Threads:  any thread may call any method. Callbacks run under the lock of the key's bucket.
// Progress: blocking. The order of the locks is: a slab, then a bucket, then the set in Slabs.
template <class Cells>
class Table {
 public:
  template <class... Arguments>
  explicit Table(std::size_t capacity, Arguments&&... arguments)
      : cells_(capacity, std::forward<Arguments>(arguments)...),
        index_(capacity),
        slabs_(capacity, Cells::grows ? Backing::sparse : Backing::eager) {}

  Table(const Table&) = delete;
  Table& operator=(const Table&) = delete;

  ~Table() {
    if constexpr (Cells::needs_destroy) {
      for_each_slab([&](const Slab& slab) {
        for (Position row = 0; row < Slab::rows; ++row) {
          slab.for_each(row, [&](Position cell) { cells_.destroy(cell); });
        }
      });
    }
  }

  Cells& cells() noexcept { return cells_; }

  // Returns the hash's bucket, unlocked. Whoever takes a cell from it must check the cell's key.
  ABSL_ATTRIBUTE_ALWAYS_INLINE Bucket<Position> bucket_of(std::uint64_t hash) const noexcept {
    return index_.bucket_of(hash);
  }

  // If matches(cell) is true for a cell with this hash, calls found(cell) and returns true.
  // Otherwise calls absent() and returns false.
  template <class Matches, class Found, class Absent = void (*)()>
  bool visit(std::uint64_t hash, Matches matches, Found found, Absent absent = [] {}) {
    const Held bucket = index_.lock(hash);
    const std::optional<Position> cell = bucket.find(hash, matches);
    if (cell) {
      found(*cell);
    } else {
      absent();
    }
    return cell.has_value();
  }

  // Like visit(), but if no cell matches and wanted() is true, it calls make(cell) on a vacant
  // cell. make() stores the key and returns its deadline; if it throws, the cell stays vacant.
  // Returns false if a cell was needed and none was free. wanted() may be called several times.
  template <class Matches, class Found, class Wanted, class Make>
  ABSL_ATTRIBUTE_ALWAYS_INLINE bool visit_or_add(std::uint64_t hash, Duration now, Matches matches,
                                                 Found found, Wanted wanted, Make make) {
    const Try first = attempt(hash, now, {}, matches, found, wanted, make);
    if (first == Try::search) [[unlikely]] {
      return search_and_attempt(hash, now, matches, found, wanted, make);
    }
    return first == Try::done;
  }

  // If matches(cell) is true for a cell with this hash, calls destroy(cell), frees the cell and
  // returns true. If destroy() throws, the key stays.
  template <class Matches, class Destroy>
  bool erase(std::uint64_t hash, Matches matches, Destroy destroy) {
    // A slab must be locked before a bucket, but only the bucket shows which slab has the key. So
    // if the slab is busy, this releases the bucket, waits for the slab, and starts again.
    for (std::unique_lock<Slab> held;; held.lock()) {
      Held bucket = index_.lock(hash);
      const std::optional<Position> cell = bucket.find(hash, matches);
      if (!cell) return false;
      Slab& slab = slabs_.holding(*cell);
      if (held.mutex() != &slab) held = std::unique_lock(slab, std::try_to_lock);
      if (!held) continue;
      destroy(*cell);
      remove(bucket, hash, *cell, slab);
      // In a full table, this thread's next key then finds the vacancy without a search.
      if (!slabs_.own().has_vacancy()) slabs_.move_to(slab);
      return true;
    }
  }

  template <class Matches>
  bool erase(std::uint64_t hash, Matches matches) {
    return erase(hash, matches, [this](Position cell) { cells_.destroy(cell); });
  }

  // Call this, with no lock held, after making a key's deadline earlier. It does no harm if the
  // key has gone meanwhile.
  void advance_deadline(Position cell, Duration deadline) noexcept {
    Slab& slab = slabs_.holding(cell);
    const std::lock_guard hold(slab);
    slab.lower_bound_for(cell, deadline);
    slabs_.record_if_earlier(slab, deadline);
  }

  // Returns whether a new key would find a cell.
  bool has_room(Duration now) {
    for (Room room; may_have_room(now, room.searches);) {
      room = search(now, room.searches);
      if (const Unlock done{room.slab}; room.slab != nullptr) return true;
    }
    return false;
  }

  // Returns the earliest time at which a new key can find room.
  Duration room_at() const noexcept { return slabs_.room_at(); }

  // Returns the number of stored keys, including expired ones. It takes no lock.
  std::size_t size() const noexcept {
    std::size_t keys = 0;
    for (const Slab& slab : slabs_.opened()) keys += slab.keys();
    return keys;
  }

  void drop_expired(Duration now) noexcept {
    for_each_slab([&](Slab& slab) {
      for (Position row = 0; row < Slab::rows; ++row) sweep(slab, row, now);
    });
  }

  // Waits for the callbacks that are running, then calls change(cell) for each key, with its slab
  // locked. That may move the key's deadline either way.
  template <class Change>
  void revise(Duration now, Change change) noexcept {
    index_.wait_for_holders();
    for_each_slab([&](Slab& slab) {
      for (Position row = 0; row < Slab::rows; ++row) {
        slab.for_each(row, change);
        drop_from(slab, row, before_the_end(now));
      }
    });
  }

  // Calls unused(first, count) for each long run of vacant cells. The run's slabs are locked, so no
  // key can be stored there during the call.
  template <class Unused>
  void for_each_gap(Unused unused) {
    // This many slabs fill whole pages, whatever the size of a cell.
    constexpr std::size_t run = 16;
    const std::span<Slab> all = slabs_.opened();
    for (std::size_t first = 0; first + run <= all.size(); first += run) {
      std::array<std::unique_lock<Slab>, run> holds;
      std::size_t keys = 0;
      std::size_t cells = 0;
      for (std::size_t i = 0; i < run && keys == 0; ++i) {
        holds[i] = std::unique_lock(all[first + i]);
        keys += all[first + i].keys();
        cells += all[first + i].cells();
      }
      if (keys == 0) unused(all[first].first(), cells);
    }
  }

 private:
  using Held = Bucket<Position>::Held;

  // Once a call has searched this many slabs in vain, it prefers to open a new slab.
  static constexpr std::size_t searches_before_opening = 32;

  // The result of attempt(): the call is finished, the table is full, or another slab is needed.
  enum class Try : std::uint8_t { done, full, search };

  struct Room {
    Slab* slab = nullptr;      // A locked slab with a vacant cell, or null.
    std::size_t searches = 0;  // How many slabs this call has searched in vain.
  };

  struct Unlock {
    ABSL_ATTRIBUTE_ALWAYS_INLINE ~Unlock() {
      if (slab != nullptr) slab->unlock();
    }
    Slab* const& slab;
  };

  template <class Visit>
  void for_each_slab(Visit visit) noexcept {
    for (Slab& slab : slabs_.opened()) {
      const std::lock_guard hold(slab);
      visit(slab);
    }
  }

  // Tries visit_or_add() once, with the slab in `room` or else the thread's own slab, and unlocks
  // that slab. Returns `search` if the caller must find another slab and try again.
  template <class Matches, class Found, class Wanted, class Make>
  ABSL_ATTRIBUTE_ALWAYS_INLINE Try attempt(std::uint64_t hash, Duration now, Room room,
                                           Matches& matches, Found& found, Wanted& wanted,
                                           Make& make) {
    Held bucket = index_.lock(hash);
    const Unlock done{room.slab};
    if (const std::optional<Position> cell = bucket.find(hash, matches)) {
      found(*cell);
      return Try::done;
    }
    if (!wanted()) return Try::done;
    if (room.slab == nullptr) {
      if (!may_have_room(now, room.searches)) return Try::full;
      // Waiting for a slab while holding a bucket could deadlock, so this only tries.
      Slab& own = slabs_.own();
      if (!own.try_lock()) return Try::search;
      room.slab = &own;
      if (!own.has_vacancy()) return Try::search;
    }
    Held::Spare spare = bucket.spare();
    const Position cell = room.slab->vacancy();
    const Duration deadline = make(cell);
    bucket.add(hash, cell, std::move(spare));
    room.slab->occupy(cell);
    // Slabs needs no update: a slab that had a vacancy is recorded as having room already.
    room.slab->lower_bound_for(cell, deadline);
    return Try::done;
  }

  template <class Matches, class Found, class Wanted, class Make>
  ABSL_ATTRIBUTE_NOINLINE bool search_and_attempt(std::uint64_t hash, Duration now, Matches matches,
                                                  Found found, Wanted wanted, Make make) {
    Try last = Try::search;
    for (Room room; last == Try::search;) {
      room = search(now, room.searches);
      last = attempt(hash, now, room, matches, found, wanted, make);
    }
    return last == Try::done;
  }

  bool may_have_room(Duration now, std::size_t searches) const noexcept {
    return slabs_.room_at() <= before_the_end(now) && searches < Cells::max_searches;
  }

  // Finds a slab with a vacancy, and returns it locked. It corrects the recorded time of each slab
  // that has none, so a time that is too early costs only one search.
  Room search(Duration now, std::size_t searches) {
    // Threads that erase as fast as they add would otherwise share a slab for ever.
    if (slabs_.own_is_shared()) move_on(now, searches);
    for (; searches < Cells::max_searches; ++searches) {
      Slab& slab = slabs_.own();
      std::unique_lock hold(slab);
      for (Position row = 0; row < Slab::rows && !slab.has_vacancy(); ++row) {
        sweep(slab, row, now);
      }
      if (slab.has_vacancy()) return {hold.release(), searches};
      slabs_.record_exact(slab);
      hold.unlock();
      if (!move_on(now, searches)) break;
    }
    return {nullptr, searches};
  }

  bool move_on(Duration now, std::size_t searches) {
    if (!slabs_.move_on(before_the_end(now), searches >= searches_before_opening)) return false;
    if constexpr (Cells::grows) index_.grow(slabs_.opened_cells(), cells_);
    return true;
  }

  // Drops a row's expired keys, if its bound shows that it may have any.
  ABSL_ATTRIBUTE_ALWAYS_INLINE void sweep(Slab& slab, Position row, Duration now) noexcept {
    if (slab.bound(row) <= before_the_end(now)) drop_from(slab, row, before_the_end(now));
  }

  // Drops a row's expired keys, and makes its bound exact.
  SECKILL_FLATTEN ABSL_ATTRIBUTE_NOINLINE void drop_from(Slab& slab, Position row,
                                                         Duration now) noexcept {
    // The keys' buckets are scattered over the index. Prefetching them all overlaps the misses.
    std::array<Position, Slab::row_cells> due;
    std::array<std::uint64_t, Slab::row_cells> hashes;
    std::size_t count = 0;
    Duration bound = end_of_time;
    slab.for_each(row, [&](Position cell) {
      if (!cells_.due(cell, now, bound)) return;
      due[count] = cell;
      hashes[count] = cells_.hash_at(cell);
      bucket_of(hashes[count++]).prepare();
    });
    for (std::size_t i = 0; i < count; ++i) {
      Held bucket = index_.lock(hashes[i]);
      if (cells_.expire(due[i], now)) {
        remove(bucket, hashes[i], due[i], slab);
      } else {
        // The key got a new deadline meanwhile. If that has passed too, whoever set it is about to
        // call advance_deadline().
        (void)cells_.due(due[i], now, bound);
      }
    }
    slab.bound(row) = bound;
    slabs_.record_if_earlier(slab, bound);
  }

  // The vacancy is recorded while the bucket is still locked. So a thread that no longer finds the
  // key is sure to find its free cell.
  void remove(Held& bucket, std::uint64_t hash, Position cell, Slab& slab) noexcept {
    slab.vacate(cell);
    bucket.remove(hash, cell);
    slabs_.record_if_earlier(slab, Duration::min());
  }

  Cells cells_;
  Index<Position, Cells::grows> index_;
  Slabs slabs_;
};

}  // namespace seckill::detail
