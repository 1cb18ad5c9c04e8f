#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <iterator>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/adapters/redis/detail/order_batch.hpp"
#include "seckill/adapters/redis/detail/session.hpp"

namespace seckill::detail::redis {

// The purchases that share one call of the script's operation `reserve`, with their callbacks. A
// Batcher fills it. The session must outlive it.
class PurchaseBatch : public Call {
 public:
  static constexpr std::size_t load_of_each = 1;

  explicit PurchaseBatch(Session& session) : session_(session) { script = session.script(); }

  void add(const Purchase& purchase, Reservations::Completion done) {
    orders_.add_queued(purchase, session_.binding().clock.wall());
    callbacks_.push_back(std::move(done));
  }

  [[nodiscard]] bool full() const noexcept { return orders_.full(); }

  void compose(Words& words) override {
    const Reservations::Binding& binding = session_.binding();
    std::string limits;
    put(limits, count(binding.max_backlog),
        count(binding.unpaid_limit(session_.view().available({}))));
    request_ = session_.request("reserve", {limits});
    std::ranges::copy(request_.words, std::back_inserter(words));
    std::ranges::copy(orders_.words(), std::back_inserter(words));
  }

  std::optional<Duration> finish(Result result) override {
    if (!result.ok()) {
      session_.report(result.status());
      // Orders in doubt may be queued, and Redis may come back with less data than it had.
      session_.wake();
      return refuse_all(absl::IsUnknown(result.status()) ? Reply{.outcome = Outcome::in_doubt}
                                                         : Reply{.reason = failure_reason});
    }
    ScriptReply answer = ScriptReply::read(*std::move(result), session_.sale().uid);
    if (answer.result) return deliver_replies(answer);
    session_.observe(answer, request_);
    if (answer.snapshot.settings.halted) return refuse_all({.reason = store_went_back});
    session_.wake();
    return refuse_all({.reason = rebuilding});
  }

 private:
  // The first byte of the reason that the script gives when a purchase must be sent again.
  static constexpr char wait_for_leases = '\xff';

  std::nullopt_t refuse_all(Reply reply) {
    for (Reservations::Completion& done : std::exchange(callbacks_, {})) std::move(done)(reply);
    return std::nullopt;
  }

  // Gives each purchase its reply. Those that must wait for leases to end stay in this batch, which
  // is sent again after the delay that this function returns.
  std::optional<Duration> deliver_replies(ScriptReply& answer) {
    std::vector<std::string_view> reasons(callbacks_.size());  // A winner's stays empty.
    const auto refused = items_of(*answer.result->element[0]);
    for (std::size_t i = 0; i < refused.size(); ++i) {
      reasons[static_cast<std::size_t>(integer_of(*refused[i]) - 1)] =
          text_of(*answer.result->element[1]->element[i]);
    }

    std::string won = std::exchange(orders_, new_orders()).take_bodies();
    if (!refused.empty()) won = keep_waiters_and_return_winners(won, reasons);
    const bool has_winners = !won.empty();
    session_.observe(answer, request_, std::move(won));
    if (has_winners) session_.wake();

    std::optional<Duration> delay;
    std::vector<Reservations::Completion> all = std::exchange(callbacks_, {});
    for (std::size_t i = 0; i < all.size(); ++i) {
      if (reasons[i].starts_with(wait_for_leases)) {
        callbacks_.push_back(std::move(all[i]));
        delay = std::max<std::optional<Duration>>(delay, std::chrono::milliseconds(reasons[i][1]));
      } else {
        std::move(all[i])(reply_for(reasons[i], answer.snapshot.settings));
      }
    }
    return delay;
  }

  // Puts the orders that must wait back in the batch, and returns the bodies of those that won.
  std::string keep_waiters_and_return_winners(std::string_view bodies,
                                              const std::vector<std::string_view>& reasons) {
    std::string won;
    for (const std::string_view reason : reasons) {
      const std::string_view body = take_body(bodies);
      if (reason.empty()) won += body;
      if (!reason.starts_with(wait_for_leases)) continue;
      const Order order = read_body(body, 0);
      orders_.add_queued(order, order.created_at);
    }
    return won;
  }

  // Turns the script's reason for one purchase into the buyer's reply; see lua/admission.hpp.
  Reply reply_for(std::string_view reason, const Settings& settings) const {
    switch (const auto outcome = take<Outcome>(reason)) {
      case Outcome::queued:
        return {.outcome = outcome, .state = OrderState::queued};
      case Outcome::duplicate:
      case Outcome::mismatch:
        return repeat_of(read_state(reason, request_.wall), outcome == Outcome::duplicate);
      case Outcome::invalid:
        return {.outcome = outcome, .reason = unknown_item};
      case Outcome::not_open:
      case Outcome::closed:
        return (reason.empty() ? check_hours(settings, request_.wall)
                               : session_.view().outside_hours_of(reason, request_.wall))
            .value_or(Reply{.outcome = outcome});
      default:
        return session_.view().refusal({outcome, session_.view().stable_name(reason)});
    }
  }

  OrderBatch new_orders() const { return OrderBatch(session_.sale(), session_.random()); }

  Session& session_;
  Session::Request request_{};
  OrderBatch orders_ = new_orders();
  std::vector<Reservations::Completion> callbacks_;
};

}  // namespace seckill::detail::redis
