#include <vector>

#include "seckill/order/detail/cart.hpp"
#include "seckill/sale/detail/opening.hpp"
#include "seckill/store/detail/availability.hpp"
#include "seckill/store/memory_store.hpp"
#include "seckill/testing/detail/reservations_probe.hpp"
#include "support/catch.hpp"
#include "support/status.hpp"

namespace seckill::test {
namespace {

using namespace std::chrono_literals;
namespace kit = detail::conformance;

// A sale in a store, with nothing in front of it.
struct Stored {
  explicit Stored(const SaleRecord& row, const std::vector<ItemRecord>& items = {})
      : sale(must(store.create(row, items))) {
    clock.set(7s);
  }

  Update place(const std::vector<Order>& orders) {
    return must(detail::place_orders(store, sale, orders, clock));
  }

  ManualClock clock;
  MemoryStore store;
  SaleRecord sale;
};

std::vector<OrderState> states_of(const Update& update) {
  std::vector<OrderState> states;
  states.reserve(update.changes.size());
  for (const Change& change : update.changes) states.push_back(change.order.state);
  return states;
}

TEST_CASE("the store's rules give the answers that the reservations must") {
  const kit::AdmissionCase given = GENERATE(from_range(kit::admission_cases()));
  CAPTURE(given.name);
  const bool items = !given.cart.front().item.empty();
  SaleRecord row = detail::new_sale(
      {.id = "s", .stock = items ? 0 : kit::unnamed_stock, .max_per_buyer = no_cap});
  if (items) row.stock = row.available = max_units;
  Stored stored(row, items ? kit::catalogue() : std::vector<ItemRecord>());
  for (const auto& [buyer, lines] : {std::pair{"ann", given.owned}, {"bob", given.sold}}) {
    if (!lines.empty()) stored.place({detail::order_of(kit::purchase_of(buyer, "", lines))});
  }

  const Order order = detail::order_of(kit::purchase_of("ann", "now", given.cart));
  must(detail::run_transaction(stored.store, row, stored.clock, [&](detail::SaleTransaction& txn) {
    const auto lack =
        detail::rules::find_shortfall(txn, order, OrderState::placed, given.settings.max_per_buyer);
    const Reply reply =
        lack ? Reply{.outcome = lack->outcome, .item = lack->item}
             : detail::check_hours(given.settings, kit::start).value_or(Reply{Outcome::queued});
    CHECK(reply.outcome == given.outcome);
    CHECK(reply.item == given.item);
    CHECK(reply.retry_after == given.retry_after);
    return absl::OkStatus();
  }));
}

TEST_CASE("placing checks the stock and the cap, and records each refusal") {
  Stored stored(detail::new_sale({.id = "s", .stock = 4, .max_per_buyer = 2}));
  const Update update = stored.place({{.buyer = "a", .key = "1", .quantity = 2},
                                      {.buyer = "a", .key = "2", .quantity = 1},
                                      {.buyer = "b", .quantity = 1},
                                      {.buyer = "c", .quantity = 2},
                                      {.buyer = "d", .quantity = 1}});
  using enum OrderState;
  CHECK(states_of(update) == std::vector{placed, failed, placed, failed, placed});
  CHECK(update.sale.available == 0);
  CHECK(update.sale.sequence == 5);
  CHECK(update.changes[1].order.reason == "quota_exceeded");
  CHECK(update.changes[3].order.reason == "sold_out");
  CHECK(update.changes[3].order.sequence == 4);
  CHECK(update.changes[3].order.changed_at == WallTime(7s));
}

TEST_CASE("a redelivered order changes nothing, even one that failed when there was no stock") {
  Stored stored(detail::new_sale({.id = "s", .stock = 4, .max_per_buyer = 9}));
  const Order refused{.buyer = "a", .quantity = 5};
  const Order twice{.buyer = "b", .quantity = 1};
  CHECK(states_of(stored.place({refused})) == std::vector{OrderState::failed});
  must(detail::run_transaction(stored.store, stored.sale, stored.clock,
                               [](detail::SaleTransaction& txn) {
                                 txn.adjust({}, 10, "pallet");
                                 return absl::OkStatus();
                               }));
  CHECK(states_of(stored.place({refused, twice, twice})) == std::vector{OrderState::placed});
}

TEST_CASE("an order of the wrong shape for its sale fails, and says why") {
  const SaleOptions options{.id = "s", .items = {{"x", 4, "hall"}}, .pools = {{"hall", 4}}};
  Stored of_items(detail::new_sale(options), must(detail::catalogue_of(options)));
  const Update update = of_items.place({{.buyer = "a", .quantity = 1},
                                        kit::placed("b", "", {{"z", 1}}),
                                        kit::placed("c", "", {{"hall", 1}})});
  CHECK(states_of(update) == std::vector(3, OrderState::failed));
  CHECK(contains(update.changes[1].order.reason, "no such item: 'z'"));
  CHECK(update.sale.available == 4);

  Stored plain(detail::new_sale({.id = "s", .stock = 4}));
  CHECK(states_of(plain.place({kit::placed("a", "", {{"x", 1}})})) ==
        std::vector{OrderState::failed});
}

TEST_CASE("state names read back") {
  for (auto i = static_cast<int>(OrderState::waiting); i >= 0; --i) {
    CHECK(parse_order_state(to_string(static_cast<OrderState>(i))) == static_cast<OrderState>(i));
  }
  CHECK(to_string(OrderState::refund_due) == "refund_due");
  CHECK(!parse_order_state("Placed"));
}

}  // namespace
}  // namespace seckill::test
