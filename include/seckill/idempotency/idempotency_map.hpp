#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include <absl/status/status.h>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/compiler.hpp"
#include "seckill/core/detail/enum_name.hpp"
#include "seckill/core/detail/options.hpp"
#include "seckill/core/detail/table/table.hpp"
#include "seckill/core/simple_key.hpp"
#include "seckill/idempotency/detail/request_cells.hpp"

namespace seckill {

// What IdempotencyMap::begin() found.
enum class Begin : std::uint8_t {
  fresh,        // The caller owns the key. Do the work, then complete or abandon the claim.
  in_progress,  // Another caller owns the key, and its lease has not ended.
  replay,       // The work is already done, and the claim has its result.
  mismatch,     // The key is in use with another fingerprint.
  full,         // The key is new, but `capacity` other keys are live.
};

constexpr std::string_view to_string(Begin outcome) noexcept {
  return detail::enum_name(outcome, {"fresh", "in_progress", "replay", "mismatch", "full"});
}

struct IdempotencyMapOptions {
  // The most keys that are live at once, finished or not. Required.
  std::size_t capacity = 0;
  // How long a key is remembered after its latest fresh claim, renewal or completion. Required.
  Duration ttl{};
  // How long an owner has, from its claim or its last renew(), before a retry may take over.
  // Required, and at most `ttl`.
  Duration lease{};

  [[nodiscard]] absl::Status validate() const {
    if (absl::Status status = detail::validate_key_capacity(capacity); !status.ok()) return status;
    if (ttl <= Duration::zero()) return detail::invalid_option("ttl", "must be positive");
    if (lease <= Duration::zero()) return detail::invalid_option("lease", "must be positive");
    if (lease > ttl) return detail::invalid_option("lease", "must not be longer than the ttl");
    return absl::OkStatus();
  }
};

// Lets a request run once, and returns the stored result for its repeats.
//
// Invariant: a live key has at most one owner and one result. An owner that was replaced can change
//            nothing. A key is never dropped to make room.
// Threads:   any thread may call any method. A claim may move between threads.
// Progress:  every call can block, briefly, on a spin lock. Result's destructor runs under one, and
//            must not call the map.
// Ordering:  what an owner did before complete() is visible to whoever gets the replay.
template <SimpleKey Key, class Result>
class IdempotencyMap {
  using Position = detail::Position;
  struct Request;

  // A claim must keep a replayed result alive. A small, plain result is copied into the claim, and
  // any other is shared.
  static constexpr bool copied =
      std::is_trivially_copyable_v<Result> && std::copyable<Result> && sizeof(Result) <= 16;
  using Kept = std::conditional_t<copied, std::optional<Result>, std::shared_ptr<const Result>>;

  // Numbers the successive owners of a cell. Zero is nobody, as in a claim that was moved from.
  struct OwnerId {
    OwnerId() = default;
    OwnerId(const OwnerId&) = default;
    OwnerId(OwnerId&& other) noexcept : number(std::exchange(other.number, 0)) {}
    OwnerId& operator=(OwnerId other) noexcept {
      number = other.number;
      return *this;
    }
    std::uint64_t number = 0;
  };

 public:
  using Options = IdempotencyMapOptions;
  // The type in which a key is passed: the integer itself, or std::string_view.
  using KeyView = detail::KeyView<Key>;

  // What begin() returns. If a fresh claim is destroyed unfinished, its lease runs on, because the
  // work may have happened. The map must outlive calls to complete(), renew() and abandon().
  class [[nodiscard]] Claim {
   public:
    // Returns what begin() found.
    [[nodiscard]] Begin outcome() const noexcept { return outcome_; }

    // Returns the stored result if the outcome is `replay`, and otherwise null. The pointer is
    // valid until this claim is destroyed or moved.
    [[nodiscard]] const Result* result() const noexcept { return result_ ? &*result_ : nullptr; }

    // Stores the result for repeats. Returns false, and stores nothing, unless this claim still
    // owns the key. After its lease has ended, a claim still owns the key until a retry takes over
    // or the key expires.
    [[nodiscard]] bool complete(Result result) {
      if (outcome_ != Begin::fresh) return false;
      Kept kept = keep(std::move(result));
      return update(
          [&](Request& request, Duration /*now*/) { request.result.get() = std::move(kept); });
    }

    // Starts the lease and the ttl again from now. Call it during work that may outlast the lease.
    // Returns false if this claim no longer owns the key, in which case the work should stop.
    [[nodiscard]] bool renew() {
      return outcome_ == Begin::fresh && update([&](Request& request, Duration now) {
               request.lease_ends = detail::saturating_add(now, map_->options_.lease);
             });
    }

