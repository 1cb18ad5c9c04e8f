#pragma once

// The buyer's JSON API:  challenge → token → buy → poll → pay or cancel.

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <seckill/hot/local_cache.hpp>
#include <seckill/openssl.hpp>
#include <seckill/sale/sale.hpp>

#include "pool.hpp"
#include "responses.hpp"

namespace shop {

// REAL AUTHENTICATION GOES HERE. This believes the X-Buyer header, so anyone can be anyone. Verify
// a session or a signed token instead, without blocking, and return its account's id.
inline std::optional<std::string_view> authenticate(const Request& request) {
  if (request.buyer.empty()) return std::nullopt;
  return request.buyer;
}

// What stands between a buyer and the sale.
struct Gate {
  using Attempts = seckill::Keyed<std::string, seckill::TokenBucket>;

  seckill::Duration think_time;
  std::shared_ptr<Attempts> attempts;
  seckill::Challenge challenge;
  seckill::PurchaseToken tokens;
};

// Requests that ended before Sale::buy, which counts the rest. Only the event loop touches these.
struct Traffic {
  std::uint64_t pages = 0;
  std::uint64_t stock_reads = 0;
  std::uint64_t too_early = 0;
  std::uint64_t failed_challenges = 0;
  std::uint64_t bad_tokens = 0;
};

// Threads: call it on the event loop. It never blocks.
class Api {
 public:
  Api(seckill::Sale& sale, const seckill::SaleOptions& options, Gate gate, Traffic& traffic)
      : sale_(sale), options_(options), gate_(std::move(gate)), traffic_(traffic) {}

  void handle(const Request& request, Respond respond) {
    const auto is = [&](std::string_view method, std::string_view path) {
      return request.method == method && request.path == path;
    };
    const std::optional<std::string_view> buyer = authenticate(request);
    const seckill::OrderRef order{buyer.value_or(""), request.key};

    if (is("GET", "/api/time")) {
      std::move(respond)(json(200, {{"now", seconds(options_.clock.wall().time_since_epoch())}}));
    } else if (is("GET", "/api/sale")) {
      std::move(respond)(describe_sale());
    } else if (!buyer) {
      std::move(respond)(result(401, "unauthenticated"));
    } else if (const std::string_view why = defect(order); !why.empty()) {
      std::move(respond)(invalid(why));
    } else if (is("POST", "/api/challenge")) {
      std::move(respond)(ask(*buyer));
    } else if (is("POST", "/api/token")) {
      std::move(respond)(check_answer(*buyer, request.body));
    } else if (request.method == "POST" && request.path.starts_with(buy_path)) {
      buy(order, request.path.substr(buy_path.size()), std::move(respond));
    } else if (is("GET", "/api/order")) {
      with_order(order, &Api::show, std::move(respond));
    } else if (is("POST", "/api/order/pay")) {
      with_order(order, &Api::pay, std::move(respond));
    } else if (is("POST", "/api/order/cancel")) {
      with_order(order, &Api::cancel, std::move(respond));
    } else {
      std::move(respond)(result(404, "not_found"));
    }
  }

 private:
  using OrderState = seckill::OrderState;
  using Action = void (*)(seckill::Sale&, seckill::OrderRef, OrderState, Respond);
  static constexpr std::string_view buy_path = "/api/buy/";

  static double seconds(seckill::Duration span) {
    return std::chrono::duration<double>(span).count();
  }

  Response describe_sale() {
    ++traffic_.stock_reads;
    // The loader does no I/O. One that did would belong on a Pool, behind LocalCache::find.
    return *descriptions_.get(options_.id, [this] {
      Response response = json(200, {{"stock", options_.stock},
                                     {"available", sale_.stats().available},
                                     {"opens_at", seconds(options_.opens_at->time_since_epoch())},
                                     {"pay_within", seconds(*options_.pay_within)}});
      response.cache_control = "public, max-age=1";
      return response;
    });
  }

  Response ask(std::string_view buyer) {
    const seckill::Duration wait = *options_.opens_at - options_.clock.wall();
    if (wait > seckill::Duration::zero()) {
      ++traffic_.too_early;
      return come_back(409, "not_open", wait);
    }
    const auto question = gate_.challenge.ask({options_.id, buyer}, options_.opens_at);
    if (!question.ok()) return unavailable();
    return json(200, {{"question", question->text},
                      {"ticket", question->ticket},
                      {"think_time", seconds(gate_.think_time)}});
  }

