#pragma once

// Stands in for the system's entropy, so that ids, secrets and tenures follow from the seed.

#include <atomic>
#include <cstdint>
#include <random>
#include <thread>

namespace seckill::detail {

template <class T>
using Atomic = std::atomic<T>;

inline void cpu_relax() noexcept {}
inline void yield_thread() noexcept { std::this_thread::yield(); }
inline std::uint32_t thread_index() noexcept { return 0; }

struct Entropy {
  using result_type = std::mt19937_64::result_type;

  static inline std::mt19937_64 source;  // NOLINT(cert-*): each world seeds it.

  static constexpr result_type min() { return std::mt19937_64::min(); }
  static constexpr result_type max() { return std::mt19937_64::max(); }
  result_type operator()() const { return source(); }
};

}  // namespace seckill::detail
