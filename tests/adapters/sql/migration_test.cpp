#include <array>
#include <cstdint>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "adapters/sql/databases.hpp"
#include "adapters/sql/tap.hpp"
#include "seckill/adapters/sql/detail/migration.hpp"
#include "seckill/adapters/sql/detail/schema.hpp"
#include "seckill/adapters/sql/detail/version2.hpp"
#include "seckill/core/detail/percent.hpp"
#include "support/threads.hpp"
#include "support/version2.hpp"

namespace seckill::test {
namespace {

constexpr std::string_view odd_bytes("\xff\0'", 3);

void run_script(SqlConnection& db, std::string_view script) {
  while (!script.empty()) must(db.execute(detail::take_until(script, ";\n")));
}

// All rows of a query, as text.
std::string dump(SqlConnection& db, const std::string& sql) {
  std::string text;
  must(db.select(sql, {}, [&](const SqlRow& row) {
    for (int column = 0; column < 12; ++column) {
      text += detail::concat(row.is_null(column) ? "null" : row.bytes(column), "|");
    }
    text += '\n';
  }));
  return detail::percent_encoded(text);
}

// A database as 0.1 left it, or with version 2, as 0.2 did.
struct OldDatabase {
  OldDatabase(const Database& chosen, const std::string& name, int version = 1)
      : database(chosen), login(chosen.create(name)), db(chosen.connect(login)) {
    run_script(*db, read_file(in_repository(detail::concat("tests/fixtures/sql-v", version, "/",
                                                           database.name, ".sql"))));
  }

  // What the 0.1 manual invites users to read. A restock is no longer an order.
  std::string readable() const {
    return dump(*db,
                "SELECT sale, uid, initial_stock, max_per_buyer, deduct, pay_within, stock,"
                " available, seq, changed_at FROM seckill_sales ORDER BY sale") +
           dump(*db,
                "SELECT sale, buyer, order_key, quantity, state, seq, created_at, changed_at,"
                " deadline, payment_id, retakes, payload FROM seckill_orders"
                " WHERE state <> 'none' ORDER BY sale, seq") +
           dump(*db,
                "SELECT sale, seq, buyer, previous, state, changed_at, deadline, payment_id,"
                " retakes FROM seckill_changes ORDER BY sale, seq");
  }

  absl::StatusOr<std::shared_ptr<OrderStore>> open(const SqlOptions& options = {}) const {
    return database.open(database.url(login), options);
  }

  bool has_old_tables() const { return db->execute("SELECT 1 FROM seckill_v1_orders").ok(); }

