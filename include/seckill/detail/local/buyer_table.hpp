#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/detail/base/spin_lock.hpp"
#include "seckill/detail/local/known_orders.hpp"

namespace seckill::detail {

// Every buyer who has an order, in shards that each have a lock.
//
// Buyers are only ever appended, and found through an index of 8-byte cells that stays in the
// cache. A general hash table would move whole entries as it grew, and miss the cache twice per
// winner.
class BuyerTable {
 public:
  // All but `lock` need the lock held. `hash` is the buyer's, and must not be guessable.
  class alignas(cache_line_bytes) Shard {
   public:
    SpinLock lock;

    KnownOrders* find(std::uint64_t hash, std::string_view id) noexcept {
      for (std::size_t at = home(tag(hash)); cells_[at].number != 0; at = home(at + 1)) {
        if (cells_[at].tag != tag(hash)) continue;
        if (Buyer& buyer = buyers_[cells_[at].number - 1]; buyer.id == id) return &buyer.orders;
      }
      return nullptr;
    }

    // Adding a new buyer has two steps. All that can throw is in the first, which has no effect
    // without the second. Work done between them hides the cache miss on the index.
    KnownOrders& prepare(std::uint64_t hash, std::string_view id) {
      reserve(std::size_t{size_} + 2);
      __builtin_prefetch(&cells_[home(tag(hash))], 1);
      Buyer& buyer = buyers_[size_];
      buyer.id = id;
      return buyer.orders;
    }

    void commit(std::uint64_t hash) noexcept {
      place({tag(hash), ++size_});
      __builtin_prefetch(&buyers_[size_], 1);
      __builtin_prefetch(reinterpret_cast<const char*>(&buyers_[size_] + 1) - 1, 1);
    }

    void reserve(std::size_t buyers) {
      if (buyers_.size() < buyers) buyers_.resize(buyers);
      if (cells_.size() >= 2 * buyers) return;
      for (const Cell cell : std::exchange(cells_, std::vector<Cell>(std::bit_ceil(2 * buyers)))) {
        if (cell.number != 0) place(cell);
      }
    }

    void clear() noexcept {
      std::ranges::fill(cells_, Cell{});
      while (size_ > 0) buyers_[--size_] = {};
    }

   private:
    struct Buyer {
      std::string id;
      KnownOrders orders;
    };

    struct Cell {
      std::uint32_t tag;
      std::uint32_t number;  // In buyers_, from 1. Zero: the cell is empty.
    };

    static std::uint32_t tag(std::uint64_t hash) noexcept {
      return static_cast<std::uint32_t>(hash);
    }
    std::size_t home(std::size_t tag) const noexcept { return tag & (cells_.size() - 1); }

    void place(Cell cell) noexcept {
      std::size_t at = home(cell.tag);
      while (cells_[at].number != 0) at = home(at + 1);
      cells_[at] = cell;
    }

    std::uint32_t size_ = 0;
    std::vector<Cell> cells_ = std::vector<Cell>(1);  // At most half full.
    std::deque<Buyer> buyers_;                        // Those from size_ on are spare.
  };

  Shard& shard(std::uint64_t hash) noexcept { return shards_[(hash >> 48U) % shards_.size()]; }

  // Claims and touches memory now, so that the first rush of winners meets no page fault.
  void reserve(std::size_t buyers) {
    each([&](Shard& shard) { shard.reserve((buyers + buyers / 8) / shards_.size()); });
  }

  void clear() noexcept {
    each([](Shard& shard) { shard.clear(); });
  }

  // Returns once everyone who held a shard's lock has let go of it.
  void wait_for_holders() noexcept {
    each([](const Shard&) {});
  }

 private:
  void each(const auto& visit) {
    for (Shard& shard : shards_) {
      const std::lock_guard lock(shard.lock);
      visit(shard);
    }
  }

  std::array<Shard, 64> shards_;
};

}  // namespace seckill::detail
