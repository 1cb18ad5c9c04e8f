#pragma once

#include <algorithm>
#include <cstdint>
#include <vector>

#include "seckill/store/order_store.hpp"

namespace seckill::detail {

// A position in a sale's feed: just after the change with this sequence number and digest. A store
// that was restored from a backup gives out the same numbers again, but not the same digests, so
// the cursor can detect a restore. The `sale` that its methods take is the sale's row.
struct FeedCursor {
  std::uint64_t sequence = 0;
  std::uint64_t digest = 0;

  static FeedCursor at_end_of(const SaleRecord& sale) noexcept {
    return {sale.sequence, sale.digest};
  }
  static FeedCursor after(const Change& change) noexcept {
    return {change.order.sequence, change.digest};
  }

  [[nodiscard]] bool is_followed_by(const Change& change, const SaleRecord& sale) const noexcept {
    return change.order.sequence == sequence + 1 &&
           change.digest == change.added_to(digest, sale.uid);
  }

  // Returns whether this position is part of the history that led to the row `sale`. Blocks.
  absl::StatusOr<bool> is_in_history(OrderStore& store, const SaleRecord& sale) const {
    if (sequence == 0 || sequence > sale.sequence) return sequence == 0;
    if (sequence == sale.sequence) return digest == sale.digest;
    const auto changes = read(store, sale, sequence - 1, sequence);
    SECKILL_TRY(changes);
    return changes->front().digest == digest;
  }

  // Returns the next changes, at least one and up to number `last`. Returns OutOfRange if the store
  // now has another history. Blocks.
  absl::StatusOr<std::vector<Change>> next_page(OrderStore& store, const SaleRecord& sale,
                                                std::uint64_t last) const {
    auto changes = read(store, sale, sequence, last);
    if (!changes.ok() || is_followed_by(changes->front(), sale)) return changes;
    return error(absl::StatusCode::kOutOfRange, "the change feed of sale '", sale.id,
                 "' changed while it was being read");
  }

 private:
  static absl::StatusOr<std::vector<Change>> read(OrderStore& store, const SaleRecord& sale,
                                                  std::uint64_t from, std::uint64_t last) {
    auto changes = store.changes(sale.id, from, std::min<std::uint64_t>(4096, last - from));
    SECKILL_TRY(changes);
    if (!changes->empty() && changes->back().order.sequence == from + changes->size())
      return changes;
    return error(absl::StatusCode::kDataLoss, "the change feed of sale '", sale.id,
                 "' has a gap after ", from);
  }
};

}  // namespace seckill::detail
