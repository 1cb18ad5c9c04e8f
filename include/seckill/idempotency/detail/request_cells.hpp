#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <limits>

#include <absl/status/status.h>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/atomic.hpp"
#include "seckill/core/detail/options.hpp"
#include "seckill/core/detail/pages.hpp"
#include "seckill/core/detail/table/slabs.hpp"
#include "seckill/core/detail/table/stored_key.hpp"

namespace seckill::detail {

inline absl::Status validate_key_capacity(std::size_t capacity) {
  if (capacity == 0 || capacity > 4'000'000'000) {
    return invalid_option("capacity", "must be from 1 to 4,000,000,000");
  }
  return absl::OkStatus();
}

// The deadline that a cell keeps with its key. It is never constructed, and starts as zero bytes. A
// derived class can add more data, which it cleans up in destroy().
class Expiring {
 public:
  static constexpr bool needs_destroy = false;

  // Release and acquire: a sweep reads it without the key's lock.
  void expire_at(Duration time) noexcept {
    deadline_.store(time.count(), std::memory_order_release);
  }
  Duration deadline() const noexcept { return Duration(deadline_.load(std::memory_order_acquire)); }
  bool live(Duration now) const noexcept { return before_the_end(now) < deadline(); }
  static void destroy() noexcept {}

 private:
  Atomic<Duration::rep> deadline_;
};

// The `Cells` of a Table for IdempotencySet and IdempotencyMap; table.hpp explains the members.
// Each cell has a key and a `Data`, which is Expiring or a class derived from it.
template <class Key, class Data>
class RequestCells {
 public:
  using View = typename StoredKey<Key>::View;

  struct Cell : Data {
    StoredKey<Key> key;
  };

  static constexpr bool grows = false;
  static constexpr bool needs_destroy = !WordSized<Key> || Data::needs_destroy;
  // The search for room never gives up, so the result `full` is exact.
  static constexpr std::size_t max_searches = std::numeric_limits<std::size_t>::max();

  explicit RequestCells(std::size_t capacity) : cells_(capacity, Backing::eager) {}

  Cell& operator[](Position cell) const noexcept { return cells_[cell]; }

  std::uint64_t hash(View key) const noexcept { return hash_(key); }
  std::uint64_t hash_at(Position cell) const noexcept { return hash_(cells_[cell].key.get()); }

  // These two return a predicate that is true for the cell that holds the key. The second also
  // requires that the key has not expired.
  auto holding(View key) const noexcept {
    return [this, key](Position cell) { return cells_[cell].key.get() == key; };
  }
  auto holding_live(View key, Duration now) const noexcept {
    return [=, this](Position cell) { return holding(key)(cell) && cells_[cell].live(now); };
  }

  bool due(Position cell, Duration now, Duration& bound) const noexcept {
    const Duration deadline = cells_[cell].deadline();
    if (deadline > now) bound = std::min(bound, deadline);
    return deadline <= now;
  }

  bool expire(Position cell, Duration now) const noexcept {
    if (cells_[cell].live(now)) return false;
    destroy(cell);
    return true;
  }

  void destroy(Position cell) const noexcept {
    cells_[cell].key.destroy();
    cells_[cell].destroy();
  }

 private:
  SecretHash hash_;
  Pages<Cell> cells_;
};

}  // namespace seckill::detail
