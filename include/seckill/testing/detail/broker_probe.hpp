#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <functional>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "seckill/broker/broker.hpp"
#include "seckill/testing/detail/checks.hpp"

namespace seckill::detail::conformance {

using Bodies = std::vector<std::string>;

// One queue of a broker under test, and an inbox on it.
class BrokerProbe {
 public:
  using Connect = std::function<absl::StatusOr<std::shared_ptr<Broker>>(const std::string&)>;

  BrokerProbe(Connect connect, Duration patience, std::string name = unused_id())
      : connect_(std::move(connect)), patience_(patience), name_(std::move(name)) {}

  [[nodiscard]] Inbox& inbox() const { return *inbox_; }
  [[nodiscard]] Duration patience() const { return patience_; }
  // Returns how long to wait for a message that should not come.
  [[nodiscard]] Duration moment() const {
    return std::min<Duration>(patience_, std::chrono::milliseconds(200));
  }

  // Returns an unconnected probe of the same queue, or of the queue whose name has this suffix.
  [[nodiscard]] BrokerProbe sibling(const std::string& suffix = "") const {
    return {connect_, patience_, name_ + suffix};
  }

  absl::Status connect() {
    auto broker = connect_(name_);
    SECKILL_TRY(broker);
    broker_ = *std::move(broker);
    return expect(broker_ != nullptr, "the broker must not be null");
  }

  [[nodiscard]] absl::Status publish(const Bodies& bodies, const std::string& key = "key") const {
    std::vector<Message> messages;
    messages.reserve(bodies.size());
    for (const std::string& body : bodies) messages.push_back({key, body});
    return broker_->publish(messages);
  }

  // Opens a new inbox, after destroying the previous one.
  absl::Status subscribe(std::size_t prefetch = 1000) {
    inbox_.reset();
    auto inbox = broker_->subscribe(prefetch);
    SECKILL_TRY(inbox);
    inbox_ = *std::move(inbox);
    return expect(inbox_ != nullptr, "subscribe() must return an inbox");
  }

  // Receives `count` messages, or fewer if they stop coming. Acknowledges none.
  [[nodiscard]] absl::StatusOr<Bodies> take(std::size_t count) const {
    Bodies all;
    for (auto deadline = deadline_after(patience_); all.size() < count;) {
      const auto batch = inbox_->receive(count - all.size(), moment());
      SECKILL_TRY(batch);
      all.insert(all.end(), batch->begin(), batch->end());
      if (!batch->empty()) deadline = deadline_after(patience_);
      if (batch->empty() && std::chrono::steady_clock::now() > deadline) break;
    }
    SECKILL_TRY(expect(all.size() <= count, "receive() must return no more than `most`"));
    return all;
  }

  // Checks that the next messages are those in `wanted`, in any order.
  [[nodiscard]] absl::Status expect_next(const Bodies& wanted, const char* rule) const {
    const auto given = take(wanted.size());
    SECKILL_TRY(given);
    return expect(std::ranges::is_permutation(*given, wanted), rule);
  }

  [[nodiscard]] absl::Status expect_nothing(const char* rule) const {
    const auto given = inbox_->receive(1000, moment());
    SECKILL_TRY(given);
    return expect(given->empty(), rule);
  }

 private:
  Connect connect_;
  Duration patience_;
  std::string name_;
  std::shared_ptr<Broker> broker_;
  std::unique_ptr<Inbox> inbox_;
};

}  // namespace seckill::detail::conformance
