#pragma once

#include <ucontext.h>

#include <cstddef>
#include <vector>

namespace seckill::test {

// A function with a stack of its own, which it can leave and come back to. Unlike a thread, it
// switches without waiting for the kernel's scheduler, and can be abandoned when it is stuck.
class Fiber {
 public:
  // The next resume() calls `entry`, which must not throw.
  void reset(void (*entry)()) {
    ::getcontext(&inside_);
    inside_.uc_stack.ss_sp = stack_.data();
    inside_.uc_stack.ss_size = stack_.size();
    inside_.uc_link = &outside_;
    ::makecontext(&inside_, entry, 0);
  }

  // Runs the fiber until it calls suspend() or returns.
  void resume() { jump(outside_, inside_); }
  void suspend() { jump(inside_, outside_); }

 private:
  // Not swapcontext(), at which AddressSanitizer prints a warning.
  static void jump(ucontext_t& from, const ucontext_t& to) {
    volatile bool back = false;
    ::getcontext(&from);
    if (back) return;
    back = true;        // NOLINT(clang-analyzer-deadcode.DeadStores): getcontext() returns twice.
    ::setcontext(&to);  // NOLINT(concurrency-mt-unsafe): there is one thread.
  }

  std::vector<std::byte> stack_ = std::vector<std::byte>(std::size_t{256} << 10);
  ucontext_t inside_{};
  ucontext_t outside_{};
};

}  // namespace seckill::test
