#include <array>
#include <atomic>
#include <cstdint>
#include <string>

#include "reserve/local_shop.hpp"
#include "support/catch.hpp"
#include "support/threads.hpp"

namespace seckill::test {
namespace {

TEST_CASE("a filter made for 100 winners keeps 100,000, and still turns losers away") {
  const auto hash = [](int buyer) { return detail::keyed_hash(std::to_string(buyer), 1); };
  detail::WinnerFilter filter(100);
  for (int winner = 0; winner < 100'000; ++winner) filter.add(hash(winner));
  std::array<int, 2> passed{};
  for (int buyer = 0; buyer < 200'000; ++buyer) {
    passed[buyer < 100'000 ? 0 : 1] += filter.may_contain(hash(buyer)) ? 1 : 0;
  }
  CHECK(passed[0] == 100'000);
  CHECK(passed[1] < 100'000 / 500);
}

TEST_CASE("a catalogue's entries stay where they are while it grows to the limit") {
  detail::Catalogue<int> catalogue;
  const auto* first = &catalogue.add({.id = "1", .number = 1});
  std::atomic<std::uint64_t> added = 1;
  bool all_found = true;
  race(2, [&](int thread) {
    while (added < max_items) {
      const std::uint64_t last = added;
      if (thread == 0) {
        catalogue.add({.id = std::to_string(last + 1), .number = last + 1});
        ++added;
      } else {
        const auto* entry = catalogue.find(std::to_string(last));
        all_found = all_found && entry && entry->number == last;
      }
    }
  });
  CHECK(all_found);
  CHECK(&catalogue.add({.id = "1", .number = 1}) == first);
  CHECK(catalogue.find("0") == nullptr);

  catalogue.add({.id = "1", .number = 1, .max_per_buyer = 2});
  CHECK(catalogue.find("1")->max_per_buyer == 2);
  CHECK(first->id == "1");
}

TEST_CASE("each of a buyer's 1,000 orders is known, and there is no room for another") {
  LocalShop shop(5000);
  shop.open();
  for (const Outcome outcome : {Outcome::queued, Outcome::duplicate}) {
    for (std::size_t key = 0; key < max_orders_per_buyer; ++key) {
      REQUIRE(shop.buy({"ann", std::to_string(key)}).outcome == outcome);
    }
    shop.store(500);
  }
  CHECK(shop.buy({"ann", "one more"}).outcome == Outcome::quota_exceeded);
  CHECK(shop.buy({"bob", "1"}).outcome == Outcome::queued);
}

TEST_CASE("an item that the store lost is unknown, and comes back with its new facts") {
  LocalShop shop(5, {{.id = "vip", .number = 1, .stock = 5}});
  shop.open();
  const std::array<Line, 1> cart{{{"vip"}}};
  REQUIRE(shop.buy({.buyer = "ann", .lines = cart}).outcome == Outcome::queued);
  shop.items = {{.id = "other", .number = 1, .stock = 1}};
  shop.load();
  CHECK(shop.buy({.buyer = "bob", .lines = cart}).reason == detail::unknown_item);

  const ItemRecord again{.id = "vip", .number = 2, .max_per_buyer = 1, .stock = 3};
  const Place place = shop.local->last_snapshot().place;
  must(shop.local->apply({.from = place, .to = place, .items = {&again}}));
  CHECK(shop.local->available("vip") == 2);
  CHECK(shop.buy({.buyer = "ann", .key = "2", .lines = cart}).item == "vip");
}

TEST_CASE("carts sell exactly while orders are stored and the reservations are rebuilt") {
  LocalShop shop(1200,
                 {{.id = "hall", .number = 1, .is_pool = true, .stock = 700},
                  {.id = "a", .number = 2, .pool = "hall", .stock = 600},
                  {.id = "b", .number = 3, .pool = "hall", .max_per_buyer = 1, .stock = 600}});
  shop.open();
  const std::array<Line, 2> cart{{{"a"}, {"b"}}};
  std::atomic<int> won = 0;
  std::atomic<int> buying = 3;
  race(4, [&](int thread) {
    if (thread == 0) {
      for (int i = 0; i < 20; ++i) shop.load();
      while (buying > 0) shop.store(7);
      return;
    }
    for (int buyer = 0; buyer < 1000;) {
      const Outcome outcome =
          shop.buy({std::to_string(buyer), std::to_string(thread), 2, "", cart}).outcome;
      won += outcome == Outcome::queued ? 1 : 0;
      buyer += outcome == Outcome::unavailable ? 0 : 1;
    }
    --buying;
  });
  CHECK(won == 350);
  CHECK(shop.local->available("hall") == 0);
  CHECK(must(shop.local->balances()).items[1].available == 250);
  CHECK(shop.errors().empty());
}

}  // namespace
}  // namespace seckill::test
