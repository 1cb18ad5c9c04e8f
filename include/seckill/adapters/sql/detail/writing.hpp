#pragma once

// Writes rows of one sale, within a transaction that has locked the sale's row.

#include <cstddef>
#include <cstdint>
#include <map>
#include <ranges>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <absl/status/status.h>

#include "seckill/adapters/sql/detail/reading.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill::detail::sql {

// Locks and returns the row of the sale with this id. If there is none, or that sale was erased, it
// first inserts `sale`.
inline absl::StatusOr<StoredSale> find_or_insert_sale(Session& db, const SaleRecord& sale) {
  SECKILL_TRY(
      db.run("DELETE FROM seckill_sales WHERE sale = ? AND erased = 1", Values{SqlBytes{sale.id}}));
  // If another transaction has just taken the id or the slot, the insert does nothing.
  for (;;) {
    auto found = find_sale(db, sale.id, Lock::row);
    if (!absl::IsNotFound(found.status())) return found;
    RowWriter row;
    record(sale, row);
    std::string columns = names(record_columns<SaleRecord>());
    if (db.dialect().serial_may_jump) {
      const auto highest = db.fetch_integer("SELECT MAX(slot) FROM seckill_sales");
      SECKILL_TRY(highest);
      row("slot", *highest + 1);
      columns += ", slot";
    }
    SECKILL_TRY(db.run(concat("INSERT INTO seckill_sales (", columns, ") VALUES ",
                              Session::marks(row.values().size()), db.dialect().keep_sale),
                       row.values()));
  }
}

// Saves what the rules have decided for one sale.
class SaleWriter {
 public:
  SaleWriter(Session& db, const StoredSale& sale) : db_(db), sale_(sale) {}

  // Writes the update, with a few statements for each table that it touches.
  absl::Status save(const Update& update) {
    if (sale_.slot > max_slot || std::cmp_greater_equal(update.sale.sequence, ids_per_sale)) {
      return error(absl::StatusCode::kResourceExhausted, "a database has room for ", max_slot,
                   " sales in its life, and for ", ids_per_sale - 1, " changes in each");
    }
    SECKILL_TRY(save_row(update.sale));
    if (update.sale.erased) return delete_rows();
    SECKILL_TRY(save_items(update.items));

    Changes added;
    Changes in_feed;
    Changes adjustments;
    LastChanges changed;
    LastChanges entries;
    LastChanges waiting;
    std::vector<HoldRun> holds;
    for (const Change& change : update.changes) {
      const Order& order = change.order;
      if (change.has_order() && order.number == order.sequence) added.push_back(&change);
      if (change.has_order() && order.number != order.sequence) changed[order.number] = &change;
      const bool new_deadline =
          change.kind == ChangeKind::order || change.kind == ChangeKind::hold_extended;
      if (new_deadline && order.deadline) add_hold(holds, order);
      if (is_placing(change)) continue;
      in_feed.push_back(&change);
      if (change.entry()) entries[change.entry()->number] = &change;
      if (change.adjustment() && !change.adjustment()->key.empty()) adjustments.push_back(&change);
      const bool waits = order.state == OrderState::waiting;
      if (change.has_order() && (waits || change.previous == OrderState::waiting)) {
        waiting[order.number] = &change;
      }
    }

    const auto order = [&](const Change* change) { order_row(sale_, *change, rows_); };
    SECKILL_TRY(write(all_.orders, Write::insert, added, order));
    SECKILL_TRY(write(all_.orders, Write::replace, std::views::values(changed), order));
    SECKILL_TRY(write(all_.changes, Write::insert, in_feed,
                      [&](const Change* change) { change_row(sale_, *change, rows_); }));
    SECKILL_TRY(write(all_.ledger, Write::insert_or_replace, std::views::values(entries),
                      [&](const Change* change) {
                        const LedgerEntry& entry = *change->entry();
                        named_row(sale_, entry.number, sale_.tag(entry.buyer_tag), entry, rows_);
                      }));
    SECKILL_TRY(write(all_.adjustments, Write::insert, adjustments, [&](const Change* change) {
      const Adjustment& adjustment = *change->adjustment();
      named_row(sale_, change->order.sequence, sale_.tag(adjustment.key), adjustment, rows_);
    }));
    SECKILL_TRY(
        write(all_.holds, Write::insert, holds, [&](const HoldRun& run) { record(run, rows_); }));
    return save_waiting(waiting);
  }

  // Inserts or replaces the rows of these items.
  absl::Status save_items(std::span<const ItemRecord> items) {
    return write(all_.items, Write::insert_or_replace, items, [&](const ItemRecord& item) {
      named_row(sale_, item.number, sale_.tag(item.id), item, rows_);
    });
  }

 private:
  using Changes = std::vector<const Change*>;
  // The last change of each row, by the row's number. One statement may write a row only once.
  using LastChanges = std::map<std::uint64_t, const Change*>;

  absl::Status delete_rows() {
    for (const Table* table : std::span(all_.all).subspan(1)) {
      const std::string statement = concat("DELETE FROM ", table->name, " WHERE ", in_range);
      SECKILL_TRY(in_ranges(sale_, [&](const Values& range) { return db_.run(statement, range); }));
    }
    return absl::OkStatus();
  }

  // Extends the last run if the order follows on from it, and otherwise starts a new run.
  void add_hold(std::vector<HoldRun>& runs, const Order& order) const {
    HoldRun* last = runs.empty() ? nullptr : &runs.back();
    if (last != nullptr && last->deadline == order.deadline &&
        last->first + last->count == order.number && last->count < longest_run) {
      ++last->count;
    } else {
      runs.push_back({sale_.id(order.sequence), sale_.slot,
                      order.deadline.value_or(WallTime::max()), order.number, 1});
    }
  }

  absl::Status save_row(const SaleRecord& sale) {
    static const auto* const statement = new std::string(concat(
        "UPDATE seckill_sales SET ",
        listed(all_.sales.moving, [](const Column& column) { return concat(column.name, " = ?"); }),
        " WHERE slot = ?"));
    rows_.clear();
    sale_state(sale, rows_);
    rows_("slot", sale_.slot);
    return db_.run(*statement, rows_.values());
  }

  absl::Status save_waiting(const LastChanges& changes) {
    std::vector<std::int64_t> joined;
    std::vector<std::int64_t> left;
    for (const auto& [number, change] : changes) {
      (change->order.state == OrderState::waiting ? joined : left).push_back(sale_.id(number));
    }
    SECKILL_TRY(db_.fetch_any("DELETE FROM seckill_waiting WHERE id", left, [](const SqlRow&) {}));
    return write(all_.waiting, Write::insert_or_replace, joined,
                 [&](std::int64_t id) { rows_("id", id); });
  }

  // Writes the row that `add_row` makes of each record. The rows go in parts that are small enough
  // for a server's packet, and take far less time than a statement's timeout.
  absl::Status write(const Table& table, Write how, const auto& records, const auto& add_row) {
    constexpr std::size_t most_rows = 2048;
    constexpr std::size_t most_bytes = 1U << 20U;
    rows_.clear();
    for (std::size_t done = 0; const auto& one : records) {
      add_row(one);
      const bool full =
          rows_.values().size() >= most_rows * table.columns.size() || rows_.bytes() >= most_bytes;
      if (++done < records.size() && !full) continue;
      SECKILL_TRY(db_.write(table, how, rows_.values()));
      rows_.clear();
    }
    return absl::OkStatus();
  }

  Session& db_;
  const StoredSale& sale_;
  const Tables& all_ = tables();
  RowWriter rows_;
};

}  // namespace seckill::detail::sql
