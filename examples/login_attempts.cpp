// SlidingWindow: a login service allows five attempts per account in any 15 minutes. A token bucket
// would let more through as it refills.

#include <chrono>
#include <iostream>
#include <string>

#include <seckill/limit/keyed.hpp>
#include <seckill/limit/sliding_window.hpp>

int main() {
  using namespace std::chrono_literals;
  seckill::Keyed<std::string, seckill::SlidingWindow> attempts({.limit = 5, .per = 15min},
                                                               {.max_keys = 1'000'000});
  for (int attempt = 1; attempt <= 6; ++attempt) {
    if (const seckill::Decision decision = attempts.try_acquire("ann@example.com")) {
      std::cout << "checking the password; " << decision.remaining() << " attempts left\n";
    } else {
      const auto wait = std::chrono::ceil<std::chrono::minutes>(decision.retry_after());
      std::cout << "locked for " << wait.count() << " minutes\n";
    }
  }
}
