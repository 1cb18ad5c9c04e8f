#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <string_view>
#include <utility>

#include <absl/status/status.h>

#include "seckill/core/detail/options.hpp"
#include "seckill/core/detail/stable_hash.hpp"
#include "seckill/queue/bounded_mpsc_queue.hpp"

namespace seckill {

struct LanesOptions {
  std::size_t lanes = 0;     // The number of queues.
  std::size_t capacity = 0;  // The most jobs in each queue.

  [[nodiscard]] absl::Status validate() const {
    if (lanes < 1 || lanes > 4096)
      return detail::invalid_option("lanes", "must be from 1 to 4,096");
    return detail::check_queue_size("capacity", capacity);
  }
};

// A set of bounded queues, called lanes. All jobs for one item go to the same lane, so a hot item
// fills only its own lane.
//
// Invariant: an id's lane depends only on the number of lanes, in every process. Going from n lanes
//            to n + 1 moves one id in n + 1, each to the new lane.
// Threads:   any thread may push. Either give each lane() a consumer, or have one thread call
//            pop_batch().
template <class T>
class Lanes {
 public:
  // Throws std::invalid_argument for an invalid option.
  explicit Lanes(const LanesOptions& options) {
    detail::require(options.validate());
    for (std::size_t lane = 0; lane < options.lanes; ++lane) lanes_.emplace_back(options.capacity);
  }

  // Returns the index of the item's lane, by Lamping and Veach's jump consistent hash.
  [[nodiscard]] std::size_t lane_of(std::string_view item) const noexcept {
    std::uint64_t random = detail::stable_hash(item);
    for (std::uint64_t lane = 0;;) {
      random = random * 6'364'136'223'846'793'005U + 1;
      const std::uint64_t reach = (lane + 1) << 32U;
      const std::uint64_t draw = (random >> 32U) + 1;
      if (reach >= draw * lanes_.size()) return lane;  // The last jump needs no division.
      lane = reach / draw;
    }
  }

  // Pushes a job to the item's lane. Returns `pushed`, `full` or `closed`, and never blocks. A
  // refusal leaves `job` intact.
  [[nodiscard]] Push try_push(std::string_view item, T&& job) noexcept {
    return lanes_[lane_of(item)].try_push(std::move(job));
  }
  [[nodiscard]] Push try_push(std::string_view item, const T& job) {
    return lanes_[lane_of(item)].try_push(job);
  }

  // Moves up to `max` jobs to `out`, from the next lane in turn that has any, and returns how many.
  // It never waits.
  template <class Out>
  [[nodiscard]] std::size_t pop_batch(Out out, std::size_t max) {
    for (std::size_t tried = 0; tried < lanes_.size(); ++tried) {
      const std::size_t popped = lanes_[turn_++ % lanes_.size()].pop_batch(out, max);
      if (popped > 0) return popped;
    }
    return 0;
  }

  // Returns one lane, for a consumer of its own. Throws std::out_of_range if index >= lanes().
  [[nodiscard]] BoundedMpscQueue<T>& lane(std::size_t index) { return lanes_.at(index); }

  // Returns the number of lanes.
  [[nodiscard]] std::size_t lanes() const noexcept { return lanes_.size(); }

  // Makes every lane refuse further pushes. Queued jobs can still be popped.
  void close() {
    for (auto& queue : lanes_) queue.close();
  }

  // Returns whether every lane is closed and empty.
  [[nodiscard]] bool done() {
    return std::ranges::all_of(lanes_, [](auto& queue) { return queue.done(); });
  }

 private:
  std::deque<BoundedMpscQueue<T>> lanes_;
  alignas(detail::cache_line_bytes) std::size_t turn_ = 0;
};

}  // namespace seckill
