// IdempotencyMap: a payments API honours the Idempotency-Key header. A retry gets the first answer.

#include <chrono>
#include <functional>
#include <iostream>
#include <string>
#include <string_view>

#include <seckill/idempotency/idempotency_map.hpp>

namespace {

using namespace std::chrono_literals;

class Payments {
 public:
  std::string post(std::string_view idempotency_key, std::string_view body) {
    auto claim = calls_.begin(idempotency_key, std::hash<std::string_view>{}(body));
    switch (claim.outcome()) {
      case seckill::Begin::replay:
        return *claim.result() + " (replayed)";
      case seckill::Begin::in_progress:
        return "409 still working on it";
      case seckill::Begin::mismatch:
        return "422 this key was used for another request";
      case seckill::Begin::full:
        return "503 try later";
      case seckill::Begin::fresh:
        break;
    }
    const std::string response = "201 charge " + std::to_string(++charges_);
    return claim.complete(response) ? response : "409 a retry has taken over";
  }

 private:
  seckill::IdempotencyMap<std::string, std::string> calls_{
      {.capacity = 100'000, .ttl = 24h, .lease = 30s}};
  int charges_ = 0;
};

}  // namespace

int main() {
  Payments payments;
  for (const char* body : {"5 EUR", "5 EUR", "500 EUR"}) {
    std::cout << body << ": " << payments.post("key-1", body) << '\n';
  }
}
