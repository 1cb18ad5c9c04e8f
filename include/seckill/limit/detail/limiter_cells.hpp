#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <type_traits>
#include <utility>

#include <absl/base/attributes.h>
#include <absl/cleanup/cleanup.h>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/atomic.hpp"
#include "seckill/core/detail/pages.hpp"
#include "seckill/core/detail/table/slabs.hpp"
#include "seckill/core/detail/table/stored_key.hpp"
#include "seckill/limit/detail/latch.hpp"

namespace seckill::detail {

// The `Cells` of a Table for Keyed; table.hpp explains the members. Each cell has a key and its
// limiter's state, and expires once that state is idle.
//
// Each cell has its own latch, so a known key is served without a write to the index. The latch's
// mark says which of two rules the state is expressed in. So a change of rate can convert the
// states one by one, while other threads go on using them.
//
// Progress: a latch is taken after a table's locks, and nothing is locked under it.
template <class Key, class Rule>
class LimiterCells {
  struct Cell;

 public:
  using View = typename StoredKey<Key>::View;
  using State = typename Rule::State;

  static constexpr bool grows = true;
  static constexpr bool needs_destroy =
      !std::is_trivially_destructible_v<Key> || !std::is_trivially_destructible_v<State>;
  // Every grant postpones a key's deadline, so many slabs may seem to have room and have none.
  static constexpr std::size_t max_searches = 256;

  // A cell with its latch held. Any thread may make one of any cell, with no other lock.
  class Held {
   public:
    ABSL_ATTRIBUTE_ALWAYS_INLINE Held(const LimiterCells& cells, Position position) noexcept
        : cells_(cells), cell_(cells.cells_[position]), hold_(cell_.latch, cells.generation()) {}

    bool holds(View key) const noexcept {
      return hold_.mark != Latch::vacant && cell_.key.get() == key;
    }

    // The remaining methods require that the cell holds a key.

    const Rule& rule() const noexcept { return cells_.rules_[hold_.mark % 2]; }
    State& state() const noexcept { return cell_.state.get(); }

    void destroy() noexcept {
      cell_.key.destroy();
      cell_.state.destroy();
      hold_.mark = Latch::vacant;
    }

    // Calls change(state, old_rule, new_rule), unless the state is in the latest rule already.
    template <class Change>
    void update(Change change) noexcept {
      if (hold_.mark == cells_.generation()) return;
      change(state(), rule(), cells_.rule());
      hold_.mark = cells_.generation();
    }

   private:
    const LimiterCells& cells_;
    Cell& cell_;
    Latch::Hold hold_;
  };

  LimiterCells(std::size_t capacity, const Rule& rule)
      : cells_(capacity, Backing::sparse), rules_{rule, rule} {}

  std::uint64_t hash(View key) const noexcept { return hash_(key); }
  std::uint64_t hash_at(Position cell) const noexcept { return hash_(cells_[cell].key.get()); }

  // A cell may lie across two cache lines.
  void prepare(Position cell) const noexcept {
    prefetch(&cells_[cell]);
    prefetch(reinterpret_cast<const char*>(&cells_[cell] + 1) - 1);
  }

  // The caller must hold the cell's bucket.
  bool holds(Position cell, View key) const noexcept { return cells_[cell].key.get() == key; }

  // Returns the rule for a new key. The caller must hold the key's bucket.
  const Rule& rule() const noexcept { return rules_[generation() % 2]; }

  // Returns `now`, or the time at which a key was last forgotten if that is later. With an earlier
  // time, a forgotten key could spend the same tokens twice. note_sweep() records that time.
  // Relaxed, in both: the key's bucket orders the two when it matters.
  Duration not_before_sweep(Duration now) const noexcept {
    return std::max(now, Duration(swept_at_.load(std::memory_order_relaxed)));
  }
  void note_sweep(Duration now) noexcept {
    Duration::rep seen = swept_at_.load(std::memory_order_relaxed);
    while (seen < now.count() &&
           !swept_at_.compare_exchange_strong(seen, now.count(), std::memory_order_relaxed)) {
    }
  }

  // Stores a key with the state that make(rule) returns, and returns its deadline.
  template <class Make>
  Duration add(Position cell, View key, Make make) const {
    const Generation current = generation();
    const Rule& in_force = rules_[current % 2];
    // Storing the key may throw, so it comes before make(), which has side effects.
    cells_[cell].key.store(key);
    absl::Cleanup undo = [&] { cells_[cell].key.destroy(); };
    cells_[cell].state.store(make(in_force));
    std::move(undo).Cancel();
    const Duration deadline = in_force.idle_at(cells_[cell].state.get());
    cells_[cell].latch.set(current);
    return deadline;
  }

  bool due(Position cell, Duration now, Duration& bound) const noexcept {
    const Held held(*this, cell);
    if (held.rule().idle(held.state(), now)) return true;
    // idle() is asked first, because idle_at() needs a slow division.
    if (held.rule().idle(held.state(), bound)) bound = held.rule().idle_at(held.state());
    return false;
  }

  bool expire(Position cell, Duration now) noexcept {
    Held held(*this, cell);
    if (!held.rule().idle(held.state(), now)) return false;
    note_sweep(now);
    held.destroy();
    return true;
  }

  void destroy(Position cell) const noexcept { Held(*this, cell).destroy(); }

  // Returns these cells' memory to the system. They must stay vacant during the call.
  void discard(Position first, std::size_t count) const noexcept { cells_.discard(first, count); }

  // Sets the rule for new keys. Every state must already be in the current rule, and every call
  // that saw the previous rule must have ended, because that rule is overwritten.
  void replace_rule(const Rule& next) noexcept {
    const Generation other = generation() == 1 ? 2 : 1;
    rules_[other % 2] = next;
    // Release: pairs with generation().
    generation_.store(other, std::memory_order_release);
  }

 private:
  // 1 or 2, which picks one of `rules_`. It is the mark in a cell's latch.
  using Generation = Latch::Mark;

  struct Cell {
    Latch latch;
    StoredKey<Key> key;
    Stored<State> state;
  };

  Generation generation() const noexcept { return generation_.load(std::memory_order_acquire); }

  KeyHash<Key> hash_;
  Pages<Cell> cells_;
  std::array<Rule, 2> rules_;
  Atomic<Generation> generation_{1};
  alignas(cache_line_bytes) Atomic<Duration::rep> swept_at_{Duration::min().count()};
};

}  // namespace seckill::detail
