// What large, idle and starved sales cost. Work is counted, not timed.

#include <sys/resource.h>
#include <unistd.h>

#include <atomic>
#include <cstddef>
#include <filesystem>
#include <string>
#include <vector>

#include <absl/base/config.h>

#include "sale/cases.hpp"
#include "seckill/reserve/local_reservations.hpp"
#include "seckill/sale/detail/sweeper.hpp"
#include "seckill/sale/reconciler.hpp"
#include "seckill/store/detail/list_server.hpp"
#include "support/catch.hpp"
#include "support/process.hpp"

namespace seckill::test::cases {
namespace {

struct MeteredStore final : ForwardingStore {
  using ForwardingStore::ForwardingStore;

  absl::Status transact(std::string_view sale, Decide decide) override {
    ++calls;
    return inner().transact(sale, [&](const Transaction& locked) {
      return decide(
          {locked.sale, [&](const Query& query) { return count(must(locked.load(query))); }});
    });
  }
  absl::StatusOr<SaleView> read(std::string_view sale, const Query& query) override {
    ++calls;
    auto view = inner().read(sale, query);
    if (view.ok()) count(*view);
    return view;
  }
  absl::StatusOr<std::vector<Change>> changes(std::string_view sale, std::uint64_t after,
                                              std::size_t limit) override {
    ++calls;
    auto page = must(inner().changes(sale, after, limit));
    rows += page.size();
    return page;
  }
  absl::StatusOr<std::vector<SaleStamp>> sales(const SaleQuery& query) override {
    ++watches;
    return inner().sales(query);
  }

  Rows count(Rows loaded) {
    rows += loaded.orders.size() + loaded.entries.size() + loaded.items.size() +
            loaded.adjustments.size();
    return loaded;
  }

  void await_watches(int more) const {
    const int goal = watches + more;
    eventually([&] { return watches >= goal; });
  }

