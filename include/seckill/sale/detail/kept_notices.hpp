#pragma once

#include <algorithm>
#include <chrono>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "seckill/sale/detail/command.hpp"

namespace seckill::detail {

// Keeps the confirm_payment() calls that could not be stored, and retries them. Each such call is a
// notice from the payment provider. The provider will send it again, but by then the order's hold
// might have expired.
//
// While its notice is kept, an order is pinned: a claim in the reservations stops every replica
// from expiring it. Pinning can fail, and does nothing for an order that has already expired. The
// notices are kept in memory only.
//
// Threads: one at a time.
class KeptNotices {
 public:
  KeptNotices(Reservations& reservations, const SaleRecord& sale, SaleClock clock)
      : reservations_(reservations), sale_(sale), clock_(std::move(clock)) {}

  [[nodiscard]] bool empty() const noexcept { return kept_.empty(); }
  [[nodiscard]] std::size_t size() const noexcept { return kept_.size(); }
  [[nodiscard]] bool settled() const noexcept { return empty() && pins_.empty(); }

  // Inserts the notices that are due for a retry ahead of `commands`, which arrived later. If
  // `idle` says that the transaction has no other work, all notices are due. A notice that one of
  // `commands` repeats is dropped.
  void add_retries_to(std::vector<Command*>& commands, bool idle) {
    if (empty()) return;
    // Pin them again before this round's sweep, in case the reservations have lost the pins.
    pin();
    for (const Command* command : commands) {
      if (!command->payment_id.empty()) kept_.erase(name_of(*command));
    }
    const Duration now = clock_.now();
    std::vector<Command*> first;
    for (auto& [name, kept] : kept_) {
      kept.running = idle || now >= kept.not_before;
      if (kept.running) first.push_back(kept.command.get());
    }
    std::ranges::sort(first, {}, &Command::ticket);
    commands.insert(commands.begin(), first.begin(), first.end());
  }

  // Call after each commit, even a failed one, once `commands` have their results. It forgets the
  // kept notices that are done, and moves the notices that have just failed here from `commands`.
  void keep_failed(Commands& commands, const absl::Status& committed) {
    // If the whole transaction failed, the notices are due again at once. If it committed, a notice
    // was refused on its own, usually by the hook. Each refusal by the hook makes the store run the
    // transaction again, so such a notice waits a second before it joins other work.
    const Duration not_before =
        committed.ok() ? clock_.now() + std::chrono::seconds(1) : Duration::min();
    for (auto entry = kept_.begin(); entry != kept_.end();) {
      Kept& kept = entry->second;
      const bool ran = std::exchange(kept.running, false);
      if (ran) kept.not_before = not_before;
      const bool done =
          ran && !worth_retrying(committed.ok() ? kept.command->result.status() : committed);
      entry = done ? kept_.erase(entry) : std::next(entry);
    }
    for (auto& command : commands) {
      if (command->payment_id.empty() || !worth_retrying(command->result.status())) continue;
      if (kept_.size() >= CommandQueue::capacity) break;
      Kept& kept = kept_[name_of(*command)];
      // If the same notice failed twice in this batch, its first caller is still to be answered, so
      // the displaced command goes back to the batch instead of being destroyed.
      kept.command.swap(command);
      kept.not_before = not_before;
    }
    pin();
  }

  // Returns the names of the pins that are no longer needed, and forgets them.
  std::vector<std::string> unpin() {
    std::vector<std::string> names;
    std::erase_if(pins_, [&](const std::string& order) {
      const auto next = kept_.lower_bound({order, {}});
      if (next != kept_.end() && next->first.first == order) return false;
      names.push_back(order);
      return true;
    });
    return names;
  }

 private:
  using Name = std::pair<std::string, std::string>;  // The ids of the order and the payment.

  struct Kept {
    std::unique_ptr<Command> command;
    Duration not_before{};
    bool running = false;
  };

  static bool worth_retrying(const absl::Status& status) {
    return !status.ok() && !absl::IsNotFound(status) && !absl::IsInvalidArgument(status);
  }

  Name name_of(const Command& command) const {
    return {sale_.order_id(command.order.ref()), command.payment_id};
  }

  // Claims a pin for every kept order. Claims in shared reservations lapse, so this is repeated.
  void pin() {
    std::vector<Claim> pins;
    pins.reserve(kept_.size());
    for (const auto& [name, kept] : kept_) {
      pins.push_back({.name = *pins_.insert(name.first).first, .kind = ClaimKind::pin});
    }
    if (!pins.empty()) reservations_.claim(pins).IgnoreError();
  }

  Reservations& reservations_;
  const SaleRecord& sale_;
  const SaleClock clock_;
  std::map<Name, Kept> kept_;
  std::set<std::string> pins_;
};

}  // namespace seckill::detail
