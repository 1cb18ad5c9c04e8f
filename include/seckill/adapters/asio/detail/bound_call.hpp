#pragma once

// Binds a call of a Sale to copies of its arguments, so that the call can be made later or on
// another thread.

#include <concepts>
#include <forward_list>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include <boost/asio/post.hpp>

#include "seckill/adapters/asio/detail/operation.hpp"
#include "seckill/sale/sale_interface.hpp"

namespace seckill::detail::async {

// Owns copies of the text and the carts that a call's arguments refer to. Each keep() returns its
// argument, changed to refer to the copies.
class ArgumentCopies {
 public:
  template <class Value>
  Value keep(const Value& value) {
    return value;
  }

  std::string_view keep(std::string_view text) {
    return text.empty() ? std::string_view() : texts_.emplace_front(text);
  }

  std::span<const Line> keep(std::span<const Line> lines) {
    if (lines.empty()) return {};
    std::vector<Line>& cart = carts_.emplace_front(lines.begin(), lines.end());
    for (Line& line : cart) line.item = keep(line.item);
    return cart;
  }

  OrderRef keep(OrderRef order) { return {keep(order.buyer), keep(order.key), keep(order.id)}; }

  Purchase keep(Purchase purchase) {
    purchase.buyer = keep(purchase.buyer);
    purchase.key = keep(purchase.key);
    purchase.payload = keep(purchase.payload);
    purchase.lines = keep(purchase.lines);
    return purchase;
  }

  template <class Cart>
    requires std::same_as<Cart, Refund> || std::same_as<Cart, CartChange>
  Cart keep(const Cart& given) {
    Cart cart = given;
    cart.key = keep(cart.key);
    cart.lines = keep(cart.lines);
    return cart;
  }

 private:
  // These are lists because a list never moves its elements.
  std::forward_list<std::string> texts_;
  std::forward_list<std::vector<Line>> carts_;
};

// Binds a method to a sale and to copies of its arguments, like std::bind_front. The result can be
// copied, so a deferred operation can be begun more than once.
template <class Method, class... Args>
auto bound(Method method, Sale& sale, const Args&... args) {
  auto copies = std::make_shared<ArgumentCopies>();
  return [method, &sale, copies, ... kept = copies->keep(args)](auto... done) {
    return std::invoke(method, sale, kept..., std::move(done)...);
  };
}

// This function is never called. Its return type is the result that a Sale's callback takes.
template <class Result>
Result result_of(const Sale::Callback<Result>&);

// Returns an Asio operation that calls an _async method of the sale with copies of `args`. It
// completes with what the method passes to its callback, which is its last parameter.
template <asio::cancellation_type obeyed = writes, class Token, class... Params>
auto call(Token&& token, void (Sale::*method)(Params...), Sale& sale, const auto&... args) {
  using Callback = std::tuple_element_t<sizeof...(Params) - 1, std::tuple<Params...>>;
  using Result = decltype(async::result_of(std::declval<Callback>()));
  return launch<Result>(obeyed, bound(method, sale, args...), std::forward<Token>(token));
}

// Returns an Asio operation that runs a blocking method of the sale on `pool`, and completes with
// what the method returns.
template <asio::cancellation_type obeyed = writes, class Token>
auto call_on(auto pool, Token&& token, auto method, Sale& sale, const auto&... args) {
  auto work = bound(method, sale, args...);
  using Result = decltype(work());
  auto start = [pool = std::move(pool), work = std::move(work)](auto done) {
    asio::post(pool, [work, done = std::move(done)]() mutable { std::move(done)(work()); });
  };
  return launch<Result>(obeyed, std::move(start), std::forward<Token>(token));
}

}  // namespace seckill::detail::async
