#pragma once

#include <algorithm>  // Also for the range concepts, since <ranges> is slow to compile.
#include <concepts>
#include <cstddef>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <type_traits>

#include <absl/status/status.h>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/options.hpp"
#include "seckill/core/simple_key.hpp"
#include "seckill/idempotency/detail/integer_set.hpp"
#include "seckill/idempotency/detail/table_set.hpp"
#include "seckill/idempotency/insert.hpp"

namespace seckill {

struct IdempotencySetOptions {
  // The most keys that can be live (inserted, and neither expired nor erased) at once. Required.
  std::size_t capacity = 0;
  // How long a key is remembered after its insert. Repeats do not extend that time. If this is
  // unset, a key stays until it is erased.
  std::optional<Duration> ttl{};

  [[nodiscard]] absl::Status validate() const {
    if (ttl && *ttl <= Duration::zero()) return detail::invalid_option("ttl", "must be positive");
    return detail::validate_key_capacity(capacity);
  }
};

// Remembers which keys were seen, so that a repeated request takes effect once.
//
// This class checks the options and picks one of two implementations: detail/integer_set.hpp for
// integers without a ttl, and detail/table_set.hpp for all other keys. The latter shares
// detail/request_cells.hpp with IdempotencyMap, which also remembers the result of each request.
//
// Invariant: of all calls that insert a key while it is live, exactly one returns `inserted`. A key
//            is never dropped to make room, and `full` means that exactly `capacity` keys are live.
// Threads:   any thread may call any method.
// Progress:  every call can block, briefly, on a spin lock. Nothing is ever rehashed. Only a new
//            key allocates; if that throws, the key is not stored.
// Ordering:  what a thread did before inserting or erasing a key is visible to whoever next asks
//            about that key.
template <SimpleKey Key>
class IdempotencySet {
 public:
  using Options = IdempotencySetOptions;
  // The type in which a key is passed: the integer itself, or std::string_view.
  using KeyView = detail::KeyView<Key>;

  // Allocates the memory for `capacity` keys. Throws std::invalid_argument for an invalid option.
  explicit IdempotencySet(const Options& options, Clock clock = {})
      : capacity_(detail::validated(options).capacity) {
    if constexpr (std::integral<Key>) {
      if (!options.ttl) integers_ = std::make_unique<Integers>(capacity_);
    }
    if (!integers_) table_ = std::make_unique<detail::TableSet<Key>>(capacity_, options.ttl, clock);
  }

  IdempotencySet(const IdempotencySet&) = delete;
  IdempotencySet& operator=(const IdempotencySet&) = delete;

  // Remembers the key. Returns `inserted` if it is new, `duplicate` if it is already live, and
  // `full` if it is new but there is no room.
  [[nodiscard]] Insert insert(KeyView key) {
    return with_set([&](auto& set) { return set.insert(key); });
  }

  // Inserts the keys in order, writes the result for keys[i] to outcomes[i], and returns how many
  // keys were new. It is faster than a loop, because it prefetches, but it is not atomic. Throws
  // std::invalid_argument if there are fewer outcomes than keys.
  template <std::ranges::random_access_range Keys>
    requires std::convertible_to<std::ranges::range_reference_t<const Keys>, KeyView>
  std::size_t insert_batch(const Keys& keys, std::span<Insert> outcomes) {
    const auto count = static_cast<std::ptrdiff_t>(std::ranges::size(keys));
    if (std::ssize(outcomes) < count) {
      detail::reject_argument("seckill: fewer outcomes than keys in a batch");
    }
    const auto first = std::ranges::begin(keys);
    with_set([&](auto& set) {
      for (std::ptrdiff_t i = -prefetch_distance; i < count; ++i) {
        if (i + prefetch_distance < count) set.prepare(first[i + prefetch_distance]);
        if (i >= 0) outcomes.begin()[i] = set.insert(first[i]);
      }
    });
    return static_cast<std::size_t>(
        std::count(outcomes.begin(), outcomes.begin() + count, Insert::inserted));
  }

  // Returns whether the key is live.
  [[nodiscard]] bool contains(KeyView key) const {
    return with_set([&](auto& set) { return set.contains(key); });
  }

  // Forgets the key and frees its room. Returns false if the key was not live.
  bool erase(KeyView key) {
    return with_set([&](auto& set) { return set.erase(key); });
  }

  // Returns the number of live keys, which is exact if no other thread changes the set meanwhile.
  // It takes locks, with a ttl one for every 256 keys, so keep it off the request path.
  [[nodiscard]] std::size_t size() const {
    return with_set([](auto& set) { return set.size(); });
  }

  // Returns the option `capacity`.
  [[nodiscard]] std::size_t capacity() const noexcept { return capacity_; }

 private:
  // A set of strings never has an IntegerSet, but still needs a valid type for the pointer.
  using Integers = detail::IntegerSet<std::conditional_t<std::integral<Key>, Key, int>>;

  static constexpr std::ptrdiff_t prefetch_distance = 16;

  // Returns call(set), for whichever of the two implementations is in use.
  auto with_set(const auto& call) const {
    if constexpr (std::integral<Key>) {
      if (integers_) return call(*integers_);
    }
    return call(*table_);
  }

  std::size_t capacity_;
  std::unique_ptr<Integers> integers_;  // Exactly one of these two is set.
  std::unique_ptr<detail::TableSet<Key>> table_;
};

}  // namespace seckill
