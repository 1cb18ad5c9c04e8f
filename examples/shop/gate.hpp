#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include <seckill/asio.hpp>
#include <seckill/openssl.hpp>

#include "listing.hpp"
#include "responses.hpp"
#include "traffic.hpp"

namespace shop {

using PerBuyer = seckill::Keyed<std::string, seckill::TokenBucket>;

inline std::shared_ptr<PerBuyer> per_buyer(const seckill::TokenBucketOptions& rate) {
  return std::make_shared<PerBuyer>(rate, seckill::KeyedOptions{.max_keys = 1'000'000});
}

// The steps before a purchase. A buyer passes the waiting room, answers a question, and gets a
// token to buy with.
//
// Threads: call it on the event loop. It never blocks.
class Gate {
 public:
  Gate(const seckill::WaitingRoomOptions& room, const Listing& listing,
       seckill::Duration think_time)
      : sale_(room.sale),
        listing_(listing),
        think_time_(think_time),
        room_(seckill::WaitingRoom::create(room).value()),
        challenge_(seckill::Challenge::create({.keys = room.keys,
                                               .min_time = think_time,
                                               .ttl = question_ttl,
                                               .attempts = attempts_})
                       .value()),
        tokens_(seckill::PurchaseToken::create({.keys = room.keys}).value()) {}

  // Returns where the visitor stands. Only a visitor who is admitted gets a question.
  Task<Response> visit(std::string_view buyer, std::string_view ticket, bool sold_out) const {
    const seckill::WallTime opens_at = listing_.latest()->settings.opens_at;
    const auto ask = [&](auto done) {
      room_.visit_async({buyer, ticket, opens_at, sold_out}, std::move(done));
    };
    const seckill::Turn turn =
        (co_await seckill::async_call<absl::StatusOr<seckill::Turn>>(ask, use_awaitable)).value();
    if (turn.standing != seckill::Standing::admitted) {
      ++traffic.kept_waiting;
      visitors.count(buyer, sold_out ? Visitors::found_sold_out : Visitors::waited);
      co_return json(200, {{"standing", to_string(turn.standing)},
                           {"ticket", turn.ticket},
                           {"place", turn.place},
                           {"retry_after_ms", milliseconds(turn.retry_after)}});
    }
    const auto question = challenge_.ask({sale_, buyer}, opens_at).value();
    visitors.count(buyer, Visitors::let_in);
    // The page comes back for a new question shortly before this one expires.
    co_return json(200, {{"standing", "admitted"},
                         {"question", question.text},
                         {"challenge", question.ticket},
                         {"think_time", seconds(think_time_)},
                         {"retry_after_ms", milliseconds(question_ttl - 10s)}});
  }

  // Returns a token for the right answer. Each answer uses up one of the buyer's tries.
  Response check_answer(std::string_view buyer, std::string_view challenge,
                        std::string_view answer) const {
    // The opening may have been postponed since the question was asked. That must not cost a try.
    const seckill::WallTime opens_at = listing_.latest()->settings.opens_at;
    if (const seckill::WallTime now = seckill::Clock().wall(); now < opens_at) {
      return come_back(409, "not_open", opens_at - now);
    }
    const seckill::Check check = challenge_.verify(challenge, answer, {sale_, buyer});
    if (check == seckill::Check::valid) {
      return json(200, {{"token", tokens_.issue({sale_, buyer}, opens_at).value()}});
    }
    ++traffic.failed_challenges;
    if (check != seckill::Check::throttled) return result(403, to_string(check));
    return come_back(429, "throttled", attempts_->peek(buyer).retry_after());
  }

  seckill::Check check_token(std::string_view buyer, std::string_view token) const {
    return tokens_.verify(token, {sale_, buyer});
  }

 private:
  static constexpr seckill::Duration question_ttl = 2min;

  std::string sale_;
  const Listing& listing_;
  seckill::Duration think_time_;
  std::shared_ptr<PerBuyer> attempts_ = per_buyer({.tokens = 5, .per = 1min, .burst = 5});
  seckill::WaitingRoom room_;
  seckill::Challenge challenge_;
  seckill::PurchaseToken tokens_;
};

}  // namespace shop
