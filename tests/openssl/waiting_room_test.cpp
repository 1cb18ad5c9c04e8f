#include <algorithm>
#include <atomic>
#include <memory>
#include <random>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "seckill/openssl.hpp"
#include "seckill/testing/manual_clock.hpp"
#include "support/catch.hpp"
#include "support/status.hpp"
#include "support/threads.hpp"

namespace seckill::test::waiting_room {
namespace {

using namespace std::chrono_literals;

WaitingRoomOptions room_for(std::int64_t admit, Duration per) {
  return {.sale = "gig", .keys = {std::string(32, 'k')}, .admit = admit, .per = per};
}

struct Guest {
  std::string id;
  Turn turn{};
  Duration asked_at{};
  Duration due{};
  std::optional<Duration> admitted_at{};
  Duration pace{};      // The least time between its visits, as in a hidden browser tab.
  bool greedy = false;  // Asks at every tick, before the others, and joins anew each time too.
};

// Two instances of one room, which take the visits by turns.
struct Venue {
  explicit Venue(WaitingRoomOptions options) {
    options.shared = std::make_shared<detail::LocalRoom>(clock);
    for (int made = 0; made < 2; ++made) rooms.push_back(must(WaitingRoom::create(options, clock)));
  }

  Turn visit(std::string_view buyer, std::string_view ticket = {}) {
    return must(rooms[visits++ % 2].visit({buyer, ticket, opens_at, sold_out}));
  }

  void ask(Guest& guest) {
    const std::int64_t previous = guest.turn.place;
    guest.turn = visit(guest.id, guest.turn.ticket);
    if (previous > 0 && guest.turn.place > previous) FAIL("a place rose");
    guest.asked_at = clock.now();
    guest.due = clock.now() + std::max(guest.turn.retry_after, guest.pace);
    if (guest.turn.standing == Standing::admitted && !guest.admitted_at) {
      guest.admitted_at = clock.now();
    }
  }

  void arrive(std::size_t count) {
    while (count-- > 0) ask(guests.emplace_back(Guest{std::to_string(guests.size())}));
  }

  void leave(std::size_t first, std::size_t count) {
    for (Guest& guest : std::span(guests).subspan(first, count)) guest.due = Duration::max();
  }

  void run_until(Duration end) {
    while (clock.now() < end) {
      clock.advance(100ms);
      for (Guest& guest : guests) {
        if (!guest.greedy) continue;
        ask(guest);
        visit(guest.id);
      }
      for (Guest& guest : guests) {
        if (!guest.admitted_at && guest.due <= clock.now()) ask(guest);
      }
    }
  }

  std::vector<std::optional<Duration>> admissions() const {
    std::vector<std::optional<Duration>> times;
    times.reserve(guests.size());
    for (const Guest& guest : guests) times.push_back(guest.admitted_at);
    return times;
  }

