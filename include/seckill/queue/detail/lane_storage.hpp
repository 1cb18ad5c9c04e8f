#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <new>
#include <type_traits>
#include <utility>
#include <vector>

#include <absl/base/attributes.h>
#include <absl/base/config.h>

#include "seckill/core/detail/atomic.hpp"
#include "seckill/core/detail/compiler.hpp"
#include "seckill/core/detail/spin_lock.hpp"

// <linux/fs.h> defines a macro with the name of one of concurrentqueue's constants.
#pragma push_macro("BLOCK_SIZE")
#undef BLOCK_SIZE

// g++ warns that ThreadSanitizer cannot see concurrentqueue's fences: see LaneStorage::under_tsan.
#if defined(__SANITIZE_THREAD__) && !defined(__clang__)
#pragma GCC diagnostic push
#pragma GCC diagnostic ignored "-Wtsan"
#endif
#if __has_include(<moodycamel/concurrentqueue.h>)
#include <moodycamel/concurrentqueue.h>
#elif __has_include(<concurrentqueue.h>)
#include <concurrentqueue.h>
#else
#include <concurrentqueue/concurrentqueue.h>
#endif
#if defined(__SANITIZE_THREAD__) && !defined(__clang__)
#pragma GCC diagnostic pop
#endif

namespace seckill::detail {

// Stores a queue's items in a fixed number of unbounded FIFO lanes. A lane is a linked list of
// segments, and each segment is a small concurrentqueue with one producer token. While the consumer
// keeps up, a lane has only one segment.
//
// A concurrentqueue producer never gives back memory that it has once needed. So a lane grows by
// adding segments instead, and any lane can reuse a segment that has been emptied.
//
// Threads: per lane, one thread at a time may push, and one may pop.
// Memory:  the deepest total backlog so far, and at most two segments more for each lane.
template <class T, std::size_t Lanes>
class LaneStorage {
 public:
  // concurrentqueue reuses a block after a fence, which ThreadSanitizer does not understand. So in
  // such a build, the caller must not overlap a lane's pushes and pops. Unlike a suppression, that
  // hides no real race on an item.
#ifdef ABSL_HAVE_THREAD_SANITIZER
  static constexpr bool under_tsan = true;
#else
  static constexpr bool under_tsan = false;
#endif

  // The number of items in one of concurrentqueue's blocks. With more than 32, a block counts its
  // popped items instead of keeping a flag for each. Starting a block is slow, so small items get
  // long blocks.
  static constexpr std::size_t block_items =
      std::clamp<std::size_t>(std::bit_floor(8192 / sizeof(T)), 64, 256);

  LaneStorage() = default;
  LaneStorage(const LaneStorage&) = delete;
  LaneStorage& operator=(const LaneStorage&) = delete;

  ~LaneStorage() {
    for (const auto& oldest : oldest_) delete_chain(oldest.load(std::memory_order_relaxed));
    delete_chain(spare_);
  }

  // Stores `count` items, or fewer if memory runs out, and returns how many. Making a T from one
  // must not throw.
  template <class Iterator>
  [[nodiscard]] ABSL_ATTRIBUTE_ALWAYS_INLINE std::size_t push(std::size_t lane, Iterator items,
                                                              std::size_t count) noexcept {
    Tail& tail = tails_[lane];
    std::size_t stored = 0;
    while (stored < count) {
      // A step never crosses the end of a block. So a lane leaves a segment only when that is
      // completely full, and the next lane can use all of it.
      const std::size_t step = std::min(count - stored, block_items - tail.items % block_items);
      const Iterator first = items + static_cast<std::ptrdiff_t>(stored);
      if (!store(tail.segment, first, step) && !store_in_new_segment(lane, first, step))
          [[unlikely]] {
        break;
      }
      tail.items += step;
      stored += step;
    }
    return stored;
  }

  // Appends up to `max` items to `out`, which must have room for them. Returns how many.
  SECKILL_FLATTEN std::size_t pop(std::size_t lane, std::vector<T>& out, std::size_t max) noexcept {
    std::size_t taken = 0;
    // Acquire, twice: pairs with store_in_new_segment(). A segment that has a successor gets no
    // more items.
    for (Segment* segment = oldest_[lane].load(std::memory_order_acquire); segment != nullptr;) {
      Segment* const next = segment->next.load(std::memory_order_acquire);
      taken += segment->queue.try_dequeue_bulk_from_producer(segment->token, Appender{&out},
                                                             max - taken);
      if (taken == max || next == nullptr) break;
      // Relaxed: once it is set, only the consumer uses it.
      oldest_[lane].store(next, std::memory_order_relaxed);
      keep_spare(std::exchange(segment, next));
    }
    return taken;
  }

