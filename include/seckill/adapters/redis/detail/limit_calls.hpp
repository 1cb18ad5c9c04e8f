#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <absl/functional/any_invocable.h>
#include <absl/status/statusor.h>

#include "seckill/adapters/redis/redis_client.hpp"
#include "seckill/core/detail/compilation.hpp"
#include "seckill/limit/decision.hpp"

namespace seckill::detail::redis {

class Client;
class LimitBatch;
struct LimitState;
template <class Batch>
class Batcher;

// Decides the requests of one named limit: from memory if Redis has just refused the same request,
// and otherwise by running the limit's script. It is the part of RedisKeyed that does not depend on
// the kind of limiter.
//
// Threads: any thread may call any method.
class LimitCalls {
 public:
  static constexpr std::size_t max_key_bytes = 4096;

  struct Request {
    std::string_view key;
    std::string_view operation;  // "take", "peek", "put_back", "reset" or "set_rate".
    std::int64_t count = 0;
    std::string argument{};  // The key's new rate, or the microseconds that a take may wait.
  };

  struct Answer {
    Decision decision;
    Duration wait{};  // For a take that may wait: how long until its tokens have come.
  };
  using Done = absl::AnyInvocable<void(absl::StatusOr<Answer>) &&>;

  // `kind` names the rule in the limit's keys. A test's `clock` replaces the server's.
  LimitCalls(std::shared_ptr<RedisClient> client, std::string_view kind, std::string_view name,
             std::optional<Clock> clock);

  // Loads the rule's script, and checks that the server will run its `commands`. Call it once,
  // after the first set_rate() and before any request. Blocks.
  absl::Status load(std::string_view source, std::string_view commands);

  // Sets the rate of every key that has none of its own.
  void set_rate(std::string rate, Duration per);

  // Calls `done` once with the answer. Blocks only if the request is `awaited`.
  void call(const Request& request, Done done, bool awaited = false) const;

  // Blocks until the answer has come, and then for its `wait`.
  absl::StatusOr<Answer> await(const Request& request) const;

 private:
  // Returns the hash tag of a key, which is the part of its names in Redis that decides their slot.
  std::string tag_of(std::string_view key) const;

  const std::shared_ptr<Client> client_;
  const std::string name_;
  const std::shared_ptr<LimitState> state_;
  const std::shared_ptr<Batcher<LimitBatch>> batcher_;
  bool is_cluster_ = false;
};

}  // namespace seckill::detail::redis

#ifndef SECKILL_SEPARATE_COMPILATION
#include "seckill/adapters/redis/detail/limit_calls.ipp"
#endif
