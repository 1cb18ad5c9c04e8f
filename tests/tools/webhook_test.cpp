// Runs the webhook of docs/guides/payments.md, exactly as it stands there.

#include <map>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/shop.hpp"
#include "webhook.hpp"

namespace seckill::test {
namespace {

// Makes each refund once, at a price of 1 for each unit.
struct Provider {
  absl::Status refund(const RefundDue& due) {
    const Notice notice{Notice::refunded, due.order_id, due.payment_id, due.refund_key};
    if (notices.try_emplace(due.order_id + due.payment_id + due.refund_key, notice).second) {
      returned[due.payment_id] += due.quantity;
    }
    return absl::OkStatus();
  }

  std::map<std::string, Notice> notices;
  std::map<std::string, std::int64_t> returned;  // By payment.
};

using Amounts = std::map<std::string, std::int64_t>;

struct Site : Shop {
  int tell(const Notice& notice) const { return on_notice(*sale, notice); }
  int pay(const std::string& order, const std::string& payment) const {
    return tell({Notice::paid, order, payment});
  }

  std::string order(const char* buyer, std::int64_t quantity = 1) const {
    REQUIRE(sale->buy({.buyer = buyer, .quantity = quantity}).outcome == Outcome::queued);
    return must(checkout(*sale, {.buyer = buyer})).order_id;
  }

  // Every notice comes twice.
  void refund_all() {
    must(send_refunds(*sale, [&](const RefundDue& due) { return bank.refund(due); }));
    for (const auto& [name, notice] : bank.notices) CHECK(tell(notice) + tell(notice) == 400);
    CHECK(must(sale->refunds_due()).empty());
  }

  int shipments() const {
    int count = 0;
    for (const Change& change : feed()) count += change.entered(OrderState::paid) ? 1 : 0;
    return count;
  }

  Provider bank;
  std::unique_ptr<Sale> sale = open({.stock = 3, .max_per_buyer = 3, .pay_within = 900s});
};

TEST_CASE("the webhook ships once, and returns a second payment") {
  Site site;
  const std::string order = site.order("ann");
  for (const char* payment : {"P", "Q", "P", "Q"}) CHECK(site.pay(order, payment) == 200);
  site.refund_all();
  CHECK(site.pay(order, "Q") == 200);
  site.refund_all();
  CHECK(site.bank.returned == Amounts{{"Q", 1}});
  CHECK(site.shipments() == 1);
  CHECK(must(site.sale->order_state({"ann"})) == OrderState::paid);
}

TEST_CASE("the webhook ships nothing for a chargeback that overtakes its payment") {
  Site site;
  const std::string order = site.order("ann");
  CHECK(site.tell({Notice::reversed, order, "P"}) == 200);
  CHECK(site.pay(order, "P") == 200);
  site.refund_all();
  CHECK(site.bank.notices.empty());
  CHECK(site.shipments() == 0);
  CHECK(settle(*site.sale).available == 3);
}

TEST_CASE("the webhook tells a partial refund from a whole one") {
  Site site;
  CHECK(site.pay(site.order("ann", 3), "P") == 200);
  must(site.sale->refund({"ann"}, {.key = "r1", .quantity = 1}));
  site.refund_all();
  CHECK(site.bank.returned == Amounts{{"P", 1}});
  CHECK(settle(*site.sale).paid == 2);
  CHECK(site.tell({Notice::reversed, site.sale->order_id({"ann"}), "P"}) ==
        200);  // A chargeback of the rest.
  CHECK(settle(*site.sale).paid == 0);
  CHECK(site.shipments() == 1);
}

TEST_CASE("the webhook asks for a repeat only while that can help") {
  Site site;
  const std::string order = site.order("ann");
  site.store->set(StoreFault::down);
  CHECK(site.pay(order, "P") == 503);
  site.store->set(StoreFault::none);
  CHECK(site.pay(order, "P") == 200);
  CHECK(site.pay("not an id", "P") == 400);
  CHECK(site.pay(order, "") == 400);
  CHECK(site.shipments() == 1);
}

TEST_CASE("the webhook returns only one order's share of a payment for two") {
  Site site;
  for (const std::string& order : {site.order("ann", 2), site.order("bob")})
    CHECK(site.pay(order, "P") == 200);
  must(site.sale->refund({"bob"}));
  site.refund_all();
  CHECK(site.bank.returned == Amounts{{"P", 1}});
  CHECK(settle(*site.sale).paid == 2);
}

TEST_CASE("the webhook records a payment for a sale that is not open here") {
  Site site;
  const std::string order = site.order("ann");
  site.sale.reset();
  CHECK(on_notice(site.store, {Notice::paid, order, "P"}) == 200);
  CHECK(on_notice(site.store, {Notice::paid, "not an id", "P"}) == 400);
  CHECK(site.shipments() == 1);
}

TEST_CASE("the webhook says that an erased sale is gone") {
  Site site;
  const std::string order = site.order("ann");
  site.clock.advance(1h);
  must(site.sale->erase(60s));
  CHECK(site.pay(order, "P") == 410);
  CHECK(on_notice(site.store, {Notice::paid, order, "P"}) == 410);
}

}  // namespace
}  // namespace seckill::test
