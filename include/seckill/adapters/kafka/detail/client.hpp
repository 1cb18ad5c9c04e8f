#pragma once

// pkg-config may name the folder that holds rdkafka.h, and not its parent.
#if __has_include(<rdkafka.h>)
#include <rdkafka.h>
#else
#include <librdkafka/rdkafka.h>
#endif

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include <absl/status/statusor.h>

#include "seckill/adapters/kafka/kafka_options.hpp"
#include "seckill/core/detail/handle.hpp"
#include "seckill/core/detail/percent.hpp"
#include "seckill/core/detail/status.hpp"

namespace seckill::detail::kafka {

using Event = Handle<rd_kafka_event_t, rd_kafka_event_destroy>;
using Queue = Handle<rd_kafka_queue_t, rd_kafka_queue_destroy>;

// The most bytes that are sent as one batch. A topic refuses a batch that is over its
// max.message.bytes, and librdkafka, whose own default is a megabyte, does not then split it.
inline constexpr std::int64_t batch_bytes = 65'536;

// Returns `span` as a timeout for librdkafka: rounded up, and from zero to one day.
inline int milliseconds(Duration span) {
  return static_cast<int>(std::clamp<std::int64_t>(
      std::chrono::ceil<std::chrono::milliseconds>(span).count(), 0, 86'400'000));
}

// A producer or a consumer of librdkafka, with what its callbacks have reported. The callbacks run
// only inside librdkafka's polling calls, on the caller's thread.
//
// Threads: one at a time.
class Client {
 public:
  // Makes the client without waiting for the cluster. Returns InvalidArgument for a bad property.
  static absl::StatusOr<std::unique_ptr<Client>> open(rd_kafka_type_t type,
                                                      const std::string& servers,
                                                      const KafkaOptions& options) {
    const auto properties = merge_properties(servers, options);
    SECKILL_TRY(properties);
    Handle<rd_kafka_conf_t, rd_kafka_conf_destroy> conf(rd_kafka_conf_new());
    for (const auto& [name, value] : *properties) SECKILL_TRY(set(conf.get(), name, value));
    // A dead consumer keeps its partitions until its session ends. So we shorten the session,
    // except under Kafka 4's consumer protocol, where only the cluster may set its length.
    if (!properties->contains("session.timeout.ms") && !has_consumer_protocol(conf.get())) {
      SECKILL_TRY(set(conf.get(), "session.timeout.ms", "10000"));
    }

    auto client = std::make_unique<Client>();
    client->place_ = concat("Kafka at ", servers, ", topic '", options.topic, "': ");
    rd_kafka_conf_set_opaque(conf.get(), client.get());
    rd_kafka_conf_set_log_cb(conf.get(), [](const rd_kafka_t*, int, const char*, const char*) {});
    rd_kafka_conf_set_error_cb(conf.get(), on_error);
    rd_kafka_conf_set_dr_msg_cb(conf.get(), on_delivery);
    Reason why{};
    client->handle_.reset(rd_kafka_new(type, conf.get(), why.data(), why.size()));
    if (!client->handle_) return invalid_option("properties", concat("is refused: ", why.data()));
    [[maybe_unused]] const auto* owned_by_the_client = conf.release();
    return client;
  }

  [[nodiscard]] rd_kafka_t* get() const noexcept { return handle_.get(); }

  // Turns `code` into a Status. Its message gives the best reason that is known: that of a fatal
  // error, or else `reason`, or else the latest error of a connection.
  absl::Status check(rd_kafka_resp_err_t code, std::string_view reason = {}) {
    std::string cause = std::exchange(last_connection_error_, {});
    if (code == RD_KAFKA_RESP_ERR_NO_ERROR) return absl::OkStatus();
    const std::string_view summary = rd_kafka_err2str(code);
    if (!reason.empty() && reason != summary) cause = reason;
    if (Reason why{};
        rd_kafka_fatal_error(get(), why.data(), why.size()) != RD_KAFKA_RESP_ERR_NO_ERROR) {
      cause = why.data();
    }
    return error(absl::StatusCode::kUnavailable, place_, summary, cause.empty() ? "" : "; ", cause);
  }

  // The callbacks set these, and each keeps its value until the caller clears it.
  rd_kafka_resp_err_t undelivered = RD_KAFKA_RESP_ERR_NO_ERROR;  // Why a message failed.
  rd_kafka_resp_err_t outage = RD_KAFKA_RESP_ERR_NO_ERROR;       // Why nothing can be reached.

