#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <utility>

#include <absl/status/status.h>

#include "seckill/core/clock.hpp"
#include "seckill/detail/base/options.hpp"
#include "seckill/detail/base/secret_hash.hpp"
#include "seckill/detail/base/simple_key.hpp"
#include "seckill/detail/table/key.hpp"
#include "seckill/detail/table/key_table.hpp"

namespace seckill {

enum class Begin : std::uint8_t {
  fresh,        // do the work, then complete or abandon the claim
  in_progress,  // another caller holds the lease
  replay,       // the work is done, and the claim has its result
  mismatch,     // the key is in use for another payload
  full,         // `capacity` other keys are live
};

constexpr std::string_view to_string(Begin outcome) noexcept {
  switch (outcome) {
    case Begin::fresh:
      return "fresh";
    case Begin::in_progress:
      return "in_progress";
    case Begin::replay:
      return "replay";
    case Begin::mismatch:
      return "mismatch";
    case Begin::full:
      return "full";
  }
  return "unknown";
}

struct IdempotencyMapOptions {
  // The most keys that are live at once, finished or not. Required.
  std::size_t capacity = 0;
  // How long a key is remembered after its latest fresh claim or its completion. Required.
  Duration ttl{};
  // How long an owner has before a retry may take over. Required, and at most `ttl`.
  Duration lease{};

  [[nodiscard]] absl::Status validate() const {
    if (absl::Status status = detail::validate_key_capacity(capacity); !status.ok()) return status;
    if (ttl <= Duration::zero()) return detail::invalid_option("ttl", "must be positive");
    if (lease <= Duration::zero()) return detail::invalid_option("lease", "must be positive");
    if (lease > ttl) return detail::invalid_option("lease", "must not be longer than the ttl");
    return absl::OkStatus();
  }
};

// Runs a request once and answers its repeats with the stored result.
//
// Invariant: a live key has at most one owner and one result. An owner that was replaced can change
//            nothing. A key is never dropped to make room.
// Threads:   any thread may call any method. A claim may move between threads.
// Progress:  every call can block, briefly, on the spin lock of its key's shard. Result's move
//            constructor and destructor run under that lock, and must not call the map.
// Ordering:  what an owner did before complete() is visible to whoever gets the replay.
template <SimpleKey Key, class Result>
class IdempotencyMap {
  struct Attempt;

 public:
  using Options = IdempotencyMapOptions;
  // The integer itself, or std::string_view.
  using KeyView = detail::KeyView<Key>;

  // The answer to begin(). Dropping a fresh claim is like dying: the work may have happened, so the
  // lease runs on. The map must outlive calls to complete() and abandon().
  class [[nodiscard]] Claim {
   public:
    [[nodiscard]] Begin outcome() const noexcept { return outcome_; }

    // The stored result of a replay, or null. It is valid as long as this claim is.
    [[nodiscard]] const Result* result() const noexcept {
      return outcome_ == Begin::replay && attempt_ ? &*attempt_->result : nullptr;
    }

    // Stores the result for repeats. False unless this claim still owns the key. A late owner does
    // until a retry takes over or the key expires.
    [[nodiscard]] bool complete(Result result) {
      return settle([&](Duration now) {
        attempt_->result.emplace(std::move(result));
        return detail::Edit{.new_deadline = map_->expiry(now)};
      });
    }

    // Forgets the key, so that a retry is fresh at once. False unless this claim still owns it.
    bool abandon() {
      return settle([](Duration) { return detail::Edit{.erase = true}; });
    }

   private:
    friend IdempotencyMap;
    explicit Claim(IdempotencyMap& map) noexcept : map_(&map) {}

    template <class Action>
    bool settle(Action action) {
      if (outcome_ != Begin::fresh || !attempt_) return false;
      const Duration now = map_->clock_.now();
      const KeyView key = attempt_->key;
      bool owner = false;
      map_->table_.visit(map_->hash_(key), key, now, [&](Cell cell) {
        // This claim keeps its attempt alive, so no later one can have the same address.
        owner = cell.attempt == attempt_.get() && !attempt_->result;
        return owner ? action(now) : detail::Edit{};
      });
      return owner;
    }

    IdempotencyMap* map_;
    std::shared_ptr<Attempt> attempt_;
    Begin outcome_ = Begin::full;
  };

  explicit IdempotencyMap(const Options& options, Clock clock = {})
      : options_(detail::validated(options)), clock_(clock), table_(options_.capacity) {}

  // `fingerprint` is a hash of the request's payload: the same key with another is a mismatch.
  Claim begin(KeyView key, std::uint64_t fingerprint = 0) {
    const std::uint64_t hash = hash_(key);
    table_.prepare(hash);
    const Duration now = clock_.now();
    Claim claim(*this);
    const auto start = [&] {
      claim.attempt_ =
          std::make_shared<Attempt>(key, fingerprint, detail::saturating_add(now, options_.lease));
      claim.attempt_->in_table = claim.attempt_;
      claim.outcome_ = Begin::fresh;
      return Cell{claim.attempt_.get()};
    };
    table_.insert(hash, key, now, expiry(now), start, [&](Cell& cell) {
      const Attempt& current = *cell.attempt;
      if (current.fingerprint != fingerprint) {
        claim.outcome_ = Begin::mismatch;
      } else if (current.result) {
        claim.outcome_ = Begin::replay;
        claim.attempt_ = current.in_table;
      } else if (now < current.lease_ends) {
        claim.outcome_ = Begin::in_progress;
      } else {
        std::exchange(cell, start()).destroy();
        return detail::Edit{.new_deadline = expiry(now)};
      }
      return detail::Edit{};
    });
    return claim;
  }

  // The live keys; exact if nobody writes meanwhile. It takes time in proportion to the keys that
  // have expired, so keep it off the request path.
  [[nodiscard]] std::size_t size() const { return table_.size(clock_.now()); }

  [[nodiscard]] std::size_t capacity() const noexcept { return options_.capacity; }

 private:
  // One owner's turn at a key. It changes only under the key's lock, and a result is set once.
  struct Attempt {
    Attempt(KeyView request, std::uint64_t payload, Duration until)
        : key(request), fingerprint(payload), lease_ends(until) {}

    Key key;
    std::uint64_t fingerprint;
    Duration lease_ends;
    std::optional<Result> result;
    // The table's share of this attempt, kept here so that a cell stays one word.
    std::shared_ptr<Attempt> in_table;
  };

  struct Cell {
    KeyView key() const noexcept { return attempt->key; }
    void destroy() const noexcept { std::exchange(attempt->in_table, nullptr).reset(); }

    Attempt* attempt;
  };

  Duration expiry(Duration now) const noexcept { return detail::saturating_add(now, options_.ttl); }

  Options options_;
  Clock clock_;
  detail::SecretHash hash_;
  mutable detail::KeyTable<Cell, true> table_;
};

}  // namespace seckill
