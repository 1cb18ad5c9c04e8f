#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/functional/any_invocable.h>
#include <absl/status/statusor.h>
#include <absl/strings/numbers.h>

#include "seckill/detail/base/percent.hpp"
#include "seckill/detail/redis/limit_rules.hpp"
#include "seckill/limit/decision.hpp"
#include "seckill/redis/redis_client.hpp"

namespace seckill::detail::redis {

// Calls the script of one named limit. Threads: any thread may call any method.
class LimitCalls {
 public:
  static constexpr std::size_t max_key_bytes = 4096;

  struct Request {
    std::string_view key;
    std::string_view operation;
    std::int64_t count = 0;
    std::string argument = "0";
  };

  struct Answer {
    Decision decision;
    Duration wait;  // Until borrowed tokens have arrived.
  };
  using Done = absl::AnyInvocable<void(absl::StatusOr<Answer>) &&>;

  LimitCalls(std::shared_ptr<RedisClient> client, std::string_view kind, std::string_view name,
             std::optional<Clock> clock)
      : client_(std::move(client)), kind_(kind), name_(percent_encoded(name)), clock_(clock) {}

  // Once, after the first set_rate() and before any call. Blocks.
  absl::Status load(std::string_view source) {
    auto script = client_->load(0, concat(limit_prelude, source));
    SECKILL_TRY(script);
    script_ = *std::move(script);
    first_period_ = period_;
    return client_->await(0, nullptr, {"TIME"}, [this](const redisReply& time) {
      std::int64_t microseconds = 0;
      for (const redisReply* part : items_of(time)) {
        std::int64_t number = 0;
        if (!absl::SimpleAtoi({part->str, part->len}, &number)) {
          return error(absl::StatusCode::kInternal, "Redis did not tell its time");
        }
        microseconds = microseconds * 1'000'000 + number;
      }
      created_ = concat(microseconds);
      return absl::OkStatus();
    });
  }

  void set_rate(std::string rate, Duration per) {
    std::string period = concat(in_microseconds(per));
    const std::lock_guard lock(mutex_);
    rate_ = std::move(rate);
    if (period != period_) former_period_ = std::exchange(period_, std::move(period));
  }

  Clock clock() const noexcept { return clock_.value_or(Clock()); }

  // Never blocks.
  void call(Request request, Done done) const {
    if (request.key.size() > max_key_bytes) {
      std::move(done)(too_long());
      return;
    }
    const std::string tag = tag_of(request.key);
    client_->call(slot_of(tag), script_, words(tag, std::move(request)),
                  [done = std::move(done)](const RedisClient::Result& result) mutable {
                    std::move(done)(result.ok() ? read(**result) : result.status());
                  });
  }

  absl::StatusOr<Answer> await(Request request) const {
    if (request.key.size() > max_key_bytes) return too_long();
    const std::string tag = tag_of(request.key);
    return client_->await(slot_of(tag), script_, words(tag, std::move(request)), &read);
  }

 private:
  static absl::Status too_long() {
    return error(absl::StatusCode::kInvalidArgument, "a limiter's key must have at most ",
                 max_key_bytes, " bytes in Redis");
  }

  static absl::StatusOr<Answer> read(const redisReply& reply) {
    const auto number = [&](std::size_t at) { return reply.element[at]->integer; };
    // Borrowed tokens can put a wait beyond what a Duration holds.
    const auto time = [&](std::size_t at) {
      return std::chrono::microseconds(
          std::min<std::int64_t>(number(at), in_microseconds(Duration::max())));
    };
    static_assert(Verdict{0} == Verdict::granted && Verdict{1} == Verdict::later &&
                  Verdict{2} == Verdict::never);
    const auto verdict = static_cast<Verdict>(number(0));
    if (verdict == Verdict::never) return Answer{Decision::impossible(number(1), time(3)), {}};
    if (verdict == Verdict::later) return Answer{Decision::later(number(1), time(2), time(3)), {}};
    return Answer{Decision::granted(number(1), time(3) - time(2)), time(2)};
  }

  std::string tag_of(std::string_view key) const {
    return concat(name_, ":", percent_encoded(key));
  }

  std::vector<std::string> words(std::string_view tag, Request request) const {
    const std::string plain = concat("seckill:", kind_, ":{", tag, "}");
    std::vector<std::string> words;
    words.reserve(13);
    const auto add = [&]<class... Word>(Word&&... word) {
      (words.emplace_back(std::forward<Word>(word)), ...);
    };
    const std::lock_guard lock(mutex_);
    add(former_period_.empty() ? "3" : "4", plain, concat(plain, ":", period_),
        concat(plain, ":rate:", first_period_));
    if (!former_period_.empty()) add(concat(plain, ":", former_period_));
    add(clock_ ? concat(in_microseconds(clock_->now())) : "", request.operation,
        concat(std::max<std::int64_t>(request.count, 0)), std::move(request.argument), rate_,
        period_, former_period_, created_);
    return words;
  }

  const std::shared_ptr<RedisClient> client_;
  const std::string_view kind_;
  const std::string name_;
  const std::optional<Clock> clock_;
  RedisClient::Script script_;
  std::string created_;       // On the server's clock.
  std::string first_period_;  // Keys' own rates are filed under it, so that they outlast a change.

  mutable std::mutex mutex_;  // Guards the rest.
  std::string rate_;
  std::string period_;
  std::string former_period_;
};

}  // namespace seckill::detail::redis
