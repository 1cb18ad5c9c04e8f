#pragma once

// Compiler hints that neither standard C++ nor Abseil 20220623 offers. Where a compiler lacks one,
// the code is still correct, and only slower.

#if defined(_MSC_VER) && !defined(__clang__)
#include <intrin.h>
#define SECKILL_FLATTEN
#else
// Inlines every call in a function, and every call in those. In a large file, g++ otherwise stops
// inlining even a spin lock.
#define SECKILL_FLATTEN __attribute__((flatten))
#endif

namespace seckill::detail {

// Tells the core that this thread is spinning.
inline void spin_hint() noexcept {
#if defined(__x86_64__) || defined(__i386__)
  __builtin_ia32_pause();
#elif defined(__aarch64__)
  __asm__ __volatile__("isb" ::: "memory");
#elif defined(_M_X64)
  _mm_pause();
#endif
}

// Starts loading the cache line at `address`, for a write that follows soon.
inline void prefetch([[maybe_unused]] const void* address) noexcept {
#ifdef __x86_64__
  // Without -mprfchw the builtin asks for a shared copy, and the write would wait all over again.
  __asm__("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#elif defined(__GNUC__) || defined(__clang__)
  __builtin_prefetch(address, 1);
#elif defined(_M_X64)
  _m_prefetchw(address);
#endif
}

// Starts loading the cache line at `address`, for a read. Other cores keep their copies of it.
inline void prefetch_to_read([[maybe_unused]] const void* address) noexcept {
#if defined(__GNUC__) || defined(__clang__)
  __builtin_prefetch(address);
  // Without this, g++ decides that a function that only prefetches has no effect, and drops it.
  __asm__ __volatile__("");
#elif defined(_M_X64)
  _mm_prefetch(static_cast<const char*>(address), _MM_HINT_T0);
#endif
}

}  // namespace seckill::detail
