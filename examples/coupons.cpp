// StockCounter: a checkout service hands out 1,000 coupons from many threads, and takes one back
// when the card is declined.

#include <atomic>
#include <iostream>
#include <thread>
#include <vector>

#include <seckill/stock/stock_counter.hpp>

namespace {

class Checkout {
 public:
  bool pay_with_coupon(int customer) {
    if (!coupons_.try_take()) return false;
    if (charge_card(customer)) return true;
    static_cast<void>(coupons_.put_back());  // It was just taken, so this cannot overflow.
    return false;
  }

 private:
  static bool charge_card(int customer) { return customer % 10 != 0; }

  seckill::StockCounter coupons_{1000};
};

}  // namespace

int main() {
  Checkout checkout;
  std::atomic<int> redeemed = 0;
  std::vector<std::jthread> servers(4);
  for (std::jthread& server : servers) {
    server = std::jthread([&] {
      for (int customer = 0; customer < 5000; ++customer) {
        if (checkout.pay_with_coupon(customer)) ++redeemed;
      }
    });
  }
  servers.clear();
  std::cout << redeemed << " coupons redeemed by 20000 customers\n";
  return redeemed == 1000 ? 0 : 1;
}
