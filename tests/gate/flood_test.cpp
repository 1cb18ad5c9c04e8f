// How a gate holds back a crowd, with limiters and with the bound on its backlog.

#include <stdexcept>
#include <vector>

#include "gate/stepped_gate.hpp"
#include "seckill/limit/keyed.hpp"
#include "seckill/limit/token_bucket.hpp"
#include "support/catch.hpp"

namespace seckill::test {
namespace {

TEST_CASE_METHOD(Stepped, "only a purchase that might win spends tokens") {
  const TokenBucketOptions hourly{.tokens = 1, .per = 1h, .burst = 1};
  const auto global =
      std::make_shared<TokenBucket>(TokenBucketOptions{.tokens = 1, .per = 1s, .burst = 2}, clock);
  using PerBuyer = Keyed<std::string, TokenBucket>;
  const auto each = std::make_shared<PerBuyer>(hourly, KeyedOptions{100}, clock);
  StockGate& gate = open({.limiter = global, .buyer_limiter = each});
  CHECK((gate.buy({"ann"}) == stored && gate.buy({"ann"}) == duplicate));
  CHECK(gate.buy({"ann", "second"}) == throttled);
  CHECK((gate.buy({"bob"}) == stored && gate.buy({"cy"}) == throttled));
  clock.advance(2s);
  CHECK((gate.buy({"cy"}) == stored && gate.buy({"dee"}) == sold_out));
  CHECK(global->peek().remaining() == 1);
}

// Answers when the test says so, as a limiter on a server does.
struct LateLimiter {
  using Done = absl::AnyInvocable<void(Decision) &&>;
  static Decision try_acquire() { throw std::logic_error("a gate must not block on a limiter"); }
  static Decision peek() { return try_acquire(); }
  void try_acquire_async(std::int64_t /*tokens*/, Done done) { asked.push_back(std::move(done)); }
  void peek_async(std::int64_t tokens, Done done) { try_acquire_async(tokens, std::move(done)); }

  std::vector<Done> asked;
};

TEST_CASE_METHOD(Stepped, "a purchase is judged again when a remote limiter has answered") {
  const auto limiter = std::make_shared<LateLimiter>();
  open({.limiter = limiter});
  for (const char* buyer : {"ann", "ann", "ann", "bob", "cy"}) start({buyer});
  const auto tell = [&](std::size_t i, Decision decision) {
    std::move(limiter->asked.at(i))(decision);
  };
  tell(0, detail::no_objection);
  tell(1, detail::no_objection);
  workers->step();
  tell(2, detail::no_objection);
  tell(3, Decision::unavailable());
  must(opened->shutdown(0s));
  tell(4, detail::no_objection);
  CHECK(answers == decltype(answers){stored, in_doubt, duplicate, busy, busy});
  CHECK(opened->available() == 2);
}

TEST_CASE_METHOD(Stepped, "a flood does not queue for a remote limiter") {
  const auto limiter = std::make_shared<LateLimiter>();
  open({.limiter = limiter});
  start_many(0, 2000);
  CHECK((limiter->asked.size() == 512 && opened->stats().count(busy) == 2000 - 512));
  for (auto& done : std::exchange(limiter->asked, {})) std::move(done)(Decision::table_full(1s));
  const auto& next = start({"ann"});
  std::move(limiter->asked.at(0))(detail::no_objection);
  workers->step();
  CHECK((next == stored && opened->stats().count(throttled) == 512));
}

TEST_CASE_METHOD(Stepped, "the backlog holds what the backend stores in batch_time") {
  shop->add_stock(100'000);
  StockGate& gate = open({.max_backlog = 1000});
  int next = 0;
  const auto backlog_after_batch_of = [&](Duration took) {
    shop->after_commit = [&](auto&) { clock.advance(took); };
    workers->step();
    start_many(std::exchange(next, next + 1500), 1500);
    return gate.stats().backlog;
  };
  CHECK(backlog_after_batch_of(0s) == 1000);
  CHECK((answers.back() == busy && gate.available() == 99'003));
  CHECK(backlog_after_batch_of(10ms) == 500);
  CHECK(backlog_after_batch_of(1s) == 256);
  CHECK(backlog_after_batch_of(1ms) == 1000);
  shop->after_commit = [](auto&) {};
}

}  // namespace
}  // namespace seckill::test