 private:
  using Properties = std::map<std::string, std::string>;
  using Reason = std::array<char, 512>;

  // Plain rd_kafka_destroy would wait for ever for a consumer's group to answer.
  static void destroy(rd_kafka_t* handle) {
    rd_kafka_destroy_flags(handle, RD_KAFKA_DESTROY_F_NO_CONSUMER_CLOSE);
  }

  static absl::Status refuse(std::string_view name, std::string_view why) {
    return invalid_option("properties", concat("has '", name, "', which ", why));
  }

  static absl::Status set(rd_kafka_conf_t* conf, const std::string& name,
                          const std::string& value) {
    Reason why{};
    const auto result =
        rd_kafka_conf_set(conf, name.c_str(), value.c_str(), why.data(), why.size());
    if (result == RD_KAFKA_CONF_OK) return absl::OkStatus();
    return refuse(name, concat("librdkafka ", rd_kafka_version_str(),
                               result == RD_KAFKA_CONF_UNKNOWN
                                   ? " does not know"
                                   : concat(" refuses: ", without_value(trimmed(why.data())))));
  }

  // Removes the value from librdkafka's `… value "…" for …`. It may be a password that was given
  // under the wrong name.
  static std::string without_value(std::string_view reason) {
    const std::string_view head = take_until(reason, " value \"");
    if (reason.empty()) return std::string(head);
    const std::size_t end = reason.rfind("\" for ");
    return concat(head, " value", end == std::string_view::npos ? "" : reason.substr(end + 1));
  }

  static bool has_consumer_protocol(const rd_kafka_conf_t* conf) {
    std::array<char, 32> protocol{};
    std::size_t size = protocol.size();
    return rd_kafka_conf_get(conf, "group.protocol", protocol.data(), &size) == RD_KAFKA_CONF_OK &&
           std::string_view(protocol.data()) == "consumer";
  }

  static absl::StatusOr<Properties> merge_properties(const std::string& servers,
                                                     const KafkaOptions& options) {
    const std::string timeout = std::to_string(milliseconds(options.timeout));
    // The user may not change these. Some have two names.
    Properties all{{"bootstrap.servers", servers},
                   {"metadata.broker.list", servers},
                   {"enable.idempotence", "true"},
                   {"acks", "all"},
                   {"request.required.acks", "all"},
                   {"message.timeout.ms", timeout},
                   {"delivery.timeout.ms", timeout},
                   {"partitioner", "murmur2_random"},  // By key, as Java's clients do.
                   {"group.id", options.group},
                   {"auto.offset.reset", "earliest"},
                   {"enable.auto.commit", "false"},
                   {"auto.commit.enable", "false"},
                   {"enable.partition.eof", "false"}};
    for (const auto& [name, value] : options.properties) {
      const std::string plain = name.starts_with("topic.") ? name.substr(6) : name;
      if (all.contains(plain) || plain == "transactional.id") {
        return refuse(name, "seckill's guarantees depend on");
      }
    }
    all.insert(options.properties.begin(), options.properties.end());
    // The user may override these.
    all.insert({{"socket.timeout.ms", timeout},
                {"batch.size", concat(batch_bytes)},
                {"fetch.wait.max.ms", "100"},
                {"reconnect.backoff.max.ms", "1000"}});
    return all;
  }

  static void on_error(rd_kafka_t* /*handle*/, int number, const char* reason, void* opaque) {
    Client& client = *static_cast<Client*>(opaque);
    const auto code = static_cast<rd_kafka_resp_err_t>(number);
    const bool all_down = code == RD_KAFKA_RESP_ERR__ALL_BROKERS_DOWN;
    if (all_down || code == RD_KAFKA_RESP_ERR__FATAL) client.outage = code;
    if (!all_down) client.last_connection_error_ = reason;
  }

  static void on_delivery(rd_kafka_t* /*handle*/, const rd_kafka_message_t* message, void* opaque) {
    if (message->err != RD_KAFKA_RESP_ERR_NO_ERROR) {
      static_cast<Client*>(opaque)->undelivered = message->err;
    }
  }

  std::string place_;  // The start of each error message.
  std::string last_connection_error_;
  Handle<rd_kafka_t, destroy> handle_;  // This is last, since closing it may run callbacks.
};

}  // namespace seckill::detail::kafka
