#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <absl/hash/hash.h>
#include <absl/status/statusor.h>

#include "seckill/adapters/redis/detail/batcher.hpp"
#include "seckill/adapters/redis/detail/bytes.hpp"
#include "seckill/adapters/redis/detail/limit_calls.hpp"
#include "seckill/adapters/redis/detail/limit_rules.hpp"
#include "seckill/adapters/redis/detail/recent_decisions.hpp"
#include "seckill/core/detail/catching.hpp"
#include "seckill/core/detail/percent.hpp"

namespace seckill::detail::redis {

// What a limiter shares with its batches, which may outlive it. limit_rules.hpp explains the rates
// and periods.
struct LimitState {
  LimitState(std::string_view kind, std::optional<Clock> test_clock)
      : prefix(concat("seckill:", kind, ":{")),
        has_test_clock(test_clock.has_value()),
        clock(test_clock.value_or(Clock())) {}

  const std::string prefix;  // Every key's name starts with this.
  const bool has_test_clock;
  const Clock clock;

  // LimitCalls::load() sets these three.
  Client::Script script;
  std::string first_period;  // Keys' own rates are stored under it, whatever the period is now.
  std::string created_at;    // When the limiter was created, on the server's clock.

  std::mutex mutex;  // Guards the rest.
  std::string rate;
  std::string period;
  std::string former_period;
  RecentDecisions recent{clock};
};

// The requests that share one call of a limit's script, with their callbacks. A Batcher fills it.
class LimitBatch : public Call {
 public:
  using Answer = LimitCalls::Answer;
  static constexpr std::size_t load_of_each = 2;

  explicit LimitBatch(std::shared_ptr<LimitState> state) : state_(std::move(state)) {
    script = state_->script;
  }

  // `hash` is the request's name in RecentDecisions, or zero if its answer is not to be kept.
  void add(const LimitCalls::Request& request, std::string_view tag, std::size_t hash,
           LimitCalls::Done done) {
    waiters_.push_back(
        {concat(state_->prefix, tag, "}"), hash, request.operation == "peek", std::move(done)});
    put_name(requests_, request.operation);
    put(requests_, count(std::max<std::int64_t>(request.count, 0)));
    put_name(requests_, request.argument);
  }

  // A batch stays small enough that the server works on one while the next is made.
  [[nodiscard]] bool full() const noexcept { return waiters_.size() >= 64; }

  void compose(Words& words) override {
    sent_at_ = state_->clock.now();
    std::unique_lock lock(state_->mutex);
    const std::array terms{state_->rate, state_->period, state_->former_period};
    lock.unlock();
    const auto& [rate, period, former_period] = terms;
    std::vector<std::string> suffixes{":rate:" + state_->first_period, "", ":" + period};
    if (!former_period.empty()) suffixes.push_back(":" + former_period);
    words_ = {concat(suffixes.size() * waiters_.size())};
    for (const std::string& suffix : suffixes) {
      for (const Waiter& waiter : waiters_) words_.push_back(concat(waiter.key, suffix));
    }
    words_.insert(words_.end(),
                  {state_->has_test_clock ? concat(in_microseconds(sent_at_)) : "", rate, period,
                   former_period, state_->created_at, concat(waiters_.size()), requests_});
    words.insert(words.end(), words_.begin(), words_.end());
  }

  std::optional<Duration> finish(Result result) override {
    for (std::size_t i = 0; i < waiters_.size(); ++i) {
      const absl::StatusOr<Answer> answer =
          result.ok() ? read(items_of(**result).subspan(1 + 5 * i, 5)) : result.status();
      Waiter& waiter = waiters_[i];
      if (answer.ok() && waiter.hash != 0) {
        const std::lock_guard lock(state_->mutex);
        state_->recent.learn(waiter.hash, waiter.is_peek, answer->decision, sent_at_);
      }
      discarding_exceptions([&] { std::exchange(waiter.done, nullptr)(answer); });
    }
    return std::nullopt;
  }

 private:
  struct Waiter {
    std::string key;  // The plain name in Redis.
    std::size_t hash;
    bool is_peek;
    LimitCalls::Done done;
  };

  static absl::StatusOr<Answer> read(std::span<redisReply* const> figures) {
    static_assert(Verdict{0} == Verdict::granted && Verdict{1} == Verdict::later &&
                  Verdict{2} == Verdict::never);
    const auto verdict = static_cast<Verdict>(integer_of(*figures[0]));
    const std::int64_t left = integer_of(*figures[1]);
    const std::int64_t limit = integer_of(*figures[4]);
    // Tokens that waiting callers have booked can put a wait beyond what a Duration holds.
    const auto time = [&](std::size_t at) {
      return std::chrono::microseconds(
          std::min<std::int64_t>(integer_of(*figures[at]), in_microseconds(Duration::max())));
    };
    if (verdict == Verdict::never) return Answer{Decision::impossible(left, time(3), limit)};
    if (verdict == Verdict::later) return Answer{Decision::later(left, time(2), time(3), limit)};
    return Answer{Decision::granted(left, time(3) - time(2), limit), time(2)};
  }

