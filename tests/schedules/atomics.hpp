#pragma once

// What SECKILL_ATOMICS_HEADER names: the library's atomics, handed to the scheduler. Outside a race
// they are plain variables.

#include <atomic>
#include <bit>
#include <cstdint>
#include <cstdlib>
#include <optional>
#include <random>
#include <type_traits>

#include "schedules/scheduler.hpp"

namespace seckill::detail {

// Holds only the latest value, so zeroed pages are valid atomics here too.
template <class T>
class Atomic {
 public:
  using Order = std::memory_order;

  constexpr Atomic() = default;
  constexpr explicit Atomic(T value) : value_(value) {}
  Atomic(const Atomic&) = delete;
  Atomic& operator=(const Atomic&) = delete;

  T load(Order order) const {
    test::Scheduler* scheduler = step();
    return scheduler ? convert<T>(scheduler->load(this, word(value_), order)) : value_;
  }

  void store(T next, Order order) {
    if (test::Scheduler* scheduler = step())
      scheduler->store(this, word(value_), word(next), order);
    value_ = next;
  }

  T exchange(T next, Order order) {
    return modify(order, [&](T) { return next; });
  }
  T fetch_add(T n, Order order) {
    return modify(order, [&](T old) { return word(old) + word(n); });
  }
  T fetch_sub(T n, Order order) {
    return modify(order, [&](T old) { return word(old) - word(n); });
  }
  T fetch_or(T bits, Order order) {
    return modify(order, [&](T old) { return old | bits; });
  }

  bool compare_exchange_strong(T& expected, T next, Order success,
                               Order failure = std::memory_order_relaxed) {
    test::Scheduler* scheduler = step();
    if (value_ != expected) {
      if (scheduler) scheduler->modify(this, word(value_), std::nullopt, failure);
      expected = value_;
      return false;
    }
    if (scheduler) scheduler->modify(this, word(value_), word(next), success);
    value_ = next;
    return true;
  }

 private:
  static std::uint64_t word(T value) { return convert<std::uint64_t>(value); }

  template <class To>
  static To convert(auto from) {
    if constexpr (std::is_pointer_v<T>) {
      return std::bit_cast<To>(from);
    } else {
      return static_cast<To>(from);
    }
  }

  static test::Scheduler* step() {
    test::Scheduler* scheduler = test::Scheduler::racing();
    if (scheduler) scheduler->step();
    return scheduler;
  }

  T modify(Order order, const auto& change) {
    test::Scheduler* scheduler = step();
    const T old = value_;
    value_ = static_cast<T>(change(old));
    if (scheduler) scheduler->modify(this, word(old), word(value_), order);
    return old;
  }

  T value_{};
};

inline void cpu_relax() noexcept {}

// Outside a race there is nobody to wait for: a lock was left held.
inline void yield_thread() noexcept {
  if (!test::Scheduler::racing()) std::abort();
  test::Scheduler::current->yield();
}

inline std::uint32_t thread_index() noexcept {
  const test::Scheduler* scheduler = test::Scheduler::racing();
  return scheduler ? static_cast<std::uint32_t>(scheduler->thread()) : 0;
}

// Always the same sequence, so that a key keeps its bucket from one schedule to the next.
using Entropy = std::minstd_rand;

}  // namespace seckill::detail
