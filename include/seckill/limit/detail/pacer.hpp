#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>

#include "seckill/limit/token_bucket.hpp"

namespace seckill::detail {

// Limits how many items a writer stores each second, if a rate is given.
//
// Threads: any thread may call any method.
class Pacer {
 public:
  // `largest` caps the size of a batch. `slack` is how many batches of tokens may build up. With
  // more than one, the tokens that arrive while a batch is being written are not lost.
  Pacer(std::optional<std::int64_t> per_second, std::size_t largest, std::int64_t slack,
        Clock clock)
      : batch_(largest) {
    if (!per_second) return;
    batch_ = std::clamp<std::size_t>(static_cast<std::size_t>(*per_second / 10), 1, largest);
    const std::int64_t burst =
        std::max(*per_second / 10, slack * static_cast<std::int64_t>(batch_));
    bucket_.emplace(
        TokenBucketOptions{.tokens = *per_second, .per = std::chrono::seconds(1), .burst = burst},
        clock);
  }

  // Returns the largest size of a batch, which with a rate is a tenth of a second's worth.
  [[nodiscard]] std::size_t batch() const noexcept { return batch_; }

  // Returns how long a batch of this size must wait. If that is zero, the batch has been counted.
  Duration wait_for(std::size_t size) {
    if (!bucket_ || size == 0) return Duration::zero();
    return bucket_->try_acquire(static_cast<std::int64_t>(size)).retry_after();
  }

 private:
  std::size_t batch_;
  std::optional<TokenBucket> bucket_;
};

}  // namespace seckill::detail
