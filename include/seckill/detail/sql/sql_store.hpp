#pragma once

#include <algorithm>
#include <cstdint>
#include <limits>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <utility>
#include <vector>

#include "seckill/detail/base/status.hpp"
#include "seckill/detail/sql/sql_dialect.hpp"
#include "seckill/detail/sql/sql_hook.hpp"
#include "seckill/detail/sql/sql_pool.hpp"
#include "seckill/detail/sql/sql_rows.hpp"
#include "seckill/store/order_store.hpp"
#include "seckill/store/sql_connection.hpp"
#include "seckill/store/sql_options.hpp"

namespace seckill::detail {

// The OrderStore behind every SQL adapter.
class SqlStore final : public OrderStore {
 public:
  // Connects, and creates the schema if it is missing.
  static absl::StatusOr<std::shared_ptr<OrderStore>> open(const SqlDialect& dialect,
                                                          SqlPool::Connect connect,
                                                          const SqlOptions& options) {
    SECKILL_TRY(options.validate());
    auto store = std::make_shared<SqlStore>(dialect, std::move(connect), options);
    SECKILL_TRY(store->pool_.run([&](SqlConnection& db) { return store->check_schema(db); }));
    return store;
  }

  SqlStore(const SqlDialect& dialect, SqlPool::Connect connect, const SqlOptions& options)
      : dialect_(dialect),
        hook_(options.on_change),
        pool_(std::move(connect), options.max_connections) {}

  absl::StatusOr<SaleRecord> create(const SaleRecord& sale) override {
    const sql::Values values = sql::sale_values(sale);
    const std::string insert = concat("INSERT INTO seckill_sales (", sql::sale_columns,
                                      ") VALUES (", sql::repeated("?", values.size()), ")");
    SaleView stored;
    SECKILL_TRY(write([&](SqlConnection& db) {
      SECKILL_TRY(db.query(concat(insert, dialect_.keep_sale), values, [](const SqlRow&) {}));
      return load(db, sale.id, {}, dialect_.lock_row, stored);
    }));
    return std::move(stored.sale);
  }

  absl::Status transact(std::string_view sale, Buyers buyers, Decide decide) override {
    return write([&](SqlConnection& db) {
      SaleView view;
      SECKILL_TRY(load(db, sale, buyers, dialect_.lock_row, view));
      if (hook_) return decide_with_hook(db, std::move(view), decide);
      const SaleRecord before = view.sale;
      const Update& update = decide(std::move(view));
      return update.sale == before ? absl::OkStatus() : save(db, update);
    });
  }

  absl::StatusOr<SaleView> read(std::string_view sale, Buyers buyers) override {
    SaleView view;
    SECKILL_TRY(pool_.run([&](SqlConnection& db) { return load(db, sale, buyers, "", view); }));
    return view;
  }

  absl::StatusOr<std::vector<Order>> due(std::string_view sale, WallTime now,
                                         std::size_t limit) override {
    return select<Order>(
        select_orders(dialect_.orders_by_deadline,
                      " WHERE sale = ? AND deadline <= ? ORDER BY deadline LIMIT ?"),
        {SqlBytes{sale}, sql::value(now), bounded(limit)}, sql::read_order);
  }

  absl::StatusOr<std::vector<Change>> changes(std::string_view sale, std::uint64_t after,
                                              std::size_t limit) override {
    // The feed has no gaps, so a range of sequence numbers is a page.
    const std::uint64_t first = std::min(after, largest);
    return select<Change>(
        concat("SELECT o.quantity, o.payload, o.created_at, c.buyer, c.order_key, c.state, c.seq,"
               " c.changed_at, c.deadline, c.payment_id, c.retakes, c.previous"
               " FROM seckill_changes c LEFT JOIN ",
               dialect_.order_of_change,
               " WHERE c.sale = ? AND c.seq > ? AND c.seq <= ? ORDER BY c.seq"),
        {SqlBytes{sale}, sql::value(first),
         bounded(first + std::min<std::uint64_t>(limit, largest))},
        [](sql::Columns& columns) { return Change{sql::read_order(columns), columns.state()}; });
  }

  absl::StatusOr<Tally> tally(std::string_view sale) override {
    const auto units = [](OrderState state) {
      return concat(", (SELECT SUM(quantity) FROM seckill_orders o WHERE o.sale = s.sale",
                    " AND o.state = '", to_string(state), "')");
    };
    // One statement, so that the row and the sums come from one snapshot.
    auto rows =
        select<Tally>(concat("SELECT ", sql::sale_columns, units(OrderState::placed),
                             units(OrderState::paid), " FROM seckill_sales s WHERE s.sale = ?"),
                      {SqlBytes{sale}}, [](sql::Columns& columns) {
                        return Tally{sql::read_sale(columns), columns.integer(), columns.integer()};
                      });
    SECKILL_TRY(rows);
    if (rows->empty()) return no_such_sale(sale);
    return std::move(rows->front());
  }

