#pragma once

#include <algorithm>
#include <cstdint>
#include <deque>
#include <span>
#include <string_view>
#include <unordered_map>
#include <utility>
#include <vector>

#include <absl/container/flat_hash_map.h>
#include <absl/container/inlined_vector.h>

#include "seckill/order/detail/order_id.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill::detail {

// The rows that one transaction has loaded or written, with their latest values. A row is loaded
// when it is first needed, or earlier in bulk by a load_ method. If a load fails, it appears to
// have found no rows, and status() returns the error.
class RowCache {
 public:
  explicit RowCache(const Transaction& transaction) : transaction_(transaction) {}
  RowCache(const RowCache&) = delete;
  RowCache& operator=(const RowCache&) = delete;

  [[nodiscard]] const absl::Status& status() const noexcept { return status_; }

  // Returns the tag of the order's buyer, whether the order is named by buyer or by id.
  [[nodiscard]] std::uint32_t tag(OrderRef order) const noexcept {
    return order.id.empty() ? sale().tag(order.buyer) : OrderId::of(sale(), order).tag;
  }

  void load_buyers(std::vector<std::uint32_t> tags) {
    buyers_.reserve(buyers_.size() + tags.size());
    std::erase_if(tags, [&](std::uint32_t tag) { return std::exchange(buyers_[tag].whole, true); });
    if (tags.empty() || sale().sequence == 0) return;
    for (const Order& order : load({.buyers = tags}).orders) adopt(order);
  }

  // Loads the ledger's entries of the buyers with these tags.
  void load_ledger(std::vector<std::uint32_t> tags) {
    if (sale().ledger_entries == 0) return;
    std::erase_if(tags, [&](std::uint32_t tag) { return std::exchange(payers_[tag].whole, true); });
    if (tags.empty()) return;
    for (const LedgerEntry& entry : load({.payers = tags}).entries) {
      if (!payers_[entry.buyer_tag].numbered(entry.number)) remember(entry);
    }
  }

  // Loads the items that these orders and all loaded orders name, and the pools of those items.
  void load_items(std::span<const Order> orders = {}) {
    if (!sale().terms.has_items()) return;
    std::vector<std::string_view> ids;
    const auto add = [&](const Order& order) {
      for (const OrderLine& line : order.lines) ids.emplace_back(line.item);
    };
    for (const Order& order : orders) add(order);
    for (; scanned_ < rows_.size(); ++scanned_) {
      for (const Order& order : rows_[scanned_].orders) add(order);
    }
    load_items_named(std::move(ids));
  }

  void load_items_named(std::vector<std::string_view> ids) {
    for (;;) {
      decltype(items_) asked;
      std::erase_if(ids, [&](std::string_view id) {
        return id.empty() || items_.contains(id) || !asked.try_emplace(id).second;
      });
      if (ids.empty()) return;
      Rows& rows = load({.items = ids});
      ids.clear();
      for (ItemRecord& item : rows.items) {
        remember(item);
        ids.emplace_back(item.pool);
      }
    }
  }

  // Returns the orders of a list, with any changes that this transaction has made to them.
  std::vector<const Order*> list(const Query& query) {
    std::vector<const Order*> orders;
    for (const Order& order : load(query).orders) orders.push_back(adopt(order));
    return orders;
  }

  // Returns every order whose buyer has the same tag as this order's, which may include other
  // buyers' orders. The span is valid until the next call.
  std::span<const Order* const> orders_with_same_tag(OrderRef order) {
    const std::uint32_t buyer = tag(order);
    if (const auto found = buyers_.find(buyer); found != buyers_.end() && found->second.whole) {
      return found->second.rows;
    }
    load_buyers({buyer});
    return buyers_[buyer].rows;
  }

  const Order* find(OrderRef ref) {
    for (const Order* order : orders_with_same_tag(ref)) {
      if (names(sale(), ref, order->ref())) return order;
    }
    return nullptr;
  }

  // Returns the ledger's entries for one payment of one order.
  std::vector<const LedgerEntry*> ledger_entries(OrderRef order, std::string_view payment_id) {
    std::vector<const LedgerEntry*> found;
    if (sale().ledger_entries == 0 && payers_.empty()) return found;
    const OrderId id = OrderId::of(sale(), order);
    load_ledger({id.tag});
    for (const LedgerEntry* entry : payers_[id.tag].rows) {
      if (entry->payment_id == payment_id && OrderId::parse(entry->order_id) == id) {
        found.push_back(entry);
      }
    }
    return found;
  }