    // Forgets the key, so that a retry is fresh at once. Returns false, and changes nothing, unless
    // this claim still owns the key.
    bool abandon() {
      return outcome_ == Begin::fresh && map_->table_.erase(hash_, owned(map_->clock_.now()));
    }

   private:
    friend IdempotencyMap;
    Claim(IdempotencyMap& map, std::uint64_t hash) noexcept : map_(&map), hash_(hash) {}

    // If this claim owns the key, calls change(request, now), restarts the ttl and returns true.
    bool update(const auto& change) {
      const Duration now = map_->clock_.now();
      const Duration deadline = map_->expiry(now);
      bool sooner = false;
      const bool owner = map_->table_.visit(hash_, owned(now), [&](Position cell) {
        Request& request = map_->table_.cells()[cell];
        change(request, now);
        sooner = deadline < request.deadline();  // The clock has stepped back.
        request.expire_at(deadline);
      });
      if (sooner) map_->table_.advance_deadline(cell_, deadline);
      return owner;
    }

    // Returns a predicate that is true for this claim's cell, if the claim still owns the key.
    auto owned(Duration now) const noexcept {
      return [this, now](Position cell) {
        Request& request = map_->table_.cells()[cell];
        return cell == cell_ && request.owner == owner_.number && request.live(now) &&
               !request.result.get();
      };
    }

    IdempotencyMap* map_;
    std::uint64_t hash_;
    OwnerId owner_;
    Kept result_;
    Position cell_ = 0;
    Begin outcome_ = Begin::full;
  };

  // Allocates the memory for `capacity` keys. Throws std::invalid_argument for an invalid option.
  explicit IdempotencyMap(const Options& options, Clock clock = {})
      : options_(detail::validated(options)), clock_(clock), table_(options_.capacity) {}

  // Claims the key, or reports what became of an earlier claim; see Begin. `fingerprint` is a hash
  // of the request's payload. A live key with another fingerprint is a mismatch.
  SECKILL_FLATTEN Claim begin(KeyView key, std::uint64_t fingerprint = 0) {
    auto& cells = table_.cells();
    Claim claim(*this, cells.hash(key));
    table_.bucket_of(claim.hash_).prepare();
    const Duration now = clock_.now();
    const auto start = [&](Position cell) {
      Request& request = cells[cell];
      request.result.store();
      request.fingerprint = fingerprint;
      request.lease_ends = detail::saturating_add(now, options_.lease);
      request.expire_at(expiry(now));
      claim.owner_.number = ++request.owner;
      claim.cell_ = cell;
      claim.outcome_ = Begin::fresh;
    };
    const auto repeat = [&](Position cell) {
      Request& request = cells[cell];
      claim.outcome_ = request.judge(fingerprint, now);
      if (claim.outcome_ == Begin::replay) claim.result_ = request.result.get();
      if (claim.outcome_ != Begin::fresh) return;
      // The old lease or ttl is over, so the new deadline is the later one.
      request.destroy();
      start(cell);
    };
    const auto add = [&](Position cell) {
      cells[cell].key.store(key);
      start(cell);
      return expiry(now);
    };
    table_.visit_or_add(claim.hash_, now, cells.holding(key), repeat, std::true_type(), add);
    return claim;
  }

  // Returns the number of live keys, which is exact if no other thread changes the map meanwhile.
  // It drops expired keys, and takes a lock for every 256 keys, so keep it off the request path.
  [[nodiscard]] std::size_t size() const {
    table_.drop_expired(clock_.now());
    return table_.size();
  }

  // Returns the option `capacity`.
  [[nodiscard]] std::size_t capacity() const noexcept { return options_.capacity; }

 private:
  // What is known of a key. It changes only under the key's lock.
  struct Request : detail::Expiring {
    static constexpr bool needs_destroy = !copied;
    void destroy() noexcept { result.destroy(); }

    Begin judge(std::uint64_t payload, Duration now) noexcept {
      if (!live(now)) return Begin::fresh;
      if (payload != fingerprint) return Begin::mismatch;
      if (result.get()) return Begin::replay;
      return now < lease_ends ? Begin::in_progress : Begin::fresh;
    }

    std::uint64_t owner;  // Counts the cell's owners. It is never reset, so each number is unique.
    std::uint64_t fingerprint;
    Duration lease_ends;
    detail::Stored<Kept> result;
  };

  static Kept keep(Result&& result) {
    if constexpr (copied) {
      return Kept(std::in_place, result);
    } else {
      return std::make_shared<const Result>(std::move(result));
    }
  }

  Duration expiry(Duration now) const noexcept { return detail::saturating_add(now, options_.ttl); }

  Options options_;
  Clock clock_;
  mutable detail::Table<detail::RequestCells<Key, Request>> table_;
};

}  // namespace seckill
