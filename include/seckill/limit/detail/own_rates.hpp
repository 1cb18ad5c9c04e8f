#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <unordered_map>

#include "seckill/core/detail/atomic.hpp"
#include "seckill/core/detail/read_mostly_mutex.hpp"
#include "seckill/core/detail/table/stored_key.hpp"

namespace seckill::detail {

// The keys of a Keyed that have a limit of their own, and so are not in its table.
//
// Threads: any thread may call any method. The caller must hold the lock of the key's bucket, which
//          also guards the key's entry.
template <class Key, class Rule>
class OwnRates {
  using View = typename StoredKey<Key>::View;

 public:
  struct Entry {
    Rule rule;
    typename Rule::State state;
  };

  Entry* find(View key) {
    if (!any_.load(std::memory_order_relaxed)) return nullptr;
    const auto lock = mutex_.read();
    const auto found = entries_.find(key);
    return found == entries_.end() ? nullptr : &found->second;
  }

  // Returns the key's entry. A new entry has this rule and the full allowance.
  Entry& find_or_add(View key, const Rule& rule) {
    any_.store(true, std::memory_order_relaxed);
    const std::lock_guard lock(mutex_);
    return entries_.try_emplace(Key(key), Entry{rule, {}}).first->second;
  }

  void erase(View key) {
    const std::lock_guard lock(mutex_);
    entries_.erase(entries_.find(key));
  }

 private:
  // False until the first entry is added, so most tables never lock the mutex.
  // Relaxed: the key's lock orders it.
  Atomic<bool> any_{false};
  ReadMostlyMutex mutex_;
  std::unordered_map<Key, Entry, KeyHash<Key>, std::equal_to<>> entries_;
};

}  // namespace seckill::detail
