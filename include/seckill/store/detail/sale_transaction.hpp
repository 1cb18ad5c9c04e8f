#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <iterator>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/core/detail/stable_hash.hpp"
#include "seckill/order/sale_clock.hpp"
#include "seckill/store/detail/row_cache.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill::detail {

// Returns whether this change stores a queued order in a state that holds no stock, such as
// `failed`. The units that the reservations held for the order then become free.
constexpr bool drops_out(OrderState previous, OrderState next) noexcept {
  return previous == OrderState::none && !is_live(next) && next != OrderState::waiting;
}

// Returns the order's state in the store, which is `none` for an order that is not stored yet.
inline OrderState stored_state(const Order& order) noexcept {
  return order.number == 0 ? OrderState::none : order.state;
}

// The working state of one transaction. The rules look up rows and write changes here, and finish()
// returns the Update for the store to commit. Nothing is kept between transactions, so a store may
// safely run the rules again.
//
// Invariant: for the sale and for each item and pool, stock = available + units held by orders.
class SaleTransaction : public RowCache {
 public:
  // Returns whether an instance is presumed dead, because it has not cleared Seller::doubted_at for
  // 30 seconds.
  static bool has_died(const Seller& seller, WallTime now) noexcept {
    return seller.doubted_at && *seller.doubted_at + std::chrono::seconds(30) <= now;
  }

  SaleTransaction(const Transaction& transaction, WallTime now)
      : RowCache(transaction),
        sale_(transaction.sale),
        vetoes_(transaction.vetoes),
        now_(now),
        has_hook_(transaction.has_hook) {
    for (const Veto& veto : vetoes_) vetoes_by_buyer_.emplace(veto.buyer, &veto);
    std::erase_if(sale_.sellers, [&](const Seller& seller) { return has_died(seller, now); });
  }

  // Returns the sale's row. The rules may edit it directly, except for the settings and the
  // counters that the methods below maintain.
  [[nodiscard]] SaleRecord& sale() noexcept { return sale_; }
  [[nodiscard]] WallTime now() const noexcept { return now_; }
  [[nodiscard]] bool has_hook() const noexcept { return has_hook_; }

  // Returns whether the store's hook has rejected a change of this transaction.
  [[nodiscard]] bool has_rejection() const noexcept {
    return !std::ranges::all_of(vetoes_, &Veto::deferred);
  }

  // Returns the sequence number of the last change before this transaction.
  [[nodiscard]] std::uint64_t start_sequence() const noexcept { return start_sequence_; }
  // Returns the earliest deadline that this transaction has given to an order.
  [[nodiscard]] WallTime first_deadline_given() const noexcept { return first_deadline_given_; }

  // Returns whether the reservations might refuse a claim that this transaction's changes allow, as
  // when it has freed units or raised the cap.
  [[nodiscard]] bool refusal_may_be_stale() const noexcept { return refusal_may_be_stale_; }

  // Returns how many units of an item or pool this transaction has freed, including the units of
  // queued orders that it has failed or cancelled.
  [[nodiscard]] std::int64_t freed(std::string_view id) const {
    const auto found = freed_.find(id);
    return found == freed_.end() ? 0 : found->second;
  }

  // Returns whether this transaction has lowered the number of units that the buyer owns. This is
  // tracked only in a sale that has a waiting list.
  [[nodiscard]] bool has_freed_quota_of(const std::string& buyer) const {
    return freed_buyers_.contains(buyer);
  }

  // Returns the entries that this transaction has added to the waiting list, as they were when
  // added. A query of the store cannot find them yet.
  [[nodiscard]] std::span<const Order* const> joined() const noexcept { return joined_; }

  // Returns the item or pool with this id, or null. In a sale without items, the empty id returns a
  // record with the stock figures of the sale's row.
  const ItemRecord* item_or_pool(std::string_view id) {
    if (sale_.terms.has_items() == id.empty()) return nullptr;
    if (!id.empty()) return item(id);
    unnamed_.initial_stock = sale_.terms.stock;
    unnamed_.stock = sale_.stock;
    unnamed_.available = sale_.available;
    unnamed_.withheld = sale_.withheld;
    return &unnamed_;
  }

  // Returns the veto that this change met in an earlier attempt at this transaction, or null. The
  // store calls the user's hook only after the rules have run. If the hook fails on a change, the
  // store rolls back and runs the rules again with a Veto, and they must then leave the change out.
  // A change to `failed` can be delayed but not rejected, since it is what a rejection leads to.
  [[nodiscard]] const Veto* find_veto(OrderRef order, OrderState state, ChangeKind kind,
                                      std::string_view request_key = {}) const {
    for (auto [entry, end] = vetoes_by_buyer_.equal_range(order.buyer); entry != end; ++entry) {
      const Veto& veto = *entry->second;
      const bool applies = veto.deferred || state != OrderState::failed;
      if (applies && veto.concerns(order, state, kind, request_key)) return &veto;
    }
    return nullptr;
  }

