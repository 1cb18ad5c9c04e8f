// PeakShaver: a burst of text messages reaches a provider that takes 500 a second, 50 to a call.

#include <chrono>
#include <iostream>
#include <span>
#include <string>

#include <seckill/queue/peak_shaver.hpp>

int main() {
  using namespace std::chrono_literals;
  int calls = 0;
  seckill::PeakShaver<std::string> outbox(
      {.capacity = 200, .rate = {.tokens = 500, .per = 1s, .burst = 50}, .max_batch = 50},
      [&](std::span<std::string> /*messages*/) { ++calls; });

  int refused = 0;
  for (int order = 0; order < 300; ++order) {
    const std::string text = "Order " + std::to_string(order) + " has shipped";
    if (outbox.try_push(text) != seckill::Push::pushed) ++refused;
  }
  const auto unsent = outbox.shutdown(10s);
  std::cout << 300 - refused << " messages sent in " << calls << " calls, " << refused
            << " to try later\n";
  return unsent.empty() ? 0 : 1;
}
