#include "seckill/core/workers.hpp"

#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstddef>
#include <cstdlib>
#include <new>

#include <absl/base/config.h>

#include "support/catch.hpp"

namespace seckill {
namespace {

// The sanitizers end a process that has no address space left.
#if !defined(ABSL_HAVE_ADDRESS_SANITIZER) && !defined(ABSL_HAVE_THREAD_SANITIZER)

// Makes every small allocation fail from now on. The count bounds the damage on a system that
// ignores the limit.
void use_up_memory() {
  const rlimit nothing{0, 0};
  ::setrlimit(RLIMIT_AS, &nothing);
  static void* volatile block = nullptr;
  for (std::size_t bytes = 256; bytes > 0; bytes -= 8) {
    for (int count = 0; count < 50'000; ++count) {
      block = std::malloc(bytes);
      if (block == nullptr) break;
    }
  }
}

TEST_CASE("a task goes on after a step that leaves no memory") {
  const pid_t child = ::fork();
  if (child == 0) {
    Workers workers(0);
    int steps = 0;
    detail::Task task(workers, [&] {
      if (++steps == 1) use_up_memory();
      return detail::Rest{};
    });
    task.start();
    try {
      workers.step();
      task.wake();
      workers.step();
    } catch (const std::bad_alloc&) {
      ::_exit(2);
    }
    ::_exit(steps == 2 ? 0 : 1);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  CHECK(status == 0);
}

#endif

}  // namespace
}  // namespace seckill
