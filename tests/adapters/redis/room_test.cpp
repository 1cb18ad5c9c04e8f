#include <array>
#include <atomic>
#include <csignal>
#include <random>
#include <stdexcept>
#include <string>
#include <tuple>
#include <vector>

#include "seckill/adapters/redis/redis_limiters.hpp"
#include "seckill/adapters/redis/redis_room.hpp"
#include "seckill/guard/detail/local_room.hpp"
#include "seckill/openssl/waiting_room.hpp"
#include "seckill/testing/manual_clock.hpp"
#include "support/catch.hpp"
#include "support/redis_servers.hpp"
#include "support/status.hpp"

namespace seckill::test::shared_room {
namespace {

using namespace std::chrono_literals;
using Answer = absl::StatusOr<detail::RoomAnswer>;

std::shared_ptr<RedisRoom> room_in(const RedisServer& server, std::optional<Clock> clock = {}) {
  return must(
      RedisRoom::create(must(RedisClient::connect(server.url(), {.timeout = 3s})), "a{b", clock));
}

Answer ask(detail::RoomState& room, std::string_view buyer, const detail::RoomCall& call) {
  return detail::wait_for<Answer>([&](auto done) { room.call(buyer, call, done); });
}

TEST_CASE("two instances of a room in Redis answer as one room in memory does") {
  const RedisServer server;
  ManualClock clock;
  clock.set(std::chrono::years(57));  // As large as the server's time.
  const Duration opens_at = clock.now() + 10s;
  detail::LocalRoom local(clock);
  const std::array shared{room_in(server, clock), room_in(server, clock)};
  const detail::RoomRules rules{
      .admit = 2, .per = 2s, .ask_every = 1s, .ttl = 10s, .least_front = 0};
  std::mt19937_64 random(GENERATE(1U, 2U));
  std::array<std::optional<std::int64_t>, 40> tickets{};
  std::array<Duration, tickets.size()> last_visits{};
  int admitted = 0;
  int turned_away = 0;
  for (std::size_t step = 0; step < 3000; ++step) {
    clock.advance(random() % 300 == 0 ? 3s : 1ms * static_cast<int>(random() % 80));
    const std::size_t buyer = random() % tickets.size();
    const bool joins = !tickets.at(buyer) || random() % 8 == 0;
    const bool early = clock.now() < opens_at;
    const auto lot = static_cast<std::int64_t>(buyer % 13) << 40U;  // With ties.
    const std::int64_t drawn = early ? lot : detail::first_late_rank;
    const detail::RoomCall call{rules,
                                joins ? drawn : *tickets.at(buyer),
                                joins,
                                step / 100 % 7 == 6,
                                early ? opens_at - clock.now() : 0s,
                                joins ? 0s : clock.now() - last_visits.at(buyer)};
    last_visits.at(buyer) = clock.now();
    const auto expected = must(ask(local, std::to_string(buyer), call));
    CAPTURE(step);
    REQUIRE(must(ask(*shared.at(step % 2), std::to_string(buyer), call)) == expected);
    if (expected.admitted) {
      ++admitted;
      tickets.at(buyer).reset();
    } else if (!tickets.at(buyer) || random() % 2 == 0) {
      tickets.at(buyer) = expected.rank;
    }
    if (expected.ahead == rules.front_size()) ++turned_away;
  }
  CHECK(admitted > 100);
  CHECK(turned_away > 100);
}

TEST_CASE("visitors who go back and forth between two instances meet one WaitingRoom") {
  const RedisServer server;
  ManualClock clock;
  const WallTime opens_at = Clock(clock).wall() + 3s;
  const auto instance = [&](std::shared_ptr<RedisRoom> shared) {
    return must(WaitingRoom::create({.sale = "gig",
                                     .keys = {std::string(32, 'k')},
                                     .admit = 2,
                                     .ask_every = 1s,
                                     .shared = std::move(shared)},
                                    clock));
  };
  const WaitingRoom lone = instance(nullptr);
  const std::array rooms{instance(room_in(server, clock)), instance(room_in(server, clock))};

  // A visitor arrives each step, so the first six draw lots.
  std::array<Turn, 12> turns{};
  std::vector<std::size_t> admitted;
  std::vector<Duration> times;
  for (std::size_t step = 0; step < 40; ++step, clock.advance(500ms)) {
    for (std::size_t buyer = 0; buyer < turns.size() && buyer <= step; ++buyer) {
      Turn& turn = turns.at(buyer);
      if (turn.standing == Standing::admitted) continue;
      const std::string name = std::to_string(buyer);
      const Turn expected = must(lone.visit({name, turn.ticket, opens_at}));
      turn = must(rooms.at((step + buyer) % 2).visit({name, turn.ticket, opens_at}));
      CAPTURE(step, buyer);
      REQUIRE(turn.check == Check::valid);
      REQUIRE((std::tie(turn.standing, turn.place, turn.retry_after) ==
               std::tie(expected.standing, expected.place, expected.retry_after)));
      if (turn.standing != Standing::admitted) continue;
      admitted.push_back(buyer);
      times.push_back(clock.now());
    }
  }
  REQUIRE(admitted.size() == turns.size());
  CHECK(std::vector(admitted.begin() + 6, admitted.end()) ==
        std::vector<std::size_t>{6, 7, 8, 9, 10, 11});
  for (std::size_t i = 2; i < times.size(); ++i) CHECK(times[i] - times[i - 2] >= 1s);
  for (const WaitingRoom& room : rooms)
    CHECK(must(room.visit({"3"})).standing == Standing::admitted);
}

TEST_CASE("a room recovers when Redis evicts any one of its keys") {
  const RedisServer server;
  ManualClock clock;
  const auto shared = room_in(server, clock);
  for (const std::string part : {"counts", "front", "heard", "ready", "admitted", "booked"}) {
    CAPTURE(part);
    clock.advance(1h);
    const auto room = must(WaitingRoom::create({.sale = "gig",
                                                .keys = {std::string(32, 'k')},
                                                .admit = 1,
                                                .ask_every = 1s,
                                                .shared = shared},
                                               clock));
    // Visitor 4 is slow, and so has a booking. Visitor 6 leaves, and visitor 8 comes late.
    std::array<Turn, 9> turns{};
    std::vector<std::size_t> admitted;
    for (std::size_t step = 0; step < 60; ++step, clock.advance(500ms)) {
      if (step == 7) {
        const std::string key = "seckill:room1:{a%7Bb}:" + part;
        REQUIRE(contains(server.cli({"DEL", key}), "1"));
      }
      for (std::size_t buyer = turns.size(); buyer-- > 0;) {
        const std::size_t id = step == 0 ? turns.size() - 1 - buyer : buyer;
        Turn& turn = turns.at(id);
        const bool away =
            (id == 4 && step % 6 != 0) || (id == 6 && step > 6) || (id == 8 && step < 7);
        if (away || turn.standing == Standing::admitted) continue;
        turn = must(room.visit({std::to_string(id), turn.ticket}));
        if (turn.standing == Standing::admitted && id != 4) admitted.push_back(id);
      }
    }
    CHECK(admitted == std::vector<std::size_t>{0, 1, 2, 3, 5, 7, 8});
    CHECK(turns[4].standing == Standing::admitted);
  }
}

TEST_CASE(
    "a callback that throws on Redis's thread harms no other visit, or request of a limiter") {
  const RedisServer server;
  const auto room = must(WaitingRoom::create(
      {.sale = "gig", .keys = {std::string(32, 'k')}, .admit = 2, .shared = room_in(server)}));
  room.visit_async({"ann"}, [](auto) { throw std::runtime_error("gone"); });
  CHECK(must(room.visit({"bob"})).standing == Standing::admitted);

  const auto limit = must(RedisSlidingWindow::create(
      must(RedisClient::connect(server.url(), {.timeout = 3s})), "gig", {.limit = 2, .per = 1h}));
  limit->try_acquire_async(1, [](Decision) { throw std::runtime_error("gone"); });
  CHECK(limit->try_acquire());
}

TEST_CASE("a room refuses at once the visits that Redis cannot serve soon") {
  RedisServer server;
  const auto room = room_in(server);
  const detail::RoomCall join{{1, 5min, 5s, 10min}, detail::first_late_rank, true};
  std::atomic<int> refused = 0;
  detail::InFlight visits;
  server.signal(SIGSTOP);
  for (int id = 0; id < 20'000 && refused < 100; ++id) {
    visits.enter();
    room->call(std::to_string(id), join, [&](const Answer& answer) {
      if (absl::IsResourceExhausted(answer.status())) ++refused;
      visits.leave();
    });
  }
  CHECK(refused == 100);
  server.signal(SIGCONT);
  visits.wait_for_none();
  CHECK(ask(*room, "ann", join).ok());
}

TEST_CASE("a room in Redis keeps the server's time, expires, and lets nobody in when it is down") {
  RedisServer server;
  const auto room = room_in(server);
  const detail::RoomCall join{{1, 5min, 5s, 10min}, detail::first_late_rank, true};
  CHECK(must(ask(*room, "ann", join)).admitted);
  CHECK(must(ask(*room, "bob", join)).retry_after == 5s);
  CHECK(contains(server.cli({"INFO", "keyspace"}), "keys=5,expires=5"));
  server.kill();
  CHECK(!ask(*room, "ann", join).ok());
  CHECK(fails_with(RedisRoom::create(nullptr, "gig"), "'client'"));
}

}  // namespace
}  // namespace seckill::test::shared_room
