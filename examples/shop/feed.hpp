#pragma once

#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <boost/asio/as_tuple.hpp>
#include <boost/asio/post.hpp>
#include <boost/asio/steady_timer.hpp>

#include <seckill/sale/sale_interface.hpp>

#include "responses.hpp"

namespace shop {

// One buyer's stream of server-sent events. Each event holds all that their page needs.
//
// A buyer's orders have the keys 1, 2, 3 and so on. So the feed finds them all, whichever tab made
// them, by watching each key up to the first that has no order yet.
//
// Threads: call it on the event loop.
class Feed : public std::enable_shared_from_this<Feed> {
 public:
  Feed(seckill::Sale& sale, std::string_view buyer, const boost::asio::any_io_executor& loop)
      : sale_(sale), buyer_(buyer), timer_(loop) {}

  // Returns the next event when an order changes, or else after a second, since the place on the
  // waiting list may have moved. An empty string ends the stream.
  Task<std::string> next() {
    if (orders_.empty()) watch_next();
    co_await timer_.async_wait(boost::asio::as_tuple(use_awaitable));
    timer_.expires_after(1s);
    if (refused_) co_return "";
    if (!complete_) co_return ":\n\n";  // A comment, which keeps the link alive.
    co_return "data: " + describe().dump() + "\n\n";
  }

 private:
  void watch_next() {
    const std::string key = std::to_string(orders_.size() + 1);
    auto watch = sale_.watch({buyer_, key}, [weak = weak_from_this(), loop = timer_.get_executor(),
                                             index = orders_.size()](const seckill::Order& order) {
      boost::asio::post(loop, [weak, index, order] {
        if (const auto self = weak.lock()) self->hear(index, order);
      });
    });
    orders_.emplace_back();
    complete_ = false;
    refused_ = !watch.ok();
    if (watch.ok()) watches_.push_back(*std::move(watch));
  }

  void hear(std::size_t index, const seckill::Order& order) {
    orders_[index] = order;
    if (index + 1 == orders_.size()) complete_ = true;
    if (orders_.back().state != seckill::OrderState::none) watch_next();
    if (complete_) timer_.expires_at({});  // Ends the wait, or else the next one.
  }

  // Describes the buyer's live or waiting order, or else their latest one.
  Json describe() const {
    using enum seckill::OrderState;
    Json event{{"order", nullptr}, {"next_key", std::to_string(orders_.size())}};
    const seckill::Order* shown = nullptr;
    for (const seckill::Order& order : orders_) {
      if (order.state != none) shown = &order;
      if (is_live(order.state) || order.state == waiting) break;
    }
    if (!shown) return event;
    event["order"] = {{"key", shown->key},
                      {"id", sale_.order_id(shown->ref())},
                      {"state", to_string(shown->state)},
                      {"size", shown->lines.empty() ? "" : shown->lines.front().item},
                      {"place", sale_.waiting_place(shown->ref())},
                      {"deadline", seconds(shown->deadline.value_or(seckill::WallTime()))},
                      {"was_paid", !shown->payment_id.empty()}};
    return event;
  }

  seckill::Sale& sale_;
  const std::string buyer_;
  boost::asio::steady_timer timer_;
  std::vector<seckill::Order> orders_;
  std::vector<seckill::Watch> watches_;
  bool complete_ = false;  // The last of `orders_` is known not to exist.
  bool refused_ = false;
};

}  // namespace shop
