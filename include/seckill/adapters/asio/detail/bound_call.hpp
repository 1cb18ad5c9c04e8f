#pragma once

// A call of a Sale that owns its arguments, so that it can be made later or on another thread.

#include <array>
#include <concepts>
#include <cstddef>
#include <functional>
#include <memory>
#include <memory_resource>
#include <span>
#include <string_view>
#include <tuple>
#include <utility>

#include <boost/asio/post.hpp>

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

  std::string_view keep(std::string_view text) { return {copy(text), text.size()}; }

  std::span<const Line> keep(std::span<const Line> lines) {
    const std::span cart(copy(lines), lines.size());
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
  template <class View, class Element = typename View::value_type>
  Element* copy(View view) {
    if (view.empty()) return nullptr;
    Element* first = std::pmr::polymorphic_allocator<Element>(&memory_).allocate(view.size());
    std::uninitialized_copy(view.begin(), view.end(), first);
    return first;
  }

  std::array<std::byte, 192> first_block_{};  // Enough for most calls, which then allocate no more.
  std::pmr::monotonic_buffer_resource memory_{first_block_.data(), first_block_.size(),
                                              std::pmr::new_delete_resource()};
};

// Binds a method to a sale and to copies of its arguments, like std::bind_front. The result can be
// copied, so a deferred operation can be begun more than once.
template <class Method, class... Args>
auto bound(Method method, Sale& sale, const Args&... args) {
  auto copies = std::make_shared<ArgumentCopies>();
  std::tuple<Args...> kept{copies->keep(args)...};
  return [method, &sale, kept = std::move(kept), copies = std::move(copies)](auto... done) {
    return std::apply(
        [&](const Args&... given) {
          return std::invoke(method, sale, given..., std::move(done)...);
        },
        kept);
  };
}

// Turns a call that blocks into one that runs on `pool`, and then calls back.
template <class Executor, class Call>
auto on(Executor pool, Call call) {
  return [pool = std::move(pool), call = std::move(call)](auto done) {
    boost::asio::post(pool, [call, done = std::move(done)]() mutable { std::move(done)(call()); });
  };
}

}  // namespace seckill::detail::async
