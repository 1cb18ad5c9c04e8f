#pragma once

#include <algorithm>
#include <array>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <ranges>
#include <span>
#include <string_view>
#include <type_traits>

#include <absl/base/attributes.h>
#include <absl/status/status.h>

#include "seckill/core/clock.hpp"
#include "seckill/core/simple_key.hpp"
#include "seckill/detail/base/options.hpp"
#include "seckill/detail/base/pages.hpp"
#include "seckill/detail/table/request_cells.hpp"
#include "seckill/detail/table/table.hpp"

namespace seckill {

enum class Insert : std::uint8_t { inserted, duplicate, full };

constexpr std::string_view to_string(Insert outcome) noexcept {
  switch (outcome) {
    case Insert::inserted:
      return "inserted";
    case Insert::duplicate:
      return "duplicate";
    case Insert::full:
      return "full";
  }
  return "unknown";
}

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
// Progress:  every call can block, briefly, on a spin lock. Nothing is ever rehashed. Only a stored
//            key allocates; if that throws, the key is not stored.
// Ordering:  what a thread did before inserting or erasing a key is visible to whoever next asks
//            about that key.
template <SimpleKey Key>
class IdempotencySet {
 public:
  using Options = IdempotencySetOptions;
  // The integer itself, or std::string_view.
  using KeyView = typename detail::StoredKey<Key>::View;

  explicit IdempotencySet(const Options& options, Clock clock = {})
      : options_(detail::validated(options)), clock_(clock) {
    if (options_.ttl) {
      timed_ = std::make_unique<TimedTable>(options_.capacity);
    } else {
      lasting_ = std::make_unique<LastingTable>(options_.capacity);
    }
  }

  IdempotencySet(const IdempotencySet&) = delete;
  IdempotencySet& operator=(const IdempotencySet&) = delete;

