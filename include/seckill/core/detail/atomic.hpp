#pragma once

// The atomics and spin-waits that the primitives use. A test can define SECKILL_ATOMICS_HEADER to
// replace Atomic, cpu_relax, yield_thread, thread_index and Entropy, and so run the real code under
// a deterministic scheduler.

#include <atomic>
#include <cstddef>

#include "seckill/core/detail/compiler.hpp"

#ifdef SECKILL_ATOMICS_HEADER
#include SECKILL_ATOMICS_HEADER
#else
#include <thread>

namespace seckill::detail {

template <class T>
using Atomic = std::atomic<T>;

inline void cpu_relax() noexcept { spin_hint(); }

// Lets another thread run. Every loop that waits for another thread ends up here.
inline void yield_thread() noexcept { std::this_thread::yield(); }

}  // namespace seckill::detail
#endif

namespace seckill::detail {

// Not std::hardware_destructive_interference_size, which changes with -mtune and so breaks the ABI.
inline constexpr std::size_t cache_line_bytes = 64;

}  // namespace seckill::detail
