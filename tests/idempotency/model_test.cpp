// The set and the map against brute-force models. The seed fixes every call and every answer.

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>
#include <map>
#include <optional>
#include <random>
#include <vector>

#include <absl/numeric/int128.h>

#include "seckill/idempotency/idempotency_map.hpp"
#include "seckill/idempotency/idempotency_set.hpp"
#include "seckill/testing/manual_clock.hpp"
#include "support/catch.hpp"

namespace seckill {
namespace {

using namespace std::chrono_literals;

constexpr Duration decade = 24h * 3650;
constexpr std::uint64_t seeds = 42;

// Draws keys and moves time: mostly a little, now and then by years or backwards. Seeds pair each
// kind of ttl with a start near zero and near either end of the clock's range.
class Traffic {
 public:
  explicit Traffic(std::uint64_t seed)
      : random_(seed), capacity_(1 + below(seed % 2 == 0 ? 8 : 200)) {
    const Duration usual(6 * capacity_);
    ttl_ = std::array{usual, usual, usual, usual, 1ns, decade + usual, Duration::max()}[seed % 7];
    clock.set(std::array{Duration(-1us), Duration::min() + 1h, Duration::max() - 3us}[seed % 3]);
  }

  std::uint64_t below(std::uint64_t bound) { return random_() % bound; }
  std::uint64_t key() { return below(3 * capacity_); }
  std::size_t capacity() const { return capacity_; }
  Duration ttl() const { return ttl_; }

  // Duration::max(), which the clock never reaches here, if that is past the end of time.
  Duration after(Duration span) const {
    const absl::int128 sum = absl::int128(clock.now().count()) + span.count();
    return sum > Duration::max().count() ? Duration::max() : clock.now() + span;
  }

  // An expired key may or may not have been dropped, which shows once the clock steps back. So
  // before it does, size() drops them all.
  template <class Subject, class Model>
  void pass_time(const Subject& subject, Model& model) {
    const std::uint64_t dice = below(2000);
    if (dice < 4) {
      REQUIRE(subject.size() == model.size());
      clock.advance(-Duration(below(12 * capacity_)));
    } else {
      clock.set(std::min(after(dice == 4 ? decade : Duration(below(3))), Duration::max() - 1ns));
    }
    std::erase_if(model, [&](const auto& entry) { return entry.second.expires <= clock.now(); });
  }

  ManualClock clock;

 private:
  std::mt19937_64 random_;
  std::size_t capacity_;
  Duration ttl_{};
};

struct ModelEntry {
  Duration expires{};
  Duration lease_ends{};
  std::uint64_t fingerprint = 0;
  std::size_t owner = 0;
  std::optional<int> result{};
};

TEST_CASE("the set agrees with its model") {
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    Traffic traffic(seed);
    const auto ttl = seed % 5 == 0 ? std::nullopt : std::optional(traffic.ttl());
    IdempotencySet<std::uint64_t> set({.capacity = traffic.capacity(), .ttl = ttl}, traffic.clock);
    std::map<std::uint64_t, ModelEntry> model;
    for (int step = 0; step < 4000; ++step) {
      traffic.pass_time(set, model);
      const std::uint64_t key = traffic.key();
      const std::uint64_t action = traffic.below(8);
      if (action == 0) {
        REQUIRE(set.erase(key) == (model.erase(key) == 1));
      } else if (action == 1) {
        REQUIRE(set.contains(key) == model.contains(key));
      } else if (model.contains(key)) {
        REQUIRE(set.insert(key) == Insert::duplicate);
      } else if (model.size() == traffic.capacity()) {
        REQUIRE(set.insert(key) == Insert::full);
      } else {
        REQUIRE(set.insert(key) == Insert::inserted);
        model[key].expires = ttl ? traffic.after(*ttl) : Duration::max();
      }
    }
  }
}

Begin model_begin(const ModelEntry* entry, bool full, std::uint64_t fingerprint, Duration now) {
  if (entry == nullptr) return full ? Begin::full : Begin::fresh;
  if (entry->fingerprint != fingerprint) return Begin::mismatch;
  if (entry->result) return Begin::replay;
  return now < entry->lease_ends ? Begin::in_progress : Begin::fresh;
}

TEST_CASE("the map agrees with its model") {
  using Map = IdempotencyMap<std::uint64_t, int>;
  for (std::uint64_t seed = 0; seed < seeds; ++seed) {
    CAPTURE(seed);
    Traffic traffic(seed);
    const Duration ttl = traffic.ttl();
    const Duration lease = std::max(ttl / 4, 1ns);
    Map map({.capacity = traffic.capacity(), .ttl = ttl, .lease = lease}, traffic.clock);
    std::map<std::uint64_t, ModelEntry> model;
    std::vector<std::pair<std::uint64_t, Map::Claim>> claims;
    for (int step = 0; step < 4000; ++step) {
      traffic.pass_time(map, model);
      const Duration now = traffic.clock.now();
      if (claims.empty() || traffic.below(4) != 0) {
        const std::uint64_t key = traffic.key();
        const std::uint64_t fingerprint = traffic.below(8) / 7;
        const ModelEntry* entry = model.contains(key) ? &model[key] : nullptr;
        const Begin expected =
            model_begin(entry, model.size() == traffic.capacity(), fingerprint, now);
        const Map::Claim claim = map.begin(key, fingerprint);
        REQUIRE(claim.outcome() == expected);
        if (expected == Begin::replay) REQUIRE(*claim.result() == model[key].result);
        if (expected == Begin::fresh) {
          model[key] = {traffic.after(ttl), traffic.after(lease), fingerprint, claims.size()};
        }
        claims.emplace_back(key, claim);
        continue;
      }
      const std::size_t recent = std::min(claims.size(), 6 * traffic.capacity());
      const std::size_t index = claims.size() - 1 - traffic.below(recent);
      auto& [key, claim] = claims[index];
      const bool owns = model.contains(key) && model[key].owner == index && !model[key].result;
      if (traffic.below(3) == 0) {
        REQUIRE(claim.abandon() == owns);
        if (owns) model.erase(key);
      } else {
        REQUIRE(claim.complete(step) == owns);
        if (!owns) continue;
        model[key].result = step;
        model[key].expires = traffic.after(ttl);
      }
    }
  }
}

}  // namespace
}  // namespace seckill
