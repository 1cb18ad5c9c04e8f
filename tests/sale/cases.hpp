#pragma once

// What the cases of this folder share.

#include <algorithm>
#include <array>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/store/forwarding_store.hpp"
#include "support/shop.hpp"

namespace seckill::test::cases {

inline OrderState state_of(Sale& sale, std::string_view buyer) {
  return must(sale.order_state({buyer}));
}

inline Payment pay(Sale& sale, std::string_view buyer, std::string_view id = "pay-1") {
  return must(sale.confirm_payment({buyer}, id));
}

inline Reply take(Sale& sale, std::string_view buyer, const std::vector<Line>& cart,
                  std::string_view key = "") {
  return sale.buy({.buyer = buyer, .key = key, .lines = cart});
}

// As in "sold_out hall".
inline std::string told(const Reply& reply) {
  return detail::concat(to_string(reply.outcome), reply.item.empty() ? "" : " ", reply.item);
}

// The payments in refunds_due(), as in "P Q/part".
std::string owed(const auto& sale) {
  std::string ids;
  for (const RefundDue& due : must(sale.refunds_due())) {
    ids += detail::concat(ids.empty() ? "" : " ", due.payment_id,
                          due.refund_key.starts_with(due.order_id) ? "" : "/" + due.refund_key);
  }
  return ids;
}

// Confirms the refund that owed() shows for this payment without a key.
void confirm_whole(auto& sale, std::string_view payment_id) {
  for (const RefundDue& due : must(sale.refunds_due())) {
    if (due.payment_id != payment_id || !due.refund_key.starts_with(due.order_id)) continue;
    for (int repeat = 0; repeat < 2; ++repeat)
      must(sale.confirm_refund(due.ref(), payment_id, due.refund_key));
    return;
  }
  throw std::runtime_error("no such refund is due");
}

// Stores what is queued, and then ends the holds that are due at `now`.
inline void expire_at(Shop& shop, Sale& sale, Duration now) {
  settle(sale);
  shop.clock.set(now);
  settle(sale);
}

// Two instances of one sale. A sale with a journal has only one, which then plays both.
class Replicas {
 public:
  Replicas(Shop& shop, const SaleOptions& options)
      : sales_{shop.open(options), shop.backend.reservations ? shop.open(options) : nullptr} {}

  Sale& operator[](int index) const {
    return index % 2 == 1 && sales_[1] ? *sales_[1] : *sales_[0];
  }

 private:
  std::array<std::unique_ptr<Sale>, 2> sales_;
};

// Objects to changes as a SQL store's hook does.
struct ObjectingStore final : ForwardingStore {
  using ForwardingStore::ForwardingStore;

  absl::Status transact(std::string_view sale, Decide decide) override {
    return inner().transact(sale, [&](const Transaction& locked) {
      for (std::vector<Veto> vetoes;;) {
        auto update = decide({locked.sale, locked.load, vetoes, locked.now, true});
        if (!update.ok() || !object(**update, vetoes)) return update;
      }
    });
  }

  // Whether there is a new veto.
  bool object(const Update& update, std::vector<Veto>& vetoes) const {
    for (const Change& change : update.changes) {
      const Order& order = change.order;
      const auto known = [&](const Veto& veto) {
        return veto.concerns(order.ref(), order.state, change.kind, change.request_key());
      };
      if (change.kind == ChangeKind::payment_begun || !dislikes(change) ||
          std::ranges::any_of(vetoes, known))
        continue;
      vetoes.push_back({order.buyer, order.key, order.state, change.kind, defers,
                        absl::Status(defers ? absl::StatusCode::kUnavailable
                                            : absl::StatusCode::kFailedPrecondition,
                                     "the hook objects"),
                        std::string(change.request_key())});
      return true;
    }
    return false;
  }

  std::function<bool(const Change&)> dislikes = [](const Change&) { return false; };
  bool defers = true;
};

// Runs `meanwhile` once, between deciding a transaction and committing it. An error fails it.
struct SlowCommits final : ForwardingStore {
  using ForwardingStore::ForwardingStore;

  absl::Status transact(std::string_view sale, Decide decide) override {
    if (!meanwhile) return inner().transact(sale, decide);
    const Update* decided = nullptr;
    const auto only_decide = [&](const Transaction& locked) {
      decided = must(decide(locked));
      return absl::AbortedError("not yet");
    };
    inner().transact(sale, only_decide).IgnoreError();
    SECKILL_TRY(std::exchange(meanwhile, nullptr)());
    return inner().transact(sale, [&](const Transaction&) { return decided; });
  }

  std::function<absl::Status()> meanwhile;
};

}  // namespace seckill::test::cases