  const Adjustment* adjustment(std::string_view key) {
    if (const auto known = adjustments_.find(key); known != adjustments_.end())
      return known->second;
    const Rows& rows = load({.keys = {&key, 1}});
    return rows.adjustments.empty() ? nullptr : rows.adjustments.data();
  }

  // Adds a row that the store lacks to the cache, without writing it.
  void keep(Order order) { replace(nullptr, kept().orders.emplace_back(std::move(order))); }
  void keep(ItemRecord item) { remember(kept().items.emplace_back(std::move(item))); }

  [[nodiscard]] std::vector<ItemRecord> edited_items() const {
    std::vector<ItemRecord> items;
    items.reserve(edited_.size());
    for (const ItemRecord* item : edited_) items.push_back(*item);
    return items;
  }

 protected:
  ~RowCache() = default;

  const ItemRecord* item(std::string_view id) { return cached_item(id).item; }

  ItemRecord* edit_item(std::string_view id) {
    CachedItem& found = cached_item(id);
    if (found.item != nullptr && !std::exchange(found.edited, true)) edited_.push_back(found.item);
    return found.item;
  }

  // replace() and remember() keep a pointer to the new row, which must stay where it is.
  void replace(const Order* old, const Order& order) {
    auto& rows = buyers_[tag(order.ref())].rows;
    const auto* place = std::ranges::find(rows, old);
    if (place == rows.end()) {
      rows.push_back(&order);
    } else {
      rows[static_cast<std::size_t>(place - rows.begin())] = &order;
    }
  }

  // Returns the earlier value of the entry, or null if it is new.
  const LedgerEntry* remember(const LedgerEntry& entry) {
    Group<LedgerEntry>& group = payers_[entry.buyer_tag];
    if (const LedgerEntry** old = group.numbered(entry.number)) return std::exchange(*old, &entry);
    group.rows.push_back(&entry);
    return nullptr;
  }

  void remember(const Adjustment& adjustment) { adjustments_[adjustment.key] = &adjustment; }

 private:
  template <class Row>
  struct Group {
    absl::InlinedVector<const Row*, 1> rows;
    // Whether all rows of this tag are loaded, and not just those that were listed or written.
    bool whole = false;

    const Row** numbered(std::uint64_t number) noexcept {
      for (const Row*& row : rows) {
        if (row->number == number) return &row;
      }
      return nullptr;
    }
  };

  struct CachedItem {
    ItemRecord* item = nullptr;
    bool edited = false;
  };

  const SaleRecord& sale() const noexcept { return transaction_.sale; }

  Rows& kept() { return rows_.emplace_back(); }

  Rows& load(const Query& query) {
    absl::StatusOr<Rows> rows = status_.ok() ? transaction_.load(query) : status_;
    status_ = rows.status();
    return rows.ok() ? rows_.emplace_back(*std::move(rows)) : kept();
  }

  // Adds a loaded order to the cache and returns it, unless the cache has a value for it already,
  // which may be newer.
  const Order* adopt(const Order& order) {
    Group<Order>& group = buyers_[tag(order.ref())];
    if (const Order** known = group.numbered(order.number)) return *known;
    return group.rows.emplace_back(&order);
  }

  void remember(ItemRecord& item) { items_[item.id].item = &item; }

  CachedItem& cached_item(std::string_view id) {
    auto found = items_.find(id);
    if (found == items_.end()) {
      load_items_named({id});
      found = items_.find(id);
    }
    return found == items_.end() ? no_item_ : found->second;
  }

  const Transaction& transaction_;
  absl::Status status_;
  std::deque<Rows> rows_;  // A deque never moves its elements, so the indexes can point at them.
  std::size_t scanned_ = 0;
  absl::flat_hash_map<std::uint32_t, Group<Order>> buyers_;
  // The remaining indexes are seldom used, and standard maps compile faster.
  std::unordered_map<std::uint32_t, Group<LedgerEntry>> payers_;
  std::unordered_map<std::string_view, CachedItem> items_;
  std::unordered_map<std::string_view, const Adjustment*> adjustments_;
  std::vector<const ItemRecord*> edited_;
  CachedItem no_item_;
};

}  // namespace seckill::detail
