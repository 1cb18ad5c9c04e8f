#pragma once

// The tables of version 3. This is their only description: changing it changes the format.
//
// Each sale has a "slot", a small number that forms the high bits of the `id` of each of its rows.
// The low bits are the row's number in the sale's feed. So a sale's rows lie together in order of
// arrival, and new rows are appended. Rows are found by name through a "tag", which is the slot and
// a 32-bit hash of the name. The index of tags is the only one that is written at random places.

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/adapters/sql/detail/columns.hpp"
#include "seckill/order/change.hpp"
#include "seckill/order/detail/cart.hpp"
#include "seckill/order/detail/fields.hpp"

namespace seckill::detail::sql {

inline constexpr std::int64_t schema_version = 3;
inline constexpr std::int64_t ids_per_sale = std::int64_t{1} << 38U;
inline constexpr std::int64_t max_slot = (std::int64_t{1} << 25U) - 1;

// A row of seckill_sales.
struct StoredSale {
  std::int64_t slot = 0;
  SaleRecord record{};
  std::optional<WallTime> read_at{};  // The server's time when the row was read.

  // Returns the `id` of the sale's row that has this number in the feed.
  [[nodiscard]] std::int64_t id(std::integral auto number) const noexcept {
    return slot * ids_per_sale + integer(number);
  }
  // These two return the value of the column `tag`, for a name's hash or for the name itself.
  [[nodiscard]] std::int64_t tag(std::uint32_t tag) const noexcept {
    return slot * (std::int64_t{1} << 32U) + tag;
  }
  [[nodiscard]] std::int64_t tag(std::string_view name) const noexcept {
    return tag(record.tag(name));
  }
};

inline constexpr std::string_view in_range = "id > ? AND id <= ?";

// Calls `run` with the parameters of `in_range` for one part of the sale's ids after another. The
// parts are small enough that no statement reaches the timeout, however large the sale is.
absl::Status in_ranges(const StoredSale& sale, const auto& run) {
  constexpr std::uint64_t step = 32'768;
  std::uint64_t after = 0;
  for (; after + step < sale.record.sequence; after += step) {
    SECKILL_TRY(run(Values{sale.id(after), sale.id(after + step)}));
  }
  return run(Values{sale.id(after), sale.id(ids_per_sale - 1)});
}

// The columns of a sale that version 1 also had.
void sale_basics(Is<SaleRecord> auto& sale, auto& column) {
  column("initial_stock", sale.terms.stock);
  column("max_per_buyer", sale.terms.max_per_buyer);
  column("deduct", sale.terms.deduct);
  column("pay_within", sale.terms.pay_within);
  column("stock", sale.stock);
  column("available", sale.available);
  column("seq", sale.sequence);
  column("digest", sale.digest);
  column("changed_at", sale.changed_at);
}

// The columns that a transaction rewrites.
void sale_state(Is<SaleRecord> auto& sale, auto& column) {
  static constexpr std::array<std::string_view, order_state_count> counts{
      "orders_none",    "orders_queued", "orders_placed",     "orders_paid",   "orders_cancelled",
      "orders_expired", "orders_failed", "orders_refund_due", "orders_waiting"};
  column("stamp", sale.stamp);
  sale_basics(sale, column);
  column("tenure", sale.tenure);
  column("settings", sale.settings);
  column("secret", sale.secret);
  for (std::size_t state = 0; state < counts.size(); ++state) {
    column(counts[state], sale.orders[state]);
  }
  column("tombstones", sale.tombstones);
  column("items", sale.items);
  column("ledger_entries", sale.ledger_entries);
  column("refunds_due", sale.refunds_due);
  column("first_deadline", sale.first_deadline);
  column("payments_until", sale.payments_until);
  column("highest_cap", sale.highest_cap);
  column("cap_since", sale.cap_since);
  column("first_options", sale.first_options);
  column("keeper", sale.keeper.kind);
  column("keeper_id", sale.keeper.id);
  column("keeper_name", sale.keeper.name, {Type::bytes});
  column("sellers", sale.sellers);
  column("waiting_may_fit", sale.waiting_may_fit);
  column("requests", sale.requests, sparse);
  column("holds_last_until", sale.holds_last_until, sparse);
  column("withheld", sale.withheld, sparse);
  column("opened_without_hook", sale.opened_without_hook, sparse);
  column("erased", sale.erased, sparse);
  column("set_aside", sale.set_aside, sparse);
  column("list_closes_at", sale.list_closes_at);
  column("test_writes", sale.test_writes, sparse);
}

void record(Is<SaleRecord> auto& sale, auto& column) {
  column("sale", sale.id);
  column("uid", sale.uid);
  sale_state(sale, column);
}

void record(Is<StoredSale> auto& sale, auto& column) {
  column("slot", sale.slot);
  record(sale.record, column);
}

// The columns that are set when an order is created. Only change_order can alter the quantity
// later.
void order_identity(Is<Order> auto& order, auto& column) {
  column("number", order.number);
  column("buyer", order.buyer);
  column("order_key", order.key, sparse);
  column("quantity", order.quantity);
  column("created_at", order.created_at);
}

// The columns of an order that version 1 also had.
void order_basics(Is<Order> auto& order, auto& column) {
  column("state", order.state);
  column("seq", order.sequence);
  column("changed_at", order.changed_at);
  column("deadline", order.deadline);
  column("payment_id", order.payment_id, sparse);
  column("retakes", order.retakes, sparse);
}

// The columns that a change of an order rewrites.
void order_state(Is<Order> auto& order, auto& column) {
  order_basics(order, column);
  column("order_lines", order.lines, sparse);
  column("returned", order.returned, sparse);
  column("reason", order.reason, {Type::bytes, true});
  column("hold_extended", order.extended, sparse);
  column("tombstone", order.tombstone, sparse);
}

// Version 3 added these columns, so they come last in each table.
void order_additions(Is<Order> auto& order, auto& column) {
  column("paying", order.paying, sparse);
  column("old_carts", order.old_carts, sparse);
}

void record(Is<Order> auto& order, auto& column) {
  order_identity(order, column);
  order_state(order, column);
  column("payload", order.payload, {Type::payload, true});
  order_additions(order, column);
}

// Returns whether the change only places a new order, as most do. Such a change gets no row in the
// feed's table. It can be rebuilt from the order's row, with the help of the `first_` columns.
inline bool is_placing(const Change& change) {
  const Order& order = change.order;
  return change.kind == ChangeKind::order && change.previous == OrderState::none &&
         change.detail.index() == 0 && order.state == OrderState::placed &&
         order.number == order.sequence && order.payment_id.empty() && order.retakes == 0 &&
         order.returned == 0 && order.reason.empty() && !order.extended && !order.tombstone &&
         !order.paying && order.old_carts.empty();
}

// The columns of an order's row from which such a change is read. Call finish_placing() afterwards.
void placing(Is<Change> auto& change, auto& column) {
  order_identity(change.order, column);
  column("order_lines", change.order.lines);
  column("payload", change.order.payload);
  column("old_carts", change.order.old_carts);
  column("first_changed_at", change.order.changed_at);
  column("first_deadline", change.order.deadline);
  column("first_digest", change.digest);
}

// Turns an order that placing() has read back into what it was when it was placed.
inline void finish_placing(Order& order) {
  order.state = OrderState::placed;
  order.sequence = order.number;
  if (const std::vector<KeyedCart> carts = std::exchange(order.old_carts, {}); !carts.empty()) {
    order = with_cart(std::move(order), carts.front());
  }
  for (OrderLine& line : order.lines) line.returned = 0;
}

// The quantity that an order had before its cart first changed. Only the view seckill_changes reads
// this column, since SQL cannot parse `old_carts`.
void first_quantity(const Order& order, auto& column) {
  column("first_quantity", order.old_carts.empty() ? 0 : order.old_carts.front().quantity, sparse);
}

void order_row(const StoredSale& sale, const Change& change, auto& column) {
  const Order& order = change.order;
  column("id", sale.id(order.number));
  column("tag", sale.tag(order.buyer));
  column("first_changed_at", order.changed_at);
  column("first_deadline", order.deadline);
  column("first_digest", is_placing(change) ? std::optional(change.digest) : std::nullopt);
  record(order, column);
  first_quantity(order, column);
}

void record(Is<Change> auto& change, auto& column) {
  column("kind", change.kind);
  column("previous", change.previous);
  column("digest", change.digest);
  order_identity(change.order, column);
  order_state(change.order, column);
  column("detail", change.detail, sparse);
  order_additions(change.order, column);
}

void change_row(const StoredSale& sale, const Change& change, auto& column) {
  const Order& order = change.order;
  column("id", sale.id(order.sequence));
  column("payload_in", order.payload.empty() ? std::nullopt : std::optional(sale.id(order.number)));
  record(change, column);
}

void record(Is<LedgerEntry> auto& entry, auto& column) {
  column("number", entry.number);
  column("buyer", entry.buyer);
  column("order_key", entry.key);
  column("payment_id", entry.payment_id);
  column("order_id", entry.order_id);
  column("refund_key", entry.refund_key);
  column("quantity", entry.quantity);
  column("order_lines", entry.lines);
  column("verdict", entry.verdict);
  column("state", entry.state);
  column("buyer_tag", entry.buyer_tag);
  column("created_at", entry.created_at);
  column("written_off", entry.written_off, sparse);
}

inline constexpr std::uint64_t longest_run = 256;

// A row of seckill_holds: orders with consecutive numbers that were given the same deadline. Any of
// them may have been paid, or given another deadline, since then.
struct HoldRun {
  std::int64_t id = 0;  // The id of the change that gave the first order its deadline.
  std::int64_t slot = 0;
  WallTime deadline{};
  std::uint64_t first = 0;
  std::uint64_t count = 0;
};

void record(Is<HoldRun> auto& run, auto& column) {
  column("id", run.id);
  column("slot", run.slot);
  column("deadline", run.deadline);
  column("first_order", run.first);
  column("orders", run.count);
}

void record(Is<ItemRecord> auto& item, auto& column) { visit_fields(item, column); }
void record(Is<Adjustment> auto& adjustment, auto& column) { visit_fields(adjustment, column); }

// A row of the ledger, the items or the adjustments. These tables include the sale's id as text,
// since users read them directly.
void named_row(const StoredSale& sale, std::uint64_t number, std::int64_t tag, const auto& fields,
               auto& column) {
  column("id", sale.id(number));
  column("tag", tag);
  column("sale", sale.record.id);
  record(fields, column);
}

template <class Record>
std::vector<Column> record_columns() {
  return describe([](Describer& column) {
    const Record blank{};
    record(blank, column);
  });
}

// The description of every table. `sale` and `change` are blank records for the describers to
// visit.
struct Tables {
  const StoredSale sale{};
  const Change change{};

