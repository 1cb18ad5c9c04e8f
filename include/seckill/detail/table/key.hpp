#pragma once

// How an idempotency key is stored.

#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstring>
#include <string>
#include <string_view>
#include <type_traits>

#include "seckill/detail/base/atomic.hpp"

namespace seckill::detail {

// A key as a table holds it. Cells are plain words, so that buckets can lie in untouched pages:
// the table calls destroy() in place of a destructor.
template <class Key>
struct KeyCell {
  static Key make(Key key) noexcept { return key; }

  // Release and acquire: a reader that finds the key without the lock sees what its inserter did.
  KeyCell& operator=(Key key) noexcept {
    value.store(key, std::memory_order_release);
    return *this;
  }
  Key key() const noexcept { return value.load(std::memory_order_acquire); }

  // An empty cell reads zero, so any other value that such a reader finds is a stored key.
  void destroy() noexcept { *this = Key{}; }

  Atomic<Key> value;
};

// One allocation: a length byte, then the text. A long text's real length follows that byte.
template <>
struct KeyCell<std::string> {
  static KeyCell make(std::string_view key) {
    const std::size_t size = key.size();
    const std::size_t header = size < long_text ? 1 : 1 + sizeof size;
    char* bytes = new char[header + size];
    bytes[0] = static_cast<char>(size < long_text ? size : long_text);
    if (size >= long_text) std::memcpy(bytes + 1, &size, sizeof size);
    key.copy(bytes + header, size);
    return {bytes};
  }

  std::string_view key() const noexcept {
    std::size_t size = static_cast<unsigned char>(bytes[0]);
    if (size < long_text) return {bytes + 1, size};
    std::memcpy(&size, bytes + 1, sizeof size);
    return {bytes + 1 + sizeof size, size};
  }

  void destroy() const noexcept { delete[] bytes; }

  static constexpr std::size_t long_text = 255;
  const char* bytes;
};

}  // namespace seckill::detail
