#pragma once

#include <atomic>
#include <cstdint>

namespace seckill::detail {

// A small number for the calling thread, given out in order of first use, so that threads spread
// evenly over stripes. Only a hint for placement: correctness never rests on it.
inline std::uint32_t thread_index() noexcept {
  static constinit std::atomic<std::uint32_t> threads{0};
  // Constant-initialised, so reading it needs no guard. Zero means "not given yet".
  static constinit thread_local std::uint32_t mine = 0;
  if (mine == 0) [[unlikely]] {
    mine = threads.fetch_add(1, std::memory_order_relaxed) + 1;
  }
  return mine - 1;
}

}  // namespace seckill::detail
