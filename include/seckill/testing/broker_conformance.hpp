#pragma once

// Checks a kind of Broker against its contract, with any test framework or none:
//
//   const auto connect = [](const std::string& name) { return MyBroker::connect(name); };
//   for (const std::string& failure : seckill::check_broker(connect)) std::cerr << failure;

#include <chrono>
#include <cstddef>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/functional/function_ref.h>

#include "seckill/broker/broker.hpp"
#include "seckill/testing/detail/broker_checks.hpp"

namespace seckill {

// Returns a line for each check that failed. `connect` must return a Broker on the queue or topic
// of that name, and create the queue if it is new. It is called on other threads, one at a time,
// and must not throw. The names start with "seckill-check-", and the queues are left behind.
//
// The checks wait up to `patience` for a message. They expect a healthy broker, which loses and
// repeats nothing. They cannot see what survives a crash, or a dead letter's reason. Blocks.
[[nodiscard]] inline std::vector<std::string> check_broker(
    absl::FunctionRef<absl::StatusOr<std::shared_ptr<Broker>>(const std::string& name)> connect,
    Duration patience = std::chrono::seconds(60)) {
  using namespace detail::conformance;
  using NamedCheck = std::pair<std::string_view, absl::Status (*)(BrokerProbe&)>;
  const std::vector<NamedCheck> checks{
      {"keeps bodies whole", keeps_bodies_whole},
      {"keeps each key in order", keeps_each_key_in_order},
      {"bounds what it holds", bounds_what_it_holds},
      {"gives what has arrived", gives_what_has_arrived},
      {"forgets what was acknowledged", forgets_what_was_acknowledged},
      {"repeats the rest", repeats_the_rest},
      {"shares the queue", shares_the_queue},
      {"files dead letters", files_dead_letters}};
  std::mutex mutex;
  const auto connect_in_turn = [&](const std::string& name) {
    const std::lock_guard lock(mutex);
    return connect(name);
  };
  // The checks all run at once, since joining a consumer group can take many seconds.
  const std::vector<absl::Status> results = on_threads(checks.size(), [&](std::size_t i) {
    BrokerProbe probe(connect_in_turn, patience);
    SECKILL_TRY(probe.connect());
    return checks[i].second(probe);
  });
  std::vector<std::string> failures;
  for (std::size_t i = 0; i < checks.size(); ++i) note(failures, checks[i].first, results[i]);
  return failures;
}

}  // namespace seckill
