#pragma once

#include <utility>

#include <absl/functional/any_invocable.h>

#include "seckill/order/order.hpp"

namespace seckill {

// Keeps the callback of Sale::watch registered until it is destroyed. It may outlive its sale.
class [[nodiscard]] Watch {
 public:
  // The callback runs on a worker thread, one call at a time. It must be quick, and must not throw,
  // destroy the sale or make a blocking call on a sale. It may destroy its own Watch.
  using Callback = absl::AnyInvocable<void(const Order&)>;

  Watch() = default;
  explicit Watch(absl::AnyInvocable<void() &&> end) noexcept : end_(std::move(end)) {}
  Watch(Watch&& other) noexcept : end_(std::exchange(other.end_, nullptr)) {}

  Watch& operator=(Watch&& other) noexcept {
    Watch ending(std::move(other));
    end_.swap(ending.end_);
    return *this;
  }

  // Ends the watch. If another thread is running the callback, this waits for it to return.
  ~Watch() {
    if (end_) std::move(end_)();
  }

 private:
  absl::AnyInvocable<void() &&> end_;
};

}  // namespace seckill
