#pragma once

#include <algorithm>
#include <bit>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <mutex>
#include <utility>
#include <vector>

#include <absl/base/attributes.h>
#include <absl/status/status.h>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/atomic.hpp"
#include "seckill/core/detail/compiler.hpp"
#include "seckill/core/detail/options.hpp"
#include "seckill/core/detail/read_mostly_mutex.hpp"
#include "seckill/core/detail/secret_hash.hpp"
#include "seckill/hot/detail/sketch.hpp"

namespace seckill {

struct HotKeysOptions {
  std::size_t top = 100;        // How many keys top() can name, and how many may be marked.
  std::size_t bytes = 262'144;  // All the memory that it uses, except for marked keys.
  Duration half_life = std::chrono::seconds(10);  // Every count halves this often.
  std::uint32_t hot_at = 1000;                    // The count from which is_hot() is true.

  [[nodiscard]] absl::Status validate() const {
    if (top < 1 || top > 10'000) return detail::invalid_option("top", "must be from 1 to 10,000");
    if (bytes < 1024 * (top + 8) || bytes > std::size_t{1} << 30U) {
      return detail::invalid_option("bytes", "must be from 1 KB for each of 'top' + 8, to 1 GB");
    }
    if (half_life <= Duration::zero())
      return detail::invalid_option("half_life", "must be positive");
    if (hot_at < 1) return detail::invalid_option("hot_at", "must be positive");
    return absl::OkStatus();
  }
};

// Finds the keys that a stream repeats most, in fixed memory. detail/sketch.hpp does the counting,
// and this class remembers the names of the leading keys. The other two classes in hot/ protect a
// hot key's backend: LocalCache from its reads, and Lanes from its jobs.
//
// Invariant: a count is a little too low, never too high, unless two keys share a 32-bit
//            fingerprint. Keys are hashed under a secret, so clients cannot arrange that.
// Threads:   any thread may call any method. Threads that race on one key may lose counts.
// Progress:  record() writes one cache line. It takes a lock only when counts halve, or when one
//            of the leading keys has grown by an eighth.
template <SimpleKey Key>
class HotKeys {
  using View = detail::KeyView<Key>;

 public:
  static constexpr std::size_t max_key_bytes = 255;  // A longer key is not counted.

  // One key in the result of top().
  struct Entry {
    Key key{};
    std::uint32_t count = 0;
    bool marked = false;
  };

  // Throws std::invalid_argument for an invalid option. Every call reads the clock, so the default
  // is the coarse one, which is precise enough for a half-life.
  explicit HotKeys(const HotKeysOptions& options = {}, Clock clock = Clock::coarse())
      : options_(detail::validated(options)),
        clock_(clock),
        sketch_(options.bytes - sizeof(HotKeys) - most_leaders() * leader_bytes),
        next_decay_(detail::saturating_add(clock.now(), options.half_life)) {
    // This ensures that the smallest `bytes` that validate() accepts leaves room for the sketch.
    static_assert(sizeof(HotKeys) <= 7000 && 2 * leader_bytes < 1024);
    leaders_.reserve(most_leaders());
  }

  // Counts one occurrence of the key, and returns its new count.
  SECKILL_FLATTEN std::uint32_t record(View key) {
    if (!fits(key)) return 0;
    const std::uint64_t hash = hash_(key);
    sketch_.prefetch(hash);  // The bucket arrives while the clock is read.
    decay();
    const std::uint32_t count = sketch_.add(hash);
    // Relaxed: only a hint to take the lock.
    if (count > floor_.load(std::memory_order_relaxed) && is_milestone(count))
      nominate(key, hash, count);
    return count;
  }

  // Returns the key's count, which is zero if the key is too rare to be tracked.
  [[nodiscard]] std::uint32_t count(View key) {
    decay();
    return sketch_.count(hash_(key));
  }

  // Returns whether the key is marked, or its count has reached `hot_at`.
  [[nodiscard]] bool is_hot(View key) {
    if (count(key) >= options_.hot_at) return true;
    const auto lock = marks_mutex_.read();
    return std::binary_search(marks_.begin(), marks_.end(), key);
  }

  // Makes a key hot whatever its count, as before a launch. Returns false if `top` other keys are
  // marked, or if the key is longer than max_key_bytes.
  [[nodiscard]] bool mark(View key) {
    const std::lock_guard lock(marks_mutex_);
    const auto at = std::lower_bound(marks_.begin(), marks_.end(), key);
    if (at != marks_.end() && *at == key) return true;
    if (marks_.size() == options_.top || !fits(key)) return false;
    marks_.emplace(at, key);
    return true;
  }

