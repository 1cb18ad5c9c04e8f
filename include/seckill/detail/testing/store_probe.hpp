#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <limits>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/detail/base/status.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill::detail::conformance {

inline absl::Status expect(bool holds, const char* rule) {
  return holds ? absl::OkStatus() : absl::InternalError(rule);
}

// One sale in a store under test, and what the store should say about it. Erases it at the end.
class StoreProbe {
 public:
  using Names = std::set<std::string>;
  using Edit = void (*)(SaleRecord&);

  // No double, and no coarser clock, holds this.
  static constexpr WallTime start{Duration(1'800'000'000'123'456'789)};

  StoreProbe(OrderStore& store, std::string id)
      : store_(store),
        sale_{
            .id = std::move(id),
            .uid = std::numeric_limits<std::int64_t>::min() + 1,
            .terms = {max_units - 1, max_units - 2, Deduct::on_payment, Duration(900'000'000'001)},
            .stock = max_units,
            .available = max_units - 3,
            .changed_at = start} {}
  StoreProbe(const StoreProbe&) = delete;
  StoreProbe& operator=(const StoreProbe&) = delete;
  ~StoreProbe() { store_.erase(sale_.id).IgnoreError(); }

  [[nodiscard]] OrderStore& store() const { return store_; }
  [[nodiscard]] const SaleRecord& sale() const { return sale_; }

  absl::Status create() {
    const auto stored = store_.create(sale_);
    SECKILL_TRY(stored);
    SECKILL_TRY(expect(*stored == sale_, "create() must return a new sale as it was given"));
    return verify();
  }

  // The update that would write `orders` next.
  [[nodiscard]] Update update(std::vector<Order> orders) const {
    Update next{.sale = sale_};
    Orders latest = orders_;
    for (Order& order : orders) {
      order.sequence = ++next.sale.sequence;
      order.changed_at = next.sale.changed_at += Duration(1);
      const OrderState previous = std::exchange(latest[{order.buyer, order.key}], order).state;
      next.changes.push_back({order, previous});
      next.sale.digest = next.changes.back().added_to(next.sale.digest);
    }
    return next;
  }

  // Writes `orders` in one transaction, and verifies everything.
  absl::Status write(std::vector<Order> orders, Edit edit = nullptr) {
    Names buyers;
    for (const Order& order : orders) buyers.insert(order.buyer);
    Update next = update(std::move(orders));
    if (edit) edit(next.sale);
    SaleView shown;
    SECKILL_TRY(store_.transact(sale_.id, views(buyers), [&](SaleView view) -> const Update& {
      shown = std::move(view);
      return next;
    }));
    SECKILL_TRY(expect(is_view_of(shown, buyers),
                       "transact() must load the sale and exactly its buyers' orders"));
    sale_ = next.sale;
    for (const Change& change : next.changes) {
      orders_[{change.order.buyer, change.order.key}] = change.order;
      feed_.push_back(change);
    }
    return verify();
  }

  absl::Status verify() const {
    Names buyers;
    Tally sums;
    for (const auto& [name, order] : orders_) {
      buyers.insert(order.buyer);
      if (order.state == OrderState::placed) sums.placed += order.quantity;
      if (order.state == OrderState::paid) sums.paid += order.quantity;
    }
    SECKILL_TRY(verify_read({}));
    SECKILL_TRY(verify_read(buyers));
    SECKILL_TRY(verify_feed(0, all));
    SECKILL_TRY(verify_due(WallTime::max(), all));
    const auto tally = store_.tally(sale_.id);
    SECKILL_TRY(tally);
    return expect(tally->sale == sale_ && tally->placed == sums.placed && tally->paid == sums.paid,
                  "tally() must give the sale, and the units of its placed and its paid orders");
  }

  absl::Status verify_read(const Names& buyers) const {
    const auto view = store_.read(sale_.id, views(buyers));
    SECKILL_TRY(view);
    return expect(is_view_of(*view, buyers),
                  "read() must give the sale and exactly its buyers' orders, as last written");
  }

  absl::Status verify_feed(std::uint64_t after, std::size_t limit) const {
    std::vector<Change> page;
    for (const Change& change : feed_) {
      if (change.order.sequence > after && page.size() < limit) page.push_back(change);
    }
    const auto changes = store_.changes(sale_.id, after, limit);
    SECKILL_TRY(changes);
    return expect(
        *changes == page,
        "changes() must give up to `limit` changes after `after`, each as it was written");
  }

  // Deadlines must differ, since the contract leaves the order of ties open.
  absl::Status verify_due(WallTime now, std::size_t limit) const {
    std::vector<Order> earliest;
    for (const auto& [name, order] : orders_) {
      if (order.deadline && *order.deadline <= now) earliest.push_back(order);
    }
    std::ranges::sort(earliest, {}, &Order::deadline);
    earliest.resize(std::min(earliest.size(), limit));
    const auto due = store_.due(sale_.id, now, limit);
    SECKILL_TRY(due);
    return expect(*due == earliest,
                  "due() must give up to `limit` orders due at or before `now`, earliest first");
  }

 private:
  using Orders = std::map<std::pair<std::string, std::string>, Order>;

  static constexpr std::size_t all = std::numeric_limits<std::size_t>::max();

  static std::vector<std::string_view> views(const Names& names) {
    return {names.begin(), names.end()};
  }

  [[nodiscard]] bool is_view_of(const SaleView& view, const Names& buyers) const {
    Orders wanted = orders_;
    std::erase_if(wanted, [&](const auto& entry) { return !buyers.contains(entry.second.buyer); });
    Orders given;
    for (const Order& order : view.orders) given[{order.buyer, order.key}] = order;
    return view.sale == sale_ && view.orders.size() == wanted.size() && given == wanted;
  }

  OrderStore& store_;
  SaleRecord sale_;
  Orders orders_;
  std::vector<Change> feed_;
};

}  // namespace seckill::detail::conformance
