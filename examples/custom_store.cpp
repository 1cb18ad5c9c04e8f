// OrderStore: a store of your own, checked by the conformance kit and then used for a sale.
//
// This one keeps rows in maps under one mutex. Yours would use tables and a transaction.

#include <algorithm>
#include <iostream>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include <seckill/seckill.hpp>
#include <seckill/testing.hpp>

namespace {

using namespace seckill;

class MapStore final : public OrderStore {
 public:
  absl::StatusOr<SaleRecord> create(const SaleRecord& sale) override {
    const std::lock_guard lock(mutex_);
    return sales_.try_emplace(sale.id, Rows{sale}).first->second.sale;
  }

  absl::Status transact(std::string_view sale, Buyers buyers, Decide decide) override {
    const std::lock_guard lock(mutex_);
    Rows* rows = find(sale);
    if (!rows) return no_such_sale(sale);
    const Update& update = decide(rows->view(buyers));
    if (update.sale.available < 0 || update.sale.available > update.sale.stock) {
      return absl::FailedPreconditionError("available is out of range");
    }
    rows->sale = update.sale;
    for (const Change& change : update.changes) {
      rows->orders[{change.order.buyer, change.order.key}] = change.order;
      rows->feed.push_back(change);
    }
    return absl::OkStatus();
  }

  absl::StatusOr<SaleView> read(std::string_view sale, Buyers buyers) override {
    const std::lock_guard lock(mutex_);
    if (const Rows* rows = find(sale)) return rows->view(buyers);
    return no_such_sale(sale);
  }

  // A large store needs an index on the deadline here.
  absl::StatusOr<std::vector<Order>> due(std::string_view sale, WallTime now,
                                         std::size_t limit) override {
    const std::lock_guard lock(mutex_);
    std::vector<Order> found;
    const Rows* rows = find(sale);
    if (!rows) return found;
    for (const auto& [name, order] : rows->orders) {
      if (order.deadline && *order.deadline <= now) found.push_back(order);
    }
    std::ranges::sort(found, {}, &Order::deadline);
    found.resize(std::min(found.size(), limit));
    return found;
  }

  absl::StatusOr<std::vector<Change>> changes(std::string_view sale, std::uint64_t after,
                                              std::size_t limit) override {
    const std::lock_guard lock(mutex_);
    std::vector<Change> page;
    const Rows* rows = find(sale);
    while (rows && after < rows->feed.size() && page.size() < limit) {
      page.push_back(rows->feed[after++]);
    }
    return page;
  }

  absl::StatusOr<Tally> tally(std::string_view sale) override {
    const std::lock_guard lock(mutex_);
    const Rows* rows = find(sale);
    if (!rows) return no_such_sale(sale);
    Tally sums{rows->sale};
    for (const auto& [name, order] : rows->orders) {
      sums.placed += order.state == OrderState::placed ? order.quantity : 0;
      sums.paid += order.state == OrderState::paid ? order.quantity : 0;
    }
    return sums;
  }

  absl::Status erase(std::string_view sale) override {
    const std::lock_guard lock(mutex_);
    sales_.erase(std::string(sale));
    return absl::OkStatus();
  }

 private:
  struct Rows {
    SaleRecord sale;
    std::map<std::pair<std::string, std::string>, Order> orders{};  // By buyer and key.
    std::vector<Change> feed{};

    SaleView view(Buyers buyers) const {
      SaleView loaded{sale};
      for (const std::string_view buyer : buyers) {
        for (auto row = orders.lower_bound({std::string(buyer), ""});
             row != orders.end() && row->second.buyer == buyer; ++row) {
          loaded.orders.push_back(row->second);
        }
      }
      return loaded;
    }
  };

  Rows* find(std::string_view sale) {
    const auto found = sales_.find(std::string(sale));
    return found == sales_.end() ? nullptr : &found->second;
  }

  std::mutex mutex_;
  std::map<std::string, Rows> sales_;
};

absl::Status sell_one(const std::shared_ptr<OrderStore>& store) {
  const auto sale = Sale::open(store, {.id = "lamp", .stock = 1, .journal = no_journal});
  SECKILL_TRY(sale);
  for (const char* buyer : {"ann", "bob"}) {
    std::cout << buyer << ": " << to_string((*sale)->buy({.buyer = buyer}).outcome) << '\n';
  }
  return (*sale)->drain(std::chrono::seconds(10));
}

}  // namespace

int main() {
  const auto store = std::make_shared<MapStore>();
  const std::vector<std::string> failures = check_order_store(*store);
  for (const std::string& failure : failures) std::cerr << failure << '\n';
  if (!failures.empty()) return 1;
  std::cout << "MapStore passes the conformance kit\n";

  const absl::Status sold = sell_one(store);
  if (!sold.ok()) std::cerr << sold << '\n';
  return sold.ok() ? 0 : 1;
}
