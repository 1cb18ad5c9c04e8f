#pragma once

// OrderStore, the interface to the database that keeps a sale, and the records that pass through
// it.
//
// The rest of this folder is built on it. memory_store.hpp and forwarding_store.hpp implement it,
// and lookup.hpp and change_feed.hpp read from it. All order logic is in the detail/*_rules.hpp
// files. A rule reads and writes through a SaleTransaction (detail/sale_transaction.hpp), which
// collects the changes into one Update for the store to commit.

#include <cstddef>
#include <cstdint>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/functional/function_ref.h>
#include <absl/status/status.h>
#include <absl/status/statusor.h>

#include "seckill/core/detail/status.hpp"
#include "seckill/order/change.hpp"

namespace seckill {

// Selects the rows of one sale to load. No value appears twice in a query, and a value that matches
// no row is skipped.
struct Query {
  enum class List : std::uint8_t {
    none,
    orders,       // All orders, sorted by number.
    waiting,      // The orders on the waiting list, sorted by number.
    holds,        // The orders that have a deadline, sorted by it in nanoseconds since 1970.
    refunds_due,  // The ledger entries that are due, sorted by number.
    items,        // All items and pools, sorted by number.
  };

  // Loads every order whose buyer has one of these tags; see SaleRecord::tag().
  std::span<const std::uint32_t> buyers{};
  // Loads every ledger entry whose buyer has one of these tags.
  std::span<const std::uint32_t> payers{};
  std::span<const std::string_view> items{};  // Loads the items and pools with these ids.
  std::span<const std::string_view> keys{};   // Loads the stock adjustments with these keys.

  // In place of the fields above, loads the first `limit` rows of a list whose sort key is greater
  // than `after` and at most `until`, in order. The store must not scan the rest of the list.
  List list = List::none;
  std::int64_t after = 0;
  std::int64_t until = std::numeric_limits<std::int64_t>::max();
  std::size_t limit = 0;
};

// The rows that a Query has loaded.
struct Rows {
  std::vector<Order> orders{};
  std::vector<LedgerEntry> entries{};
  std::vector<ItemRecord> items{};
  std::vector<Adjustment> adjustments{};
};

// A sale's row, with other rows of the sale that were read at the same time or later.
struct SaleView : Rows {
  SaleRecord sale{};
};

// A store's objection to one change, usually because the user's hook failed on it. The store then
// asks for the transaction to be decided again, and the rules leave that change out.
struct Veto {
  std::string buyer{};
  std::string key{};
  OrderState state = OrderState::none;
  ChangeKind kind = ChangeKind::order;
  // If true, the change is only delayed, and may succeed later. If false, it is rejected for good.
  bool deferred = false;
  absl::Status reason{};
  // See Change::request_key(). If this is empty, the veto applies whatever the change's key is.
  std::string request_key{};

  [[nodiscard]] bool concerns(OrderRef order, OrderState next, ChangeKind what,
                              std::string_view request = {}) const noexcept {
    return state == next && kind == what && buyer == order.buyer && key == order.key &&
           (request_key.empty() || request_key == request);
  }
};

// What one transaction writes. The store appends each change to the feed, in order. It also saves
// the change's order, ledger entry and adjustment, replacing the row with the same number or key if
// there is one. An adjustment without a key gets no row.
//
// If `sale.erased` is set, the store instead deletes all of the sale's other rows and its feed.
struct Update {
  SaleRecord sale{};
  std::vector<Change> changes{};
  std::vector<ItemRecord> items{};  // The items and pools that changed or are new, once each.
  std::vector<Veto> vetoes{};  // The vetoes that applied to the transaction. They are not written.
};

// What a store gives to the rules while it holds the lock on a sale's row.
struct Transaction {
  const SaleRecord& sale;
  absl::FunctionRef<absl::StatusOr<Rows>(const Query&)> load;
  // The store's objections to earlier attempts at this transaction.
  std::span<const Veto> vetoes{};
  std::optional<WallTime> now{};  // The database's time, if it has a clock of its own.
  bool has_hook = false;          // Whether the store runs user code on the changes.
};

// A sale's row, its items, and the sums of its orders, all at one instant.
struct Tally {
  // The units of one item in placed orders and in paid orders, without those that were refunded.
  struct Sum {
    std::string item{};
    std::int64_t placed = 0;
    std::int64_t paid = 0;
  };

  SaleRecord sale{};
  std::int64_t placed = 0;
  std::int64_t paid = 0;
  std::vector<ItemRecord> items{};  // Sorted by number.
  std::vector<Sum> sums{};  // For named items only, in any order. An item may appear many times.

