#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/adapters/kafka/detail/producer.hpp"

namespace seckill::detail::kafka {

// An Inbox that is one member of a consumer group. It acknowledges by committing offsets.
class Member final : public Inbox {
 public:
  static absl::StatusOr<std::unique_ptr<Inbox>> join(const std::string& servers,
                                                     const KafkaOptions& options,
                                                     std::size_t prefetch) {
    KafkaOptions dead = options;
    dead.topic += dead_letter_suffix;
    Producer dead_letters(servers, std::move(dead));
    // If the topic were found missing only later, the first bad message would stop its partition.
    SECKILL_TRY(dead_letters.find_topic());

    auto opened = Client::open(RD_KAFKA_CONSUMER, servers, options);
    SECKILL_TRY(opened);
    Client& client = **opened;
    rd_kafka_poll_set_consumer(client.get());
    const Partitions all(rd_kafka_topic_partition_list_new(1));
    rd_kafka_topic_partition_list_add(all.get(), options.topic.c_str(), RD_KAFKA_PARTITION_UA);
    SECKILL_TRY(client.check(rd_kafka_subscribe(client.get(), all.get())));
    return std::make_unique<Member>(*std::move(opened), std::move(dead_letters), options, prefetch);
  }

  Member(std::unique_ptr<Client> client, Producer dead_letters, const KafkaOptions& options,
         std::size_t prefetch)
      : client_(std::move(client)),
        dead_letters_(std::move(dead_letters)),
        topic_(options.topic),
        timeout_(options.timeout),
        prefetch_(prefetch) {}

  Member(const Member&) = delete;
  Member& operator=(const Member&) = delete;

  // Tries to leave the group, so that the other members need not wait for this session to end.
  ~Member() override {
    const Queue replies(rd_kafka_queue_new(client_->get()));
    const Handle<rd_kafka_error_t, rd_kafka_error_destroy> failed(
        rd_kafka_consumer_close_queue(client_->get(), replies.get()));
    const auto deadline = deadline_after(timeout_);
    while (!failed && rd_kafka_consumer_closed(client_->get()) == 0 &&
           std::chrono::steady_clock::now() < deadline) {
      const Event ignored(rd_kafka_queue_poll(replies.get(), 10));
    }
  }

  absl::StatusOr<std::vector<std::string>> receive(std::size_t most, Duration wait) override {
    std::vector<std::string> bodies;
    for (; bodies.size() < most && held_ < prefetch_; ++held_) {
      const Handle<rd_kafka_message_t, rd_kafka_message_destroy> message(
          rd_kafka_consumer_poll(client_->get(), bodies.empty() ? milliseconds(wait) : 0));
      if (!message) break;
      const char* reason = rd_kafka_message_errstr(message.get());
      SECKILL_TRY(client_->check(message->err, reason ? reason : ""));
      client_->outage = RD_KAFKA_RESP_ERR_NO_ERROR;
      bodies.emplace_back(std::string_view(static_cast<char*>(message->payload), message->len));
      next_offsets_[message->partition] = message->offset + 1;
    }
    if (bodies.empty() && client_->outage != RD_KAFKA_RESP_ERR_NO_ERROR) {
      return client_->check(client_->outage);
    }
    return bodies;
  }

  absl::Status dead_letter(std::string_view body, std::string_view reason) override {
    const Message letter{.body = std::string(body)};
    return dead_letters_.publish({&letter, 1}, reason);
  }

  absl::Status acknowledge() override {
    if (std::exchange(held_, 0) == 0) return absl::OkStatus();
    const Partitions offsets(rd_kafka_topic_partition_list_new(1));
    for (const auto& [partition, offset] : std::exchange(next_offsets_, {})) {
      rd_kafka_topic_partition_list_add(offsets.get(), topic_.c_str(), partition)->offset = offset;
    }
    const rd_kafka_resp_err_t code = commit(offsets);
    // A commit that a rebalance refused is not an error, since the partitions' next owner repeats
    // the batch. An error would make the caller leave the group, and so start another rebalance.
    const bool rebalanced = code == RD_KAFKA_RESP_ERR_REBALANCE_IN_PROGRESS ||
                            code == RD_KAFKA_RESP_ERR_ILLEGAL_GENERATION ||
                            static_cast<int>(code) == stale_member_epoch;
    return rebalanced ? absl::OkStatus() : client_->check(code);
  }

 private:
  using Partitions = Handle<rd_kafka_topic_partition_list_t, rd_kafka_topic_partition_list_destroy>;

  // The error with which Kafka 4's consumer protocol reports a rebalance. Older headers lack it.
  static constexpr int stale_member_epoch = 113;

  // Commits through a queue, since rd_kafka_commit takes no timeout.
  rd_kafka_resp_err_t commit(const Partitions& offsets) const {
    const Queue replies(rd_kafka_queue_new(client_->get()));
    const auto code =
        rd_kafka_commit_queue(client_->get(), offsets.get(), replies.get(), nullptr, nullptr);
    if (code != RD_KAFKA_RESP_ERR_NO_ERROR) return code;
    const Event reply(rd_kafka_queue_poll(replies.get(), milliseconds(timeout_)));
    return reply ? rd_kafka_event_error(reply.get()) : RD_KAFKA_RESP_ERR__TIMED_OUT;
  }

  std::unique_ptr<Client> client_;
  Producer dead_letters_;
  const std::string topic_;
  const Duration timeout_;
  const std::size_t prefetch_;
  std::size_t held_ = 0;  // How many messages have been received and not yet acknowledged.
  std::map<std::int32_t, std::int64_t> next_offsets_;  // The offset to commit for each partition.
};

}  // namespace seckill::detail::kafka
