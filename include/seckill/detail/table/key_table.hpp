#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string_view>
#include <vector>

#include <absl/numeric/int128.h>
#include <absl/status/status.h>

#include "seckill/core/clock.hpp"
#include "seckill/detail/base/atomic.hpp"
#include "seckill/detail/base/deadlines.hpp"
#include "seckill/detail/base/options.hpp"
#include "seckill/detail/base/pages.hpp"
#include "seckill/detail/base/spin_lock.hpp"
#include "seckill/detail/table/bucket.hpp"

namespace seckill {

enum class Insert : std::uint8_t { inserted, duplicate, full };

constexpr std::string_view to_string(Insert outcome) noexcept {
  switch (outcome) {
    case Insert::inserted:
      return "inserted";
    case Insert::duplicate:
      return "duplicate";
    case Insert::full:
      return "full";
  }
  return "unknown";
}

namespace detail {

inline absl::Status validate_key_capacity(std::size_t capacity) {
  if (capacity == 0 || capacity > 4'000'000'000) {
    return invalid_option("capacity", "must be from 1 to 4,000,000,000");
  }
  return absl::OkStatus();
}

// What a visitor wants done with the key it was shown.
struct Edit {
  bool erase = false;
  std::optional<Duration> new_deadline{};
};

// The hash table under IdempotencySet and IdempotencyMap: at most `capacity` cells, each of which
// expires at its deadline if the table is `Timed`. It never rehashes and never sweeps.
//
// A hash picks a bucket, and a run of buckets is a shard under one lock. Both addresses follow from
// the hash alone, so their cache misses overlap. The capacity is dealt out among the shards as
// spare room; a shard that runs out takes room from another, with both locked.
//
// Invariants, whenever the shards concerned are unlocked:
//   1. Cells plus spare room, over all shards, equal the capacity.
//   2. A shard's tree holds the earliest deadline of each of its chains.
//   3. A shard's notice is no later than the time at which it has spare room or an expired cell.
// By 1 and 3, if no notice is due then live keys fill the table, so `full` costs one read. A notice
// that is too early stays until a caller follows it, which keeps the common path off the board.
//
// Threads:  any thread may call any method. Callbacks run under a shard's lock.
// Progress: blocking. Shards are locked in order of address, and the board last.
template <class Cell, bool Timed>
class KeyTable {
 public:
  explicit KeyTable(std::size_t capacity)
      : KeyTable(capacity, std::clamp<std::size_t>(capacity / 32, 1, 1024)) {}

  KeyTable(std::size_t capacity, std::size_t shards)
      // 3.25 keys to a bucket of six: one bucket in twenty overflows.
      : chains_per_shard_(capacity / shards * 4 / 13 + 1),
        shards_(shards),
        chains_(shards * chains_per_shard_),
        tree_words_(Timed ? shards * DeadlineTree::words_for(chains_per_shard_) : 0),
        vacancies_(shards) {
    for (std::size_t i = 0; i < shards; ++i) {
      Shard& shard = shards_[i];
      shard.spare = capacity / shards + (i < capacity % shards ? 1 : 0);
      shard.first_chain = &chains_[i * chains_per_shard_];
      if constexpr (Timed) shard.deadlines = tree_of(i);
      post(shard);
    }
  }

  KeyTable(const KeyTable&) = delete;
  KeyTable& operator=(const KeyTable&) = delete;

  ~KeyTable() {
    for (Chain& chain : chains_) chain.destroy();
  }

  // Starts the loads that a call with this hash will wait for.
  void prepare(std::uint64_t hash) const noexcept {
    const Chain& chain = chain_of(hash);
    prefetch(&chain);
    prefetch(&shard_of(hash));
    if constexpr (Timed) {
      prefetch(reinterpret_cast<const char*>(&chain) + cache_line_bytes);
      const std::size_t shard = scale(hash, shards_.size());
      tree_of(shard).prepare(scale(hash, chains_.size()) - shard * chains_per_shard_);
    }
  }

  // Takes no lock. True means that the key is live; false means that the caller must ask properly.
  // It finds most integer keys that cannot expire, and no others.
  template <class View>
  bool shows(std::uint64_t hash, View key) const noexcept {
    if constexpr (!Timed && std::integral<View>) {
      return chain_of(hash).shows(key);
    } else {
      return false;
    }
  }

  // Stores make() until `deadline`, unless the key is live: then it obeys repeat(cell).
  template <class View, class Make, class Repeat>
  Insert insert(std::uint64_t hash, View key, Duration now, Duration deadline, Make make,
                Repeat repeat) {
    Shard& home = shard_of(hash);
    Chain& chain = chain_of(hash);
    const auto attempt = [&](Shard& payer) {
      if (const Slot slot = find_live(home, chain, hash, key, now)) {
        obey(home, chain, slot, repeat(slot.cell()));
        return Insert::duplicate;
      }
      // An expired neighbour is the cheapest room there is: its bucket is already loaded.
      if (&payer == &home) evict(home, chain, now);
      if (payer.spare == 0 && !evict(payer, now)) return Insert::full;
      [[maybe_unused]] const Slot slot = chain.add(hash, make);
      --payer.spare;
      ++home.cells;
      if constexpr (Timed) slot.expire_at(deadline);
      reindex(home, chain);
      return Insert::inserted;
    };
    for (;;) {
      {
        const Hold hold(*this, home);
        const Insert outcome = attempt(home);
        if (outcome != Insert::full || vacancies_.earliest() > before_the_end(now)) {
          return outcome;
        }
      }
      if (const Insert outcome = borrow(home, attempt); outcome != Insert::full) return outcome;
    }
  }

