#pragma once

// The one place where a primitive's memory comes from the platform.

#include <cstddef>
#include <cstdlib>
#include <limits>
#include <memory>
#include <new>
#include <type_traits>
#include <utility>

#if __has_include(<sys/mman.h>)
#include <sys/mman.h>
#endif

namespace seckill::detail {

inline constexpr std::size_t huge_page_bytes = std::size_t{2} << 20;

[[noreturn]] inline void out_of_memory() {
#ifdef __cpp_exceptions
  throw std::bad_alloc();
#else
  std::abort();
#endif
}

// Owns at least `bytes` zero bytes. A large block is mapped, so a page costs nothing until it is
// first touched.
class ZeroedBlock {
 public:
  explicit ZeroedBlock(std::size_t bytes) : bytes_(bytes), start_(allocate(bytes)) {
    if (start_ == nullptr) out_of_memory();
  }
  ZeroedBlock(const ZeroedBlock&) = delete;
  ZeroedBlock& operator=(const ZeroedBlock&) = delete;

  ~ZeroedBlock() {
#ifdef MAP_ANONYMOUS
    if (bytes_ >= least_mapped_bytes) {
      ::munmap(start_, bytes_);
      return;
    }
#endif
    std::free(start_);
  }

  [[nodiscard]] void* start() const noexcept { return start_; }

 private:
  static constexpr std::size_t least_mapped_bytes = std::size_t{128} << 10;

  static void* allocate(std::size_t bytes) noexcept {
#ifdef MAP_ANONYMOUS
    if (bytes >= least_mapped_bytes) {
      void* start =
          ::mmap(nullptr, bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
      if (start == MAP_FAILED) return nullptr;
#ifdef MADV_HUGEPAGE
      // Only advice: where it is refused, small pages hold the same zeroes.
      if (bytes >= huge_page_bytes) ::madvise(start, bytes, MADV_HUGEPAGE);
#endif
      return start;
    }
#endif
    return std::calloc(bytes, 1);
  }

  std::size_t bytes_;
  void* start_;
};

// A fixed, move-only array of T whose bytes start as zero. A large one is touched lazily, and lies
// on huge pages where the system has them, so random access does not also miss the TLB.
//
// All-zero bytes must be T's initial state. A T that needs no destructor gets no constructor call
// either, since that would touch every page. Throws std::bad_alloc if there is no room.
template <class T>
class Pages {
 public:
  Pages() noexcept = default;

  explicit Pages(std::size_t count) : size_(count) {
    if (count > std::numeric_limits<std::size_t>::max() / 2 / sizeof(T)) out_of_memory();
    const std::size_t bytes = count * sizeof(T);
    const std::size_t alignment = bytes >= huge_page_bytes ? huge_page_bytes : alignof(T);
    std::size_t room = bytes + alignment;
    block_ = std::make_unique<ZeroedBlock>(room);
    void* start = block_->start();
    data_ = static_cast<T*>(std::align(alignment, bytes, start, room));
    if constexpr (!lazy) std::uninitialized_value_construct_n(data_, size_);
  }

  Pages(Pages&& other) noexcept { swap(other); }
  Pages& operator=(Pages&& other) noexcept {
    Pages(std::move(other)).swap(*this);
    return *this;
  }

  ~Pages() {
    if constexpr (!lazy) std::destroy_n(data_, size_);
  }

  // Like a pointer, a const Pages still gives out mutable elements.
  [[nodiscard]] T& operator[](std::size_t index) const noexcept { return data_[index]; }
  [[nodiscard]] T* data() const noexcept { return data_; }
  [[nodiscard]] T* begin() const noexcept { return data_; }
  [[nodiscard]] T* end() const noexcept { return data_ + size_; }
  [[nodiscard]] std::size_t size() const noexcept { return size_; }

 private:
  static constexpr bool lazy = std::is_trivially_destructible_v<T>;

  void swap(Pages& other) noexcept {
    std::swap(block_, other.block_);
    std::swap(data_, other.data_);
    std::swap(size_, other.size_);
  }

  std::unique_ptr<ZeroedBlock> block_;
  T* data_ = nullptr;
  std::size_t size_ = 0;
};

// Starts loading the cache line at `address`, for a write that follows soon.
inline void prefetch([[maybe_unused]] const void* address) noexcept {
#if defined(__GNUC__) && defined(__x86_64__)
  // Without -mprfchw the builtin asks for a shared copy, and the write would wait all over again.
  __asm__("prefetchw %0" : : "m"(*static_cast<const char*>(address)));
#elif defined(__GNUC__)
  __builtin_prefetch(address, 1);
#endif
}

}  // namespace seckill::detail
