// SlidingWindow: a login service allows five attempts per account in any 15 minutes, and starts
// afresh after a right password. A token bucket would let more through as it refills.

#include <chrono>
#include <iostream>
#include <string>
#include <string_view>

#include <seckill/limit/keyed.hpp>
#include <seckill/limit/sliding_window.hpp>

int main() {
  using namespace std::chrono_literals;
  seckill::Keyed<std::string, seckill::SlidingWindow> attempts({.limit = 5, .per = 15min},
                                                               {.max_keys = 1'000'000});
  const std::string account = "ann@example.com";
  for (const std::string_view typed : {"1", "2", "open sesame", "3", "4", "5", "6", "7", "8"}) {
    const seckill::Decision decision = attempts.try_acquire(account);
    if (decision && typed == "open sesame") {
      attempts.reset(account);
      std::cout << "welcome\n";
    } else if (decision) {
      std::cout << "wrong password; " << decision.remaining() << " attempts left\n";
    } else {
      const auto wait = std::chrono::ceil<std::chrono::minutes>(decision.retry_after());
      std::cout << "locked for " << wait.count() << " minutes\n";
    }
  }
}
