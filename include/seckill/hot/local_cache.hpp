#pragma once

#include <atomic>
#include <cstddef>
#include <deque>
#include <functional>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>

#include <absl/cleanup/cleanup.h>
#include <absl/container/flat_hash_map.h>
#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/compiler.hpp"
#include "seckill/core/detail/options.hpp"
#include "seckill/core/detail/read_mostly_mutex.hpp"
#include "seckill/core/detail/secret_hash.hpp"
#include "seckill/core/detail/waiting.hpp"

namespace seckill {

struct LocalCacheOptions {
  std::size_t capacity = 0;  // The most entries that are kept.
  Duration ttl{};            // How long a value stays fresh, from the end of its load.

  [[nodiscard]] absl::Status validate() const {
    if (capacity < 1) return detail::invalid_option("capacity", "must be positive");
    if (ttl <= Duration::zero()) return detail::invalid_option("ttl", "must be positive");
    return absl::OkStatus();
  }
};

// Caches values for a short time, so that many concurrent reads of a key cause only one load.
//
// Invariant: at most `capacity` entries, and one load per key at a time, unless it is erased. A
//            full cache evicts by the CLOCK algorithm, which is close to LRU.
// Threads:   any thread may call any method. Hits copy the value under a lock of the thread's own,
//            so they scale even on one key. A load briefly stops all hits as it starts and ends.
template <SimpleKey Key, class Value>
class LocalCache {
  using View = detail::KeyView<Key>;

 public:
  using Result = absl::StatusOr<Value>;

  // Throws std::invalid_argument for an invalid option. Every hit reads the clock, so the default
  // is the coarse one, which is precise enough for a ttl.
  explicit LocalCache(const LocalCacheOptions& options, Clock clock = Clock::coarse())
      : options_(detail::validated(options)), clock_(clock) {}

  // Returns the key's value. On a miss, one caller runs `load`, and the others block for its
  // result. An error from `load` reaches them all, and is not cached. If `load` throws, its caller
  // gets the exception and the others get Aborted. `load` must not ask for the same key.
  Result get(View key, absl::FunctionRef<Result()> load) {
    std::shared_ptr<Load> theirs;
    {
      const auto lock = mutex_.read();
      if (const Value* value = fresh(key)) return *value;
      theirs = running(key);
    }
    return theirs ? theirs->wait() : miss(key, load);
  }

  // Returns the key's value if it is fresh, or nullopt. It never loads, and never waits for a load.
  [[nodiscard]] std::optional<Value> find(View key) {
    const auto lock = mutex_.read();
    const Value* value = fresh(key);
    if (!value) return std::nullopt;
    return std::optional<Value>(std::in_place, *value);
  }

  // Invalidates the key, so that the next get() loads it again, even if a load is running now.
  void erase(View key) {
    const std::lock_guard lock(mutex_);
    loads_.erase(key);
    if (const auto found = index_.find(key); found != index_.end()) {
      found->second->expires_at = Duration::min();
    }
  }

  // Returns the number of entries. Expired entries count until they are replaced.
  [[nodiscard]] std::size_t size() {
    const auto lock = mutex_.read();
    return index_.size();
  }

 private:
  struct Entry {
    Key key{};
    std::unique_ptr<const Value> value{};
    Duration expires_at = Duration::min();
    std::atomic<bool> hit{false};  // Relaxed: it only steers eviction.
  };

  // A load that is running, and that other callers for the same key wait for.
  struct Load {
    Result wait() {
      running.wait_for_none();
      return result;
    }

    Result result = absl::AbortedError("seckill: the load threw an exception");
    detail::InFlight running;
  };

  template <class Mapped>
  using Table = absl::flat_hash_map<Key, Mapped, detail::SecretHash, std::equal_to<>>;

  SECKILL_FLATTEN const Value* fresh(View key) {
    const auto found = index_.find(key);
    if (found == index_.end() || clock_.now() >= found->second->expires_at) return nullptr;
    Entry& entry = *found->second;
    // Reading before writing keeps a hot entry's cache line shared among cores.
    if (!entry.hit.load(std::memory_order_relaxed))
      entry.hit.store(true, std::memory_order_relaxed);
    return entry.value.get();
  }

  std::shared_ptr<Load> running(View key) const {
    const auto found = loads_.find(key);
    return found == loads_.end() ? nullptr : found->second;
  }

  // Loads the key, unless another thread has loaded it, or started to, since get() looked.
  Result miss(View key, absl::FunctionRef<Result()> load) {
    const auto mine = std::make_shared<Load>();
    std::unique_lock lock(mutex_);
    if (const Value* value = fresh(key)) return *value;
    if (const std::shared_ptr<Load> theirs = running(key)) {
      lock.unlock();
      return theirs->wait();
    }
    mine->running.enter();
    loads_.emplace(key, mine);
    lock.unlock();

    const absl::Cleanup wake_waiters = [&] { mine->running.leave(); };
    absl::Cleanup give_up = [&] {
      const std::lock_guard again(mutex_);
      end_load(key, mine);
    };
    mine->result = load();
    if (mine->result.ok()) {
      keep(key, mine);
      std::move(give_up).Cancel();
    }
    return mine->result;
  }

  // Removes the load from `loads_`. Returns false if erase() has already done so.
  bool end_load(View key, const std::shared_ptr<Load>& load) {
    return running(key) == load && loads_.erase(key) > 0;
  }

  // Ends a successful load, and stores its value unless the key was erased meanwhile.
  void keep(View key, const std::shared_ptr<Load>& load) {
    // The new value is copied before the lock, and the old one destroyed after it.
    auto value = std::make_unique<const Value>(*load->result);
    const std::lock_guard lock(mutex_);
    if (!end_load(key, load)) return;
    const auto found = index_.find(key);
    Entry& entry = found != index_.end() ? *found->second : claim(key);
    entry.value.swap(value);
    entry.expires_at = detail::saturating_add(clock_.now(), options_.ttl);
  }

  // Returns an entry for a new key, evicting another key if the cache is full.
  Entry& claim(View key) {
    const bool full = entries_.size() == options_.capacity;
    Entry& entry = full ? victim() : entries_.emplace_back();
    if (full) index_.erase(entry.key);
    entry.expires_at = Duration::min();
    entry.key = key;
    index_.emplace(key, &entry);
    return entry;
  }

  // Returns the next entry in turn that has expired, or has had no hit since its last turn.
  Entry& victim() {
    for (const Duration now = clock_.now();;) {
      Entry& entry = entries_[hand_++ % entries_.size()];
      if (!entry.hit.exchange(false, std::memory_order_relaxed) || now >= entry.expires_at)
        return entry;
    }
  }

  const LocalCacheOptions options_;
  const Clock clock_;
  detail::ReadMostlyMutex mutex_;  // Guards the rest.
  Table<Entry*> index_;
  std::deque<Entry> entries_;
  std::size_t hand_ = 0;
  Table<std::shared_ptr<Load>> loads_;
};

}  // namespace seckill
