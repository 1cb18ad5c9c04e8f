// TokenBucket and Keyed: an HTTP service limits each API key and the whole site, and fills in the
// headers of a 429.

#include <chrono>
#include <iostream>
#include <string>
#include <string_view>

#include <seckill/limit/keyed.hpp>
#include <seckill/limit/token_bucket.hpp>

namespace {

using namespace std::chrono_literals;

class Gateway {
 public:
  std::string handle(std::string_view api_key) {
    // The client's own limit comes first, so that a greedy one spends none of the site's tokens.
    const seckill::Decision own = clients_.try_acquire(api_key);
    const seckill::Decision decision = own ? site_.try_acquire() : own;
    if (decision) return "200, RateLimit-Remaining: " + std::to_string(own.remaining());
    const auto wait = std::chrono::ceil<std::chrono::seconds>(decision.retry_after());
    return "429, Retry-After: " + std::to_string(wait.count());
  }

 private:
  seckill::TokenBucket site_{{.tokens = 5000, .per = 1s, .burst = 500}};
  seckill::Keyed<std::string, seckill::TokenBucket> clients_{
      {.tokens = 10, .per = 1min, .burst = 3}, {.max_keys = 100'000}};
};

}  // namespace

int main() {
  Gateway gateway;
  for (const char* key : {"acme", "acme", "acme", "acme", "globex"}) {
    std::cout << key << ": " << gateway.handle(key) << '\n';
  }
}
