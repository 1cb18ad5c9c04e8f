#pragma once

// Puts back the queued orders that are missing from a sale's keys: orders that Redis has lost, and
// orders that release 0.1 left in its own format. Any instance may repeat any step safely.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/adapters/redis/detail/order_batch.hpp"
#include "seckill/adapters/redis/detail/session.hpp"

namespace seckill::detail::redis {

// Queues the orders that Redis does not know, and stops early if Redis needs a rebuild. Their
// buyers were told that they won, so stock is not checked. If others have bought those units
// meanwhile, the store will fail whichever orders reach it last.
inline Session::Answer adopt(Session& session, std::span<const Order> orders) {
  for (;;) {
    OrderBatch batch(session.sale(), session.random());
    Session::Strings words{concat(orders.empty() ? 0 : orders.front().sequence)};
    for (; !orders.empty() && !batch.full(); orders = orders.subspan(1)) {
      batch.add_queued(orders.front(), orders.front().created_at);
    }
    for (const std::string_view word : batch.words()) words.emplace_back(word);
    auto answer = session.run("adopt", std::move(words));
    if (!answer.ok() || orders.empty() || answer->snapshot.place.generation == 0) return answer;
  }
}

// Sends Redis every order that this instance has accepted and not yet seen stored.
inline Session::Answer resend_lost_orders(Session& session) {
  const History::LostOrders lost = session.locked().history.lost_orders();
  auto answer = adopt(session, lost.orders);
  if (answer.ok()) session.locked().history.note_resent(lost, answer->snapshot.accepted);
  return answer;
}

// Moves the orders of format 1 to the queue. An old entry is deleted only after its orders are
// adopted, and nothing is sold until the last is gone.
inline Session::Answer adopt_version_1(Session& session) {
  for (Session::Strings ids;;) {
    auto answer = session.run("version_1", std::exchange(ids, {}));
    if (!answer.ok() || answer->result->elements == 0) return answer;
    std::vector<Order> orders;
    for (const redisReply* entry : items_of(*answer->result)) {
      ids.emplace_back(text_of(*entry->element[0]));
      const auto fields = items_of(*entry->element[1]);
      for (std::size_t i = 0; i + 1 < fields.size(); i += 2) {
        Order order = read_version_1(text_of(*fields[i]), text_of(*fields[i + 1]));
        if (order.state == OrderState::queued) orders.push_back(std::move(order));
      }
    }
    answer = adopt(session, orders);
    if (!answer.ok() || answer->snapshot.place.generation == 0) return answer;
  }
}

// Frees the orders that History still keeps although they are stored.
inline absl::Status drop_stored_orders(Session& session, std::size_t backlog) {
  // The era is read first. If it rises before the tickets are read, drop() does nothing.
  const std::uint64_t era = session.locked().history.era();
  const std::vector<std::uint64_t> tickets = session.locked().history.tickets_to_check(backlog);
  if (tickets.empty()) return absl::OkStatus();
  std::vector<std::uint64_t> gone;
  SECKILL_TRY(in_slices(std::span(tickets), 500, [&](std::span<const std::uint64_t> slice) {
    Session::Strings words;
    for (const std::uint64_t ticket : slice) words.push_back(concat(ticket));
    const auto answer = session.run("gone", std::move(words));
    SECKILL_TRY(answer);
    for (const redisReply* ticket : items_of(*answer->result)) {
      gone.push_back(static_cast<std::uint64_t>(integer_of(*ticket)));
    }
    return absl::OkStatus();
  }));
  session.locked().history.drop(gone, era);
  return absl::OkStatus();
}

// Runs after each operation of the Mirror. It puts back any missing orders, reads the rows that
// have changed, and returns the latest snapshot.
inline absl::StatusOr<Snapshot> catch_up(Session& session, Session::Answer answer) {
  SECKILL_TRY(answer);
  const std::uint64_t version = answer->version;
  while (answer.ok() && answer->snapshot.place.generation != 0) {
    if (answer->has_version_1) {
      answer = adopt_version_1(session);
    } else if (session.locked().history.must_resend()) {
      answer = resend_lost_orders(session);
    } else if (session.locked().view.version() < std::min(version, answer->version)) {
      answer = session.run("snapshot");
    } else {
      break;
    }
  }
  SECKILL_TRY(answer);
  SECKILL_TRY(drop_stored_orders(session, answer->snapshot.backlog));
  return answer->snapshot;
}

}  // namespace seckill::detail::redis
