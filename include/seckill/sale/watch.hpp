#pragma once

#include <utility>

#include <absl/functional/any_invocable.h>

#include "seckill/order/order.hpp"

namespace seckill {

// Keeps a callback of Sale::watch alive. It may outlive its sale.
class [[nodiscard]] Watch {
 public:
  // Runs on a worker, one call at a time. It must be quick, and must not throw, destroy the sale or
  // wait for one. It may destroy its own Watch.
  using Callback = absl::AnyInvocable<void(const Order&)>;

  Watch() = default;
  explicit Watch(absl::AnyInvocable<void() &&> end) noexcept : end_(std::move(end)) {}
  Watch(Watch&& other) noexcept : end_(std::exchange(other.end_, nullptr)) {}

  Watch& operator=(Watch&& other) noexcept {
    Watch ending(std::move(other));
    end_.swap(ending.end_);
    return *this;
  }

  // Waits for the callback if another thread is in it. Afterwards it is not called again.
  ~Watch() {
    if (end_) std::move(end_)();
  }

 private:
  absl::AnyInvocable<void() &&> end_;
};

}  // namespace seckill
