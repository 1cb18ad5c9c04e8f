#include "schedules/verify.hpp"

#include <algorithm>
#include <array>
#include <cstdint>

#include "seckill/reserve/local_reservations.hpp"
#include "seckill/testing/manual_clock.hpp"
#include "support/status.hpp"

namespace seckill::test {
namespace {

// Two purchases race for `stock` units. One is queued, and the other must hear `refusal`.
void verify_one_wins(std::int64_t stock, const Purchase& first, const Purchase& second,
                     Outcome refusal) {
  const auto scenario = [&] {
    ManualClock clock;
    LocalReservations reservations;
    const SaleRecord sale{.id = "sale", .terms = {.stock = stock}, .stock = stock};
    must(reservations.attach({.sale = sale, .max_backlog = 2, .clock = clock}));
    must(reservations.reset(0, sale));

    // The steps of Sale::buy.
    const auto buy = [&](const Purchase& purchase) {
      const auto refused = reservations.screen(purchase);
      return (refused ? *refused : reservations.reserve(purchase)).outcome;
    };
    std::array<Outcome, 2> heard{};
    interleave([&] { heard[0] = buy(first); }, [&] { heard[1] = buy(second); });

    expect(std::ranges::is_permutation(heard, std::array{Outcome::queued, refusal}));
    const Snapshot books = reservations.last_snapshot();
    expect(books.available == stock - 1 && books.backlog == 1);
  };
  verify(scenario, shallow);
}

TEST_CASE("the buyer whose two clicks race for the last unit never hears sold_out") {
  verify_one_wins(1, {.buyer = "ann"}, {.buyer = "ann"}, Outcome::duplicate);
}

TEST_CASE("of two buyers who race for the last unit, one gets it") {
  verify_one_wins(1, {.buyer = "ann"}, {.buyer = "bob"}, Outcome::sold_out);
}

TEST_CASE("two orders of one buyer cannot both slip under the cap") {
  verify_one_wins(2, {.buyer = "ann", .key = "a"}, {.buyer = "ann", .key = "b"},
                  Outcome::quota_exceeded);
}

}  // namespace
}  // namespace seckill::test
