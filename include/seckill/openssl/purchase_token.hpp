#pragma once

#include <chrono>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/openssl/check.hpp"
#include "seckill/openssl/detail/signer.hpp"

namespace seckill {

struct PurchaseTokenOptions {
  // Secrets that all instances share. The first signs, and any verifies. There is no default.
  std::vector<std::string> keys{};
  Duration ttl = std::chrono::minutes(2);  // How long a token is valid.

  [[nodiscard]] absl::Status validate() const { return detail::check_signing(keys, ttl); }
};

// Issues and verifies a secret token for the purchase URL. Nobody can know a token before the sale
// opens, or use another buyer's. No state is kept, so a buyer can use a token again until it
// expires. That is harmless, because Sale recognises a repeated purchase.
//
// Challenge and WaitingRoom, in this folder, sign their tickets in the same way. All three use
// detail/signer.hpp, which calls OpenSSL through detail/hmac.hpp.
//
// Threads: any thread may call any method.
class PurchaseToken {
 public:
  // Returns InvalidArgument for an invalid option, or Internal if OpenSSL has no HMAC-SHA256.
  static absl::StatusOr<PurchaseToken> create(const PurchaseTokenOptions& options,
                                              Clock clock = {}) {
    SECKILL_TRY(options.validate());
    auto signer = detail::Signer::create("token1", options.keys);
    SECKILL_TRY(signer);
    return PurchaseToken(*std::move(signer), options.ttl, clock);
  }

  // Returns a token of 32 URL-safe characters. Returns FailedPrecondition before `opens_at`, and
  // InvalidArgument unless the buyer's id has 1 to 255 bytes.
  absl::StatusOr<std::string> issue(Holder holder, std::optional<WallTime> opens_at) const {
    auto seal = signer_.issue(holder, clock_.wall(), opens_at);
    SECKILL_TRY(seal);
    return std::move(seal->text);
  }

  // Returns `valid`, `forged` or `expired`. The signature is compared in constant time.
  [[nodiscard]] Check verify(std::string_view token, Holder holder) const {
    const auto seal = signer_.open(token, holder);
    if (!seal) return Check::forged;
    // A token from the future expires too. Otherwise an instance whose clock ran far ahead would
    // issue tokens that stay valid for that much longer.
    return std::chrono::abs(clock_.wall() - seal->issued_at) < ttl_ ? Check::valid : Check::expired;
  }

 private:
  PurchaseToken(detail::Signer signer, Duration ttl, Clock clock)
      : signer_(std::move(signer)), ttl_(ttl), clock_(clock) {}

  detail::Signer signer_;
  Duration ttl_;
  Clock clock_;
};

}  // namespace seckill
