#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "seckill/core/clock.hpp"
#include "seckill/detail/base/pages.hpp"

namespace seckill::detail {

// One shard of Keyed: limiter states by key, which finds its idle keys without a full scan.
//
// It probes linearly and erases by shifting back, so churn leaves no tombstones. Each block of
// slots has a time before which none of its keys is idle. A grant only puts idleness off, so it
// leaves that bound true and need not touch it.
//
// Threads: one at a time. Rule and hash are arguments, so that all shards share one of each.
template <class Key, class Rule, class Hash>
class StateTable {
 public:
  using State = typename Rule::State;

  struct Slot {
    Key key{};
    State state{};
  };

  std::size_t size() const noexcept { return size_; }

  // Whether one more key would fill over four fifths of the slots.
  bool crowded() const noexcept { return (size_ + 1) * 5 > slots_.size() * 4; }

  // No key is idle before this.
  Duration earliest_idle() const noexcept { return earliest_; }

  void prefetch(std::uint64_t hash) const noexcept {
    if (size_ == 0) return;
    const std::size_t index = home(hash);
    detail::prefetch(&tags_[index]);
    detail::prefetch(&slots_[index]);
    detail::prefetch(&slots_[std::min(index + 2, slots_.size() - 1)].state);
  }

  template <class Lookup>
  State* find(const Lookup& key, std::uint64_t hash) noexcept {
    const auto index = index_of(key, hash);
    return index ? &slots_[*index].state : nullptr;
  }

  template <class Lookup>
  std::optional<Slot> extract(const Lookup& key, const Rule& rule, const Hash& hash) noexcept {
    const auto index = index_of(key, hash(key));
    if (!index) return std::nullopt;
    Slot slot = std::move(slots_[*index]);
    erase(*index, rule, hash);
    return slot;
  }

  // Lets `change` rewrite each state into one of `rule`.
  void convert(const Rule& rule, const auto& change) noexcept {
    for (std::size_t index = 0; index < slots_.size(); ++index) {
      if (tags_[index] == vacant) continue;
      change(slots_[index].state);
      cover(index, rule);
    }
  }

  // The key must be absent, and the table not crowded().
  void insert(Slot&& slot, std::uint64_t hash, const Rule& rule) noexcept {
    std::size_t index = home(hash);
    while (tags_[index] != vacant) index = next(index);
    place(index, tag(hash), std::move(slot), rule);
    ++size_;
  }

  // Drops every idle key. The others, with `extra` more, then fill four sevenths of the slots.
  void rebuild(Duration now, const Rule& rule, const Hash& hash, std::size_t extra) {
    const auto live = [&](std::size_t index) {
      return tags_[index] != vacant && !rule.idle(slots_[index].state, now);
    };
    std::size_t count = extra;
    for (std::size_t index = 0; index < slots_.size(); ++index) count += live(index) ? 1U : 0U;

    StateTable fresh;
    const std::size_t capacity = count > 0 ? count * 7 / 4 + 2 : 0;
    fresh.tags_.resize(capacity, vacant);
    fresh.slots_.resize(capacity);
    fresh.bounds_.resize((capacity + block_slots - 1) / block_slots, Duration::max());
    for (std::size_t index = 0; index < slots_.size(); ++index) {
      if (!live(index)) continue;
      const std::uint64_t code = hash(slots_[index].key);
      fresh.insert(std::move(slots_[index]), code, rule);
    }
    *this = std::move(fresh);
  }

  // Sweeps the blocks that may hold idle keys, until one does. If none does, earliest_idle() ends
  // up later than `now`.
  void reclaim(Duration now, const Rule& rule, const Hash& hash) noexcept {
    const std::size_t before = size_;
    for (std::size_t block = 0; block < bounds_.size() && size_ == before; ++block) {
      if (bounds_[block] <= now) sweep(block, now, rule, hash);
    }
    earliest_ = Duration::max();
    for (const Duration bound : bounds_) earliest_ = std::min(earliest_, bound);
  }

 private:
  static constexpr std::size_t block_slots = 32;
  static constexpr std::uint8_t vacant = 0;

  // Bits 0 to 31 of a hash choose the slot, and 32 to 39 are the tag. Keyed uses the rest.
  std::size_t home(std::uint64_t hash) const noexcept {
    return static_cast<std::size_t>((hash & 0xffff'ffff) * slots_.size() >> 32);
  }
  static std::uint8_t tag(std::uint64_t hash) noexcept {
    return std::max(static_cast<std::uint8_t>(hash >> 32), std::uint8_t{1});
  }
  std::size_t next(std::size_t index) const noexcept {
    return index + 1 < slots_.size() ? index + 1 : 0;
  }
  std::size_t distance(std::size_t from, std::size_t to) const noexcept {
    return to >= from ? to - from : to + slots_.size() - from;
  }

  template <class Lookup>
  std::optional<std::size_t> index_of(const Lookup& key, std::uint64_t hash) const noexcept {
    if (size_ == 0) return std::nullopt;
    for (std::size_t index = home(hash); tags_[index] != vacant; index = next(index)) {
      if (tags_[index] == tag(hash) && slots_[index].key == key) return index;
    }
    return std::nullopt;
  }

  void place(std::size_t index, std::uint8_t mark, Slot&& slot, const Rule& rule) noexcept {
    tags_[index] = mark;
    slots_[index] = std::move(slot);
    cover(index, rule);
  }

  // Lowers the bounds, if need be, to hold for this slot. It asks idle() first, as idle_at()
  // divides.
  void cover(std::size_t index, const Rule& rule) noexcept {
    Duration& bound = bounds_[index / block_slots];
    if (!rule.idle(slots_[index].state, bound)) return;
    bound = rule.idle_at(slots_[index].state);
    earliest_ = std::min(earliest_, bound);
  }

  void sweep(std::size_t block, Duration now, const Rule& rule, const Hash& hash) noexcept {
    const std::size_t first = block * block_slots;
    const std::size_t end = std::min(first + block_slots, slots_.size());
    // The block has lain unused, so its cache misses are best taken together.
    for (std::size_t index = first; index < end; index += 2) detail::prefetch(&slots_[index]);
    bounds_[block] = Duration::max();
    // Backwards, so that an erasure has fewer idle keys after it to shift.
    for (std::size_t index = end; index-- > first;) {
      while (tags_[index] != vacant && rule.idle(slots_[index].state, now))
        erase(index, rule, hash);
      if (tags_[index] != vacant) cover(index, rule);
    }
  }

  void erase(std::size_t hole, const Rule& rule, const Hash& hash) noexcept {
    for (std::size_t index = next(hole); tags_[index] != vacant; index = next(index)) {
      if (distance(home(hash(slots_[index].key)), index) < distance(hole, index)) continue;
      place(hole, tags_[index], std::move(slots_[index]), rule);
      hole = index;
    }
    tags_[hole] = vacant;
    [[maybe_unused]] const Slot freed = std::move(slots_[hole]);
    --size_;
  }

  // A look-up reads only as far as `tags_`.
  std::size_t size_ = 0;
  std::vector<Slot> slots_;
  std::vector<std::uint8_t> tags_;
  std::vector<Duration> bounds_;
  Duration earliest_ = Duration::max();
};

}  // namespace seckill::detail
