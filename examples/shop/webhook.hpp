#pragma once

// The webhook of docs/guides/payments.md. The payment provider calls it to report a payment, a
// refund or a chargeback. It only records the notice, so notices may be repeated, late or out of
// order.

#include <openssl/crypto.h>
#include <openssl/evp.h>
#include <openssl/hmac.h>

#include <array>
#include <string>
#include <string_view>
#include <utility>

#include <absl/strings/escaping.h>

#include <seckill/sale/sale_calls.hpp>

#include "responses.hpp"

namespace shop {

// Returns the signature of a notice, in hexadecimal. Use your provider's own scheme here.
inline std::string sign_notice(const std::string& secret, std::string_view body) {
  const std::string text = "notice:" + std::string(body);
  std::array<unsigned char, 32> mac{};
  require(HMAC(EVP_sha256(), secret.data(), static_cast<int>(secret.size()),
               reinterpret_cast<const unsigned char*>(text.data()), text.size(), mac.data(),
               nullptr) != nullptr,
          "the notice could not be signed");
  return absl::BytesToHexString(std::string(mac.begin(), mac.end()));
}

// Threads: any thread but the event loop, since receive() blocks until the database has committed.
class Webhook {
 public:
  Webhook(seckill::SaleCalls& sale, std::string secret) : sale_(sale), secret_(std::move(secret)) {}

  // Records one notice. The provider repeats a notice for as long as it gets a 503.
  Response receive(const Request& request) const {
    const std::string expected = sign_notice(secret_, request.body);
    if (request.signature.size() != expected.size() ||
        CRYPTO_memcmp(request.signature.data(), expected.data(), expected.size()) != 0) {
      return result(403, "forged");
    }
    const absl::Status status = record(request);
    if (absl::IsInvalidArgument(status)) return invalid(std::string(status.message()));
    if (absl::IsNotFound(status)) return result(410, "erased");
    return status.ok() ? result(200, "recorded") : unavailable();
  }

 private:
  absl::Status record(const Request& notice) const {
    const std::string kind = field(notice, "kind");
    const std::string order_id = field(notice, "order_id");
    const std::string payment = field(notice, "payment_id");
    const seckill::OrderRef order{.id = order_id};
    if (kind == "paid") return sale_.confirm_payment(order, payment).status();
    if (kind == "reversed") return sale_.payment_reversed(order, payment);
    require(kind == "refunded", "'kind' must be paid, refunded or reversed");
    return sale_.confirm_refund(order, payment, field(notice, "refund_key"));
  }

  seckill::SaleCalls& sale_;
  std::string secret_;
};

}  // namespace shop
