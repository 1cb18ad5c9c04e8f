#pragma once

// The shop's JSON API. A buyer visits the room, gets a token, buys or joins the waiting list,
// follows their order's events, and then pays or cancels.

#include <algorithm>
#include <memory>
#include <string>
#include <string_view>

#include <absl/strings/numbers.h>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/thread_pool.hpp>

#include <seckill/asio.hpp>

#include "feed.hpp"
#include "gate.hpp"
#include "provider.hpp"

namespace shop {

// REAL AUTHENTICATION GOES HERE. This believes the X-Buyer header, so anyone can be anyone. Verify
// a session or a signed token instead, without blocking, and return its account's id, or nothing.
inline std::string_view authenticate(const Request& request) { return request.buyer; }

// Threads: call it on the event loop. It never blocks.
class Api {
 public:
  Api(seckill::Sale& sale, const Listing& listing, const Gate& gate, const Webhook& webhook,
      const StandInProvider& provider)
      : sale_(sale), listing_(listing), gate_(gate), webhook_(webhook), provider_(provider) {}

  Task<Response> handle(const Request& request) {
    const bool get = request.method == "GET";
    const std::string_view path = request.path;
    if (get && path == "/api/time")
      co_return json(200, {{"now", seconds(seckill::Clock().wall())}});
    if (get && path == "/api/sale") co_return describe_sale();
    if (request.method == "POST" && path == "/api/webhook") co_return co_await receive(request);

    const std::string_view buyer = authenticate(request);
    if (buyer.empty()) co_return result(401, "unauthenticated");
    const seckill::OrderRef order{buyer, request.key.empty() ? "1" : request.key};
    if (!is_order_number(order.key)) co_return invalid("Idempotency-Key must be from 1 to 1000");
    if (const std::string_view why = defect(order); !why.empty()) co_return invalid(why);

    if (get && path == "/api/events") {
      const auto loop = co_await boost::asio::this_coro::executor;
      const auto feed = std::make_shared<Feed>(sale_, buyer, loop);
      co_return Response{.type = "text/event-stream", .stream = [feed] { return feed->next(); }};
    }
    if (request.method != "POST") co_return result(404, "not_found");
    if (path.starts_with("/api/buy/") || path.starts_with("/api/wait/")) {
      co_return co_await buy(order, path);
    }
    if (path == "/api/room") {
      const std::string ticket = field(request, "ticket");
      if (sale_.available() == 0) visitors.count(buyer, Visitors::found_sold_out);
      co_return co_await gate_.visit(buyer, ticket, sold_out());
    }
    if (path == "/api/token") {
      co_return gate_.check_answer(buyer, field(request, "challenge"), field(request, "answer"));
    }
    if (path == "/api/order/pay" || path == "/api/order/cancel" || path == "/api/order/refund") {
      co_return co_await change(order, path);
    }
    co_return result(404, "not_found");
  }

 private:
  using OrderState = seckill::OrderState;

  // Feed finds a buyer's orders by counting from 1, so no other key is allowed.
  static bool is_order_number(std::string_view key) {
    std::size_t number = 0;
    return absl::SimpleAtoi({key.data(), key.size()}, &number) && number >= 1 &&
           number <= seckill::max_orders_per_buyer && key == std::to_string(number);
  }

  enum class List : std::uint8_t { off, open, full };

  static bool all_paid(const seckill::ItemAudit& size) { return size.paid >= size.stock; }

  // The waiting list is not worth offering once every pair is paid for.
  List list_state(const Listing::Snapshot& listed) const {
    const std::int64_t longest = listed.settings.max_waiting;
    if (longest == 0 || std::ranges::all_of(listed.sizes, all_paid)) return List::off;
    return sale_.stats().count(OrderState::waiting) < longest ? List::open : List::full;
  }

  // Returns whether there is neither a pair to buy nor a list to join.
  bool sold_out() const {
    return sale_.available() == 0 && list_state(*listing_.latest()) != List::open;
  }