  const std::shared_ptr<LimitState> state_;
  std::vector<Waiter> waiters_;
  std::string requests_;
  std::vector<std::string> words_;
  Duration sent_at_{};
};

SECKILL_INLINE LimitCalls::LimitCalls(std::shared_ptr<RedisClient> client, std::string_view kind,
                                      std::string_view name, std::optional<Clock> clock)
    : client_(client->internals()),
      name_(percent_encoded(name)),
      state_(std::make_shared<LimitState>(kind, clock)),
      batcher_(std::make_shared<Batcher<LimitBatch>>(*client_)) {}

SECKILL_INLINE absl::Status LimitCalls::load(std::string_view source, std::string_view commands) {
  SECKILL_TRY(client_->check_commands(name_, concat(limit_commands, ", ", commands)));
  auto script = client_->load(0, concat(limit_prelude, source, limit_loop));
  SECKILL_TRY(script);
  state_->script = *std::move(script);
  state_->first_period = state_->period;
  // A call with no requests returns the server's time. It names the keys "a" and `other`.
  const auto ask_for_time = [&](std::string_view other) {
    const auto name_of = [&](auto key) { return concat(state_->prefix, tag_of(key), "}"); };
    return client_->await(
        slot_of(tag_of("a")), state_->script,
        {"2", name_of("a"), name_of(other), "", state_->rate, state_->period, "", "", "0", ""});
  };
  // "a" and "c" never share a slot, and a cluster refuses a call that names two slots.
  Result time = ask_for_time("c");
  is_cluster_ = !time.ok();
  if (is_cluster_) time = ask_for_time("a");
  if (time.ok()) state_->created_at = concat(integer_of(*(*time)->element[0]));
  return time.status();
}

SECKILL_INLINE void LimitCalls::set_rate(std::string rate, Duration per) {
  const std::string period = concat(in_microseconds(per));
  const std::lock_guard lock(state_->mutex);
  state_->rate = std::move(rate);
  if (period != state_->period) state_->former_period = std::exchange(state_->period, period);
}

SECKILL_INLINE void LimitCalls::call(const Request& request, Done done, bool awaited) const {
  if (request.key.size() > max_key_bytes) {
    std::move(done)(error(absl::StatusCode::kInvalidArgument, "a limiter's key must have at most ",
                          max_key_bytes, " bytes in Redis"));
    return;
  }
  // A flood refuses only a peek, or a take that does not wait. The other operations change the
  // limit or book tokens.
  const bool is_plain =
      request.operation == "peek" || (request.operation == "take" && request.argument.empty());
  const auto identity = std::tie(request.key, request.operation, request.count);
  const std::size_t hash = is_plain ? absl::HashOf(identity) : 0;
  std::unique_lock lock(state_->mutex);
  const std::optional<Decision> known = state_->recent.recall(hash, state_->clock.now());
  lock.unlock();
  if (known) {
    std::move(done)(Answer{*known});
    return;
  }
  const Arrival arrival{.slot = is_cluster_ ? slot_of(tag_of(request.key)) : 0,
                        .caller = request.key.empty() ? 0 : hash,
                        .awaited = awaited,
                        .essential = !is_plain};
  const auto fill = [&](LimitBatch& batch) {
    batch.add(request, tag_of(request.key), hash, std::move(done));
  };
  if (batcher_->add(arrival, fill, state_)) return;
  // The verdict is `later`, and not `unavailable`. Otherwise a service that lets requests through
  // while Redis is down would let a flood through too.
  constexpr Duration soon = RecentDecisions::memory;
  std::move(done)(is_plain ? absl::StatusOr<Answer>(Answer{Decision::later(0, soon, soon)})
                           : too_many_waiting());
}

SECKILL_INLINE absl::StatusOr<LimitCalls::Answer> LimitCalls::await(const Request& request) const {
  SECKILL_TRY(client_->check_may_block());
  auto answer =
      wait_for<absl::StatusOr<Answer>>([&](auto done) { call(request, done, /*awaited=*/true); });
  if (answer.ok()) state_->clock.sleep_for(answer->wait);
  return answer;
}

SECKILL_INLINE std::string LimitCalls::tag_of(std::string_view key) const {
  return concat(name_, ":", percent_encoded(key));
}

}  // namespace seckill::detail::redis