  Table sales{"seckill_sales",
              record_columns<StoredSale>(),
              describe([&](Describer& column) { sale_state(sale.record, column); }),
              {{"seckill_sales_by_uid", "uid"}},
              "UNIQUE (sale), CHECK (available BETWEEN 0 AND stock)"};
  Table orders{"seckill_order_rows",
               describe([&](Describer& column) { order_row(sale, change, column); }),
               describe([&](Describer& column) {
                 column("quantity", change.order.quantity);
                 order_state(change.order, column);
                 order_additions(change.order, column);
                 first_quantity(change.order, column);
               }),
               {{"seckill_orders_by_tag", "tag"}}};
  Table changes{"seckill_change_rows",
                describe([&](Describer& column) { change_row(sale, change, column); })};
  // These two tables replace indexes on the orders' deadline and state, which every order and every
  // payment would have to update.
  Table holds{"seckill_holds",
              record_columns<HoldRun>(),
              {},
              {{"seckill_holds_by_deadline", "slot, deadline, id"}}};
  Table waiting{"seckill_waiting", {{"id", Type::integer}}, {{"id", Type::integer}}};
  Table ledger = named<LedgerEntry>("seckill_ledger", {{"seckill_ledger_by_tag", "tag"},
                                                       {"seckill_ledger_by_state", "state, id"}});
  Table items = named<ItemRecord>("seckill_items", {{"seckill_items_by_tag", "tag"}},
                                  "CHECK (available BETWEEN 0 AND stock)");
  Table adjustments =
      named<Adjustment>("seckill_adjustments", {{"seckill_adjustments_by_tag", "tag"}});

  // In every table but the first, a sale's rows have ids that start with its slot.
  std::array<const Table*, 8> all{&sales,   &orders, &changes, &holds,
                                  &waiting, &ledger, &items,   &adjustments};

 private:
  template <class Record>
  Table named(std::string_view name, std::vector<Index> indexes,
              std::string_view constraints = {}) const {
    return {name, describe([&](Describer& column) { named_row(sale, 0, 0, Record{}, column); }),
            record_columns<Record>(), std::move(indexes), constraints};
  }
};

// The result is never destroyed, since a writer may still run while the program exits.
inline const Tables& tables() {
  static const auto* const described = new Tables();
  return *described;
}

// Returns SELECT and the columns of a Record. The caller appends the FROM clause.
template <class Record>
const std::string& select_record() {
  static const auto* const text =
      new std::string(concat("SELECT ", names(record_columns<Record>())));
  return *text;
}

}  // namespace seckill::detail::sql
