#pragma once

// What the buyers of a whole sale do.

#include <chrono>
#include <cstddef>
#include <span>
#include <string>

#include "sites.hpp"
#include "timing.hpp"

namespace seckill::bench {

using Ids = std::span<const std::string>;
using Answer = Crowd::Answer;

inline constexpr std::size_t purchases_in_flight = 200;
inline constexpr std::size_t commands_in_flight = 20'000;  // Payments, or joins.

// Every buyer is new, so `duplicate` answers the retry of a purchase that was in doubt.
inline Answer judge(const Reply& reply) {
  const Outcome heard = reply.outcome;
  if (heard == Outcome::queued || heard == Outcome::duplicate) return Answer::good;
  const bool passing =
      heard == Outcome::busy || heard == Outcome::unavailable || heard == Outcome::in_doubt;
  return passing ? Answer::retry : Answer::bad;
}

inline void win(Sale& sale, const std::string& buyer, std::span<const Line> lines = {}) {
  const auto won = [&] {
    const Answer answer = judge(sale.buy({.buyer = buyer, .lines = lines}));
    require(answer != Answer::bad, "the buyer won");
    return answer == Answer::good;
  };
  if (!won()) poll(retry_pause, won);
}

// Returns once every order is stored. Tells `accepted` each buyer's index as they win. `lines`
// has every buyer's cart in a row, if there are any.
template <class Accepted>
void flood(const Site& site, Sale& sale, Ids buyers, Accepted accepted,
           std::span<const Line> lines = {}) {
  const std::size_t each = lines.size() / buyers.size();
  const auto cart = [&](std::size_t index) { return lines.subspan(index * each, each); };
  if (site.has_redis()) {
    const auto buy = [&](Crowd& crowd, std::size_t index) {
      sale.buy_async({.buyer = buyers[index], .lines = cart(index)}, [&, index](Reply reply) {
        const Answer answer = judge(reply);
        if (answer == Answer::good) accepted(index);
        crowd.answer(index, answer);
      });
    };
    require(Crowd::run(buyers.size(), purchases_in_flight, buy), "every buyer won");
  } else {
    for (std::size_t index = 0; index < buyers.size(); ++index) {
      win(sale, buyers[index], cart(index));
      accepted(index);
    }
  }
  must(sale.drain(patience));
}

inline void flood(const Site& site, Sale& sale, Ids buyers) {
  flood(site, sale, buyers, [](std::size_t /*index*/) {});
}

// Returns the milliseconds that one blocking payment took.
inline double pay(Sale& sale, const std::string& buyer) {
  const Stopwatch watch;
  require(must(sale.confirm_payment({buyer}, buyer)) == Payment::paid, "the payment counted");
  return watch.ms();
}

inline void await_placed(Sale& sale, const std::string& buyer, std::chrono::microseconds pause) {
  poll(pause, [&] {
    const auto state = sale.order_state({buyer});
    return state.ok() && (*state == OrderState::placed || *state == OrderState::paid);
  });
}

}  // namespace seckill::bench
