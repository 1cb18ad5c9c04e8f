#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/adapters/sql/detail/hook.hpp"
#include "seckill/adapters/sql/detail/migration.hpp"
#include "seckill/adapters/sql/detail/pool.hpp"
#include "seckill/adapters/sql/detail/reading.hpp"
#include "seckill/adapters/sql/detail/writing.hpp"
#include "seckill/adapters/sql/sql_options.hpp"
#include "seckill/core/detail/status.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill::detail::sql {

// The OrderStore of every SQL adapter. Each call is one transaction on a pooled connection.
class SqlStore final : public OrderStore {
 public:
  // If the database allows only one writer, as SQLite does, all writes share one connection.
  // Waiting for it is faster than the database's polling, and no other connection invalidates its
  // cache.
  SqlStore(const Dialect& dialect, const Pool::Connect& connect, const SqlOptions& options)
      : hook_(options.on_change),
        sole_writer_(dialect.single_writer && options.max_connections > 1
                         ? std::make_unique<Pool>(connect, 1, options.timeout)
                         : nullptr),
        pool_(connect, options.max_connections - (sole_writer_ ? 1 : 0), options.timeout) {}

  // Checks the server's settings, and creates or upgrades the tables. Call it before anything else.
  absl::Status prepare_database() {
    SECKILL_TRY(writers().run([](Session& db) { return db.check_settings(); }));
    return Migration::complete(writers());
  }

  absl::StatusOr<SaleRecord> create(const SaleRecord& sale,
                                    std::span<const ItemRecord> items) override {
    SaleRecord stored;
    SECKILL_TRY(transaction(Access::write, [&](Session& db) {
      const auto found = find_or_insert_sale(db, sale);
      SECKILL_TRY(found);
      stored = found->record;
      // The row equals `sale` if this call inserted it, or if this call is a repeat. A repeat has
      // the same items, so saving them again is harmless.
      return stored == sale ? SaleWriter(db, *found).save_items(items) : absl::OkStatus();
    }));
    return stored;
  }

  absl::Status transact(std::string_view sale, Decide decide) override {
    absl::Status refusal;  // The error of `decide`. The pool must not see it, or it might retry.
    const absl::Status status =
        with_sale(sale, Access::write, [&](Session& db, const StoredSale& stored) {
          SECKILL_TRY(decide_and_save(db, stored, decide, refusal));
          return refusal.ok() ? absl::OkStatus() : absl::CancelledError();
        });
    return refusal.ok() ? status : refusal;
  }

  absl::StatusOr<SaleView> read(std::string_view sale, const Query& query) override {
    SaleView view;
    SECKILL_TRY(with_sale(sale, Access::read, [&](Session& db, const StoredSale& stored) {
      view = {{}, stored.record};
      return SaleReader(db, stored).load(query, view);
    }));
    return view;
  }

  absl::StatusOr<std::vector<Change>> changes(std::string_view sale, std::uint64_t after,
                                              std::size_t limit) override {
    std::vector<Change> changes;
    const absl::Status status =
        with_sale(sale, Access::read, [&](Session& db, const StoredSale& stored) {
          changes.clear();
          return SaleReader(db, stored).changes(after, limit, changes);
        });
    if (!absl::IsNotFound(status)) SECKILL_TRY(status);
    return changes;
  }

  absl::StatusOr<Tally> tally(std::string_view sale) override {
    Tally tally;
    SECKILL_TRY(with_sale(sale, Access::read, [&](Session& db, const StoredSale& stored) {
      return SaleReader(db, stored).tally(tally = {});
    }));
    return tally;
  }

  absl::StatusOr<std::vector<SaleStamp>> sales(const SaleQuery& query) override {
    const std::vector<std::int64_t> uids = sorted({query.uids.begin(), query.uids.end()});
    std::vector<SaleStamp> stamps;
    const auto keep = [&](RowReader& column) {
      SaleStamp& sale = stamps.emplace_back();
      column("sale", sale.id);
      column("uid", sale.uid);
      column("stamp", sale.stamp);
      sale.now = read_clock(column);
    };
    SECKILL_TRY(transaction(Access::read, [&](Session& db) {
      stamps.clear();
      const std::string select =
          concat("SELECT sale, uid, stamp, ", db.dialect().clock, " FROM seckill_sales WHERE ");
      if (uids.empty()) {
        return read_each(db, select + "sale > ? ORDER BY sale LIMIT ?",
                         {SqlBytes{query.after}, bounded(query.limit)}, keep);
      }
      return read_each(
          [&](Session::OnRow on_row) { return db.fetch_any(select + "uid", uids, on_row); }, keep);
    }));
    return stamps;
  }

 private:
  Pool& writers() { return sole_writer_ ? *sole_writer_ : pool_; }

  // Runs `work` in a transaction. After a deadlock or a broken connection, it may be run again.
  absl::Status transaction(Access access, absl::FunctionRef<absl::Status(Session&)> work) {
    return (access == Access::write ? writers() : pool_).run([&](Session& db) {
      return db.transaction(access, [&] { return work(db); });
    });
  }

  // Runs `work` in a transaction, with the sale's row, which is locked if `work` will write.
  absl::Status with_sale(std::string_view sale, Access access,
                         absl::FunctionRef<absl::Status(Session&, const StoredSale&)> work) {
    return transaction(access, [&](Session& db) {
      const auto found = find_sale(db, sale, access == Access::write ? Lock::row : Lock::none);
      return found.ok() ? work(db, *found) : found.status();
    });
  }

  // Asks `decide` for an update, saves it, and runs the hook. If the hook vetoes a change, the
  // writes are undone and `decide` is asked again, since the veto may change what later orders get.
  absl::Status decide_and_save(Session& db, StoredSale stored, Decide decide,
                               absl::Status& refusal) const {
    absl::Status loading;
    const auto load = [&](const Query& query) -> absl::StatusOr<Rows> {
      Rows rows;
      loading.Update(SaleReader(db, stored, Lock::row).load(query, rows));
      SECKILL_TRY(loading);
      return rows;
    };
    HookRunner hook(hook_, db);
    if (hook_) SECKILL_TRY(hook.begin());
    for (;;) {
      const absl::StatusOr<const Update*> decided =
          decide({stored.record, load, hook.vetoes(), stored.read_at, hook_ != nullptr});
      SECKILL_TRY(loading);
      refusal = decided.status();
      if (!refusal.ok() || *decided == nullptr) return absl::OkStatus();
      const Update& update = **decided;
      if (update.changes.empty() && update.items.empty() && update.sale == stored.record) {
        return absl::OkStatus();
      }
      SECKILL_TRY(check_update(update));
      SECKILL_TRY(SaleWriter(db, stored).save(update));
      if (!hook_) return absl::OkStatus();
      const auto accepted = hook.accepts(update);
      if (!accepted.ok() || *accepted) return accepted.status();
      // If the hook ended the whole transaction, the row was unlocked for a moment. So read it
      // again.
      auto found = find_sale(db, stored.record.id, Lock::row);
      SECKILL_TRY(found);
      stored = *std::move(found);
    }
  }

  SqlHook hook_;
  std::unique_ptr<Pool> sole_writer_;
  Pool pool_;
};

}  // namespace seckill::detail::sql
