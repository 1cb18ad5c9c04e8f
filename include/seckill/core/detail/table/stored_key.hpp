#pragma once

// How a table's cell holds a key. Cells live in zeroed pages and are never constructed, so these
// classes have store() and destroy() instead of a constructor and a destructor.

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <memory>
#include <new>
#include <string>
#include <string_view>
#include <utility>

#include <absl/hash/hash.h>

#include "seckill/core/detail/secret_hash.hpp"

namespace seckill::detail {

// Uninitialised storage for one T.
template <class T>
class Stored {
 public:
  template <class... Arguments>
  void store(Arguments&&... arguments) {
    ::new (static_cast<void*>(bytes_.data())) T(std::forward<Arguments>(arguments)...);
  }
  void destroy() noexcept { std::destroy_at(&get()); }
  T& get() noexcept { return *std::launder(reinterpret_cast<T*>(bytes_.data())); }

 private:
  alignas(T) std::array<std::byte, sizeof(T)> bytes_;
};

// Storage for a key of any type that has == and absl::Hash. `View` is how such a key is passed.
template <class Key>
struct StoredKey : Stored<Key> {
  using View = const Key&;
};

// An integer is stored unaligned, so that its cell needs no padding.
template <WordSized Key>
struct StoredKey<Key> {
  using View = Key;

  void store(Key key) noexcept { bytes = std::bit_cast<decltype(bytes)>(key); }
  static void destroy() noexcept {}
  Key get() const noexcept { return std::bit_cast<Key>(bytes); }

  std::array<std::byte, sizeof(Key)> bytes;
};

// A string of up to 39 bytes is stored in the cell, so a UUID costs no allocation and no further
// cache miss. A longer string is copied to the heap, and the cell holds a view of the copy.
template <>
class StoredKey<std::string> {
 public:
  using View = std::string_view;

  void store(View key) {
    if (key.size() <= bytes_.size()) {
      size_ = static_cast<std::uint8_t>(key.copy(bytes_.data(), bytes_.size()));
      return;
    }
    char* const block = new char[key.size()];
    const View copy(block, key.copy(block, key.size()));
    std::memcpy(bytes_.data(), &copy, sizeof(View));
    size_ = on_heap;
  }

  void destroy() const noexcept {
    if (size_ == on_heap) delete[] get().data();
  }

  View get() const noexcept {
    View key(bytes_.data(), size_);
    if (size_ == on_heap) std::memcpy(static_cast<void*>(&key), bytes_.data(), sizeof(View));
    return key;
  }

 private:
  static constexpr std::uint8_t on_heap = 255;

  std::uint8_t size_;
  std::array<char, 39> bytes_;
};

// A SecretHash for any key that a cell can hold. Other types than strings and integers go through
// absl::Hash first.
template <class Key>
struct KeyHash : SecretHash {
  std::uint64_t operator()(typename StoredKey<Key>::View key) const noexcept {
    if constexpr (SimpleKey<Key>) {
      return SecretHash::operator()(key);
    } else {
      return SecretHash::operator()(absl::HashOf(key));
    }
  }
};

}  // namespace seckill::detail
