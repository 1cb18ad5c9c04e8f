#pragma once

#include <algorithm>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/core/detail/catching.hpp"
#include "seckill/reconcile/stock_source.hpp"
#include "seckill/store/detail/availability.hpp"

namespace seckill::detail {

// Keeps a sale from offering more than SaleOptions::stock_source, the shop's own count, says there
// is. It compares the two counts outside any transaction. The next commit then withholds the units
// that the shop lacks, or gives them back. That is a stored change of stock, so every replica and
// the waiting list follow it.
//
// Threads: one thread polls while another commits. The methods that read counts block.
class SourceTracker {
 public:
  static constexpr Duration interval = std::chrono::seconds(1);

  struct Correction {
    std::int64_t withheld = 0;  // How many were withheld when the counts were read.
    std::int64_t units = 0;     // How many more to withhold; negative to give some back.
  };
  using Corrections = std::map<std::string, Correction>;  // By item.

  SourceTracker(std::shared_ptr<StockSource> source, OrderStore& store, const SaleRecord& sale,
                SaleClock clock)
      : source_(std::move(source)), store_(store), sale_(sale), clock_(std::move(clock)) {}

  [[nodiscard]] bool active() const noexcept { return source_ != nullptr; }

  // Returns what polling has found and no commit has taken yet.
  [[nodiscard]] Corrections corrections() const {
    const std::lock_guard lock(mutex_);
    return corrections_;
  }

  // Returns and forgets what polling has found. If the caller fails to store a correction, the next
  // poll finds it again.
  Corrections take_corrections() {
    const std::lock_guard lock(mutex_);
    return std::exchange(corrections_, {});
  }

  // Compares the next page of items, once in each interval. The first time, it compares them all.
  absl::Status poll() {
    if (!active() || clock_.now() < next_poll_) return absl::OkStatus();
    const std::size_t limit = next_poll_ == Duration::min() ? max_items : page_size;
    std::size_t found = 0;
    Corrections fresh;
    absl::Status status =
        compare({.list = Query::List::items, .after = after_, .limit = limit}, fresh, found);
    next_poll_ = clock_.now() + interval;
    after_ = found < limit ? 0 : after_ + static_cast<std::int64_t>(found);
    const std::lock_guard lock(mutex_);
    fresh.merge(corrections_);
    corrections_ = std::move(fresh);
    return status;
  }

  // Compares these items now, and adds to `corrections`.
  absl::Status recount(const std::vector<ItemRecord>& items, Corrections& corrections) const {
    std::vector<std::string_view> ids;
    ids.reserve(items.size());
    for (const ItemRecord& item : items) ids.emplace_back(item.id);
    std::size_t found = 0;
    return compare({.items = ids}, corrections, found);
  }

  // Applies the corrections, except any for an item that another replica has corrected since the
  // counts were read. Units are given back only if `serves_list` says that this transaction will
  // offer them to the waiting list.
  static void correct(SaleTransaction& txn, const Corrections& corrections,
                      bool serves_list = true) {
    std::vector<std::string_view> ids;
    ids.reserve(corrections.size());
    for (const auto& [id, correction] : corrections) ids.emplace_back(id);
    txn.load_items_named(std::move(ids));
    for (const auto& [id, correction] : corrections) {
      const ItemRecord* item = txn.item_or_pool(id);
      if (!item || item->withheld != correction.withheld) continue;
      if (correction.units < 0 && !serves_list) continue;
      if (const std::int64_t units = std::min(correction.units, item->available))
        txn.withhold(id, units);
    }
  }

 private:
  static constexpr std::size_t page_size = 256;

  absl::StatusOr<SaleView> read(const Query& query) const {
    auto view = read_sale(store_, sale_.id, sale_.uid, sale_.terms.has_items() ? query : Query{});
    SECKILL_TRY(view);
    if (!sale_.terms.has_items()) {
      view->items = {{.available = view->sale.available, .withheld = view->sale.withheld}};
    }
    return view;
  }

