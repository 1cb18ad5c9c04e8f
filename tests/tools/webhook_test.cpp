// Runs the webhook of docs/payments.md, exactly as it stands there.

#include <map>
#include <string>
#include <vector>

#include "support/catch.hpp"
#include "support/shop.hpp"
#include "webhook.hpp"

namespace seckill::test {
namespace {

// Returns each payment, or part of one, once.
struct Bank final : Backoffice {
  absl::StatusOr<bool> shipped(const Notice& notice) override { return notice.payment_id == "old"; }

  absl::Status refund(const RefundDue& due) override {
    if (down) return absl::UnavailableError("down");
    notices.try_emplace(due.payment_id + due.refund_key,
                        Notice{true, due.order_id, due.payment_id, due.refund_key});
    return absl::OkStatus();
  }

  std::map<std::string, Notice> notices;
  bool down = false;
};

struct Site : Shop {
  int tell(const Notice& notice) { return on_notice(store, sale.get(), bank, notice); }
  int pay(const std::string& order, const std::string& payment) {
    return tell({false, order, payment});
  }

  std::string order(const char* buyer, std::int64_t quantity = 1) const {
    REQUIRE(sale->buy({.buyer = buyer, .quantity = quantity}).outcome == Outcome::queued);
    return checkout(*sale, {.buyer = buyer}).value();
  }

  // Every notice comes twice.
  void refund_all() {
    auto admin = must(SaleAdmin::open(store, id));
    must(send_refunds(admin, bank));
    for (const auto& [name, notice] : bank.notices) CHECK(tell(notice) + tell(notice) == 400);
    CHECK(must(admin.refunds_due()).empty());
  }

  int shipments() const {
    int count = 0;
    for (const Change& change : feed()) count += change.entered(OrderState::paid) ? 1 : 0;
    return count;
  }

  Bank bank;
  std::unique_ptr<Sale> sale = open({.stock = 3, .max_per_buyer = 3, .pay_within = 900s});
};

TEST_CASE("the webhook ships once, and returns a second payment") {
  Site site;
  const std::string order = site.order("ann");
  for (const char* payment : {"P", "Q", "P", "Q"}) CHECK(site.pay(order, payment) == 200);
  site.refund_all();
  CHECK(site.pay(order, "Q") == 200);
  site.refund_all();
  CHECK(site.bank.notices.size() == 1);
  CHECK(site.bank.notices.contains("Q"));
  CHECK(site.shipments() == 1);
  CHECK(must(site.sale->order_state({"ann"})) == OrderState::paid);
}

TEST_CASE("the webhook ships nothing for a refund that overtakes its payment") {
  Site site;
  const std::string order = site.order("ann");
  CHECK(site.tell({true, order, "P"}) == 200);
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
  CHECK(site.bank.notices.contains("Pr1"));
  CHECK(settle(*site.sale).paid == 2);
  CHECK(site.tell({true, site.sale->order_id({"ann"}), "P"}) == 200);  // A chargeback of the rest.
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

TEST_CASE("the webhook records a payment for a sale that is not open here") {
  Site site;
  const std::string order = site.order("ann");
  site.sale.reset();
  if (GENERATE(false, true))
    site.sale = site.open({.id = "another", .stock = 1}, "another journal");
  CHECK(site.pay(order, "P") == 200);
  CHECK(site.shipments() == 1);
}

TEST_CASE("the webhook returns a payment for an erased sale, and ends") {
  Site site;
  const std::string order = site.order("ann");
  site.clock.advance(1h);
  must(site.sale->erase(60s));
  if (GENERATE(false, true)) site.sale.reset();
  site.bank.down = true;
  CHECK(site.pay(order, "P") == 503);
  site.bank.down = false;
  CHECK(site.pay(order, "P") == 200);
  CHECK(site.tell(site.bank.notices.at("P")) == 200);
  CHECK(site.pay(order, "old") == 200);
  CHECK(site.bank.notices.size() == 1);
}

}  // namespace
}  // namespace seckill::test
