#include <cstdint>

// A program may include the system's headers first. This one defines BLOCK_SIZE, which is also a
// name in concurrentqueue.
#if __has_include(<linux/fs.h>)
#include <linux/fs.h>
#else
#define BLOCK_SIZE 1024
#endif

#include "every_header.hpp"

static_assert(BLOCK_SIZE == 1024, "the macro is still the program's");
template class seckill::BoundedMpscQueue<int>;

// NOLINTNEXTLINE(misc-use-internal-linkage): first.cpp calls it.
std::uint32_t thread_index_in_second_unit() { return seckill::detail::thread_index(); }
