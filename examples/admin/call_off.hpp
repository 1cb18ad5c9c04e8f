#pragma once

// Calls a sale off: closes it, cancels every unpaid order and refunds every paid one. Each step is
// safe to repeat, so a run that was interrupted can simply be started again.

#include <algorithm>
#include <atomic>
#include <chrono>
#include <future>
#include <thread>
#include <vector>

#include "reports.hpp"

namespace admin {

// An expired order is among these, because a late payment could still revive it.
inline constexpr std::array unfinished_states{OrderState::waiting, OrderState::placed,
                                              OrderState::expired, OrderState::paid};

inline absl::Status close_now(SaleAdmin& sale) {
  SECKILL_TRY(sale.pause());
  const auto paused = sale.record();
  SECKILL_TRY(paused);
  // The time of the pause is by the database's clock, which may differ from this machine's.
  const seckill::WallTime closes_at = std::min(paused->settings.closes_at, paused->changed_at);
  const seckill::WallTime just_before = closes_at - std::chrono::seconds(1);
  return sale.amend(
      {.opens_at = std::min(paused->settings.opens_at, just_before), .closes_at = closes_at});
}

// Cancels or refunds the unfinished ones among `orders`. If the shop's hook refuses one, it names
// that order, counts it in `refused` and goes on. It stops at any other error.
inline absl::Status end_orders(SaleAdmin& sale, const std::vector<seckill::Order>& orders,
                               std::atomic<std::int64_t>& refused) {
  std::atomic<std::size_t> next = 0;
  const auto work = [&] {
    for (std::size_t i = next++; i < orders.size(); i = next++) {
      const seckill::Order& order = orders[i];
      if (std::ranges::count(unfinished_states, order.state) == 0) continue;
      auto state = order.state == OrderState::paid ? order.state : sale.cancel(order.ref());
      if (state.ok() && *state == OrderState::paid) state = sale.refund(order.ref());
      if (state.ok()) continue;
      if (!absl::IsFailedPrecondition(state.status())) return state.status();
      ++refused;
      std::cerr << absl::StrCat(sale.order_id(order.ref()), ": ", state.status().message(), "\n");
    }
    return absl::OkStatus();
  };
  // A running sale looks for requests four times a second, so many must be waiting at once.
  std::vector<std::future<absl::Status>> threads(std::min<std::size_t>(orders.size(), 64));
  for (auto& thread : threads) thread = std::async(std::launch::async, work);
  absl::Status status;
  for (auto& thread : threads) status.Update(thread.get());
  return status;
}

inline absl::Status call_off(SaleAdmin& sale) {
  SECKILL_TRY(close_now(sale));
  // Orders that were queued at the close are still arriving, so go on until a running sale has
  // had nothing to end for a second.
  for (bool waited = false;;) {
    const auto now = sale.record();
    SECKILL_TRY(now);
    const auto has = [&](OrderState state) { return now->count(state) > 0; };
    const bool finished = std::ranges::none_of(unfinished_states, has);
    if (finished && (waited || now->sellers.empty())) return absl::OkStatus();
    waited = finished;
    if (finished) {
      std::this_thread::sleep_for(std::chrono::seconds(1));
      continue;
    }
    std::atomic<std::int64_t> refused = 0;
    const auto end = [&](const auto& orders) { return end_orders(sale, orders, refused); };
    SECKILL_TRY(for_each_page(sale, &SaleAdmin::orders, end, count_orders(*now)));
    if (refused > 0) {
      return absl::FailedPreconditionError(
          absl::StrCat("the sale is closed, but the shop's hook refused to end ", refused.load(),
                       " of its orders"));
    }
  }
}

}  // namespace admin
