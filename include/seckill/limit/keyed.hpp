#pragma once

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <optional>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>

#include <absl/base/attributes.h>
#include <absl/status/status.h>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/compiler.hpp"
#include "seckill/core/detail/counter_clock.hpp"
#include "seckill/core/detail/options.hpp"
#include "seckill/core/detail/spin_lock.hpp"
#include "seckill/core/detail/table/table.hpp"
#include "seckill/limit/decision.hpp"
#include "seckill/limit/detail/limiter_cells.hpp"
#include "seckill/limit/detail/one_key.hpp"
#include "seckill/limit/detail/own_rates.hpp"
#include "seckill/limit/options.hpp"

namespace seckill {

struct KeyedOptions {
  std::int64_t max_keys = 0;  // The most keys that can be below their full allowance at once.

  [[nodiscard]] absl::Status validate() const {
    if (max_keys < 1 || max_keys > 1'000'000'000) {
      return detail::invalid_option("max_keys", "must be from 1 to 10^9");
    }
    return absl::OkStatus();
  }
};

// A TokenBucket or a SlidingWindow for each key, in bounded memory.
//
// A key is stored by its first grant. It may be forgotten once it is idle, which means back at its
// full allowance. So forgetting changes no decision, and a flood of new keys resets nobody's limit.
// When `max_keys` keys are stored and none is idle, a new key is refused with Verdict::table_full.
//
// A key is a std::string, an integer, or any value with == and absl::Hash that owns its data. Its
// == and hash must not throw. Strings and integers of up to 64 bits are hashed under a random
// secret, so clients cannot choose keys that collide.
//
// Invariant: size() never exceeds max_keys.
// Threads:   any thread may call any method.
// Progress:  a call for a known key holds that key's spin lock. The table grows a few buckets at a
//            time, so no call pays for its size. A refusal never allocates.
// Ordering:  publishes no other memory.
template <class Key, class Limiter>
class Keyed {
  static_assert(!std::is_same_v<Key, std::string_view> && !std::is_same_v<Key, const char*>,
                "seckill: Keyed stores its keys, so a view would dangle; use std::string, "
                "which is looked up without a copy");

 public:
  using Options = typename Limiter::Options;
  // The type in which a key is passed. Looking up a string copies nothing.
  using KeyView =
      std::conditional_t<std::is_same_v<Key, std::string>, std::string_view, const Key&>;

  // `limit` applies to each key. Throws std::invalid_argument for an invalid option.
  Keyed(const Options& limit, const KeyedOptions& table, Clock clock = {})
      : clock_(clock),
        table_(static_cast<std::size_t>(detail::validated(table).max_keys), checked(limit)) {}

  // Takes n of this key's tokens or none, and never waits. The decision converts to true if it took
  // them. Its verdict is table_full if the key is new and `max_keys` others are in use.
  SECKILL_FLATTEN Decision try_acquire(KeyView key, std::int64_t n = 1) {
    const std::uint64_t hash = cells().hash(key);
    if (const std::optional<Position> cell = guess(hash)) [[likely]] {
      // The clock is read while the cell is on its way from memory.
      cells().prepare(*cell);
      const Duration now = time();
      const Held held(cells(), *cell);
      if (held.holds(key)) [[likely]] {
        return take_from(held.rule(), held.state(), now, n);
      }
    }
    return acquire_slowly(key, hash, n);
  }

  // Returns the verdict that try_acquire(key, n) would, but takes nothing and stores no key.
  Decision peek(KeyView key, std::int64_t n = 1) const {
    Decision answer = Decision::table_full({});
    const auto look = [&](const Rule& rule, const State& state) {
      answer = rule.peek(state, time(), n);
      if (near_miss(answer)) answer = rule.peek(state, latest(), n);
    };
    bool is_new = false;
    visit_state(key, look, [&] {
      answer = cells().rule().peek(State{}, time(), n);
      is_new = true;
    });
    return is_new && answer && !table_.has_room(time()) ? table_full(time()) : answer;
  }

  // Returns n unused tokens to this key, as the limiter's put_back() does.
  void put_back(KeyView key, std::int64_t n = 1) {
    edit(key, [&](const Rule& rule, State& state, Duration now) { rule.put_back(state, now, n); });
  }

  // Restores this key's whole allowance.
  void reset(KeyView key) {
    edit(key, [](const Rule& /*rule*/, State& state, Duration /*now*/) { state = {}; });
  }

  // Returns this key as a limiter of its own, for try_acquire_all(). The result refers to a string
  // key, which must outlive it. It copies any other key.
  [[nodiscard]] auto at(KeyView key) {
    return detail::OneKey<Keyed, std::remove_cvref_t<KeyView>>(*this, key);
  }

