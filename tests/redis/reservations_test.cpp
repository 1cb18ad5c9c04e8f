// RedisReservations by itself: its contract, its likeness to LocalReservations, and its format.

#include <array>
#include <limits>
#include <map>
#include <random>
#include <tuple>

#include <absl/strings/escaping.h>

#include "redis/one_node.hpp"
#include "seckill/testing/reservations_conformance.hpp"
#include "support/catch.hpp"
#include "support/shop.hpp"

namespace seckill::test::one_node {
namespace {

using Probe = detail::conformance::ReservationsProbe;

TEST_CASE("RedisReservations passes the conformance kit") {
  const auto failures = check_reservations(reservations);
  CAPTURE(failures);
  CHECK(failures.empty());
}

// Takes the same random steps on both forms, and requires the same answers.
class Twins {
 public:
  Twins(const Terms& terms, unsigned seed)
      : local_(std::make_shared<LocalReservations>(), terms),
        redis_(reservations(), terms),
        random_(seed) {
    must(both([](Probe& probe) { return probe.open({.max_backlog = 12, .max_unpaid = 14}); }));
  }

  void step() {
    const int dice = pick(100);
    const auto time = std::chrono::seconds(++steps_);
    local_.clock().set(time);
    redis_.clock().set(time);
    if (dice < 30) {
      buy();
    } else if (dice < 50) {
      store_pending();
    } else if (dice < 70) {
      change_stored();
    } else if (dice < 78) {
      retake();
    } else if (dice < 94) {
      must(both([](Probe& probe) { return probe.catch_up(); }));
    } else if (dice < 96) {
      must(both([](Probe& probe) { return probe.reset(); }));
    } else if (dice < 98) {
      must(both([paused = pick(3) == 0](Probe& probe) { return probe->set_paused(paused); }));
    } else {
      store({.key = std::to_string(steps_), .quantity = 1}, OrderState::placed);
    }
    compare();
  }

  int heard(Outcome outcome) { return heard_[outcome]; }

 private:
  int pick(int count) { return static_cast<int>(random_() % static_cast<unsigned>(count)); }

  template <class Act>
  std::invoke_result_t<Act, Probe&> both(const Act& act) {
    auto expected = act(local_);
    const bool same = act(redis_) == expected;
    REQUIRE(same);
    return expected;
  }

  // Several at once, so that they share a script call and a stream entry.
  void buy() {
    std::vector<Order> wishes(static_cast<std::size_t>(1 + pick(4)));
    for (Order& wish : wishes) {
      wish = {.buyer = std::to_string(pick(20)),
              .key = std::to_string(pick(4)),
              .quantity = 1 + pick(4) / 3,
              .payload = pick(8) == 0 ? "gift" : ""};
    }
    // Waits out any lease, since calls that are told to wait may overtake each other.
    both([](Probe& probe) { return probe.buy("greedy", "", 99); });
    const auto replies = both([&](Probe& probe) {
      std::vector<std::pair<Outcome, OrderState>> heard(wishes.size());
      detail::InFlight calls;
      for (std::size_t i = 0; i < wishes.size(); ++i) {
        const Order& wish = wishes[i];
        calls.enter();
        probe->reserve({wish.buyer, wish.key, wish.quantity, wish.payload}, [&, i](Reply reply) {
          heard[i] = {reply.outcome, reply.state};
          calls.leave();
        });
      }
      calls.wait_for_none();
      return heard;
    });
    for (const auto& reply : replies) ++heard_[reply.first];
  }

  void store(Order order, OrderState state) {
    order.deadline.reset();
    if (state == OrderState::placed) order.deadline = local_.clock().wall() + 40s;
    const Order now = both([&](Probe& probe) { return probe.store(order, state); });
    if (!now.buyer.empty()) stored_[{now.buyer, now.key}] = now;
  }

  void store_pending() {
    for (const Order& order : local_.pending()) {
      const auto known = stored_.find({order.buyer, order.key});
      const bool news = known == stored_.end() || known->second.sequence == order.sequence;
      if (news && pick(3) != 0)
        store(order, pick(6) == 0 ? OrderState::failed : OrderState::placed);
    }
  }

  Order any_stored() {
    return std::next(stored_.begin(), pick(static_cast<int>(stored_.size())))->second;
  }

  void change_stored() {
    if (stored_.empty()) return;
    constexpr std::array next{OrderState::paid, OrderState::expired, OrderState::expired,
                              OrderState::cancelled};
    store(any_stored(), next.at(static_cast<std::size_t>(pick(4))));
  }

  void retake() {
    if (stored_.empty()) return;
    const Order order = any_stored();
    if (order.state != OrderState::expired || local_.now().backlog >= 12) return;
    ++heard_[both([&](Probe& probe) { return probe->retake(order); })];
  }

  void compare() {
    both([](Probe& probe) {
      const Snapshot now = probe.now();
      return std::tuple(now.cursor, now.digest, now.ready, now.available, now.queued, now.backlog,
                        now.settled == now.accepted);
    });
    both([](Probe& probe) { return probe.pending(); });
    both([buyer = std::to_string(pick(20)), name = std::to_string(pick(4))](Probe& probe) {
      const Reservation found = probe.find({buyer, name});
      return std::pair(found.order, found.pending);
    });
  }

