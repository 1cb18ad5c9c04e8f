#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <iterator>
#include <optional>
#include <utility>
#include <vector>

#include "seckill/sale/detail/claims.hpp"
#include "seckill/sale/detail/kept_notices.hpp"
#include "seckill/sale/detail/outages.hpp"
#include "seckill/sale/detail/source_tracker.hpp"
#include "seckill/sale/detail/stored_requests.hpp"
#include "seckill/sale/detail/sweeper.hpp"
#include "seckill/sale/detail/unstored_pause.hpp"
#include "seckill/store/detail/list_server.hpp"

namespace seckill::detail {

// The work that one round commits.
struct Batch {
  // Holds that are due by this time may expire. It is read before the commands are taken, so that a
  // payment that arrived in time is always run before its order can expire.
  WallTime cutoff{};
  Commands commands{};
  std::vector<Order> pending{};         // Accepted orders from the queue, which are to be stored.
  std::vector<const Order*> delayed{};  // The orders of `pending` that the hook has delayed.
  Commands requested{};                 // The requests that admins had left in the sale's row.
  std::vector<Command*> finished{};     // The commands whose callbacks are to be called.
};

// Commits a batch in one transaction, which has five steps:
// 1. It stores the new orders, so that a payment can find an order that was queued until now.
// 2. It serves the waiting list, which has priority over late payments.
// 3. It runs the commands, such as payments.
// 4. It expires the holds that are due and are still unpaid. This step is called the sweep.
// 5. It serves the waiting list again, with whatever units have been freed.
//
// Threads: one at a time.
class Committer {
 public:
  // `sale` may be an old copy of the row, since only the fields that never change are used.
  Committer(OrderStore& store, Reservations& reservations, const Reconciler& reconciler,
            const Ownership& ownership, SourceTracker& source,
            const rules::WaitingIndex& waiting_index, const SaleRecord& sale,
            const SaleClock& clock, std::optional<Duration> grace)
      : store_(store),
        reservations_(reservations),
        reconciler_(reconciler),
        ownership_(ownership),
        source_(source),
        waiting_index_(waiting_index),
        sale_(sale),
        clock_(clock),
        outages_(clock, grace),
        sweeper_(grace),
        claims_(reservations, ownership),
        kept_(reservations, sale, clock) {}

  [[nodiscard]] Outages& outages() noexcept { return outages_; }

  // Returns whether a commit is needed even if the batch is empty.
  [[nodiscard]] bool needs_commit() const noexcept {
    return !kept_.empty() || outages_.undecided() || !source_.corrections().empty();
  }

  // Returns whether there is nothing left to store, and no claim left to release.
  [[nodiscard]] bool settled() const noexcept {
    return kept_.settled() && claims_.empty() && !outages_.undecided();
  }

  // Returns how many payments, expiries and holds for the waiting list it has tried to store, and
  // will try again.
  [[nodiscard]] std::size_t changes_to_retry() const noexcept {
    return kept_.size() + sweeper_.refused() + delayed_holds_;
  }

  [[nodiscard]] std::size_t kept_notices() const noexcept { return kept_.size(); }

  // Runs the transaction, and returns what it wrote. Each command gets its result. Blocks.
  absl::StatusOr<Update> commit(Batch& batch) {
    std::vector<Command*> commands;
    commands.reserve(batch.commands.size());
    for (const auto& command : batch.commands) commands.push_back(command.get());
    kept_.add_retries_to(commands, /*idle=*/commands.empty() && batch.pending.empty());
    claims_.begin_commit();
    more_to_sweep_ = false;
    SourceTracker::Corrections corrections = source_.take_corrections();
    const Duration start = clock_.now();

    // With SaleOptions::stock_source, the shop keeps a stock count of its own, and a rejection by
    // the hook may mean that it has run out. So on the first rejection, abandon the transaction,
    // read that count, and start again. Otherwise the rejected units would go to the next buyers,
    // and down the waiting list, only to be rejected each time.
    bool may_recount = source_.active();
    bool needs_count = false;
    count_failed_ = false;
    std::vector<ItemRecord> touched;
    const auto rules = [&](SaleTransaction& txn) {
      needs_count = may_recount && txn.has_rejection();
      if (needs_count) return absl::CancelledError();
      SECKILL_TRY(begin(txn));
      SourceTracker::correct(txn, corrections);
      decide(txn, batch, commands);
      if (may_recount) touched = txn.edited_items();
      return absl::OkStatus();
    };
    auto written = run_transaction(store_, sale_, clock_, rules);
    if (needs_count) {
      // If the count cannot be read, go on without it. SourceTracker::poll() reports such errors.
      count_failed_ = !source_.recount(touched, corrections).ok();
      may_recount = false;
      written = run_transaction(store_, sale_, clock_, rules);
    }

    outages_.end(written.ok(), start);
    if (written.ok()) {
      sweeper_.committed();
    } else {
      // The requests are still in the sale's row, and will be found again.
      batch.requested.clear();
    }
    return written;
  }

  // Returns the error that kept the last commit from ending holds, if any.
  [[nodiscard]] absl::Status sweep_status() const { return more_to_sweep_.status(); }

