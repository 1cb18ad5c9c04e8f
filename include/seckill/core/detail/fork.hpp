#pragma once

#if __has_include(<unistd.h>) && !defined(_WIN32)
#include <pthread.h>
#endif

#include <atomic>
#include <cstdint>

namespace seckill::detail {

// Detects whether this process is a forked child of the one that made the object. Such a child has
// its parent's mapped files and sockets, but none of its threads.
//
// Each shared library that hides its symbols has a count of forks of its own. The object points to
// the count that it started from, so code in any library gets the same answer from it.
class ProcessMark {
 public:
  // Relaxed: the count changes only while the child has one thread.
  [[nodiscard]] bool in_child() const noexcept {
    return forks_->load(std::memory_order_relaxed) != forks_at_start_;
  }

 private:
  static const std::atomic<std::uint32_t>* count_forks() noexcept {
    static constinit std::atomic<std::uint32_t> forks{0};
#if __has_include(<unistd.h>) && !defined(_WIN32)
    [[maybe_unused]] static const int registered =
        ::pthread_atfork(nullptr, nullptr, [] { ++forks; });
#endif
    return &forks;
  }

  const std::atomic<std::uint32_t>* forks_ = count_forks();
  std::uint32_t forks_at_start_ = forks_->load();
};

}  // namespace seckill::detail
