#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>

#include <absl/status/statusor.h>

#include "seckill/broker/broker.hpp"
#include "seckill/core/detail/compilation.hpp"
#include "seckill/core/detail/options.hpp"
#include "seckill/order/detail/checks.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill {

// Options for OrderConsumer::start.
struct OrderConsumerOptions {
  // How many messages each thread may hold, which is also its largest batch.
  std::size_t prefetch = 50;
  // The number of threads. More than one helps only if several sales share the queue.
  std::size_t concurrency = 1;
  std::optional<std::int64_t> max_write_rate{};  // The most messages a second, over all threads.
  // Is called on one of the consumer's threads for each failure and each dead letter. It must not
  // throw, and must not destroy the consumer.
  std::function<void(const absl::Status&)> on_error{};
  Clock clock{};

  [[nodiscard]] absl::Status validate() const {
    using detail::invalid_option;
    SECKILL_TRY(detail::check_prefetch(prefetch));
    if (concurrency < 1 || concurrency > 256) {
      return invalid_option("concurrency", "must be from 1 to 256");
    }
    return detail::check_write_rate(max_write_rate);
  }
};

// Places the orders that sales send through a broker, for any number of sales. It needs no Sale.
//
// Invariant: a message is acknowledged only after its order has committed, or after it has been
//            filed as a dead letter. Failures of either side are retried, with back-off.
class OrderConsumer {
 public:
  // What the consumer has done since it started.
  struct Counts {
    std::uint64_t stored = 0;  // Orders that it has stored, not counting repeats.
    std::uint64_t dead_letters = 0;
    std::uint64_t errors = 0;
  };

  // Subscribes, and starts threads that consume until the returned object is destroyed. Blocks
  // while it subscribes. Returns InvalidArgument for a wrong option or a null pointer, or the
  // broker's error.
  static absl::StatusOr<std::unique_ptr<OrderConsumer>> start(std::shared_ptr<OrderStore> store,
                                                              std::shared_ptr<Broker> broker,
                                                              OrderConsumerOptions options = {});

  OrderConsumer(const OrderConsumer&) = delete;
  OrderConsumer& operator=(const OrderConsumer&) = delete;

  // Blocks until the batches that are being written are done. The broker keeps the rest.
  virtual ~OrderConsumer() = default;

  [[nodiscard]] virtual Counts counts() const = 0;

 protected:
  OrderConsumer() = default;
};

}  // namespace seckill

#ifndef SECKILL_SEPARATE_COMPILATION
#include "seckill/broker/order_consumer.ipp"
#endif
