#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/strings/numbers.h>
#include <absl/strings/str_replace.h>

#include "seckill/limit/any_limiter.hpp"
#include "seckill/limit/keyed.hpp"
#include "seckill/limit/token_bucket.hpp"
#include "seckill/openssl/check.hpp"
#include "seckill/openssl/detail/signer.hpp"

namespace seckill {

struct ChallengeOptions {
  // As in PurchaseTokenOptions. The two may share their keys.
  std::vector<std::string> keys{};
  Duration min_time = std::chrono::seconds(1);  // A quicker answer is refused.
  Duration ttl = std::chrono::minutes(2);       // How long a question can be answered.
  // Each answer takes one of the buyer's tokens. By default a buyer has five, and gains five a
  // minute, on this instance; give a RedisKeyed to count across instances.
  BuyerLimiter attempts{};

  [[nodiscard]] absl::Status validate() const {
    SECKILL_TRY(detail::check_signing(keys, ttl));
    if (min_time < Duration::zero() || min_time >= ttl) {
      return detail::invalid_option("min_time", "must be from zero to less than 'ttl'");
    }
    return absl::OkStatus();
  }
};

// Asks each buyer an arithmetic question before they buy. People take different times to answer,
// which spreads the peak over some seconds. It is not a CAPTCHA: a script can answer too, and is
// only made to wait for `min_time`.
//
// Threads: any thread may call any method. verify() blocks if its limiter does.
class Challenge {
 public:
  struct Question {
    std::string text{};    // Such as "7 × 8 + 23".
    std::string ticket{};  // URL-safe. It comes back with the answer, and does not reveal it.
  };

  // Returns InvalidArgument for an invalid option, or Internal if OpenSSL has no HMAC-SHA256.
  static absl::StatusOr<Challenge> create(ChallengeOptions options, Clock clock = {}) {
    SECKILL_TRY(options.validate());
    auto signer = detail::Signer::create("challenge1", std::exchange(options.keys, {}));
    SECKILL_TRY(signer);
    if (!options.attempts) {
      options.attempts = std::make_shared<Keyed<std::string, TokenBucket>>(
          TokenBucketOptions{.tokens = 5, .per = std::chrono::minutes(1), .burst = 5},
          KeyedOptions{.max_keys = 10'000'000}, clock);
    }
    return Challenge(*std::move(signer), std::move(options), clock);
  }

  // Returns a new question. Returns FailedPrecondition before `opens_at`, so that nobody can
  // prepare an answer, and InvalidArgument unless the buyer's id has 1 to 255 bytes.
  absl::StatusOr<Question> ask(Holder holder, std::optional<WallTime> opens_at) const {
    auto seal = signer_.issue(holder, clock_.wall(), opens_at);
    SECKILL_TRY(seal);
    const Sum sum(seal->secret);
    return Question{detail::concat(sum.a, " × ", sum.b, " + ", sum.c), std::move(seal->text)};
  }

  // Returns `valid` if the answer is right, and otherwise the reason for refusing it. Only a
  // genuine ticket that is on time costs an attempt, so nobody can use up another buyer's attempts.
  [[nodiscard]] Check verify(std::string_view ticket, std::string_view answer,
                             Holder holder) const {
    const auto seal = signer_.open(ticket, holder);
    if (!seal) return Check::forged;
    const Duration taken = clock_.wall() - seal->issued_at;
    if (taken < options_.min_time) return Check::too_soon;
    if (taken >= options_.ttl) return Check::expired;
    if (!options_.attempts.ask(detail::Ask::acquire, holder.buyer)) return Check::throttled;
    const Sum sum(seal->secret);
    return number(answer) == sum.a * sum.b + sum.c ? Check::valid : Check::wrong_answer;
  }

 private:
  struct Sum {
    explicit Sum(std::uint64_t secret)
        : a(2 + secret % 8), b(2 + secret / 8 % 8), c(10 + secret / 64 % 90) {}
    std::uint64_t a;
    std::uint64_t b;
    std::uint64_t c;
  };

  Challenge(detail::Signer signer, ChallengeOptions options, Clock clock)
      : signer_(std::move(signer)), options_(std::move(options)), clock_(clock) {}

  // Parses a number as people type it: with spaces around it, or in full-width digits.
  static std::optional<std::uint64_t> number(std::string_view typed) {
    if (typed.size() > 64) return std::nullopt;
    std::uint64_t value = 0;
    if (absl::SimpleAtoi({typed.data(), typed.size()}, &value)) return value;
    std::string plain(typed);
    absl::StrReplaceAll({{"\u3000", " "}, {"\u00A0", " "}}, &plain);
    for (std::string wide = "０", digit = "0"; digit[0] <= '9'; ++wide.back(), ++digit[0]) {
      absl::StrReplaceAll({{wide, digit}}, &plain);
    }
    return absl::SimpleAtoi(plain, &value) ? std::optional(value) : std::nullopt;
  }

  detail::Signer signer_;
  ChallengeOptions options_;
  Clock clock_;
};

}  // namespace seckill
