#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <mutex>
#include <string_view>

#include "seckill/core/detail/random.hpp"
#include "seckill/sale/reconciler.hpp"
#include "seckill/sale/sale_options.hpp"
#include "seckill/store/detail/sale_rules.hpp"

namespace seckill::detail {

// Decides whether this instance may sell, and keeps its entry in SaleRecord::sellers.
//
// An instance that opens the sale raises the number `tenure` in the sale's row, and any earlier
// owner stops selling when it sees that. Replicas that share their reservations share one tenure.
//
// Whenever a replica opens the sale or shuts down, it marks all other sellers as doubted. A live
// replica clears its mark, and the rest are eventually dropped from the list. So a replica that
// crashed does not keep the sale from ever counting as shut down.
//
// Threads: any thread may call any method.
class Ownership {
 public:
  Ownership(OrderStore& store, Reservations& reservations, const SaleRecord& sale, SaleClock clock)
      : store_(store),
        reservations_(reservations),
        sale_(sale),
        keeper_(reservations.keeper()),
        clock_(std::move(clock)) {}

  // Returns FailedPrecondition if opening the sale here could abandon orders that are queued in
  // another journal or in Redis. If the last owner had no journal, it cannot be told from one that
  // has died, so opening is allowed.
  [[nodiscard]] absl::Status check_free(const SaleRecord& sale) const {
    const Keeper& last = sale.keeper;
    const bool same = last.kind == keeper_.kind && (shared() || last.id == keeper_.id);
    const bool in_use = std::ranges::any_of(sale.sellers, [&](const Seller& seller) {
      return !SaleTransaction::has_died(seller, clock_.wall());
    });
    if (!in_use || same || last.kind == Keeper::Kind::memory) return absl::OkStatus();
    const bool journal = last.kind == Keeper::Kind::journal;
    const bool replaced = journal && keeper_.kind == last.kind && keeper_.name == last.name;
    return error(
        absl::StatusCode::kFailedPrecondition, "sale '", sale.id, "' was not shut down, and ",
        journal ? concat("journal '", last.name, "'") : "its shared reservations",
        " may hold queued orders",
        replaced ? ", but that file was deleted or replaced; restore it" : "; open it the same way",
        ", or set 'take_over' to abandon them");
  }

  // Lists this instance as a seller, and runs `also` in the same transaction. Blocks.
  absl::Status take(const SaleOptions& options,
                    absl::FunctionRef<absl::Status(SaleTransaction&)> also) {
    const std::uint64_t step = 1 + (random_id() >> 47U);
    const auto taken = run_transaction(store_, sale_, clock_, [&](SaleTransaction& txn) {
      SaleRecord& sale = txn.sale();
      if (!options.take_over) SECKILL_TRY(check_free(sale));
      SECKILL_TRY(also(txn));

      doubt_others(txn);
      // The tenure is at least the present time, so that a later owner has a higher one even in a
      // store that was restored from a backup.
      const auto now =
          std::max<std::int64_t>(txn.now().time_since_epoch() / std::chrono::microseconds(1), 0);
      enlist(txn, std::max(sale.tenure, static_cast<std::uint64_t>(now)) + step);
      return absl::OkStatus();
    });
    SECKILL_TRY(taken);
    tenure_.store(taken->sale.tenure);
    return absl::OkStatus();
  }

  // Takes this instance off the list of sellers, which says that it has left nothing queued. If the
  // reservations are shared, they must have been drained.
  void leave(SaleTransaction& txn) const {
    if (std::erase_if(txn.sale().sellers, is_us()) > 0) doubt_others(txn);
  }

  // Lists this instance again if it is marked as doubted, or if the store was restored to before it
  // opened the sale. The rules would otherwise assume that no order is queued here.
  void stay_listed(SaleTransaction& txn) const {
    if (is_forgotten(txn.sale())) enlist(txn, tenure_.load());
  }

  // Returns the random number that identifies this instance.
  [[nodiscard]] std::uint64_t token() const noexcept { return token_; }

  [[nodiscard]] bool shared() const noexcept { return keeper_.kind == Keeper::Kind::shared; }

  [[nodiscard]] bool sells(const SaleRecord& sale) const noexcept {
    return !given_up() && owns(sale);
  }

  // Returns whether this instance has shut down, or has lost the sale to another.
  [[nodiscard]] bool has_left(const SaleRecord& sale) const noexcept {
    return given_up() && std::ranges::none_of(sale.sellers, is_us());
  }

