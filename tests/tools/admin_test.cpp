// Runs examples/admin as an operator would, beside a sale on SQLite.

#include <absl/strings/ascii.h>

#include <fcntl.h>
#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <string>
#include <vector>

#include "admin/typed.hpp"
#include "seckill/sqlite.hpp"
#include "seckill/store/detail/sale_rules.hpp"
#include "support/catch.hpp"
#include "support/shop.hpp"

namespace seckill::test {
namespace {

struct Desk {
  // Returns what the tool printed, after "failed: " if it failed. The words go through a shell.
  std::string run(const std::string& words, const std::string& input = "/dev/null") const {
    const std::string line =
        "TZ='" + zone + "' '" SECKILL_ADMIN "' --db='" + db + "' " + words + " 2>&1 <" + input;
    std::FILE* pipe = ::popen(line.c_str(), "r");
    std::string text;
    for (int letter = 0; (letter = std::fgetc(pipe)) != EOF;) text += static_cast<char>(letter);
    return (::pclose(pipe) == 0 ? "" : "failed: ") + text;
  }

  // Runs the tool with a terminal as its input, on which `answer` has been typed.
  std::string run_typing(const std::string& answer, const std::string& words) const {
    const int terminal = ::posix_openpt(O_RDWR | O_NOCTTY);
    REQUIRE((::grantpt(terminal) == 0 && ::unlockpt(terminal) == 0));
    REQUIRE(::write(terminal, (answer + "\n").c_str(), answer.size() + 1) > 0);
    // NOLINTNEXTLINE(concurrency-mt-unsafe): only this thread opens terminals.
    std::string text = run(words, ::ptsname(terminal));
    ::close(terminal);
    return text;
  }

  // Stores an order of two adults' tickets and one child's, and returns its id.
  std::string order(const std::string& buyer, bool paid) const {
    must(sale->add_item({.id = "child", .stock = 10, .pool = "hall"}));
    const std::vector<Line> cart{{"adult", 2}, {"child", 1}};
    REQUIRE(sale->buy({.buyer = buyer, .lines = cart}).outcome == Outcome::queued);
    if (paid) must(sale->confirm_payment({buyer}, "P-" + buyer));
    settle(*sale);
    return sale->order_id({buyer});
  }

  OrderState state(std::string_view buyer) const {
    return must(sale->orders_of(buyer)).at(0).state;
  }

  Outcome buy(std::string_view buyer, std::string_view payload = {}) const {
    const std::vector<Line> cart{{"adult", 2}};
    return sale->buy({.buyer = buyer, .payload = payload, .lines = cart}).outcome;
  }

