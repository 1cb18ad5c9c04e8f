// A sale in front of a shop's own count of the stock. These cases run on every backend.

#include <functional>
#include <map>
#include <memory>
#include <stdexcept>
#include <string>

#include "sale/cases.hpp"
#include "seckill/store/detail/order_rules.hpp"
#include "support/catch.hpp"

namespace seckill::test::cases {
namespace {

// The shop's count, and a hook that deducts from it and rejects an order that it has no units for.
struct Warehouse final : ForwardingStore, StockSource {
  using ForwardingStore::ForwardingStore;

  absl::StatusOr<std::int64_t> available(std::string_view item) override {
    if (throws) throw std::runtime_error("no connection");
    return instead ? std::exchange(instead, nullptr)() : stock.at(std::string(item));
  }

  absl::Status transact(std::string_view sale, Decide decide) override {
    auto left = stock;
    SECKILL_TRY(inner().transact(sale, [&](const Transaction& locked) {
      for (std::vector<Veto> vetoes;;) {
        auto update = decide({locked.sale, locked.load, vetoes, locked.now, true});
        left = stock;
        if (!update.ok() || deduct(**update, left, vetoes)) return update;
      }
    }));
    stock = left;
    return absl::OkStatus();
  }

  // Returns false if it has added a veto.
  static bool deduct(const Update& update, std::map<std::string, std::int64_t>& left,
                     std::vector<Veto>& vetoes) {
    const std::size_t before = vetoes.size();
    for (const Change& change : update.changes) {
      const Order& order = change.order;
      const int sign = (is_live(order.state) ? 1 : 0) - (is_live(change.previous) ? 1 : 0);
      if (sign == 0) continue;
      std::int64_t& units = left.at(order.lines.empty() ? update.sale.id : order.lines[0].item);
      if (units >= sign * order.quantity) {
        units -= sign * order.quantity;
      } else {
        vetoes.push_back({order.buyer, order.key, order.state, change.kind, false,
                          absl::FailedPreconditionError("out of stock")});
      }
    }
    return vetoes.size() == before;
  }

