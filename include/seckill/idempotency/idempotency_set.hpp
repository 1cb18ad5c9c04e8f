#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <ranges>
#include <span>

#include <absl/status/status.h>

#include "seckill/core/clock.hpp"
#include "seckill/detail/base/options.hpp"
#include "seckill/detail/base/secret_hash.hpp"
#include "seckill/detail/base/simple_key.hpp"
#include "seckill/detail/table/key.hpp"
#include "seckill/detail/table/key_table.hpp"

namespace seckill {

struct IdempotencySetOptions {
  // The most keys that are live at once. Required.
  std::size_t capacity = 0;
  // How long a key is remembered after its insert; repeats do not extend it. Unset, until erased.
  std::optional<Duration> ttl{};

  [[nodiscard]] absl::Status validate() const {
    if (ttl && *ttl <= Duration::zero()) return detail::invalid_option("ttl", "must be positive");
    return detail::validate_key_capacity(capacity);
  }
};

// Remembers which keys were seen, so that a repeated request takes effect once.
//
// Invariant: of all who insert a key while it lives, exactly one is told `inserted`. A key is never
//            dropped to make room, and `full` means that exactly `capacity` keys are live.
// Threads:   any thread may call any method.
// Progress:  every call can block, briefly, on the spin lock of its key's shard. No insert rehashes
//            or sweeps. Only a stored key allocates; if that throws, the key is not stored.
// Ordering:  what a thread did before inserting or erasing a key is visible to whoever next asks
//            about that key.
template <SimpleKey Key>
class IdempotencySet {
 public:
  using Options = IdempotencySetOptions;
  // The integer itself, or std::string_view.
  using KeyView = detail::KeyView<Key>;

  explicit IdempotencySet(const Options& options, Clock clock = {})
      : options_(detail::validated(options)), clock_(clock) {
    if (options_.ttl) {
      timed_.emplace(options_.capacity);
    } else {
      lasting_.emplace(options_.capacity);
    }
  }

  [[nodiscard]] Insert insert(KeyView key) {
    const std::uint64_t hash = hash_(key);
    if (lasting_ && lasting_->shows(hash, key)) return Insert::duplicate;
    return insert_locked(hash, key);
  }

  // Inserts the keys in order, with their cache misses overlapped, and returns how many were new.
  // outcomes[i] answers keys[i]; too few outcomes are refused like an invalid option. The batch is
  // not atomic.
  template <std::ranges::random_access_range Keys>
    requires std::convertible_to<std::ranges::range_reference_t<const Keys>, KeyView>
  std::size_t insert_batch(const Keys& keys, std::span<Insert> outcomes) {
    const std::size_t count = std::ranges::size(keys);
    if (outcomes.size() < count) {
      detail::require(absl::InvalidArgumentError("seckill: fewer outcomes than keys in a batch"));
    }
    return with_table([&](auto& table) {
      std::array<std::uint64_t, look_ahead> hashes{};
      auto ahead = std::ranges::begin(keys);
      const auto prepare = [&](std::size_t i) {
        hashes[i % look_ahead] = hash_(KeyView(*ahead++));
        table.prepare(hashes[i % look_ahead]);
      };
      for (std::size_t i = 0; i < std::min(count, look_ahead); ++i) prepare(i);

      std::size_t inserted = 0;
      Duration time{};
      auto key = std::ranges::begin(keys);
      for (std::size_t i = 0; i < count; ++i, ++key) {
        const std::uint64_t hash = hashes[i % look_ahead];
        if (i + look_ahead < count) prepare(i + look_ahead);
        if (i % look_ahead == 0) time = now();
        outcomes[i] = table.shows(hash, KeyView(*key)) ? Insert::duplicate
                                                       : insert_into(table, hash, *key, time);
        inserted += outcomes[i] == Insert::inserted ? 1U : 0U;
      }
      return inserted;
    });
  }

  [[nodiscard]] bool contains(KeyView key) const { return visit(key, {}); }

  // Forgets the key and frees its room. False if it was not live.
  bool erase(KeyView key) { return visit(key, {.erase = true}); }

  // The live keys; exact if nobody writes meanwhile. It takes time in proportion to the keys that
  // have expired, so keep it off the request path.
  [[nodiscard]] std::size_t size() const {
    return with_table([&](auto& table) { return table.size(now()); });
  }

  [[nodiscard]] std::size_t capacity() const noexcept { return options_.capacity; }

 private:
  using Cell = detail::KeyCell<Key>;
  static constexpr std::size_t look_ahead = 32;

  template <class Use>
  auto with_table(Use use) const {
    return timed_ ? use(*timed_) : use(*lasting_);
  }

  Duration now() const noexcept { return timed_ ? clock_.now() : Duration::zero(); }

  // Out of line, so that a caller's loop over repeats stays short and overlaps its cache misses.
  [[gnu::noinline]] Insert insert_locked(std::uint64_t hash, KeyView key) {
    return with_table([&](auto& table) {
      table.prepare(hash);
      return insert_into(table, hash, key, now());
    });
  }

  template <class Table>
  Insert insert_into(Table& table, std::uint64_t hash, KeyView key, Duration time) const {
    const Duration deadline = detail::saturating_add(time, options_.ttl.value_or(Duration::max()));
    return table.insert(
        hash, key, time, deadline, [key] { return Cell::make(key); },
        [](const Cell&) { return detail::Edit{}; });
  }

  bool visit(KeyView key, detail::Edit edit) const {
    const std::uint64_t hash = hash_(key);
    return with_table([&](auto& table) {
      if (!edit.erase && table.shows(hash, key)) return true;
      table.prepare(hash);
      return table.visit(hash, key, now(), [&](const Cell&) { return edit; });
    });
  }

  Options options_;
  Clock clock_;
  detail::SecretHash hash_;
  // Exactly one exists: without a ttl, keys pay for no deadline. Even a look-up locks and tidies.
  mutable std::optional<detail::KeyTable<Cell, true>> timed_;
  mutable std::optional<detail::KeyTable<Cell, false>> lasting_;
};

}  // namespace seckill
