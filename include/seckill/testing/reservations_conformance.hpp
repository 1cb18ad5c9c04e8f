#pragma once

// Checks a kind of Reservations against its contract, with any test framework or none:
//
//   const auto make = [] { return std::make_shared<MyReservations>(); };
//   for (const std::string& failure : seckill::check_reservations(make)) std::cerr << failure;

#include <algorithm>
#include <array>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <thread>
#include <vector>

#include <absl/functional/function_ref.h>

#include "seckill/detail/testing/reservations_probe.hpp"
#include "seckill/testing/store_conformance.hpp"

namespace seckill {
namespace detail::conformance {

// Each check starts with a new sale of 10 units, at most 3 to a buyer.

inline absl::Status decides_purchases(ReservationsProbe& probe) {
  SECKILL_TRY(probe.open());
  SECKILL_TRY(expect(probe.buy("ann", "a", 2) == Outcome::queued, "a buyer must win"));
  const Reply repeat = probe.buy_async({"ann", "a", 2});
  SECKILL_TRY(expect(repeat.outcome == Outcome::duplicate && repeat.state == OrderState::queued,
                     "a repeat must be a duplicate, with the order's state"));
  SECKILL_TRY(expect(probe.buy("ann", "a", 1) == Outcome::mismatch &&
                         probe.buy_async({"ann", "a", 2, "other"}).outcome == Outcome::mismatch,
                     "another quantity or payload must be a mismatch"));
  SECKILL_TRY(expect(probe.buy("ann", "b", 2) == Outcome::quota_exceeded,
                     "the cap must count all of a buyer's keys"));
  SECKILL_TRY(expect(
      probe.buy("bob", "", 3) == Outcome::queued && probe.buy("cy", "", 3) == Outcome::queued &&
          probe.buy("di", "", 3) == Outcome::sold_out && probe.buy("di", "", 2) == Outcome::queued,
      "a refusal must take nothing"));
  const auto screened = probe->screen({"ann", "a", 2});
  return expect(!screened || screened->outcome == Outcome::duplicate,
                "screen() must not tell a winner that it is sold out");
}

inline absl::Status keeps_buyers_apart(ReservationsProbe& probe) {
  SECKILL_TRY(probe.open());
  std::vector<Order> expected;
  for (const std::string& name : look_alikes()) {
    if (name.empty()) continue;
    probe.clock().advance(Duration(1));
    const Order& order =
        expected.emplace_back(Order{.buyer = name,
                                    .key = std::string(max_id_bytes, name.back()),
                                    .quantity = 1,
                                    .payload = std::string(max_payload_bytes, '\0'),
                                    .state = OrderState::queued,
                                    .created_at = probe.clock().wall()});
    SECKILL_TRY(
        expect(probe.buy_async({name, order.key, 1, order.payload}).outcome == Outcome::queued,
               "buyers must be compared byte for byte"));
    const Reservation found = probe.find(order.ref());
    SECKILL_TRY(
        expect(found.pending && found.order == order, "find() must give a pending order whole"));
  }
  return expect(probe.pending() == expected, "pending() must give orders whole, oldest first");
}

inline absl::Status holds_until_applied(ReservationsProbe& probe) {
  std::atomic<int> news = 0;
  SECKILL_TRY(probe.open({.max_backlog = 2, .on_pending = [&news] { ++news; }}));
  const bool bounded = probe.buy("ann") == Outcome::queued && probe.buy("bob") == Outcome::queued &&
                       probe.buy("cy") == Outcome::busy;
  probe->close("closed");
  SECKILL_TRY(expect(bounded && probe.now().available == 8, "a full backlog must answer busy"));
  SECKILL_TRY(expect(news > 0, "a new order must call on_pending"));
  const Reply closed = probe.buy_async({"di"});
  SECKILL_TRY(expect(closed.outcome == Outcome::unavailable && closed.reason == "closed",
                     "after close(), buyers must hear its reason"));

  const std::vector<Order> orders = probe.pending();
  SECKILL_TRY(expect(orders.size() == 2 && probe.pending(1) == std::vector{orders[0]},
                     "pending() must give an order again, up to its limit, even after close()"));
  probe.store(orders[1], OrderState::placed);
  SECKILL_TRY(probe.catch_up());
  SECKILL_TRY(expect(
      probe.pending() == std::vector{orders[0]} && probe.now().settled < probe.now().accepted,
      "a change must settle its own order, and no older one"));
  probe.store(orders[0], OrderState::failed);
  SECKILL_TRY(probe.catch_up());
  const Snapshot end = probe.now();
  return expect(end.backlog == 0 && end.settled == end.accepted && end.available == 9,
                "a failed order must return its stock");
}

inline absl::Status applies_once(ReservationsProbe& probe) {
  SECKILL_TRY(probe.open());
  probe.store({.key = "restock", .quantity = 2400}, OrderState::placed);
  for (int buyer = 0; buyer < 1200; ++buyer) probe.store(placed(concat(buyer)), OrderState::paid);
  const std::uint64_t epoch = probe.now().epoch;
  SECKILL_TRY(probe->apply(epoch + 1, 0, probe.feed()));
  SECKILL_TRY(probe->reset(epoch + 1, probe.sale()));
  SECKILL_TRY(expect(probe.now().cursor == 0 && probe.now().epoch == epoch,
                     "another epoch's apply() and reset() must do nothing"));
  SECKILL_TRY(probe->apply(epoch, 0, probe.feed()));
  const auto after = probe->apply(epoch, 0, probe.feed());
  SECKILL_TRY(after);
  return expect(
      after->cursor == 1201 && after->digest == probe.sale().digest && after->available == 10,
      "changes must be applied once");
}

inline absl::Status rebuilds(ReservationsProbe& probe) {
  SECKILL_TRY(probe.open());
  SECKILL_TRY(expect(probe.buy("ann") == Outcome::queued, "a buyer must win"));
  probe.store(placed("bob"), OrderState::placed);
  const std::uint64_t epoch = probe.now().epoch;
  SECKILL_TRY(probe.reset());
  const OrderRef ann{"ann"};
  SECKILL_TRY(expect(probe.now().epoch != epoch && probe.buy("cy") == Outcome::unavailable &&
                         absl::IsUnavailable(probe->find({&ann, 1}).status()),
                     "after reset(), it must be unavailable until the feed is replayed"));
  SECKILL_TRY(probe.catch_up());
  return expect(probe.now().available == 7 && probe.find(ann).pending &&
                    probe.buy("bob", "", 2) == Outcome::duplicate,
                "a rebuild must keep queued orders, and learn stored ones");
}

inline absl::Status retakes_while_paused(ReservationsProbe& probe) {
  SECKILL_TRY(probe.open());
  const Order stale = probe.store(placed("ann"), OrderState::placed);
  const Order expired = probe.store(stale, OrderState::expired);
  SECKILL_TRY(probe.catch_up());
  SECKILL_TRY(probe->set_paused(true));
  SECKILL_TRY(expect(probe.buy("bob") == Outcome::not_open, "a paused sale must answer not_open"));
  SECKILL_TRY(expect(probe->retake(stale) == Outcome::duplicate &&
                         probe->retake(expired) == Outcome::queued &&
                         probe->retake(expired) == Outcome::duplicate && probe.now().available == 8,
                     "retake() must take stock once, and only at the order's sequence"));
  const std::vector<Order> orders = probe.pending();
  SECKILL_TRY(expect(orders.size() == 1 && orders[0].state == OrderState::expired &&
                         orders[0].sequence == expired.sequence,
                     "a retake must be pending with its state and sequence"));
  probe.store(expired, OrderState::refund_due);
  SECKILL_TRY(probe.catch_up());
  SECKILL_TRY(probe->set_paused(false));
  return expect(probe.buy("bob") == Outcome::queued && probe.now().available == 9,
                "any later change must end a retake");
}

inline absl::Status never_oversells(ReservationsProbe& probe) {
  SECKILL_TRY(probe.open());
  std::atomic<int> winners = 0;
  std::array<std::thread, 8> threads;
  for (std::thread& thread : threads) {
    thread = std::thread([&] {
      for (int buyer = 0; buyer < 20; ++buyer) {
        if (probe.buy(concat(buyer)) == Outcome::queued) ++winners;
      }
    });
  }
  for (std::thread& thread : threads) thread.join();
  const std::vector<Order> orders = probe.pending();
  return expect(
      winners == 10 && orders.size() == 10 && std::ranges::count(orders, "0", &Order::buyer) == 1,
      "racing buyers must get each unit once, and one order for each key");
}

}  // namespace detail::conformance

// Returns a line for each check that failed. `make` gives a new, unattached object for each. It
// works in sales of its own, and erases them. It cannot see what survives a crash. Blocks.
[[nodiscard]] inline std::vector<std::string> check_reservations(
    absl::FunctionRef<std::shared_ptr<Reservations>()> make) {
  using namespace detail::conformance;
  using NamedCheck = std::pair<std::string_view, absl::Status (*)(ReservationsProbe&)>;
  std::vector<std::string> failures;
  for (const auto& [name, check] :
       {NamedCheck{"decides purchases", decides_purchases},
        NamedCheck{"keeps buyers apart", keeps_buyers_apart},
        NamedCheck{"holds until applied", holds_until_applied},
        NamedCheck{"applies once", applies_once}, NamedCheck{"rebuilds", rebuilds},
        NamedCheck{"retakes while paused", retakes_while_paused},
        NamedCheck{"never oversells", never_oversells}}) {
    ReservationsProbe probe(make(), {.stock = 10, .max_per_buyer = 3});
    if (const absl::Status status = check(probe); !status.ok()) {
      failures.push_back(detail::concat(name, ": ", std::string(status.message())));
    }
  }
  return failures;
}

}  // namespace seckill
