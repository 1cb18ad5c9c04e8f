#pragma once

#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <string_view>

#include <absl/base/attributes.h>
#include <absl/numeric/int128.h>

namespace seckill::detail {

inline constexpr std::uint64_t golden_ratio = 0x9E3779B97F4A7C15U;

inline std::uint64_t folded_product(std::uint64_t a, std::uint64_t b) noexcept {
  const absl::uint128 product = absl::uint128(a) * b;
  return absl::Uint128High64(product) ^ absl::Uint128Low64(product);
}

// Hashes text that clients choose. Both factors of each product depend on `secret`, so a client who
// does not know the secret cannot construct collisions. Order ids and the stores' index of buyers
// contain these hashes, so changing this function changes the stored formats. It is always inlined,
// because it is a large part of the cost of refusing a buyer.
ABSL_ATTRIBUTE_ALWAYS_INLINE inline std::uint64_t keyed_hash(std::string_view bytes,
                                                             std::uint64_t secret) noexcept {
  const auto load = [&]<class Word>(Word word, std::size_t at) -> std::uint64_t {
    std::memcpy(&word, bytes.data() + at, sizeof word);
    return word;
  };
  const std::size_t size = bytes.size();
  const std::uint64_t mask = (secret ^ 0xD6E8FEB86659FD93U) * golden_ratio;
  std::uint64_t state = (std::rotl(secret, 32) + 2 * size + 1) * 0xC2B2AE3D27D4EB4FU;
  const auto absorb = [&](std::uint64_t a, std::uint64_t b) {
    state = folded_product(a ^ mask, b ^ state);
  };
  // Loads may overlap. Copying short text to a padded buffer would stall the loads from it.
  if (constexpr std::uint64_t wide = 0; size >= 8) {
    for (std::size_t at = 0; at + 16 < size; at += 16) absorb(load(wide, at), load(wide, at + 8));
    absorb(load(wide, size > 16 ? size - 16 : 0), load(wide, size - 8));
  } else if (constexpr std::uint32_t half = 0; size >= 4) {
    absorb(load(half, 0), load(half, size - 4));
  } else if (constexpr std::uint8_t byte = 0; size > 0) {
    absorb(load(byte, 0) << 8U | load(byte, size / 2), load(byte, size - 1));
  }
  return folded_product(state ^ secret, golden_ratio);
}

}  // namespace seckill::detail
