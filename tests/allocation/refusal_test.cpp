// A program of its own, since it replaces the allocator.

#include <cstddef>
#include <cstdlib>
#include <new>
#include <span>
#include <string>
#include <vector>

#include "reserve/local_shop.hpp"
#include "seckill/limit/keyed.hpp"
#include "seckill/limit/token_bucket.hpp"
#include "support/catch.hpp"
#include "support/shop.hpp"

namespace {
thread_local std::size_t allocations = 0;
[[maybe_unused]] thread_local std::size_t failing_allocation = 0;
}  // namespace

#if defined(__has_feature)
#if __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define SECKILL_SANITIZED
#endif
#endif

#ifdef SECKILL_SANITIZED
// A sanitizer owns operator new, and calls this.
// NOLINTNEXTLINE(bugprone-reserved-identifier, readability-identifier-naming)
extern "C" void __sanitizer_malloc_hook(const volatile void* /*block*/, std::size_t /*size*/) {
  ++allocations;
}
#else
[[gnu::noinline]] void* operator new(std::size_t size) {
  if (++allocations == failing_allocation) throw std::bad_alloc();
  if (void* block = std::malloc(size)) return block;
  throw std::bad_alloc();
}
[[gnu::noinline]] void operator delete(void* block) noexcept { std::free(block); }
[[gnu::noinline]] void operator delete(void* block, std::size_t /*size*/) noexcept {
  std::free(block);
}
#endif

namespace seckill::test {
namespace {

// Whether 10,000 different buyers, with ids too long for a string's own buffer, all hear `outcome`
// without one allocation.
bool refuses_for_free(Sale& sale, Outcome outcome, std::int64_t quantity = 1,
                      std::span<const Line> lines = {}) {
  std::vector<std::string> buyers(10'000, std::string(40, 'x'));
  for (std::size_t i = 0; i < buyers.size(); ++i) buyers[i] += std::to_string(i);
  const std::size_t before = allocations;
  std::size_t heard = 0;
  const auto count = [&](Reply reply) { heard += reply.outcome == outcome ? 1 : 0; };
  for (const std::string& buyer : buyers) {
    count(sale.buy({.buyer = buyer, .key = buyer, .quantity = quantity, .lines = lines}));
    sale.buy_async({.buyer = buyer, .quantity = quantity, .lines = lines}, count);
  }
  return allocations == before && heard == 2 * buyers.size();
}

TEST_CASE("refusing a buyer allocates nothing") {
  Shop shop;
  const auto sale = shop.open({.stock = 2, .max_backlog = 1, .opens_at = WallTime(1s)});
  CHECK(refuses_for_free(*sale, Outcome::not_open));
  shop.clock.set(1s);
  CHECK(refuses_for_free(*sale, Outcome::invalid, 0));
  CHECK(refuses_for_free(*sale, Outcome::quota_exceeded, 2));

  const std::size_t before = allocations;
  const Outcome first = sale->buy({.buyer = "a winner, whose id has to be kept"}).outcome;
  REQUIRE(allocations > before);  // So the count works.
  CHECK(first == Outcome::queued);
  CHECK(refuses_for_free(*sale, Outcome::busy));
  settle(*sale);
  CHECK(buy(*sale, 2) == Outcome::queued);
  CHECK(refuses_for_free(*sale, Outcome::sold_out));
}

TEST_CASE("nor does refusing the longest cart, for one item that is sold out while others sell") {
  std::vector<Item> items;
  std::vector<Line> cart;
  items.reserve(max_lines);
  cart.reserve(max_lines);
  for (std::size_t i = 0; i < max_lines; ++i) {
    items.push_back({.id = "an item with a long name, " + std::to_string(i), .stock = 1});
  }
  for (const Item& item : items) cart.push_back({item.id});
  Shop shop;
  const auto sale = shop.open({.max_per_buyer = max_lines, .items = items});
  REQUIRE(sale->buy({.buyer = "ann", .lines = {&cart.back(), 1}}).outcome == Outcome::queued);
  CHECK(refuses_for_free(*sale, Outcome::sold_out, 1, cart));
  CHECK(sale->buy({.buyer = "bob", .lines = {cart.data(), 1}}).outcome == Outcome::queued);
  cart.back().item = "no such item";
  CHECK(refuses_for_free(*sale, Outcome::invalid, 1, cart));
}

#ifndef SECKILL_SANITIZED
TEST_CASE("reservations that run out of memory say so, and lose no order") {
  int failures = 0;
  for (std::size_t allowed = 0; allowed < 40; ++allowed) {
    LocalShop shop;
    shop.open();
    REQUIRE(shop.buy({"ann"}).outcome == Outcome::queued);
    const Place place = shop.local->last_snapshot().place;
    failing_allocation = allocations + allowed + 1;
    const Outcome heard = shop.buy({"bob"}).outcome;
    const absl::Status status = shop.local->reset(place.generation, shop.sale).status();
    failing_allocation = 0;
    REQUIRE(shop.errors().size() == (heard == Outcome::busy ? 1 : 0));
    REQUIRE((status.ok() || absl::IsResourceExhausted(status)));
    failures += status.ok() ? 0 : 1;
    shop.load();
    REQUIRE(shop.queued_buyers() == (heard == Outcome::queued ? "ann bob " : "ann "));
    REQUIRE(shop.local->available("") == (heard == Outcome::queued ? 98 : 99));
  }
  CHECK(failures > 0);
}
#endif

TEST_CASE("throttling a crowd allocates nothing") {
  Shop shop;
  const TokenBucketOptions one{.tokens = 1, .per = 1h, .burst = 1};
  const auto sale = shop.open({.stock = 2,
                               .limiter = std::make_shared<TokenBucket>(one, shop.clock),
                               .buyer_limiter = std::make_shared<Keyed<std::string, TokenBucket>>(
                                   one, KeyedOptions{.max_keys = 100'000}, shop.clock)});
  CHECK(buy(*sale, 1) == Outcome::queued);
  CHECK(refuses_for_free(*sale, Outcome::throttled));
}

}  // namespace
}  // namespace seckill::test
