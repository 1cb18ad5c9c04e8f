#include <chrono>
#include <csignal>
#include <string>
#include <vector>

#include "adapters/sql/databases.hpp"
#include "support/proxy.hpp"

namespace seckill::test {
namespace {

TEST_CASE("a server that is killed mid-sale loses and doubles nothing") {
  SECKILL_ON_EVERY_SERVER();
  bool killed = false;
  Shop shop(database.backend({.on_change = [&](auto&, const auto&, const Change& change) {
    if (change.order.buyer == "70" && !std::exchange(killed, true)) database.server->kill();
    return absl::OkStatus();
  }}));
  const auto sale = shop.open({.stock = 150});
  CHECK(count_buys(*sale, 0, 50) == 50);
  settle(*sale);
  CHECK(count_buys(*sale, 50, 100) == 50);
  shop.workers->step();  // Its rows are written, and not committed.
  REQUIRE(killed);
  CHECK(absl::IsUnavailable(sale->confirm_payment({"0"}, "pay").status()));
  CHECK(count_buys(*sale, 100, 200) == 50);

  database.server->start();
  CHECK(must(sale->confirm_payment({"0"}, "pay")) <= Payment::already_paid);
  const Audit audit = settle(*sale);
  CHECK((audit.placed == 149 && audit.paid == 1));
  CHECK(shop.feed().size() == 151);
}

TEST_CASE("a commit whose reply is lost counts once") {
  SECKILL_ON_EVERY_SERVER();
  // On PostgreSQL the word alone would also match BEGIN ISOLATION LEVEL READ COMMITTED.
  const std::string commit = database.is_postgres() ? std::string("COMMIT\0", 7) : "COMMIT";
  Proxy proxy(database.server->port());
  Shop shop(database.backend({}, {.port = proxy.port(), .options = "?sslmode=disable"}));
  const auto sale = shop.open({.stock = 10});
  CHECK(count_buys(*sale, 0, 20) == 10);
  proxy.cut_reply_to(commit);
  CHECK(settle(*sale).placed == 10);
  proxy.cut_reply_to(commit);
  CHECK(must(sale->confirm_payment({"0"}, "pay")) != Payment::refund_due);
  proxy.cut_reply_to(commit);
  must(sale->add_stock(5, "more"));
  CHECK(proxy.cuts() == 3);
  CHECK(count_buys(*sale, 20, 40) == 5);
  CHECK(settle(*sale).paid == 1);
  CHECK(shop.feed().size() == 17);
}

TEST_CASE("a server that hangs is given up on") {
  SECKILL_ON_EVERY_SERVER();
  const auto db = must(database.dial(database.url(), 1s));
  // Each PostgreSQL connection has a process of its own, outside the server's group.
  const pid_t backend =
      database.is_postgres() ? std::stoi(text_of(*db, "SELECT pg_backend_pid()")) : 0;
  const auto signal = [&](int number) {
    database.server->signal(number);
    if (backend != 0) ::kill(backend, number);
  };
  signal(SIGSTOP);
  absl::Status connecting;
  std::thread other([&] { connecting = database.dial(database.url(), 1s).status(); });
  const absl::Status asking = db->execute("SELECT ?", {1});
  other.join();
  signal(SIGCONT);
  CHECK(absl::IsUnavailable(connecting));
  CHECK(absl::IsUnavailable(asking));
  CHECK(!db->usable());
}

// Stops every process of a PostgreSQL server, until it is destroyed.
class Frozen {
 public:
  explicit Frozen(const PostgresServer& server) : server_(server) {
    const auto db = must(PostgresConnection::open(server.url(), 60s));
    server_.signal(SIGSTOP);  // First, so that it starts no more processes.
    // Each connection has a process of its own, outside the server's group.
    must(db->select("SELECT pid FROM pg_stat_activity", {}, [&](const SqlRow& row) {
      pids_.push_back(static_cast<pid_t>(row.integer(0)));
    }));
    for (const pid_t pid : pids_) ::kill(pid, SIGSTOP);
  }
  Frozen(const Frozen&) = delete;
  Frozen& operator=(const Frozen&) = delete;
  ~Frozen() {
    for (const pid_t pid : pids_) ::kill(pid, SIGCONT);
    server_.signal(SIGCONT);
  }

 private:
  const PostgresServer& server_;
  std::vector<pid_t> pids_;
};

TEST_CASE("while PostgreSQL is frozen, shutdown and the destructor keep to their times",
          "[.slow]") {
  const bool shuts_down = GENERATE(true, false);
  CAPTURE(shuts_down);
  const PostgresServer server;
  const TempDir dir;
  const auto open = [&] {
    return must(Sale::open(must(PostgresStore::open(server.url())),
                           {.id = "gig", .stock = 2, .journal = dir / "journal"}));
  };
  const auto seconds_for = [](const auto& work) {
    const auto start = std::chrono::steady_clock::now();
    work();
    return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
  };
  constexpr double slack = 1.5;  // For a busy machine.
  // A call to the store gives up a second after its timeout.
  constexpr double store_call = 5 + 1;

  auto sale = open();
  CHECK(buy(*sale, 0) == Outcome::queued);
  settle(*sale);
  {
    const Frozen frozen(server);
    CHECK(buy(*sale, 1) == Outcome::queued);
    double waited = 0;
    if (shuts_down) {
      waited = seconds_for([&] { CHECK(absl::IsDeadlineExceeded(sale->shutdown(1s))); });
      CHECK(waited < 1 + slack);
    }
    // Its own five seconds pass while the store's call is under way.
    waited += seconds_for([&] { sale.reset(); });
    CAPTURE(waited);
    CHECK(waited < store_call + slack);
  }
  CHECK(settle(*open()).placed == 2);
}

TEST_CASE("a client that freezes loses the sale's row") {
  SECKILL_ON_EVERY_SERVER();
  Shop shop(database.backend());
  const auto sale = shop.open({.stock = 1});
  const auto frozen = must(database.dial(database.url(), 250ms));
  must(frozen->begin(detail::sql::Access::write));
  must(frozen->execute("UPDATE seckill_sales SET available = 0 WHERE sale = ?",
                       {SqlBytes{shop.id}}));
  buy(*sale, 0);
  CHECK(settle(*sale).placed == 1);
  CHECK(absl::IsUnavailable(frozen->execute("COMMIT")));
}

}  // namespace
}  // namespace seckill::test
