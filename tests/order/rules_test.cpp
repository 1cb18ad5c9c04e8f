#include "seckill/detail/engine/rules.hpp"

#include <limits>

#include "support/catch.hpp"

namespace seckill::test {
namespace {

using namespace std::chrono_literals;

SaleView fresh_view(Terms terms) {
  return {.sale = {.id = "s", .terms = terms, .stock = terms.stock, .available = terms.stock}};
}

std::vector<OrderState> states_of(const Update& update) {
  std::vector<OrderState> states;
  states.reserve(update.changes.size());
  for (const Change& change : update.changes) states.push_back(change.order.state);
  return states;
}

TEST_CASE("placing checks the stock and the cap, and records each refusal") {
  Ledger ledger(fresh_view({.stock = 4, .max_per_buyer = 2}), WallTime(7s));
  rules::place(ledger, {.buyer = "a", .key = "1", .quantity = 2});
  rules::place(ledger, {.buyer = "a", .key = "2", .quantity = 1});
  rules::place(ledger, {.buyer = "b", .quantity = 1});
  rules::place(ledger, {.buyer = "c", .quantity = 2});
  rules::place(ledger, {.buyer = "d", .quantity = 1});
  const Update update = std::move(ledger).finish();

  using enum OrderState;
  CHECK(states_of(update) == std::vector{placed, failed, placed, failed, placed});
  CHECK(update.sale.available == 0);
  CHECK(update.sale.sequence == 5);
  CHECK(update.changes[3].order.sequence == 4);
  CHECK(update.changes[3].order.changed_at == WallTime(7s));
}

TEST_CASE("a redelivered order changes nothing, even one that failed when there was no stock") {
  SaleView view = fresh_view({.stock = 4});
  view.orders = {{.buyer = "a", .quantity = 1, .state = OrderState::failed, .sequence = 1}};
  Ledger ledger(view, {});
  rules::place(ledger, {.buyer = "a", .quantity = 1});
  rules::place(ledger, {.buyer = "b", .quantity = 1});
  rules::place(ledger, {.buyer = "b", .quantity = 1});
  const Update update = std::move(ledger).finish();
  CHECK(states_of(update) == std::vector{OrderState::placed});
}

TEST_CASE("a malformed order never reaches the store") {
  Ledger ledger(fresh_view({.stock = 4}), {});
  for (const std::int64_t quantity : {-5L, 0L, std::numeric_limits<std::int64_t>::min()}) {
    rules::place(ledger, {.buyer = "a", .quantity = quantity});
  }
  rules::place(ledger, {.buyer = "", .quantity = 1});
  const Update update = std::move(ledger).finish();
  CHECK(update.changes.empty());
  CHECK(update.sale.available == 4);
}

TEST_CASE("state names read back") {
  for (auto i = static_cast<int>(OrderState::refund_due); i >= 0; --i) {
    CHECK(parse_order_state(to_string(static_cast<OrderState>(i))) == static_cast<OrderState>(i));
  }
  CHECK(to_string(OrderState::refund_due) == "refund_due");
  CHECK(!parse_order_state("Placed"));
}

}  // namespace
}  // namespace seckill::test
