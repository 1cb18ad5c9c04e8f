#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string_view>
#include <type_traits>
#include <utility>

#include <absl/base/attributes.h>
#include <absl/functional/function_ref.h>

#include "seckill/core/detail/fork.hpp"
#include "seckill/core/detail/striped_counts.hpp"
#include "seckill/core/detail/waiting.hpp"
#include "seckill/limit/detail/limiter_pair.hpp"
#include "seckill/order/detail/admit.hpp"
#include "seckill/order/detail/cart.hpp"
#include "seckill/reserve/reservations.hpp"
#include "seckill/sale/sale_options.hpp"

namespace seckill::detail {

inline constexpr std::string_view forked = "this process is a fork of the one that opened the sale";

// Takes each purchase through its checks, cheapest first: the refusals that are known from memory,
// then the guards, then the limiters, and last the reservations.
//
// Threads: any thread may call any method.
class Funnel {
 public:
  Funnel(Admission& admission, const SaleRecord& sale, const SaleOptions& options)
      : admission_(admission),
        has_items_(sale.terms.has_items()),
        blocklist_(options.blocklist),
        is_risky_(options.is_risky),
        limiters_(options.buyer_limiter, options.limiter) {}

  Reply buy(const Purchase& purchase) {
    return with_normalized(purchase, [this](const Purchase& formed, std::string_view why) {
      if (const auto refused = refuse_from_memory(formed, why)) return counted(*refused);
      if (const auto refused = throttle(formed.buyer)) return counted(*refused);
      return counted(admission_.reserve(formed));
    });
  }

  // See Sale::start_buying.
  std::optional<Reply> start_buying(const Purchase& purchase,
                                    absl::FunctionRef<Admission::Completion()> later) {
    return with_normalized(purchase, [&](const Purchase& formed, std::string_view why) {
      auto refused = refuse_from_memory(formed, why);
      if (!refused && !limiters_.remote()) refused = throttle(formed.buyer);
      if (refused) {
        counts_.add(refused->outcome);
      } else {
        finish_buying(formed, counting(later()));
      }
      return refused;
    });
  }

  // Handles a purchase that is sold out. It gets the order, the `sold_out` reply and the callback.
  using Otherwise = std::function<void(Order, const Reply&, Admission::Completion)>;

  // Buys, but passes a purchase that is sold out to `otherwise`. That may write a row to the store,
  // so here even a sold-out purchase must pass the guards and the limiters.
  void buy_or(const Purchase& purchase, Otherwise otherwise, Admission::Completion callback) {
    with_normalized(purchase, [&](const Purchase& formed, std::string_view why) {
      auto refused = refuse_from_memory(formed, why);
      if (refused && refused->outcome == Outcome::sold_out) {
        refused.reset();
        if (blocked(formed)) refused = Reply{.outcome = Outcome::blocked};
      }
      if (!refused && !limiters_.remote()) refused = throttle(formed.buyer);
      if (refused) {
        std::move(callback)(counted(*refused));
        return;
      }
      finish_buying(formed, [order = order_of(formed), otherwise = std::move(otherwise),
                             done = counting(std::move(callback))](const Reply& reply) mutable {
        if (reply.outcome == Outcome::sold_out) {
          otherwise(std::move(order), reply, std::move(done));
        } else {
          std::move(done)(reply);
        }
      });
    });
  }

  [[nodiscard]] bool has_guards() const noexcept { return blocklist_ || is_risky_; }

  [[nodiscard]] bool blocked(const Purchase& purchase) const {
    return (blocklist_ && blocklist_->contains(purchase.buyer)) ||
           (is_risky_ && is_risky_(purchase));
  }

  [[nodiscard]] bool in_child() const noexcept { return process_.in_child(); }

  // Blocks until no purchase is waiting for a remote limiter.
  void wait_for_limiters() { with_limiters_.wait_for_none(); }

  [[nodiscard]] auto counts() const noexcept { return counts_.totals(); }

 private:
  template <class Next>
  using Result = std::invoke_result_t<Next, const Purchase&, std::string_view>;

  // Calls `next` with the purchase, its cart sorted and merged, and with the reason why it is
  // invalid, which is empty if it is valid.
  template <class Next>
  Result<Next> with_normalized(const Purchase& purchase, const Next& next) const {
    if (!has_items_ && purchase.lines.empty()) return next(purchase, defect(purchase));
    return with_normalized_cart(purchase, next);
  }

  // This is not inlined, so that a purchase without a cart needs no stack space for one.
  template <class Next>
  ABSL_ATTRIBUTE_NOINLINE Result<Next> with_normalized_cart(const Purchase& purchase,
                                                            const Next& next) const {
    std::string_view why = defect(purchase);
    if (why.empty() && purchase.lines.empty()) why = "the cart is empty";
    if (why.empty() && !has_items_) why = unknown_item;
    if (why.empty() && purchase.quantity != 1) why = "a cart's quantities belong on its lines";
    const Cart cart(why.empty() ? purchase.lines : std::span<const Line>());
    return next(
        Purchase{purchase.buyer, purchase.key, cart.quantity(), purchase.payload, cart.lines()},
        why);
  }

  std::optional<Reply> refuse_from_memory(const Purchase& purchase, std::string_view why) const {
    if (in_child()) [[unlikely]] {
      return Reply{.outcome = Outcome::unavailable, .reason = forked};
    }
    if (!why.empty()) [[unlikely]] {
      return Reply{.outcome = Outcome::invalid, .reason = why};
    }
    return guarded(purchase);
  }

  std::optional<Reply> guarded(const Purchase& purchase) const {
    // Built in place and returned by name: copying a reply just written stalls the processor.
    std::optional<Reply> refused = admission_.screen(purchase);
    if (!refused && blocked(purchase)) refused = Reply{.outcome = Outcome::blocked};
    return refused;
  }

  static Reply refusal(const Decision& decision) {
    if (decision.verdict() == Verdict::unavailable) {
      return {.outcome = Outcome::unavailable, .reason = "a limiter's server is not answering"};
    }
    return {.outcome = Outcome::throttled, .retry_after = decision.retry_after()};
  }

  std::optional<Reply> throttle(std::string_view buyer) const {
    if (!limiters_) return std::nullopt;
    const Decision decision = limiters_.try_acquire(buyer);
    return decision ? std::nullopt : std::optional(refusal(decision));
  }

  Admission::Completion counting(Admission::Completion callback) {
    return [this, callback = std::move(callback)](const Reply& reply) mutable {
      std::move(callback)(counted(reply));
    };
  }

  void finish_buying(const Purchase& purchase, Admission::Completion done) {
    if (!limiters_.remote()) {
      admission_.reserve(purchase, std::move(done));
      return;
    }
    with_limiters_.enter();
    limiters_.try_acquire(
        purchase.buyer, [this, order = order_of(purchase),
                         done = std::move(done)](const Decision& decision) mutable {
          if (decision) {
            as_purchase(order,
                        [&](const Purchase& copy) { admission_.reserve(copy, std::move(done)); });
          } else {
            std::move(done)(refusal(decision));
          }
          with_limiters_.leave();
        });
  }

  Reply counted(const Reply& reply) noexcept {
    counts_.add(reply.outcome);
    return reply;
  }

  Admission& admission_;
  const ProcessMark process_;
  const bool has_items_;
  const std::shared_ptr<const Blocklist> blocklist_;
  const std::function<bool(const Purchase&)> is_risky_;
  const LimiterPair limiters_;
  InFlight with_limiters_;
  StripedCounts<Outcome, outcome_count> counts_;
};

}  // namespace seckill::detail
