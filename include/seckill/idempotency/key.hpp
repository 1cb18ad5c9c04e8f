#pragma once

// What may be an idempotency key, and how one is hashed and stored.

#include <array>
#include <atomic>
#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <random>
#include <string>
#include <string_view>
#include <type_traits>

#include <absl/numeric/int128.h>

#include "seckill/core/atomic.hpp"

namespace seckill {

template <class Key>
concept IdempotencyKey =
    (std::integral<Key> && sizeof(Key) <= sizeof(std::uint64_t)) || std::same_as<Key, std::string>;

namespace detail {

template <class Key>
using KeyView = std::conditional_t<std::integral<Key>, Key, std::string_view>;

// A hash under random secrets of its own. Clients choose keys, and absl::Hash mixes them with
// public constants, which lets them choose collisions too. Here both factors of every product are
// secret. It is not cryptographic, so a value must never leave the process.
class SecretHash {
 public:
  SecretHash() {
    std::random_device entropy;
    std::uniform_int_distribution<std::uint64_t> word;
    left_ = word(entropy);
    right_ = word(entropy);
    last_ = word(entropy);
  }

  template <std::integral Key>
  std::uint64_t operator()(Key key) const noexcept {
    return finish(fold(static_cast<std::uint64_t>(key) ^ left_, right_));
  }

  std::uint64_t operator()(std::string_view key) const noexcept {
    // The length is mixed first, so that no choice of bytes can cancel it.
    std::uint64_t state = fold(key.size() ^ last_, right_);
    const auto absorb = [&](const char* block) {
      state = fold(load(block) ^ left_, load(block + 8) ^ state);
    };
    if (key.size() < 16) {
      std::array<char, 16> padded{};
      key.copy(padded.data(), key.size());
      absorb(padded.data());
    } else {
      for (std::size_t at = 0; at + 16 < key.size(); at += 16) absorb(&key[at]);
      absorb(&key[key.size() - 16]);
    }
    return finish(state);
  }

 private:
  static std::uint64_t fold(std::uint64_t a, std::uint64_t b) noexcept {
    const absl::uint128 product = absl::uint128(a) * b;
    return absl::Uint128High64(product) ^ absl::Uint128Low64(product);
  }

  static std::uint64_t load(const char* bytes) noexcept {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes, sizeof word);
    return word;
  }

  // One product leaves consecutive integers in a pattern; a second scatters them.
  std::uint64_t finish(std::uint64_t state) const noexcept {
    return fold(state ^ last_, 0x9e3779b97f4a7c15);
  }

  std::uint64_t left_;
  std::uint64_t right_;
  std::uint64_t last_;
};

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

}  // namespace detail
}  // namespace seckill
