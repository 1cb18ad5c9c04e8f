#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "seckill/detail/base/options.hpp"
#include "seckill/detail/base/status.hpp"
#include "seckill/reconcile/audit.hpp"
#include "seckill/reserve/reservations.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill {

struct ReconcilerOptions {
  std::string sale{};
  // An audit blames the store once orders have waited this long with nothing written.
  Duration stall_after = std::chrono::seconds(5);

  [[nodiscard]] absl::Status validate() const {
    if (sale.empty()) return detail::invalid_option("sale", "must not be empty");
    if (stall_after <= Duration::zero()) {
      return detail::invalid_option("stall_after", "must be positive");
    }
    return absl::OkStatus();
  }
};

// Keeps a sale's reservations in line with its store, by applying the store's change feed.
// Acknowledging an order, returning stock and recovering from a loss are all that one step.
//
// Threads: any thread may call any method, and all block. The cursor lives in the reservations and
//          moves by compare-and-swap, so any number of reconcilers may run at once.
class Reconciler {
 public:
  struct Progress {
    SaleRecord sale{};
    Snapshot reservations{};
    std::uint64_t applied = 0;  // How far the cursor moved during the call.
    bool rebuilt = false;

    // Units that the reservations offer and the store does not have; negative if they offer too
    // few. After a call, only rows that were edited by hand leave any. Zero if it cannot be told.
    [[nodiscard]] std::int64_t surplus() const noexcept {
      if (!level()) return 0;
      const std::int64_t queued = sale.terms.units_held(OrderState::queued, reservations.queued);
      return reservations.available + queued - sale.available;
    }

    // Whether both sides are at the same point of the feed.
    [[nodiscard]] bool level() const noexcept {
      return reservations.ready && reservations.cursor == sale.sequence;
    }
  };

  // `reservations` must be attached to the sale.
  Reconciler(std::shared_ptr<OrderStore> store, std::shared_ptr<Reservations> reservations,
             ReconcilerOptions options, Clock clock = {})
      : store_(std::move(store)),
        reservations_(std::move(reservations)),
        options_(detail::validated(std::move(options))),
        clock_(clock) {}

  // Applies all that the store had written when the call began. If the reservations are missing,
  // ahead of the store or at odds with it, rebuilds them from the start of the feed.
  absl::StatusOr<Progress> catch_up() {
    // In this order: a cursor past a row that was read later means that the store went back.
    auto snapshot = reservations_->snapshot();
    SECKILL_TRY(snapshot);
    auto view = store_->read(options_.sale, {});
    SECKILL_TRY(view);
    SECKILL_TRY(same_sale(*snapshot, view->sale));
    Progress progress{.sale = std::move(view->sale), .reservations = *snapshot};

    const bool usable = snapshot->epoch != 0 && snapshot->cursor <= progress.sale.sequence;
    if (usable) SECKILL_TRY(replay(progress));
    if (!usable || drifted(progress)) SECKILL_TRY(rebuild(progress));
    return progress;
  }

  // The same, but spares reading back what the caller has just committed.
  absl::StatusOr<Progress> catch_up(const Update& committed) {
    auto snapshot = reservations_->snapshot();
    SECKILL_TRY(snapshot);
    const std::uint64_t before = committed.sale.sequence - committed.changes.size();
    if (snapshot->cursor == before && snapshot->ready && snapshot->uid == committed.sale.uid) {
      snapshot = reservations_->apply(snapshot->epoch, before, committed.changes);
      SECKILL_TRY(snapshot);
      Progress progress{committed.sale, *snapshot, committed.changes.size()};
      if (snapshot->cursor >= committed.sale.sequence && !drifted(progress)) return progress;
    }
    return catch_up();
  }

