#pragma once

#include <algorithm>
#include <chrono>
#include <map>
#include <string>

#include <absl/status/status.h>
#include <absl/strings/ascii.h>

#include "seckill/broker/broker.hpp"
#include "seckill/core/detail/options.hpp"

namespace seckill {

// The options of KafkaBroker::connect.
struct KafkaOptions {
  // The topic for orders. Unless the cluster creates topics, it must exist, and a consumer also
  // needs `<topic>.dead`.
  std::string topic = "seckill.orders";
  // The consumer group. Every group gets all the messages, and its consumers divide them up.
  std::string group = "seckill";
  // The longest time that connecting, or one call to the cluster, may take.
  Duration timeout = std::chrono::seconds(5);
  // Properties for librdkafka, such as security.protocol. Those that seckill's guarantees depend
  // on, such as acks, are refused.
  std::map<std::string, std::string> properties{};

  // Returns InvalidArgument, with the option's name, if an option is invalid.
  [[nodiscard]] absl::Status validate() const {
    using detail::invalid_option;
    const auto legal = [](unsigned char letter) {
      return absl::ascii_isalnum(letter) || letter == '.' || letter == '_' || letter == '-';
    };
    // Kafka allows 249 characters, and the dead letters' topic needs five of them for its suffix.
    if (topic.empty() || topic.size() > 244 || !std::ranges::all_of(topic, legal)) {
      return invalid_option("topic", "must have 1 to 244 letters, digits, '.', '_' or '-'");
    }
    if (group.empty()) return invalid_option("group", "must not be empty");
    return detail::check_broker_timeout(timeout);
  }
};

}  // namespace seckill
