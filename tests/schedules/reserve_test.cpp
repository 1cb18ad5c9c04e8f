#include "schedules/verify.hpp"

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "seckill/reserve/local_reservations.hpp"
#include "seckill/testing/manual_clock.hpp"
#include "support/status.hpp"

namespace seckill::test {
namespace {

struct Stall {
  explicit Stall(std::int64_t stock, std::vector<ItemRecord> its_items = {}, std::int64_t cap = 1)
      : sale{.id = "sale", .terms = {.stock = stock}, .stock = stock, .settings = {cap}},
        items(std::move(its_items)) {
    must(local.attach({.sale = sale, .max_backlog = 3, .clock = clock}));
    load();
  }

  void load() {
    must(local.reset(local.last_snapshot().place.generation, sale));
    News news;
    for (const ItemRecord& item : items) news.items.push_back(&item);
    apply(std::move(news));
  }

  void apply(News news) {
    news.from = news.to = local.last_snapshot().place;
    news.to.ready_at = 0;
    ++news.to.cursor;
    must(local.apply(news));
  }

  // The steps of Sale::buy.
  Outcome buy(const Purchase& purchase) {
    const auto refused = local.screen(purchase);
    return (refused ? *refused : local.reserve(purchase)).outcome;
  }

  ManualClock clock;
  SaleRecord sale;
  std::vector<ItemRecord> items;
  LocalReservations local;
};

// Two purchases race. One is queued, and the other must hear `other`.
void verify_one_wins(const auto& make, const Purchase& first, const Purchase& second,
                     Outcome other) {
  const auto scenario = [&] {
    Stall stall = make();
    const std::int64_t before = stall.local.available("");
    std::array<Outcome, 2> heard{};
    interleave([&] { heard[0] = stall.buy(first); }, [&] { heard[1] = stall.buy(second); });

    expect(std::ranges::is_permutation(heard, std::array{Outcome::queued, other}));
    const Snapshot books = stall.local.last_snapshot();
    expect(books.available == before - books.queued);
    expect(books.backlog == (other == Outcome::queued ? 2 : 1));
  };
  verify(scenario, shallow);
}

Stall last_unit() { return Stall(1); }

Stall one_of_each() {
  return Stall(0,
               {{.id = "hall", .number = 1, .is_pool = true, .stock = 1},
                {.id = "adult", .number = 2, .pool = "hall", .stock = 1},
                {.id = "child", .number = 3, .pool = "hall", .stock = 1},
                {.id = "x", .number = 4, .stock = 1},
                {.id = "y", .number = 5, .stock = 1}},
               9);
}

constexpr std::array<Line, 1> only_x{{{"x"}}};
constexpr std::array<Line, 2> x_and_y{{{"x"}, {"y"}}};

TEST_CASE("the buyer whose two clicks race for the last unit never hears sold_out") {
  verify_one_wins(last_unit, {"ann"}, {"ann"}, Outcome::duplicate);
  const Purchase cart{"ann", "", 2, "", x_and_y};
  verify_one_wins(one_of_each, cart, cart, Outcome::duplicate);
}

TEST_CASE("of two buyers who race for the last unit, one gets it") {
  verify_one_wins(last_unit, {"ann"}, {"bob"}, Outcome::sold_out);
}

TEST_CASE("two orders of one buyer cannot both slip under the cap") {
  verify_one_wins([] { return Stall(2); }, {"ann", "a"}, {"ann", "b"}, Outcome::quota_exceeded);
}

TEST_CASE("of two opposite carts, one gets everything") {
  const std::array<Line, 2> y_and_x{{{"y"}, {"x"}}};
  verify_one_wins(one_of_each, {"ann", "", 2, "", x_and_y}, {"bob", "", 2, "", y_and_x},
                  Outcome::sold_out);
}

TEST_CASE("a cart that is refused never hides a unit from another buyer") {
  const std::array<Line, 2> too_much{{{"x"}, {"y", 2}}};
  verify_one_wins(one_of_each, {"ann", "", 3, "", too_much}, {"bob", "", 1, "", only_x},
                  Outcome::sold_out);
}

TEST_CASE("two items cannot both take the last unit of their pool") {
  const std::array<Line, 1> adult{{{"adult"}}};
  const std::array<Line, 1> child{{{"child"}}};
  verify_one_wins(one_of_each, {"ann", "", 1, "", adult}, {"bob", "", 1, "", child},
                  Outcome::sold_out);
  verify_one_wins(one_of_each, {"ann", "", 1, "", adult}, {"bob", "", 1, "", only_x},
                  Outcome::queued);
}

TEST_CASE("an order that passes an old cap carries the cursor from before the amendment") {
  const auto scenario = [] {
    Stall stall(5, {}, 2);
    Outcome heard{};
    interleave([&] { heard = stall.buy({"ann", "", 2}); },
               [&] { stall.apply({.settings = Settings{.max_per_buyer = 1}}); });
    const std::vector<Order> queued = must(stall.local.pending(1));
    expect(heard == Outcome::queued ? queued.at(0).sequence == 1
                                    : heard == Outcome::quota_exceeded && queued.empty());
  };
  verify(scenario, shallow);
}

TEST_CASE("a unit that passes from one stored order to another is never on sale") {
  const auto scenario = [] {
    Stall stall(1);
    Order first{.buyer = "ann", .quantity = 1, .state = OrderState::placed};
    const Order next{.buyer = "bob", .quantity = 1, .state = OrderState::placed};
    stall.apply({.orders = {&first}});
    first.state = OrderState::cancelled;
    Outcome heard{};
    interleave([&] { heard = stall.buy({"cyd"}); },
               [&] { stall.apply({.orders = {&first, &next}}); });
    expect(heard == Outcome::sold_out);
  };
  verify(scenario, shallow);
}

TEST_CASE("a rebuild makes no item look sold out or unknown") {
  const auto scenario = [] {
    Stall stall(0, {{.id = "x", .number = 1, .stock = 1}});
    std::optional<Reply> refused;
    interleave([&] { refused = stall.local.screen({.buyer = "ann", .lines = only_x}); },
               [&] { stall.load(); });
    expect(!refused || refused->outcome == Outcome::unavailable);
  };
  verify(scenario, shallow);
}

TEST_CASE("a filter that grows loses no winner") {
  const auto scenario = [] {
    const auto hash = [](std::uint64_t buyer) { return buyer * 0x9E3779B97F4A7C15U; };
    detail::WinnerFilter filter;
    filter.add(hash(1));
    detail::Atomic<bool> published;
    bool found = false;
    interleave(
        [&] {
          filter.add(hash(2));
          published.store(true, std::memory_order_release);
        },
        [&] {
          for (const std::uint64_t buyer : {3U, 4U}) filter.add(hash(buyer));
        },
        [&] {
          const bool second = published.load(std::memory_order_acquire);
          found = filter.may_contain(hash(1)) && (!second || filter.may_contain(hash(2)));
        });
    expect(found && filter.may_contain(hash(2)) && filter.may_contain(hash(4)));
  };
  verify(scenario, shallow);
}

}  // namespace
}  // namespace seckill::test