  // Changes the limit of every key that has no limit of its own, one key at a time, in O(size()). A
  // key keeps its spent tokens as in the limiter's set_rate(), but an idle key starts full. Returns
  // InvalidArgument, and changes nothing, for an invalid option.
  [[nodiscard]] absl::Status set_rate(const Options& limit) {
    if (absl::Status status = detail::validate_per_key(limit); !status.ok()) return status;
    const std::lock_guard one_at_a_time(changing_rate_);
    cells().replace_rule(Rule(limit));
    const auto change = [&](State& state, const Rule& old, const Rule& next) {
      convert(state, old, next);
    };
    table_.revise(time(), [&](Position cell) { Held(cells(), cell).update(change); });
    return absl::OkStatus();
  }

  // Gives one key a limit of its own, until clear_rate(). Until then the key is never forgotten,
  // and takes none of the `max_keys` places. Returns InvalidArgument for an invalid option.
  [[nodiscard]] absl::Status set_rate(KeyView key, const Options& limit) {
    if (absl::Status status = detail::validate_per_key(limit); !status.ok()) return status;
    const Rule next(limit);
    const auto move_out = [&](Position cell) {
      Own& own = own_rates_.find_or_add(key, next);
      Held held(cells(), cell);
      convert(held.state(), held.rule(), next);
      own.state = std::move(held.state());
      held.destroy();
    };
    const auto change = [&] {
      Own& own = own_rates_.find_or_add(key, next);
      convert(own.state, own.rule, next);
      own.rule = next;
    };
    // The loop repeats only if another thread stores the key between the two calls.
    const std::uint64_t hash = cells().hash(key);
    while (!table_.erase(hash, holding(key), move_out) &&
           table_.visit(hash, holding(key), [](Position) {}, change)) {
    }
    return absl::OkStatus();
  }

  // Puts a key back under the table's limit. Returns ResourceExhausted if the key is not idle
  // and all `max_keys` places are in use.
  [[nodiscard]] absl::Status clear_rate(KeyView key) {
    if (move_into_table(key)) return absl::OkStatus();
    trim();
    if (move_into_table(key)) return absl::OkStatus();
    return absl::ResourceExhaustedError("seckill: all 'max_keys' places are in use");
  }

  // Returns the number of keys under the table's limit, including idle ones that are not yet
  // forgotten. It reads one word for every 256 keys, and takes no lock.
  [[nodiscard]] std::size_t size() const noexcept { return table_.size(); }

  // Forgets every idle key, and frees the pages that are left with no key, in O(size()). New keys
  // make room for themselves, so this is needed only to give memory back after a peak.
  void trim() {
    cells().note_sweep(clock_.now());
    table_.drop_expired(time());
    table_.for_each_gap([&](Position first, std::size_t count) { cells().discard(first, count); });
  }

 private:
  using Position = detail::Position;
  using Rule = typename Limiter::Rule;
  using State = typename Rule::State;
  using Cells = detail::LimiterCells<Key, Rule>;
  using Held = typename Cells::Held;
  using Own = typename detail::OwnRates<Key, Rule>::Entry;

  static Rule checked(const Options& limit) {
    detail::require(detail::validate_per_key(limit));
    return Rule(limit);
  }

  Cells& cells() const noexcept { return table_.cells(); }

  // Returns the cell that probably holds the key with this hash, without taking a lock.
  std::optional<Position> guess(std::uint64_t hash) const noexcept {
    const detail::Bucket<Position> bucket = table_.bucket_of(hash);
    bucket.prepare();
    return bucket.guess(hash);
  }

  // Returns a predicate that is true for the cell that holds this key.
  auto holding(const std::remove_cvref_t<KeyView>& key) const noexcept {
    return [this, &key](Position cell) { return cells().holds(cell, key); };
  }

  Duration time() const noexcept { return cells().not_before_sweep(clock_.now()); }
  // latest() is slower than time(), but never behind what another thread has read.
  Duration latest() const noexcept {
    return cells().not_before_sweep(detail::ClockAccess::latest(clock_));
  }

  // Returns whether a refusal might be caused only by this thread's clock lagging behind that of
  // the thread that took the last token.
  static bool near_miss(const Decision& decision) noexcept {
    return decision.verdict() == Verdict::later &&
           decision.retry_after() <= 2 * Duration(detail::counter_lag_ns);
  }

