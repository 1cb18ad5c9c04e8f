#pragma once

// A payment provider that charges and refunds buyers, and repeats, delays and reorders its notices.

#include <algorithm>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "simulation/caller.hpp"

namespace seckill::test {

class Provider {
 public:
  explicit Provider(Caller& caller) : caller_(caller) {}

  // One payment may cover several orders, so the ids repeat.
  void pay(Sale& sale) {
    const Charge charge{caller_.likely_name(), "pay-" + std::to_string(dice_.pick(1, 2))};
    if (std::ranges::count(witness_.bank.returned, charge.second,
                           [](auto& one) { return one.first.second; }) > 0)
      reach("a payment covers two orders");
    witness_.bank.returned.try_emplace(charge);
    notices_.push_back({charge});
    if (dice_.one_in(10)) {
      witness_.bank.reversed.insert(charge);
      give_back(charge, "", "");
    }
    if (!dice_.one_in(3)) deliver(sale, notices_.back());
  }

  void deliver_notice(Sale& sale) {
    if (!notices_.empty()) deliver(sale, dice_.among(notices_));
  }

  void deliver_all_notices(Sale& sale) {
    for (const Notice& notice : std::exchange(notices_, {})) deliver(sale, notice);
  }

  // The provider returns each as the shop asks, and sends its notice at some later time.
  void send_refunds(Sale& sale) {
    for (const RefundDue& due : sale.refunds_due().value_or(std::vector<RefundDue>())) {
      for (const auto& [charge, keys] : witness_.bank.returned) {
        if (charge.second == due.payment_id && caller_.id_of(sale, charge.first) == due.order_id) {
          witness_.bank.paid_out[charge].try_emplace(due.refund_key, due.quantity);
          give_back(charge, Bank::part_of(due), due.refund_key);
        }
      }
    }
  }

 private:
  using Request = Caller::Request;
  using Kind = Caller::Kind;

  struct Notice {
    Charge charge;
    std::optional<std::string>
        refund_key{};  // Empty for a reversal. Unset, it reports the payment.
  };

  void give_back(const Charge& charge, const std::string& part, const std::string& refund_key) {
    if (witness_.bank.returned.at(charge).insert(part).second || refund_key.empty())
      notices_.push_back({charge, refund_key});
  }

  void deliver(Sale& sale, const Notice& notice) {
    const Charge charge = notice.charge;
    const OrderRef order = caller_.ref(sale, charge.first);
    if (const std::optional<std::string> key = notice.refund_key) {
      auto done = caller_.answer("refunded " + charge.second + " " + *key, charge.first,
                                 [=, this] { witness_.money().heard_refund(charge, *key); });
      const Reversal how{.restock = charge.second == "pay-1"};
      if (key->empty()) {
        caller_.by_admin() ? caller_.ask(Request::to_reverse(order, charge.second, how), done)
                           : sale.payment_reversed_async(order, charge.second, how, done);
      } else {
        caller_.by_admin()
            ? caller_.ask(Request::on_order(Kind::confirm_refund, order, charge.second, *key), done)
            : sale.confirm_refund_async(order, charge.second, *key, done);
      }
      return;
    }
    const bool findable = witness_.owes(charge.first) && !witness_.money().knows(charge) &&
                          !sent_before_.contains(charge);
    if (!witness_.owes(charge.first)) sent_before_.insert(charge);
    const int kills_before = caller_.kills;
    auto done = caller_.answer<Payment>(charge.second, charge.first, [=, this](Payment told) {
      tell("    told", to_string(told));
      promise(told != Payment::no_such_order || !findable || !witness_.sole_filter() ||
                  !witness_.owes(charge.first) || caller_.kills != kills_before,
              "a queued order can be paid for");
      witness_.money().heard_payment(charge, told, caller_.accounts().order(charge.first));
    });
    if (caller_.by_admin()) {
      caller_.ask<absl::StatusOr<Payment>>(
          Request::on_order(Kind::confirm_payment, order, charge.second), done);
      return;
    }
    sale.confirm_payment_async(order, charge.second,
                               [=, this](const absl::StatusOr<Payment>& told) {
                                 if (!told.ok() && caller_.listening) witness_.kept_notice(charge);
                                 done(told);
                               });
  }

  Caller& caller_;
  Dice& dice_ = caller_.dice_;
  Witness& witness_ = caller_.witness_;
  std::vector<Notice> notices_;   // Each may come at any time, and again.
  std::set<Charge> sent_before_;  // Charges that were reported before their orders were made.
};

}  // namespace seckill::test