  // If the key is live, obeys visitor(cell) and returns true.
  template <class View, class Visitor>
  bool visit(std::uint64_t hash, View key, Duration now, Visitor visitor) {
    Shard& home = shard_of(hash);
    Chain& chain = chain_of(hash);
    const Hold hold(*this, home);
    const Slot slot = find_live(home, chain, hash, key, now);
    if (slot) obey(home, chain, slot, visitor(slot.cell()));
    return static_cast<bool>(slot);
  }

  // Counts live keys by dropping the expired ones, a lock at a time so that others can pass.
  std::size_t size(Duration now) noexcept {
    std::size_t live = 0;
    for (Shard& shard : shards_) {
      for (bool dropped = true; dropped;) {
        const Hold hold(*this, shard);
        dropped = evict(shard, now);
        if (!dropped) live += shard.cells;
      }
    }
    return live;
  }

 private:
  using Chain = Bucket<Cell, Timed>;
  using Slot = typename Chain::Slot;

  struct alignas(cache_line_bytes) Shard {
    Duration room_at() const noexcept {
      if (spare > 0) return Duration::min();
      return Timed ? deadlines.earliest() : no_deadline;
    }

    SpinLock lock;
    std::size_t spare = 0;
    std::size_t cells = 0;
    Duration notice = no_deadline;
    Chain* first_chain = nullptr;
    DeadlineTree deadlines;
  };

  // Locks a shard, and restores invariant 3 before unlocking it.
  class Hold {
   public:
    Hold(KeyTable& table, Shard& shard) noexcept : table_(table), shard_(shard) {
      shard_.lock.lock();
    }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    [[gnu::always_inline]] ~Hold() {
      if (shard_.room_at() < shard_.notice) [[unlikely]]
        table_.post(shard_);
      shard_.lock.unlock();
    }

   private:
    KeyTable& table_;
    Shard& shard_;
  };

  // Follows the earliest notice. Either that shard pays for the key, or its notice is put right, so
  // a caller meets each stale notice once.
  template <class Attempt>
  [[gnu::noinline]] Insert borrow(Shard& home, const Attempt& attempt) {
    Shard& payer = shards_[vacancies_.likeliest()];
    const Hold first(*this, *std::min(&home, &payer));
    std::optional<Hold> second;
    if (&payer != &home) second.emplace(*this, *std::max(&home, &payer));
    const Insert outcome = attempt(payer);
    // Taking half saves coming back. The payer keeps some, so the board never loses sight of it.
    const std::size_t half = payer.spare / 2;
    payer.spare -= half;
    home.spare += half;
    // Home first: its notice may move earlier, and the payer's later.
    post(home);
    post(payer);
    return outcome;
  }

  [[gnu::noinline]] void post(Shard& shard) noexcept {
    if (shard.notice == shard.room_at()) return;
    shard.notice = shard.room_at();
    vacancies_.post(static_cast<std::size_t>(&shard - shards_.data()), shard.notice);
  }

  template <class View>
  static Slot find_live(Shard& shard, Chain& chain, std::uint64_t hash, View key, Duration now) {
    const Slot slot = chain.find(hash, key);
    if constexpr (Timed) {
      if (slot && slot.deadline() <= before_the_end(now)) {
        remove(shard, chain, slot);
        return {};
      }
    }
    return slot;
  }

  static void obey(Shard& shard, Chain& chain, Slot slot, const Edit& edit) noexcept {
    if (edit.erase) {
      remove(shard, chain, slot);
    } else if constexpr (Timed) {
      if (!edit.new_deadline) return;
      slot.expire_at(*edit.new_deadline);
      reindex(shard, chain);
    }
  }

  // Drops the shard's earliest cell if it has expired.
  static bool evict(Shard& shard, Duration now) noexcept {
    return Timed && shard.deadlines.earliest() <= before_the_end(now) &&
           evict(shard, shard.first_chain[shard.deadlines.earliest_leaf()], now);
  }

  // Drops the chain's earliest cell if it has expired.
  static bool evict(Shard& shard, Chain& chain, Duration now) noexcept {
    if constexpr (Timed) {
      if (const Duration deadline = chain.earliest(); deadline <= before_the_end(now)) {
        remove(shard, chain, chain.due_at(deadline));
        return true;
      }
    }
    return false;
  }

  static void remove(Shard& shard, Chain& chain, Slot slot) noexcept {
    chain.remove(slot);
    --shard.cells;
    ++shard.spare;
    reindex(shard, chain);
  }

  // Restores invariant 2.
  static void reindex(Shard& shard, Chain& chain) noexcept {
    if constexpr (Timed) {
      shard.deadlines.set(static_cast<std::size_t>(&chain - shard.first_chain), chain.earliest());
    }
  }

  DeadlineTree tree_of(std::size_t shard) const noexcept {
    return {&tree_words_[shard * DeadlineTree::words_for(chains_per_shard_)], chains_per_shard_};
  }

  // No clock may reach no_deadline.
  static Duration before_the_end(Duration now) noexcept {
    return std::min(now, no_deadline - Duration(1));
  }

  // Scaling one hash to both counts puts every chain inside its shard's run.
  static std::size_t scale(std::uint64_t hash, std::size_t count) noexcept {
    return absl::Uint128High64(absl::uint128(hash) * count);
  }
  Shard& shard_of(std::uint64_t hash) const noexcept {
    return shards_[scale(hash, shards_.size())];
  }
  Chain& chain_of(std::uint64_t hash) const noexcept {
    return chains_[scale(hash, chains_.size())];
  }

  std::size_t chains_per_shard_;
  mutable std::vector<Shard> shards_;
  Pages<Chain> chains_;
  Pages<Urgency> tree_words_;
  DeadlineBoard vacancies_;
};

}  // namespace detail
}  // namespace seckill
