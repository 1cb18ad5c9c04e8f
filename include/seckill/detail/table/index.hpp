#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <mutex>

#include <absl/numeric/int128.h>

#include "seckill/detail/base/atomic.hpp"
#include "seckill/detail/base/pages.hpp"
#include "seckill/detail/base/spin_lock.hpp"
#include "seckill/detail/table/bucket.hpp"

namespace seckill::detail {

// The buckets of a table, and which one a hash belongs to.
//
// An index that `Grows` starts with a few dozen, and splits them one by one: linear hashing. No
// bucket ever moves, so a reader needs no lock to stay on valid memory.
//
// Threads: any thread may call any method.
template <bool Grows>
class Index {
 public:
  explicit Index(std::size_t capacity)
      : doublings_(Grows ? std::bit_width(capacity / keys_per_bucket / 64) : 0),
        base_((capacity / keys_per_bucket >> doublings_) + 1),
        buckets_(base_ << doublings_, Grows ? Backing::sparse : Backing::eager) {}

  Index(const Index&) = delete;
  Index& operator=(const Index&) = delete;

  ~Index() {
    // One more, since a split that ran out of memory may have begun its chain.
    const std::size_t count = std::min(in_use(shape()) + 1, buckets_.size());
    for (std::size_t i = 0; i < count; ++i) buckets_[i].free_chain();
  }

  // The hash's bucket, unless that is being split.
  Bucket& bucket_of(std::uint64_t hash) const noexcept {
    std::size_t index = absl::Uint128High64(absl::uint128(hash) * base_);
    if constexpr (Grows) {
      const Shape now = shape();
      index += (spread(hash) & now.mask) * base_;
      if (index < now.split) index += (spread(hash) & (now.mask + 1)) * base_;
    }
    return buckets_[index];
  }

  // Locks and returns the hash's bucket.
  Bucket& lock(std::uint64_t hash) const noexcept {
    for (;;) {
      Bucket& bucket = bucket_of(hash);
      bucket.lock();
      if (!Grows || &bucket == &bucket_of(hash)) [[likely]] {
        return bucket;
      }
      bucket.unlock();
    }
  }

  // Waits for whoever holds a bucket now.
  void pass_through() noexcept {
    const std::lock_guard growing(growing_);
    const std::size_t count = in_use(shape());
    for (std::size_t i = 0; i < count; ++i) const std::lock_guard hold(buckets_[i]);
  }

  // Splits the buckets that are due once the table has this many cells. A doubling starts at the
  // usual load and ends a third above it, since the buckets that wait their turn keep filling.
  template <class Cells>
  void grow(std::size_t cells_in_use, const Cells& cells) {
    const std::unique_lock growing(growing_, std::try_to_lock);
    if (!growing) return;  // The next caller catches up.
    for (Shape now = shape(); in_use(now) < buckets_.size();) {
      const std::size_t step = now.mask + 1;
      const std::size_t level = step * base_;
      if (cells_in_use <= level * keys_per_bucket + 2 * now.split) return;
      // The keys of a bucket lie all over the cells, so their cache misses are started early.
      if (const std::size_t ahead = now.split + 4; ahead < level) {
        const std::lock_guard hold(buckets_[ahead]);
        buckets_[ahead].for_each([&](Bucket::Slot slot) { cells.prepare(slot.position()); });
      }
      Bucket& bucket = buckets_[now.split];
      const std::lock_guard hold(bucket);
      bucket.split(buckets_[in_use(now)],
                   [&](Position cell) { return (spread(cells.hash_at(cell)) & step) != 0; });
      if (++now.split == level) now = {.mask = 2 * now.mask + 1, .split = 0};
      // Release: publishes the new bucket. Whoever locks the old one next sees this too.
      shape_.store(pack(now), std::memory_order_release);
    }
  }

 private:
  // Of ten slots. One bucket in twenty-five overflows.
  static constexpr std::size_t keys_per_bucket = 6;

  struct Shape {
    std::size_t mask;   // The bits of spread() that count.
    std::size_t split;  // The buckets below this have had their turn, and count one bit more.
  };

  // The bits of a hash that neither the tag nor the choice among the first buckets uses.
  static std::size_t spread(std::uint64_t hash) noexcept { return hash >> 8; }

  std::size_t in_use(Shape shape) const noexcept { return (shape.mask + 1) * base_ + shape.split; }

  static std::uint64_t pack(Shape shape) noexcept {
    return std::uint64_t{shape.mask} << 32 | shape.split;
  }
  Shape shape() const noexcept {
    // Acquire: pairs with grow().
    const std::uint64_t word = shape_.load(std::memory_order_acquire);
    return {.mask = word >> 32, .split = word & 0xffff'ffff};
  }

  std::size_t doublings_;
  std::size_t base_;
  Pages<Bucket> buckets_;
  alignas(cache_line_bytes) Atomic<std::uint64_t> shape_{0};
  SpinLock growing_;
};

}  // namespace seckill::detail
