#pragma once

#include <cstdint>
#include <span>
#include <utility>

#include "seckill/sale/detail/waiting_list.hpp"
#include "seckill/sale/detail/watchers.hpp"
#include "seckill/store/detail/feed_cursor.hpp"

namespace seckill::detail {

// Passes the change feed on to this instance's watchers and to its copy of the waiting list. It has
// its own cursor, since other instances also move the cursor of shared reservations. It reads
// nothing while there are no watchers and nobody waits.
//
// Threads: one at a time.
class Announcer {
 public:
  Announcer(OrderStore& store, Outbox& reservations, Watchers& watchers, WaitingList& list)
      : store_(store), reservations_(reservations), watchers_(watchers), list_(list) {}

  // Passes on every change up to `row`. `own` has the changes that this instance has just
  // committed, which saves reading them. Returns whether more new watchers can be served at once.
  // Blocks.
  absl::StatusOr<bool> announce(const SaleRecord& row, std::span<const Change> own) {
    const bool rolled_back =
        std::exchange(rollbacks_, row.settings.rollbacks) != row.settings.rollbacks;
    const bool listened_to = watchers_.follows() || list_.follows();
    const absl::Status status = rolled_back || !listened_to ? absl::OkStatus() : follow(row, own);
    if (rolled_back || absl::IsOutOfRange(status)) {
      watchers_.forget();
      list_.forget();
    } else {
      SECKILL_TRY(status);
    }
    cursor_ = FeedCursor::at_end_of(row);
    SECKILL_TRY(list_.load(store_, row));
    const auto reported = watchers_.report_to_newcomers(store_, reservations_);
    SECKILL_TRY(reported);
    return *reported > 0 && watchers_.newcomers() > 0;
  }

 private:
  // Returns OutOfRange if the store no longer has the changes that were passed on before.
  absl::Status follow(const SaleRecord& row, std::span<const Change> own) {
    if (!own.empty() && own.back().order.sequence <= row.sequence &&
        own.front().order.sequence > cursor_.sequence) {
      SECKILL_TRY(read_up_to(row, own.front().order.sequence - 1));
      if (cursor_.is_followed_by(own.front(), row)) notify(own);
    }
    SECKILL_TRY(read_up_to(row, row.sequence));
    return cursor_.digest == row.digest ? absl::OkStatus() : absl::OutOfRangeError("");
  }

  absl::Status read_up_to(const SaleRecord& row, std::uint64_t last) {
    while (cursor_.sequence < last) {
      const auto changes = cursor_.next_page(store_, row, last);
      SECKILL_TRY(changes);
      notify(*changes);
    }
    return absl::OkStatus();
  }

  void notify(std::span<const Change> changes) {
    for (const Change& change : changes) {
      cursor_ = FeedCursor::after(change);
      if (!change.has_order()) continue;
      list_.on_change(change);
      watchers_.on_change(change.order);
    }
  }

  OrderStore& store_;
  Outbox& reservations_;
  Watchers& watchers_;
  WaitingList& list_;
  FeedCursor cursor_;
  std::uint64_t rollbacks_ = 0;
};

}  // namespace seckill::detail
