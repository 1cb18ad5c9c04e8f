// Seeded runs of each limiter beside a brute-force model. Every figure of every answer must match.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <map>
#include <set>

#include "limit/models.hpp"
#include "seckill/limit/keyed.hpp"
#include "seckill/limit/sliding_window.hpp"
#include "seckill/limit/token_bucket.hpp"
#include "seckill/testing/manual_clock.hpp"
#include "support/catch.hpp"

namespace seckill::test {
namespace {

template <class Limiter, class Model>
void follow_model(Dice& dice, Model model, decltype(Model::options) (*any_rate)(Dice&)) {
  ManualClock clock;
  Limiter limiter(model.options, clock);
  Duration retry_after{};
  for (int step = 0; step < 150; ++step) {
    clock.advance(dice.step(model.options.per, retry_after, true));
    const std::int64_t n = dice.count(model.most());
    if (const std::int64_t change = dice.below(40); change < 5) {
      limiter.put_back(n);
      model.put_back(clock.now().count(), n);
    } else if (change == 5) {
      limiter.reset();
      model.reset(clock.now().count());
    } else if (change == 6) {
      model.set_rate(clock.now().count(), any_rate(dice));
      REQUIRE(limiter.set_rate(model.options).ok());
    }
    const bool taking = dice.below(5) > 0;
    const Decision ours = taking ? limiter.try_acquire(n) : limiter.peek(n);
    require_same(ours, ask_model(model, clock.now(), n, taking));
    retry_after = ours.retry_after();
  }
}

// A model for each key that is not idle, or has a rate of its own.
template <class Model>
struct TableModel {
  bool idle(const Model& model) const { return model.free_at(now) == model.most(); }
  void forget_idle() {
    std::erase_if(keys,
                  [&](const auto& key) { return !own.contains(key.first) && idle(key.second); });
  }
  bool full() const { return std::ssize(keys) - std::ssize(own) == max_keys; }
  Model& at(std::int64_t key) { return keys.emplace(key, fresh).first->second; }
  void convert(Model& model, const decltype(Model::options)& rate) const {
    if (idle(model)) {
      model = Model{rate};
    } else {
      model.set_rate(now, rate);
    }
  }