  absl::Status erase(std::string_view sale) override {
    return write([&](SqlConnection& db) {
      SaleView view;
      const absl::Status loaded = load(db, sale, {}, dialect_.lock_row, view);
      if (!loaded.ok()) return absl::IsNotFound(loaded) ? absl::OkStatus() : loaded;
      SECKILL_TRY(erase_rows(db, view.sale));
      return db.execute("DELETE FROM seckill_sales WHERE sale = ?", {SqlBytes{sale}});
    });
  }

 private:
  using Work = absl::FunctionRef<absl::Status(SqlConnection&)>;

  static constexpr std::uint64_t largest = std::numeric_limits<std::int64_t>::max();
  static SqlValue bounded(std::uint64_t count) { return sql::value(std::min(count, largest)); }

  static std::string select_orders(const auto&... from) {
    return concat("SELECT ", sql::fixed_columns, ", ", sql::moving_columns, " FROM ", from...);
  }

  absl::Status check_schema(SqlConnection& db) const {
    std::int64_t number = 0;
    const auto keep = [&](const SqlRow& row) { number = row.integer(0); };
    SECKILL_TRY(db.select(dialect_.count_schema_tables, {}, keep));
    if (number != 0) SECKILL_TRY(db.select("SELECT MAX(version) FROM seckill_schema", {}, keep));
    if (number == sql_schema_version) return absl::OkStatus();
    if (number != 0) {
      return error(absl::StatusCode::kFailedPrecondition, "the database has schema version ",
                   number, ", but this release reads only version ", sql_schema_version);
    }
    return in_transaction(db, [&](SqlConnection&) {
      if (!dialect_.lock_schema.empty()) SECKILL_TRY(db.execute(dialect_.lock_schema));
      for (const std::string_view statement : dialect_.schema) SECKILL_TRY(db.execute(statement));
      return absl::OkStatus();
    });
  }

  absl::Status in_transaction(SqlConnection& db, Work work) const {
    SECKILL_TRY(db.execute(dialect_.begin));
    absl::Status status = work(db);
    if (status.ok()) status = db.execute("COMMIT");
    // This fails only where the database has rolled back by itself.
    if (!status.ok() && db.usable()) db.execute("ROLLBACK").IgnoreError();
    return status;
  }

  absl::Status write(Work work) {
    // Queueing here is prompt; a database's own busy handler polls.
    std::unique_lock turn(write_turn_, std::defer_lock);
    if (dialect_.single_writer) turn.lock();
    return pool_.run([&](SqlConnection& db) { return in_transaction(db, work); });
  }

  template <class Row>
  absl::StatusOr<std::vector<Row>> select(std::string_view statement,
                                          std::initializer_list<SqlValue> params, auto read_row) {
    std::vector<Row> rows;
    SECKILL_TRY(pool_.run([&](SqlConnection& db) {
      rows.clear();
      return db.select(statement, params, [&](const SqlRow& row) {
        sql::Columns columns(row);
        rows.push_back(read_row(columns));
      });
    }));
    return rows;
  }

  absl::Status load(SqlConnection& db, std::string_view sale, Buyers buyers, std::string_view lock,
                    SaleView& view) const {
    view = {};
    SECKILL_TRY(
        db.select(concat("SELECT ", sql::sale_columns, " FROM seckill_sales WHERE sale = ?", lock),
                  {SqlBytes{sale}}, [&](const SqlRow& row) {
                    sql::Columns columns(row);
                    view.sale = sql::read_sale(columns);
                  }));
    if (view.sale.id.empty()) return no_such_sale(sale);
    return sql::in_chunks(buyers, [&](Buyers chunk) {
      sql::Values values{SqlBytes{sale}};
      for (const std::string_view buyer : chunk) values.emplace_back(SqlBytes{buyer});
      return db.query(select_orders(dialect_.before_buyers, sql::repeated("?", chunk.size()),
                                    dialect_.after_buyers),
                      values, [&](const SqlRow& row) {
                        sql::Columns columns(row);
                        view.orders.push_back(sql::read_order(columns));
                      });
    });
  }

  // A rejection changes what the rules decide for the orders after it, so they decide again.
  absl::Status decide_with_hook(SqlConnection& db, SaleView view, Decide decide) const {
    SECKILL_TRY(db.execute("SAVEPOINT seckill_batch"));
    for (bool hopeful = true;; hopeful = false) {
      const Update& update = decide(view);
      if (update.sale == view.sale) return absl::OkStatus();
      SECKILL_TRY(save(db, update));
      const auto accepted = hopeful ? hook_accepts_all(hook_, db, update)
                                    : hook_accepts_each(hook_, db, update, view.vetoes);
      if (!accepted.ok() || *accepted) return accepted.status();
      SECKILL_TRY(db.execute("ROLLBACK TO SAVEPOINT seckill_batch"));
    }
  }