 private:
  // The consumer was the last to read the cache lines that a producer is about to fill, and the
  // lane's next lock would wait for each line to come back. Only an item's constructor knows where
  // concurrentqueue puts it, so that constructor prefetches the lines ahead.
  struct Item {
    template <class From>
      requires std::is_nothrow_constructible_v<T, From>
    explicit Item(From&& from) noexcept : value(std::forward<From>(from)) {
      // NOLINTNEXTLINE(performance-no-int-to-ptr): it may lie past the block, and is only a hint.
      prefetch(reinterpret_cast<const void*>(reinterpret_cast<std::uintptr_t>(this) + lead_bytes));
    }
    T value;
  };

  struct Appender {
    Appender& operator*() noexcept { return *this; }
    Appender& operator++() noexcept { return *this; }
    Appender operator++(int) noexcept { return *this; }
    Appender& operator=(Item&& item) noexcept {
      out->push_back(std::move(item.value));
      return *this;
    }
    std::vector<T>* out;
  };

  static constexpr std::size_t lead_bytes = 512;

  // NOLINTBEGIN(readability-identifier-naming): the names are concurrentqueue's.
  struct Traits : moodycamel::ConcurrentQueueDefaultTraits {
    static constexpr std::size_t BLOCK_SIZE = block_items;
    static constexpr std::size_t EXPLICIT_INITIAL_INDEX_SIZE = 8;
    static constexpr std::size_t INITIAL_IMPLICIT_PRODUCER_HASH_SIZE = 0;
  };
  // NOLINTEND(readability-identifier-naming)

  // With two blocks, a producer can fill one while the consumer finishes the other.
  struct Segment {
    moodycamel::ConcurrentQueue<Item, Traits> queue{2 * block_items};
    moodycamel::ProducerToken token{queue};
    Atomic<Segment*> next{nullptr};
  };

  struct alignas(cache_line_bytes) Tail {
    Segment* segment = nullptr;
    std::size_t items = 0;  // How many the lane has ever stored.
  };

  static bool store(Segment* segment, auto items, std::size_t count) noexcept {
    return segment != nullptr && segment->queue.try_enqueue_bulk(segment->token, items, count);
  }

  // Returns false if memory ran out.
  ABSL_ATTRIBUTE_NOINLINE bool store_in_new_segment(std::size_t lane, auto items,
                                                    std::size_t count) noexcept {
    std::unique_ptr<Segment> added = spare_or_new();
    // concurrentqueue reports a failed allocation only by refusing items.
    if (!added || !added->token.valid() || !store(added.get(), items, count)) return false;
    Segment* const last = std::exchange(tails_[lane].segment, added.get());
    (last != nullptr ? last->next : oldest_[lane])
        .store(added.release(), std::memory_order_release);
    return true;
  }

  // Relaxed, here and below: the lock orders the list of spare segments.
  std::unique_ptr<Segment> spare_or_new() noexcept {
    if (const std::lock_guard hold(spare_lock_); spare_ != nullptr) {
      return std::unique_ptr<Segment>(
          std::exchange(spare_, spare_->next.exchange(nullptr, std::memory_order_relaxed)));
    }
    return std::unique_ptr<Segment>(new (std::nothrow) Segment);
  }

  ABSL_ATTRIBUTE_NOINLINE void keep_spare(Segment* segment) noexcept {
    const std::lock_guard hold(spare_lock_);
    segment->next.store(std::exchange(spare_, segment), std::memory_order_relaxed);
  }

  static void delete_chain(Segment* segment) noexcept {
    while (segment != nullptr) {
      delete std::exchange(segment, segment->next.load(std::memory_order_relaxed));
    }
  }

  std::array<Tail, Lanes> tails_;
  std::array<Atomic<Segment*>, Lanes> oldest_{};
  alignas(cache_line_bytes) SpinLock spare_lock_;
  Segment* spare_ = nullptr;
};

}  // namespace seckill::detail

#pragma pop_macro("BLOCK_SIZE")
