#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "seckill/detail/base/status.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill {

// Follows everything that happens to a sale's orders: in order, and at least once.
//
// Keep cursor() beside whatever the changes caused, and pass it back in to resume.
// Threads: one at a time. Any number of feeds may follow one sale, from any process.
class ChangeFeed {
 public:
  using Handler = absl::FunctionRef<absl::Status(std::span<const Change>)>;

  ChangeFeed(std::shared_ptr<OrderStore> store, std::string sale, std::uint64_t cursor = 0)
      : store_(std::move(store)), sale_(std::move(sale)), cursor_(cursor) {}

  // Hands over up to `limit` new changes, if there are any, and returns how many. Unless `handle`
  // succeeds, the same ones come again. Blocks on the store, but does not wait for news.
  absl::StatusOr<std::size_t> poll(Handler handle, std::size_t limit = 1000) {
    const auto changes = store_->changes(sale_, cursor_, limit);
    SECKILL_TRY(changes);
    if (changes->empty()) {
      SECKILL_TRY(check_cursor());
      return 0;
    }
    SECKILL_TRY(handle(*changes));
    cursor_ = changes->back().order.sequence;
    return changes->size();
  }

  [[nodiscard]] const std::string& sale() const noexcept { return sale_; }

  // The sequence number of the last change that was handled.
  [[nodiscard]] std::uint64_t cursor() const noexcept { return cursor_; }

 private:
  // Silence must not hide a mistyped id, or a store that was restored from a backup.
  absl::Status check_cursor() const {
    const auto view = store_->read(sale_, {});
    SECKILL_TRY(view);
    if (view->sale.sequence >= cursor_) return absl::OkStatus();
    return detail::error(absl::StatusCode::kOutOfRange, "the cursor is ", cursor_,
                         ", but the feed of sale '", sale_, "' ends at ", view->sale.sequence);
  }

  std::shared_ptr<OrderStore> store_;
  std::string sale_;
  std::uint64_t cursor_;
};

}  // namespace seckill
