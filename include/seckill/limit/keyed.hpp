#pragma once

#include <algorithm>
#include <atomic>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <type_traits>
#include <unordered_map>
#include <utility>
#include <vector>

#include <absl/base/attributes.h>
#include <absl/hash/hash.h>
#include <absl/status/status.h>

#include "seckill/core/clock.hpp"
#include "seckill/detail/base/atomic.hpp"
#include "seckill/detail/base/backoff.hpp"
#include "seckill/detail/base/deadlines.hpp"
#include "seckill/detail/base/options.hpp"
#include "seckill/detail/base/secret_hash.hpp"
#include "seckill/detail/base/simple_key.hpp"
#include "seckill/detail/base/spin_lock.hpp"
#include "seckill/detail/limit/one_key.hpp"
#include "seckill/detail/table/state_table.hpp"
#include "seckill/limit/decision.hpp"
#include "seckill/limit/options.hpp"

namespace seckill {

struct KeyedOptions {
  std::int64_t max_keys = 0;  // The most keys that may be short of their full allowance at once.

  [[nodiscard]] absl::Status validate() const {
    if (max_keys < 1 || max_keys > 1'000'000'000) {
      return detail::invalid_option("max_keys", "must be from 1 to 10^9");
    }
    return absl::OkStatus();
  }
};

// A TokenBucket or a SlidingWindow for each key, in bounded memory.
//
// A key is stored by its first grant, and may be forgotten once it is idle: back at its full
// allowance. So forgetting changes no answer, and a flood of new keys resets nobody's limit. When
// `max_keys` keys are stored and none is idle, a new key is refused with Verdict::table_full.
//
// A key is a std::string, an integer, or any value with ==, absl::Hash and a default constructor
// that owns its data. Its ==, hash and moves must not throw. Strings and integers of up to 64 bits
// are hashed under a random secret, so clients cannot choose keys that collide.
//
// Invariant: size() never exceeds max_keys.
// Threads:   any thread may call any method.
// Progress:  a call holds one shard's spin lock at a time. A shard has about a thousand keys at
//            most, and grows alone, so no call pays for the size of the table. A refusal never
//            allocates.
// Ordering:  publishes no other memory.
template <class Key, class Limiter>
class Keyed {
  static_assert(!std::is_same_v<Key, std::string_view> && !std::is_same_v<Key, const char*>,
                "seckill: Keyed stores its keys, so a view would dangle; use std::string, "
                "which is looked up without a copy");

 public:
  using Options = typename Limiter::Options;
  // What a key is passed as. Looking up a string copies nothing.
  using KeyView =
      std::conditional_t<std::is_same_v<Key, std::string>, std::string_view, const Key&>;

  Keyed(const Options& limit, const KeyedOptions& table, Clock clock = {})
      : clock_(clock),
        max_keys_(static_cast<std::size_t>(detail::validated(table).max_keys)),
        shards_(std::bit_ceil(std::max(max_keys_ / keys_per_shard, min_shards))),
        shard_mask_(shards_.size() - 1),
        idle_(shards_.size()) {
    detail::require(set_rate(limit));
  }

  // Takes all n of this key's tokens, or none.
  Decision try_acquire(KeyView key, std::int64_t n = 1) {
    const std::uint64_t hash = hash_(key);
    Shard& shard = shard_of(hash);
    std::unique_lock hold(shard.lock);
    const Duration now = time_in(shard, hash);
    if (State* state = shard.table.find(key, hash)) [[likely]] {
      return shard.rule.take(*state, now, n);
    }
    return admit(hold, key, hash, now, n);
  }

  // What try_acquire(key, n) would answer. Takes nothing and stores no key. For a new key at a full
  // table it can be too hopeful, as it does not search for the idle key that it counts on.
  Decision peek(KeyView key, std::int64_t n = 1) const {
    const std::uint64_t hash = hash_(key);
    Shard& shard = shard_of(hash);
    const std::lock_guard hold(shard.lock);
    const Duration now = time_in(shard, hash);
    if (const State* state = shard.table.find(key, hash)) return shard.rule.peek(*state, now, n);
    if (const Own* own = shard.own(key)) return own->rule.peek(own->state, now, n);
    const Decision fresh = shard.rule.peek(State{}, now, n);
    return fresh && size() == max_keys_ && idle_.earliest() > now ? table_full(now) : fresh;
  }

  // As the limiter's own, for this key.
  void put_back(KeyView key, std::int64_t n = 1) {
    edit(key, [&](const Rule& rule, State& state, Duration now) { rule.put_back(state, now, n); });
  }
  void reset(KeyView key) {
    edit(key, [](const Rule& /*rule*/, State& state, Duration /*now*/) { state = {}; });
  }

  // This key as a limiter, for try_acquire_all(). It refers to a string key, and copies any other.
  [[nodiscard]] auto at(KeyView key) {
    return detail::OneKey<Keyed, std::remove_cvref_t<KeyView>>(*this, key);
  }

