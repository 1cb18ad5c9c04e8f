#pragma once

// Writes rows of one sale, within a transaction that has locked the sale's row.

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include <absl/status/status.h>

#include "seckill/adapters/sql/detail/reading.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill::detail::sql {

// Inserts the sale's row. If a sale of that id exists and has not been erased, this does nothing.
inline absl::Status insert_sale(Session& db, const SaleRecord& sale) {
  SECKILL_TRY(
      db.run("DELETE FROM seckill_sales WHERE sale = ? AND erased = 1", Values{SqlBytes{sale.id}}));
  RowWriter row;
  record(sale, row);
  Values values(row.values().begin(), row.values().end());
  const bool picks_slot = db.dialect().serial_may_jump;
  if (picks_slot) values.emplace_back();
  const std::string insert =
      concat("INSERT INTO seckill_sales (", names(record_columns<SaleRecord>()),
             picks_slot ? ", slot" : "", ") VALUES ", Session::marks(values.size()),
             db.dialect().keep_sale);
  if (!picks_slot) return db.run(insert, values);

  // If another new sale takes the same slot first, the insert does nothing, and we take the next.
  for (;;) {
    const auto highest = db.fetch_integer("SELECT MAX(slot) FROM seckill_sales");
    SECKILL_TRY(highest);
    values.back() = *highest + 1;
    SECKILL_TRY(db.run(insert, values));
    absl::Status found = find_sale(db, sale.id, Lock::none).status();
    if (!absl::IsNotFound(found)) return found;
  }
}

class SaleWriter {
 public:
  SaleWriter(Session& db, const StoredSale& sale) : db_(db), sale_(sale) {}

  // Writes the update, with a few statements for each table that it touches.
  absl::Status save(const Update& update) {
    if (sale_.slot > max_slot || (!update.changes.empty() && outgrows_ids(update))) {
      return error(absl::StatusCode::kResourceExhausted, "a database has room for ", max_slot,
                   " sales in its life, and for ", ids_per_sale - 1, " changes in each");
    }
    SECKILL_TRY(save_row(update.sale));
    if (update.sale.erased) return delete_rows();
    SECKILL_TRY(save_items(update.items));

    Changes added;
    Changes changed;
    Changes in_feed;
    Changes entries;
    Changes adjustments;
    Changes waiting;
    std::vector<HoldRun> holds;
    for (const Change& change : update.changes) {
      const Order& order = change.order;
      if (change.has_order()) (order.number == order.sequence ? added : changed).push_back(&change);
      const bool new_deadline =
          change.kind == ChangeKind::order || change.kind == ChangeKind::hold_extended;
      if (new_deadline && order.deadline) add_hold(holds, order);
      if (is_placing(change)) continue;
      in_feed.push_back(&change);
      if (change.entry()) entries.push_back(&change);
      if (change.adjustment() && !change.adjustment()->key.empty()) adjustments.push_back(&change);
      const bool waits = order.state == OrderState::waiting;
      if (change.has_order() && (waits || change.previous == OrderState::waiting)) {
        waiting.push_back(&change);
      }
    }

    const auto order = [&](const Change* change) { order_row(sale_, *change, rows_); };
    SECKILL_TRY(write(all_.orders, Write::insert, added, order));
    SECKILL_TRY(write(all_.orders, Write::replace, latest(changed, order_number), order));
    SECKILL_TRY(write(all_.changes, Write::insert, in_feed,
                      [&](const Change* change) { change_row(sale_, *change, rows_); }));
    SECKILL_TRY(write(all_.ledger, Write::insert_or_replace, latest(entries, entry_number),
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
    return save_waiting(latest(waiting, order_number));
  }

  absl::Status save_items(std::span<const ItemRecord> items) {
    return write(all_.items, Write::insert_or_replace, items, [&](const ItemRecord& item) {
      named_row(sale_, item.number, sale_.tag(item.id), item, rows_);
    });
  }

 private:
  using Changes = std::vector<const Change*>;

  absl::Status delete_rows() {
    for (const Table* table : std::span(all_.all).subspan(1)) {
      const std::string statement = concat("DELETE FROM ", table->name, " WHERE ", in_range);
      SECKILL_TRY(in_ranges(sale_, [&](const Values& range) { return db_.run(statement, range); }));
    }
    return absl::OkStatus();
  }

  static bool outgrows_ids(const Update& update) {
    return std::cmp_greater_equal(update.changes.back().order.sequence, ids_per_sale);
  }

  static std::uint64_t order_number(const Change& change) { return change.order.number; }
  static std::uint64_t entry_number(const Change& change) { return change.entry()->number; }

  // Returns the last change for each row, sorted by the rows' numbers.
  static Changes latest(const Changes& changes, std::uint64_t (*number)(const Change&)) {
    std::vector<std::pair<std::uint64_t, const Change*>> numbered;
    numbered.reserve(changes.size());
    for (const Change* change : changes) numbered.emplace_back(number(*change), change);
    std::ranges::sort(numbered);
    Changes last;
    for (std::size_t i = 0; i < numbered.size(); ++i) {
      const bool again = i + 1 < numbered.size() && numbered[i + 1].first == numbered[i].first;
      if (!again) last.push_back(numbered[i].second);
    }
    return last;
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

  absl::Status save_waiting(const Changes& changes) {
    Changes joined;
    std::vector<std::int64_t> left;
    for (const Change* change : changes) {
      if (change->order.state == OrderState::waiting) {
        joined.push_back(change);
      } else {
        left.push_back(sale_.id(change->order.number));
      }
    }
    SECKILL_TRY(db_.fetch_any("DELETE FROM seckill_waiting WHERE id", left, [](const SqlRow&) {}));
    return write(all_.waiting, Write::insert_or_replace, joined,
                 [&](const Change* change) { rows_("id", sale_.id(change->order.number)); });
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