  [[nodiscard]] Insert insert(KeyView key) {
    return timed_ ? insert_one(*timed_, key) : insert_one(*lasting_, key);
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
      std::size_t inserted = 0;
      for (std::size_t first = 0; first < count; first += run) {
        const auto from = std::ranges::begin(keys) + static_cast<std::ptrdiff_t>(first);
        inserted += insert_run(table, from, outcomes.subspan(first, std::min(run, count - first)));
      }
      return inserted;
    });
  }

  [[nodiscard]] bool contains(KeyView key) const {
    return with_table([&](auto& table) {
      auto& cells = table.cells();
      const std::uint64_t hash = cells.hash(key);
      const Duration now = time_for(table, hash);
      return shows(table, hash, key, now) ||
             table.visit(hash, cells.holding_live(key, now), [](Position) {});
    });
  }

  // Forgets the key and frees its room. False if it was not live.
  bool erase(KeyView key) {
    return with_table([&](auto& table) {
      auto& cells = table.cells();
      const std::uint64_t hash = cells.hash(key);
      const Duration now = time_for(table, hash);
      return table.erase(hash, cells.holding_live(key, now));
    });
  }

  // The live keys; exact if nobody writes meanwhile. It drops those that have expired, and takes a
  // lock for every 256 others, so keep it off the request path.
  [[nodiscard]] std::size_t size() const {
    return with_table([&](auto& table) {
      table.drop_expired(time_in(table));
      return table.size();
    });
  }

  [[nodiscard]] std::size_t capacity() const noexcept { return options_.capacity; }

 private:
  using Position = detail::Position;
  template <class Life>
  using Table = detail::Table<detail::RequestCells<Key, Life>>;
  using TimedTable = Table<detail::Expiring>;
  using LastingTable = Table<detail::Lasting>;

  // How many keys of a batch have their cache misses overlapped.
  static constexpr std::size_t run = 64;

  template <class Use>
  ABSL_ATTRIBUTE_ALWAYS_INLINE auto with_table(Use use) const {
    return timed_ ? use(*timed_) : use(*lasting_);
  }

  Duration time_in(const TimedTable& /*table*/) const noexcept { return clock_.now(); }
  static Duration time_in(const LastingTable& /*table*/) noexcept { return Duration::zero(); }

  // Reads the clock while the key's bucket is on its way from memory.
  Duration time_for(const TimedTable& table, std::uint64_t hash) const noexcept {
    table.prepare_to_read(hash);
    return clock_.now();
  }
  static Duration time_for(const LastingTable& table, std::uint64_t /*hash*/) noexcept {
    return time_in(table);
  }

  // Takes no lock. True means that the key is live; false means that the caller must ask properly.
  // It finds most integers, and no text.
  template <class AnyTable>
  ABSL_ATTRIBUTE_ALWAYS_INLINE static bool shows(AnyTable& table, std::uint64_t hash, KeyView key,
                                                 Duration now) noexcept {
    if constexpr (std::integral<Key>) {
      const std::optional<Position> position = table.guess(hash);
      if (!position || key == Key{}) return false;
      const auto& cell = table.cells()[*position];
      // If the deadline was another key's and this one is back, it was inserted during this call.
      return cell.key.equals(key) &&
             (std::same_as<AnyTable, LastingTable> || (cell.live(now) && cell.key.equals(key)));
    } else {
      return false;
    }
  }

  template <class AnyTable>
  ABSL_ATTRIBUTE_ALWAYS_INLINE Insert insert_into(AnyTable& table, std::uint64_t hash, KeyView key,
                                                  Duration now) const {
    return shows(table, hash, key, now) ? Insert::duplicate : insert_locked(table, hash, key, now);
  }

  template <class AnyTable>
  ABSL_ATTRIBUTE_ALWAYS_INLINE Insert insert_one(AnyTable& table, KeyView key) const {
    const std::uint64_t hash = table.cells().hash(key);
    if (std::integral<Key> && !table.expects_new()) {
      return insert_into(table, hash, key, time_for(table, hash));
    }
    table.prepare(hash);
    return insert_locked(table, hash, key, time_in(table));
  }

  // Out of line, so that a caller's loop over repeats stays short and overlaps its cache misses.
  template <class AnyTable>
  ABSL_ATTRIBUTE_NOINLINE Insert insert_locked(AnyTable& table, std::uint64_t hash, KeyView key,
                                               Duration now) const {
    auto& cells = table.cells();
    const Duration deadline = detail::saturating_add(now, options_.ttl.value_or(Duration::max()));
    Insert outcome = Insert::inserted;
    const auto repeat = [&](Position cell) {
      if (cells[cell].live(now)) {
        outcome = Insert::duplicate;
      } else {
        cells[cell].expire_at(deadline);
      }
    };
    const auto add = [&](Position cell) {
      // The deadline first, for shows().
      cells[cell].expire_at(deadline);
      cells[cell].key.store(key);
      return deadline;
    };
    if (!table.visit_or_add(hash, now, cells.holding(key), repeat, std::true_type(), add))
      outcome = Insert::full;
    if constexpr (std::integral<Key>) table.expect_new(outcome != Insert::duplicate);
    return outcome;
  }

  template <class AnyTable, class Keys>
  std::size_t insert_run(AnyTable& table, Keys keys, std::span<Insert> outcomes) const {
    const auto key_at = [&](std::size_t i) -> decltype(auto) {
      return keys[static_cast<std::ptrdiff_t>(i)];
    };
    std::array<std::uint64_t, run> hashes;
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
      hashes[i] = table.cells().hash(key_at(i));
      if (table.expects_new()) {
        table.prepare(hashes[i]);
      } else {
        table.prepare_to_read(hashes[i]);
      }
    }
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
      if (const std::optional<Position> cell = table.guess(hashes[i])) {
        detail::prefetch_to_read(&table.cells()[*cell]);
      } else {
        table.prepare(hashes[i]);
      }
    }
    const Duration now = time_in(table);
    std::size_t inserted = 0;
    for (std::size_t i = 0; i < outcomes.size(); ++i) {
      outcomes[i] = insert_into(table, hashes[i], key_at(i), now);
      inserted += outcomes[i] == Insert::inserted ? 1U : 0U;
    }
    return inserted;
  }

  Options options_;
  Clock clock_;
  // Exactly one exists: without a ttl, keys pay for no deadline. Even a look-up may lock.
  std::unique_ptr<TimedTable> timed_;
  std::unique_ptr<LastingTable> lasting_;
};

}  // namespace seckill