  Model fresh;
  std::int64_t max_keys;
  std::int64_t now = 0;
  std::map<std::int64_t, Model> keys{};
  std::set<std::int64_t> own{};
};

// Now and then, makes one of the other calls on both.
template <class Model>
void amend(Dice& dice, auto& limiter, TableModel<Model>& table, std::int64_t key, auto any_rate) {
  const std::int64_t change = dice.below(60);
  if (change < 8) {
    const std::int64_t n = dice.count(table.at(key).most());
    limiter.put_back(key, n);
    table.at(key).put_back(table.now, n);
  } else if (change < 10) {
    limiter.reset(key);
    table.at(key).reset(table.now);
  } else if (change == 10) {
    table.fresh = Model{any_rate(dice)};
    REQUIRE(limiter.set_rate(table.fresh.options).ok());
    for (auto& [each, model] : table.keys) {
      if (!table.own.contains(each)) table.convert(model, table.fresh.options);
    }
  } else if (change < 13) {
    table.convert(table.at(key), any_rate(dice));
    table.own.insert(key);
    REQUIRE(limiter.set_rate(key, table.at(key).options).ok());
  } else if (change < 20) {
    const bool stuck = table.own.contains(key) && !table.idle(table.at(key)) && table.full();
    REQUIRE(absl::IsResourceExhausted(limiter.clear_rate(key)) == stuck);
    if (!stuck && table.own.erase(key) > 0) table.convert(table.at(key), table.fresh.options);
  }
  table.forget_idle();
}

// `pace(retry_after)` is the next step of the clock.
template <class Limiter, class Model>
void follow_model_per_key(Dice& dice, std::int64_t max_keys, int steps, auto any_rate, auto pace) {
  ManualClock clock;
  TableModel<Model> table{Model{any_rate(dice)}, max_keys};
  Keyed<std::int64_t, Limiter> limiter(table.fresh.options, {.max_keys = max_keys}, clock);
  Duration retry_after{};
  for (int step = 0; step < steps; ++step) {
    const Duration change = pace(table.fresh.options.per, retry_after);
    // A table never steps back past its latest sweep, so one is made now.
    if (change < Duration::zero()) limiter.trim();
    clock.advance(change);
    table.now = std::max(table.now, clock.now().count());
    table.forget_idle();
    amend(dice, limiter, table, dice.below(3 * max_keys), any_rate);
    const std::int64_t key = dice.below(3 * max_keys);
    const bool known = table.keys.contains(key);
    const std::int64_t n = 1 + dice.below(known ? table.at(key).most() : table.fresh.most());
    if (known) {
      require_same(limiter.peek(key, n), ask_model(table.at(key), Duration(table.now), n, false));
    }
    const Decision ours = limiter.try_acquire(key, n);
    if (!known && table.full()) {
      REQUIRE(ours.verdict() == Verdict::table_full);
    } else {
      require_same(ours, ask_model(table.at(key), Duration(table.now), n, true));
    }
    REQUIRE(limiter.size() <= static_cast<std::size_t>(max_keys));
    retry_after = ours.retry_after();
  }
}

// Many keys, which fall idle about as fast as new ones come.
template <class Limiter, class Model>
void follow_crowd(Dice& dice, auto any_rate) {
  const std::int64_t max_keys = 1 + dice.below(200);
  follow_model_per_key<Limiter, Model>(dice, max_keys, 1500, any_rate, [&](Duration per, Duration) {
    return Duration(dice.below(per.count() / max_keys));
  });
}

// A few keys, on a clock that leaps both ways.
template <class Limiter, class Model>
void follow_leaps(Dice& dice, auto any_rate) {
  follow_model_per_key<Limiter, Model>(
      dice, 1 + dice.below(4), 150, any_rate,
      [&](Duration per, Duration retry_after) { return dice.step(per, retry_after, true); });
}

Duration some_period(Dice& dice) { return Duration(100'000'000 + dice.below(1'000'000'007)); }

TokenBucketOptions small_bucket(Dice& dice) {
  return {.tokens = 1 + dice.below(4), .per = some_period(dice), .burst = 1 + dice.below(9)};
}

SlidingWindowOptions small_window(Dice& dice) {
  return {.limit = 1 + dice.below(6), .per = some_period(dice)};
}

TokenBucketOptions any_bucket(Dice& dice) {
  return {.tokens = dice.up_to(TokenBucketOptions::max_count),
          .per = Duration(dice.up_to(Duration::max().count())),
          .burst = dice.up_to(TokenBucketOptions::max_count)};
}

SlidingWindowOptions any_window(Dice& dice) {
  return {.limit = dice.up_to(dice.below(2) == 0 ? 40 : SlidingWindowOptions::max_limit),
          .per = Duration(dice.up_to(Duration::max().count()))};
}

}  // namespace

TEST_CASE("model: the bucket, at any rate, over long idles and steps back") {
  for (int seed = 0; seed < 300; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    TokenBucketOptions options = any_bucket(dice);
    if (seed % 2 == 0) options.initial = dice.below(options.burst + 1);
    follow_model<TokenBucket>(dice, BucketModel{options}, any_bucket);
  }
}

TEST_CASE("model: the window, at any limit, over long idles and steps back") {
  for (int seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    follow_model<SlidingWindow>(dice, WindowModel{any_window(dice)}, any_window);
  }
}

TEST_CASE("model: forgetting keys changes no answer, and the table is full only when it is") {
  for (int seed = 0; seed < 10; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    follow_crowd<TokenBucket, BucketModel>(dice, small_bucket);
    follow_crowd<SlidingWindow, WindowModel>(dice, small_window);
  }
}

TEST_CASE("model: keyed limiters, at any rate, over long idles and steps back") {
  for (int seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    follow_leaps<TokenBucket, BucketModel>(dice, any_bucket);
    follow_leaps<SlidingWindow, WindowModel>(dice, any_window);
  }
}

}  // namespace seckill::test