  Response describe_sale() const {
    ++traffic.stock_reads;
    const auto listed = listing_.latest();
    Json sizes;
    for (const seckill::ItemAudit& size : listed->sizes) {
      sizes.push_back({{"id", size.id},
                       {"stock", size.stock},
                       {"available", sale_.available(size.id)},
                       {"all_paid", all_paid(size)}});
    }
    const List list = list_state(*listed);
    Response response =
        json(200, {{"sizes", sizes},
                   {"opens_at", seconds(listed->settings.opens_at)},
                   {"paused", listed->settings.paused},
                   {"closed", seckill::Clock().wall() >= listed->settings.closes_at},
                   {"holds_remain", !std::ranges::all_of(listed->sizes, all_paid)},
                   {"list_open", list == List::open},
                   {"list_full", list == List::full}});
    response.cache_control = "public, max-age=1";
    return response;
  }

  // The path is /api/buy/SIZE/TOKEN, or the same with `wait`.
  Task<Response> buy(seckill::OrderRef order, std::string_view path) {
    const std::string_view rest = path.substr(path.find('/', std::size("/api/")) + 1);
    const std::size_t slash = rest.find('/');
    const seckill::Check check = gate_.check_token(order.buyer, rest.substr(slash + 1));
    if (check != seckill::Check::valid) {
      ++traffic.bad_tokens;
      co_return result(403, to_string(check));
    }
    const seckill::Line pair{rest.substr(0, slash)};
    const seckill::Purchase purchase{.buyer = order.buyer, .key = order.key, .lines = {&pair, 1}};
    seckill::Reply reply;
    if (path.starts_with("/api/wait/")) {
      reply = co_await async_join_waiting_list(sale_, purchase, use_awaitable);
    } else {
      reply = co_await async_buy(sale_, purchase, use_awaitable);
    }
    using seckill::Outcome;
    if (reply.outcome == Outcome::queued) visitors.count(order.buyer, Visitors::ordered);
    if (reply.outcome == Outcome::waiting) visitors.count(order.buyer, Visitors::joined_list);
    if (reply.outcome == Outcome::sold_out) visitors.count(order.buyer, Visitors::found_sold_out);
    co_return to_response(reply);
  }

  // Pays for an order, cancels it or refunds it. It first looks the order up in memory or in Redis,
  // so that made-up orders never reach the database.
  Task<Response> change(seckill::OrderRef order, std::string_view path) {
    if (looking_ == max_lookups) co_return unavailable();
    ++looking_;
    const auto state =
        co_await async_order_state(sale_, order, lookups_.get_executor(), use_awaitable);
    --looking_;
    if (state.value() == OrderState::none) co_return result(404, "no_such_order");
    if (path.ends_with("cancel")) {
      co_return to_response(co_await async_cancel(sale_, order, use_awaitable));
    }
    if (path.ends_with("refund")) {
      const seckill::Refund whole;
      co_return to_response(co_await async_refund(sale_, order, whole, use_awaitable));
    }
    if (*state == OrderState::paid) co_return to_response(state);
    co_return co_await pay(order);
  }

  // A real shop calls begin_payment in the same way. It then sends the buyer to its provider, with
  // the order's id and the deadline that begin_payment has returned.
  Task<Response> pay(seckill::OrderRef order) {
    const auto deadline = co_await async_begin_payment(sale_, order, use_awaitable);
    if (absl::IsFailedPrecondition(deadline.status())) co_return result(409, "not_payable");
    if (!deadline.ok()) co_return unavailable();
    co_return co_await charge(order);
  }

  // The provider and the webhook block, so these two run on threads of their own.

  Task<Response> charge(seckill::OrderRef order) {
    const auto work = [this, order]() -> Task<Response> {
      const Response noticed = provider_.charge(sale_.order_id(order));
      if (noticed.status != 200) co_return noticed;
      co_return to_response(sale_.order_state(order));
    };
    return co_spawn(payments_, work, use_awaitable);
  }

  Task<Response> receive(const Request& notice) {
    const auto work = [this, notice]() -> Task<Response> { co_return webhook_.receive(notice); };
    return co_spawn(payments_, work, use_awaitable);
  }

  static constexpr int max_lookups = 4096;

  seckill::Sale& sale_;
  const Listing& listing_;
  const Gate& gate_;
  const Webhook& webhook_;
  const StandInProvider& provider_;
  int looking_ = 0;  // How many lookups are under way.
  boost::asio::thread_pool lookups_{4};
  boost::asio::thread_pool payments_{16};
};

}  // namespace shop