  // Changes the limit of every key that has none of its own, shard by shard, in O(size()). A key
  // keeps what the limiter's set_rate() keeps, but an idle one is as new, and so starts full.
  [[nodiscard]] absl::Status set_rate(const Options& limit) {
    if (absl::Status status = detail::validate_per_key(limit); !status.ok()) return status;
    const Rule next(limit);
    const std::lock_guard one_at_a_time(changing_rate_);
    for (Shard& shard : shards_) {
      const std::lock_guard hold(shard.lock);
      if (shard.table.size() > 0) {
        const Duration now = shard.advance(clock_.now());
        const auto change = [&](State& state) { convert(state, shard.rule, next, now); };
        tidy(shard, [&] { shard.table.convert(next, change); });
      }
      shard.rule = next;
    }
    return absl::OkStatus();
  }

  // Gives one key a limit of its own, until clear_rate(). So long it is never forgotten, and takes
  // none of the `max_keys` places.
  [[nodiscard]] absl::Status set_rate(KeyView key, const Options& limit) {
    if (absl::Status status = detail::validate_per_key(limit); !status.ok()) return status;
    Shard& shard = shard_of(hash_(key));
    const std::lock_guard hold(shard.lock);
    if (!shard.own_rates) shard.own_rates = std::make_unique<OwnRates>(0, hash_);
    Own& own = shard.own_rates->try_emplace(Key(key), Own{shard.rule, {}}).first->second;
    tidy(shard, [&] {
      if (auto slot = shard.table.extract(key, shard.rule, hash_))
        own.state = std::move(slot->state);
    });
    const Rule next(limit);
    convert(own.state, own.rule, next, shard.advance(clock_.now()));
    own.rule = next;
    return absl::OkStatus();
  }

  // Puts a key back under the table's limit. ResourceExhausted if it is not idle, and no place is
  // free for it.
  [[nodiscard]] absl::Status clear_rate(KeyView key) {
    if (rejoin(key)) return absl::OkStatus();
    trim();
    if (rejoin(key)) return absl::OkStatus();
    return absl::ResourceExhaustedError("seckill: all 'max_keys' places are in use");
  }

  // Keys stored under the table's limit, including idle ones not yet forgotten.
  [[nodiscard]] std::size_t size() const noexcept {
    // Relaxed, here and at every change: the bound involves this word alone.
    return size_.load(std::memory_order_relaxed);
  }

  // Forgets every idle key and frees its memory, shard by shard, in O(size()). New keys make room
  // for themselves, so this is needed only to give memory back after a peak.
  void trim() {
    for (Shard& shard : shards_) {
      const std::lock_guard hold(shard.lock);
      const Duration now = shard.advance(clock_.now());
      tidy(shard, [&] { shard.table.rebuild(now, shard.rule, hash_, 0); });
    }
  }

 private:
  using Rule = typename Limiter::Rule;
  using State = typename Rule::State;

  struct Hash {
    using is_transparent = void;

    std::uint64_t operator()(KeyView key) const noexcept {
      if constexpr (SimpleKey<Key>) {
        return secret(key);
      } else {
        return secret(absl::HashOf(key));
      }
    }

    detail::SecretHash secret;
  };

  using Table = detail::StateTable<Key, Rule, Hash>;

  // A key that has its own limit. It is never in the table as well.
  struct Own {
    Rule rule;
    State state;
  };
  using OwnRates = std::unordered_map<Key, Own, Hash, std::equal_to<>>;

  static constexpr std::size_t keys_per_shard = 1024;
  static constexpr std::size_t min_shards = 16;
  // How many shards one call searches for an idle key. What it learns is kept, so the next call
  // goes on from there.
  static constexpr int max_searches = 64;

  struct alignas(detail::cache_line_bytes) Shard {
    // A shard's time never steps back, or a forgotten key could spend the same interval twice.
    Duration advance(Duration now) noexcept { return latest = std::max(latest, now); }

    Own* own(KeyView key) const noexcept {
      if (!own_rates) return nullptr;
      const auto found = own_rates->find(key);
      return found == own_rates->end() ? nullptr : &found->second;
    }

    detail::SpinLock lock;
    Duration latest = Duration::min();
    Table table;
    Rule rule;
    std::unique_ptr<OwnRates> own_rates;
  };

  // An idle key must fare as it would had it been forgotten.
  static void convert(State& state, const Rule& old, const Rule& next, Duration now) noexcept {
    if (old.idle(state, now)) {
      state = {};
    } else {
      next.inherit(old, state, now);
    }
  }

  Shard& shard_of(std::uint64_t hash) const noexcept { return shards_[(hash >> 40) & shard_mask_]; }

  // Reads the clock while the key's slot is on its way from memory.
  Duration time_in(Shard& shard, std::uint64_t hash) const noexcept {
    shard.table.prefetch(hash);
    return shard.advance(clock_.now());
  }

  Decision table_full(Duration now) const noexcept {
    return Decision::table_full(detail::time_until(idle_.earliest(), now));
  }

