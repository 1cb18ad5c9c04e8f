#pragma once

#include <string_view>
#include <utility>
#include <vector>

#include "seckill/detail/base/status.hpp"
#include "seckill/detail/engine/command.hpp"
#include "seckill/detail/engine/place_orders.hpp"
#include "seckill/detail/engine/rules.hpp"
#include "seckill/reserve/reservations.hpp"

namespace seckill::detail {

// All that one transaction does: new orders, then commands, then expiry. In that order, a payment
// finds an order that was still queued, and beats a sweep that is due in the same round.
struct Batch {
  std::vector<Order> pending{};
  Commands commands{};
  std::vector<Order> due{};

  // Blocks.
  absl::StatusOr<Update> commit(OrderStore& store, Reservations& reservations,
                                const SaleRecord& sale, Clock clock) {
    if (pending.empty() && commands.empty() && due.empty()) return Update{};
    const absl::Status outbox = add_orders_of_commands(reservations);
    std::vector<std::string_view> buyers;
    buyers.reserve(pending.size() + commands.size() + due.size());
    for (const Order& order : pending) buyers.emplace_back(order.buyer);
    for (const auto& command : commands) buyers.push_back(command->ref().buyer);
    for (const Order& order : due) buyers.emplace_back(order.buyer);

    return run_rules(store, sale, std::move(buyers), clock, [&](Ledger& ledger) {
      for (const Order& order : pending) rules::place(ledger, order);
      for (const auto& command : commands) command->run(ledger, outbox);
      for (const Order& order : due) rules::expire(ledger, order.ref());
    });
  }

  // Call once the feed is applied, so that callers see their own effects. Returns the commands that
  // need another round.
  Commands answer(const absl::Status& committed, Reservations& reservations) {
    Commands again;
    for (auto& command : commands) {
      const absl::Status status =
          committed.ok() && command->wanted ? retake(*command, reservations) : committed;
      if (status.ok() && command->wanted) {
        again.push_back(std::move(command));
        continue;
      }
      if (!status.ok()) command->fail(status);
      command->answer();
    }
    return again;
  }

 private:
  // A command's order may be far back in the outbox, or in another instance's hands.
  absl::Status add_orders_of_commands(Reservations& reservations) {
    if (commands.empty()) return absl::OkStatus();
    std::vector<OrderRef> refs;
    refs.reserve(commands.size());
    for (const auto& command : commands) refs.push_back(command->ref());
    auto found = reservations.find(refs);
    SECKILL_TRY(found);
    for (Reservation& reservation : *found) {
      if (reservation.pending) pending.push_back(std::move(reservation.order));
    }
    return absl::OkStatus();
  }

  static absl::Status retake(Command& command, Reservations& reservations) {
    constexpr int most_attempts = 4;
    if (++command.attempts > most_attempts) {
      return error(absl::StatusCode::kUnavailable, "the expired order keeps changing; try again");
    }
    const Outcome outcome = reservations.retake(*command.wanted);
    if (outcome == Outcome::sold_out || outcome == Outcome::quota_exceeded) {
      command.refused_at = command.wanted->sequence;
    } else if (outcome == Outcome::queued) {
      command.granted = command.wanted;
    } else if (outcome != Outcome::duplicate) {
      return error(absl::StatusCode::kUnavailable,
                   "could not reserve stock for the expired order (", to_string(outcome),
                   "); try again");
    }
    return absl::OkStatus();
  }
};

}  // namespace seckill::detail
