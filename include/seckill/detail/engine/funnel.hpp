#pragma once

#include <concepts>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>

#include "seckill/detail/base/waiting.hpp"
#include "seckill/detail/limit/limiter_pair.hpp"
#include "seckill/order/purchase.hpp"
#include "seckill/reserve/reservations.hpp"
#include "seckill/sale/sale_options.hpp"
#include "seckill/sale/stats.hpp"

namespace seckill::detail {

// The way of one purchase: the refusals that cost nothing, then the limiters, then the
// reservations. Threads: any thread may call any method.
class Funnel {
 public:
  explicit Funnel(const SaleOptions& options)
      : reservations_(options.reservations),
        clock_(options.clock),
        opens_at_(options.opens_at),
        // Shared reservations keep the closing time themselves, since only they can tell a repeat.
        closes_at_(reservations_->shared() ? std::nullopt : options.closes_at),
        blocklist_(options.blocklist),
        is_risky_(options.is_risky),
        limiters_(options.buyer_limiter, options.limiter) {}

  Reply buy(const Purchase& purchase) {
    if (const auto refused = screen(purchase)) return counted(*refused);
    if (const auto refused = throttle(purchase.buyer)) return counted(*refused);
    return counted(reservations_->reserve(purchase));
  }

  template <class Done>
  void buy_async(const Purchase& purchase, Done done) {
    const bool remote = limiters_.remote();
    auto refused = screen(purchase);
    if (!refused && !remote) refused = throttle(purchase.buyer);
    if (refused) {
      std::move(done)(counted(*refused));
      return;
    }
    auto count = [this, done = std::move(done)](Reply reply) mutable {
      std::move(done)(counted(reply));
    };
    if (!remote) {
      reservations_->reserve(purchase, std::move(count));
      return;
    }
    errands_.enter();
    Errand errand{std::string(purchase.buyer), std::string(purchase.key), purchase.quantity,
                  std::string(purchase.payload), std::move(count)};
    limiters_.try_acquire(purchase.buyer,
                          [this, errand = std::move(errand)](const Decision& decision) mutable {
                            finish(std::move(errand), decision);
                          });
  }

  // Blocks until no purchase is with a remote limiter.
  void wait_for_errands() { errands_.wait_for_none(); }

  [[nodiscard]] const OutcomeCounts& counts() const noexcept { return counts_; }

 private:
  // A purchase that has to outlive the call.
  struct Errand {
    std::string buyer;
    std::string key;
    std::int64_t quantity;
    std::string payload;
    Reservations::Completion done;
  };

  // A loser is gone before the clock is read.
  std::optional<Reply> screen(const Purchase& purchase) const {
    const std::string_view why = defect(purchase);
    // Built in place and returned by name: copying a reply just written stalls the processor.
    std::optional<Reply> refused = why.empty() ? reservations_->screen(purchase)
                                               : Reply{.outcome = Outcome::invalid, .reason = why};
    // "Try again" would be the wrong advice outside the sale's hours.
    if (!refused || refused->outcome == Outcome::busy || refused->outcome == Outcome::not_open) {
      if (const auto outside = check_hours()) refused = outside;
    }
    if (!refused && ((blocklist_ && blocklist_->contains(purchase.buyer)) ||
                     (is_risky_ && is_risky_(purchase)))) {
      refused = Reply{.outcome = Outcome::blocked};
    }
    return refused;
  }

  std::optional<Reply> check_hours() const noexcept {
    if (!opens_at_ && !closes_at_) return std::nullopt;
    const WallTime now = clock_.wall();
    if (closes_at_ && now >= *closes_at_) return Reply{.outcome = Outcome::closed};
    if (opens_at_ && now < *opens_at_) {
      return Reply{.outcome = Outcome::not_open, .retry_after = *opens_at_ - now};
    }
    return std::nullopt;
  }

  static Reply refusal(const Decision& decision) {
    if (decision.verdict() == Verdict::unavailable) {
      return {.outcome = Outcome::unavailable, .reason = "a limiter's server is not answering"};
    }
    return {.outcome = Outcome::throttled, .retry_after = decision.retry_after()};
  }

  std::optional<Reply> throttle(std::string_view buyer) const {
    if (!limiters_) return std::nullopt;
    if (const Decision decision = limiters_.try_acquire(buyer); !decision) return refusal(decision);
    return std::nullopt;
  }

  void finish(Errand errand, const Decision& decision) {
    if (decision) {
      reservations_->reserve({errand.buyer, errand.key, errand.quantity, errand.payload},
                             std::move(errand.done));
    } else {
      std::move(errand.done)(refusal(decision));
    }
    errands_.leave();
  }

  Reply counted(Reply reply) noexcept {
    counts_.add(reply.outcome);
    return reply;
  }

  const std::shared_ptr<Reservations> reservations_;
  const Clock clock_;
  const std::optional<WallTime> opens_at_;
  const std::optional<WallTime> closes_at_;
  const std::shared_ptr<const Blocklist> blocklist_;
  const std::function<bool(const Purchase&)> is_risky_;
  const LimiterPair limiters_;
  InFlight errands_;
  OutcomeCounts counts_;
};

}  // namespace seckill::detail
