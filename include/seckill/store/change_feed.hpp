#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <utility>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "seckill/core/detail/compilation.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill {

// Reads a sale's change feed, the log of everything that has happened to the sale. It delivers each
// change in order, and at least once.
//
// Save cursor() together with whatever you did about the changes, and pass it to the constructor to
// resume from there.
// Threads: one at a time. Any number of feeds may follow one sale, from any process.
class ChangeFeed {
 public:
  using Handler = absl::FunctionRef<absl::Status(std::span<const Change>)>;

  ChangeFeed(std::shared_ptr<OrderStore> store, std::string sale, std::uint64_t cursor = 0)
      : store_(std::move(store)), sale_(std::move(sale)), cursor_(cursor) {}

  // Calls `handle` with up to `limit` new changes, if there are any, and returns how many there
  // were. If `handle` fails, this returns its error, and the next call delivers the same changes
  // again. It blocks on the store, but does not wait for new changes.
  //
  // Returns NotFound if there is no such sale, and OutOfRange if the store no longer has the
  // history that the cursor belongs to, as after a restore from a backup.
  absl::StatusOr<std::size_t> poll(Handler handle, std::size_t limit = 1000);

  [[nodiscard]] const std::string& sale() const noexcept { return sale_; }

  // Returns the sequence number of the last change that was handled.
  [[nodiscard]] std::uint64_t sequence() const noexcept { return cursor_ % sequences; }

  // Returns the position to resume from: sequence(), with a checksum of the history in the high
  // bits. It fits a signed 64-bit column. A plain sequence number also works as a cursor, but then
  // a changed history may go unnoticed.
  [[nodiscard]] std::uint64_t cursor() const noexcept { return cursor_; }

 private:
  static constexpr std::uint64_t sequences = std::uint64_t{1} << 40U;

  static std::uint64_t cursor_at(const Change& change) noexcept;

  // Returns an error if the sale is missing or its feed ends before the cursor. Otherwise a
  // mistyped id or a restored store would look like a sale in which nothing happens.
  absl::Status check_end() const;

  std::shared_ptr<OrderStore> store_;
  std::string sale_;
  std::uint64_t cursor_;
};

}  // namespace seckill

#ifndef SECKILL_SEPARATE_COMPILATION
#include "seckill/store/change_feed.ipp"
#endif
