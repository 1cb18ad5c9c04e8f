#pragma once

// Large zeroed arrays. This is the only file in which a primitive asks the system for memory.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstdlib>
#include <limits>
#include <memory>
#include <new>
#include <type_traits>

#if __has_include(<sys/mman.h>)
#include <sys/mman.h>
#include <unistd.h>
#endif

#include "seckill/core/detail/atomic.hpp"

namespace seckill::detail {

[[noreturn]] inline void out_of_memory() {
#ifdef __cpp_exceptions
  throw std::bad_alloc();
#else
  std::abort();
#endif
}

// When the system provides the memory of a large array.
enum class Backing : std::uint8_t {
  lazy,    // When each page is first touched.
  eager,   // In the constructor, so that no later access waits for the system.
  sparse,  // Like lazy, but nothing is reserved, so the array may be larger than the machine.
};

// A fixed, move-only array of T whose bytes start as zero. A large array uses huge pages where the
// system has them, so that a random access does not also miss the TLB.
//
// All-zero bytes must be T's initial state. No constructor or destructor of T runs, because that
// would touch every page.
template <class T>
class Pages {
 public:
  // Throws std::bad_alloc if there is not enough memory.
  explicit Pages(std::size_t count, Backing backing = Backing::lazy) : size_(count) {
    static_assert(std::is_trivially_destructible_v<T>);
    if (count > std::numeric_limits<std::size_t>::max() / 2 / sizeof(T)) out_of_memory();
    const std::size_t bytes = count * sizeof(T);
    const std::size_t alignment =
        bytes >= huge_page_bytes ? huge_page_bytes : std::max(alignof(T), cache_line_bytes);
    std::size_t room = bytes + alignment;
    void* start = allocate(room, backing);
    if (start == nullptr) out_of_memory();
    block_ = Block(start, Free{room});
    data_ = static_cast<T*>(std::align(alignment, bytes, start, room));
    auto* const first = static_cast<char*>(start);
#ifdef MADV_HUGEPAGE
    // A sparse array starts with small pages, so that it costs little while it is barely used.
    const std::size_t plain = backing == Backing::sparse ? std::min(bytes, huge_page_bytes) : 0;
    advise(first + plain, bytes - plain, huge_page_bytes, MADV_HUGEPAGE);
#endif
    for (std::size_t at = 0; backing == Backing::eager && at < bytes; at += smallest_page_bytes) {
      *static_cast<volatile char*>(first + at) = 0;
    }
  }

  // As with a pointer, the elements of a const Pages can still be changed.
  [[nodiscard]] T& operator[](std::size_t index) const noexcept { return data_[index]; }
  [[nodiscard]] T* data() const noexcept { return data_; }
  [[nodiscard]] T* begin() const noexcept { return data_; }
  [[nodiscard]] T* end() const noexcept { return data_ + size_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

  // Returns the memory of these elements to the system. Afterwards each of their bytes is either
  // unchanged or zero.
  void discard([[maybe_unused]] std::size_t first, [[maybe_unused]] std::size_t count) const {
#ifdef MADV_DONTNEED
    const auto page_bytes = static_cast<std::size_t>(::sysconf(_SC_PAGESIZE));
    advise(data_ + first, count * sizeof(T), page_bytes, MADV_DONTNEED);
#endif
  }

 private:
  static constexpr std::size_t smallest_page_bytes = 4096;
  static constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;
  // A block of this size or more is mapped, so that a page costs nothing until it is touched.
  static constexpr std::size_t mapped_from_bytes = std::size_t{128} << 10;

  struct Free {
    void operator()(void* block) const noexcept {
#ifdef MAP_ANONYMOUS
      if (bytes >= mapped_from_bytes) {
        ::munmap(block, bytes);
        return;
      }
#endif
      std::free(block);
    }
    std::size_t bytes;
  };
  using Block = std::unique_ptr<void, Free>;

  static void* allocate(std::size_t bytes, [[maybe_unused]] Backing backing) noexcept {
#ifdef MAP_ANONYMOUS
    if (bytes >= mapped_from_bytes) {
      int flags = MAP_PRIVATE | MAP_ANONYMOUS;
#ifdef MAP_NORESERVE
      if (backing == Backing::sparse) flags |= MAP_NORESERVE;
#endif
      void* start = ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, flags, -1, 0);
      return start == MAP_FAILED ? nullptr : start;
    }
#endif
    return std::calloc(bytes, 1);
  }

#ifdef MADV_DONTNEED
  // Calls madvise() on the pages that lie wholly inside the range. A failure does no harm.
  void advise(void* first, std::size_t bytes, std::size_t page, int advice) const noexcept {
    if (block_.get_deleter().bytes >= mapped_from_bytes && std::align(page, page, first, bytes)) {
      ::madvise(first, bytes / page * page, advice);
    }
  }
#endif

  Block block_{nullptr, Free{0}};
  T* data_;
  std::size_t size_;
};

}  // namespace seckill::detail
