// Seeded runs of each limiter beside a brute-force model. Every figure of every answer must match.

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <map>
#include <random>
#include <vector>

#include "seckill/limit/keyed.hpp"
#include "seckill/limit/sliding_window.hpp"
#include "seckill/limit/token_bucket.hpp"
#include "seckill/testing/manual_clock.hpp"
#include "support/catch.hpp"

namespace seckill {
namespace {

__extension__ using Wide = __int128;

class Dice {
 public:
  explicit Dice(int seed) : engine_(static_cast<std::uint64_t>(seed)) {}

  std::int64_t below(std::int64_t bound) {
    return static_cast<std::int64_t>(engine_() % static_cast<std::uint64_t>(bound));
  }

  // From 1 to `most`, with every order of magnitude about as likely.
  std::int64_t up_to(std::int64_t most) {
    return 1 + below(std::min(most, std::int64_t{1} << below(63)));
  }

  // Mostly a possible count.
  std::int64_t count(std::int64_t most) {
    if (below(20) == 0) return below(2) == 0 ? most + 1 : -below(2);
    return below(2) == 0 ? 1 : up_to(most);
  }

  // The next step of the clock. Some land just before or on the end of the last refusal.
  Duration step(Duration per, Duration retry_after, bool may_step_back) {
    constexpr std::int64_t longest = std::int64_t{1} << 54;  // 208 days
    const std::int64_t period = std::min(per.count(), longest);
    switch (below(8)) {
      case 0:
        return Duration(up_to(longest));
      case 1:
        return Duration(may_step_back ? -up_to(period) : 0);
      case 2:
      case 3:
        return Duration(std::clamp<std::int64_t>(retry_after.count() - below(2), 0, longest));
      case 4:
        return Duration(0);
      default:
        return Duration(up_to(period) / 8);
    }
  }

 private:
  std::mt19937_64 engine_;
};

// The shortest wait after which `holds(wait)`, found by bisection, or Duration::max().
template <class Predicate>
Duration shortest_wait(Predicate holds) {
  std::int64_t low = 0;
  std::int64_t high = holds(0) ? 0 : Duration::max().count();
  while (low < high) {
    const std::int64_t middle = low + (high - low) / 2;
    if (holds(middle)) {
      high = middle;
    } else {
      low = middle + 1;
    }
  }
  return Duration(low);
}

// A model knows only how many tokens are free at an instant. All else is derived by search.
template <class Model>
Decision ask_model(Model& model, Duration now, std::int64_t n, bool taking) {
  const auto wait_for = [&](std::int64_t tokens) {
    return shortest_wait([&](Wide wait) { return model.free_at(now.count() + wait) >= tokens; });
  };
  const auto left = [&] { return model.free_at(now.count()); };
  if (n < 1 || n > model.most()) return Decision::impossible(left(), wait_for(model.most()));
  if (left() < n) return Decision::later(left(), wait_for(n), wait_for(model.most()));
  if (taking) model.take(now.count(), n);
  return Decision::granted(left(), wait_for(model.most()));
}

// The textbook bucket: a level, in tokens × period, as of the last grant.
struct BucketModel {
  std::int64_t most() const { return options.burst; }
  Wide level_at(Wide time) const {
    return std::min(level + (time - since) * options.tokens, Wide{most()} * options.per.count());
  }
  std::int64_t free_at(Wide time) const {
    return static_cast<std::int64_t>(std::max<Wide>(level_at(time), 0) / options.per.count());
  }
  void take(Wide time, std::int64_t n) {
    level = level_at(time) - Wide{n} * options.per.count();
    since = time;
  }

  TokenBucketOptions options;
  Wide since = 0;
  Wide level = Wide{options.initial.value_or(options.burst)} * options.per.count();
};

// A list of grants, added up afresh for each question.
struct WindowModel {
  struct Grant {
    Wide expires;
    std::int64_t tokens;
  };

  std::int64_t most() const { return options.limit; }
  std::int64_t free_at(Wide time) const {
    std::int64_t left = most();
    for (const Grant& grant : log) left -= grant.expires > time ? grant.tokens : 0;
    return left;
  }
  void take(Wide time, std::int64_t n) {
    latest = std::max(latest, time);
    std::erase_if(log, [&](const Grant& grant) { return grant.expires <= latest; });
    log.push_back({latest + options.per.count(), n});
  }

