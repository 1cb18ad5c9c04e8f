#pragma once

#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "seckill/adapters/kafka/detail/client.hpp"
#include "seckill/adapters/kafka/detail/settings.hpp"

namespace seckill::detail::kafka {

// Publishes to one topic, and waits until every in-sync replica has the messages.
//
// Threads: one at a time.
class Producer {
 public:
  Producer(std::string servers, KafkaOptions options)
      : servers_(std::move(servers)), options_(std::move(options)) {}

  // Waits until the cluster knows the topic, which it may be creating.
  absl::Status find_topic() {
    SECKILL_TRY(open());
    const Handle<rd_kafka_topic_t, rd_kafka_topic_destroy> topic(
        rd_kafka_topic_new(client_->get(), options_.topic.c_str(), nullptr));
    if (!topic) return client_->check(rd_kafka_last_error());
    const Deadline deadline = deadline_after(options_.timeout);
    for (auto cause = RD_KAFKA_RESP_ERR__TIMED_OUT;;) {
      const rd_kafka_metadata_t* found = nullptr;
      auto code =
          rd_kafka_metadata(client_->get(), 0, topic.get(), &found, milliseconds_until(deadline));
      if (code == RD_KAFKA_RESP_ERR_NO_ERROR) {
        code = found->topic_cnt == 1 ? found->topics->err : RD_KAFKA_RESP_ERR__UNKNOWN_TOPIC;
        if (found->broker_cnt > 0) any_broker_ = found->brokers->id;
        rd_kafka_metadata_destroy(found);
      }
      if (code == RD_KAFKA_RESP_ERR_NO_ERROR) return absl::OkStatus();
      if (code != RD_KAFKA_RESP_ERR__TIMED_OUT) cause = code;
      rd_kafka_poll(client_->get(), pause_ms);
      if (milliseconds_until(deadline) < pause_ms) return client_->check(cause);
    }
  }

  // Returns FailedPrecondition, with advice, if the topic would lose or refuse our messages. Call
  // it after find_topic().
  absl::Status check_topic_settings() const {
    return check_settings(options_.topic, read_settings(*client_, any_broker_, options_));
  }

  // Returns once the cluster has every message. A dead letter's `reason` goes in a header.
  absl::Status publish(std::span<const Message> messages, std::string_view reason = {}) {
    SECKILL_TRY(open());
    const Deadline deadline = deadline_after(options_.timeout);
    // Messages that an earlier call gave up on must end first, or their errors would count as ours.
    SECKILL_TRY(flush(deadline));
    client_->undelivered = RD_KAFKA_RESP_ERR_NO_ERROR;
    for (const Message& message : messages) SECKILL_TRY(enqueue(message, reason));
    SECKILL_TRY(flush(deadline));
    return client_->check(client_->undelivered);
  }

 private:
  using Deadline = std::chrono::steady_clock::time_point;

  static constexpr int pause_ms = 50;

  static int milliseconds_until(Deadline deadline) {
    return milliseconds(deadline - Deadline::clock::now());
  }

  // Makes the client, or replaces it after an error that breaks idempotence. From any other error
  // librdkafka recovers by itself.
  absl::Status open() {
    if (client_ && rd_kafka_fatal_error(client_->get(), nullptr, 0) == RD_KAFKA_RESP_ERR_NO_ERROR) {
      return absl::OkStatus();
    }
    auto client = Client::open(RD_KAFKA_PRODUCER, servers_, options_);
    SECKILL_TRY(client);
    client_ = *std::move(client);
    return absl::OkStatus();
  }

  absl::Status enqueue(const Message& message, std::string_view reason) {
    const auto memory = [](rd_kafka_vtype_t type, const std::string& bytes) {
      return rd_kafka_vu_t{type, {.mem = {const_cast<char*>(bytes.data()), bytes.size()}}};
    };
    const auto reason_size = static_cast<ssize_t>(reason.size());
    const void* reason_bytes = reason.data();
    const std::array fields{
        rd_kafka_vu_t{RD_KAFKA_VTYPE_TOPIC, {.cstr = options_.topic.c_str()}},
        rd_kafka_vu_t{RD_KAFKA_VTYPE_MSGFLAGS, {.i = RD_KAFKA_MSG_F_COPY}},
        memory(RD_KAFKA_VTYPE_KEY, message.key), memory(RD_KAFKA_VTYPE_VALUE, message.body),
        rd_kafka_vu_t{RD_KAFKA_VTYPE_HEADER,
                      {.header = {dead_letter_header, reason_bytes, reason_size}}}};
    const std::size_t count = fields.size() - (reason.empty() ? 1 : 0);
    const Handle<rd_kafka_error_t, rd_kafka_error_destroy> failed(
        rd_kafka_produceva(client_->get(), fields.data(), count));
    return failed ? client_->check(rd_kafka_error_code(failed.get())) : absl::OkStatus();
  }

  absl::Status flush(Deadline deadline) {
    const auto code = rd_kafka_flush(client_->get(), milliseconds_until(deadline));
    return code == RD_KAFKA_RESP_ERR_NO_ERROR ? absl::OkStatus() : client_->check(code);
  }

  const std::string servers_;
  const KafkaOptions options_;
  std::unique_ptr<Client> client_;
  std::int32_t any_broker_ = 0;  // The id of a broker that find_topic() saw.
};

}  // namespace seckill::detail::kafka