  ManualClock clock;
  std::vector<WaitingRoom> rooms;
  std::vector<Guest> guests;
  std::optional<WallTime> opens_at;
  bool sold_out = false;
  std::size_t visits = 0;
};

TEST_CASE("with room for 10 and 30 waiting, of whom the second ten leave, the last ten get in") {
  Venue venue(room_for(10, 1min));
  venue.arrive(30);
  CHECK(venue.guests[10].turn.place == 1);
  CHECK(venue.guests[29].turn.place == 20);
  CHECK(venue.guests[29].turn.retry_after == 5s);
  venue.leave(10, 10);
  venue.run_until(30s);
  CHECK(venue.guests[29].turn.place == 10);
  venue.run_until(1min);
  for (std::size_t at = 0; at < 10; ++at) {
    CHECK(venue.guests[at].admitted_at == 0s);
    CHECK(venue.guests[20 + at].admitted_at == 1min);
  }
}

TEST_CASE("any number of no-shows costs a waiting room one wait") {
  Venue venue(room_for(1, 1s));
  venue.arrive(3000);
  venue.leave(0, 2999);
  venue.run_until(25s);
  CHECK(venue.guests.back().admitted_at.has_value());
}

TEST_CASE("asking greedily and joining again pass nobody, and hold nobody up") {
  const std::size_t no_shows = GENERATE(0U, 60U);
  Venue venue(room_for(1, 1s));
  venue.arrive(120);
  venue.leave(1, no_shows);
  venue.guests[0].greedy = true;  // Already inside.
  for (Guest& guest : std::span(venue.guests).last(5)) guest.greedy = true;
  venue.run_until(no_shows == 0 ? 119s : 85s);
  auto times = venue.admissions();
  CHECK(std::erase(times, std::nullopt) == no_shows);
  CHECK(std::ranges::is_sorted(times));
}

TEST_CASE("a ticket that has won an admission wins no second") {
  Venue venue(room_for(1, 1min));
  venue.arrive(2);
  venue.run_until(1min);
  const std::string used = venue.guests[1].turn.ticket;
  venue.clock.set(11min - 1s);
  CHECK(venue.visit("1", used).standing == Standing::admitted);
  CHECK(venue.visit("new").standing == Standing::admitted);
  CHECK(venue.visit("next").place == 1);
  venue.clock.set(11min);
  const Turn again = venue.visit("1", used);
  CHECK(again.check == Check::expired);
  CHECK(again.place == 2);
}

TEST_CASE("places among early arrivals do not depend on when they came, or how often") {
  const auto draw = [](const std::string& sale, bool backwards) {
    WaitingRoomOptions options = room_for(1, 1s);
    options.sale = sale;
    Venue venue(options);
    venue.opens_at = WallTime(1h);
    for (int id = 0; id < 50; ++id) venue.guests.push_back({std::to_string(id)});
    for (std::size_t at = 0; at < 50; ++at) {
      Guest& guest = venue.guests[backwards ? 49 - at : at];
      venue.clock.advance(1min);
      if (backwards) venue.visit(guest.id);
      venue.ask(guest);
      CHECK(guest.turn.standing == Standing::early);
      CHECK(guest.turn.place == 0);
      CHECK((guest.due > 1h - 15s && guest.due <= 1h - 10s));
    }
    venue.clock.set(1h - 15s);
    venue.run_until(1h);
    venue.arrive(1);
    venue.run_until(1h + 50s);
    const auto times = venue.admissions();
    CHECK(std::ranges::min(times) == 1h);
    CHECK(times.back() == 1h + 50s);
    return times;
  };
  const auto times = draw("gig", false);
  CHECK(!std::ranges::is_sorted(times));
  CHECK(times == draw("gig", true));
  CHECK(times != draw("encore", false));
}

TEST_CASE("a waiting room's rate holds over two instances, and is used") {
  Venue venue(room_for(10, 1s));
  venue.arrive(600);
  venue.run_until(59s);
  const auto times = venue.admissions();
  REQUIRE(std::ranges::min(times).has_value());
  for (std::size_t at = 10; at < times.size(); ++at) REQUIRE(*times[at] - *times[at - 10] >= 1s);
}

TEST_CASE("a place is within a quarter of the truth, and counts down") {
  const auto [admit, ask_every, crowd, early] =
      GENERATE(std::tuple{1, 1500ms, 31U, false}, std::tuple{1, 5000ms, 60U, true},
               std::tuple{40, 5000ms, 1800U, false}, std::tuple{40, 5000ms, 1800U, true});
  WaitingRoomOptions options = room_for(admit, 1s);
  options.ask_every = ask_every;
  Venue venue(options);
  if (early) venue.opens_at = WallTime(30s);
  venue.arrive(crowd);
  // The last to arrive are the first to ask again.
  std::ranges::reverse(venue.guests);
  std::vector<const Guest*> line;
  line.reserve(crowd);
  for (const Guest& guest : venue.guests) line.push_back(&guest);
  std::ranges::sort(line, {}, [](const Guest* guest) { return guest->turn.ticket; });
  const bool outage = GENERATE(false, true);
  if (early) venue.run_until(30s);

  double too_high = 0;
  double too_low = 0;
  for (int tick = 0; tick < 800 && !line.empty(); ++tick) {
    if (outage && tick == 100) venue.clock.advance(20s);
    venue.run_until(venue.clock.now() + 100ms);
    // Within one tick, those ahead may be admitted before a guest's visit or after it.
    double most = 0;
    double fewest = 0;
    for (const Guest* guest : line) {
      ++most;
      if (guest->admitted_at) continue;
      ++fewest;
      if (guest->asked_at != venue.clock.now()) continue;
      too_high = std::max(too_high, static_cast<double>(guest->turn.place) / most - 1);
      too_low = std::max(too_low, 1 - static_cast<double>(guest->turn.place) / fewest);
    }
    std::erase_if(line, [](const Guest* guest) { return guest->admitted_at.has_value(); });
  }
  CAPTURE(admit, crowd, early, outage);
  CHECK(line.empty());
  CHECK(too_low <= 0.25);
  // Until everyone is back from an outage, a visitor who drew a lot may see their previous place.
  if (!early || !outage) CHECK(too_high <= 0.25);
}

TEST_CASE("hidden tabs that ask once a minute get in, and cost the room little of its rate") {
  const auto [admit, ask_every] = GENERATE(std::pair{10, 5s}, std::pair{10, 60s});
  WaitingRoomOptions options = room_for(admit, 1s);
  options.ask_every = ask_every;
  Venue venue(options);
  // They arrive over a minute, three times as fast as they can be let in.
  std::mt19937 random(1);
  const auto crowd = 180 * static_cast<std::size_t>(admit);
  for (std::size_t id = 0; id < crowd; ++id) {
    venue.run_until(Duration(60s) * static_cast<int>(id) / static_cast<int>(crowd));
    venue.ask(venue.guests.emplace_back(
        Guest{.id = std::to_string(id), .pace = random() % 10 == 0 ? 60s : 0s}));
  }
  venue.run_until(6min);

  auto times = venue.admissions();
  REQUIRE(std::ranges::min(times).has_value());
  Duration neighbour{};
  Duration latest{};
  for (const Guest& guest : venue.guests) {
    if (guest.pace == 0s) neighbour = *guest.admitted_at;
    latest = std::max(latest, *guest.admitted_at - neighbour);
  }
  CAPTURE(admit, ask_every.count());
  CHECK(latest / 1s <= 120);
  const auto used =
      std::ranges::count_if(times, [](auto time) { return time >= 1min && time < 160s; });
  CHECK(used >= std::ptrdiff_t{95} * admit);
  std::ranges::sort(times);
  const auto window = static_cast<std::size_t>(admit);
  for (std::size_t at = window; at < crowd; ++at) REQUIRE(*times[at] - *times[at - window] >= 1s);
}

TEST_CASE("a ticket of release 0.2 keeps its place") {
  Venue venue(room_for(1, 1min));
  venue.arrive(4);
  const Turn turn = venue.visit("old", "0281474976710657AAAAAAAAAAALqJI_kf64pghaSp5f-iF2");
  CHECK(turn.check == Check::valid);
  CHECK(turn.place == 2);
}

TEST_CASE("visitors hear at once that the stock is gone, and keep their places") {
  Venue venue(room_for(1, 1s));
  venue.arrive(3);
  venue.sold_out = true;
  CHECK(venue.visit("0").standing == Standing::sold_out);
  venue.run_until(15min);
  CHECK(venue.guests[2].turn.standing == Standing::sold_out);
  CHECK(venue.guests[2].turn.place == 2);
  venue.sold_out = false;
  CHECK(venue.visit("newcomer").place == 3);
  venue.run_until(15min + 6s);
  CHECK(venue.guests[1].admitted_at.has_value());
  CHECK(venue.guests[1].admitted_at < venue.guests[2].admitted_at);
}

TEST_CASE("places survive a restart, and a new key") {
  WaitingRoomOptions options = room_for(1, 1min);
  Venue before(options);
  before.arrive(3);
  options.keys.insert(options.keys.begin(), std::string(32, 'n'));
  Venue after(options);
  after.sold_out = true;
  CHECK(after.visit("2", before.guests[2].turn.ticket).check == Check::valid);
  CHECK(after.visit("newcomer").place == 2);
  CHECK(after.visit("1", before.guests[1].turn.ticket).place == 1);
}

TEST_CASE("a forged, foreign or malformed ticket counts as none") {
  WaitingRoomOptions options = room_for(1, 1min);
  Venue venue(options);
  venue.arrive(3);
  const std::string ticket = venue.guests[1].turn.ticket;
  const Turn thief = venue.visit("thief", ticket);
  CHECK(thief.check == Check::forged);
  CHECK(thief.place == 3);

  const auto tokens = must(PurchaseToken::create({.keys = options.keys}, venue.clock));
  const std::string rank = ticket.substr(0, 16);
  std::vector<std::string> bad{"x",
                               rank,
                               ticket + "A",
                               ticket.substr(1),
                               std::string(9999, '9'),
                               rank + must(tokens.issue({rank + "gig", "1"}, {}))};
  for (std::size_t at = 0; at < ticket.size(); ++at) {
    bad.emplace_back(ticket)[at] = ticket[at] == '1' ? '2' : '1';
  }
  for (const std::string& text : bad) REQUIRE(venue.visit("1", text).check == Check::forged);
  options.sale = "encore";
  CHECK(Venue(options).visit("1", ticket).check == Check::forged);
  CHECK(fails_with(venue.rooms[0].visit({}), "1 to 255 bytes"));
}

TEST_CASE("when a shared room gives no answer nobody gets in, and sold out is still said") {
  struct Down final : detail::RoomState {
    void call(std::string_view /*buyer*/, const detail::RoomCall& /*asked*/, Done done) override {
      std::move(done)(absl::UnavailableError("down"));
    }
  };
  WaitingRoomOptions options = room_for(1, 1s);
  options.shared = std::make_shared<Down>();
  const auto room = must(WaitingRoom::create(options));
  CHECK(fails_with(room.visit({.buyer = "1"}), "down"));
  CHECK(must(room.visit({.buyer = "1", .sold_out = true})).standing == Standing::sold_out);
}

TEST_CASE("threads that race into a waiting room get in no faster") {
  ManualClock clock;
  const auto room = must(WaitingRoom::create(room_for(50, 1s), clock));
  std::atomic<int> inside = 0;
  race(4, [&](int thread) {
    for (int id = thread; id < 2000; id += 4) {
      room.visit_async({.buyer = std::to_string(id)}, [&](absl::StatusOr<Turn> turn) {
        if (must(std::move(turn)).standing == Standing::admitted) ++inside;
      });
    }
  });
  CHECK(inside == 50);
}

TEST_CASE("a waiting room names its bad option") {
  const auto refuses = [](const char* name, auto field, auto value) {
    WaitingRoomOptions options = room_for(1, 1s);
    options.*field = value;
    return fails_with(WaitingRoom::create(options), detail::concat("option '", name, "'"));
  };
  using Options = WaitingRoomOptions;
  CHECK(refuses("sale", &Options::sale, ""));
  CHECK(refuses("keys", &Options::keys, std::vector<std::string>{"short"}));
  CHECK(refuses("admit", &Options::admit, 0));
  CHECK(refuses("admit", &Options::admit, 20'000));
  CHECK(refuses("per", &Options::per, 0s));
  CHECK(refuses("per", &Options::per, 1h));
  CHECK(refuses("ask_every", &Options::ask_every, 0s));
  CHECK(refuses("ask_every", &Options::ask_every, 5min));
  CHECK(refuses("ttl", &Options::ttl, 0s));
}

}  // namespace
}  // namespace seckill::test::waiting_room
