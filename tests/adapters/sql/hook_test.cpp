#include <atomic>
#include <latch>
#include <stdexcept>
#include <string>

#include "adapters/sql/databases.hpp"
#include "seckill/sale/detail/opening.hpp"
#include "seckill/store/detail/order_rules.hpp"
#include "support/threads.hpp"

namespace seckill::test {
namespace {

// A shop whose hook copies each change into a table of its own, which refuses the state 'never'.
struct HookShop {
  explicit HookShop(const Database& database)
      : db(database.connect()),
        shop(database.backend({.on_change = [this](auto& tx, const auto&, const Change& change) {
          return copy(tx, change);
        }})) {
    must(db->execute("DROP TABLE IF EXISTS copied"));
    create_table();
  }

  void create_table() const {
    must(
        db->execute("CREATE TABLE copied (buyer VARCHAR(9), state VARCHAR(16), note VARCHAR(99),"
                    " CHECK (state <> 'never'))"));
  }

  absl::Status copy(SqlConnection& tx, const Change& change) const {
    const Order& order = change.order;
    const std::string_view insert = "INSERT INTO copied VALUES (?, ?, ?) -- why?";
    SECKILL_TRY(tx.execute(insert, {order.buyer, to_string(order.state), order.payload}));
    if (order.payload == poison && order.state != OrderState::cancelled) {
      if (throws) throw std::runtime_error("no such size");
      return tx.execute("INSERT INTO nowhere VALUES (1)");
    }
    if (order.buyer != "1" || order.state != refused) return absl::OkStatus();
    return tx.execute(insert, {order.buyer, "never", nullptr});
  }

  std::unique_ptr<Sale> open(SaleOptions options) {
    options.on_error = [this](const absl::Status& error) { reported = error; };
    return shop.open(std::move(options));
  }

  // Such as "0 placed;1 paid;".
  std::string copies() const {
    std::string all;
    must(db->select(
        "SELECT buyer, state FROM copied ORDER BY buyer, state", {},
        [&](const SqlRow& row) { all += detail::concat(row.bytes(0), " ", row.bytes(1), ";"); }));
    return all;
  }

