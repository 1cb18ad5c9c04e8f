#pragma once

// Moves sales out of the tables of version 1, by writing each sale's feed again as this version
// would. The new row's sequence number records the progress, so any instance can take the next
// step.

#include <algorithm>
#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/status/statusor.h>

#include "seckill/adapters/sql/detail/reading.hpp"
#include "seckill/adapters/sql/detail/schema.hpp"
#include "seckill/adapters/sql/detail/session.hpp"
#include "seckill/adapters/sql/detail/writing.hpp"
#include "seckill/order/detail/order_id.hpp"
#include "seckill/store/detail/money_rules.hpp"
#include "seckill/store/detail/order_rules.hpp"

namespace seckill::detail::sql {

// The tables of version 1, in the order in which that version locks them.
inline constexpr std::array<std::string_view, 3> old_tables{"sales", "changes", "orders"};

// Returns the statements that rename the tables of version 1, before the new ones are created. On
// MySQL an interrupted attempt may have renamed some, and those are left out.
inline absl::StatusOr<Script> setting_aside_script(Session& db) {
  Script script(db.dialect().before_renaming.begin(), db.dialect().before_renaming.end());
  std::erase(script, "");
  for (const std::string_view table : old_tables) {
    const auto renamed = db.has_table(concat("seckill_v1_", table));
    SECKILL_TRY(renamed);
    if (*renamed) continue;
    script.push_back(concat("ALTER TABLE seckill_", table, " RENAME TO seckill_v1_", table));
  }
  return script;
}

// Moves one sale out of the renamed tables.
class OldSale {
 public:
  // Moves one page of one sale's feed, or returns false if no sale is left. The caller must hold
  // the schema's lock.
  static absl::StatusOr<bool> move_some(Session& db) {
    std::optional<SaleRecord> old;
    const auto visit = [](auto& sale, auto& column) {
      column("sale", sale.id);
      column("uid", sale.uid);
      column("epoch", sale.tenure);
      sale_basics(sale, column);
    };
    const auto columns = describe([&](Describer& column) { visit(tables().sale.record, column); });
    SECKILL_TRY(read_each(
        db, concat("SELECT ", names(columns), " FROM seckill_v1_sales ORDER BY sale LIMIT 1"), {},
        [&](RowReader& column) { visit(old.emplace(), column); }));
    if (!old) return false;
    SECKILL_TRY(OldSale(db, *std::move(old)).move_page());
    return true;
  }

 private:
  static constexpr std::uint64_t page = 8192;

  OldSale(Session& db, SaleRecord old) : db_(db), old_(std::move(old)) {}

  absl::Status move_page() {
    SECKILL_TRY(find_or_create());
    SECKILL_TRY(read_page());
    SECKILL_TRY(load_numbers());
    for (Change& change : update_.changes) convert(change);
    const bool last = sale_.sequence == old_.sequence;
    if (last) finish_row();
    SECKILL_TRY(SaleWriter(db_, stored_).save(update_));
    if (!last) return absl::OkStatus();
    return db_.run("DELETE FROM seckill_v1_sales WHERE sale = ?", Values{SqlBytes{old_.id}});
  }

  // Order ids follow from the secret, so it must come out the same when a restored backup is
  // upgraded again. It is made of the sale's first change, which never changes and which other
  // buyers do not know.
  absl::StatusOr<std::uint64_t> derive_secret() {
    auto secret = static_cast<std::uint64_t>(old_.uid);
    WallTime time = old_.changed_at;
    SECKILL_TRY(read_each(
        db_, "SELECT changed_at, buyer FROM seckill_v1_changes WHERE sale = ? AND seq = 1",
        {SqlBytes{old_.id}}, [&](RowReader& column) {
          std::string buyer;
          column("changed_at", time);
          column("buyer", buyer);
          secret = stable_hash(buyer, secret);
        }));
    return stable_hash(concat(integer(time)), secret) >> 1U | 1U;
  }

  // Loads the sale's new row. The first page inserts it, as it was before the first change.
  absl::Status find_or_create() {
    const auto secret = derive_secret();
    SECKILL_TRY(secret);
    const Terms& terms = old_.terms;
    auto found = find_or_insert_sale(
        db_, {.id = old_.id,
              .uid = old_.uid,
              .terms = terms,
              .stock = terms.stock,
              .available = terms.stock,
              .tenure = old_.tenure,
              .changed_at = old_.changed_at,
              .settings = {.max_per_buyer = terms.max_per_buyer, .pay_within = terms.pay_within},
              .secret = *secret,
              .highest_cap = terms.max_per_buyer});
    SECKILL_TRY(found);
    stored_ = *std::move(found);
    sale_ = stored_.record;
    return absl::OkStatus();
  }

