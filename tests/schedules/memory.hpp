#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <unordered_map>
#include <vector>

namespace seckill::test {

inline constexpr std::size_t max_threads = 3;

// Release and acquire, by vector clocks. Each atomic keeps every value that it has held, and a
// thread may read any of them but those older than one whose use happens before the read.
class Memory {
 public:
  using Clock = std::array<std::uint32_t, max_threads>;

  struct Store {
    std::uint64_t value = 0;
    Clock released{};  // What a reader learns by acquiring it.
    Clock used_at{};   // When each thread first wrote or read it. Zero: never.
  };
  using History = std::vector<Store>;

  // An atomic's history starts with the value that it has when it is first used.
  History& history(const void* atomic, std::uint64_t value) {
    History& stores = histories_[atomic];
    if (stores.empty()) stores.push_back({.value = value});
    return stores;
  }

  // How many values `thread` may read, counting back from the latest.
  std::size_t readable(std::size_t thread, const History& stores) const {
    std::size_t oldest = stores.size() - 1;
    while (oldest > 0 && !knows(thread, stores[oldest])) --oldest;
    return stores.size() - oldest;
  }

  std::uint64_t read(std::size_t thread, Store& store, std::memory_order order) {
    use(thread, store);
    if (order != std::memory_order_relaxed && order != std::memory_order_release) {
      join(clocks_[thread], store.released);
    }
    return store.value;
  }

  // A read-modify-write passes on in `store.released` what the store before it released.
  void write(std::size_t thread, History& stores, Store store, std::memory_order order) {
    use(thread, store);
    if (order != std::memory_order_relaxed && order != std::memory_order_acquire) {
      join(store.released, clocks_[thread]);
    }
    stores.push_back(store);
  }

 private:
  static void join(Clock& clock, const Clock& other) {
    for (std::size_t i = 0; i < max_threads; ++i) clock[i] = std::max(clock[i], other[i]);
  }

  void use(std::size_t thread, Store& store) {
    if (store.used_at[thread] == 0) store.used_at[thread] = ++clocks_[thread][thread];
  }

  bool knows(std::size_t thread, const Store& store) const {
    for (std::size_t i = 0; i < max_threads; ++i) {
      if (store.used_at[i] != 0 && store.used_at[i] <= clocks_[thread][i]) return true;
    }
    return false;
  }

  std::unordered_map<const void*, History> histories_;
  std::array<Clock, max_threads> clocks_{};
};

}  // namespace seckill::test
