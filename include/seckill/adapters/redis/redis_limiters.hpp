#pragma once

#include <algorithm>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include <absl/functional/any_invocable.h>
#include <absl/status/statusor.h>

#include "seckill/adapters/redis/detail/limit_bucket.hpp"
#include "seckill/adapters/redis/detail/limit_calls.hpp"
#include "seckill/adapters/redis/detail/limit_window.hpp"
#include "seckill/adapters/redis/redis_client.hpp"
#include "seckill/limit/decision.hpp"
#include "seckill/limit/detail/one_key.hpp"
#include "seckill/limit/try_acquire_all.hpp"

namespace seckill {

// A TokenBucket or SlidingWindow for each key, shared by every process that uses the same name and
// period. Limiters of one name and different periods count apart.
//
// In a flood it answers from memory. A request that Redis has just refused is refused again, for
// 100 ms at most, and so is a request that would wait too long for Redis. Both verdicts are
// `later`.
//
// Invariant: it never grants more than `Limiter` would, on the server's clock, in whole
//            microseconds. If Redis gives no answer, the verdict is `unavailable`. Redis deletes a
//            key once it is idle.
// Threads:   any thread may call any method. Methods without _async block for one round trip. The
//            others never block, and call `done` once, on any thread.
template <class Limiter>
class RedisKeyed {
  using Rule = detail::redis::LimitRule<Limiter>;
  using Calls = detail::redis::LimitCalls;

 public:
  using Options = typename Limiter::Options;
  using Done = absl::AnyInvocable<void(Decision) &&>;
  using Finished = absl::AnyInvocable<void(absl::Status) &&>;

  // For a longer key, the verdict is `never`.
  static constexpr std::size_t max_key_bytes = Calls::max_key_bytes;

  // Blocks while it checks the server and loads the limiter's script. Returns InvalidArgument for a
  // bad option, or else the server's error. Tests may give a `clock` in place of the server's.
  static absl::StatusOr<std::shared_ptr<RedisKeyed>> create(std::shared_ptr<RedisClient> client,
                                                            std::string_view name,
                                                            const Options& options,
                                                            std::optional<Clock> clock = {}) {
    if (!client) return detail::invalid_option("client", "must not be null");
    if (name.empty()) return detail::invalid_option("name", "must not be empty");
    std::shared_ptr<RedisKeyed> keyed(new RedisKeyed(std::move(client), name, clock));
    SECKILL_TRY(keyed->set_rate(options));
    SECKILL_TRY(keyed->calls_.load(Rule::script, Rule::commands));
    return keyed;
  }

  // Takes all n of the key's tokens, or none. peek() returns the same verdict, but takes nothing.
  Decision try_acquire(std::string_view key, std::int64_t n = 1) { return await({key, "take", n}); }
  Decision peek(std::string_view key, std::int64_t n = 1) { return await({key, "peek", n}); }

  void try_acquire_async(std::string_view key, std::int64_t n, Done done) {
    ask({key, "take", n}, std::move(done));
  }
  void peek_async(std::string_view key, std::int64_t n, Done done) {
    ask({key, "peek", n}, std::move(done));
  }

  // Books n tokens if they will come within `timeout`, and sleeps until then. Otherwise it refuses
  // at once. Waiters of all processes are served in order, and no later change moves their time.
  Decision acquire(std::string_view key, std::int64_t n, Duration timeout)
    requires std::same_as<Limiter, TokenBucket>
  {
    const std::int64_t patience =
        detail::redis::in_microseconds(std::max(timeout, Duration::zero()));
    return await({key, "take", n, detail::concat(patience)});
  }

  // put_back() returns n tokens to a key, and reset() gives the key its whole allowance. They
  // return Redis's error if they fail. After an Unknown error, the call may have had its effect.
  absl::Status put_back(std::string_view key, std::int64_t n = 1) {
    return calls_.await({key, "put_back", n}).status();
  }
  void put_back_async(std::string_view key, std::int64_t n, Finished done) {
    calls_.call({key, "put_back", n}, [done = std::move(done)](const Answer& answer) mutable {
      std::move(done)(answer.status());
    });
  }
  absl::Status reset(std::string_view key) { return calls_.await({key, "reset"}).status(); }

  // Returns a limiter for this one key, for try_acquire_all(). It must not outlive `key`.
  [[nodiscard]] auto at(std::string_view key) { return detail::OneKey(*this, key); }

  // Changes the limit that this object applies; other processes keep theirs. A key gets the new
  // limit when it is next used. Does no I/O, and returns InvalidArgument for a bad option.
  absl::Status set_rate(const Options& options) {
    auto rate = Rule::rate(options);
    SECKILL_TRY(rate);
    calls_.set_rate(*std::move(rate), options.per);
    return absl::OkStatus();
  }

  // Gives one key a limit of its own. Redis keeps it until clear_rate(), for every limiter that was
  // created with this name and period.
  absl::Status set_rate(std::string_view key, const Options& options) {
    auto rate = Rule::rate(options);
    SECKILL_TRY(rate);
    return calls_.await({key, "set_rate", 0, *std::move(rate)}).status();
  }
  absl::Status clear_rate(std::string_view key) {
    return calls_.await({key, "set_rate", 0, ""}).status();
  }

 private:
  using Answer = absl::StatusOr<Calls::Answer>;

  RedisKeyed(std::shared_ptr<RedisClient> client, std::string_view name, std::optional<Clock> clock)
      : calls_(std::move(client), Rule::kind, name, clock) {}

  static Decision decision_of(const Answer& answer) {
    if (answer.ok()) return answer->decision;
    return absl::IsInvalidArgument(answer.status()) ? Decision::impossible(0, Duration::zero())
                                                    : Decision::unavailable();
  }

  Decision await(const Calls::Request& request) { return decision_of(calls_.await(request)); }

  void ask(const Calls::Request& request, Done done) {
    calls_.call(request, [done = std::move(done)](const Answer& answer) mutable {
      std::move(done)(decision_of(answer));
    });
  }

  Calls calls_;
};

// One limit that all callers and processes share. Each method is RedisKeyed's, with a single key.
template <class Limiter>
class RedisLimiter {
  using Keyed = RedisKeyed<Limiter>;

 public:
  using Options = typename Keyed::Options;
  using Done = typename Keyed::Done;
  using Finished = typename Keyed::Finished;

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
  Decision acquire(std::int64_t n, Duration timeout)
    requires std::same_as<Limiter, TokenBucket>
  {
    return keyed_->acquire({}, n, timeout);
  }
  absl::Status put_back(std::int64_t n = 1) { return keyed_->put_back({}, n); }
  void put_back_async(std::int64_t n, Finished done) {
    keyed_->put_back_async({}, n, std::move(done));
  }
  absl::Status reset() { return keyed_->reset({}); }
  absl::Status set_rate(const Options& options) { return keyed_->set_rate(options); }

 private:
  explicit RedisLimiter(std::shared_ptr<Keyed> keyed) : keyed_(std::move(keyed)) {}

  std::shared_ptr<Keyed> keyed_;
};

using RedisTokenBucket = RedisLimiter<TokenBucket>;
using RedisSlidingWindow = RedisLimiter<SlidingWindow>;

}  // namespace seckill
