// A winner does not pay, their unit is resold, and their money arrives too late. A manual clock
// stands in for the quarter of an hour.

#include <chrono>
#include <iostream>
#include <memory>

#include <seckill/sale/sale.hpp>
#include <seckill/store/memory_store.hpp>
#include <seckill/testing/manual_clock.hpp>

int main() {
  using namespace std::chrono_literals;
  using namespace seckill;

  ManualClock clock;
  const auto sale =
      Sale::open(
          std::make_shared<MemoryStore>(),
          {.id = "ticket", .stock = 1, .journal = no_journal, .pay_within = 15min, .clock = clock})
          .value();
  const auto buy = [&](const char* buyer) {
    const Reply reply = sale->buy({.buyer = buyer});
    std::cout << buyer << " buys: " << to_string(reply.outcome)
              << (reply.holds_remain ? ", but a hold may yet expire\n" : "\n");
  };
  const auto pay = [&](const char* buyer, const char* payment_id) {
    const Payment told = sale->confirm_payment({.buyer = buyer}, payment_id).value();
    std::cout << buyer << " pays: " << to_string(told) << '\n';
    return told;
  };

  buy("ann");
  buy("bob");
  if (!sale->drain(5s).ok()) return 1;

  clock.advance(15min);
  if (!sale->drain(5s).ok()) return 1;  // Spares waiting for the next sweep.
  std::cout << "15 minutes later, ann's order is "
            << to_string(sale->order_state({.buyer = "ann"}).value()) << '\n';
  buy("bob");
  const bool resold = pay("bob", "pay-1") == Payment::paid;
  return resold && pay("ann", "pay-2") == Payment::refund_due ? 0 : 1;
}
