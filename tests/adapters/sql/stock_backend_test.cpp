#include <algorithm>
#include <csignal>
#include <deque>
#include <future>
#include <string>
#include <vector>

#include "adapters/sql/own_shop.hpp"
#include "seckill/adapters/sql/detail/shop_statement.hpp"
#include "seckill/testing/stock_backend_conformance.hpp"
#include "support/proxy.hpp"

namespace seckill::test {
namespace {

// Stores one batch for product 1, and returns the first letter of each answer. "-" is sold_out.
std::string store_batch(StockBackend& backend, std::vector<Purchase> purchases) {
  const Line line{"1"};
  for (Purchase& purchase : purchases) purchase.lines = {&line, 1};
  std::string letters;
  for (const Bought answer : must(backend.store(purchases))) {
    letters += answer == Bought::sold_out ? '-' : to_string(answer)[0];
  }
  return letters;
}

TEST_CASE("a shop's statement is widened only where that keeps its meaning") {
  using detail::sql::ShopStatement;
  using enum ShopStatement::Field;
  using enum ShopStatement::Repeat;
  const auto for_two = [](ShopStatement::Repeat repeat, std::string_view sql) {
    const auto statement = must(ShopStatement::parse("sql", sql, {}, {buyer, key}, repeat));
    return statement.text(std::min<std::size_t>(statement.width(), 2));
  };
  CHECK(for_two(in_lists, "a IN (:item) AND b in ( :buyer ); -- end") ==
        "a IN (?) AND b in ( ?, ? )");
  CHECK(for_two(in_lists, "b IN (:buyer) AND k = :key") == "b IN (?) AND k = ?");
  CHECK(for_two(in_lists, "b NOT IN (:buyer)") == "b NOT IN (?)");
  CHECK(for_two(values_row, "VALUES (f(:buyer::int), ':no)' /* :no */) ON CONFLICT") ==
        "VALUES (f(?::int), ':no)' /* :no */), (f(?::int), ':no)' /* :no */) ON CONFLICT");
  CHECK(for_two(values_row, "VALUES (:buyer), (:key)") == "VALUES (?), (?)");
  CHECK(for_two(values_row, "VALUES ((SELECT 1), :buyer)") == "VALUES ((SELECT 1), ?)");
  CHECK(for_two(values_row, "VALUES (:buyer) ON DUPLICATE KEY UPDATE n = VALUES(n)") ==
        "VALUES (?), (?) ON DUPLICATE KEY UPDATE n = VALUES(n)");
}

TEST_CASE("a name in any kind of quotation or comment is not a parameter of a shop's statement") {
  using detail::sql::ShopStatement;
  const std::string skipped = GENERATE("E'it\\'s :no'", "$$it's :no$$", "$a$ $$ :no $a$", "`:no`",
                                       "/* /* */ :no */", "/* see shop/*.sql */");
  const auto statement = must(ShopStatement::parse("sql", "SELECT " + skipped + " :item, 1"));
  CHECK(statement.text() == "SELECT " + skipped + " ?, 1");
}

TEST_CASE("the SQL backend passes the conformance checks, in batches and one order at a time") {
  SECKILL_ON_EVERY_DATABASE();
  const OwnShop shop(database, 100);
  SqlStockOptions options = shop_statements();
  const bool with_outbox = GENERATE(false, true);
  shop.run("CREATE TABLE outbox (buyer VARCHAR(64))");
  options.unique_index = GENERATE(false, true);
  if (options.unique_index) shop.run("CREATE UNIQUE INDEX one_each ON orders (buyer)");
  if (with_outbox) options.after_insert = {"INSERT INTO outbox VALUES (:buyer)"};
  for (const auto& failure : check_stock_backend(*must(open_backend(shop.url, options)), "1")) {
    FAIL_CHECK(failure);
  }
  CHECK((shop.stock() == 0 && shop.number("SELECT SUM(units) FROM orders") == 100));
  CHECK(shop.number("SELECT COUNT(*) FROM outbox") == (with_outbox ? 99 : 0));
}

TEST_CASE("a large batch with repeats and bad orders is sold in order") {
  SECKILL_ON_EVERY_DATABASE();
  const OwnShop shop(database, 600);
  SqlStockOptions options = shop_statements();
  options.unique_index = GENERATE(false, true);
  if (options.unique_index) shop.run("CREATE UNIQUE INDEX one_each ON orders (buyer)");
  std::vector<std::string> rejections;
  options.on_rejected = [&](const Purchase& purchase, const absl::Status& why) {
    CHECK(fails_with(why, "in statement 'insert'"));
    rejections.emplace_back(purchase.buyer);
  };
  const auto backend = must(open_backend(shop.url, options));
  CHECK(store_batch(*backend, {{"300"}, {"690"}}) == "ss");
  std::deque<std::string> buyers;
  std::vector<Purchase> batch;
  while (batch.size() < 700) batch.push_back({buyers.emplace_back(std::to_string(batch.size()))});
  batch[5].payload = batch[400].payload = "nowhere";
  batch[9] = {"8", "another key"};

  std::string expected = std::string(602, 's') + std::string(98, '-');
  expected[5] = expected[400] = 'r';
  expected[9] = expected[300] = expected[690] = 'd';
  CHECK(store_batch(*backend, batch) == expected);
  CHECK(rejections == std::vector<std::string>{"5", "400"});
  CHECK((shop.stock() == 0 && shop.orders() == 600));

  shop.run("DELETE FROM orders");
  shop.run("UPDATE products SET stock = 1000");
  const std::vector<Purchase> good(batch.begin() + 10, batch.begin() + 399);
  CHECK(store_batch(*backend, good) == std::string(389, 's'));
  CHECK(store_batch(*backend, {{"new"}, {"10"}, batch[5]}) == "sdr");
  CHECK((shop.stock() == 610 && shop.orders() == 390));
}

TEST_CASE("a buyer's text stays text, and text that the table cannot hold harms nobody else") {
  SECKILL_ON_EVERY_DATABASE();
  const OwnShop shop(database, 100);
  if (database.name == "mysql") {
    shop.run("ALTER TABLE orders CONVERT TO CHARACTER SET " +
             std::string(GENERATE("utf8mb4", "utf8mb3", "latin1")));
  }
  const auto backend = must(open_backend(shop.url));
  const std::string injection = "x'); DELETE FROM orders; -- :item ?";
  for (const std::string& odd : {std::string("b\xff"), std::string("c\0d", 3),
                                 std::string("e\xf0\x9f\x91\x9f"), std::string(255, 'f')}) {
    CAPTURE(odd);
    const std::string buyer = std::to_string(shop.orders());
    const std::string letters = store_batch(*backend, {{buyer}, {odd}});
    CHECK((letters == "ss" || letters == "sr"));
    CHECK(store_batch(*backend, {{odd}}) == (letters == "ss" ? "d" : "r"));
  }
  CHECK(store_batch(*backend, {{injection, injection, 1, injection}}) == "s");
  CHECK(text_of(*shop.db, "SELECT address FROM orders WHERE buyer = ?", {injection}) == injection);
  CHECK(shop.stock() + shop.orders() == 100);
}

TEST_CASE("keys tell a buyer's orders apart, and the shop's own constraints reject") {
  SECKILL_ON_EVERY_DATABASE();
  const OwnShop shop(database, 10);
  SqlStockOptions options = shop_statements();
  options.count_orders += " AND request IN (:key)";
  const auto backend = must(open_backend(shop.url, options));
  CHECK(store_batch(*backend, {{"ann", "1"}, {"bob", "2"}}) == "ss");
  CHECK(store_batch(*backend, {{"ann", "2"}, {"bob", "1"}, {"ann", "2"}, {"bob", "2"}}) == "ssdd");
  shop.run("DELETE FROM orders WHERE request = '2'");
  shop.run("CREATE UNIQUE INDEX one_each ON orders (buyer)");
  CHECK(store_batch(*backend, {{"ann", "3"}, {"cy", "3"}}) == "rs");
}

TEST_CASE("a constraint that is checked at the commit rejects only its own order") {
  SECKILL_ON(&test::postgres, &test::sqlite);
  const OwnShop shop(database, 10);
  shop.run("CREATE TABLE users (name VARCHAR(64) PRIMARY KEY)");
  shop.run("INSERT INTO users VALUES ('ann'), ('cy')");
  shop.run("CREATE TABLE mail (buyer VARCHAR(64) REFERENCES users DEFERRABLE INITIALLY DEFERRED)");
  SqlStockOptions options = shop_statements();
  options.after_insert = {"INSERT INTO mail VALUES (:buyer)"};
  CHECK(store_batch(*must(open_backend(shop.url, options)), {{"ann"}, {"bob"}, {"cy"}}) == "srs");
  CHECK((shop.stock() == 8 && shop.orders() == 2));
}

TEST_CASE("a mistaken statement is an error that names it, and sells nothing") {
  SECKILL_ON_EVERY_DATABASE();
  const OwnShop shop(database, 10);
  using Statement = std::string SqlStockOptions::*;
  const auto error_with = [&](Statement statement, const char* sql) -> absl::Status {
    SqlStockOptions options = shop_statements();
    options.*statement = sql;
    absl::Status cause;
    options.on_rejected = [&](const Purchase&, const absl::Status& why) { cause = why; };
    const auto backend = open_backend(shop.url, options);
    SECKILL_TRY(backend);
    const Line line{"1"};
    const Purchase purchase{.buyer = "ann", .lines = {&line, 1}};
    SECKILL_TRY((*backend)->store({&purchase, 1}));
    return cause;
  };
  using O = SqlStockOptions;
  for (const auto& [statement, sql, message] : {
           std::tuple{&O::available, " ; ", "'available' must be a SQL statement"},
           {&O::available, "SELECT stock FROM products WHERE id = :id", "cannot use :id"},
           {&O::available, "SELECT stok FROM products", "in statement 'available'"},
           {&O::available, "SELECT stock FROM products WHERE id = 2", "returned 0 for item '1'"},
           {&O::count_orders, "SELECT COUNT(*) FROM orders", "'count_orders' must use :buyer"},
           {&O::count_orders, "SELECT 1 FROM orders WHERE buyer = :buyer", "must return one row"},
           {&O::count_orders, "SELECT COUNT(*) FROM orders WHERE request = :buyer", "not find"},
           {&O::insert, "", "'insert' must be a SQL statement"},
           {&O::insert, "INSERT INTO sales VALUES (:buyer)", "in statement 'insert'"},
           {&O::deduct, "UPDATE products SET stock = stock - 1", "'deduct' must use :quantity"},
           {&O::deduct, "UPDATE products SET stock = stock + :quantity", "from 10 to 9, but"},
       }) {
    const absl::Status status = error_with(statement, sql);
    CAPTURE(sql, status);
    CHECK(fails_with(status, message));
  }
  CHECK((shop.stock() == 10 && shop.orders() == 0));

  SqlStockOptions upsert = shop_statements();
  upsert.insert += " ON CONFLICT DO NOTHING";
  upsert.unique_index = true;
  CHECK(fails_with(open_backend(shop.url, upsert), "'insert' that fails on a conflict"));
}

TEST_CASE("a backend with one statement is a stock source, and a negative count sells nothing") {
  SECKILL_ON_EVERY_DATABASE();
  const OwnShop shop(database, -3);
  const auto source = must(open_backend(shop.url, {.available = shop_statements().available}));
  CHECK(must(source->available("1")) == -3);
  CHECK(must(StockReconciler(source, "1").reconcile()) == Drift{});
  CHECK(absl::IsNotFound(source->available("2").status()));
  CHECK(fails_with(source->store({}), "'insert' is needed"));
  const auto backend = must(open_backend(shop.url));
  CHECK(store_batch(*backend, {{"ann"}, {"bob"}}) == "--");
  CHECK(absl::IsInvalidArgument(backend->store(std::array{Purchase{"no line"}}).status()));
  CHECK(shop.stock() == -3);
}

TEST_CASE("the SQLite backend creates no file") {
  const TempDir dir;
  CHECK(fails_with(open_backend(dir / "typo.db"), "typo.db"));
  CHECK(std::filesystem::is_empty(dir.path()));
}

TEST_CASE("a hundred gates share four connections, as a user without DDL rights") {
  SECKILL_ON_EVERY_SERVER();
  const OwnShop shop(database, 1);
  const bool postgres = database.is_postgres();
  const std::string user = postgres ? "clerk" : "clerk@'127.0.0.1'";
  shop.run("CREATE USER " + user + (postgres ? " PASSWORD" : " IDENTIFIED BY") + " 'pencil'");
  shop.run("GRANT SELECT, UPDATE ON products TO " + user);
  shop.run("GRANT SELECT, INSERT ON orders TO " + user);
  const auto backend = must(open_backend(database.url({"clerk", "pencil", shop.login.database})));

  std::vector<std::unique_ptr<StockGate>> gates;
  for (int id = 100; id < 200; ++id) {
    shop.run("INSERT INTO products VALUES (" + std::to_string(id) + ", 1)");
    gates.push_back(must(StockGate::open(backend, {.item = std::to_string(id), .timeout = 1min})));
  }
  for (const auto& gate : gates) gate->buy_async({"ann"}, [](Bought) {});
  for (const auto& gate : gates) must(gate->shutdown(1min));
  CHECK((shop.orders() == 100 && shop.number("SELECT SUM(stock) FROM products") == 1));
  const std::int64_t connections = shop.number(
      postgres ? "SELECT COUNT(*) FROM pg_stat_activity WHERE usename = 'clerk'"
               : "SELECT COUNT(*) FROM information_schema.processlist WHERE user = 'clerk'");
  CHECK((connections >= 1 && connections <= 4));
}

// Repeats the purchase for as long as it is told to.
Bought insist(StockGate& gate, const Purchase& purchase) {
  Bought answer = Bought::busy;
  eventually([&] {
    answer = gate.buy(purchase);
    return answer != Bought::busy && answer != Bought::in_doubt;
  });
  return answer;
}

TEST_CASE("a gate's commit whose reply is lost sells nothing twice") {
  SECKILL_ON_EVERY_SERVER();
  const OwnShop shop(database, 2);
  Proxy proxy(database.server->port());
  const std::string url = database.url(
      {.database = shop.login.database, .port = proxy.port(), .options = "?sslmode=disable"});
  const auto gate = must(StockGate::open(must(open_backend(url)), {.item = "1"}));
  for (const char* buyer : {"ann", "bob"}) {
    // Without its NUL, the word would also match PostgreSQL's "READ COMMITTED".
    proxy.cut_reply_to(std::string("COMMIT", database.is_postgres() ? 7 : 6));
    CHECK(insist(*gate, {buyer}) == Bought::duplicate);
  }
  CHECK((insist(*gate, {"cy"}) == Bought::sold_out && proxy.cuts() == 2));
  CHECK((shop.stock() == 0 && shop.orders() == 2));
}

TEST_CASE("a gate outlives a locked row and a killed server") {
  SECKILL_ON_EVERY_SERVER();
  OwnShop shop(database, 3);
  const auto gate = must(StockGate::open(must(open_backend(shop.url)),
                                         {.item = "1", .reconcile_every = 1h, .timeout = 500ms}));
  shop.run("BEGIN");
  shop.run("UPDATE products SET stock = stock - 1");
  CHECK(gate->buy({"ann"}) == Bought::in_doubt);
  CHECK(gate->buy({"bob"}) == Bought::busy);
  shop.run("COMMIT");
  CHECK(insist(*gate, {"ann"}) == Bought::duplicate);
  eventually([&] { return gate->stats().last_error.ok(); });

  database.server->kill();
  CHECK(gate->buy({"bob"}) == Bought::in_doubt);
  CHECK(gate->buy({"cy"}) == Bought::busy);
  CHECK(!contains(gate->stats().last_error.ToString(), shop.login.password));
  database.server->start();
  CHECK(insist(*gate, {"bob"}) <= Bought::duplicate);
  CHECK(insist(*gate, {"cy"}) == Bought::sold_out);
  shop.db = database.connect(shop.login);
  CHECK((shop.stock() == 0 && shop.orders() == 2));
}

}  // namespace
}  // namespace seckill::test