  std::map<std::string, std::int64_t> stock;
  bool throws = false;
  std::function<std::int64_t()> instead;  // Gives the next count, once.
};

Audit audit_after_a_poll(Shop& shop, Sale& sale) {
  shop.clock.advance(1s);
  shop.workers->step();
  must(sale.drain(60s));
  return must(sale.audit());
}

TEST_CASE("when the shop's stock is cut few buyers fail, and the audit shows the drift") {
  SECKILL_ON_EVERY_BACKEND();
  const auto warehouse = shop.wrap<Warehouse>();
  warehouse->stock[shop.id] = 500;
  const Replicas sales(shop, {.stock = 500, .stock_source = warehouse});
  warehouse->stock[shop.id] = 100;  // No poll comes while the clock stands still.
  int queued = 0;
  for (int first = 0; first < 3000; first += 30) {
    queued += count_buys(sales[first / 30], first, first + 30);
    if (first < 300) must(sales[first / 30].drain(60s));
  }
  CHECK(queued == 120);
  Audit audit = audit_after_a_poll(shop, sales[0]);
  CHECK((audit.placed == 100 && audit.available == 0 && audit.withheld == 400));
  CHECK((audit.diagnosis == Diagnosis::drift && audit.balanced()));

  warehouse->stock[shop.id] = 150;
  audit_after_a_poll(shop, sales[0]);
  audit = audit_after_a_poll(shop, sales[1]);
  CHECK((audit.available == 150 && audit.withheld == 250));

  must(sales[0].remove_stock(250, "lost for good"));
  warehouse->stock[shop.id] = 9999;  // The sale never offers more than it was given.
  audit = audit_after_a_poll(shop, sales[0]);
  CHECK((audit.available == 150 && audit.diagnosis == Diagnosis::settled));
}

TEST_CASE("a unit that is sold and cancelled while the shop's count is read is not withheld") {
  SECKILL_ON_EVERY_BACKEND();
  const auto warehouse = shop.wrap<Warehouse>();
  warehouse->stock[shop.id] = 1;
  const auto sale = shop.open({.stock = 1, .stock_source = warehouse});
  // These are the writes of another replica.
  warehouse->instead = [&] {
    const Order order{.buyer = "X", .quantity = 1, .state = OrderState::queued};
    must(detail::place_orders(*warehouse, shop.record(), {&order, 1}, shop.clock));
    const std::int64_t count = warehouse->stock[shop.id];
    must(detail::run_transaction(*warehouse, shop.record(), shop.clock,
                                 [&](detail::SaleTransaction& txn) {
                                   return detail::rules::cancel(txn, order.ref()).status();
                                 }));
    return count;
  };
  CHECK(audit_after_a_poll(shop, *sale).withheld == 0);
  CHECK(state_of(*sale, "X") == OrderState::cancelled);
}

TEST_CASE("a sale opens within the shop's stock, item by item") {
  SECKILL_ON_EVERY_BACKEND();
  const auto warehouse = shop.wrap<Warehouse>();
  warehouse->stock = {{"x", -3}, {"y", 2}, {"z", 9}};
  const auto sale = shop.open({.items = {{"x", 5, "hall"}, {"y", 5, "hall"}, {"z", 5}},
                               .pools = {{"hall", 8}},
                               .stock_source = warehouse});
  CHECK(told(take(*sale, "A", {{"x"}})) == "sold_out x");
  CHECK((sale->available("y") == 2 && sale->available("z") == 5));
  const Audit audit = must(sale->audit());
  CHECK((audit.withheld == 8 && audit.items.at(1).withheld == 5));
}

TEST_CASE(
    "units that the shop lacks do not fail the waiting list, which gets them when they return") {
  SECKILL_ON_EVERY_BACKEND();
  const auto warehouse = shop.wrap<Warehouse>();
  warehouse->stock[shop.id] = 1;
  const auto sale =
      shop.open({.stock = 1, .pay_within = 1h, .max_waiting = 9, .stock_source = warehouse});
  warehouse->stock[shop.id] = 0;
  CHECK(sale->buy({"A"}).outcome == Outcome::queued);
  CHECK(sale->join_waiting_list({"B"}).outcome == Outcome::waiting);
  CHECK(state_of(*sale, "A") == OrderState::failed);
  CHECK(state_of(*sale, "B") == OrderState::waiting);
  warehouse->stock[shop.id] = 1;
  CHECK(audit_after_a_poll(shop, *sale).available == 0);
  CHECK(state_of(*sale, "B") == OrderState::placed);
}

TEST_CASE("a unit that is added or freed, and that the shop lacks, does not fail the list") {
  SECKILL_ON_EVERY_BACKEND();
  const std::string how = GENERATE("added", "freed", "resumed by an admin alone");
  CAPTURE(how);
  const auto warehouse = shop.wrap<Warehouse>();
  warehouse->stock[shop.id] = 1;
  const SaleOptions options{
      .stock = 1, .pay_within = 1h, .max_waiting = 9, .stock_source = warehouse};
  auto sale = shop.open(options);
  CHECK(sale->buy({"A"}).outcome == Outcome::queued);
  for (const char* buyer : {"B", "C"})
    CHECK(sale->join_waiting_list({buyer}).outcome == Outcome::waiting);
  if (how == "added") {
    must(sale->add_stock(1, "early"));
  } else {
    if (how != "freed") must(sale->pause());
    warehouse->stock[shop.id] = -1;
    must(sale->cancel({"A"}));
  }
  if (how.starts_with("resumed")) {
    sale.reset();
    must(shop.admin().resume());
    sale = shop.open(options);
  }
  CHECK(audit_after_a_poll(shop, *sale).withheld == 1);
  warehouse->stock[shop.id] = 1;
  audit_after_a_poll(shop, *sale);
  CHECK(state_of(*sale, "B") == OrderState::placed);
  CHECK(state_of(*sale, "C") == OrderState::waiting);
}

TEST_CASE("a payment does not wait for the stock source") {
  SECKILL_ON_EVERY_BACKEND();
  const auto warehouse = shop.wrap<Warehouse>();
  warehouse->stock[shop.id] = 1;
  const auto sale = shop.open({.stock = 1, .stock_source = warehouse});
  CHECK(sale->buy({"A"}).outcome == Outcome::queued);
  warehouse->instead = [] { return 0; };
  shop.clock.advance(1s);
  CHECK(pay(*sale, "A") == Payment::paid);
  CHECK(warehouse->instead != nullptr);  // The round that stored it did not ask.
  CHECK(audit_after_a_poll(shop, *sale).withheld == 0);
  CHECK(warehouse->instead == nullptr);
}

TEST_CASE("an admin alone gives no verdict on a late payment while units are withheld") {
  SECKILL_ON_EVERY_BACKEND();
  const auto warehouse = shop.wrap<Warehouse>();
  warehouse->stock[shop.id] = 1;
  const SaleOptions options{.stock = 1, .pay_within = 1min, .stock_source = warehouse};
  auto sale = shop.open(options);
  CHECK(sale->buy({"A"}).outcome == Outcome::queued);
  expire_at(shop, *sale, 1min);
  warehouse->stock[shop.id] = 0;
  CHECK(audit_after_a_poll(shop, *sale).withheld == 1);
  sale.reset();
  warehouse->stock[shop.id] = 5;
  CHECK(absl::IsDeadlineExceeded(shop.admin(1ms).confirm_payment({"A"}, "P").status()));
  sale = shop.open(options);
  CHECK(pay(*sale, "A", "P") == Payment::paid);
}

TEST_CASE("nothing is withheld of an item that its pool keeps within the shop's count") {
  SECKILL_ON_EVERY_BACKEND();
  const auto warehouse = shop.wrap<Warehouse>();
  warehouse->stock = {{"members", 2}, {"public", 2}};
  const auto sale = shop.open({.items = {{"members", 2, "42"}, {"public", 2, "42"}},
                               .pools = {{"42", 2}},
                               .stock_source = warehouse});
  CHECK(told(take(*sale, "A", {{"members"}})) == "queued");
  settle(*sale);
  warehouse->stock["public"] = 1;  // Both are one product.
  CHECK(audit_after_a_poll(shop, *sale).withheld == 0);
  warehouse->stock["public"] = 0;
  CHECK(audit_after_a_poll(shop, *sale).withheld == 2);
}

TEST_CASE("a unit that is set aside for the list is not given out again by the stock source") {
  SECKILL_ON_EVERY_BACKEND();
  const auto hook = shop.wrap<ObjectingStore>();
  const auto warehouse = std::make_shared<Warehouse>(hook);
  warehouse->stock[shop.id] = 1;
  const auto sale =
      shop.open({.stock = 2, .pay_within = 1h, .max_waiting = 9, .stock_source = warehouse});
  CHECK(sale->buy({"A"}).outcome == Outcome::queued);
  CHECK(sale->join_waiting_list({"B"}).outcome == Outcome::waiting);
  hook->dislikes = [](const Change& change) { return change.entered(OrderState::placed); };
  must(sale->cancel({"A"}));
  CHECK(audit_after_a_poll(shop, *sale).withheld == 1);
  CHECK(sale->buy({"C"}).outcome == Outcome::sold_out);
}

TEST_CASE("a sale whose first open failed can be erased") {
  SECKILL_ON_EVERY_BACKEND();
  const auto warehouse = shop.wrap<Warehouse>();
  warehouse->throws = true;
  CHECK(!shop.try_open({.stock = 2, .stock_source = warehouse}).ok());
  must(shop.admin(1ms).erase());
  CHECK(shop.open({.stock = 3, .reuse_id = true})->available() == 3);
}

TEST_CASE("a stock source that fails refuses the open, and later is reported and changes nothing") {
  SECKILL_ON_EVERY_BACKEND();
  const auto warehouse = shop.wrap<Warehouse>();
  warehouse->stock[shop.id] = 2;
  absl::Status reported;
  const SaleOptions options{.stock = 2,
                            .on_error = [&](const absl::Status& error) { reported = error; },
                            .stock_source = warehouse};
  warehouse->throws = true;
  CHECK(fails_with(shop.try_open(options), "no connection"));
  warehouse->throws = false;
  const auto sale = shop.open(options);
  warehouse->throws = true;
  CHECK(buy(*sale, 1) == Outcome::queued);
  CHECK(audit_after_a_poll(shop, *sale).available == 1);
  CHECK(fails_with(reported, "'stock_source' failed"));
}

}  // namespace
}  // namespace seckill::test::cases
