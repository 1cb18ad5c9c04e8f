#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/functional/any_invocable.h>
#include <absl/status/statusor.h>

#include "seckill/detail/base/percent.hpp"
#include "seckill/detail/base/waiting.hpp"
#include "seckill/detail/redis/limit_rules.hpp"
#include "seckill/limit/decision.hpp"
#include "seckill/redis/redis_client.hpp"

namespace seckill {

// A TokenBucket or SlidingWindow for each key, shared by every process that uses the same name.
//
// Invariant: that of `Limiter`, on the server's clock, in whole microseconds. If Redis gives no
//            answer the verdict is `unavailable`, never a grant. A key lives only until it is idle.
// Threads:   any thread may call any method. Those without _async block for one round trip; the
//            others never block, and call `done` once, on any thread.
template <class Limiter>
class RedisKeyed {
  using Rule = detail::redis::LimitRule<Limiter>;

 public:
  using Options = typename Limiter::Options;
  using Done = absl::AnyInvocable<void(Decision) &&>;

  // A longer key is never granted.
  static constexpr std::size_t max_key_bytes = 4096;

  // Tests may give a `clock` in place of the server's. Blocks.
  static absl::StatusOr<std::shared_ptr<RedisKeyed>> create(std::shared_ptr<RedisClient> client,
                                                            std::string_view name,
                                                            const Options& options,
                                                            std::optional<Clock> clock = {}) {
    if (!client) return detail::invalid_option("client", "must not be null");
    if (name.empty()) return detail::invalid_option("name", "must not be empty");
    SECKILL_TRY(options.validate());
    auto arguments = Rule::arguments(options);
    SECKILL_TRY(arguments);
    auto script = client->load(0, detail::concat(detail::redis::limit_prelude, Rule::script));
    SECKILL_TRY(script);
    return std::shared_ptr<RedisKeyed>(
        new RedisKeyed(std::move(client), *std::move(script), detail::percent_encoded(name),
                       *std::move(arguments), Rule::most(options), clock));
  }

  Decision try_acquire(std::string_view key, std::int64_t n = 1) { return await(key, n, true); }
  Decision peek(std::string_view key, std::int64_t n = 1) { return await(key, n, false); }

  void try_acquire_async(std::string_view key, std::int64_t n, Done done) {
    ask(key, n, true, std::move(done));
  }
  void peek_async(std::string_view key, std::int64_t n, Done done) {
    ask(key, n, false, std::move(done));
  }

 private:
  RedisKeyed(std::shared_ptr<RedisClient> client, RedisClient::Script script, std::string name,
             std::vector<std::string> arguments, std::int64_t most, std::optional<Clock> clock)
      : client_(std::move(client)),
        script_(std::move(script)),
        name_(std::move(name)),
        arguments_(std::move(arguments)),
        most_(most),
        clock_(clock) {}

  Decision await(std::string_view key, std::int64_t n, bool take) {
    if (detail::on_io_thread) return Decision::unavailable();
    return detail::wait_for<Decision>([&](auto done) { ask(key, n, take, done); });
  }

  void ask(std::string_view key, std::int64_t n, bool take, Done done) {
    if (key.size() > max_key_bytes) {
      std::move(done)(Decision::impossible(0, Duration::zero()));
      return;
    }
    using std::chrono::microseconds;
    const bool possible = n >= 1 && n <= most_;
    const std::string tag = detail::concat(name_, ":", detail::percent_encoded(key));
    std::vector<std::string> words{"1", detail::concat("seckill:", Rule::kind, ":{", tag, "}"),
                                   clock_ ? detail::concat(clock_->now() / microseconds(1)) : "",
                                   detail::concat(possible ? n : 0), take ? "1" : "0"};
    words.insert(words.end(), arguments_.begin(), arguments_.end());
    client_->call(
        detail::redis::slot_of(tag), script_, std::move(words),
        [possible, done = std::move(done)](const RedisClient::Result& result) mutable {
          std::move(done)(result.ok() ? decision(**result, possible) : Decision::unavailable());
        });
  }

  static Decision decision(const redisReply& answer, bool possible) {
    const auto number = [&](std::size_t at) { return answer.element[at]->integer; };
    const auto time = [&](std::size_t at) { return std::chrono::microseconds(number(at)); };
    if (!possible) return Decision::impossible(number(1), time(3));
    return number(0) != 0 ? Decision::granted(number(1), time(3))
                          : Decision::later(number(1), time(2), time(3));
  }

  const std::shared_ptr<RedisClient> client_;
  const RedisClient::Script script_;
  const std::string name_;
  const std::vector<std::string> arguments_;
  const std::int64_t most_;
  const std::optional<Clock> clock_;
};

// One limit for all: a RedisKeyed with a single key.
template <class Limiter>
class RedisLimiter {
  using Keyed = RedisKeyed<Limiter>;

 public:
  using Options = typename Keyed::Options;
  using Done = typename Keyed::Done;

  static absl::StatusOr<std::shared_ptr<RedisLimiter>> create(std::shared_ptr<RedisClient> client,
                                                              std::string_view name,
                                                              const Options& options,
                                                              std::optional<Clock> clock = {}) {
    auto keyed = Keyed::create(std::move(client), name, options, clock);
    SECKILL_TRY(keyed);
    return std::shared_ptr<RedisLimiter>(new RedisLimiter(*std::move(keyed)));
  }

  Decision try_acquire(std::int64_t n = 1) { return keyed_->try_acquire({}, n); }
  Decision peek(std::int64_t n = 1) { return keyed_->peek({}, n); }
  void try_acquire_async(std::int64_t n, Done done) {
    keyed_->try_acquire_async({}, n, std::move(done));
  }
  void peek_async(std::int64_t n, Done done) { keyed_->peek_async({}, n, std::move(done)); }

 private:
  explicit RedisLimiter(std::shared_ptr<Keyed> keyed) : keyed_(std::move(keyed)) {}

  std::shared_ptr<Keyed> keyed_;
};

using RedisTokenBucket = RedisLimiter<TokenBucket>;
using RedisSlidingWindow = RedisLimiter<SlidingWindow>;

}  // namespace seckill
