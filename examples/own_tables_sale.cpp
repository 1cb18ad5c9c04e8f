// A Sale with holds and payments in front of a shop's own tables. The hook keeps `products` and
// `orders` in step with the sale, and `stock_source` keeps the sale within the shop's stock.

#include <chrono>
#include <cstdint>
#include <iostream>
#include <string>

#include <seckill/seckill.hpp>
#include <seckill/sqlite.hpp>
#include <seckill/testing/manual_clock.hpp>

namespace {

using namespace seckill;
using namespace std::chrono_literals;

// Runs inside the transaction that stores each change. The sale's id is the product's.
absl::Status update_shop(SqlConnection& db, const SaleRecord& sale, const Change& change) {
  const Order& order = change.order;
  if (!change.has_order()) return absl::OkStatus();

  // An order holds its units while it is live. An expired one takes them again if it is paid late.
  const auto held = [&](OrderState state) { return is_live(state) ? order.quantity : 0; };
  std::int64_t taken = held(order.state) - held(change.previous);
  if (const KeyedCart* old = change.old_cart()) taken = order.quantity - old->quantity;
  // Refunded units come back unless they were written off, as shipped ones are after a chargeback.
  if (change.previous == OrderState::paid)
    taken = change.entry()->written_off ? 0 : -change.entry()->quantity;
  SECKILL_TRY(db.execute("UPDATE products SET stock = stock - ? WHERE id = ? AND stock >= ?",
                         {taken, sale.id, taken}));
  if (db.changed_rows() == 0) return absl::FailedPreconditionError("the shop is out of stock");

  const std::string id = sale.order_id(order.ref());
  if (change.entered(OrderState::placed)) {
    return db.execute("INSERT INTO orders VALUES (?, ?, ?, 'placed')", {id, sale.id, order.buyer});
  }
  return db.execute("UPDATE orders SET status = ? WHERE id = ?", {to_string(order.state), id});
}

// Prints both sides, and fails unless the shop has `expected` units and the sale offers as many.
absl::Status show(const char* event, Sale& sale, Workers& workers, SqlConnection& db,
                  std::int64_t expected) {
  workers.step();
  SECKILL_TRY(sale.drain(10s));
  const auto audit = sale.audit();
  SECKILL_TRY(audit);
  std::int64_t stock = 0;
  SECKILL_TRY(db.select("SELECT stock FROM products", {},
                        [&](const SqlRow& row) { stock = row.integer(0); }));
  std::cout << event << "\n  shop: " << stock << " in stock;";
  SECKILL_TRY(db.select(
      "SELECT buyer, status FROM orders ORDER BY buyer", {},
      [](const SqlRow& row) { std::cout << ' ' << row.bytes(0) << '=' << row.bytes(1); }));
  std::cout << "\n  sale: " << audit->available << " on sale, " << audit->withheld << " withheld, "
            << to_string(audit->diagnosis) << '\n';
  if (stock == expected && audit->available == expected) return absl::OkStatus();
  return absl::InternalError("the sale and the shop disagree");
}

absl::Status tell_story(Sale& sale, Workers& workers, SqlConnection& db, ManualClock& clock) {
  for (const char* buyer : {"ann", "bob"})
    std::cout << buyer << ": " << to_string(sale.buy({buyer}).outcome) << '\n';
  SECKILL_TRY(show("Both hold a unit.", sale, workers, db, 3));

  SECKILL_TRY(sale.begin_payment({"ann"}));
  SECKILL_TRY(sale.confirm_payment({"ann"}, "payment-1"));
  clock.advance(15min);
  SECKILL_TRY(show("Ann pays, and Bob's hold expires.", sale, workers, db, 4));

  SECKILL_TRY(db.execute("UPDATE products SET stock = 1"));
  clock.advance(1s);
  SECKILL_TRY(show("The warehouse cuts the stock to 1.", sale, workers, db, 1));

  SECKILL_TRY(sale.confirm_payment({"bob"}, "payment-2"));
  std::cout << "cy: " << to_string(sale.buy({"cy"}).outcome) << '\n';
  SECKILL_TRY(show("Bob pays late, and gets the last unit.", sale, workers, db, 0));

  SECKILL_TRY(db.execute("UPDATE products SET stock = 3"));
  clock.advance(1s);
  SECKILL_TRY(show("The warehouse finds the missing units.", sale, workers, db, 3));

  clock.advance(1h);
  return sale.erase(10s);  // The shop's own rows stay.
}

absl::Status run() {
  const char* file = "own_tables_sale.db";
  auto db = SqliteConnection::open(file, 5s);
  SECKILL_TRY(db);
  for (const char* sql :
       {"DROP TABLE IF EXISTS orders", "DROP TABLE IF EXISTS products",
        "CREATE TABLE products (id TEXT PRIMARY KEY, stock INTEGER NOT NULL)",
        "CREATE TABLE orders (id TEXT PRIMARY KEY, product_id TEXT, buyer TEXT, status TEXT)",
        "INSERT INTO products VALUES ('lamp', 5)"}) {
    SECKILL_TRY((*db)->execute(sql));
  }

  const auto store = SqliteStore::open(file, {.on_change = update_shop});
  SECKILL_TRY(store);
  const auto products =
      SqliteStockBackend::open(file, {.available = "SELECT stock FROM products WHERE id = :item"});
  SECKILL_TRY(products);
  // With these two, the example need not wait for a hold to expire or for the count to be read.
  ManualClock clock;
  const auto workers = std::make_shared<Workers>(0);
  const auto sale = Sale::open(*store, {.id = "lamp",
                                        .stock = 5,
                                        .journal = "own_tables_sale.journal",
                                        .workers = workers,
                                        .pay_within = 15min,
                                        .clock = clock,
                                        .stock_source = *products,
                                        .reuse_id = true});  // So that it can be run again.
  SECKILL_TRY(sale);
  return tell_story(**sale, *workers, **db, clock);
}

}  // namespace

int main() {
  const absl::Status status = run();
  if (!status.ok()) std::cerr << status << '\n';
  return status.ok() ? 0 : 1;
}
