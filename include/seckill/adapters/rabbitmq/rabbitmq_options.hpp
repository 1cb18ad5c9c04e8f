#pragma once

#include <chrono>
#include <string>

#include <absl/status/status.h>

#include "seckill/broker/broker.hpp"
#include "seckill/core/detail/options.hpp"

namespace seckill {

// The options of RabbitMqBroker::connect.
struct RabbitMqOptions {
  // Messages go to this fanout exchange, which copies them to each queue that is bound to it.
  std::string exchange = "seckill.orders";
  // The queue to bind and to read. By default it has the exchange's name.
  std::string queue{};
  // The longest time that connecting, or one call to the broker, may take.
  Duration timeout = std::chrono::seconds(5);
  // PEM files for amqps://. `ca_file` is required. The other two are the client's own certificate
  // and key, if the broker asks for them.
  std::string ca_file{};
  std::string cert_file{};
  std::string key_file{};
  // If set, new queues are quorum queues, which a cluster replicates, and an existing queue of
  // another type is refused. If not, a new queue has the server's default type, and an existing
  // queue may have any type.
  bool quorum = false;

  // Returns InvalidArgument, with the option's name, if an option is invalid.
  [[nodiscard]] absl::Status validate() const {
    using detail::invalid_option;
    // AMQP allows 255 bytes, and the dead letters' queue needs five of them for its suffix.
    if (exchange.empty() || exchange.size() > 250) {
      return invalid_option("exchange", "must have 1 to 250 bytes");
    }
    if (queue.size() > 250) return invalid_option("queue", "must have at most 250 bytes");
    if (cert_file.empty() != key_file.empty()) {
      return invalid_option("cert_file", "and 'key_file' must be set together");
    }
    return detail::check_broker_timeout(timeout);
  }
};

}  // namespace seckill