  // Serves a key that was not found. `hold` has its shard's lock.
  ABSL_ATTRIBUTE_NOINLINE Decision admit(std::unique_lock<detail::SpinLock>& hold, KeyView key,
                                         std::uint64_t hash, Duration now, std::int64_t n) {
    Shard& shard = shard_of(hash);
    for (int searches = 0;; ++searches) {
      if (Own* own = shard.own(key)) return own->rule.take(own->state, now, n);
      if (const Decision fresh = shard.rule.peek(State{}, now, n); !fresh) return fresh;
      if (size() < max_keys_) {
        // All that can throw comes before the key is counted.
        typename Table::Slot slot{Key(key), {}};
        const Decision decision = shard.rule.take(slot.state, now, n);
        if (make_place(shard, now)) {
          insert(shard, std::move(slot), hash);
          return decision;
        }
      }
      if (searches == max_searches || idle_.earliest() > now) {
        // Another caller may just have swept the idle keys away. It lowered the size before it
        // posted, so the room shows now.
        if (searches < max_searches && size() < max_keys_) continue;
        return table_full(now);
      }
      if (shard.table.earliest_idle() <= now) {
        reclaim(shard, now);
        continue;
      }
      hold.unlock();
      {
        Shard& other = shards_[idle_.likeliest()];
        const std::lock_guard hold_other(other.lock);
        reclaim(other, other.advance(now));
      }
      hold.lock();
      now = shard.advance(now);
      if (State* state = shard.table.find(key, hash)) return shard.rule.take(*state, now, n);
    }
  }

  // Runs a change that may make a key idle sooner. An unknown key is idle already.
  void edit(KeyView key, const auto& change) {
    const std::uint64_t hash = hash_(key);
    Shard& shard = shard_of(hash);
    const std::lock_guard hold(shard.lock);
    const Duration now = time_in(shard, hash);
    if (Own* own = shard.own(key)) change(own->rule, own->state, now);
    tidy(shard, [&] {
      auto slot = shard.table.extract(key, shard.rule, hash_);
      if (!slot) return;
      change(shard.rule, slot->state, now);
      if (!shard.rule.idle(slot->state, now))
        shard.table.insert(*std::move(slot), hash, shard.rule);
    });
  }

  // Moves a key from its own limit into the table, unless it needs a place and none is free.
  bool rejoin(KeyView key) {
    const std::uint64_t hash = hash_(key);
    Shard& shard = shard_of(hash);
    const std::lock_guard hold(shard.lock);
    const Duration now = time_in(shard, hash);
    Own* own = shard.own(key);
    if (!own) return true;
    const bool idle = own->rule.idle(own->state, now);
    if (!idle && !make_place(shard, now)) return false;
    auto node = shard.own_rates->extract(shard.own_rates->find(key));
    if (!idle) {
      shard.rule.inherit(own->rule, own->state, now);
      insert(shard, {std::move(node.key()), std::move(own->state)}, hash);
    }
    if (shard.own_rates->empty()) shard.own_rates.reset();
    return true;
  }

  // The rest need the shard's lock.

  // If true, the caller must insert() a key.
  bool make_place(Shard& shard, Duration now) {
    if (shard.table.crowded()) tidy(shard, [&] { shard.table.rebuild(now, shard.rule, hash_, 1); });
    detail::Backoff backoff(1, 16);
    for (std::size_t seen = size(); seen < max_keys_; seen = size()) {
      if (size_.compare_exchange_strong(seen, seen + 1, std::memory_order_relaxed)) return true;
      backoff.pause();
    }
    return false;
  }

  void insert(Shard& shard, typename Table::Slot&& slot, std::uint64_t hash) noexcept {
    const Duration bound = shard.table.earliest_idle();
    shard.table.insert(std::move(slot), hash, shard.rule);
    publish_bound(shard, bound);
  }

  void reclaim(Shard& shard, Duration now) noexcept {
    tidy(shard, [&] { shard.table.reclaim(now, shard.rule, hash_); });
  }

  // Runs a change that may forget keys, and gives their places back.
  template <class Change>
  void tidy(Shard& shard, Change change) {
    const std::size_t keys = shard.table.size();
    const Duration bound = shard.table.earliest_idle();
    change();
    const std::size_t forgotten = keys - shard.table.size();
    if (forgotten > 0) size_.fetch_sub(forgotten, std::memory_order_relaxed);
    publish_bound(shard, bound);
  }

  void publish_bound(const Shard& shard, Duration old_bound) noexcept {
    const Duration bound = shard.table.earliest_idle();
    if (bound != old_bound) idle_.post(static_cast<std::size_t>(&shard - shards_.data()), bound);
  }

  Clock clock_;
  Hash hash_;
  std::size_t max_keys_;
  mutable std::vector<Shard> shards_;
  std::size_t shard_mask_;

  // Written only for new keys.
  alignas(detail::cache_line_bytes) detail::Atomic<std::size_t> size_{0};
  detail::SpinLock changing_rate_;
  detail::DeadlineBoard idle_;  // For each shard, a time before which none of its keys is idle.
};

}  // namespace seckill
