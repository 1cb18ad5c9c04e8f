// With second.cpp: every header in two translation units. A definition that lacks `inline` fails
// the link, and the program fails if each unit got its own copy of the library's state.

#include <cstdint>
#include <thread>

#include "every_header.hpp"

// NOLINTNEXTLINE(misc-use-internal-linkage): second.cpp defines it.
std::uint32_t thread_index_in_second_unit();

int main() {
  // Uses up index 0, which is what a second copy would hand out.
  std::thread(seckill::detail::thread_index).join();
  return seckill::detail::thread_index() == thread_index_in_second_unit() ? 0 : 1;
}