  // Adds `orders` orders with this state and cart to the sums.
  void add(const Order& order, std::int64_t orders = 1) {
    const std::int64_t if_placed = order.state == OrderState::placed ? orders : 0;
    const std::int64_t if_paid = order.state == OrderState::paid ? orders : 0;
    order.for_each_line([&](std::string_view item, std::int64_t units) {
      placed += if_placed * units;
      paid += if_paid * units;
      if (!item.empty()) sums.push_back({std::string(item), if_placed * units, if_paid * units});
    });
  }
};

// Selects the sales with these uids. If `uids` is empty, it selects the first `limit` sales whose
// ids come after `after` in byte order.
struct SaleQuery {
  std::span<const std::int64_t> uids{};
  std::string_view after{};
  std::size_t limit = 0;
};

// A sale's identity, and its SaleRecord::stamp, which shows cheaply whether the sale has changed.
struct SaleStamp {
  std::string id{};
  std::int64_t uid = 0;
  std::uint64_t stamp = 0;
  std::optional<WallTime> now{};  // The database's time, if it has a clock of its own.
};

// Where orders are kept: the truth, from which all else can be rebuilt.
//
// A store holds no order logic. It locks, loads, and writes what the rules decided.
// Threads: any thread may call any method, and every method may block.
// Errors:  NotFound for an unknown sale. After any other error a write may or may not have
//          happened, and the caller retries.
class OrderStore {
 public:
  // Decides what a transaction writes. The Update belongs to the caller of transact(), and stays
  // valid until the function is called again.
  using Decide = absl::FunctionRef<absl::StatusOr<const Update*>(const Transaction&)>;

  virtual ~OrderStore() = default;

  // Stores `sale` with its items, unless a sale with its id exists, and returns whichever is
  // stored. The row of an erased sale does not count: it is replaced.
  virtual absl::StatusOr<SaleRecord> create(const SaleRecord& sale,
                                            std::span<const ItemRecord> items) = 0;

  // Locks the sale's row and writes what `decide` returns, all or nothing. If `decide` returns an
  // error, so does this, and nothing is written. The store may call `decide` more than once, and
  // then the last call counts. It must refuse an update that fails check_update().
  virtual absl::Status transact(std::string_view sale, Decide decide) = 0;

  // Returns the sale's row and the rows that `query` selects, without taking the lock.
  virtual absl::StatusOr<SaleView> read(std::string_view sale, const Query& query) = 0;

  // Returns up to `limit` changes that follow sequence number `after`, in order and without gaps,
  // each exactly as it was written. For an unknown sale it returns an empty list, not an error.
  virtual absl::StatusOr<std::vector<Change>> changes(std::string_view sale, std::uint64_t after,
                                                      std::size_t limit) = 0;

  // Returns the sums of all the sale's orders, for an audit.
  virtual absl::StatusOr<Tally> tally(std::string_view sale) = 0;

  // Returns the stamps of the selected sales. Each process calls this four times a second for all
  // its open sales, so it should be cheap.
  virtual absl::StatusOr<std::vector<SaleStamp>> sales(const SaleQuery& query) = 0;

 protected:
  static absl::Status no_such_sale(std::string_view sale) {
    return detail::error(absl::StatusCode::kNotFound, "the store has no sale '", sale, "'");
  }

  // Returns FailedPrecondition if the update would leave the sale or an item with negative
  // availability, or more than its stock. This is the last defence against overselling.
  static absl::Status check_update(const Update& update) {
    const auto sound = [](const auto& row) {
      return row.available >= 0 && row.available <= row.stock;
    };
    bool all = sound(update.sale);
    for (const ItemRecord& item : update.items) all = all && sound(item);
    if (all) return absl::OkStatus();
    return detail::error(absl::StatusCode::kFailedPrecondition, "sale '", update.sale.id,
                         "' cannot have fewer than no units available, or more than its stock");
  }
};

namespace detail {

// Returns NotFound if `row` is that of an erased sale, or if `uid` is given and is not the row's.
inline absl::Status check_exists(const SaleRecord& row, std::optional<std::int64_t> uid = {}) {
  if (!row.erased && row.uid == uid.value_or(row.uid)) return absl::OkStatus();
  return error(absl::StatusCode::kNotFound, "sale '", row.id, "' was erased",
               row.erased ? "" : ", and the store now has another of that id");
}

// Reads from a sale that exists, as check_exists() defines that. Blocks.
inline absl::StatusOr<SaleView> read_sale(OrderStore& store, std::string_view id,
                                          std::optional<std::int64_t> uid = {},
                                          const Query& query = {}) {
  auto view = store.read(id, query);
  if (view.ok()) SECKILL_TRY(check_exists(view->sale, uid));
  return view;
}

}  // namespace detail
}  // namespace seckill