  Database database;
  SqlServer::Login login;
  std::unique_ptr<SqlConnection> db;
};

// Opens sale "gig" with its journal, and checks all that 0.1 did to it.
void check_gig(const std::shared_ptr<OrderStore>& store) {
  const std::vector<Change> feed = must(store->changes("gig", 0, 100));
  const SaleRecord row = must(store->read("gig", {})).sale;
  REQUIRE(feed.size() == 21);
  std::uint64_t digest = 0;
  for (const Change& change : feed)
    CHECK(change.digest == (digest = change.added_to(digest, 1001)));
  CHECK(row.digest == digest);
  CHECK(row.orders == std::array<std::int64_t, order_state_count>{0, 0, 2, 2, 3, 1, 1, 1, 0});
  CHECK((row.tombstones == 1 && feed[15].order.tombstone));
  CHECK((row.ledger_entries == 1 && row.refunds_due == 1 && row.highest_cap == 2));
  CHECK(row.settings == Settings{.max_per_buyer = 2, .pay_within = 900s});
  CHECK((feed[16].is_restock() && feed[16].adjustment()->item.stock == 15));
  CHECK((feed[19].order.retakes == 1 && feed[19].order.number == 6));

  Shop shop({"old", [&](const TempDir&) { return store; }});
  shop.clock.set(900s);
  write_file(shop.dir / "journal",
             Process::run({"gzip", "-dc", in_repository("tests/fixtures/sql-v1/gig.journal.gz")},
                          shop.dir / "unpacked"));
  const auto sale = shop.open({.id = "gig", .stock = 10, .max_per_buyer = 2, .pay_within = 900s});
  const Audit audit = settle(*sale);
  CHECK((audit.stock == 15 && audit.paid == 3 && audit.placed == 5 && audit.available == 7));
  using enum OrderState;
  const std::map<std::string, OrderState> states{
      {"ann", paid},   {"bob", cancelled}, {"cy", expired}, {"dee", refund_due}, {"eve", cancelled},
      {"fay", placed}, {"hal", failed},    {"ivy", placed}, {"jo", placed}};
  for (const auto& [buyer, state] : states) CHECK(must(sale->order_state({buyer})) == state);
  CHECK(must(sale->orders_of("ann")).at(0).payload == "size 42");
  CHECK(must(sale->orders_of("kim")).at(0).payload == std::string(300, 'k'));
  CHECK(must(sale->confirm_payment({odd_bytes, odd_bytes}, odd_bytes)) == Payment::already_paid);
  CHECK(sale->buy({"gus", "late"}).outcome == Outcome::duplicate);
  CHECK(sale->buy({"ann", "more"}).outcome == Outcome::quota_exceeded);

  const std::vector<RefundDue> owed = must(sale->refunds_due());
  REQUIRE(owed.size() == 1);
  CHECK(owed[0] == *feed[11].entry());
  CHECK((owed[0].number == 12 && owed[0].order_id == sale->order_id({"dee"})));
  CHECK(must(sale->confirm_payment({"dee"}, "pay-dee")) == Payment::refund_due);
  CHECK(must(sale->confirm_payment({"eve"}, "pay-eve")) == Payment::refunded);
  must(sale->confirm_refund({"dee"}, "pay-dee", owed[0].refund_key));
  CHECK(must(sale->refunds_due()).empty());
  must(sale->add_stock(5, "more"));

  std::string since;
  must(ChangeFeed(store, "gig", 20).poll([&](std::span<const Change> changes) {
    for (const Change& change : changes) since += change.order.buyer + " ";
    return absl::OkStatus();
  }));
  CHECK(since == "ivy jo kim dee ");
  shop.clock.advance(900s);
  CHECK(settle(*sale).available == 12);
}

TEST_CASE("sales that 0.1 left open whole, and its tables stay readable") {
  SECKILL_ON_EVERY_DATABASE();
  const OldDatabase old(database, "old_whole");
  const std::string before = old.readable();
  auto store = must(old.open());
  CHECK(old.readable() == before);
  CHECK(!old.has_old_tables());
  // 0.1 runs this before any write, and the other when it starts.
  CHECK(!old.db->execute("SELECT epoch FROM seckill_sales").ok());
  CHECK(text_of(*old.db, "SELECT MAX(version) FROM seckill_schema") == "3");
  check_gig(store);

  Shop shop({"old", [&](const TempDir&) { return store; }});
  const auto door = shop.open({.id = "door", .stock = 2, .deduct = Deduct::on_payment});
  CHECK(must(door->confirm_payment({"bob"}, "pay")) == Payment::paid);
  CHECK(settle(*door).available == 0);
  CHECK(count_buys(*shop.open({.id = "idle", .stock = 3}, "idle"), 0, 5) == 3);
}

// Upgrades the database with one process after another, each of which is killed one statement later
// than the last. Returns how many were killed.
int kills_until_upgraded(const OldDatabase& old) {
  int kills = 0;
  for (int allowed = 1;; ++allowed, ++kills) {
    REQUIRE(kills < 1000);
    int left = allowed;
    const auto kill_in_time = [&](auto& link, auto sql, auto run) {
      absl::Status status = run();
      if (sql == "COMMIT") allowed = 0;  // The next step, too, is cut short at every point.
      if (--left == 0) link.reset();
      return status;
    };
    const auto store = Tap::open(old.database, old.login, kill_in_time, /*reconnects=*/false);
    if (store.ok()) return kills;
    REQUIRE(absl::IsCancelled(store.status()));
  }
}

TEST_CASE("an upgrade that is killed after each statement in turn loses nothing") {
  SECKILL_ON_EVERY_DATABASE();
  const OldDatabase old(database, "old_killed");
  const std::string before = old.readable();
  CHECK(kills_until_upgraded(old) > 50);
  CHECK(old.readable() == before);
  CHECK(!old.has_old_tables());
  check_gig(must(old.open()));
}

void check_gig_of_version_2(const Database& database, const std::shared_ptr<OrderStore>& store) {
  Shop shop({"old", [&](const TempDir&) { return store; }});
  shop.clock.set(900s);
  const auto journal = in_repository("tests/fixtures/sql-v2/" + database.name + ".journal.gz");
  write_file(shop.dir / "journal", Process::run({"gzip", "-dc", journal}, shop.dir / "unpacked"));
  CHECK(must(store->changes("gig", 0, 100)).size() == 24);
  check_version_2(*shop.open(options_of_version_2()));
  CHECK(must(store->read("gig", {})).sale.settings.closes_at == WallTime(48h));
}

TEST_CASE("a sale that 0.2 left opens whole, though the upgrade is killed after each statement") {
  SECKILL_ON_EVERY_DATABASE();
  const OldDatabase old(database, "two_killed", 2);
  const std::string before = old.readable();
  CHECK(kills_until_upgraded(old) > 30);
  CHECK(old.readable() == before);
  // 0.2 reads this column in every transaction, and the version when it starts.
  CHECK(!old.db->execute("SELECT request FROM seckill_sales").ok());
  CHECK(text_of(*old.db, "SELECT MIN(version) FROM seckill_schema") == "3");
  const auto store = must(old.open());
  check_gig_of_version_2(database, store);
  for (const std::string& failure : check_order_store(*store)) FAIL_CHECK(failure);
}

TEST_CASE("a sale of 0.1 gets its hours from the first options, and no admin acts before that") {
  SECKILL_ON_EVERY_DATABASE();
  const OldDatabase old(database, "old_unopened");
  Shop shop({"old", [&](const TempDir&) { return must(old.open()); }});
  shop.id = "gig";
  CHECK(absl::IsDeadlineExceeded(shop.admin(1ms).remove_stock(1, "cut")));
  const auto sale = shop.open({.stock = 10, .max_per_buyer = 2, .opens_at = WallTime(9000h)});
  CHECK(sale->buy({"new"}).outcome == Outcome::not_open);
}

TEST_CASE("a backup of 0.1 that is upgraded again gives the same order ids") {
  SECKILL_ON_EVERY_DATABASE();
  const auto id_in = [&](const std::string& name) {
    return must(SaleAdmin::open(must(OldDatabase(database, name).open()), "gig")).order_id({"ann"});
  };
  CHECK(id_in("old_first") == id_in("old_again"));
}

TEST_CASE("instances that start together upgrade a large sale once", "[.slow]") {
  SECKILL_ON_EVERY_DATABASE();
  const OldDatabase old(database, "old_contested");
  // 21 × 21 × 21 buyers order, and all pay, which for most is on a later page of the feed.
  const std::string number = "(a.seq + 21 * b.seq + 441 * c.seq - 462)";
  std::string buyer = database.server ? number : "CAST(" + number + " AS BLOB)";
  if (database.is_postgres()) buyer = "int8send" + number;
  const auto insert = [&](const std::string& into, const std::string& values) {
    must(old.db->execute(detail::concat(
        "INSERT INTO seckill_", into, " SELECT s.sale, ", buyer, ", a.order_key, ", values,
        " FROM seckill_sales s, keyless a, keyless b, keyless c WHERE s.uid = 1003")));
  };
  must(old.db->execute(
      "CREATE TABLE keyless AS SELECT c.seq, o.order_key FROM seckill_changes c, seckill_orders o,"
      " seckill_sales s WHERE s.uid = 1001 AND c.sale = s.sale AND o.quantity = 2"));
  const std::string changes =
      "changes (sale, buyer, order_key, seq, previous, state, payment_id, changed_at, retakes)";
  insert(changes, number + ", 'none', 'placed', a.order_key, 0, 0");
  insert(changes, number + " + 9261, 'placed', 'paid', s.sale, 0, 0");
  insert(
      "orders (sale, buyer, order_key, seq, quantity, state, payment_id, payload, created_at,"
      " changed_at, retakes)",
      number + " + 9261, 1, 'paid', s.sale, s.sale, 0, 0, 0");
  must(old.db->execute(
      "UPDATE seckill_sales SET initial_stock = 9264, stock = 9264, seq = 18522 WHERE uid = 1003"));
  const std::string before = old.readable();

  std::array<absl::Status, 4> opened;
  race(4, [&](int index) {
    opened.at(static_cast<std::size_t>(index)) = old.open({.timeout = 60s}).status();
  });
  for (const absl::Status& status : opened) CHECK(status.ToString() == "OK");
  CHECK((old.readable() == before));
  const Tally tally = must(must(old.open())->tally("idle"));
  CHECK((tally.paid == 9261 && tally.placed == 0 && tally.sale.count(OrderState::paid) == 9261));
}

TEST_CASE("an upgrade waits for a transaction of 0.1, and keeps what that commits") {
  SECKILL_ON_EVERY_DATABASE();
  const OldDatabase old(database, "old_busy");
  must(old.db->execute("BEGIN"));
  must(old.db->execute("UPDATE seckill_sales SET epoch = 77 WHERE uid = 1003"));
  CHECK(absl::IsUnavailable(old.open({.timeout = 100ms}).status()));
  must(old.db->execute("COMMIT"));
  CHECK(must(must(old.open())->read("idle", {})).sale.tenure == 77);
}

TEST_CASE("an instance outwaits its timeout for the upgrade's lock while the holder gets on") {
  SECKILL_ON_EVERY_DATABASE();
  const OldDatabase old(database, "old_slow");
  int timeouts = 0;
  int commits = 0;  // After each of the three sales has moved, the next step times out.
  const auto store = Tap::open(database, old.login, [&](auto& link, auto sql, auto run) {
    if (sql == "COMMIT") ++commits;
    if (sql != "BEGIN" || commits != timeouts + 2 || timeouts == 3) return run();
    ++timeouts;
    link.reset();
    return absl::UnavailableError("timed out");
  });
  CHECK(timeouts == 3);
  check_gig(must(store));
}

TEST_CASE("a user's view follows the upgrade, or on PostgreSQL stops it by name") {
  SECKILL_ON_EVERY_DATABASE();
  const OldDatabase old(database, "old_viewed");
  must(old.db->execute("CREATE VIEW takings AS SELECT * FROM seckill_orders WHERE state = 'paid'"));
  if (database.is_postgres()) {
    CHECK(fails_with(old.open(), "takings"));
    CHECK(old.db->execute("SELECT epoch FROM seckill_sales").ok());
  } else {
    must(must(Sale::resume(must(old.open()), {.id = "gig", .journal = no_journal}))
             ->refund({"ann"}));
    CHECK(text_of(*old.db, "SELECT COUNT(*) FROM takings") == "2");
  }
}

TEST_CASE("an old feed with a gap stops the upgrade, and is kept") {
  const OldDatabase old(sqlite(), "old_damaged");
  must(old.db->execute("DELETE FROM seckill_changes WHERE seq = 9"));
  CHECK(fails_with(old.open(), "sale 'gig' cannot be upgraded"));
  CHECK(text_of(*old.db, "SELECT COUNT(*) FROM seckill_v1_changes WHERE seq > 9") == "12");
}

// Set SECKILL_WRITE_SCHEMA to write the scripts under docs/schema anew.
std::string documented(const std::string& name, const detail::sql::Script& statements) {
  std::string script =
      "-- Generated by tests/adapters/sql/migration_test.cpp. See "
      "../reference/storage.md.\nBEGIN;\n";
  for (const std::string& statement : statements) script += statement + ";\n";
  script += "COMMIT;\n";
  const std::filesystem::path file = in_repository("docs/schema/" + name + ".sql");
  if (!environment("SECKILL_WRITE_SCHEMA").empty()) write_file(file, script);
  CHECK(read_file(file) == script);
  return script;
}

TEST_CASE("a user without DDL rights works once the documented scripts are applied") {
  SECKILL_ON_EVERY_SERVER();
  const bool pg = database.is_postgres();
  const int version = GENERATE(0, 1, 2);
  const std::string name = detail::concat("managed_", version);
  auto login = version > 0 ? OldDatabase(database, name, version).login : database.create(name);
  const auto admin = database.connect(login);
  const auto grant = [&] {
    must(admin->execute(detail::concat("GRANT SELECT, INSERT, UPDATE, DELETE ON ",
                                       pg ? "ALL TABLES IN SCHEMA public" : name + ".*", " TO ",
                                       name)));
  };
  must(admin->execute("CREATE USER " + name + (pg ? " PASSWORD" : " IDENTIFIED BY") + " 'p@ss/'"));
  grant();
  login.user = name;
  login.password = "p%40ss%2F";
  const absl::Status refused = database.open(database.url(login), {}).status();
  CHECK(absl::IsPermissionDenied(refused));
  CHECK(fails_with(refused, "docs/reference/storage.md"));

  if (version == 1) {
    run_script(*admin, documented(database.name + "-upgrade",
                                  must(detail::sql::setting_aside_script(*admin))));
  }
  run_script(*admin, version == 2 ? documented(database.name + "-upgrade-2",
                                               must(detail::sql::alteration_script(*admin)))
                                  : documented(database.name,
                                               detail::sql::creation_script(*database.dialect)));
  grant();
  const auto store = must(database.open(database.url(login), {}));
  if (version == 1) {
    check_gig(store);
  } else if (version == 2) {
    check_gig_of_version_2(database, store);
  } else {
    for (const std::string& failure : check_order_store(*store)) FAIL_CHECK(failure);
  }
}

}  // namespace
}  // namespace seckill::test
