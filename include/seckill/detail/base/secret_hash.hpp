#pragma once

#include <concepts>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <random>
#include <string_view>

#include <absl/numeric/int128.h>

#include "seckill/detail/base/random.hpp"

namespace seckill::detail {

// Not __int128, which is integral in GNU dialects.
template <class T>
concept WordSized = std::integral<T> && sizeof(T) <= sizeof(std::uint64_t);

// A hash under random secrets of its own. Clients choose keys, and absl::Hash mixes them with
// public constants, which lets them choose collisions too. Here both factors of every product are
// secret. It is not cryptographic, so a value must never leave the process.
class SecretHash {
 public:
  SecretHash() {
    Entropy entropy;
    std::uniform_int_distribution<std::uint64_t> word;
    left_ = word(entropy);
    right_ = word(entropy);
    last_ = word(entropy);
  }

  template <WordSized Key>
  std::uint64_t operator()(Key key) const noexcept {
    return finish(fold(static_cast<std::uint64_t>(key) ^ left_, right_));
  }

  std::uint64_t operator()(std::string_view key) const noexcept {
    // The length is mixed first, so that no choice of bytes can cancel it.
    std::uint64_t state = fold(key.size() ^ last_, right_);
    const auto absorb = [&](std::uint64_t a, std::uint64_t b) {
      state = fold(a ^ left_, b ^ state);
    };
    // Loads may overlap. Copying a short key to a padded buffer would stall the loads from it.
    const char* bytes = key.data();
    const std::size_t size = key.size();
    if (size >= 8) {
      for (std::size_t at = 0; at + 16 < size; at += 16)
        absorb(load(bytes + at), load(bytes + at + 8));
      absorb(load(bytes + (size > 16 ? size - 16 : 0)), load(bytes + size - 8));
    } else if (size >= 4) {
      absorb(load<4>(bytes), load<4>(bytes + size - 4));
    } else if (size > 0) {
      absorb(load<1>(bytes) << 8U | load<1>(bytes + size / 2), load<1>(bytes + size - 1));
    }
    return finish(state);
  }

 private:
  static std::uint64_t fold(std::uint64_t a, std::uint64_t b) noexcept {
    const absl::uint128 product = absl::uint128(a) * b;
    return absl::Uint128High64(product) ^ absl::Uint128Low64(product);
  }

  template <std::size_t Size = 8>
  static std::uint64_t load(const char* bytes) noexcept {
    std::uint64_t word = 0;
    std::memcpy(&word, bytes, Size);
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

}  // namespace seckill::detail