  // In ranges, so that no statement meets the timeout however large the sale is.
  static absl::Status erase_rows(SqlConnection& db, const SaleRecord& sale) {
    constexpr std::uint64_t rows = 10'000;
    const SqlBytes id{sale.id};
    for (std::uint64_t after = 0; after < sale.sequence; after += rows) {
      SECKILL_TRY(db.execute("DELETE FROM seckill_changes WHERE sale = ? AND seq > ? AND seq <= ?",
                             {id, sql::value(after), sql::value(after + rows)}));
    }
    for (std::string first;;) {
      std::string last(max_id_bytes, '\xff');
      bool more = false;
      SECKILL_TRY(
          db.select("SELECT buyer FROM seckill_orders WHERE sale = ? AND buyer >= ?"
                    " ORDER BY buyer LIMIT 1 OFFSET ?",
                    {id, SqlBytes{first}, sql::value(rows)}, [&](const SqlRow& row) {
                      last = row.bytes(0);
                      more = true;
                    }));
      SECKILL_TRY(db.execute("DELETE FROM seckill_orders WHERE sale = ? AND buyer BETWEEN ? AND ?",
                             {id, SqlBytes{first}, SqlBytes{last}}));
      if (!more) return absl::OkStatus();
      first = std::move(last);
    }
  }

  absl::Status save(SqlConnection& db, const Update& update) const {
    const SaleRecord& sale = update.sale;
    SECKILL_TRY(db.execute(
        "UPDATE seckill_sales SET stock = ?, available = ?, seq = ?, digest = ?, epoch = ?,"
        " changed_at = ? WHERE sale = ?",
        {sale.stock, sale.available, sql::value(sale.sequence), sql::value(sale.digest),
         sql::value(sale.epoch), sql::value(sale.changed_at), SqlBytes{sale.id}}));
    const auto write_orders = [&](std::span<const Order* const> orders, std::string_view suffix) {
      return insert(
          db, concat("seckill_orders (sale, ", sql::fixed_columns, ", ", sql::moving_columns, ")"),
          orders, suffix, [&](sql::Values& values, const Order* order) {
            values.emplace_back(SqlBytes{sale.id});
            sql::add_fixed(values, *order);
            sql::add_moving(values, *order);
          });
    };
    const LatestOrders latest = latest_orders(update);
    SECKILL_TRY(write_orders(latest.added, ""));  // An upsert would look each one up first.
    SECKILL_TRY(write_orders(latest.changed, dialect_.update_order));
    return insert(db, concat("seckill_changes (sale, previous, ", sql::moving_columns, ")"),
                  std::span(update.changes), "", [&](sql::Values& values, const Change& change) {
                    values.insert(values.end(), {SqlBytes{sale.id}, to_string(change.previous)});
                    sql::add_moving(values, change.order);
                  });
  }

  struct LatestOrders {
    std::vector<const Order*> added;
    std::vector<const Order*> changed;
  };

  // Each order once, since one statement may not write a row twice. They come in key order, which
  // is also the order that a B-tree takes fastest.
  static LatestOrders latest_orders(const Update& update) {
    const auto name = [](const Change* change) {
      return std::tie(change->order.buyer, change->order.key);
    };
    std::vector<const Change*> changes;
    changes.reserve(update.changes.size());
    for (const Change& change : update.changes) changes.push_back(&change);
    std::ranges::sort(changes, {}, [&](const Change* change) {
      return std::pair(name(change), change->order.sequence);
    });
    LatestOrders latest;
    for (auto first = changes.begin(); first != changes.end();) {
      const auto end = std::find_if(
          first, changes.end(), [&](const Change* change) { return name(change) != name(*first); });
      const bool is_new = (*first)->previous == OrderState::none;
      (is_new ? latest.added : latest.changed).push_back(&end[-1]->order);
      first = end;
    }
    return latest;
  }

  template <class Item>
  static absl::Status insert(SqlConnection& db, std::string_view into, std::span<Item> items,
                             std::string_view suffix, const auto& add_row) {
    sql::Values values;
    return sql::in_chunks(items, [&](std::span<Item> chunk) {
      values.clear();
      for (Item& item : chunk) add_row(values, item);
      const std::string row = concat("(", sql::repeated("?", values.size() / chunk.size()), ")");
      return db.query(
          concat("INSERT INTO ", into, " VALUES ", sql::repeated(row, chunk.size()), suffix),
          values, [](const SqlRow&) {});
    });
  }

  SqlDialect dialect_;
  SqlHook hook_;
  SqlPool pool_;
  std::mutex write_turn_;
};

}  // namespace seckill::detail
