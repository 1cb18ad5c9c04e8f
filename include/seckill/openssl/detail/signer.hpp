#pragma once

#include <openssl/crypto.h>

#include <array>
#include <bit>
#include <charconv>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/strings/escaping.h>

#include "seckill/core/clock.hpp"
#include "seckill/core/detail/options.hpp"
#include "seckill/core/detail/status.hpp"
#include "seckill/openssl/check.hpp"
#include "seckill/openssl/detail/hmac.hpp"

namespace seckill::detail {

inline absl::Status check_signing(const std::vector<std::string>& keys, Duration ttl) {
  if (keys.empty() || keys.size() > 8) return invalid_option("keys", "must have 1 to 8 secrets");
  for (const std::string& key : keys) {
    if (key.size() < 32) return invalid_option("keys", "must each have at least 32 random bytes");
  }
  if (ttl <= Duration::zero() || ttl > std::chrono::years(1)) {
    return invalid_option("ttl", "must be positive, and at most a year");
  }
  return absl::OkStatus();
}

// Signs a time, a holder and a purpose with HMAC-SHA256. The result, called a seal, is 32 URL-safe
// characters that encode the time and the first half of the MAC. The second half is never sent. It
// serves as a secret random number, which can be computed again from the seal.
//
// Threads: any thread may call any method.
class Signer {
 public:
  static constexpr std::size_t seal_size = 32;

  struct Seal {
    WallTime issued_at{};
    std::uint64_t secret = 0;
    std::string text{};  // The encoded seal. Only issue() sets it.
  };

  // Returns a signer, or Internal if OpenSSL has no HMAC-SHA256. `purpose` must be static text, and
  // includes the format's version, as in "token1".
  static absl::StatusOr<Signer> create(std::string_view purpose,
                                       const std::vector<std::string>& keys) {
    Signer signer(purpose);
    for (const std::string& key : keys) {
      if (!signer.keys_.emplace_back(key).usable()) return no_hmac();
    }
    return signer;
  }

  // Returns a seal, signed with the first key. Returns FailedPrecondition before `opens_at`, and
  // InvalidArgument unless the buyer's id has 1 to 255 bytes.
  absl::StatusOr<Seal> issue(Holder holder, WallTime now, std::optional<WallTime> opens_at) const {
    // Buyers without an id would share their seals, and a limiter stores each id whole.
    if (holder.buyer.empty() || holder.buyer.size() > 255) {
      return error(absl::StatusCode::kInvalidArgument, "a buyer's id must have 1 to 255 bytes");
    }
    if (opens_at && now < *opens_at) {
      return error(absl::StatusCode::kFailedPrecondition, "sale '", holder.sale,
                   "' is not open yet");
    }
    const std::optional<Mac> mac = sign(keys_.front(), holder, now);
    if (!mac) return no_hmac();
    const auto raw = std::bit_cast<std::array<char, sizeof(Raw)>>(Raw{now, mac->proof});
    return Seal{now, mac->secret[0], absl::WebSafeBase64Escape({raw.data(), raw.size()})};
  }

  // Verifies a seal against each of the keys. Returns nullopt if it is forged.
  std::optional<Seal> open(std::string_view text, Holder holder) const {
    std::string bytes;
    if (text.size() != seal_size ||
        !absl::WebSafeBase64Unescape({text.data(), text.size()}, &bytes) ||
        bytes.size() != sizeof(Raw)) {
      return std::nullopt;
    }
    Raw raw{};
    std::memcpy(static_cast<void*>(&raw), bytes.data(), sizeof raw);
    for (const Hmac& key : keys_) {
      const std::optional<Mac> mac = sign(key, holder, raw.issued_at);
      if (mac && CRYPTO_memcmp(mac->proof.data(), raw.proof.data(), raw.proof.size()) == 0) {
        return Seal{raw.issued_at, mac->secret[0]};
      }
    }
    return std::nullopt;
  }

 private:
  using Proof = std::array<unsigned char, 16>;
  static_assert(std::endian::native == std::endian::little);

  struct Raw {
    WallTime issued_at;
    Proof proof;
  };

  struct Mac {
    Proof proof;
    std::array<std::uint64_t, 2> secret;
  };

  explicit Signer(std::string_view purpose) : purpose_(purpose) {}

  static absl::Status no_hmac() {
    return error(absl::StatusCode::kInternal, "OpenSSL could not compute HMAC-SHA256");
  }

  std::optional<Mac> sign(const Hmac& key, Holder holder, WallTime time) const {
    // The signed text is purpose:time:length:, then the sale's id and the buyer's. The length of
    // the sale's id keeps ("1", "23") apart from ("12", "3").
    std::array<char, 48> numbers{':'};
    char* end = numbers.data() + 1;
    for (const std::int64_t number :
         {std::int64_t{time.time_since_epoch().count()}, std::int64_t{std::ssize(holder.sale)}}) {
      end = std::to_chars(end, end + 20, number).ptr;
      *end++ = ':';
    }
    const auto mac = key.of({purpose_, {numbers.data(), end}, holder.sale, holder.buyer});
    if (!mac) return std::nullopt;
    return std::bit_cast<Mac>(*mac);
  }

  std::string_view purpose_;
  std::vector<Hmac> keys_;
};

}  // namespace seckill::detail
