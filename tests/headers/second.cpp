#include <cstdint>

#include "every_header.hpp"

// NOLINTNEXTLINE(misc-use-internal-linkage): first.cpp calls it.
std::uint32_t thread_index_in_second_unit() { return seckill::detail::thread_index(); }
