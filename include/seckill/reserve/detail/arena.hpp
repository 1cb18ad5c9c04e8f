#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <forward_list>
#include <span>

#include "seckill/core/detail/atomic.hpp"
#include "seckill/core/detail/pages.hpp"

namespace seckill::detail {

// Hands out memory in whole words, and frees it all at once when it is destroyed. Unlike a std::pmr
// resource, it can promise that the next allocations will not fail.
class Arena {
 public:
  static constexpr std::size_t words_for(std::size_t bytes) noexcept {
    return (bytes + sizeof(Word) - 1) / sizeof(Word);
  }

  // Makes sure that this many words can be allocated. New memory is touched at once, so that using
  // it causes no page fault.
  void reserve(std::size_t words) {
    if (words <= rest_.size()) return;
    const Pages<Word>& chunk = chunks_.emplace_front(std::max(words, next_chunk_), Backing::eager);
    rest_ = {chunk.data(), chunk.size()};
    next_chunk_ = std::min(2 * next_chunk_, largest_chunk);
  }

  // Returns memory for which reserve() has made room.
  void* allocate(std::size_t bytes) noexcept {
    void* start = rest_.data();
    rest_ = rest_.subspan(words_for(bytes));
    // Prefetch the cache lines that the next allocation will use.
    if (rest_.size() > 2 * line_words) {
      prefetch(&rest_[line_words]);
      prefetch(&rest_[2 * line_words]);
    }
    return start;
  }

 private:
  using Word = std::uint64_t;
  static constexpr std::size_t line_words = cache_line_bytes / sizeof(Word);
  static constexpr std::size_t largest_chunk = 2048;

  std::span<Word> rest_;
  std::size_t next_chunk_ = 64;
  std::forward_list<Pages<Word>> chunks_;
};

}  // namespace seckill::detail
