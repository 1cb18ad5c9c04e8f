#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "seckill/detail/base/status.hpp"
#include "seckill/order/sale_record.hpp"

namespace seckill {

// A sale's row, and the units of its orders as summed at that same instant.
struct Tally {
  SaleRecord sale{};
  std::int64_t placed = 0;
  std::int64_t paid = 0;
};

// Where orders are kept: the truth, from which all else can be rebuilt.
//
// A store holds no order logic. It locks, loads, and writes what the rules decided.
// Threads: any thread may call any method, and every method may block.
// Errors:  NotFound for an unknown sale. After any other error a write may or may not have
//          happened, and the caller retries.
class OrderStore {
 public:
  using Buyers = std::span<const std::string_view>;
  // The update belongs to the caller, and is valid until `decide` runs again.
  using Decide = absl::FunctionRef<const Update&(SaleView)>;

  virtual ~OrderStore() = default;

  // Stores `sale` unless one with its id exists. Returns whichever is stored.
  virtual absl::StatusOr<SaleRecord> create(const SaleRecord& sale) = 0;

  // Locks the sale's row, loads every order of `buyers` (no buyer is named twice), and writes what
  // `decide` returns, all or nothing. It may call `decide` again; the last call counts.
  // An update whose `available` is outside 0…stock is refused.
  virtual absl::Status transact(std::string_view sale, Buyers buyers, Decide decide) = 0;

  // The same view, without the lock.
  virtual absl::StatusOr<SaleView> read(std::string_view sale, Buyers buyers) = 0;

  // Up to `limit` orders whose deadline is at or before `now`, earliest first. Reads no others.
  virtual absl::StatusOr<std::vector<Order>> due(std::string_view sale, WallTime now,
                                                 std::size_t limit) = 0;

  // Up to `limit` changes that follow sequence number `after`, in order and without gaps.
  // Like due(), it is simply empty for an unknown sale.
  virtual absl::StatusOr<std::vector<Change>> changes(std::string_view sale, std::uint64_t after,
                                                      std::size_t limit) = 0;

  // Reads every order of the sale.
  virtual absl::StatusOr<Tally> tally(std::string_view sale) = 0;

  // Deletes the sale, its orders and its feed, all or nothing. Succeeds if there is no such sale.
  virtual absl::Status erase(std::string_view sale) = 0;

 protected:
  static absl::Status no_such_sale(std::string_view sale) {
    return detail::error(absl::StatusCode::kNotFound, "the store has no sale '", sale, "'");
  }
};

}  // namespace seckill
