#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <limits>
#include <set>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/order/detail/order_id.hpp"
#include "seckill/testing/detail/checks.hpp"
#include "seckill/testing/detail/store_model.hpp"

namespace seckill::detail::conformance {

inline constexpr std::size_t no_limit = std::numeric_limits<std::size_t>::max();
inline constexpr std::array all_lists{Query::List::orders, Query::List::waiting, Query::List::holds,
                                      Query::List::refunds_due, Query::List::items};

// One sale in the store under test, with a model of what the store should return for it. The
// destructor erases the sale.
class StoreProbe {
 public:
  using Edit = std::function<void(SaleRecord&)>;

  explicit StoreProbe(OrderStore& store, std::string id = unused_id()) : store_(store) {
    model_.sale = {
        .id = std::move(id),
        .uid = static_cast<std::int64_t>(random_id()),
        .terms = {max_units - 1, max_units - 2, Deduct::on_payment, Duration(900'000'000'001)},
        .stock = max_units,
        .available = max_units - 3,
        .changed_at = start,
        .secret = 0x7edc'ba98'7654'3211};
  }
  StoreProbe(const StoreProbe&) = delete;
  StoreProbe& operator=(const StoreProbe&) = delete;
  ~StoreProbe() {
    if (!sale().erased) erase().IgnoreError();
  }

  absl::Status erase() {
    model_ = {.sale = {.id = sale().id, .uid = sale().uid, .erased = true}};
    return commit({sale()});
  }

  [[nodiscard]] OrderStore& store() const { return store_; }
  [[nodiscard]] const StoreModel& model() const { return model_; }
  [[nodiscard]] const SaleRecord& sale() const { return model_.sale; }

  absl::Status create(const std::vector<ItemRecord>& items = {}) {
    if (!items.empty()) model_.sale.terms.stock = 0;
    for (const ItemRecord& item : items) model_.add(item);
    const auto stored = store_.create(sale(), items);
    SECKILL_TRY(stored);
    SECKILL_TRY(expect(*stored == sale(), "create() must return a new sale as it was given"));
    return verify();
  }

  [[nodiscard]] absl::Status commit(const Update& update) const {
    return store_.transact(sale().id, [&](const Transaction&) { return &update; });
  }

  // write() and record() each commit one transaction, and then compare the store with the model.
  absl::Status write(const std::vector<Order>& orders) {
    std::vector<Change> changes;
    changes.reserve(orders.size());
    for (const Order& order : orders) changes.push_back({order});
    return record(changes);
  }

  absl::Status record(const std::vector<Change>& changes, const std::vector<ItemRecord>& items = {},
                      const Edit& edit = {}) {
    Update update{.items = items};
    model_.sale.changed_at += Duration(1);
    for (const Change& change : changes) update.changes.push_back(model_.add(change));
    for (const ItemRecord& item : items) model_.add(item);
    if (edit) edit(model_.sale);
    update.sale = sale();
    SECKILL_TRY(commit(update));
    return verify();
  }

  // Compares everything that the store has for this sale with the model.
  [[nodiscard]] absl::Status verify() const {
    std::set<std::uint32_t> tag_set{sale().tag("ann")};
    std::vector<std::string_view> items{"unknown"};
    std::vector<std::string_view> keys{"unknown"};
    for (const auto& [name, order] : model_.orders) tag_set.insert(sale().tag(order.buyer));
    for (const auto& [number, entry] : model_.entries) tag_set.insert(entry.buyer_tag);
    for (const auto& [number, item] : model_.items) items.emplace_back(item.id);
    for (const auto& [key, adjustment] : model_.adjustments) keys.emplace_back(key);
    const std::vector tags(tag_set.rbegin(), tag_set.rend());
    SECKILL_TRY(verify({}));
    SECKILL_TRY(verify({tags, tags, items, keys}));
    for (const Query::List list : all_lists) SECKILL_TRY(verify({.list = list, .limit = no_limit}));
    SECKILL_TRY(verify_feed(0, no_limit));
    const auto tally = store_.tally(sale().id);
    SECKILL_TRY(tally);
    SECKILL_TRY(
        expect(model_.agrees(*tally),
               "tally() must return the sale, its items, and the units that placed and paid "
               "orders have not returned"));
    const auto stamps = store_.sales({.uids = {&sale().uid, 1}});
    SECKILL_TRY(stamps);
    return expect(stamps->size() == 1 && stamps->front().id == sale().id &&
                      stamps->front().uid == sale().uid && stamps->front().stamp == sale().stamp,
                  "sales() must return the stamp of each sale whose uid it is asked for");
  }

  // Compares the query's result with the model, both through read() and inside a transaction.
  [[nodiscard]] absl::Status verify(const Query& query) const {
    const std::string_view rows = query.list == Query::List::none
                                      ? "exactly the rows that a query names, as last written"
                                      : "a list in order, within `after`, `until` and `limit`";
    auto view = store_.read(sale().id, query);
    SECKILL_TRY(view);
    SECKILL_TRY(expect(view->sale == sale(), "read() must return the sale's row as last written"));
    SECKILL_TRY(expect(model_.agrees(query, *std::move(view)), "read() must return ", rows));
    const Update nothing{.sale = sale()};
    return store_.transact(
        sale().id, [&](const Transaction& transaction) -> absl::StatusOr<const Update*> {
          auto loaded = transaction.load(query);
          SECKILL_TRY(loaded);
          SECKILL_TRY(expect(transaction.sale == sale() && model_.agrees(query, *std::move(loaded)),
                             "a transaction must have the sale's row, and load ", rows));
          return &nothing;
        });
  }

  // Compares one page of the change feed with the model.
  [[nodiscard]] absl::Status verify_feed(std::uint64_t after, std::size_t limit) const {
    std::vector<Change> page;
    for (const Change& change : model_.feed) {
      if (change.order.sequence > after && page.size() < limit) page.push_back(change);
    }
    const auto changes = store_.changes(sale().id, after, limit);
    SECKILL_TRY(changes);
    return expect(
        *changes == page,
        "changes() must return up to `limit` changes after `after`, each as it was written");
  }

  // Returns a change that writes a ledger entry and changes no order.
  [[nodiscard]] Change notice(const std::string& buyer, const std::string& payment_id,
                              RefundState state = RefundState::due,
                              std::uint64_t number = 0) const {
    return {.order = {.buyer = buyer, .key = "k", .payment_id = payment_id},
            .kind = ChangeKind::payment,
            .detail = LedgerEntry{.buyer = buyer,
                                  .key = "k",
                                  .payment_id = payment_id,
                                  .order_id = OrderId::of(sale(), {buyer, "k"}).text(),
                                  .verdict = Payment::no_such_order,
                                  .state = state,
                                  .number = number,
                                  .buyer_tag = sale().tag(buyer),
                                  .created_at = start}};
  }

 private:
  OrderStore& store_;
  StoreModel model_;
};

}  // namespace seckill::detail::conformance