  // Removes the key's mark, if it has one.
  void unmark(View key) {
    const std::lock_guard lock(marks_mutex_);
    std::erase(marks_, key);
  }

  // Returns up to `top` keys: first the marked ones and then the others, each by falling count.
  [[nodiscard]] std::vector<Entry> top() {
    decay();
    std::vector<Entry> entries;
    const std::vector<Key> marks = marked();
    entries.reserve(marks.size() + most_leaders());
    for (const Key& key : marks) entries.push_back({key, sketch_.count(hash_(key)), true});
    for (const std::lock_guard lock(leaders_mutex_); const Leader& leader : leaders_) {
      const std::uint32_t count = sketch_.count(leader.hash);
      if (count > 0 && !std::ranges::binary_search(marks, leader.key)) {
        entries.push_back({leader.key, count});
      }
    }
    std::ranges::sort(entries, std::greater(),
                      [](const Entry& entry) { return std::pair(entry.marked, entry.count); });
    entries.resize(std::min(entries.size(), options_.top));
    return entries;
  }

 private:
  // The sketch stores only fingerprints, so the keys with the highest counts are also kept here.
  struct Leader {
    std::uint64_t hash;
    Key key;
  };

  static constexpr std::size_t leader_bytes =
      sizeof(Leader) + (std::integral<Key> ? 0 : max_key_bytes + 17);

  std::size_t most_leaders() const noexcept { return 2 * options_.top; }

  std::vector<Key> marked() {
    const auto lock = marks_mutex_.read();
    return marks_;
  }

  static bool fits([[maybe_unused]] View key) noexcept {
    if constexpr (std::integral<Key>) {
      return true;
    } else {
      return key.size() <= max_key_bytes;
    }
  }

  // Returns true for eight counts in each doubling. Only at those is a key considered as a leader.
  static bool is_milestone(std::uint32_t count) noexcept {
    return std::countl_zero(count) + std::countr_zero(count) >= 28;
  }

  // Makes the key a leader if there is room, or if its count is above the lowest leader's.
  ABSL_ATTRIBUTE_NOINLINE void nominate(View key, std::uint64_t hash, std::uint32_t count) {
    const std::lock_guard lock(leaders_mutex_);
    if (std::ranges::find(leaders_, hash, &Leader::hash) != leaders_.end()) return;
    if (leaders_.size() < most_leaders()) {
      leaders_.push_back({hash, Key(key)});
      return;
    }
    const auto count_of = [&](const Leader& leader) { return sketch_.count(leader.hash); };
    const auto coolest = std::ranges::min_element(leaders_, {}, count_of);
    const std::uint32_t least = count_of(*coolest);
    floor_.store(least, std::memory_order_relaxed);
    if (count > least) *coolest = {hash, Key(key)};
  }

  // Halves the counts, if a half-life has ended.
  void decay() {
    const Duration now = clock_.now();
    if (now >= next_decay_.load(std::memory_order_relaxed)) [[unlikely]] {
      halve(now);
    }
  }

  ABSL_ATTRIBUTE_NOINLINE void halve(Duration now) {
    const std::lock_guard lock(leaders_mutex_);
    const Duration due = next_decay_.load(std::memory_order_relaxed);
    if (now < due) return;
    const Duration late = (now - due) % options_.half_life;
    next_decay_.store(detail::saturating_add(now - late, options_.half_life),
                      std::memory_order_relaxed);
    sketch_.halve(
        static_cast<unsigned>(std::min<Duration::rep>((now - due) / options_.half_life, 31)) + 1);
    floor_.store(0, std::memory_order_relaxed);
  }

  const HotKeysOptions options_;
  const Clock clock_;
  const detail::SecretHash hash_;
  detail::Sketch sketch_;
  detail::Atomic<Duration> next_decay_;
  detail::Atomic<std::uint32_t> floor_{0};  // A key needs more than this to join the leaders.

  alignas(detail::cache_line_bytes) std::mutex leaders_mutex_;
  std::vector<Leader> leaders_;
  detail::ReadMostlyMutex marks_mutex_;
  std::vector<Key> marks_;  // Sorted.
};

}  // namespace seckill