  std::atomic<std::size_t> calls = 0;
  std::atomic<std::size_t> rows = 0;
  std::atomic<int> watches = 0;
};

TEST_CASE("100,000 restocks load no earlier one, and nor does reopening") {
  Shop shop;
  const auto meter = shop.wrap<MeteredStore>();
  auto sale = shop.open({.stock = 1});
  for (int key = 1; key <= 100'000; ++key) {
    sale->add_stock_async(1, std::to_string(key), [](const absl::Status& status) { must(status); });
    if (key % 1000 == 0) must(sale->drain(60s));
  }
  sale.reset();
  sale = shop.open({.stock = 1});
  must(sale->add_stock(1, "7"));
  CHECK(sale->available() == 100'001);
  CHECK(meter->rows < 10);
}

TEST_CASE("a transaction loads only the items and buyers of its batch") {
  Shop shop;
  const auto meter = shop.wrap<MeteredStore>();
  std::vector<Item> items;
  while (items.size() < 1000) items.push_back({std::to_string(items.size()), 2, "hall"});
  const auto sale = shop.open({.items = items, .pools = {{"hall", 2000}}});
  for (const Item& item : items) REQUIRE(told(take(*sale, item.id, {{item.id}})) == "queued");
  settle(*sale);
  meter->rows = 0;
  CHECK(told(take(*sale, "A", {{"7"}})) == "queued");
  CHECK(pay(*sale, "8") == Payment::paid);
  CHECK(meter->rows == 4);  // One order, two items and their pool.
}

TEST_CASE("freed stock reads only those parts of a long waiting list that want it") {
  constexpr int entries = 2000;
  Shop shop;
  const auto meter = shop.wrap<MeteredStore>();
  const auto sale = shop.open({.pay_within = 1h,
                               .items = {{"wanted", 1}, {"unwanted", 1}, {"rare", 1}},
                               .max_waiting = entries});
  const auto items = {"unwanted", "wanted", "rare"};
  for (const char* item : items) REQUIRE(told(take(*sale, item, {{item}})) == "queued");
  for (int entry = 0; entry < entries; ++entry) {
    const Line line{entry == entries / 2 ? "rare" : "wanted"};
    sale->join_waiting_list_async({.buyer = std::to_string(entry), .lines = {&line, 1}},
                                  [](Reply) {});
  }
  settle(*sale);
  meter->rows = 0;
  for (const char* buyer : items) must(sale->cancel({buyer}));
  CHECK(meter->rows < 100);
  CHECK(state_of(*sale, "0") == OrderState::placed);
  CHECK(state_of(*sale, std::to_string(entries / 2)) == OrderState::placed);
  CHECK(sale->available() == 1);
}

// Lets a stranger try to buy after each slice of the feed.
class Tempting final : public Mirror {
 public:
  explicit Tempting(LocalReservations& inner) : inner_(inner) {}

  absl::StatusOr<Snapshot> snapshot() override { return inner_.snapshot(); }
  absl::StatusOr<Balances> balances() override { return inner_.balances(); }
  Snapshot last_snapshot() override { return inner_.last_snapshot(); }
  absl::StatusOr<Snapshot> reset(std::uint64_t generation, const SaleRecord& sale) override {
    return inner_.reset(generation, sale);
  }
  absl::StatusOr<Snapshot> apply(const News& news) override {
    auto after = inner_.apply(news);
    heard.push_back(inner_.reserve({.buyer = "stranger"}).outcome);
    return after;
  }

  std::vector<Outcome> heard;

 private:
  LocalReservations& inner_;
};

TEST_CASE("stock for a long list is not on sale between the slices of the feed") {
  constexpr int entries = 1500;
  Shop shop;
  auto local = std::make_shared<LocalReservations>();
  shop.backend.reservations = [&] { return local; };
  const auto sale = shop.open({.stock = 1, .pay_within = 1h, .max_waiting = entries});
  REQUIRE(buy(*sale, 0) == Outcome::queued);
  for (int entry = 1; entry <= entries; ++entry) {
    sale->join_waiting_list_async({std::to_string(entry)}, [](Reply) {});
  }
  settle(*sale);
  // As another replica would.
  must(detail::run_transaction(*shop.store, shop.record(), shop.clock, [](auto& txn) {
    txn.adjust({}, entries, "all");
    const auto refuse = [](const Claim&) -> absl::StatusOr<bool> { return false; };
    detail::rules::ListServer(txn, refuse, {}).serve();
    return absl::OkStatus();
  }));
  const auto mirror = std::make_shared<Tempting>(*local);
  must(Reconciler(shop.store, mirror, {.sale = shop.id}, shop.clock).catch_up());
  CHECK(mirror->heard == std::vector{Outcome::unavailable, Outcome::sold_out});
  CHECK(settle(*sale).placed == entries + 1);
}

TEST_CASE("when many holds end together, the first units are back after one round") {
  constexpr int holds = 30'000;
  Shop shop;
  const auto meter = shop.wrap<MeteredStore>();
  const auto sale = shop.open({.stock = holds, .pay_within = 900s});
  CHECK(count_buys(*sale, 0, holds) == holds);
  settle(*sale);
  meter->rows = 0;
  shop.clock.set(900s);
  shop.workers->step();
  CHECK(sale->available() == detail::Sweeper::batch);
  CHECK(buy(*sale, -1) == Outcome::queued);
  CHECK(settle(*sale).available == holds - 1);
  CHECK(meter->rows < holds + 10);
}

TEST_CASE("idle sales cost the store one question, and still wake for a due hold or a new owner") {
  Shop shop;
  const auto meter = shop.wrap<MeteredStore>();
  shop.workers = std::make_shared<Workers>(1);
  const std::vector<SaleOptions> kinds{{.stock = 1, .pay_within = 900s},
                                       {.stock = 1},
                                       {.stock = 1, .opens_at = WallTime(1h)},
                                       {.stock = 1, .closes_at = WallTime(0s)}};
  std::vector<std::unique_ptr<Sale>> sales;
  while (sales.size() < 200) {
    SaleOptions options = kinds[sales.size() % kinds.size()];
    options.id = std::to_string(sales.size());
    options.journal = no_journal;
    sales.push_back(shop.open(options));
  }
  CHECK(buy(*sales[0], 1) == Outcome::queued);
  for (const auto& sale : sales) must(sale->drain(60s));
  meter->await_watches(2);
  meter->calls = 0;
  CHECK(buy(*sales[0], 2) == Outcome::sold_out);
  meter->await_watches(3);
  CHECK(meter->calls == 0);

  shop.clock.set(900s);
  eventually([&] { return sales[0]->available() == 1; }, "the hold to end");
  const auto usurper = shop.open({.id = "1", .stock = 1, .journal = no_journal});
  eventually([&] { return fails_with(sales[1]->stats().last_error, "another instance"); });
  CHECK(buy(*sales[1], 1) == Outcome::unavailable);
  meter->await_watches(2);
  meter->calls = 0;
  meter->await_watches(2);
  CHECK(meter->calls == 0);
}

TEST_CASE("by default, a store that hangs holds up no sale of another") {
  struct HangingStore final : ForwardingStore {
    using ForwardingStore::ForwardingStore;
    absl::Status transact(std::string_view sale, Decide decide) override {
      ++entered;
      hangs.wait(true);
      return inner().transact(sale, decide);
    }
    std::atomic<bool> hangs = false;
    std::atomic<int> entered = 0;
  };
  const auto slow = std::make_shared<HangingStore>(std::make_shared<MemoryStore>());
  const auto open = [](const std::shared_ptr<OrderStore>& store, std::size_t id) {
    return must(Sale::open(store, {.id = std::to_string(id), .stock = 1, .journal = no_journal}));
  };
  std::vector<std::unique_ptr<Sale>> stuck;
  while (stuck.size() < 16) stuck.push_back(open(slow, stuck.size()));
  slow->entered = 0;
  slow->hangs = true;
  for (const auto& sale : stuck) CHECK(buy(*sale, 1) == Outcome::queued);
  eventually([&] { return slow->entered >= 4; }, "all of its threads to hang");

  const auto healthy = open(std::make_shared<MemoryStore>(), 0);
  CHECK(buy(*healthy, 1) == Outcome::queued);
  CHECK(healthy->drain(60s).ok());
  slow->hangs = false;
  slow->hangs.notify_all();
}

// A sanitizer needs far more address space than it uses.
#if !defined(ABSL_HAVE_ADDRESS_SANITIZER) && !defined(ABSL_HAVE_THREAD_SANITIZER)

// Runs `work` with only so much address space to spare.
auto with_spare_bytes(rlim_t spare, const auto& work) {
  rlimit before{};
  ::getrlimit(RLIMIT_AS, &before);
  const rlim_t used =
      std::stoul(read_file("/proc/self/statm")) * static_cast<rlim_t>(::getpagesize());
  const rlimit low{used + spare, before.rlim_max};
  ::setrlimit(RLIMIT_AS, &low);
  auto result = work();
  ::setrlimit(RLIMIT_AS, &before);
  return result;
}

TEST_CASE("the starved process", "[.]") {
  Shop shop;
  const auto few = with_spare_bytes(20 << 20, [] { return std::make_shared<Workers>(64); });
  CHECK(absl::IsResourceExhausted(few->status()));
  CHECK(fails_with(shop.try_open({.stock = 1, .workers = few}), "threads"));

  int refusals = 0;
  absl::StatusOr<std::unique_ptr<Sale>> sale;
  for (rlim_t spare = 1 << 18; !sale.ok(); spare += spare / 2) {
    SaleOptions options{.id = shop.id, .journal = shop.dir / "journal"};
    while (options.items.size() < 10'000)
      options.items.push_back({std::to_string(options.items.size()), 100});
    sale = with_spare_bytes(spare, [&] { return Sale::open(shop.store, std::move(options)); });
    CAPTURE(spare, sale.status());
    REQUIRE((sale.ok() || absl::IsResourceExhausted(sale.status())));
    refusals += sale.ok() ? 0 : 1;
  }
  CHECK(refusals > 0);
  CHECK(told(take(**sale, "A", {{"9999"}})) == "queued");
  CHECK(settle(**sale).available == 999'999);
}

TEST_CASE("too few threads, or too little memory, is an error that the caller can handle") {
  const TempDir dir;
  Process child({std::filesystem::read_symlink("/proc/self/exe"), "the starved process"},
                dir / "log");
  const int status = child.wait();
  INFO(child.output());
  CHECK(status == 0);
}

#endif

}  // namespace
}  // namespace seckill::test::cases
