#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <optional>
#include <utility>
#include <vector>

#include "seckill/order/sale_clock.hpp"
#include "seckill/store/detail/order_rules.hpp"

namespace seckill::detail {

// Detects when notices of payments may have failed to reach the sale, and then keeps holds from
// ending for payment_grace, so that providers have time to repeat those notices. This happens after
// commits have failed for a while, and when an instance opens a sale that no other instance is
// running.
//
// Threads: one at a time.
class Outages {
 public:
  Outages(SaleClock clock, std::optional<Duration> grace)
      : clock_(std::move(clock)), grace_(grace) {}

  // Call in the transaction that opens the sale, before this instance is listed as a seller.
  // `shared` is true if the sellers that are listed already keep running alongside this instance.
  void open(SaleTransaction& txn, bool shared) {
    const SaleRecord& sale = txn.sale();
    opened_at_ = txn.now();
    others_.clear();
    // A hold that is overdue shows that the other replicas are not running.
    if (!shared || sale.sellers.empty() || sale.first_deadline < opened_at_ - time_to_answer) {
      give_grace(txn, opened_at_);
    } else if (sale.first_deadline != WallTime::max()) {
      for (const Seller& seller : sale.sellers) others_.push_back(seller.token);
    }
  }

  // Returns whether a commit is needed, to learn whether the store is back or the other replicas
  // are alive.
  [[nodiscard]] bool undecided() const noexcept { return failing_since_ || !others_.empty(); }

  // Returns whether it is still unknown if any other replica is alive. No hold may end until then.
  [[nodiscard]] bool awaits_replicas() const noexcept { return !others_.empty() && !knows_others_; }

  // Call when something other than a commit has failed to reach the store.
  void store_failed() { end(false, clock_.now()); }

  // Call at the start of each transaction.
  void begin(SaleTransaction& txn) {
    const bool answered = std::ranges::any_of(others_, [&](std::uint64_t token) {
      return std::ranges::count(txn.sale().sellers, Seller{token}) > 0;
    });
    const bool others_are_dead =
        !others_.empty() && !answered && txn.now() >= opened_at_ + time_to_answer;
    knows_others_ = answered || others_are_dead;
    if (others_are_dead) give_grace(txn, opened_at_);
    if (!failing_since_) return;
    ++txn.sale().test_writes;
    if (clock_.now() - *failing_since_ >= shortest_outage) give_grace(txn, txn.now());
  }

  // Call after each attempt to commit, with the time at which it began.
  void end(bool committed, Duration start) {
    failing_since_ = committed ? std::nullopt : std::optional(failing_since_.value_or(start));
    if (committed && knows_others_) others_.clear();
  }

 private:
  // A shorter failure extends no holds. KeptNotices covers the notices that arrive meanwhile.
  static constexpr Duration shortest_outage = std::chrono::seconds(1);
  static constexpr Duration time_to_answer = std::chrono::seconds(2);

  void give_grace(SaleTransaction& txn, WallTime from) const {
    SaleRecord& sale = txn.sale();
    if (sale.count(OrderState::placed) == 0 || sale.first_deadline == WallTime::max()) return;
    sale.holds_last_until =
        std::max(sale.holds_last_until, from + rules::grace(sale.settings, grace_));
  }

  const SaleClock clock_;
  const std::optional<Duration> grace_;
  std::optional<Duration> failing_since_;  // When the first of a run of failed commits began.
  WallTime opened_at_{};
  // The other sellers at the time of opening, until it is known whether any is alive.
  std::vector<std::uint64_t> others_;
  bool knows_others_ = false;
};

}  // namespace seckill::detail