  // Replaces `order` with `value`, and records the change. For a new order, `order` is null.
  // Returns null on success, or the veto that prevented the change.
  //
  // If the new state holds more stock, call find_shortfall() first. Afterwards `order` still points
  // at the old value, so call find() again.
  const Veto* write(const Order* order, Order&& value, ChangeKind kind = ChangeKind::order,
                    Change::Detail detail = {}) {
    const OrderState previous = order ? stored_state(*order) : OrderState::none;
    Change change{std::move(value), previous, kind, 0, std::move(detail)};
    Order& next = change.order;
    if (const Veto* objection = find_veto(next.ref(), next.state, kind, change.request_key()))
      return objection;
    if (previous == OrderState::none) {
      next.number = sale_.sequence + 1;
    } else {
      count(*order, -1);
    }
    count(next, +1);
    const bool shrinks = kind == ChangeKind::units_returned || kind == ChangeKind::cart_changed;
    if (is_live(previous) && (!is_live(next.state) || shrinks)) {
      refusal_may_be_stale_ = true;
      count_freed(*order, +1);
      if (is_live(next.state)) count_freed(next, -1);
    } else if (drops_out(previous, next.state)) {
      count_freed(next, +1);
    }
    if (next.state != OrderState::placed) next.deadline.reset();
    if (next.deadline) {
      sale_.first_deadline = std::min(sale_.first_deadline, *next.deadline);
      first_deadline_given_ = std::min(first_deadline_given_, *next.deadline);
    }
    const Order& written = append(std::move(change)).order;
    replace(order, written);
    if (written.state == OrderState::waiting) joined_.push_back(&written);
    return nullptr;
  }

  // Writes a ledger entry without changing any order. Returns the veto that prevented it, or null.
  const Veto* write(LedgerEntry entry) {
    Order names{.buyer = entry.buyer, .key = entry.key, .payment_id = entry.payment_id};
    const Veto* objection =
        find_veto(names.ref(), names.state, ChangeKind::payment, entry.refund_key);
    if (!objection)
      append({.order = std::move(names), .kind = ChangeKind::payment, .detail = std::move(entry)});
    return objection;
  }

  void write(const Settings& settings) {
    // Until the reservations know of a higher cap, they may refuse a claim that it allows.
    refusal_may_be_stale_ =
        refusal_may_be_stale_ || settings.max_per_buyer > sale_.settings.max_per_buyer;
    sale_.settings = settings;
    mark_list_may_fit();
    append({.kind = ChangeKind::amended, .detail = settings});
  }

  // Adds `units`, which may be negative, to the stock of one item or pool, and records the change.
  // An item's pool is not affected. Units may be removed only if this transaction frees them, or if
  // they were claimed and passed to note_claimed().
  void adjust(std::string_view id, std::int64_t units, std::string_view key = {},
              std::optional<ChangeKind> kind = std::nullopt) {
    if (item_or_pool(id) == nullptr) return;  // It could not be loaded, so finish() will fail.
    if (units > 0) {
      refusal_may_be_stale_ = true;
      mark_list_may_fit();
    }
    adjust_unrecorded(id, units);
    append({.kind = kind.value_or(units > 0 ? ChangeKind::stock_added : ChangeKind::stock_removed),
            .detail = Adjustment{std::string(key), units, *item_or_pool(id)}});
  }

  // Does what adjust() does, but adds no change to the feed. The caller must undo it before the
  // transaction ends.
  void adjust_unrecorded(std::string_view id, std::int64_t units) {
    freed_[std::string(id)] += units;
    ItemRecord* item = id.empty() ? nullptr : edit_item(id);
    if (item) {
      item->stock += units;
      item->available += units;
    }
    if (!item || !item->is_pool) {
      sale_.stock += units;
      sale_.available += units;
    }
  }

  // Notes that these units were claimed from the reservations. No buyer can have them, so they
  // count as freed until this transaction takes them.
  void note_claimed(std::string_view id, std::int64_t units) { freed_[std::string(id)] += units; }

  // Notes that the reservations may hold a claim that this transaction has not used.
  void note_unused_claim() noexcept { refusal_may_be_stale_ = true; }

  void set_hours(const ItemRecord& amended) {
    ItemRecord& item = *edit_item(amended.id);
    item.opens_at = amended.opens_at;
    item.closes_at = amended.closes_at;
    // Entries of the waiting list may want this item, so they must be checked against the new
    // hours.
    if (sale_.count(OrderState::waiting) > 0) sale_.list_closes_at = WallTime::min();
    adjust(item.id, 0, {}, ChangeKind::item_amended);
  }

  // Takes unsold units of an item out of its stock until the shop has them again. A negative number
  // gives them back.
  void withhold(std::string_view id, std::int64_t units) {
    if (ItemRecord* item = id.empty() ? nullptr : edit_item(id)) item->withheld += units;
    sale_.withheld += units;
    adjust(id, -units);
  }