  // Changes nothing and stops no buyer. `last_write` is how the latest attempt to store orders
  // went, if the caller knows. Returns an error if either side cannot be read.
  absl::StatusOr<Audit> audit(const absl::Status& last_write = absl::OkStatus()) const {
    const auto snapshot = reservations_->snapshot();
    SECKILL_TRY(snapshot);
    const auto tally = store_->tally(options_.sale);
    SECKILL_TRY(tally);
    const SaleRecord& sale = tally->sale;
    SECKILL_TRY(same_sale(*snapshot, sale));
    if (!snapshot->ready) {
      return detail::error(absl::StatusCode::kUnavailable, "the reservations of sale '", sale.id,
                           "' are waiting to be rebuilt");
    }

    Audit audit{.stock = sale.stock,
                .available = snapshot->available,
                .queued = snapshot->queued,
                .placed = tally->placed,
                .paid = tally->paid};
    const bool row_agrees = sale.stock == sale.available + held(sale.terms, 0, audit);
    SECKILL_TRY(wind_back(audit, snapshot->cursor, sale.sequence));
    audit.missing = audit.stock - audit.available - held(sale.terms, audit.queued, audit);

    const bool diverged = snapshot->cursor == sale.sequence && snapshot->digest != sale.digest;
    if (audit.missing > 0 || snapshot->cursor > sale.sequence || diverged) {
      audit.diagnosis = Diagnosis::lost_orders;
    } else if (audit.missing < 0 || !row_agrees) {
      audit.diagnosis = Diagnosis::inconsistent;
    } else if (snapshot->oldest) {
      const Duration idle = clock_.wall() - std::max(*snapshot->oldest, sale.changed_at);
      const bool stalled = audit.unapplied == 0 && idle >= options_.stall_after;
      audit.diagnosis = stalled || !last_write.ok() ? Diagnosis::store_failing : Diagnosis::backlog;
    } else if (audit.unapplied > 0) {
      audit.diagnosis = Diagnosis::backlog;
    }
    return audit;
  }

 private:
  static constexpr std::uint64_t page_size = 1000;

  static std::int64_t held(const Terms& terms, std::int64_t queued, const Audit& audit) {
    return terms.units_held(OrderState::placed, queued + audit.placed) + audit.paid;
  }

  static absl::Status same_sale(const Snapshot& snapshot, const SaleRecord& sale) {
    if (snapshot.uid == sale.uid) return absl::OkStatus();
    return detail::error(absl::StatusCode::kNotFound, "the reservations belong to a sale '",
                         sale.id, "' that this store does not have");
  }

  // The changes that follow `after`, up to at most `last`. Never empty.
  absl::StatusOr<std::vector<Change>> page(std::uint64_t after, std::uint64_t last) const {
    auto changes = store_->changes(options_.sale, after, std::min(page_size, last - after));
    SECKILL_TRY(changes);
    if (changes->empty() || changes->back().order.sequence != after + changes->size()) {
      return detail::error(absl::StatusCode::kDataLoss, "the change feed of sale '", options_.sale,
                           "' has a gap after ", after);
    }
    return changes;
  }

  absl::Status replay(Progress& progress) {
    Snapshot& now = progress.reservations;
    while (now.epoch != 0 && now.cursor < progress.sale.sequence) {
      const auto changes = page(now.cursor, progress.sale.sequence);
      SECKILL_TRY(changes);
      const auto after = reservations_->apply(now.epoch, now.cursor, *changes);
      SECKILL_TRY(after);
      progress.applied += std::max(after->cursor, now.cursor) - now.cursor;
      now = *after;
    }
    return absl::OkStatus();
  }

  // Zero unless the two sides are known to disagree. It stays the same while both move on in step.
  static std::uint64_t drift(const Progress& progress) {
    if (!progress.level()) return 0;
    const std::uint64_t histories = (progress.reservations.digest - progress.sale.digest) << 12U;
    return histories + static_cast<std::uint64_t>(progress.surplus());
  }

  bool drifted(const Progress& progress) const {
    const std::uint64_t now = drift(progress);
    return progress.reservations.epoch == 0 || (now != 0 && now != incurable_drift_.load());
  }

  absl::Status rebuild(Progress& progress) {
    const auto fresh = reservations_->reset(progress.reservations.epoch, progress.sale);
    SECKILL_TRY(fresh);
    progress.reservations = *fresh;
    progress.rebuilt = true;
    SECKILL_TRY(replay(progress));
    // What remains is in the store itself, where someone has edited rows. The audit reports it;
    // rebuilding again and again would only keep buyers out.
    incurable_drift_.store(drift(progress));
    return absl::OkStatus();
  }

  // Takes the store's figures back to the reservations' cursor, so both describe the same instant.
  absl::Status wind_back(Audit& audit, std::uint64_t cursor, std::uint64_t sequence) const {
    while (cursor + audit.unapplied < sequence) {
      const auto changes = page(cursor + audit.unapplied, sequence);
      SECKILL_TRY(changes);
      for (const Change& change : *changes) {
        if (change.is_restock()) audit.stock -= change.order.quantity;
        audit.placed -= change.units_into(OrderState::placed);
        audit.paid -= change.units_into(OrderState::paid);
      }
      audit.unapplied += changes->size();
    }
    return absl::OkStatus();
  }

  std::shared_ptr<OrderStore> store_;
  std::shared_ptr<Reservations> reservations_;
  ReconcilerOptions options_;
  Clock clock_;
  std::atomic<std::uint64_t> incurable_drift_{0};
};

}  // namespace seckill
