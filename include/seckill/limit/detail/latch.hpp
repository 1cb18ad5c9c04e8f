#pragma once

#include <atomic>
#include <cstdint>

#include <absl/base/attributes.h>

#include "seckill/core/detail/atomic.hpp"
#include "seckill/core/detail/backoff.hpp"

namespace seckill::detail {

// The one-byte spin lock of a cell in Keyed. While it is unlocked, the byte holds a small number
// called the mark, which is zero if the cell is vacant.
//
// A look-up takes no lock on the index, so it can reach a cell whose key has just been removed. A
// vacant cell cannot be locked, so such a look-up never writes to it. The table may therefore fill
// a vacant cell without locking it, or return its page to the system.
class Latch {
 public:
  using Mark = std::uint8_t;
  static constexpr Mark vacant = 0;

  // Locks the latch for as long as it lives, unless the cell is vacant. `mark` is the mark that it
  // found, and is written back when it unlocks.
  class Hold {
   public:
    // `likely` is the expected mark. If it is right, locking is a single compare-and-swap.
    Hold(Latch& latch, Mark likely) noexcept : mark(likely), latch_(&latch) {
      if (!latch.try_lock(likely)) [[unlikely]] {
        mark = latch.contend();
        if (mark == vacant) latch_ = nullptr;
      }
    }
    Hold(const Hold&) = delete;
    Hold& operator=(const Hold&) = delete;
    ~Hold() {
      if (latch_ != nullptr) latch_->set(mark);
    }

    Mark mark;

   private:
    Latch* latch_;
  };

  // Sets the mark, which unlocks the latch. Only its holder, or the thread that fills a vacant
  // cell, may call this. Release: pairs with try_lock().
  void set(Mark mark) noexcept { word_.store(mark, std::memory_order_release); }

 private:
  static constexpr Mark held = 0x80;

  bool try_lock(Mark mark) noexcept {
    return word_.compare_exchange_strong(mark, held, std::memory_order_acquire,
                                         std::memory_order_relaxed);
  }

  ABSL_ATTRIBUTE_NOINLINE Mark contend() noexcept {
    for (Backoff backoff;; backoff.wait()) {
      // Relaxed: the swap checks what it reads. Whoever must find the cell filled holds a lock that
      // its filler held.
      const Mark mark = word_.load(std::memory_order_relaxed);
      if (mark == vacant || (mark != held && try_lock(mark))) return mark;
    }
  }

  Atomic<Mark> word_;
};

}  // namespace seckill::detail
