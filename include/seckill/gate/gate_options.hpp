#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>

#include <absl/status/status.h>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/options.hpp"
#include "seckill/core/workers.hpp"
#include "seckill/limit/any_limiter.hpp"
#include "seckill/order/order.hpp"

namespace seckill {

struct StockGateOptions {
  // What the gate sells, in the backend's terms, such as a product's id.
  std::string item{};
  // The most units in one purchase. A purchase of more is `invalid`.
  std::int64_t max_quantity = 1;
  // Each purchase that might win takes one token from each limiter. Losers and repeats take none.
  GlobalLimiter limiter{};
  BuyerLimiter buyer_limiter{};
  // How often the gate reads the backend's count, to learn of other sellers and of corrections.
  Duration reconcile_every = std::chrono::seconds(1);
  // The longest real time that a winner waits for the backend. If one is about to wait longer, the
  // gate treats the backend as down, and answers all who wait with `busy` or `in_doubt`.
  Duration timeout = std::chrono::seconds(5);
  // How long the backend should need for one batch. The gate lets only as many winners wait as the
  // backend has lately stored in that time, but always 256, and answers the others with `busy`.
  Duration batch_time = std::chrono::milliseconds(5);
  // The most winners that may wait, however fast the backend is. They form the next batch.
  std::size_t max_backlog = 2048;
  // The most stored orders that the gate remembers, at about 100 bytes each. The repeat of a later
  // order is treated as a new purchase, which the backend then finds to be a duplicate.
  std::size_t max_winners = 1'000'000;
  // The threads that call the backend. By default, the gates of one backend share four. With
  // Workers(0), nothing runs until you call its step() or a blocking method of the gate.
  std::shared_ptr<Workers> workers{};
  // The gate calls this, on any thread, with each failure of the backend or of a callback. It must
  // not destroy the gate. An exception from it is ignored.
  std::function<void(const absl::Status&)> on_error{};
  Clock clock{};

  [[nodiscard]] absl::Status validate() const {
    using detail::invalid_option;
    using std::chrono::hours, std::chrono::milliseconds;
    if (item.size() > max_id_bytes) return invalid_option("item", "must have at most 255 bytes");
    if (max_quantity < 1 || max_quantity > max_units) {
      return invalid_option("max_quantity", "must be from 1 to 10^12");
    }
    if (reconcile_every < milliseconds(1)) {
      return invalid_option("reconcile_every", "must be at least 1 ms");
    }
    if (timeout < milliseconds(10) || timeout > hours(24)) {
      return invalid_option("timeout", "must be from 10 ms to 24 h");
    }
    if (batch_time <= Duration::zero()) return invalid_option("batch_time", "must be positive");
    if (max_backlog < 1 || max_backlog > 1'000'000) {
      return invalid_option("max_backlog", "must be from 1 to 1,000,000");
    }
    if (max_winners < 1 || max_winners > 1'000'000'000) {
      return invalid_option("max_winners", "must be from 1 to 10^9");
    }
    return absl::OkStatus();
  }
};

}  // namespace seckill