  Probe local_;
  Probe redis_;
  std::mt19937 random_;
  int steps_ = 0;
  std::map<std::pair<std::string, std::string>, Order> stored_;
  std::map<Outcome, int> heard_;
};

TEST_CASE("local and Redis reservations answer random histories alike") {
  std::map<Outcome, int> heard{{Outcome::queued, 0},   {Outcome::duplicate, 0},
                               {Outcome::mismatch, 0}, {Outcome::sold_out, 0},
                               {Outcome::busy, 0},     {Outcome::quota_exceeded, 0},
                               {Outcome::not_open, 0}, {Outcome::unavailable, 0}};
  for (unsigned seed = 1; seed <= 6; ++seed) {
    Twins twins({.stock = 20,
                 .max_per_buyer = 2,
                 .deduct = seed % 2 == 0 ? Deduct::on_order : Deduct::on_payment,
                 .pay_within = 40s},
                seed);
    for (int step = 0; step < 300; ++step) {
      CAPTURE(seed, step);
      twins.step();
    }
    for (auto& [outcome, count] : heard) count += twins.heard(outcome);
  }
  for (const auto& entry : heard) {
    CAPTURE(entry.first);
    CHECK(entry.second > 0);
  }
}

TEST_CASE("the script itself refuses a quantity below 1") {
  Probe probe(reservations(), {.stock = 10});
  must(probe.open());
  for (const std::int64_t quantity :
       {std::int64_t{-5}, std::int64_t{0}, std::numeric_limits<std::int64_t>::min()}) {
    CHECK(probe.buy("ann", "", quantity) == Outcome::invalid);
  }
  CHECK(probe.now().available == 10);
  CHECK(probe.now().backlog == 0);
}

TEST_CASE("scripts count the largest stock exactly") {
  Probe probe(reservations(), {.stock = max_units, .max_per_buyer = max_units});
  must(probe.open());
  CHECK(probe.buy("ann", "", std::numeric_limits<std::int64_t>::max()) == Outcome::quota_exceeded);
  CHECK(probe.buy("ann", "", max_units - 1) == Outcome::queued);
  CHECK(probe.now().available == 1);
  CHECK(probe.now().queued == max_units - 1);
}

TEST_CASE("once close() returns, no callback's captures are left") {
  Probe probe(reservations(), {.stock = 10});
  must(probe.open());
  std::atomic<bool> released = false;
  std::shared_ptr<void> capture(nullptr, [&](void*) {
    std::this_thread::sleep_for(20ms);  // Only widens the gap, if there is one.
    released = true;
  });
  probe->reserve({"ann"}, [capture = std::move(capture)](Reply) {});
  probe->close("closed");
  CHECK(released);
}

// A release that fails this case needs a new format version, since replicas are upgraded in turn.
TEST_CASE("format version 1 is fixed") {
  ManualClock clock;
  clock.set(5s);
  const SaleRecord sale{.id = "gold {1}", .uid = 7, .terms = {.stock = 9, .max_per_buyer = 3}};
  const auto redis = reservations();
  must(redis->attach({.sale = sale, .clock = clock}));
  const std::uint64_t epoch = must(redis->reset(0, sale)).epoch;
  const Change placed{{.buyer = "bob",
                       .key = "b",
                       .quantity = 1,
                       .state = OrderState::placed,
                       .sequence = 1,
                       .deadline = WallTime(60s)}};
  must(redis->apply(epoch, 0, {&placed, 1}));
  REQUIRE(redis->reserve({"ann", "k", 2, "hi"}).outcome == Outcome::queued);

  const std::string prefix = "seckill:{gold%20%7B1%7D}:";
  const auto hex = [](const std::string& bytes) { return absl::BytesToHexString(bytes); };
  const auto field = [&](const char* hash, const char* name) {
    return command({"HGET", prefix + hash, name}).at(0);
  };
  using Words = std::vector<std::string>;
  CHECK(command({"KEYS", prefix + "*"}).size() == 4);
  CHECK(command({"HMGET", prefix + "state", "format", "uid", "epoch", "cursor", "digest",
                 "ready_at", "available", "queued", "backlog", "unpaid", "accepted", "settled",
                 "paused", "quiet_until"}) == Words{"1", "7", std::to_string(epoch), "1",
                                                    "2818814693366457", "0", "6", "2", "1", "2",
                                                    "1", "0", "0", "0"});
  const std::string zero = "0000000000000000";
  const std::string one = "000000000000f03f";
  const std::string accepted_at = "00f2052a01000000";
  const std::string ann_hash = "77b6500de2f7096c";
  // Quantity, state, sequence, the payload's hash, deadline and key.
  const std::string ann = "000000000000004001" + zero + "c16d383d48ea18720000000000000080016b";
  const std::string bob = one + "02" + one + "a66901cad8a5c966005847f80d0000000162";
  CHECK(hex(field("state", "1-0")) == one + accepted_at);
  CHECK(hex(field("buyers", "ann")) == one + ann);
  CHECK(hex(field("buyers", "bob")) == zero + bob);
  CHECK(command({"XRANGE", prefix + "stream", "-", "+"}) ==
        Words{"1-0", "ann", absl::HexStringToBytes(ann + ann_hash + accepted_at) + "hi"});
  CHECK(command({"XINFO", "GROUPS", prefix + "stream"}).at(1) == "writers");
  const std::string winners = command({"GET", prefix + "winners"}).at(0);
  REQUIRE(winners.size() == 40);
  CHECK(hex(winners.substr(8, 8)) == "82ce7a2d308f3cd8");
  CHECK(hex(winners.substr(24, 8)) == ann_hash);

  redis->close("closed");
  must(redis->erase());
  CHECK(command({"KEYS", prefix + "*"}).empty());
}

}  // namespace
}  // namespace seckill::test::one_node