  // Returns Unavailable if the sale has passed to an owner whose queued orders this instance cannot
  // see.
  [[nodiscard]] absl::Status check_sees_queue(const SaleRecord& sale) const {
    if (sale.sellers.empty() || owns(sale)) return absl::OkStatus();
    return error(absl::StatusCode::kUnavailable, "another instance has opened sale '", sale.id,
                 "'");
  }

  // Stops selling. From now on, a takeover by another process is not reported as an error.
  void give_up(std::string_view reason) {
    given_up_.store(true);
    reservations_.close(reason);
  }

  [[nodiscard]] bool given_up() const noexcept { return given_up_.load(); }

  // Stops selling if the sale is gone, has another owner, or has less stock than the reservations
  // offer. Only the call that stops it returns the reason as an error.
  absl::Status check(const absl::StatusOr<Reconciler::Progress>& progress) {
    if (given_up()) return absl::OkStatus();
    if (const std::string_view reason = objection(progress); !reason.empty()) {
      give_up(reason);
      return error(absl::StatusCode::kAborted, "sale '", sale_.id,
                   "' has stopped selling: ", reason);
    }
    if (progress.ok() && is_forgotten(progress->sale)) {
      // If this fails, the next check tries again.
      run_transaction(store_, sale_, clock_, [&](SaleTransaction& txn) {
        stay_listed(txn);
        return absl::OkStatus();
      }).IgnoreError();
    }
    return absl::OkStatus();
  }

  // Call after give_up(). Deletes the journal or the Redis keys if the sale has been erased.
  // Blocks.
  absl::Status clean_up() {
    const std::lock_guard lock(cleaning_);
    if (cleaned_up_) return absl::OkStatus();
    const auto view = store_.read(sale_.id, {});
    if (!absl::IsNotFound(view.status())) SECKILL_TRY(view);
    if (!view.ok() || !view->sale.erased || view->sale.uid != sale_.uid) return absl::OkStatus();
    SECKILL_TRY(reservations_.erase());
    cleaned_up_ = true;
    return absl::OkStatus();
  }

 private:
  struct HasToken {
    std::uint64_t token;
    bool operator()(const Seller& seller) const noexcept { return seller.token == token; }
  };

  HasToken is_us() const noexcept { return {token_}; }

  // Returns whether the row names this instance, or the reservations that it shares, as the owner.
  bool owns(const SaleRecord& sale) const noexcept {
    return shared() ? sale.keeper.kind == keeper_.kind : sale.tenure == tenure_.load();
  }

  bool is_forgotten(const SaleRecord& sale) const noexcept {
    if (given_up()) return false;
    return owns(sale) ? std::ranges::count(sale.sellers, Seller{token_}) == 0
                      : sale.tenure <= tenure_.load();
  }

  static void doubt_others(SaleTransaction& txn) {
    for (Seller& seller : txn.sale().sellers)
      seller.doubted_at = seller.doubted_at.value_or(txn.now());
  }

  void enlist(SaleTransaction& txn, std::uint64_t tenure) const {
    SaleRecord& sale = txn.sale();
    if (!shared() || sale.keeper.kind != keeper_.kind) {
      sale.tenure = tenure;
      sale.sellers.clear();
    }
    sale.keeper = keeper_;
    sale.opened_without_hook = !txn.has_hook();
    std::erase_if(sale.sellers, is_us());
    sale.sellers.push_back({token_});
  }

  std::string_view objection(const absl::StatusOr<Reconciler::Progress>& progress) const {
    if (absl::IsNotFound(progress.status())) return "the store no longer has this sale";
    if (!progress.ok()) return {};
    if (!owns(progress->sale) && progress->sale.tenure > tenure_.load()) {
      return "another instance has opened this sale; replicas must share it through Redis";
    }
    // If selling went on, each buyer would be accepted, fail in the store, and free the same unit
    // for the next buyer.
    if (progress->surplus() > 0) return "the sale's row has less stock than its orders leave";
    return {};
  }

  OrderStore& store_;
  Reservations& reservations_;
  const SaleRecord& sale_;
  const Keeper keeper_;
  const SaleClock clock_;
  const std::uint64_t token_ = random_id();
  std::atomic<std::uint64_t> tenure_{0};
  std::atomic<bool> given_up_{false};
  std::mutex cleaning_;
  bool cleaned_up_ = false;
};

}  // namespace seckill::detail
