#pragma once

#include <cstddef>
#include <iterator>
#include <utility>
#include <vector>

#include <absl/base/config.h>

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

// A fixed number of unbounded FIFO lanes, each a producer token of one concurrentqueue. Tokens
// belong to lanes because those that belong to threads pile up as threads come and go.
//
// Threads: per lane, one thread at a time may push, and one may pop.
// Memory:  a lane grows by blocks, and keeps them for reuse.
template <class T>
class LaneStorage {
 public:
  // A lane reuses a block after a fence, which ThreadSanitizer takes for a race. So under it, a
  // lane's pushes and pops must not overlap. Unlike a suppression, that hides no race on an item.
#ifdef ABSL_HAVE_THREAD_SANITIZER
  static constexpr bool under_tsan = true;
#else
  static constexpr bool under_tsan = false;
#endif

  explicit LaneStorage(std::size_t lanes) {
    tokens_.reserve(lanes);
    while (tokens_.size() < lanes) tokens_.emplace_back(queue_);
  }

  // False, with `item` intact, if memory ran out.
  [[nodiscard]] bool push(std::size_t lane, T& item) noexcept {
    return tokens_[lane].valid() && queue_.enqueue(tokens_[lane], std::move(item));
  }

  // Appends up to `max` items to `out`, which must have room for them.
  void pop(std::size_t lane, std::vector<T>& out, std::size_t max) noexcept {
    if (!tokens_[lane].valid()) return;
    queue_.try_dequeue_bulk_from_producer(tokens_[lane], std::back_inserter(out), max);
  }

 private:
  // NOLINTBEGIN(readability-identifier-naming): the names are concurrentqueue's.
  struct Traits : moodycamel::ConcurrentQueueDefaultTraits {
    // Above 32, a block counts its popped items instead of keeping a flag for each.
    static constexpr std::size_t BLOCK_SIZE = 64;
    static constexpr std::size_t INITIAL_IMPLICIT_PRODUCER_HASH_SIZE = 0;
  };
  // NOLINTEND(readability-identifier-naming)

  moodycamel::ConcurrentQueue<T, Traits> queue_{0};
  std::vector<moodycamel::ProducerToken> tokens_;
};

}  // namespace seckill::detail
