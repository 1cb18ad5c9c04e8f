#pragma once

#include <openssl/core_names.h>
#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/params.h>

#include <array>
#include <bit>
#include <cstddef>
#include <cstdint>
#include <cstring>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/strings/escaping.h>

#include "seckill/core/clock.hpp"
#include "seckill/detail/base/handle.hpp"
#include "seckill/detail/base/options.hpp"
#include "seckill/detail/base/status.hpp"

namespace seckill {

enum class Check : std::uint8_t {
  valid,
  forged,  // Malformed, under an unknown key, or made for another sale, buyer or purpose.
  expired,
  too_soon,  // A challenge was answered before its least time.
  wrong_answer,
  throttled,  // The buyer is out of attempts, or their limiter gave no answer.
};

constexpr std::string_view to_string(Check check) noexcept {
  constexpr std::array<std::string_view, 6> names{"valid",    "forged",       "expired",
                                                  "too_soon", "wrong_answer", "throttled"};
  return names[static_cast<std::size_t>(check)];
}

// Whom something is issued to.
struct Holder {
  std::string_view sale{};
  std::string_view buyer{};
};

namespace detail {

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

// Seals a time to a holder and a purpose with HMAC-SHA256. A seal is 32 URL-safe characters: the
// time, and the first half of the MAC. The second half is a secret that only we can derive from it.
//
// Threads: any thread may call any method.
class Signer {
 public:
  struct Seal {
    WallTime issued_at{};
    std::uint64_t secret = 0;
    std::string text{};  // Only from issue().
  };

  // The purpose includes the format's version.
  static absl::StatusOr<Signer> create(std::string_view purpose,
                                       const std::vector<std::string>& keys) {
    Signer signer(purpose);
    const Handle<EVP_MAC, EVP_MAC_free> hmac(EVP_MAC_fetch(nullptr, "HMAC", nullptr));
    std::string digest = "SHA256";
    const std::array settings{
        OSSL_PARAM_construct_utf8_string(OSSL_MAC_PARAM_DIGEST, digest.data(), 0),
        OSSL_PARAM_construct_end()};
    for (const std::string& key : keys) {
      const Context& keyed =
          signer.keys_.emplace_back(hmac ? EVP_MAC_CTX_new(hmac.get()) : nullptr);
      if (!keyed || EVP_MAC_init(keyed.get(), bytes_of(key), key.size(), settings.data()) != 1) {
        return no_hmac();
      }
    }
    return signer;
  }

  // Under the first key.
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

  // Under any key. Null if it is forged.
  std::optional<Seal> open(std::string_view text, Holder holder) const {
    std::string bytes;
    if (text.size() != sizeof(Raw) / 3 * 4 ||
        !absl::WebSafeBase64Unescape({text.data(), text.size()}, &bytes) ||
        bytes.size() != sizeof(Raw)) {
      return std::nullopt;
    }
    Raw raw{};
    std::memcpy(static_cast<void*>(&raw), bytes.data(), sizeof raw);
    for (const Context& key : keys_) {
      const std::optional<Mac> mac = sign(key, holder, raw.issued_at);
      if (mac && CRYPTO_memcmp(mac->proof.data(), raw.proof.data(), raw.proof.size()) == 0) {
        return Seal{raw.issued_at, mac->secret[0]};
      }
    }
    return std::nullopt;
  }

 private:
  using Context = Handle<EVP_MAC_CTX, EVP_MAC_CTX_free>;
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

  static const unsigned char* bytes_of(std::string_view text) {
    return reinterpret_cast<const unsigned char*>(text.data());
  }

  std::optional<Mac> sign(const Context& key, Holder holder, WallTime time) const {
    // The length keeps ("1", "23") apart from ("12", "3").
    const std::string message = concat(purpose_, ":", time.time_since_epoch().count(), ":",
                                       holder.sale.size(), ":", holder.sale, holder.buyer);
    const Context copy(EVP_MAC_CTX_dup(key.get()));  // Several times cheaper than keying a new one.
    std::array<unsigned char, sizeof(Mac)> mac{};
    std::size_t size = 0;
    if (!copy || EVP_MAC_update(copy.get(), bytes_of(message), message.size()) != 1 ||
        EVP_MAC_final(copy.get(), mac.data(), &size, mac.size()) != 1) {
      return std::nullopt;
    }
    return std::bit_cast<Mac>(mac);
  }

  std::string_view purpose_;
  std::vector<Context> keys_;
};

}  // namespace detail
}  // namespace seckill