  OrderState refused = OrderState::none;  // For buyer 1.
  std::string poison = "poison";          // A payload that it cannot handle.
  bool throws = false;
  absl::Status reported;
  std::unique_ptr<SqlConnection> db;
  Shop shop;
};

TEST_CASE("the hook's table commits with ours, and gets the payload") {
  SECKILL_ON_EVERY_DATABASE();
  HookShop hooked(database);
  const auto sale = hooked.open({.stock = 2});
  const std::string payload = "红色 'XL'? \\x41 🎁";
  CHECK(sale->buy({.buyer = "0", .payload = payload}).outcome == Outcome::queued);
  CHECK(hooked.copies().empty());
  must(sale->confirm_payment({"0"}, "pay"));
  must(sale->add_stock(1, "more"));
  CHECK(hooked.copies() == "0 paid;0 placed;");
  CHECK(text_of(*hooked.db, "SELECT note FROM copied WHERE state = 'paid'") == payload);
}

TEST_CASE(
    "the hook sees a new cart and not a begun payment, and the feed's view keeps the first cart") {
  SECKILL_ON_EVERY_DATABASE();
  HookShop hooked(database);
  const auto sale = hooked.open({.stock = 5, .max_per_buyer = 5});
  CHECK(buy(*sale, 0) == Outcome::queued);
  must(sale->change_order({"0"}, {.key = "c1", .quantity = 4}));
  must(sale->begin_payment({"0"}));
  CHECK(hooked.copies() == "0 placed;0 placed;");
  std::string feed;
  must(hooked.db->select("SELECT kind, quantity FROM seckill_changes WHERE sale = ? ORDER BY seq",
                         {SqlBytes{hooked.shop.id}}, [&](const SqlRow& row) {
                           feed += detail::concat(row.bytes(0), " ", row.integer(1), ";");
                         }));
  CHECK(feed == "order 1;cart_changed 4;payment_begun 4;");
}

TEST_CASE("an order that the hook rejects fails alone, and its unit goes to the next buyer") {
  SECKILL_ON_EVERY_DATABASE();
  HookShop hooked(database);
  hooked.refused = OrderState::placed;
  const auto sale = hooked.open({.stock = 3});
  CHECK(count_buys(*sale, 0, 4) == 3);
  CHECK(settle(*sale).placed == 2);
  CHECK(must(sale->order_state({"1"})) == OrderState::failed);
  CHECK(fails_with(hooked.reported, "the hook rejected 'placed' for buyer '1'"));
  CHECK(count_buys(*sale, 4, 9) == 1);
  CHECK(settle(*sale).placed == 3);
  CHECK(hooked.copies() == "0 placed;1 failed;2 placed;4 placed;");
}

TEST_CASE("a rejected payment is due a refund, and a rejected expiry waits for the hook") {
  SECKILL_ON_EVERY_DATABASE();
  HookShop hooked(database);
  const auto sale = hooked.open({.stock = 3, .max_per_buyer = 3, .pay_within = 900s});
  count_buys(*sale, 0, 2);
  CHECK(sale->buy({"1", "second"}).outcome == Outcome::queued);
  settle(*sale);

  hooked.refused = OrderState::paid;
  absl::StatusOr<Payment> rejected;
  sale->confirm_payment_async({"1"}, "pay-1", [&](auto result) { rejected = std::move(result); });
  CHECK(must(sale->confirm_payment({"0"}, "pay-0")) == Payment::paid);
  CHECK(must(rejected) == Payment::refund_due);
  CHECK(fails_with(hooked.reported, "the hook rejected 'paid'"));

  hooked.refused = OrderState::cancelled;
  CHECK(fails_with(sale->cancel({"1", "second"}), "the hook rejected 'cancelled'"));

  hooked.refused = OrderState::expired;
  hooked.shop.clock.advance(900s);
  must(sale->drain(60s));
  CHECK(must(sale->audit()).diagnosis == Diagnosis::store_failing);
  CHECK(fails_with(hooked.reported, "the hook rejected 'expired'"));
  hooked.refused = OrderState::placed;
  CHECK(settle(*sale).available == 2);
  CHECK(hooked.copies() == "0 paid;0 placed;1 expired;1 placed;1 placed;1 refund_due;");

  CHECK(must(sale->confirm_payment({"1", "second"}, "late")) == Payment::refund_due);
  CHECK(settle(*sale).available == 2);
}

TEST_CASE(
    "an order that breaks the hook waits alone, until it is cancelled or the hook is mended") {
  SECKILL_ON_EVERY_DATABASE();
  HookShop hooked(database);
  hooked.throws = GENERATE(false, true);
  const auto sale = hooked.open({.stock = 4});
  buy(*sale, 0);
  for (const auto* buyer : {"bad", "worse"}) {
    CHECK(sale->buy({.buyer = buyer, .payload = "poison"}).outcome == Outcome::queued);
  }
  buy(*sale, 2);
  CHECK(must(sale->confirm_payment({"2"}, "pay")) == Payment::paid);
  CHECK(hooked.copies() == "0 placed;2 paid;2 placed;");
  CHECK(absl::IsUnavailable(hooked.reported));
  CHECK(fails_with(hooked.reported, "the hook failed on 'placed' for buyer '"));
  CHECK(fails_with(hooked.reported, hooked.throws ? "no such size" : "nowhere"));
  CHECK(must(sale->order_state({"bad"})) == OrderState::queued);

  CHECK(must(sale->cancel({"worse"})) == OrderState::cancelled);
  hooked.poison = "another";
  hooked.shop.clock.advance(2s);
  const Audit audit = settle(*sale);
  CHECK((audit.placed == 2 && audit.available == 1));
  CHECK(hooked.copies() == "0 placed;2 paid;2 placed;bad placed;worse cancelled;");
}

TEST_CASE("a cancel whose hook throws once commits nothing, and its repeat does both") {
  SECKILL_ON_EVERY_DATABASE();
  bool throws = false;
  std::vector<std::string> seen;
  Shop shop(
      database.backend({.on_change = [&](auto&, const SaleRecord& sale, const Change& change) {
        if (throws) throw std::runtime_error("not now");
        seen.push_back(sale.order_id(change.order.ref()));
        return absl::OkStatus();
      }}));
  const auto sale = shop.open({.stock = 1});
  buy(*sale, 0);
  settle(*sale);
  throws = true;
  CHECK(absl::IsUnavailable(sale->cancel({"0"}).status()));
  CHECK(must(sale->order_state({"0"})) == OrderState::placed);
  throws = false;
  CHECK(must(sale->cancel({"0"})) == OrderState::cancelled);
  CHECK(seen == std::vector(2, sale->order_id({"0"})));
}

TEST_CASE("a hook learns how many rows each statement changed") {
  SECKILL_ON_EVERY_DATABASE();
  must(database.connect()->execute("CREATE TABLE shelves (units INTEGER)"));
  std::vector<std::int64_t> counts;
  Shop shop(database.backend({.on_change = [&](SqlConnection& db, const auto&, const auto&) {
    const auto count = [&](std::string_view sql, std::initializer_list<SqlValue> params) {
      must(db.execute(sql, params));
      counts.push_back(db.changed_rows());
    };
    count("INSERT INTO shelves VALUES (1), (2), (3)", {});
    count("UPDATE shelves SET units = units WHERE units > ?", {std::int64_t{1}});
    count("UPDATE shelves SET units = 0 WHERE units > ?", {std::int64_t{9}});
    count("DELETE FROM shelves WHERE units = 1", {});
    return absl::OkStatus();
  }}));
  const auto sale = shop.open({.stock = 1});
  buy(*sale, 0);
  settle(*sale);
  CHECK(counts == std::vector<std::int64_t>{3, 2, 0, 1});
}

TEST_CASE("the hook sees each payment that must go back") {
  SECKILL_ON_EVERY_DATABASE();
  std::string seen;
  Shop shop(database.backend({.on_change = [&](auto&, const auto&, const Change& change) {
    seen += detail::concat(to_string(change.kind), change.entry() ? "+entry " : " ");
    return absl::OkStatus();
  }}));
  const auto sale = shop.open({.stock = 3, .max_per_buyer = 3});
  CHECK(sale->buy({.buyer = "0", .quantity = 3}).outcome == Outcome::queued);
  must(sale->confirm_payment({"0"}, "first"));
  must(sale->confirm_payment({"0"}, "second"));
  must(sale->refund({"0"}, {.key = "one", .quantity = 1}));
  must(sale->pause());
  CHECK(seen == "order order payment+entry units_returned+entry ");
  CHECK(text_of(*database.connect(),
                "SELECT MIN(quantity) FROM seckill_ledger WHERE sale = ? AND state = 'due'",
                {SqlBytes{shop.id}}) == "1");
}

TEST_CASE("a hook whose table is missing delays orders and fails none") {
  SECKILL_ON_EVERY_DATABASE();
  HookShop hooked(database);
  must(hooked.db->execute("DROP TABLE copied"));
  const auto sale = hooked.open({.stock = 2});
  count_buys(*sale, 0, 2);
  hooked.shop.workers->step();
  CHECK(fails_with(hooked.reported, "copied"));
  CHECK(hooked.shop.feed().empty());
  hooked.create_table();
  hooked.shop.clock.advance(2s);
  CHECK(settle(*sale).placed == 2);
  CHECK(hooked.copies() == "0 placed;1 placed;");
}

TEST_CASE("an order that the hook cannot place can be cancelled") {
  SECKILL_ON_EVERY_DATABASE();
  Shop shop(
      database.backend({.on_change = [](SqlConnection&, const SaleRecord&, const Change& change) {
        const bool moves_stock = is_live(change.order.state) != is_live(change.previous);
        return moves_stock ? absl::InternalError("no products") : absl::OkStatus();
      }}));
  const auto sale = shop.open({.stock = 1, .on_error = [](const absl::Status&) {}});
  CHECK(sale->buy({"A"}).outcome == Outcome::queued);
  CHECK(must(sale->cancel({"A"})) == OrderState::cancelled);
}

TEST_CASE("an outage under the hook delays orders and fails none") {
  SECKILL_ON_EVERY_SERVER();
  int outages = 3;
  Shop shop(database.backend({.on_change = [&](SqlConnection& db, const auto&, const auto&) {
    if (outages == 0) return absl::OkStatus();
    --outages;
    return db.execute(database.is_postgres() ? "SELECT pg_terminate_backend(pg_backend_pid())"
                                             : "KILL CONNECTION_ID()");
  }}));
  const auto sale = shop.open({.stock = 2});
  count_buys(*sale, 0, 2);
  CHECK(settle(*sale).placed == 2);
  CHECK(outages == 0);
}

TEST_CASE("a failure that the hook hides on PostgreSQL does not pass for a commit") {
  Shop shop(postgres().backend({.on_change = [](SqlConnection& db, const auto&, const auto&) {
    db.execute("SELECT 1 / 0").IgnoreError();
    return absl::OkStatus();
  }}));
  auto sale = shop.open({.stock = 1});
  buy(*sale, 0);
  CHECK(fails_with(sale->confirm_payment({"0"}, "pay"), "transaction is aborted"));
  CHECK(sale->stats().backlog == 1);
  shop.crash(sale);
}

TEST_CASE("a deadlock is retried, even if the hook hides it") {
  SECKILL_ON_EVERY_SERVER();
  const auto db = database.connect();
  must(db->execute("CREATE TABLE counters (id INTEGER PRIMARY KEY, hits INTEGER)"));
  must(db->execute("INSERT INTO counters VALUES (0, 0), (1, 0)"));
  std::latch each_holds_one(2);
  std::atomic<int> runs = 0;
  const auto hook = [&](SqlConnection& tx, const SaleRecord& sale, const Change&) {
    const std::string_view hit = "UPDATE counters SET hits = hits + 1 WHERE id = ?";
    SECKILL_TRY(tx.execute(hit, {sale.uid}));
    if (++runs <= 2) each_holds_one.arrive_and_wait();
    tx.execute(hit, {1 - sale.uid}).IgnoreError();
    return absl::OkStatus();
  };
  const auto store = must(database.open(database.url(), {.timeout = 60s, .on_change = hook}));
  std::atomic<int> placed = 0;
  race(2, [&](int index) {
    SaleRecord sale = detail::new_sale({.id = detail::concat("deadlock-", index), .stock = 1});
    sale.uid = index;
    const Order order{.buyer = "ann", .quantity = 1};
    if (store->create(sale, {}).ok() && detail::place_orders(*store, sale, {&order, 1}).ok())
      ++placed;
  });
  CHECK(placed == 2);
  CHECK(runs >= 3);
  CHECK(text_of(*db, "SELECT SUM(hits) FROM counters") == "4");
}

}  // namespace
}  // namespace seckill::test
