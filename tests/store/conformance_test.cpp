#include "seckill/testing/store_conformance.hpp"

#include <atomic>
#include <latch>
#include <memory>
#include <string>
#include <thread>
#include <vector>

#include "seckill/sqlite.hpp"
#include "seckill/store/forwarding_store.hpp"
#include "support/catch.hpp"
#include "support/status.hpp"
#include "support/temp_dir.hpp"

namespace seckill::test {
namespace {

TEST_CASE("MemoryStore and SqliteStore pass the conformance kit") {
  const TempDir dir;
  MemoryStore memory;
  for (const std::string& failure : check_order_store(memory)) FAIL_CHECK(failure);
  for (const std::string& failure : check_order_store(*must(SqliteStore::open(dir / "shop.db"))))
    FAIL_CHECK(failure);
}

// A store with the one bug that the check named `check` is there to find.
class BrokenStore final : public ForwardingStore {
 public:
  explicit BrokenStore(std::string check)
      : ForwardingStore(std::make_shared<MemoryStore>()), check_(std::move(check)) {}

  absl::StatusOr<SaleRecord> create(const SaleRecord& sale) override {
    if (check_ == "creates once") must(inner().erase(sale.id));
    if (check_ == "keeps sales apart" && sale.id.ends_with(' ')) {
      return must(inner().read(sale.id.substr(0, sale.id.size() - 1), {})).sale;
    }
    return inner().create(sale);
  }

  absl::Status transact(std::string_view sale, Buyers buyers, Decide decide) override {
    if (check_ == "takes large updates" && buyers.size() > 500) return absl::InternalError("long");
    const auto early = inner().read(sale, buyers);
    // Only one check has threads. Two of them always read before either writes.
    if (std::this_thread::get_id() != owner_ && ++readers_ <= 2) both_read_.arrive_and_wait();
    Update update;
    return inner().transact(sale, buyers, [&](SaleView view) -> const Update& {
      if (check_ == "serialises") view.orders = early->orders;  // Read before the lock.
      update = decide(std::move(view));
      if (check_ == "refuses overselling" && update.sale.available < 0) update.sale.available = 0;
      for (Change& change : update.changes) {
        Order& order = change.order;
        if (check_ == "keeps every field") order.payload.resize(order.payload.size() / 2);
        if (check_ == "compares bytes" && order.buyer == "A") order.buyer = "a";
      }
      return update;
    });
  }

  absl::StatusOr<std::vector<Order>> due(std::string_view sale, WallTime now,
                                         std::size_t limit) override {
    return inner().due(sale, now - Duration(check_ == "finds due orders" ? 1 : 0), limit);
  }

  absl::StatusOr<std::vector<Change>> changes(std::string_view sale, std::uint64_t after,
                                              std::size_t limit) override {
    return inner().changes(sale, check_ == "pages the feed" ? 0 : after, limit);
  }

  absl::Status erase(std::string_view sale) override {
    return check_ == "erases" ? absl::OkStatus() : inner().erase(sale);
  }

 private:
  std::string check_;
  std::thread::id owner_ = std::this_thread::get_id();
  std::atomic<int> readers_ = 0;
  std::latch both_read_{2};
};

TEST_CASE("each check of the conformance kit catches its bug") {
  const std::string check =
      GENERATE(as<std::string>{}, "creates once", "keeps every field", "compares bytes",
               "keeps sales apart", "takes large updates", "refuses overselling",
               "finds due orders", "pages the feed", "erases", "serialises");
  BrokenStore store(check);
  const std::vector<std::string> failures = check_order_store(store);
  CAPTURE(check, failures);
  REQUIRE(failures.size() == 1);
  CHECK(failures.front().starts_with(check + ": "));
}

}  // namespace
}  // namespace seckill::test
