#pragma once

#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include <seckill/asio.hpp>
#include <seckill/openssl.hpp>

#include "responses.hpp"

namespace shop {

using PerBuyer = seckill::Keyed<std::string, seckill::TokenBucket>;

inline std::shared_ptr<PerBuyer> per_buyer(const seckill::TokenBucketOptions& rate) {
  return std::make_shared<PerBuyer>(rate, seckill::KeyedOptions{.max_keys = 1'000'000});
}

// What stands between a buyer and the sale:  waiting room → challenge → token.
class Gate {
 public:
  Gate(const seckill::WaitingRoomOptions& room, seckill::WallTime opens_at,
       seckill::Duration think_time)
      : sale_(room.sale),
        opens_at_(opens_at),
        think_time_(think_time),
        room_(seckill::WaitingRoom::create(room).value()),
        challenge_(seckill::Challenge::create(
                       {.keys = room.keys, .min_time = think_time, .attempts = attempts_})
                       .value()),
        tokens_(seckill::PurchaseToken::create({.keys = room.keys}).value()) {}

  // Only a visitor who is admitted gets a question.
  Task<Response> visit(std::string_view buyer, std::string_view ticket, bool sold_out) const {
    const auto ask = [&](auto done) {
      room_.visit_async({buyer, ticket, opens_at_, sold_out}, std::move(done));
    };
    const seckill::Turn turn =
        (co_await seckill::async_call<absl::StatusOr<seckill::Turn>>(ask, use_awaitable)).value();
    if (turn.standing != seckill::Standing::admitted) {
      ++traffic.kept_waiting;
      co_return json(200, {{"standing", to_string(turn.standing)},
                           {"ticket", turn.ticket},
                           {"place", turn.place},
                           {"retry_after_ms", milliseconds(turn.retry_after)}});
    }
    const auto question = challenge_.ask({sale_, buyer}, opens_at_).value();
    co_return json(200, {{"standing", "admitted"},
                         {"question", question.text},
                         {"challenge", question.ticket},
                         {"think_time", seconds(think_time_)}});
  }

  Response check_answer(std::string_view buyer, std::string_view challenge,
                        std::string_view answer) const {
    const seckill::Check check = challenge_.verify(challenge, answer, {sale_, buyer});
    if (check == seckill::Check::valid) {
      return json(200, {{"token", tokens_.issue({sale_, buyer}, opens_at_).value()}});
    }
    ++traffic.failed_challenges;
    if (check != seckill::Check::throttled) return result(403, to_string(check));
    return come_back(429, "throttled", attempts_->peek(buyer).retry_after());
  }

  seckill::Check check_token(std::string_view buyer, std::string_view token) const {
    return tokens_.verify(token, {sale_, buyer});
  }

 private:
  std::string sale_;
  seckill::WallTime opens_at_;
  seckill::Duration think_time_;
  std::shared_ptr<PerBuyer> attempts_ = per_buyer({.tokens = 5, .per = 1min, .burst = 5});
  seckill::WaitingRoom room_;
  seckill::Challenge challenge_;
  seckill::PurchaseToken tokens_;
};

}  // namespace shop
