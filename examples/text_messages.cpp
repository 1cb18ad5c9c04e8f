// PeakShaver: a burst of text messages reaches a provider that takes 500 a second, 50 to a call.

#include <chrono>
#include <cstddef>
#include <iostream>
#include <span>
#include <string>
#include <vector>

#include <seckill/queue/peak_shaver.hpp>

int main() {
  using namespace std::chrono_literals;
  int calls = 0;
  seckill::PeakShaver<std::string> outbox(
      {.capacity = 200, .rate = {.tokens = 500, .per = 1s, .burst = 50}, .max_batch = 50},
      [&](std::span<std::string> /*messages*/) { ++calls; });

  std::vector<std::string> texts(300);
  for (std::size_t order = 0; order < texts.size(); ++order) {
    texts[order] = "Order " + std::to_string(order) + " has shipped";
  }
  const std::size_t accepted = outbox.try_push_batch(texts);
  const auto unsent = outbox.shutdown(10s);
  std::cout << accepted << " messages sent in " << calls << " calls, " << texts.size() - accepted
            << " to try later\n";
  return unsent.empty() ? 0 : 1;
}
