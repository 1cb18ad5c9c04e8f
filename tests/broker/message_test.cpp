#include "seckill/broker/message.hpp"

#include <algorithm>
#include <string>
#include <tuple>

#include "broker/version_1.hpp"
#include "seckill/broker/detail/inbox_writer.hpp"
#include "seckill/store/lookup.hpp"
#include "seckill/store/memory_store.hpp"
#include "support/catch.hpp"
#include "support/status.hpp"
#include "support/tray.hpp"

namespace seckill::test {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;

const std::string order_body =
    "version=2&type=order&sale=shoes&buyer=%E5%BC%A0%20a%26b&key=&quantity=2&payload=%00%2B%3D"
    "&state=queued&sequence=0&created_at=1000000000&lines=a%253Ab%3A1%2Ccar%3A1&uid=7";

std::string with(const std::string& from, const std::string& to) {
  std::string body = order_body;
  return body.replace(body.find(from), from.size(), to);
}

// A change here makes messages that wait in a broker unreadable.
TEST_CASE("version 2 of the message format is fixed") {
  Order order{"张 a&b", "", 2, "\0+="s, OrderState::queued, 0, WallTime(1s)};
  order.lines = {{"a:b", 1}, {"car", 1}};
  CHECK(encode(OrderMessage{"shoes", 7, order}).body == order_body);
  CHECK(must(decode_order(order_body)) == OrderMessage{"shoes", 7, order});

  order = {"ann",         "k",           1,   "", OrderState::placed, 9, WallTime(1ns),
           WallTime(2ns), WallTime(3ns), "p", 1};
  const ChangeMessage change{"shoes", {order, OrderState::expired}};
  CHECK(encode(change).key == "shoes");
  CHECK(
      encode(change).body ==
      "version=2&type=change&sale=shoes&buyer=ann&key=k&quantity=1&payload=&state=placed&sequence=9"
      "&created_at=1&lines=&previous=expired&changed_at=2&payment_id=p&retakes=1&deadline=3"
      "&kind=order&digest=0&number=0&returned=0&reason=&extended=0&tombstone=0");
  CHECK(must(decode_change(encode(change).body)) == change);
}

TEST_CASE("a change of cart is a message of version 3") {
  Order order{.buyer = "ann", .quantity = 1, .state = OrderState::placed, .paying = true};
  order.old_carts = {{"c;1", 3, {{"a,b", 2}, {"car", 1}}}, {"c2", 2}};
  const ChangeMessage change{"shoes", {order, OrderState::placed, ChangeKind::cart_changed}};
  const std::string body = encode(change).body;
  CHECK(body.starts_with("version=3&"));
  CHECK(body.ends_with("&paying=1&old_carts=c%253B1%3B3%3Ba%252Cb%3A2%3Bcar%3A1%2Cc2%3B2"));
  CHECK(must(decode_change(body)) == change);
}

TEST_CASE("the orders that version 1 left in a broker are all stored") {
  MemoryStore store;
  Tray tray;
  must(store.create(version_1::sale(), {}));
  for (const std::string& body : version_1::messages("order")) tray.bodies.push_back(body);
  detail::InboxWriter writer(store, tray, 100, {});
  detail::InboxWriter::Report report;
  must(writer.fetch(100, 0s));
  must(writer.commit(report));
  CHECK(report.reasons.empty());
  const std::vector<Order> orders = must(list_orders(store, "shoes"));
  REQUIRE(orders.size() == 3);
  CHECK(std::ranges::count(orders, OrderState::placed, &Order::state) == 3);
  CHECK(std::tie(orders[1].buyer, orders[1].key, orders[1].quantity, orders[1].payload) ==
        std::tuple("张 a&b", "k=1", 2, "\0+="s));
}

TEST_CASE("a feed that version 1 published reads back, with its restock as one") {
  std::string heard;
  for (const std::string& body : version_1::messages("change")) {
    const Change change = must(decode_change(body)).change;
    heard += change.is_restock()
                 ? detail::concat(change.adjustment()->key, "+", change.adjustment()->units, " ")
                 : detail::concat(to_string(change.order.state), " ");
  }
  CHECK(heard == "placed paid placed placed cancelled pallet+5 expired placed ");
}

TEST_CASE("a message as other form libraries write it reads the same") {
  for (const std::string& body :
       {with("%20", "+"), with("%E5", "%e5"), order_body + "\r\n", "trace=1&" + order_body}) {
    CHECK(must(decode_order(body)) == must(decode_order(order_body)));
  }
}

TEST_CASE("a malformed message is refused with the reason") {
  CHECK(fails_with(decode_order(""), "no field 'version'"));
  CHECK(fails_with(decode_order("version=4"), "format version 4"));
  CHECK(fails_with(decode_change(order_body), "not of type 'change'"));
  CHECK(fails_with(decode_order(with("&uid=7", "")), "no field 'uid'"));
  CHECK(fails_with(decode_order(order_body + "&key=x"), "twice"));
  CHECK(
      fails_with(decode_order(with("quantity=2", "quantity=2.5")), "no valid value in 'quantity'"));
  CHECK(fails_with(decode_order(with("quantity=2", "quantity=-5")), "quantity is below 1"));
  CHECK(fails_with(decode_order(with("queued", "paid")), "not queued"));
  CHECK(fails_with(decode_order(with("car%3A1", "car%3A2")), "do not add up"));
  CHECK(fails_with(decode_order(with("car", "a")), "not sorted"));
  CHECK(fails_with(decode_order(with("car%3A1", "car%3A1%3A1")), "lines"));
  CHECK(fails_with(decode_order(with("car%3A1", "car")), "no valid value in 'lines'"));
  CHECK(fails_with(decode_order(with("buyer=%E5%BC%A0%20a%26b", "buyer=")), "buyer is empty"));
  CHECK(fails_with(decode_order(with("key=", "key=" + std::string(256, 'k'))), "key is longer"));
  CHECK(fails_with(decode_order(std::string(max_message_bytes + 1, '&')), "longer than"));
}

}  // namespace
}  // namespace seckill::test
