#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <utility>

#include "seckill/core/detail/random.hpp"
#include "seckill/sale/detail/stored_requests.hpp"

#include "seckill/store/detail/list_server.hpp"

namespace seckill::detail {

// One call of a SaleAdmin: it leaves a request in the sale's row, and collects the answer. If the
// sale was shut down, so that nothing is queued, it carries the request out itself.
//
// Threads: one at a time.
class AdminCall {
 public:
  static constexpr std::size_t most_requests = 1000;
  static constexpr std::size_t most_bytes = 1U << 20U;

  // `request` must have passed check(). No engine starts it after `patience` has passed, but a
  // payment that one has answered with an error may still be tried again.
  AdminCall(OrderStore& store, const SaleRecord& sale, SaleRequest request, Duration patience,
            SaleClock clock)
      : store_(store),
        sale_(sale),
        request_(std::move(request)),
        patience_(std::clamp<Duration>(patience, Duration(1), std::chrono::hours(24))),
        clock_(std::move(clock)) {}

  // Takes the call one step further, and returns its result once there is one. With `last` set it
  // withdraws a request that has no answer, and so always returns a result. Blocks on the store.
  std::optional<CallResult> step(bool last) {
    if (posted_ && !last) {
      const auto view = read_sale(store_, sale_.id, sale_.uid);
      if (absl::IsNotFound(view.status())) return view.status();
      if (!view.ok()) return std::nullopt;
      const auto ours = std::ranges::find(view->sale.requests, id_, &StoredRequest::id);
      if (ours != view->sale.requests.end() && ours->answer.empty() &&
          !view->sale.sellers.empty()) {
        return std::nullopt;
      }
    }
    std::optional<CallResult> result;
    const auto written = run_transaction(store_, sale_, clock_, [&](SaleTransaction& txn) {
      result = visit(txn, last);
      return absl::OkStatus();
    });
    // An engine's answer is valid even if removing it from the row has failed.
    if (answer_) return answer_;
    if (!written.ok()) return written.status();
    posted_ = !result;
    return result;
  }

 private:
  // How long an answer stays in the row after its request expired, in case its admin has died.
  static constexpr Duration linger = std::chrono::seconds(30);

  std::optional<CallResult> visit(SaleTransaction& txn, bool last) {
    SaleRecord& sale = txn.sale();
    const auto ours = std::ranges::find(sale.requests, id_, &StoredRequest::id);
    const bool present = ours != sale.requests.end();
    if (present && !ours->answer.empty()) answer_ = Text<CallResult>::read(ours->answer);
    if (!present && posted_) {
      return error(absl::StatusCode::kUnavailable, "the answer to the request was lost; try again");
    }
    const bool shut_down = sale.keeper.kind != Keeper::Kind::none && sale.sellers.empty();
    const bool has_needed_hook = sale.opened_without_hook || txn.has_hook();
    // Only an engine can ask the shop whether it has the withheld units again, for a late payer.
    const bool needs_source = shut_down && sale.withheld > 0 && pays_order_without_stock(txn);
    const bool ourselves = shut_down && has_needed_hook && !needs_source;
    const bool ends = answer_ || ourselves || last;
    std::erase_if(sale.requests, [&](const StoredRequest& request) {
      return request.id == id_ ? ends : request.expires_at + linger <= txn.now();
    });
    if (answer_) return answer_;
    if (ourselves) return carry_out_alone(txn);
    if (last) {
      return error(absl::StatusCode::kDeadlineExceeded, "no running instance of sale '", sale.id,
                   "' took the request in time; open the sale and try again",
                   shut_down && !has_needed_hook ? ", or give this store the sale's hook" : "");
    }
    return present ? std::nullopt : post(txn);
  }

  // Returns whether the request is a payment for an order that holds no stock.
  bool pays_order_without_stock(SaleTransaction& txn) const {
    if (request_.kind != SaleRequest::Kind::confirm_payment) return false;
    const Order* order = txn.find(request_.order.ref());
    return order != nullptr && order->payment_id.empty() &&
           !txn.sale().terms.holds_stock(order->state);
  }

  std::optional<CallResult> post(SaleTransaction& txn) const {
    SaleRecord& sale = txn.sale();
    StoredRequest request{id_, txn.now() + patience_, UrlEncodedText<SaleRequest>::write(request_)};
    std::size_t bytes = request.call.size();
    for (const StoredRequest& other : sale.requests)
      bytes += other.call.size() + other.answer.size();
    if (sale.requests.size() >= most_requests || bytes > most_bytes) {
      return error(absl::StatusCode::kResourceExhausted, "too many requests are waiting for sale '",
                   sale.id, "'; try again");
    }
    sale.requests.push_back(std::move(request));
    return std::nullopt;
  }

  // Carries the request out without an engine. It expires no hold, since notices of payments may
  // have nobody to reach. An admin cannot read the shop's count either, so entries of the waiting
  // list that the hook rejects are left for the next engine.
  CallResult carry_out_alone(SaleTransaction& txn) const {
    if (request_.kind == SaleRequest::Kind::erase) return to_call_result(rules::erase(txn, true));
    const auto grant = [](const Claim&) -> absl::StatusOr<bool> { return true; };
    const rules::WaitingIndex unknown;
    rules::ListServer list(txn, grant, unknown);
    Command command = command_for(request_);
    list.serve(/*shop_may_lack_units=*/true);
    command.run(txn, grant);
    list.serve(/*shop_may_lack_units=*/true);
    return command.result;
  }

  OrderStore& store_;
  const SaleRecord& sale_;
  const SaleRequest request_;
  const Duration patience_;
  const SaleClock clock_;
  const std::uint64_t id_ = random_id();
  bool posted_ = false;
  std::optional<CallResult> answer_;
};

}  // namespace seckill::detail