  // Returns whether the last commit left work that is due.
  [[nodiscard]] bool left_work() const { return more_to_sweep_.value_or(false) || more_to_serve_; }

  // Lists the batch's finished commands in `batch.finished`. Takes out and returns the commands
  // that need another round. Notices of payments that could not be stored are kept for a retry.
  Commands split_finished(Batch& batch, const absl::Status& committed) {
    Commands again;
    for (auto& command : batch.commands) {
      if (!committed.ok()) command->result = committed;
      if (committed.ok() && is_aborted(*command) && ++command->reruns < most_rounds) {
        again.push_back(std::move(command));
      } else {
        batch.finished.push_back(command.get());
      }
    }
    for (auto& command : batch.requested) {
      if (!is_aborted(*command)) batch.commands.push_back(std::move(command));
    }
    std::erase(batch.commands, nullptr);
    kept_.keep_failed(batch.commands, committed);
    return again;
  }

  // See Claims::release.
  absl::Status release_claims() {
    claims_.release_later(kept_.unpin());
    return claims_.release();
  }

 private:
  using Kind = Command::Kind;

  static constexpr int most_rounds = CommandQueue::capacity / Claims::most_per_transaction + 8;

  static bool is_aborted(const Command& command) {
    return absl::IsAborted(command.result.status());
  }

  // Does this instance's housekeeping in the sale's row, before the batch's own work.
  absl::Status begin(SaleTransaction& txn) {
    SECKILL_TRY(reconciler_.check_row(txn.sale()));
    ownership_.stay_listed(txn);
    outages_.begin(txn);
    if (!has_unstored_pause(reservations_.last_snapshot(), txn.sale())) return absl::OkStatus();
    return rules::amend(txn, {.paused = true});
  }

  void decide(SaleTransaction& txn, Batch& batch, const std::vector<Command*>& own) {
    batch.requested = ownership_.sells(txn.sale()) ? open_requests(txn) : Commands();
    std::vector<Command*> commands;
    commands.reserve(batch.requested.size() + own.size());
    for (const auto& command : batch.requested) commands.push_back(command.get());
    commands.insert(commands.end(), own.begin(), own.end());

    std::vector<std::uint32_t> tags;
    for (const Command* command : commands) {
      if (!command->order.empty()) tags.push_back(txn.tag(command->order.ref()));
    }
    txn.load_ledger(tags);
    rules::prepare(txn, batch.pending, std::move(tags));
    batch.delayed.clear();
    for (const Order& order : batch.pending) {
      if (!rules::place(txn, order)) batch.delayed.push_back(&order);
    }

    claims_.begin_attempt();
    const auto make_claim = [&](const Claim& claim) { return claims_.claim(txn, claim); };
    const auto claim_quotas = [&](const std::vector<Claim>& all) {
      return claims_.claim_all(txn, all);
    };
    rules::ListServer list(txn, make_claim, waiting_index_, claim_quotas);
    // Serve the waiting list before the commands, since it ranks above late payments and renewals.
    if (!commands.empty()) serve(txn, list);
    run(txn, commands, make_claim, list);
    const WallTime cutoff = std::min(batch.cutoff, txn.now());
    more_to_sweep_ = sweep(txn, cutoff);
    if (!more_to_sweep_.value_or(false)) refuse_renewals(txn, commands, cutoff);
    serve(txn, list);
    for (Command* command : commands) {
      if (command->kind == Kind::erase) command->result = to_call_result(erase(txn));
    }
    if (txn.sale().set_aside.empty() || list.delayed() > 0) delayed_holds_ = list.delayed();
    more_to_serve_ = answer_requests(txn.sale(), batch.requested) || list.more();
  }

  // Serves the waiting list. With SaleOptions::stock_source, the shop may have fewer units than the
  // sale: if reading the source failed, or if this transaction has changed the stock since then.
  void serve(SaleTransaction& txn, rules::ListServer& list) const {
    const bool changed = txn.sale().sequence > txn.start_sequence();
    list.serve(/*shop_may_lack_units=*/source_.active() && (count_failed_ || changed));
  }

  // Stores the orders that the commands name and that are still queued in the reservations. Such an
  // order may be far back in the queue, or in another instance's batch. Nobody else can store it
  // while this transaction holds the lock, so an order that is neither stored nor queued does not
  // exist. If a command will create the order, a claim first stops its buyer from buying, so that
  // this stays true.
  absl::Status place_queued(SaleTransaction& txn, const std::vector<Command*>& commands) {
    std::vector<OrderRef> missing;
    std::vector<Claim> buyer_claims;
    for (const Command* command : commands) {
      const OrderName& order = command->order;
      if (order.empty() || txn.find(order.ref())) continue;
      missing.push_back(order.ref());
      if (command->creates) {
        buyer_claims.push_back(
            {.name = order.buyer, .buyer = order.buyer, .kind = ClaimKind::buyer});
      }
    }
    if (missing.empty() || txn.sale().sellers.empty()) return absl::OkStatus();
    SECKILL_TRY(ownership_.check_sees_queue(txn.sale()));
    if (!buyer_claims.empty()) SECKILL_TRY(claims_.make(std::move(buyer_claims)));
    const auto queued = reservations_.queued(missing);
    SECKILL_TRY(queued);
    for (const Order& order : *queued) rules::place(txn, order);
    return absl::OkStatus();
  }

