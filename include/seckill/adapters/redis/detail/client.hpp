#pragma once

#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "seckill/adapters/redis/detail/router.hpp"
#include "seckill/adapters/redis/detail/server_checks.hpp"
#include "seckill/adapters/redis/detail/subscriber.hpp"
#include "seckill/adapters/redis/redis_options.hpp"
#include "seckill/core/detail/waiting.hpp"

namespace seckill::detail::redis {

class Session;

// The inside of a RedisClient: the calls with which sales, limiters and rooms reach the servers.
class Client {
 public:
  using Script = std::shared_ptr<const redis::Script>;

  static absl::StatusOr<std::shared_ptr<Client>> connect(std::string_view url,
                                                         const RedisOptions& options) {
    SECKILL_TRY(options.validate());
    auto address = Address::parse(url);
    SECKILL_TRY(address);
    if (address->access.tls) SECKILL_TRY(check_tls_support());
    // A forked child leaks the client, since destroying it would wait for threads that it lacks.
    const auto destroy = [](const Client* client) {
      if (!client->router_.in_child()) delete client;
    };
    std::shared_ptr<Client> client(new Client(*std::move(address), options), destroy);
    SECKILL_TRY(client->router_.discover());
    return client;
  }

  [[nodiscard]] const RedisOptions& options() const noexcept { return options_; }

  // Whether this thread is delivering replies. A blocking call must then be refused.
  [[nodiscard]] bool in_callback() const noexcept { return router_.io_threads().on_this_thread(); }

  absl::Status check_may_block() const {
    return in_callback() ? error(absl::StatusCode::kFailedPrecondition, blocks_in_callback)
                         : absl::OkStatus();
  }

  // Sends a call. Its finish() runs within the timeout. Blocks only if it is `awaited`.
  void submit(std::unique_ptr<Call> call) { router_.submit(std::move(call)); }

  // Runs a script with these words as its arguments, or, if `script` is null, the command that the
  // words make up. Calls `done` once. Blocks only if it is `awaited`. See Call for `load`.
  void call(std::size_t slot, Script script, std::vector<std::string> words, PlainCall::Done done,
            bool awaited = false, std::size_t load = 0) {
    auto call = std::make_unique<PlainCall>(std::move(words), std::move(done));
    call->slot = slot;
    call->awaited = awaited;
    call->load = load;
    call->script = std::move(script);
    submit(std::move(call));
  }

  // Like call(), but blocks, and returns the error or what `read` makes of the reply. `read`
  // returns a Status or a StatusOr, and runs on the thread that received the reply.
  template <class Read, class Answer = std::invoke_result_t<Read, const redisReply&>>
  auto await(std::size_t slot, Script script, std::vector<std::string> words, const Read& read,
             std::size_t load = 0) -> Answer {
    SECKILL_TRY(check_may_block());
    return wait_for<Answer>([&](auto done) {
      const auto finish = [&read, done](const Result& result) {
        done(result.ok() ? read(**result) : Answer(result.status()));
      };
      call(slot, std::move(script), std::move(words), finish, /*awaited=*/true, load);
    });
  }

  // Loads a script on the server of this slot. Other servers get it when they need it. Blocks.
  absl::StatusOr<Script> load(std::size_t slot, const std::string& source) {
    return await(slot, nullptr, {"SCRIPT", "LOAD", source},
                 [&](const redisReply& sha) -> absl::StatusOr<Script> {
                   return std::make_shared<const redis::Script>(
                       redis::Script{source, std::string(text_of(sha))});
                 });
  }

  // Fails with advice if the server that has this slot is unfit for a sale. Managed services hide
  // CONFIG and some hide INFO; what a server does not show is trusted. Blocks.
  absl::Status check_settings(std::size_t slot) {
    const auto unless_hidden = [](const absl::Status& status) {
      return absl::IsUnimplemented(status) ? absl::OkStatus() : status;
    };
    SECKILL_TRY(unless_hidden(await(slot, nullptr, {"INFO"}, [](const redisReply& info) {
      return check_info(text_of(info));
    })));
    return unless_hidden(await(slot, nullptr, ask_for_size_limits(), check_size_limits));
  }

  // Fails if the server of this hash tag takes no writes, or if it lacks or forbids one of the
  // `commands`; see check_commands_script for their form. It sends the script with EVAL, and so
  // checks that command too, which is otherwise first needed after a failover. Blocks.
  absl::Status check_commands(std::string_view tag, std::string_view commands) {
    return await(slot_of(tag), nullptr,
                 {"EVAL", std::string(check_commands_script), "1",
                  concat("seckill:{", tag, "}:probe"), std::string(commands)},
                 [](const redisReply&) { return absl::OkStatus(); });
  }

 private:
  friend class Session;

  Client(Address address, const RedisOptions& options)
      : options_(options),
        router_(std::move(address), options.timeout),
        subscriber_(router_, options.timeout) {}

  // Loads the script that all sales share, unless an earlier call has. Blocks.
  absl::StatusOr<Script> load_once(std::size_t slot, const std::string& source) {
    const std::lock_guard lock(script_mutex_);
    if (!sale_script_.ok()) sale_script_ = load(slot, source);
    return sale_script_;
  }

  const RedisOptions options_;
  std::mutex script_mutex_;
  absl::StatusOr<Script> sale_script_;
  Router router_;
  Subscriber subscriber_;
};

}  // namespace seckill::detail::redis