  // `now` was read before the state was locked, and may be old. That is safe for a grant, but a
  // refusal is decided again with a fresh time.
  Decision take_from(const Rule& rule, State& state, Duration now, std::int64_t n) const {
    Decision decision = rule.take(state, now, n);
    if (!decision) reconsider(decision, rule, state, n);
    return decision;
  }
  SECKILL_FLATTEN ABSL_ATTRIBUTE_NOINLINE void reconsider(Decision& decision, const Rule& rule,
                                                          State& state, std::int64_t n) const {
    decision = rule.take(state, time(), n);
    if (near_miss(decision)) decision = rule.take(state, latest(), n);
  }

  // Moves a state from one rule to another. An idle key starts full, as a forgotten one would.
  void convert(State& state, const Rule& old, const Rule& next) const noexcept {
    if (const Duration now = latest(); old.idle(state, now)) {
      state = {};
    } else {
      next.inherit(old, state, now);
    }
  }

  Decision table_full(Duration now) const noexcept {
    return Decision::table_full(detail::time_until(table_.room_at(), now));
  }

  // Serves a key that guess() did not find. The key is new, has a limit of its own, or is one of
  // the few stored keys that guess() misses.
  SECKILL_FLATTEN ABSL_ATTRIBUTE_NOINLINE Decision acquire_slowly(KeyView key, std::uint64_t hash,
                                                                  std::int64_t n) {
    const Duration now = time();
    Decision answer = Decision::table_full({});
    const auto take = [&](const Rule& rule, State& state) {
      answer = take_from(rule, state, now, n);
    };
    const auto wanted = [&] {
      if (Own* own = own_rates_.find(key)) {
        take(own->rule, own->state);
        return false;
      }
      // Every limit grants a new key one token.
      if (n == 1) return true;
      answer = cells().rule().peek(State{}, now, n);
      return static_cast<bool>(answer);
    };
    const auto add = [&](Position cell) {
      return cells().add(cell, key, [&](const Rule& rule) {
        State state;
        answer = rule.take(state, cells().not_before_sweep(now), n);
        return state;
      });
    };
    if (!table_.visit_or_add(hash, now, holding(key), latched(take), wanted, add)) {
      answer = table_full(now);
    }
    return answer;
  }

  // Wraps known(rule, state) as a callback for the table, which passes a cell.
  auto latched(auto& known) const noexcept {
    return [this, &known](Position cell) {
      const Held held(cells(), cell);
      known(held.rule(), held.state());
    };
  }

  // Calls known(rule, state) if the key has a state, and otherwise unknown() with the key's bucket
  // locked. Returns the key's cell, if it has one.
  template <class Known, class Unknown>
  std::optional<Position> visit_state(KeyView key, Known known, Unknown unknown) const {
    const std::uint64_t hash = cells().hash(key);
    if (const std::optional<Position> cell = guess(hash)) {
      cells().prepare(*cell);
      if (const Held held(cells(), *cell); held.holds(key)) {
        known(held.rule(), held.state());
        return cell;
      }
    }
    std::optional<Position> position;
    const auto stored = [&](Position cell) {
      position = cell;
      latched(known)(cell);
    };
    table_.visit(hash, holding(key), stored, [&] {
      if (Own* own = own_rates_.find(key)) {
        known(own->rule, own->state);
      } else {
        unknown();
      }
    });
    return position;
  }

  // Runs a change that may make a key idle sooner. An unknown key is idle already.
  void edit(KeyView key, const auto& change) {
    Duration idle_at{};
    const auto known = [&](const Rule& rule, State& state) {
      change(rule, state, time());
      idle_at = rule.idle_at(state);
    };
    if (const std::optional<Position> cell = visit_state(key, known, [] {}))
      table_.advance_deadline(*cell, idle_at);
  }

  // Moves a key from its own limit into the table. Returns false if it needs a cell and none is
  // free.
  bool move_into_table(KeyView key) {
    Own* own = nullptr;
    const auto wanted = [&] {
      own = own_rates_.find(key);
      if (own == nullptr) return false;
      if (!own->rule.idle(own->state, latest())) return true;
      own_rates_.erase(key);
      return false;
    };
    const auto add = [&](Position cell) {
      return cells().add(cell, key, [&](const Rule& rule) {
        State state = std::move(own->state);
        convert(state, own->rule, rule);
        own_rates_.erase(key);
        return state;
      });
    };
    return table_.visit_or_add(
        cells().hash(key), time(), holding(key), [](Position) {}, wanted, add);
  }

  Clock clock_;
  mutable detail::Table<Cells> table_;
  mutable detail::OwnRates<Key, Rule> own_rates_;
  detail::SpinLock changing_rate_;
};

}  // namespace seckill
