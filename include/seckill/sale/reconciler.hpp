#pragma once

#include <atomic>
#include <chrono>
#include <cstdint>
#include <memory>
#include <mutex>
#include <string>
#include <utility>

#include <absl/container/inlined_vector.h>
#include <absl/status/statusor.h>

#include "seckill/core/detail/compilation.hpp"
#include "seckill/core/detail/options.hpp"
#include "seckill/reserve/reservations.hpp"
#include "seckill/sale/audit.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill {

// Options for a Reconciler. `sale` is the id of its sale.
struct ReconcilerOptions {
  std::string sale{};
  // An audit reports `store_failing` once queued orders have waited this long with nothing written.
  Duration stall_after = std::chrono::seconds(5);

  [[nodiscard]] absl::Status validate() const {
    if (sale.empty()) return detail::invalid_option("sale", "must not be empty");
    if (stall_after <= Duration::zero()) {
      return detail::invalid_option("stall_after", "must be positive");
    }
    return absl::OkStatus();
  }
};

// Keeps a sale's reservations in line with its store, by applying the store's change feed to them.
// That one mechanism takes stored orders off the queue, puts freed units back on sale, and rebuilds
// reservations that were lost.
//
// Threads: any thread may call any method, and all block. The cursor lives in the reservations and
//          moves by compare-and-swap, so any number of reconcilers may run at once.
class Reconciler {
 public:
  // The state of the store and of the reservations after catch_up().
  struct Progress {
    SaleRecord sale{};
    Snapshot reservations{};
    std::uint64_t applied = 0;  // How far the cursor moved along the feed during the call.
    bool rebuilt = false;

    // Returns how many units the reservations offer that the store does not have, or a negative
    // number if they offer too few. It returns zero if the two cannot be compared. After
    // catch_up(), only rows that were edited by hand leave a surplus.
    [[nodiscard]] std::int64_t surplus() const noexcept {
      // After a restore, a queued order may name an item that the store has lost.
      const bool incomparable =
          sale.items > 0 && sale.settings.rollbacks > 0 && reservations.backlog > 0;
      if (!level() || incomparable) return 0;
      const std::int64_t queued = sale.terms.units_held(OrderState::queued, reservations.queued);
      return reservations.available + queued + reservations.claimed - sale.available;
    }

    // Returns whether the reservations are ready, and have applied every change in the store.
    [[nodiscard]] bool level() const noexcept {
      return reservations.place.ready() && reservations.place.cursor == sale.sequence;
    }
  };

  // The reservations must be attached to the sale.
  Reconciler(std::shared_ptr<OrderStore> store, std::shared_ptr<Mirror> reservations,
             ReconcilerOptions options, SaleClock clock = {})
      : store_(std::move(store)),
        mirror_(std::move(reservations)),
        options_(detail::validated(std::move(options))),
        clock_(std::move(clock)) {}

  // Applies every change that was stored before the call. It rebuilds the reservations if they are
  // missing or disagree with the store. If the store has lost commits, it halts the sale first.
  // Returns an error if either side cannot be reached.
  absl::StatusOr<Progress> catch_up();

  // Does the same, but takes the changes that the caller has just committed, to save reading them.
  absl::StatusOr<Progress> catch_up(const Update& committed);

  // Returns Unavailable if the row shows that its store has lost commits, and the sale has not been
  // halted for that yet. Never blocks.
  [[nodiscard]] absl::Status check_row(const SaleRecord& sale) const;

  // Sets `paused` or `halted` in the reservations alone, which stops buyers even if the store
  // cannot be reached. The next stored change of settings overrides it.
  absl::Status impose(bool Settings::* stop);

  // Compares the reservations with the store, without changing either or stopping buyers.
  // `last_write` is the result of the latest attempt to store orders, if the caller knows it.
  // Returns an error if either side cannot be read.
  absl::StatusOr<Audit> audit(const absl::Status& last_write = absl::OkStatus()) const;

 private:
  // A point that the store's history is known to have passed.
  struct Mark {
    std::uint64_t cursor = 0;
    std::uint64_t digest = 0;
    std::uint64_t rollbacks = 0;

    static Mark of(const Snapshot& snapshot) {
      return {snapshot.place.cursor, snapshot.place.digest, snapshot.settings.rollbacks};
    }
    static Mark of(const SaleRecord& sale) {
      return {sale.sequence, sale.digest, sale.settings.rollbacks};
    }
    bool operator==(const Mark&) const = default;
  };

  // The reservations can be lost together with the store's commits, so this process remembers marks
  // too. The first is the last row that was checked. The others are this instance's commits that
  // are not yet known to be in the history of a checked row.
  using Marks = absl::InlinedVector<Mark, 3>;

  Marks marks() const;

  // Replaces the marks with one for `sale`, unless they have changed since `from` was read.
  void pass(const SaleRecord& sale, const Marks& from);

  void remember(const SaleRecord& written);

  // Returns whether the store's history still includes `mark`. If not, it halts the sale in the
  // store, where every instance sees that and a restart keeps it, and updates `sale`.
  absl::StatusOr<bool> check_history(SaleRecord& sale, const Mark& mark);

  // Checks each of `ours` except `done`, which the caller has checked. `sale` must have been read
  // after them, and replaces them.
  absl::Status check_marks(SaleRecord& sale, const Marks& ours, const Mark& done);

  // Reads the sale's row, and brings the reservations up to it.
  absl::StatusOr<Progress> align();

  absl::Status follow(Progress& progress);

  bool drifted(const Progress& progress) const;

  absl::Status rebuild(Progress& progress);

  std::shared_ptr<OrderStore> store_;
  std::shared_ptr<Mirror> mirror_;
  ReconcilerOptions options_;
  SaleClock clock_;
  std::atomic<std::int64_t> accepted_surplus_{0};
  mutable std::mutex mutex_;
  Marks marks_ = Marks(1);
};

}  // namespace seckill

#ifndef SECKILL_SEPARATE_COMPILATION
#include "seckill/sale/reconciler.ipp"
#endif
