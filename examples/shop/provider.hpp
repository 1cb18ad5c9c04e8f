#pragma once

// A STAND-IN FOR A PAYMENT PROVIDER, and the job that asks it for refunds. No money moves. Like a
// real provider, it knows nothing of the sale, and reports only through the shop's webhook.

#include <stop_token>
#include <string>
#include <utility>

#include "webhook.hpp"

namespace shop {

// Threads: any thread but the event loop, since both calls block on the webhook.
class StandInProvider {
 public:
  StandInProvider(const Webhook& webhook, std::string secret, seckill::Duration refund_time)
      : webhook_(webhook), secret_(std::move(secret)), refund_time_(refund_time) {}

  // Charges for an order, and returns the webhook's response to the notice. A real provider shows
  // the buyer its own checkout page first. Charging again repeats the same payment.
  Response charge(const std::string& order_id) const {
    return notify({{"kind", "paid"}, {"order_id", order_id}, {"payment_id", "stand-in"}});
  }

  // Returns the money, but only once the refund is `refund_time` old, as if a bank took that long.
  void refund(const seckill::RefundDue& due) const {
    if (seckill::Clock().wall() - due.created_at < refund_time_) return;
    notify({{"kind", "refunded"},
            {"order_id", due.order_id},
            {"payment_id", due.payment_id},
            {"refund_key", due.refund_key}});
  }

 private:
  Response notify(const Json& notice) const {
    const std::string body = to_text(notice);
    return webhook_.receive({.body = body, .signature = sign_notice(secret_, body)});
  }

  const Webhook& webhook_;
  std::string secret_;
  seckill::Duration refund_time_;
};

// Asks the provider for every refund that is due. A refund stays on the list until the webhook has
// recorded it, so whatever fails here is asked for again the next time. Blocks.
inline void send_refunds(const seckill::SaleCalls& sale, const StandInProvider& provider,
                         const std::stop_token& stop) {
  for (seckill::Page page;;) {
    const auto dues = sale.refunds_due(page);
    if (!dues.ok() || dues->empty()) return;
    for (const seckill::RefundDue& due : *dues) {
      if (stop.stop_requested()) return;
      provider.refund(due);
    }
    page.after = dues->back().number;
  }
}

}  // namespace shop
