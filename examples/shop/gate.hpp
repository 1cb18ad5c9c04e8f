#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>

#include <boost/asio/append.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/use_awaitable.hpp>

#include <seckill/openssl.hpp>

#include "responses.hpp"

namespace shop {

// Requests that ended before the sale, which counts the rest. Only the event loop touches these.
struct Traffic {
  std::uint64_t pages = 0;
  std::uint64_t stock_reads = 0;
  std::uint64_t kept_waiting = 0;
  std::uint64_t failed_challenges = 0;
  std::uint64_t bad_tokens = 0;
};
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Traffic, pages, stock_reads, kept_waiting, failed_challenges,
                                   bad_tokens)

// What stands between a buyer and the sale:  waiting room → challenge → token.
struct Gate {
  using Attempts = seckill::Keyed<std::string, seckill::TokenBucket>;

  // Only a visitor who is admitted gets a question.
  Task<Response> visit(seckill::Holder holder, std::string_view text, bool sold_out) const {
    Json body = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (!body.is_object() || !body["ticket"].is_string()) {
      co_return invalid("the body must be a JSON object with the string 'ticket'");
    }
    const seckill::Visit visitor{holder.buyer, body["ticket"].get_ref<std::string&>(), opens_at,
                                 sold_out};
    const auto turn = co_await turn_of(visitor);
    if (!turn.ok()) co_return unavailable();
    co_return describe(*turn, holder);
  }

  Response check_answer(seckill::Holder holder, std::string_view text) const {
    Json body = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (!body.is_object() || !body["challenge"].is_string() || !body["answer"].is_string()) {
      return invalid("the body must be a JSON object with the strings 'challenge' and 'answer'");
    }
    const seckill::Check check = challenge.verify(body["challenge"].get<std::string>(),
                                                  body["answer"].get<std::string>(), holder);
    if (check != seckill::Check::valid) {
      ++traffic.failed_challenges;
      return check == seckill::Check::throttled
                 ? come_back(429, "throttled", attempts->peek(holder.buyer).retry_after())
                 : result(403, to_string(check));
    }
    const auto token = tokens.issue(holder, opens_at);
    return token.ok() ? json(200, {{"token", *token}}) : unavailable();
  }

  Traffic& traffic;
  seckill::WallTime opens_at;
  seckill::Duration think_time;
  std::shared_ptr<Attempts> attempts;
  seckill::WaitingRoom room;
  seckill::Challenge challenge;
  seckill::PurchaseToken tokens;

 private:
  Task<absl::StatusOr<seckill::Turn>> turn_of(const seckill::Visit& visitor) const {
    namespace asio = boost::asio;
    using Turn = absl::StatusOr<seckill::Turn>;
    const auto start = [this, visitor](auto resume) {
      room.visit_async(visitor, [resume = std::move(resume)](Turn turn) mutable {
        asio::post(asio::append(std::move(resume), std::move(turn)));
      });
    };
    return asio::async_initiate<decltype(asio::use_awaitable), void(Turn)>(start,
                                                                           asio::use_awaitable);
  }

  Response describe(const seckill::Turn& turn, seckill::Holder holder) const {
    if (turn.standing != seckill::Standing::admitted) {
      ++traffic.kept_waiting;
      return json(200, {{"standing", to_string(turn.standing)},
                        {"ticket", turn.ticket},
                        {"place", turn.place},
                        {"retry_after_ms", milliseconds(turn.retry_after)}});
    }
    const auto question = challenge.ask(holder, opens_at);
    if (!question.ok()) return unavailable();
    return json(200, {{"standing", "admitted"},
                      {"question", question->text},
                      {"challenge", question->ticket},
                      {"think_time", seconds(think_time)}});
  }
};

}  // namespace shop
