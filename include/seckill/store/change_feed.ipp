#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>

#include <absl/status/statusor.h>

#include "seckill/core/detail/status.hpp"
#include "seckill/store/change_feed.hpp"

namespace seckill {

SECKILL_INLINE absl::StatusOr<std::size_t> ChangeFeed::poll(Handler handle, std::size_t limit) {
  // Read the last handled change again, to check that the store's history is still the same.
  const std::uint64_t overlap = sequence() > 0 ? 1 : 0;
  const auto page = store_->changes(sale_, sequence() - overlap, std::max(limit, limit + overlap));
  SECKILL_TRY(page);
  if (page->empty()) SECKILL_TRY(check_end());
  if (page->empty()) return 0;
  if (overlap == 1 && cursor_ != sequence() && cursor_ != cursor_at(page->front())) {
    return detail::error(absl::StatusCode::kOutOfRange, "the history of sale '", sale_,
                         "' has changed at or before change ", sequence(),
                         ": its store was restored, or it was erased and made again");
  }
  const auto changes = std::span(*page).subspan(overlap);
  if (!changes.empty()) SECKILL_TRY(handle(changes));
  cursor_ = cursor_at(page->back());
  return changes.size();
}

SECKILL_INLINE std::uint64_t ChangeFeed::cursor_at(const Change& change) noexcept {
  constexpr std::uint64_t checks = (std::uint64_t{1} << 23U) - 1;
  return (1 + change.digest % checks) * sequences + change.order.sequence;
}

SECKILL_INLINE absl::Status ChangeFeed::check_end() const {
  const auto view = detail::read_sale(*store_, sale_);
  SECKILL_TRY(view);
  if (view->sale.sequence >= sequence()) return absl::OkStatus();
  return detail::error(absl::StatusCode::kOutOfRange, "the cursor is at ", sequence(),
                       ", but the feed of sale '", sale_, "' ends at ", view->sale.sequence,
                       ": its store was restored, or it was erased and made again");
}

}  // namespace seckill