  void run(SaleTransaction& txn, const std::vector<Command*>& commands, rules::MakeClaim make_claim,
           rules::ListServer& list) {
    std::uint64_t served_at = txn.sale().sequence;
    const absl::Status lookup = place_queued(txn, commands);
    absl::StatusOr<std::vector<std::string>> pinned;
    if (std::ranges::count(commands, Kind::change_order, &Command::kind) > 0)
      pinned = claims_.pinned_orders();
    for (Command* command : commands) {
      const Order* order = command->order.empty() ? nullptr : txn.find(command->order.ref());
      if (!lookup.ok() && !command->order.empty() && order == nullptr) {
        command->result = lookup;
        continue;
      }
      // Earlier commands may have resumed the sale or freed units. The waiting list gets those
      // units before a command that would take them.
      const bool changes_cart = command->kind == Kind::change_order;
      const bool takes_units =
          changes_cart || (order != nullptr && order->state == OrderState::expired);
      if (takes_units && txn.sale().sequence != served_at) {
        serve(txn, list);
        served_at = txn.sale().sequence;
      }
      if (changes_cart && order != nullptr && order->state == OrderState::placed) {
        if (const absl::Status unpaid = check_no_notice(txn, *order, pinned); !unpaid.ok()) {
          command->result = unpaid;
          continue;
        }
      }
      command->run(txn, make_claim);
    }
  }

  // Returns an error if a notice of a payment for the order is waiting to be stored, in this
  // transaction or on any replica. That payment is for the cart that the order has now.
  absl::Status check_no_notice(SaleTransaction& txn, const Order& order,
                               const absl::StatusOr<std::vector<std::string>>& pinned) const {
    SECKILL_TRY(pinned);
    const bool waits = txn.find_veto(order.ref(), OrderState::paid, ChangeKind::order) != nullptr ||
                       std::ranges::binary_search(*pinned, sale_.order_id(order.ref()));
    return waits ? error(absl::StatusCode::kUnavailable,
                         "a payment for the order is waiting to be stored")
                 : absl::OkStatus();
  }

  // Expires the holds that are due, and returns whether more may be. An error here does not fail
  // the transaction, so that payments go on while the reservations are down.
  absl::StatusOr<bool> sweep(SaleTransaction& txn, WallTime cutoff) {
    if (ownership_.has_left(txn.sale()) || !ownership_.check_sees_queue(txn.sale()).ok())
      return false;
    if (outages_.awaits_replicas()) return false;
    absl::StatusOr<std::vector<std::string>> pinned = std::vector<std::string>();
    if (Sweeper::due_at(txn.sale()) <= cutoff) pinned = claims_.pinned_orders();
    SECKILL_TRY(pinned);
    return sweeper_.sweep(txn, cutoff, *pinned);
  }

  // Fails each begin_payment() that is waiting for a hold which the sweep could not expire.
  //
  // While anybody is on the waiting list, begin_payment() does not renew a lapsed hold at once. It
  // runs again in the next round, so that the sweep can expire the order and the list can have its
  // units first. If the order is still `placed` after a whole sweep, more rounds would not help.
  static void refuse_renewals(SaleTransaction& txn, const std::vector<Command*>& commands,
                              WallTime cutoff) {
    for (Command* command : commands) {
      if (command->kind != Kind::begin_payment || !is_aborted(*command)) continue;
      const Order* order = txn.find(command->order.ref());
      if (!order || order->state != OrderState::placed) continue;
      if (state_at(order->state, order->deadline, cutoff) != OrderState::expired) continue;
      command->result = error(absl::StatusCode::kUnavailable,
                              "the hold has lapsed, and cannot be offered to the waiting list yet");
    }
  }

  absl::Status erase(SaleTransaction& txn) {
    if (txn.sale().erased) return absl::OkStatus();
    if (txn.sale().sellers.empty()) return rules::erase(txn, kept_.empty());
    SECKILL_TRY(ownership_.check_sees_queue(txn.sale()));
    const auto now = reservations_.snapshot();
    SECKILL_TRY(now);
    return rules::erase(
        txn, kept_.empty() && now->backlog == 0 && now->place.cursor == txn.start_sequence());
  }

  OrderStore& store_;
  Reservations& reservations_;
  const Reconciler& reconciler_;
  const Ownership& ownership_;
  SourceTracker& source_;
  const rules::WaitingIndex& waiting_index_;
  const SaleRecord& sale_;
  const SaleClock clock_;
  Outages outages_;
  Sweeper sweeper_;
  Claims claims_;
  KeptNotices kept_;
  std::size_t delayed_holds_ = 0;
  absl::StatusOr<bool> more_to_sweep_;
  bool count_failed_ = false;   // In this commit, the shop's count could not be read.
  bool more_to_serve_ = false;  // An admin's request or the waiting list needs another round.
};

}  // namespace seckill::detail