  // Reads the next page of the old feed. It uses subqueries, since with a join the planner might
  // scan all the orders.
  absl::Status read_page() {
    const auto of_order = [](std::string_view column) {
      return concat(", (SELECT ", column, " FROM seckill_v1_orders o WHERE o.sale = c.sale",
                    " AND o.buyer = c.buyer AND o.order_key = c.order_key)");
    };
    const auto basics =
        describe([](Describer& column) { order_basics(tables().change.order, column); });
    const std::uint64_t last = std::min(old_.sequence, sale_.sequence + page);
    SECKILL_TRY(read_each(
        db_,
        concat("SELECT previous, buyer, order_key, ", names(basics), of_order("quantity"),
               of_order("payload"), of_order("created_at"),
               " FROM seckill_v1_changes c WHERE sale = ? AND seq > ? AND seq <= ? ORDER BY seq"),
        {SqlBytes{old_.id}, integer(sale_.sequence), integer(last)}, [&](RowReader& column) {
          Change& change = update_.changes.emplace_back();
          column("previous", change.previous);
          column("buyer", change.order.buyer);
          column("order_key", change.order.key);
          order_basics(change.order, column);
          column("quantity", change.order.quantity);
          column("payload", change.order.payload);
          column("created_at", change.order.created_at);
        }));
    if (sale_.sequence + update_.changes.size() == last) return absl::OkStatus();
    return error(absl::StatusCode::kDataLoss, "sale '", old_.id,
                 "' cannot be upgraded: seckill_v1_changes lacks some of its rows from ",
                 sale_.sequence + 1, " to ", last);
  }

  // Loads the numbers of the orders that this page changes, and that earlier pages created.
  absl::Status load_numbers() {
    std::vector<std::uint32_t> tags;
    for (const Change& change : update_.changes) {
      if (change.previous != OrderState::none) tags.push_back(sale_.tag(change.order.buyer));
    }
    Rows rows;
    SECKILL_TRY(SaleReader(db_, stored_).load({.buyers = tags}, rows));
    for (const Order& order : rows.orders) numbers_[{order.buyer, order.key}] = order.number;
    return absl::OkStatus();
  }

  // Completes a change of version 1, and applies it to the sale's new row.
  void convert(Change& change) {
    if (change.order.buyer.empty()) {
      convert_restock(change);
    } else {
      convert_order(change);
    }
    sale_.sequence = change.order.sequence;
    sale_.digest = change.digest = change.added_to(sale_.digest, sale_.uid);
  }

  // Version 1 stored a restock as an order with an empty buyer.
  void convert_restock(Change& change) {
    const Order filed = std::exchange(change.order, {});
    sale_.stock += filed.quantity;
    sale_.available += filed.quantity;
    change.order.sequence = filed.sequence;
    change.order.changed_at = filed.changed_at;
    change.kind = ChangeKind::stock_added;
    change.detail = Adjustment{
        filed.key,
        filed.quantity,
        {.initial_stock = sale_.terms.stock, .stock = sale_.stock, .available = sale_.available}};
  }

  void convert_order(Change& change) {
    Order& order = change.order;
    order.number = numbers_.try_emplace({order.buyer, order.key}, order.sequence).first->second;
    order.tombstone = order.quantity == 0;
    const std::int64_t taken = sale_.terms.units_held(order.state, order.quantity) -
                               sale_.terms.units_held(change.previous, order.quantity);
    sale_.available = std::clamp<std::int64_t>(sale_.available - taken, 0, sale_.stock);
    ++sale_.orders[static_cast<std::size_t>(order.state)];
    if (change.previous != OrderState::none) {
      --sale_.orders[static_cast<std::size_t>(change.previous)];
    } else if (order.tombstone) {
      ++sale_.tombstones;
    }
    if (order.deadline) {
      sale_.first_deadline = std::min(sale_.first_deadline, *order.deadline);
    }
    // In version 1 no order ever left `refund_due`, so each such order is still owed its money.
    if (!change.entered(OrderState::refund_due)) return;
    ++sale_.ledger_entries;
    ++sale_.refunds_due;
    const std::string id = sale_.order_id(order.ref());
    change.detail = LedgerEntry{.buyer = order.buyer,
                                .key = order.key,
                                .payment_id = order.payment_id,
                                .order_id = id,
                                .refund_key = rules::key_of_share(id, order.payment_id),
                                .quantity = order.quantity,
                                .number = order.sequence,
                                .buyer_tag = sale_.tag(order.buyer),
                                .created_at = order.changed_at};
  }

  // Copies the old row's stock, even if the feed adds up to something else. The audit will report
  // any difference.
  void finish_row() {
    sale_.stock = old_.stock;
    sale_.available = old_.available;
    // Version 1 did not record who had begun to pay.
    sale_.payments_until = old_.changed_at + rules::grace(sale_.settings, std::nullopt);
    if (sale_.count(OrderState::placed) == 0) sale_.first_deadline = WallTime::max();
  }

  Session& db_;
  const SaleRecord old_;
  StoredSale stored_;
  Update update_;
  SaleRecord& sale_ = update_.sale;
  absl::flat_hash_map<std::pair<std::string, std::string>, std::uint64_t> numbers_;
};

}  // namespace seckill::detail::sql
