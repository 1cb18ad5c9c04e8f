#pragma once

// Sale::pause stops buyers in the reservations first, so that it works while the store is down.
// Until the store has it too, the pause is unstored. The next commit of any replica stores it, or
// else the next instance that opens the sale.

#include <algorithm>

#include "seckill/reserve/reservations.hpp"
#include "seckill/sale/detail/version1.hpp"
#include "seckill/store/detail/feed_cursor.hpp"
#include "seckill/store/detail/sale_rules.hpp"

namespace seckill::detail {

// Returns whether the reservations have applied the whole feed, and have a pause that it lacks.
inline bool has_unstored_pause(const Snapshot& reservations, const SaleRecord& sale) noexcept {
  return reservations.settings.paused && !sale.settings.paused &&
         reservations.place.cursor == sale.sequence && reservations.place.digest == sale.digest;
}

// Does what has_unstored_pause() does, for reservations that may be behind the store, as they are
// when the reply to a commit was lost. An amendment that they have not applied ends their pause.
inline absl::StatusOr<bool> find_unstored_pause(OrderStore& store, const Snapshot& reservations,
                                                const SaleRecord& sale) {
  if (!reservations.settings.paused || sale.settings.paused) return false;
  if (has_old_pause(reservations, sale)) return true;
  FeedCursor cursor{reservations.place.cursor, reservations.place.digest};
  while (cursor.sequence < sale.sequence) {
    const auto changes = cursor.next_page(store, sale, sale.sequence);
    if (absl::IsOutOfRange(changes.status())) return false;  // The reconciler halts the sale.
    SECKILL_TRY(changes);
    if (std::ranges::any_of(*changes, &Change::settings)) return false;
    cursor = FeedCursor::after(changes->back());
  }
  return cursor.digest == sale.digest;
}

// Stores a pause that an earlier instance left in the reservations. Call it when opening the sale,
// before the reservations are rebuilt. Blocks.
inline absl::Status store_inherited_pause(OrderStore& store, Reservations& reservations,
                                          const SaleRecord& sale, const SaleClock& clock) {
  const auto snapshot = reservations.snapshot();
  SECKILL_TRY(snapshot);
  const auto unstored = find_unstored_pause(store, *snapshot, sale);
  if (!unstored.value_or(false)) return unstored.status();
  const bool shared = reservations.keeper().kind == Keeper::Kind::shared;
  const auto pause = [&](SaleTransaction& txn) {
    // Another replica may have stored the pause meanwhile, and somebody may have ended it.
    if (shared && txn.start_sequence() != sale.sequence) return absl::OkStatus();
    return rules::amend(txn, {.paused = true});
  };
  return run_transaction(store, sale, clock, pause).status();
}

}  // namespace seckill::detail
