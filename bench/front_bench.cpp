// The front of the funnel: guards, tokens, challenges and the waiting room.

#include <array>
#include <bit>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <semaphore>
#include <string>
#include <thread>
#include <vector>

#include <absl/container/flat_hash_set.h>

#include "harness.hpp"
#include "ids.hpp"
#include "seckill/guard/blocklist.hpp"
#include "seckill/guard/circuit_breaker.hpp"
#include "seckill/guard/concurrency_limit.hpp"

#ifdef SECKILL_BENCH_OPENSSL
#include "seckill/openssl.hpp"
#endif

namespace seckill::bench {
namespace {

using namespace std::chrono_literals;

template <class Lock>
struct LockedSet {
  void add(const std::string& id) { blocked.insert(id); }
  bool contains(const std::string& id) {
    const Lock lock(mutex);
    return blocked.contains(id);
  }

  typename Lock::mutex_type mutex;
  absl::flat_hash_set<std::string> blocked;
};

template <class List>
void screen(Round& round) {
  List list;
  const auto& buyers = ids();
  for (std::size_t id = 0; id < id_count; id += 8) list.add(buyers[id]);
  expect_all(round, [&](std::size_t index) {
    return list.contains(buyers[index % id_count]) == (index % 8 == 0);
  });
}

void change_list(Round& round) {
  Blocklist list;
  const std::string& id = ids().front();
  expect_all(round, [&](std::size_t) { return list.add(id) && list.remove(id); });
}

void enter_limit(Round& round) {
  ConcurrencyLimit limit({.limit = 1000});
  expect_all(round, [&](std::size_t) { return limit.try_enter() != nullptr; });
}

void enter_semaphore(Round& round) {
  std::counting_semaphore<> permits(1000);
  expect_all(round, [&](std::size_t) {
    while (!permits.try_acquire()) std::this_thread::yield();  // It may fail spuriously.
    permits.release();
    return true;
  });
}

void enter_counter(Round& round) {
  std::mutex mutex;
  int in_flight = 0;
  expect_all(round, [&](std::size_t) {
    if (const std::lock_guard lock(mutex); in_flight < 1000) {
      ++in_flight;
    } else {
      return false;
    }
    const std::lock_guard lock(mutex);
    return in_flight-- > 0;
  });
}

void call_breaker(Round& round) {
  CircuitBreaker breaker;
  expect_all(round, [&](std::size_t) {
    auto attempt = breaker.try_enter();
    attempt.succeed();
    return static_cast<bool>(attempt);
  });
}

void refuse_at_breaker(Round& round) {
  CircuitBreaker breaker({.failures = 1, .open_for = 1h});
  breaker.try_enter().fail();
  expect_all(round, [&](std::size_t) { return !breaker.try_enter(); });
}

void call_locked_breaker(Round& round) {
  std::mutex mutex;
  bool open = false;
  std::uint64_t failed = 0;
  expect_all(round, [&](std::size_t) {
    if (const std::lock_guard lock(mutex); open) return false;
    const std::lock_guard lock(mutex);
    failed = failed << 1U & 1023U;
    open = std::popcount(failed) >= 5;
    return true;
  });
}

#ifdef SECKILL_BENCH_OPENSSL
constexpr std::string_view secret = "a key for the benchmark, and for nothing else";

std::vector<std::string> issue_to_all(const PurchaseToken& tokens) {
  std::vector<std::string> issued;
  for (const std::string& id : ids()) issued.push_back(*tokens.issue({"sale", id}, {}));
  return issued;
}

void issue_token(Round& round) {
  const auto tokens = *PurchaseToken::create({.keys = {std::string(secret)}});
  expect_all(round, [&](std::size_t index) {
    return tokens.issue({"sale", ids()[index % id_count]}, {}).ok();
  });
}

void ask_question(Round& round) {
  const auto challenge = *Challenge::create({.keys = {std::string(secret)}});
  expect_all(round, [&](std::size_t index) {
    return challenge.ask({"sale", ids()[index % id_count]}, {}).ok();
  });
}

void verify_token(Round& round) {
  const auto tokens = *PurchaseToken::create({.keys = {std::string(secret)}});
  const auto issued = issue_to_all(tokens);
  expect_all(round, [&](std::size_t index) {
    return tokens.verify(issued[index % id_count], {"sale", ids()[index % id_count]}) ==
           Check::valid;
  });
}

// The same tokens, checked by hand. Each thread keys a context once, and resets it for each call.
void verify_by_hand(Round& round) {
  const auto issued = issue_to_all(*PurchaseToken::create({.keys = {std::string(secret)}}));
  const detail::Handle<EVP_MAC, EVP_MAC_free> hmac(EVP_MAC_fetch(nullptr, "HMAC", nullptr));
  const auto bytes = [](std::string_view text) {
    return reinterpret_cast<const unsigned char*>(text.data());
  };
  const std::size_t valid = round.run_each([&](std::size_t /*thread*/) {
    detail::Handle<EVP_MAC_CTX, EVP_MAC_CTX_free> keyed(EVP_MAC_CTX_new(hmac.get()));
    std::string digest = "SHA256";
    const std::array settings{OSSL_PARAM_construct_utf8_string("digest", digest.data(), 0),
                              OSSL_PARAM_construct_end()};
    EVP_MAC_init(keyed.get(), bytes(secret), secret.size(), settings.data());
    return [&, context = std::move(keyed)](std::size_t index) {
      std::string raw;
      if (!absl::WebSafeBase64Unescape(issued[index % id_count], &raw)) return false;
      std::int64_t time = 0;
      std::memcpy(&time, raw.data(), sizeof time);
      const std::string message =
          detail::concat("token1:", time, ":4:sale", ids()[index % id_count]);
      std::array<unsigned char, 32> mac{};
      std::size_t size = 0;
      EVP_MAC_init(context.get(), nullptr, 0, nullptr);
      EVP_MAC_update(context.get(), bytes(message), message.size());
      EVP_MAC_final(context.get(), mac.data(), &size, mac.size());
      return CRYPTO_memcmp(mac.data(), raw.data() + sizeof time, 16) == 0 &&
             Clock().wall() - WallTime(Duration(time)) < 2min;
    };
  });
  round.check(valid == round.operations(), "every token was valid");
}

// A wrong answer costs what a right one does.
void verify_answer(Round& round) {
  const auto challenge =
      *Challenge::create({.keys = {std::string(secret)},
                          .min_time = 0s,
                          .attempts = std::make_shared<Keyed<std::string, TokenBucket>>(
                              TokenBucketOptions{.tokens = 1, .per = 1s, .burst = 1'000'000},
                              KeyedOptions{.max_keys = 1'000'000})});
  std::vector<std::string> tickets;
  for (const std::string& id : ids()) tickets.push_back(challenge.ask({"sale", id}, {})->ticket);
  expect_all(round, [&](std::size_t index) {
    return challenge.verify(tickets[index % id_count], "999", {"sale", ids()[index % id_count]}) ==
           Check::wrong_answer;
  });
}

// Nobody gets in, so every visit checks a ticket, finds its place and signs the next.
void visit_room(Round& round) {
  const auto room =
      *WaitingRoom::create({.sale = "sale", .keys = {std::string(secret)}, .admit = 100});
  const WallTime opens_at = Clock().wall() + 1h;
  std::vector<std::string> tickets;
  for (const std::string& id : ids()) tickets.push_back(room.visit({id, "", opens_at})->ticket);
  expect_all(round, [&](std::size_t index) {
    const auto turn = room.visit(
        {.buyer = ids()[index % id_count], .ticket = tickets[index % id_count], .sold_out = true});
    return turn->check == Check::valid && turn->place > 0;
  });
}
#endif

const Family front([](Table& table) {
  table.row("front/blocklist", {.operations = 1'000'000})
      .ours("Blocklist", screen<Blocklist>)
      .peer("flat_hash_set + mutex", screen<LockedSet<Exclusive>>)
      .peer("flat_hash_set + shared_mutex", screen<LockedSet<Shared>>);
  table.row("front/concurrency_limit", {.operations = 500'000})
      .ours("ConcurrencyLimit", enter_limit)
      .peer("counting_semaphore", enter_semaphore)
      .peer("counter + mutex", enter_counter);
  table.row("front/closed_breaker", {.operations = 1'000'000})
      .ours("CircuitBreaker", call_breaker)
      .peer("window + mutex", call_locked_breaker);
  const Work few{.operations = 50'000, .threads = {{1}, {2}}};
  table.row("front/open_breaker", few).ours("CircuitBreaker", refuse_at_breaker);
  table.row("front/blocklist add and remove", {.operations = 50'000, .threads = {{1}}})
      .ours("Blocklist", change_list);
#ifdef SECKILL_BENCH_OPENSSL
  table.row("front/token issue", few).ours("PurchaseToken", issue_token);
  table.row("front/challenge ask", few).ours("Challenge", ask_question);
  table.row("front/waiting room visit", few).ours("WaitingRoom", visit_room);
  table.row("front/token", {.operations = 50'000})
      .ours("PurchaseToken", verify_token)
      .peer("HMAC context per thread", verify_by_hand);
  table.row("front/challenge", {.operations = 50'000})
      .ours("Challenge", verify_answer)
      .reference("HMAC alone, with no answer or limiter", verify_by_hand);
#endif
});

}  // namespace
}  // namespace seckill::bench
