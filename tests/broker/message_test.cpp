#include "seckill/broker/message.hpp"

#include <string>

#include "support/catch.hpp"
#include "support/status.hpp"

namespace seckill::test {
namespace {

using namespace std::chrono_literals;
using namespace std::string_literals;

const std::string order_body =
    "version=1&type=order&sale=shoes&buyer=%E5%BC%A0%20a%26b&key=&quantity=2&payload=%00%2B%3D"
    "&state=queued&sequence=0&created_at=1000000000&uid=7";

std::string with(const std::string& from, const std::string& to) {
  std::string body = order_body;
  return body.replace(body.find(from), from.size(), to);
}

// A change here makes messages that wait in a broker unreadable.
TEST_CASE("version 1 of the message format is fixed") {
  Order order{"张 a&b", "", 2, "\0+="s, OrderState::queued, 0, WallTime(1s)};
  CHECK(encode(OrderMessage{"shoes", 7, order}).body == order_body);
  CHECK(must(decode_order(order_body)) == OrderMessage{"shoes", 7, order});

  order = {"ann",         "k",           1,   "", OrderState::placed, 9, WallTime(1ns),
           WallTime(2ns), WallTime(3ns), "p", 1};
  const ChangeMessage change{"shoes", {order, OrderState::expired}};
  CHECK(encode(change).key == "shoes");
  CHECK(
      encode(change).body ==
      "version=1&type=change&sale=shoes&buyer=ann&key=k&quantity=1&payload=&state=placed&sequence=9"
      "&created_at=1&previous=expired&changed_at=2&payment_id=p&retakes=1&deadline=3");
  CHECK(must(decode_change(encode(change).body)) == change);
}

TEST_CASE("a message as other form libraries write it reads the same") {
  for (const std::string& body :
       {with("%20", "+"), with("%E5", "%e5"), order_body + "\r\n", "trace=1&" + order_body}) {
    CHECK(must(decode_order(body)) == must(decode_order(order_body)));
  }
}

TEST_CASE("a malformed message is refused with the reason") {
  CHECK(fails_with(decode_order(""), "no field 'version'"));
  CHECK(fails_with(decode_order("version=2"), "format version 2"));
  CHECK(fails_with(decode_change(order_body), "not of type 'change'"));
  CHECK(fails_with(decode_order(with("&uid=7", "")), "no field 'uid'"));
  CHECK(fails_with(decode_order(order_body + "&key=x"), "twice"));
  CHECK(fails_with(decode_order(with("quantity=2", "quantity=2.5")), "whole number in 'quantity'"));
  CHECK(fails_with(decode_order(with("quantity=2", "quantity=-5")), "quantity is below 1"));
  CHECK(fails_with(decode_order(with("queued", "paid")), "not pending"));
  CHECK(fails_with(decode_order(with("key=", "key=" + std::string(256, 'k'))), "key is longer"));
  CHECK(fails_with(decode_order(std::string(max_message_bytes + 1, '&')), "longer than"));
}

}  // namespace
}  // namespace seckill::test
