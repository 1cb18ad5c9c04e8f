#pragma once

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

// Which rows of one sale to load. No value is named twice, and one that matches nothing is skipped.
struct Query {
  enum class List : std::uint8_t {
    none,
    orders,       // All, by number.
    waiting,      // The orders in that state, by number.
    holds,        // The orders that have a deadline, by it: in nanoseconds since 1970.
    refunds_due,  // The ledger's entries in that state, by number.
    items,        // With the pools, by number.
  };

  std::span<const std::uint32_t> buyers{};    // Every order whose buyer has one of these tags.
  std::span<const std::uint32_t> payers{};    // Every entry of the ledger with one of these.
  std::span<const std::string_view> items{};  // Items and pools, by id.
  std::span<const std::string_view> keys{};   // Adjustments.

  // Or else the first `limit` rows of a list that lie above `after` and up to `until`, in order.
  // It must not read the others.
  List list = List::none;
  std::int64_t after = 0;
  std::int64_t until = std::numeric_limits<std::int64_t>::max();
  std::size_t limit = 0;
};

struct Rows {
  std::vector<Order> orders{};
  std::vector<LedgerEntry> entries{};
  std::vector<ItemRecord> items{};
  std::vector<Adjustment> adjustments{};
};

// A sale's row, and rows of it that are at least as new.
struct SaleView : Rows {
  SaleRecord sale{};
};

// A store's objection to one change, such as its hook's.
struct Veto {
  std::string buyer{};
  std::string key{};
  OrderState state = OrderState::none;
  ChangeKind kind = ChangeKind::order;
  bool deferred = false;  // It is no rejection: the change may succeed later.
  absl::Status reason{};
  std::string request_key{};  // Change::request_key(). If it is empty, the veto is for any.

  [[nodiscard]] bool concerns(OrderRef order, OrderState next, ChangeKind what,
                              std::string_view request = {}) const noexcept {
    return state == next && kind == what && buyer == order.buyer && key == order.key &&
           (request_key.empty() || request_key == request);
  }
};

// What one transaction writes. Each change goes to the feed, in order. Besides, its order, its
// ledger entry and its adjustment, unless that has no key, each replace the row of the same number
// or key, or are added.
//
// If `sale.erased` is set, the store instead deletes all of the sale's other rows and its feed.
struct Update {
  SaleRecord sale{};
  std::vector<Change> changes{};
  std::vector<ItemRecord> items{};  // Those that changed or are new, once each.
  std::vector<Veto> vetoes{};       // Those of the transaction. They are not written.
};

// A sale whose row is locked.
struct Transaction {
  const SaleRecord& sale;
  absl::FunctionRef<absl::StatusOr<Rows>(const Query&)> load;
  std::span<const Veto> vetoes{};  // Only when a store has it decided again.
  std::optional<WallTime> now{};   // The database's time, if it has a clock of its own.
  bool has_hook = false;           // Whether the store runs user code on the changes.
};

// A sale's row, its items, and the sums of its orders, all at one instant.
struct Tally {
  // The units that have not been returned, of the orders in one state.
  struct Sum {
    std::string item{};
    std::int64_t placed = 0;
    std::int64_t paid = 0;
  };

  SaleRecord sale{};
  std::int64_t placed = 0;
  std::int64_t paid = 0;
  std::vector<ItemRecord> items{};  // By number.
  std::vector<Sum> sums{};          // Of named items, in any order. An item may come many times.

  // Counts `orders` orders that are like this one.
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

// Which sales to name: those with these uids or, with none, the first `limit` whose ids follow
// `after` in the order of bytes.
struct SaleQuery {
  std::span<const std::int64_t> uids{};
  std::string_view after{};
  std::size_t limit = 0;
};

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
  // The update belongs to the caller, and is valid until `decide` runs again.
  using Decide = absl::FunctionRef<absl::StatusOr<const Update*>(const Transaction&)>;

  virtual ~OrderStore() = default;

  // Stores `sale` with its items, unless a sale with its id exists, and returns whichever is
  // stored. The row of an erased sale does not count: it is replaced.
  virtual absl::StatusOr<SaleRecord> create(const SaleRecord& sale,
                                            std::span<const ItemRecord> items) = 0;

  // Locks the sale's row and writes what `decide` returns, all or nothing. It may call `decide`
  // again; the last call counts. It refuses an update that fails check_update().
  virtual absl::Status transact(std::string_view sale, Decide decide) = 0;

  // Takes no lock.
  virtual absl::StatusOr<SaleView> read(std::string_view sale, const Query& query) = 0;

  // Up to `limit` changes that follow sequence number `after`, in order and without gaps, each
  // equal to what was written. It is simply empty for an unknown sale.
  virtual absl::StatusOr<std::vector<Change>> changes(std::string_view sale, std::uint64_t after,
                                                      std::size_t limit) = 0;

  // Reads every order of the sale.
  virtual absl::StatusOr<Tally> tally(std::string_view sale) = 0;

  // Is asked about all of a process's open sales, four times a second.
  virtual absl::StatusOr<std::vector<SaleStamp>> sales(const SaleQuery& query) = 0;

 protected:
  static absl::Status no_such_sale(std::string_view sale) {
    return detail::error(absl::StatusCode::kNotFound, "the store has no sale '", sale, "'");
  }

  // The last defence against overselling.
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

// Returns NotFound unless `row` belongs to the sale with this uid, and that has not been erased.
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