  Response check_answer(std::string_view buyer, std::string_view text) {
    Json body = Json::parse(text, nullptr, /*allow_exceptions=*/false);
    if (!body.is_object() || !body["ticket"].is_string() || !body["answer"].is_string()) {
      return invalid("the body must be a JSON object with the strings 'ticket' and 'answer'");
    }
    const seckill::Check check = gate_.challenge.verify(
        body["ticket"].get<std::string>(), body["answer"].get<std::string>(), {options_.id, buyer});
    if (check != seckill::Check::valid) {
      ++traffic_.failed_challenges;
      return check == seckill::Check::throttled
                 ? come_back(429, "throttled", gate_.attempts->peek(buyer).retry_after())
                 : result(403, to_string(check));
    }
    const auto token = gate_.tokens.issue({options_.id, buyer}, options_.opens_at);
    return token.ok() ? json(200, {{"token", *token}}) : unavailable();
  }

  void buy(seckill::OrderRef order, std::string_view token, Respond respond) {
    const seckill::Check check = gate_.tokens.verify(token, {options_.id, order.buyer});
    if (check != seckill::Check::valid) {
      ++traffic_.bad_tokens;
      std::move(respond)(result(403, to_string(check)));
      return;
    }
    sale_.buy_async({.buyer = order.buyer, .key = order.key},
                    [respond = std::move(respond)](const seckill::Reply& reply) mutable {
                      std::move(respond)(to_response(reply));
                    });
  }

  // Looking first keeps made-up orders away from the store. It may wait for Redis.
  void with_order(seckill::OrderRef order, Action action, Respond respond) {
    lookups_.run(std::move(respond), [this, order, action](Respond answer) {
      const auto state = sale_.order_state(order);
      if (state.ok() && *state != OrderState::none) {
        action(sale_, order, *state, std::move(answer));
      } else {
        std::move(answer)(state.ok() ? result(404, "no_such_order") : unavailable());
      }
    });
  }

  static void show(seckill::Sale& /*sale*/, seckill::OrderRef order, OrderState state,
                   Respond respond) {
    std::move(respond)(json(200, {{"buyer", order.buyer}, {"state", to_string(state)}}));
  }

  static void cancel(seckill::Sale& sale, seckill::OrderRef order, OrderState /*state*/,
                     Respond respond) {
    sale.cancel_async(order,
                      [&sale, order, respond = std::move(respond)](const auto& after) mutable {
                        if (after.ok()) {
                          show(sale, order, *after, std::move(respond));
                        } else {
                          std::move(respond)(unavailable());
                        }
                      });
  }

  // A STAND-IN FOR A PAYMENT PROVIDER: no money moves. A real shop sends the buyer to its provider
  // after begin_payment, and calls confirm_payment from the provider's signed webhook.
  static void pay(seckill::Sale& sale, seckill::OrderRef order, OrderState state, Respond respond) {
    if (state == OrderState::paid) {
      show(sale, order, state, std::move(respond));
      return;
    }
    sale.begin_payment_async(
        order, [&sale, order, respond = std::move(respond)](const auto& may) mutable {
          if (may.value_or(false)) {
            confirm(sale, order, std::move(respond));
          } else {
            std::move(respond)(may.ok() ? result(409, "not_payable") : unavailable());
          }
        });
  }

  static void confirm(seckill::Sale& sale, seckill::OrderRef order, Respond respond) {
    sale.confirm_payment_async(
        order, "stand-in", [&sale, order, respond = std::move(respond)](const auto& told) mutable {
          using enum seckill::Payment;
          if (told.ok() && (*told == paid || *told == already_paid)) {
            show(sale, order, OrderState::paid, std::move(respond));
          } else {
            std::move(respond)(told.ok() ? result(409, "refund_due") : unavailable());
          }
        });
  }

  seckill::Sale& sale_;
  const seckill::SaleOptions& options_;
  const Gate gate_;
  Traffic& traffic_;
  seckill::LocalCache<std::string, Response> descriptions_{
      {.capacity = 1, .ttl = std::chrono::seconds(1)}};
  Pool lookups_{4, 4096};
};

}  // namespace shop
