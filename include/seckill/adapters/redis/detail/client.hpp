#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "seckill/adapters/redis/detail/router.hpp"
#include "seckill/adapters/redis/detail/server_checks.hpp"
#include "seckill/adapters/redis/detail/subscriber.hpp"
#include "seckill/adapters/redis/redis_options.hpp"
#include "seckill/core/detail/waiting.hpp"

namespace seckill::detail::redis {

// The inside of a RedisClient: the calls with which sales, limiters and rooms reach the servers.
class Client {
 public:
  using Script = std::shared_ptr<const redis::Script>;

  Client(Address address, const RedisOptions& options)
      : options_(options),
        router_(std::move(address), options.timeout),
        subscriber_(router_, options.timeout) {}

  [[nodiscard]] const RedisOptions& options() const noexcept { return options_; }
  [[nodiscard]] Router& router() noexcept { return router_; }
  [[nodiscard]] Subscriber& subscriber() noexcept { return subscriber_; }

  // Returns whether this thread is delivering replies. A blocking call must then be refused.
  [[nodiscard]] bool in_callback() const noexcept { return router_.io_threads().on_this_thread(); }

  absl::Status check_may_block() const {
    return in_callback() ? error(absl::StatusCode::kFailedPrecondition, blocks_in_callback)
                         : absl::OkStatus();
  }

  // Runs a script with these words as its arguments, or, if `script` is null, the command that the
  // words make up. Calls `done` once. Blocks only if it is `awaited`. See Call for `load`.
  void call(std::size_t slot, Script script, std::vector<std::string> words, PlainCall::Done done,
            bool awaited = false, std::size_t load = 0) {
    auto call = std::make_unique<PlainCall>(std::move(words), std::move(done));
    call->slot = slot;
    call->awaited = awaited;
    call->load = load;
    call->script = std::move(script);
    router_.submit(std::move(call));
  }

  // Like call(), but blocks, and returns the reply or the error.
  Result await(std::size_t slot, Script script, std::vector<std::string> words) {
    SECKILL_TRY(check_may_block());
    return wait_for<Result>([&](auto done) {
      call(slot, std::move(script), std::move(words), done, /*awaited=*/true);
    });
  }

  // Loads a script on the server of this slot, unless this client has loaded it before. Any other
  // server is sent the script when it first needs it. Blocks.
  absl::StatusOr<Script> load(std::size_t slot, const std::string& source) {
    const std::lock_guard lock(scripts_mutex_);
    Script& script = scripts_[source];
    if (script) return script;
    const Result sha = await(slot, nullptr, {"SCRIPT", "LOAD", source});
    SECKILL_TRY(sha);
    return script = std::make_shared<redis::Script>(redis::Script{source, concat(text_of(**sha))});
  }

  // Fails with advice if the server that has this slot is unfit for a sale. Managed services hide
  // CONFIG and some hide INFO; what a server does not show is trusted. Blocks.
  absl::Status check_settings(std::size_t slot) {
    if (const Result info = await(slot, nullptr, {"INFO"}); !absl::IsUnimplemented(info.status())) {
      SECKILL_TRY(info.ok() ? check_info(text_of(**info)) : info.status());
    }
    const Result limits = await(slot, nullptr, ask_for_size_limits());
    if (absl::IsUnimplemented(limits.status())) return absl::OkStatus();
    return limits.ok() ? check_size_limits(**limits) : limits.status();
  }

  // Fails if the server of this hash tag takes no writes, or if it lacks or forbids one of the
  // `commands`; see check_commands_script for their form. It sends the script with EVAL, and so
  // checks that command too, which is otherwise first needed after a failover. Blocks.
  absl::Status check_commands(std::string_view tag, std::string_view commands) {
    const std::string key = concat("seckill:{", tag, "}:probe");
    return await(slot_of(tag), nullptr,
                 {"EVAL", std::string(check_commands_script), "1", key, std::string(commands)})
        .status();
  }

 private:
  const RedisOptions options_;
  std::mutex scripts_mutex_;
  std::map<std::string, Script> scripts_;  // By source.
  Router router_;
  Subscriber subscriber_;
};

}  // namespace seckill::detail::redis
