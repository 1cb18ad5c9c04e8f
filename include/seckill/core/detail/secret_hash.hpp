#pragma once

#include <array>
#include <cstdint>
#include <string_view>

#include "seckill/core/detail/keyed_hash.hpp"
#include "seckill/core/detail/random.hpp"
#include "seckill/core/simple_key.hpp"

namespace seckill::detail {

// A hash function with its own random secrets, for keys that clients choose. absl::Hash mixes a key
// with public constants, which would let clients choose keys that collide. Here both factors of
// every product are secret. The hash is not cryptographic, so never show a value to a client.
class SecretHash {
 public:
  // With std::equal_to<>, this lets a table of strings be searched by std::string_view.
  using is_transparent = void;

  SecretHash() { fill_random(secrets_); }

  // One product leaves consecutive integers in a pattern, and a second product scatters them.
  template <WordSized Key>
  std::uint64_t operator()(Key key) const noexcept {
    // NOLINTNEXTLINE(bugprone-signed-char-misuse): any mapping that keeps keys apart will do.
    const auto word = static_cast<std::uint64_t>(key);
    return folded_product(folded_product(word ^ secrets_[0], secrets_[1]) ^ secrets_[2],
                          golden_ratio);
  }

  std::uint64_t operator()(std::string_view key) const noexcept {
    return keyed_hash(key, secrets_[0]);
  }

 private:
  std::array<std::uint64_t, 3> secrets_{};
};

}  // namespace seckill::detail