  SlidingWindowOptions options;
  Wide latest = Duration::min().count();
  std::vector<Grant> log{};
};

void require_same(const Decision& ours, const Decision& model) {
  REQUIRE(ours.verdict() == model.verdict());
  REQUIRE(ours.remaining() == model.remaining());
  REQUIRE(ours.retry_after().count() == model.retry_after().count());
  REQUIRE(ours.reset_after().count() == model.reset_after().count());
}

template <class Limiter, class Model>
void follow_model(Dice& dice, Model model) {
  ManualClock clock;
  Limiter limiter(model.options, clock);
  Duration retry_after{};
  for (int step = 0; step < 150; ++step) {
    clock.advance(dice.step(model.options.per, retry_after, true));
    const std::int64_t n = dice.count(model.most());
    const bool taking = dice.below(5) > 0;
    const Decision ours = taking ? limiter.try_acquire(n) : limiter.peek(n);
    require_same(ours, ask_model(model, clock.now(), n, taking));
    retry_after = ours.retry_after();
  }
}

// `pace(retry_after)` is the next step of the clock.
template <class Limiter, class Model, class Pace>
void follow_model_per_key(Dice& dice, const Model& fresh, std::int64_t max_keys, int steps,
                          Pace pace) {
  ManualClock clock;
  Keyed<std::int64_t, Limiter> limiter(fresh.options, {.max_keys = max_keys}, clock);
  std::map<std::int64_t, Model> in_use;
  Duration latest{};
  Duration retry_after{};
  for (int step = 0; step < steps; ++step) {
    const Duration change = pace(retry_after);
    // Each shard stays at the latest time it saw. trim() shows that time to them all.
    if (change < Duration::zero()) limiter.trim();
    clock.advance(change);
    latest = std::max(latest, clock.now());
    std::erase_if(in_use, [&](const auto& entry) {
      return entry.second.free_at(latest.count()) == fresh.most();
    });
    const std::int64_t key = dice.below(3 * max_keys);
    const std::int64_t n = 1 + dice.below(fresh.most());
    const Decision ours = limiter.try_acquire(key, n);
    if (!in_use.contains(key) && std::ssize(in_use) == max_keys) {
      REQUIRE(ours.verdict() == Verdict::table_full);
    } else {
      require_same(ours, ask_model(in_use.emplace(key, fresh).first->second, latest, n, true));
    }
    REQUIRE(limiter.size() <= static_cast<std::size_t>(max_keys));
    retry_after = ours.retry_after();
  }
}

// Many keys, which fall idle about as fast as new ones come.
template <class Limiter, class Model>
void follow_crowd(Dice& dice, const Model& fresh) {
  const std::int64_t max_keys = 1 + dice.below(200);
  follow_model_per_key<Limiter>(dice, fresh, max_keys, 1500, [&](Duration) {
    return Duration(dice.below(fresh.options.per.count() / max_keys));
  });
}

// A few keys, on a clock that leaps both ways.
template <class Limiter, class Model>
void follow_leaps(Dice& dice, const Model& fresh) {
  follow_model_per_key<Limiter>(dice, fresh, 1 + dice.below(4), 150, [&](Duration retry_after) {
    return dice.step(fresh.options.per, retry_after, true);
  });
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
    follow_model<TokenBucket>(dice, BucketModel{options});
  }
}

TEST_CASE("model: the window, at any limit, over long idles and steps back") {
  for (int seed = 0; seed < 200; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    follow_model<SlidingWindow>(dice, WindowModel{any_window(dice)});
  }
}

TEST_CASE("model: forgetting keys changes no answer, and the table is full only when it is") {
  for (int seed = 0; seed < 10; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    const Duration per(1000 + dice.below(1'000'000'007));
    follow_crowd<TokenBucket>(dice, BucketModel{{.tokens = 3, .per = per, .burst = 7}});
    follow_crowd<SlidingWindow>(dice, WindowModel{{.limit = 4, .per = per}});
  }
}

TEST_CASE("model: keyed limiters, at any rate, over long idles and steps back") {
  for (int seed = 0; seed < 100; ++seed) {
    CAPTURE(seed);
    Dice dice(seed);
    follow_leaps<TokenBucket>(dice, BucketModel{any_bucket(dice)});
    follow_leaps<SlidingWindow>(dice, WindowModel{any_window(dice)});
  }
}

}  // namespace seckill
