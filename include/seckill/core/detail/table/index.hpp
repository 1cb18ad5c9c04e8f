#pragma once

#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <mutex>

#include <absl/base/attributes.h>
#include <absl/numeric/int128.h>

#include "seckill/core/detail/atomic.hpp"
#include "seckill/core/detail/pages.hpp"
#include "seckill/core/detail/spin_lock.hpp"
#include "seckill/core/detail/table/bucket.hpp"

namespace seckill::detail {

// An array of buckets for `capacity` values, and the rule that maps a hash to its bucket.
//
// If `Grows` is true, the index starts with a few dozen buckets and splits them one by one as
// values arrive, which is linear hashing. No bucket ever moves, so a reader needs no lock to read
// one.
//
// Threads: any thread may call any method.
template <class Value, bool Grows>
class Index {
 public:
  using Held = typename Bucket<Value>::Held;

  explicit Index(std::size_t capacity)
      : doublings_(Grows ? static_cast<std::size_t>(std::bit_width(capacity / usual_load / 64))
                         : 0),
        base_((capacity / usual_load >> doublings_) + 1),
        controls_(base_ << doublings_, backing),
        lines_(controls_.size(), backing) {}

  Index(const Index&) = delete;
  Index& operator=(const Index&) = delete;

  ~Index() {
    for (std::size_t i = in_use(shape()); i-- > 0;) at(i).free_spills();
  }

  // Returns the hash's bucket. A concurrent split may make it the wrong one, which lock() handles.
  ABSL_ATTRIBUTE_ALWAYS_INLINE Bucket<Value> bucket_of(std::uint64_t hash) const noexcept {
    std::size_t index = absl::Uint128High64(absl::uint128(hash) * base_);
    if constexpr (Grows) {
      const Shape now = shape();
      const std::size_t spread = hash >> spread_shift;
      index += (spread & now.mask) * base_;
      if (index < now.split) index += (spread & (now.mask + 1)) * base_;
    }
    return at(index);
  }

  ABSL_ATTRIBUTE_ALWAYS_INLINE Held lock(std::uint64_t hash) const noexcept {
    if constexpr (Grows) {
      return Held([this, hash] { return bucket_of(hash); });
    } else {
      return Held(bucket_of(hash));
    }
  }

  // Returns once every thread that holds a bucket now has released it.
  void wait_for_holders() noexcept {
    const std::lock_guard growing(growing_);
    for (std::size_t i = in_use(shape()); i-- > 0;) const Held held(at(i));
  }

  // Splits as many buckets as this number of values calls for. A doubling of the index starts at
  // the usual load and is finished a quarter above it, because unsplit buckets keep filling.
  template <class Cells>
  void grow(std::size_t values, const Cells& cells) noexcept {
    const std::unique_lock growing(growing_, std::try_to_lock);
    if (!growing) return;  // The next caller catches up.
    for (Shape now = shape(); in_use(now) < controls_.size();) {
      const std::size_t step = now.mask + 1;
      const std::size_t level = step * base_;
      if (values <= level * usual_load + now.split) return;
      // A split must hash keys from scattered cells, so those of a later bucket are prefetched.
      if (const std::size_t ahead = now.split + 6; ahead < level) {
        Held(at(ahead)).for_each_unspilled([&](Value cell) { cells.prepare(cell); });
      }
      Held old(at(now.split));
      Held twin(at(in_use(now)));
      old.split(twin, step << spread_shift, [&](Value cell) { return cells.hash_at(cell); });
      if (++now.split == level) now = {.mask = 2 * now.mask + 1, .split = 0};
      // Release: publishes the new bucket. Whoever locks the old one next sees this too.
      shape_.store(pack(now), std::memory_order_release);
    }
  }

 private:
  static constexpr Backing backing = Grows ? Backing::sparse : Backing::eager;
  // How many of a bucket's seven slots are used, on average.
  static constexpr std::size_t usual_load = 4;
  // A bucket's tags use the low 10 bits of a hash, and the top bits choose one of the initial
  // buckets. The bits from this shift up, called the spread, choose among that bucket's splits.
  static constexpr unsigned spread_shift = 10;

  struct Shape {
    std::size_t mask;   // The bits of the spread that are in use.
    std::size_t split;  // Buckets below this index are already split, and use one more bit.
  };

  Bucket<Value> at(std::size_t index) const noexcept { return {controls_[index], lines_[index]}; }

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
  std::size_t base_;  // The number of initial buckets.
  Pages<typename Bucket<Value>::Control> controls_;
  Pages<typename Bucket<Value>::Line> lines_;
  alignas(cache_line_bytes) Atomic<std::uint64_t> shape_{0};
  SpinLock growing_;
};

}  // namespace seckill::detail