  std::string zone = "UTC";
  TempDir dir;
  std::string db = dir / "shop.db";
  std::shared_ptr<OrderStore> store = must(SqliteStore::open(db));
  std::unique_ptr<Sale> sale =
      must(Sale::open(store, {.id = "gig",
                              .journal = dir / "journal",
                              .max_per_buyer = 4,
                              .items = {{.id = "adult", .stock = 40, .pool = "hall"}},
                              .pools = {{.id = "hall", .stock = 50}}}));
};

TEST_CASE("the tool changes a running sale without disturbing it") {
  const Desk desk;
  const auto then_buy = [&](const std::string& words, const char* buyer) {
    CHECK(!contains(desk.run(words), "failed"));
    settle(*desk.sale);
    return desk.buy(buyer);
  };
  CHECK(then_buy("pause gig", "ann") == Outcome::not_open);
  CHECK(contains(desk.run("list"), "paused"));
  CHECK(then_buy("resume gig", "ann") == Outcome::queued);
  CHECK(contains(desk.run("remove-stock gig 39 cut adult"), "failed: seckill: cannot remove 39"));
  CHECK(then_buy("remove-stock gig 38 cut adult", "bob") == Outcome::sold_out);
  CHECK(then_buy("add-stock gig 10 more adult", "bob") == Outcome::queued);
  CHECK(then_buy("amend gig max_per_buyer=1 'pay_within=10 min'", "cy") == Outcome::quota_exceeded);
  CHECK(then_buy("amend gig max-per-buyer=2 closes_at=now", "cy") == Outcome::closed);
  CHECK(then_buy("amend gig closes_at=never", "cy") == Outcome::queued);
  CHECK(contains(desk.run("add-item gig child 5 hall"), "child"));
  CHECK(settle(*desk.sale).stock == 17);
  CHECK(contains(desk.run("audit gig"), "settled"));
  CHECK(contains(desk.run("show gig"), "10m"));
  CHECK(contains(desk.run("amend gig max_waiting=777"), "777"));
  CHECK(desk.sale->stats().last_error.ok());
}

TEST_CASE("the tool finds an order, and follows its money") {
  const Desk desk;
  REQUIRE(desk.buy("ann") == Outcome::queued);
  settle(*desk.sale);
  const std::string id = desk.sale->order_id({"ann"});
  std::string mistyped = id;
  mistyped.back() = id.back() == '0' ? '1' : '0';
  CHECK(contains(desk.run("payment gig " + mistyped + " P"), "failed: not found"));
  CHECK(desk.run("payment gig " + id + " P") == "paid\n");
  CHECK(desk.run("payment gig " + id + " second") == "paid_twice\n");
  CHECK(contains(desk.run("order " + absl::AsciiStrToUpper(id)), "adult x 2"));
  CHECK(contains(desk.run("order gig ann"), id));
  CHECK(contains(desk.run("refunds gig"), "second"));
  CHECK(desk.run("payment gig " + id + " typo") == "paid_twice\n");
  for (const RefundDue& due : must(desk.sale->refunds_due())) {
    const std::string command = due.payment_id == "typo" ? "dismiss" : "refunded";
    CHECK(!contains(
        desk.run(detail::concat(command, " gig ", id, " ", due.payment_id, " ", due.refund_key)),
        "failed"));
  }
  CHECK(must(desk.sale->refunds_due()).empty());
}

TEST_CASE("the tool cancels an unpaid order, and refunds a paid one in parts") {
  const Desk desk;
  const std::string unpaid = desk.order("ann", false);
  const std::string paid = desk.order("bob", true);
  CHECK(desk.run("refund gig " + unpaid) == "failed: the order is not paid; use `cancel`\n");
  CHECK(desk.run("cancel gig " + paid) == "failed: the order is paid; use `refund`\n");
  CHECK(contains(desk.run("cancel gig " + desk.sale->order_id({"cy"})), "failed: not found"));
  CHECK(desk.run("cancel gig " + unpaid) == "cancelled\n");
  CHECK(contains(desk.run("refund gig " + paid + " adult=1"), "needs a quantity or lines"));
  CHECK(contains(desk.run("refund gig " + paid + " r1 adult 1"), "is not ITEM=UNITS"));
  for (int repeat = 0; repeat < 2; ++repeat) {
    CHECK(desk.run("refund gig " + paid + " r1 adult=1 child=1 --restock=false") == "paid\n");
  }
  CHECK(contains(desk.run("refunds gig"), "adult x 1; child x 1"));
  CHECK(desk.run("refund gig " + paid) == "cancelled\n");
  CHECK(must(desk.sale->refunds_due()).size() == 2);
  CHECK(settle(*desk.sale).available == 48);
}

TEST_CASE("the tool sets and shows an item's hours, and leaves the sale's alone") {
  const Desk desk;
  const std::string shown = desk.run(
      "amend gig item=adult 'opens_at=2099-06-18 20:00 Asia/Shanghai' 'closes_at=2099-06-18 "
      "13:00'");
  CHECK(contains(shown, "hall  2099-06-18 12:00:00+00:00  2099-06-18 13:00:00+00:00"));
  CHECK(contains(desk.run("show gig"), "2099-06-18 12:00:00+00:00"));
  settle(*desk.sale);
  CHECK(desk.buy("ann") == Outcome::not_open);
  for (const char* words :
       {"item= closes_at=now", "item=dog closes_at=now", "item=adult max_waiting=1"}) {
    CHECK(desk.run(std::string("amend gig ") + words).starts_with("failed: "));
  }
  CHECK(!contains(desk.run("amend gig item=adult opens_at=always"), "12:00:00"));
  settle(*desk.sale);
  CHECK(desk.buy("ann") == Outcome::queued);
}

TEST_CASE("the tool changes an order's cart, or names the item that does not fit") {
  const Desk desk;
  const std::string id = desk.order("ann", false);
  CHECK(desk.run("change gig " + id + " c1 adult=1 child=2") == "changed\n");
  must(desk.sale->remove_stock(8, "cut", "child"));
  CHECK(contains(desk.run("change gig " + id + " c2 child=3"), "sold_out: child"));
  CHECK(contains(desk.run("order " + id), "adult x 1; child x 2"));
}

TEST_CASE("the tool changes and refunds by number in a sale without items") {
  const Desk desk;
  const auto sale = must(Sale::open(
      desk.store, {.id = "plain", .stock = 9, .journal = desk.dir / "plain", .max_per_buyer = 5}));
  REQUIRE(sale->buy({.buyer = "ann"}).outcome == Outcome::queued);
  settle(*sale);
  const std::string id = sale->order_id({"ann"});
  CHECK(contains(desk.run("cancel gig " + id), "is an order of another sale"));
  CHECK(desk.run("change plain " + id + " c1 5") == "changed\n");
  must(sale->confirm_payment({"ann"}, "P"));
  CHECK(desk.run("refund plain " + id + " r1 2") == "paid\n");
  CHECK(settle(*sale).paid == 3);
}

TEST_CASE("on a terminal, the tool asks before whatever cannot be undone") {
  const Desk desk;
  const std::string unpaid = desk.order("ann", false);
  const std::string paid = desk.order("bob", true);
  must(desk.sale->confirm_payment({"bob"}, "Q"));
  const std::string key = must(desk.sale->refunds_due()).at(0).refund_key;
  const std::uint64_t before = must(list_sales(*desk.store)).at(0).sequence;
  for (const std::string& words : {"cancel gig " + unpaid, "refund gig " + paid,
                                   detail::concat("dismiss gig ", paid, " Q ", key),
                                   std::string("call-off gig"), std::string("erase gig")}) {
    CHECK(desk.run_typing("", words).ends_with("[y/N] nothing was changed\n"));
  }
  CHECK(contains(desk.run_typing("no", "call-off gig"), "unpaid orders (1) and refund"));
  CHECK(must(list_sales(*desk.store)).at(0).sequence == before);
  CHECK(desk.run_typing("Y", "cancel gig " + unpaid).ends_with("[y/N] cancelled\n"));
  CHECK(desk.run_typing("", "--yes refund gig " + paid) == "cancelled\n");
}

TEST_CASE("calling a sale off leaves every payment owed and no order alive") {
  Desk desk;
  desk.order("paid", true);
  desk.order("held", false);
  must(desk.sale->amend({.pay_within = 1ms}));
  desk.order("late", false);
  while (desk.state("late") != OrderState::expired) settle(*desk.sale);
  must(desk.sale->amend({.pay_within = 1h, .max_waiting = 5}));
  must(desk.sale->remove_stock(8, "cut", "child"));
  const Line child{"child"};
  REQUIRE(desk.sale->join_waiting_list({.buyer = "waiter", .lines = {&child, 1}}).outcome ==
          Outcome::waiting);
  REQUIRE(desk.buy("queued") == Outcome::queued);
  if (GENERATE(false, true)) must(desk.sale->shutdown(10s));

  const std::string shown = desk.run("call-off gig");
  CHECK((!shown.starts_with("failed") && contains(shown, "closed")));
  for (const char* buyer : {"paid", "held", "late", "queued"}) {
    CHECK(desk.state(buyer) == OrderState::cancelled);
  }
  CHECK(desk.state("waiter") == OrderState::failed);
  const std::vector<RefundDue> due = must(desk.sale->refunds_due());
  REQUIRE(due.size() == 1);
  CHECK((due[0].payment_id == "P-paid" && due[0].quantity == 3));
  CHECK(desk.run("payment gig " + desk.sale->order_id({"late"}) + " L") == "refund_due\n");
  CHECK(contains(desk.run("erase gig"), "owes 2 refunds"));
}

TEST_CASE("a sale can be called off before it opens, and then erased") {
  const Desk desk;
  must(desk.sale->amend({.opens_at = Clock().wall() + 24h}));
  must(desk.sale->shutdown(10s));
  for (int repeat = 0; repeat < 2; ++repeat) CHECK(contains(desk.run("call-off gig"), "closed"));
  CHECK(desk.run("erase gig") == "erased\n");
  CHECK(must(list_sales(*desk.store)).empty());
}

TEST_CASE("calling off goes on past an order that the hook keeps") {
  Desk desk;
  desk.sale.reset();
  const auto keep_shipped = [](SqlConnection& /*db*/, const SaleRecord& /*sale*/,
                               const Change& change) {
    const bool shipped = change.order.buyer == "ann" && change.entered(OrderState::cancelled);
    return shipped ? absl::FailedPreconditionError("it was shipped") : absl::OkStatus();
  };
  desk.sale = must(Sale::resume(must(SqliteStore::open(desk.db, {.on_change = keep_shipped})),
                                {.id = "gig", .journal = desk.dir / "journal"}));
  const std::string id = desk.order("ann", true);
  desk.order("bob", true);
  const std::string shown = desk.run("call-off gig");
  CHECK((shown.starts_with("failed: " + id) && contains(shown, "it was shipped")));
  CHECK(desk.state("ann") == OrderState::paid);
  CHECK(desk.state("bob") == OrderState::cancelled);
}

TEST_CASE("the tool prints 2,000 items only when asked") {
  const Desk desk;
  SaleOptions options{.id = "big", .journal = desk.dir / "big"};
  for (int i = 0; i < 2000; ++i) options.items.push_back({"seat-" + std::to_string(i), 1});
  must(Sale::open(desk.store, options));
  for (const char* words : {"show big", "amend big max_per_buyer=2", "pause big", "audit big"}) {
    const std::string shown = desk.run(words);
    CHECK((contains(shown, "2000") && !contains(shown, "seat-")));
  }
  for (const char* words : {"show big seat-1999", "add-stock big 1 more seat-1999"}) {
    const std::string shown = desk.run(words);
    CHECK((contains(shown, "seat-1999") && !contains(shown, "seat-5")));
  }
  CHECK(contains(desk.run("show big seat-x"), "has no item 'seat-x'"));
  CHECK(std::ranges::count(desk.run("items big"), '\n') == 2001);
}

TEST_CASE("the tool accepts a rollback") {
  const Desk desk;
  must(detail::run_transaction(*desk.store, must(desk.store->read("gig", {})).sale, {},
                               [](auto& books) {
                                 detail::rules::halt(books, 0);
                                 return absl::OkStatus();
                               }));
  CHECK(contains(desk.run("audit gig"), "lost_orders"));
  CHECK(contains(desk.run("accept-rollback gig"), "open"));
  settle(*desk.sale);
  CHECK(desk.buy("ann") == Outcome::queued);
}

TEST_CASE("the tool names a mistake, and creates nothing") {
  Desk desk;
  CHECK(contains(desk.run("pause gog"), "failed: not found"));
  CHECK(must(list_sales(*desk.store)).size() == 1);
  CHECK(contains(desk.run("add-stock gig 1,000 k adult"), "not a whole number"));
  CHECK(contains(desk.run("add-stock gig 5 k dog"), "no item or pool 'dog'"));
  CHECK(contains(desk.run("amend gig closes_at=2027-06-18 20:00"), "is not a time"));
  CHECK(contains(desk.run("amend gig pay_within=15"), "as in 15m"));
  CHECK(contains(desk.run("show"), "usage: admin show SALE"));
  CHECK(contains(desk.run("export gig --state=payed"), "'payed' is not waiting, placed, paid"));
  CHECK(contains(desk.run("call-off gig --state=placed"), "failed: usage: admin call-off"));
  desk.db += "x";
  CHECK(contains(desk.run("list"), "there is no file"));
  CHECK(!std::filesystem::exists(desk.db));
}

TEST_CASE("exported text stays text") {
  const Desk desk;
  for (const char* buyer : {"=A1", "007", "Mar-1", "张三", "a\"b,c", "\x1b[2J"}) {
    REQUIRE(desk.buy(buyer, "@SUM(1)") == Outcome::queued);
  }
  settle(*desk.sale);
  const std::string csv = desk.run("export gig");
  CHECK(csv.starts_with("\xEF\xBB\xBForder,buyer,"));
  for (const char* cell : {R"(,"'=A1",)", R"(,"'007",)", R"(,"'Mar-1",)", R"(,"张三",)",
                           R"(,"a""b,c",)", R"(,"'\x1b[2J",)", ",\"'@SUM(1)\"\r\n"}) {
    CHECK(contains(csv, cell));
  }
  CHECK(std::ranges::count(csv, '\n') == 7);
}

TEST_CASE("an export keeps an address of two lines, and a raw one keeps every byte") {
  const Desk desk;
  REQUIRE(desk.buy("1", "上海市\n南京路 1 号") == Outcome::queued);
  REQUIRE(desk.buy("\x1b张\u009b", "12 Müllerstraße\r\nKöln") == Outcome::queued);
  settle(*desk.sale);
  const std::string csv = desk.run("export gig");
  const std::string raw = desk.run("export gig --raw");
  for (const char* cell : {",\"上海市\n南京路 1 号\"\r\n", ",\"12 Müllerstraße\r\nKöln\"\r\n"}) {
    CHECK((contains(csv, cell) && contains(raw, cell)));
  }
  CHECK((contains(csv, R"(,"'1",)") && contains(csv, R"(\x1b张\xc2\x9b)")));
  CHECK((raw.starts_with("order,") && contains(raw, R"(,"1",)") &&
         contains(raw, "\"\x1b张\u009b\"")));
  CHECK(contains(desk.run("order gig 1"), R"(上海市\n南京路 1 号)"));
}

TEST_CASE("an export can choose states, and give a row to each line") {
  const Desk desk;
  desk.order("ann", false);
  const std::string id = desk.order("bob", true);
  const std::string csv = desk.run("export gig --state=paid --lines --raw");
  CHECK(csv.starts_with("order,buyer,key,state,quantity,returned,item,"));
  CHECK(contains(csv, id + R"(,"bob",,paid,2,0,"adult",)"));
  CHECK(contains(csv, id + R"(,"bob",,paid,1,0,"child",)"));
  CHECK(std::ranges::count(csv, '\n') == 3);
  CHECK(contains(desk.run("export gig --state=Paid,placed"), R"("ann",,placed,3,0,)"));
}

TEST_CASE("a local time is never taken as UTC by mistake") {
  Desk desk;
  must(desk.sale->shutdown(10s));
  for (const char* zone : {"CST-8", "Asia/Shanghia"}) {
    desk.zone = zone;
    CHECK(contains(desk.run("amend gig 'opens_at=2027-06-18 20:00'"),
                   "failed: '" + desk.zone + "' is not a time zone"));
    CHECK(contains(desk.run("amend gig 'opens_at=2027-06-18 20:00 Asia/Shanghai'"),
                   "2027-06-18 12:00:00+00:00"));
  }
  desk.zone = ":Asia/Shanghai";
  CHECK(contains(desk.run("amend gig 'opens_at=2027-06-19 20:00'"), "2027-06-19 20:00:00+08:00"));
}

TEST_CASE("times are read as people type them, or the problem is named") {
  const absl::Time now = absl::FromCivil(absl::CivilHour(2027, 6, 18, 10), absl::UTCTimeZone());
  const auto read = [&](const char* typed) {
    return admin::read_time(typed, now, absl::FixedTimeZone(8 * 3600));
  };
  const WallTime expected = absl::ToChronoTime(now) + 2h;
  for (const char* typed :
       {"2027-06-18 20:00", " 2027-6-18  20:00:00\n", "2027/06/18 8:00 pm", "2027-06-18 8PM",
        "2027-06-18T12:00:00Z", "2027-06-18 12:00 UTC", "2027-06-18T14:00:00.000+02:00",
        "2027年6月18日 20：00", "+2h", "in 2 hours", "+1h 60min", "2027-06-18 20:00 Asia/Shanghai",
        "2027/6/18 8 am America/New_York "}) {
    CAPTURE(typed);
    CHECK(must(read(typed)) == expected);
  }
  for (const char* typed :
       {"06/07/2027 20:00", "2027-06-18", "2027-02-30 10:00", "20:00", "", "27-06-18 20:00"}) {
    CAPTURE(typed);
    CHECK(fails_with(read(typed), "year first"));
  }
  CHECK(fails_with(read("2027-06-18 20:00 Asia/Peking"), "not a time zone"));
  CHECK(fails_with(read("2027-06-18 20:00+02:00 Asia/Shanghai"), "both an offset and a zone"));
  CHECK(fails_with(read("2027-06-18 20:00 CST"), "as in"));
  CHECK(fails_with(read("2027-10-31 02:30 Europe/Berlin"), "clocks change"));
}

}  // namespace
}  // namespace seckill::test
