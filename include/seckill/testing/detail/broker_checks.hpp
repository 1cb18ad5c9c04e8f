#pragma once

// The checks of check_broker. Each starts connected to an empty queue, without an inbox.

#include <chrono>
#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <vector>

#include "seckill/broker/message.hpp"
#include "seckill/testing/detail/broker_probe.hpp"

namespace seckill::detail::conformance {

inline constexpr const char* must_arrive = "what was published must arrive, once and unchanged";

inline absl::Status keeps_bodies_whole(BrokerProbe& probe) {
  Bodies bodies = look_alikes();
  for (const std::string& name : bodies) SECKILL_TRY(probe.publish({name}, name));
  SECKILL_TRY(probe.publish({}));
  SECKILL_TRY(probe.publish({bodies.emplace_back(max_message_bytes, 'x')}));
  SECKILL_TRY(probe.subscribe());
  return probe.expect_next(bodies, must_arrive);
}

inline absl::Status keeps_each_key_in_order(BrokerProbe& probe) {
  constexpr std::size_t batches = 5;
  constexpr std::size_t batch_size = 10;
  const Bodies keys{"a", "b", "c", "d"};
  std::vector<Bodies> sent(keys.size());
  const auto send = [&](std::size_t i) {
    for (std::size_t round = 0; round < batches; ++round) {
      Bodies batch(batch_size);
      for (std::string& body : batch) body = sent[i].emplace_back(concat(keys[i], sent[i].size()));
      SECKILL_TRY(probe.publish(batch, keys[i]));
    }
    return absl::OkStatus();
  };
  for (const absl::Status& status : on_threads(keys.size(), send)) SECKILL_TRY(status);

  // Each message is acknowledged at once, or a broker might hold back its key's next message.
  SECKILL_TRY(probe.subscribe());
  std::map<std::string, Bodies> received;  // By key, which is the first letter of a body.
  for (std::size_t count = 0; count < keys.size() * batches * batch_size; ++count) {
    const auto next = probe.take(1);
    SECKILL_TRY(next);
    SECKILL_TRY(expect(!next->empty(), must_arrive));
    received[next->front().substr(0, 1)].push_back(next->front());
    SECKILL_TRY(probe.inbox().acknowledge());
  }
  for (std::size_t i = 0; i < keys.size(); ++i) {
    SECKILL_TRY(
        expect(received[keys[i]] == sent[i], "messages with one key must keep their order"));
  }
  return absl::OkStatus();
}

inline absl::Status bounds_what_it_holds(BrokerProbe& probe) {
  for (const char* name : {"a", "b", "c", "d", "e"}) SECKILL_TRY(probe.publish({name}, name));
  SECKILL_TRY(probe.subscribe(3));
  for (const std::size_t count : {1U, 2U}) {
    const auto given = probe.take(count);
    SECKILL_TRY(given);
    SECKILL_TRY(expect(given->size() == count, must_arrive));
  }
  SECKILL_TRY(probe.expect_nothing("an inbox must hold no more than `prefetch`"));
  SECKILL_TRY(probe.inbox().acknowledge());
  const auto rest = probe.take(2);
  SECKILL_TRY(rest);
  return expect(rest->size() == 2, "acknowledge() must make room for more");
}

inline absl::Status gives_what_has_arrived(BrokerProbe& probe) {
  SECKILL_TRY(probe.subscribe());
  SECKILL_TRY(probe.expect_nothing("an empty queue must give an empty batch"));
  SECKILL_TRY(probe.inbox().acknowledge());
  SECKILL_TRY(probe.publish({"first"}));
  SECKILL_TRY(probe.expect_next({"first"}, must_arrive));
  SECKILL_TRY(probe.inbox().acknowledge());
  SECKILL_TRY(probe.inbox().acknowledge());

  SECKILL_TRY(probe.publish({"second"}));
  const auto deadline = deadline_after(probe.patience());
  const auto batch = probe.inbox().receive(100, probe.patience());
  SECKILL_TRY(batch);
  SECKILL_TRY(expect(std::chrono::steady_clock::now() < deadline,
                     "receive() must not wait for a batch to fill"));
  return batch->empty() ? probe.expect_next({"second"}, must_arrive)
                        : expect(*batch == Bodies{"second"}, must_arrive);
}

inline absl::Status forgets_what_was_acknowledged(BrokerProbe& probe) {
  const Bodies names{"a", "b", "c"};
  for (const std::string& name : names) SECKILL_TRY(probe.publish({name}, name));
  SECKILL_TRY(probe.subscribe());
  SECKILL_TRY(probe.expect_next(names, must_arrive));
  SECKILL_TRY(probe.inbox().acknowledge());
  SECKILL_TRY(probe.subscribe());
  // A repeat would come before the later message with its key.
  for (const std::string& name : names) SECKILL_TRY(probe.publish({name + "2"}, name));
  return probe.expect_next({"a2", "b2", "c2"}, "nothing that was acknowledged must come again");
}

inline absl::Status repeats_the_rest(BrokerProbe& probe) {
  SECKILL_TRY(probe.publish({"done", "held", "unread"}));
  SECKILL_TRY(probe.subscribe());
  SECKILL_TRY(probe.expect_next({"done"}, must_arrive));
  SECKILL_TRY(probe.inbox().acknowledge());
  SECKILL_TRY(probe.expect_next({"held"}, "acknowledge() must cover only what was received"));
  SECKILL_TRY(probe.subscribe());
  for (const char* body : {"held", "unread"}) {
    SECKILL_TRY(probe.expect_next({body}, "what was not acknowledged must go to the next inbox"));
    SECKILL_TRY(probe.inbox().acknowledge());
  }
  return absl::OkStatus();
}

// A group that is forming may repeat some messages, so only a copy of all of them is a fault.
inline absl::Status shares_the_queue(BrokerProbe& probe) {
  constexpr std::size_t count = 40;
  BrokerProbe other = probe.sibling();
  SECKILL_TRY(other.connect());
  SECKILL_TRY(other.subscribe());
  SECKILL_TRY(probe.subscribe());
  for (std::size_t i = 0; i < count; ++i) SECKILL_TRY(probe.publish({concat(i)}, concat(i)));

  std::set<std::string> seen;
  std::size_t deliveries = 0;
  const auto deadline = deadline_after(probe.patience());
  do {
    for (const BrokerProbe* reader : {&probe, &other}) {
      const auto batch = reader->inbox().receive(count, probe.moment());
      SECKILL_TRY(batch);
      SECKILL_TRY(reader->inbox().acknowledge());
      seen.insert(batch->begin(), batch->end());
      deliveries += batch->size();
    }
  } while (seen.size() < count && std::chrono::steady_clock::now() < deadline);
  SECKILL_TRY(expect(seen.size() == count, "each message must reach one of two inboxes"));
  return expect(deliveries < 2 * count, "two inboxes must share the messages, not each get all");
}

inline absl::Status files_dead_letters(BrokerProbe& probe) {
  const std::string body("bad\0\xff", 5);
  BrokerProbe dead = probe.sibling(dead_letter_suffix);
  SECKILL_TRY(dead.connect());
  SECKILL_TRY(dead.subscribe());
  SECKILL_TRY(probe.publish({body}));
  SECKILL_TRY(probe.subscribe());
  SECKILL_TRY(probe.expect_next({body}, must_arrive));
  SECKILL_TRY(probe.inbox().dead_letter(body, "a check of the broker"));
  SECKILL_TRY(probe.inbox().acknowledge());
  SECKILL_TRY(dead.expect_next({body}, "a dead letter must reach the queue with the suffix .dead"));
  return probe.expect_nothing("a dead letter must not return to its own queue");
}

}  // namespace seckill::detail::conformance