  absl::StatusOr<rules::Units> available_in_pools(const std::vector<ItemRecord>& items) const {
    rules::Units available;
    std::vector<std::string_view> ids;
    for (const ItemRecord& item : items) {
      if (!item.pool.empty() && available.try_emplace(item.pool).second)
        ids.emplace_back(item.pool);
    }
    const auto pools = ids.empty() ? SaleView{} : read({.items = ids});
    SECKILL_TRY(pools);
    for (const ItemRecord& pool : pools->items) available[pool.id] = pool.available;
    return available;
  }

  // Returns an upper bound on the units, of all items, that came back on sale between two rows.
  absl::StatusOr<std::int64_t> freed_between(const SaleRecord& from, const SaleRecord& to) const {
    if (to.sequence <= from.sequence) return 0;
    const auto changes = store_.changes(sale_.id, from.sequence, to.sequence - from.sequence);
    SECKILL_TRY(changes);
    std::int64_t units = 0;
    for (const Change& change : *changes) {
      const bool ended = is_live(change.previous) && !is_live(change.order.state);
      if (ended || change.kind == ChangeKind::units_returned) units += change.order.quantity;
      if (change.old_cart()) units += change.old_cart()->quantity;
      if (change.adjustment()) units += std::max<std::int64_t>(change.adjustment()->units, 0);
    }
    return units;
  }

  // Compares the items that `query` selects with the shop's counts, and adds to `corrections`.
  // Other replicas store and end orders meanwhile, which moves both counts. So the sale's count is
  // read before and after the shop's, and a difference is believed only if the two cannot have
  // matched in between.
  absl::Status compare(const Query& query, Corrections& corrections, std::size_t& found) const {
    const auto before = read(query);
    SECKILL_TRY(before);
    found = before->items.size();
    absl::Status status;
    std::map<std::string_view, std::pair<const ItemRecord*, std::int64_t>> counts;
    for (const ItemRecord& item : before->items) {
      if (item.is_pool) continue;
      const std::string& name = item.id.empty() ? sale_.id : item.id;
      const auto count = catching("it", [&] { return source_->available(name); });
      if (count.ok()) {
        counts[item.id] = {&item, std::max<std::int64_t>(*count, 0)};
      } else {
        status.Update(error(count.status().code(), "'stock_source' failed for '", name,
                            "': ", std::string(count.status().message())));
        // The other items would each wait for the same timeout.
        if (absl::IsDeadlineExceeded(count.status()) || absl::IsUnavailable(count.status())) break;
      }
    }
    const auto pools = available_in_pools(before->items);
    SECKILL_TRY(pools);
    const auto after = read(query);
    SECKILL_TRY(after);
    const auto freed = freed_between(before->sale, after->sale);
    SECKILL_TRY(freed);
    for (const ItemRecord& item : after->items) {
      const auto counted = counts.find(item.id);
      if (counted == counts.end()) continue;
      const ItemRecord& earlier = *counted->second.first;
      // The shop's count includes the units that are set aside for the waiting list.
      const std::int64_t in_shop =
          std::max<std::int64_t>(counted->second.second - set_aside(after->sale, item.id), 0);
      const std::int64_t least = std::min(earlier.available, item.available - *freed);
      const std::int64_t most = std::max(earlier.available + *freed, item.available);
      const std::int64_t units =
          std::max(std::clamp(in_shop, least, most) - in_shop, -item.withheld);
      // The item's pool may keep it within the count already, as when two items are one product.
      const auto pool = pools->find(item.pool);
      if (units > 0 && pool != pools->end() && pool->second - *freed <= in_shop) continue;
      if (units != 0) corrections[item.id] = {earlier.withheld, units};
    }
    return status;
  }

  static std::int64_t set_aside(const SaleRecord& sale, std::string_view item) {
    const auto line = std::ranges::find(sale.set_aside, item, &OrderLine::item);
    return line == sale.set_aside.end() ? 0 : line->quantity;
  }

  const std::shared_ptr<StockSource> source_;
  OrderStore& store_;
  const SaleRecord& sale_;
  const SaleClock clock_;
  Duration next_poll_ = Duration::min();
  std::int64_t after_ = 0;    // The number of the last item that was polled.
  mutable std::mutex mutex_;  // Guards the corrections.
  Corrections corrections_;
};

}  // namespace seckill::detail