  // Reserves room for this many changes, which saves moving them in finish().
  void reserve_changes(std::size_t changes) { changes_.emplace_back().reserve(changes); }

  // Returns what the store should write. Returns an error if any rows could not be loaded, since
  // the rules then decided on incomplete data.
  absl::StatusOr<Update> finish() && {
    SECKILL_TRY(status());
    sale_.stamp = stamp();
    Update update{std::move(sale_), {}, edited_items(), {vetoes_.begin(), vetoes_.end()}};
    for (std::vector<Change>& part : changes_) {
      if (update.changes.empty()) {
        update.changes = std::move(part);
      } else {
        std::ranges::move(part, std::back_inserter(update.changes));
      }
    }
    return update;
  }

 private:
  // Returns a hash of everything in the row that other instances must react to.
  std::uint64_t stamp() const {
    std::uint64_t sum = sale_.digest + sale_.tenure;
    for (const Seller& seller : sale_.sellers) sum += seller.doubted_at ? 0 : seller.token;
    for (const StoredRequest& request : sale_.requests)
      sum += request.answer.empty() ? request.id : 0;
    return stable_hash({}, sum) >> 1U;
  }

  void mark_list_may_fit() noexcept {
    sale_.waiting_may_fit = sale_.count(OrderState::waiting) > 0;
  }

  void count_freed(const Order& order, std::int64_t sign) {
    mark_list_may_fit();
    if (sale_.waiting_may_fit || sale_.settings.max_waiting > 0) freed_buyers_.insert(order.buyer);
    order.for_each_line([&](std::string_view id, std::int64_t units) {
      freed_[std::string(id)] += sign * units;
      const ItemRecord* item = item_or_pool(id);
      if (item && !item->pool.empty()) freed_[item->pool] += sign * units;
    });
  }

  void count(const Order& order, std::int64_t sign) {
    sale_.orders[static_cast<std::size_t>(order.state)] += sign;
    if (!sale_.terms.holds_stock(order.state)) return;
    order.for_each_line([&](std::string_view id, std::int64_t units) {
      sale_.available -= sign * units;
      for (ItemRecord* item = nullptr; !id.empty() && (item = edit_item(id)) != nullptr;) {
        item->available -= sign * units;
        id = item->pool;
      }
    });
  }

  const Change& append(Change&& unnumbered) {
    // The cache points at the changes, so a full vector is never grown. A new one is started.
    if (changes_.empty() || changes_.back().size() == changes_.back().capacity())
      reserve_changes(256);
    Change& change = changes_.back().emplace_back(std::move(unnumbered));
    change.order.sequence = ++sale_.sequence;
    change.order.changed_at = sale_.changed_at = now_;
    change.digest = sale_.digest = change.added_to(sale_.digest, sale_.uid);
    if (auto* entry = std::get_if<LedgerEntry>(&change.detail)) number_and_count(*entry);
    if (const Adjustment* adjustment = change.adjustment()) remember(*adjustment);
    return change;
  }

  void number_and_count(LedgerEntry& entry) {
    if (entry.number == 0) {
      entry.number = sale_.sequence;
      entry.created_at = now_;
      ++sale_.ledger_entries;
    }
    const LedgerEntry* before = remember(entry);
    sale_.refunds_due += (entry.state == RefundState::due ? 1 : 0) -
                         (before && before->state == RefundState::due ? 1 : 0);
  }

  SaleRecord sale_;
  std::span<const Veto> vetoes_;
  std::multimap<std::string_view, const Veto*> vetoes_by_buyer_;
  WallTime now_;
  bool has_hook_;
  std::uint64_t start_sequence_ = sale_.sequence;
  WallTime first_deadline_given_ = WallTime::max();
  bool refusal_may_be_stale_ = false;
  std::map<std::string, std::int64_t, std::less<>> freed_;
  std::set<std::string> freed_buyers_;
  std::vector<const Order*> joined_;
  ItemRecord unnamed_;
  std::vector<std::vector<Change>> changes_;
};

// Runs `rules` in one transaction, and returns what was written. Only the id and the uid of `sale`
// are used. Blocks.
inline absl::StatusOr<Update> run_transaction(
    OrderStore& store, const SaleRecord& sale, const SaleClock& clock,
    absl::FunctionRef<absl::Status(SaleTransaction&)> rules) {
  absl::StatusOr<Update> update;
  const auto decide = [&](const Transaction& transaction) -> absl::StatusOr<const Update*> {
    SECKILL_TRY(check_exists(transaction.sale, sale.uid));
    SaleTransaction txn(transaction, clock.at(transaction.now));
    SECKILL_TRY(rules(txn));
    update = std::move(txn).finish();
    SECKILL_TRY(update);
    return &*update;
  };
  SECKILL_TRY(store.transact(sale.id, decide));
  return update;
}

}  // namespace seckill::detail
