#pragma once

// Checks for the settings of a topic that would lose messages or stop a sale.

#include <cstddef>
#include <cstdint>
#include <map>
#include <span>
#include <string>
#include <string_view>

#include <absl/status/status.h>

#include "seckill/adapters/kafka/detail/client.hpp"

namespace seckill::detail::kafka {

using TopicSettings = std::map<std::string, std::string>;

// Asks one broker for the topic's settings. Returns none if the broker does not give them in time,
// as when the user lacks the right to DescribeConfigs.
inline TopicSettings read_settings(const Client& client, std::int32_t broker,
                                   const KafkaOptions& options) {
  const Queue replies(rd_kafka_queue_new(client.get()));
  const Handle<rd_kafka_ConfigResource_t, rd_kafka_ConfigResource_destroy> topic(
      rd_kafka_ConfigResource_new(RD_KAFKA_RESOURCE_TOPIC, options.topic.c_str()));
  rd_kafka_ConfigResource_t* wanted = topic.get();
  // By default librdkafka would wait for the cluster's controller, which it may never find.
  const Handle<rd_kafka_AdminOptions_t, rd_kafka_AdminOptions_destroy> target(
      rd_kafka_AdminOptions_new(client.get(), RD_KAFKA_ADMIN_OP_DESCRIBECONFIGS));
  rd_kafka_AdminOptions_set_broker(target.get(), broker, nullptr, 0);
  rd_kafka_DescribeConfigs(client.get(), &wanted, 1, target.get(), replies.get());
  const Event reply(rd_kafka_queue_poll(replies.get(), milliseconds(options.timeout)));
  if (!reply || rd_kafka_event_error(reply.get()) != RD_KAFKA_RESP_ERR_NO_ERROR) return {};

  std::size_t count = 0;
  const auto** topics = rd_kafka_DescribeConfigs_result_resources(
      rd_kafka_event_DescribeConfigs_result(reply.get()), &count);
  if (count != 1) return {};
  const auto** entries = rd_kafka_ConfigResource_configs(*topics, &count);
  TopicSettings settings;
  for (const rd_kafka_ConfigEntry_t* entry : std::span(entries, count)) {
    const char* value = rd_kafka_ConfigEntry_value(entry);
    if (value) settings.emplace(rd_kafka_ConfigEntry_name(entry), value);
  }
  return settings;
}

// Returns FailedPrecondition, with advice, if a topic with these settings cannot carry a sale.
inline absl::Status check_settings(std::string_view topic, TopicSettings settings) {
  const auto refuse = [&](const char* name, std::string_view advice) {
    return error(absl::StatusCode::kFailedPrecondition, "Kafka's topic '", topic, "' has ", name,
                 " = ", settings[name], ", ", advice);
  };
  // Compaction keeps one message for each key, and all the messages of a sale have the same key.
  if (settings["cleanup.policy"].find("compact") != std::string::npos) {
    return refuse("cleanup.policy", "which keeps only each sale's last message. Set it to delete");
  }
  if (std::int64_t most = 0;
      read_number(settings["max.message.bytes"], most) && most < batch_bytes) {
    return refuse("max.message.bytes",
                  concat("which would refuse a batch. Set it to ", batch_bytes, " or more"));
  }
  return absl::OkStatus();
}

}  // namespace seckill::detail::kafka
