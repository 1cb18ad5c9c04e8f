#pragma once

#include <algorithm>
#include <atomic>
#include <cstddef>
#include <cstdint>
#include <deque>
#include <map>
#include <memory>
#include <mutex>
#include <set>
#include <string>

#include "seckill/order/detail/order_id.hpp"
#include "seckill/store/detail/list_server.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill::detail {

// This instance's copy of the waiting list. It serves three purposes: a full list can refuse a
// buyer from memory, waiting_place() needs no query, and ListServer can skip the entries whose
// carts are out of stock.
//
// Threads: any thread may call has_room(), make_room() and place(). Only the engine's rounds call
//          the other methods.
class WaitingList {
 public:
  struct GiveBack {
    WaitingList* list;
    void operator()(const std::string* buyer) const {
      const std::lock_guard lock(list->mutex_);
      list->joiners_.erase(list->joiners_.find(*buyer));
      list->joining_.fetch_sub(1);
    }
  };

  // Holds a place for a buyer whose entry is on its way to the store. Release it before the sale's
  // row counts the entry, or the entry would count twice.
  using Room = std::unique_ptr<const std::string, GiveBack>;

  // How many joins may wait for the store. Payments share their transaction, and so wait for them.
  static constexpr std::size_t most_joining = 2048;

  WaitingList(const SaleRecord& sale, SaleClock clock) : sale_(sale), clock_(std::move(clock)) {}

  [[nodiscard]] bool has_room() const noexcept {
    if (joining_.load() >= room_.load()) return false;
    const WallTime now = clock_.wall();
    return now >= opens_at_.load() && now < closes_at_.load();
  }

  // Holds a place for the buyer. Returns null if the list is full or too many joins are waiting. It
  // also returns null if a place is held for this buyer already, so that a burst of one buyer's
  // joins cannot take all the room.
  [[nodiscard]] Room make_room(const std::string& buyer) {
    const std::lock_guard lock(mutex_);
    if (!has_room() || joiners_.contains(buyer) || joiners_.size() >= most_joining) {
      return {nullptr, {this}};
    }
    joining_.fetch_add(1);
    return {&*joiners_.insert(buyer).first, {this}};
  }

  // Returns the entry's place among those who wait for the same item, from 1; for a cart, the worst
  // of its items' places. Returns 0 for an order that is not on the list.
  [[nodiscard]] std::int64_t place(OrderRef order) const {
    const OrderId id = OrderId::of(sale_, order);
    const std::lock_guard lock(mutex_);
    const auto found = entries_.find(id);
    if (found == entries_.end()) return 0;
    std::int64_t ahead = 0;
    for (const auto& [item, units] : found->second.cart->first) {
      const Numbers& line = lines_.at(item);
      ahead = std::max<std::int64_t>(
          ahead, std::ranges::lower_bound(line, found->second.number) - line.begin());
    }
    return ahead + 1;
  }

  void observe(const SaleRecord& row) noexcept {
    const Settings& settings = row.settings;
    opens_at_.store(settings.opens_at);
    closes_at_.store(settings.closes_at);
    const bool stopped = settings.paused || settings.halted;
    room_.store(stopped ? 0 : settings.max_waiting - row.count(OrderState::waiting));
  }

  [[nodiscard]] const rules::WaitingIndex& waiting_index() const noexcept { return waiting_index_; }

  // Returns whether the copy is loaded, in which case on_change() must be called for every change.
  [[nodiscard]] bool follows() const noexcept { return loaded_; }

  // Updates the copy. It is harmless to pass a change that load() has already seen.
  void on_change(const Change& change) {
    const bool waits = change.order.state == OrderState::waiting;
    if (loaded_ && (waits || change.previous == OrderState::waiting)) set(change.order, waits);
  }

  // Loads the list from the store, unless the copy is current. Call it after passing every change
  // up to `row` to on_change(). Blocks.
  absl::Status load(OrderStore& store, const SaleRecord& row) {
    constexpr std::size_t page_size = 4096;
    const auto count = static_cast<std::size_t>(row.count(OrderState::waiting));
    // The pages that were loaded may be newer than the row. Once the row has caught up, the counts
    // can differ only if a page included a commit that was later lost.
    const bool diverged = row.sequence >= read_at_ && entries_.size() != count;
    if (!loaded_ || count == 0 || diverged) forget();
    for (std::int64_t after = 0; count > 0 && !loaded_;) {
      const auto page =
          store.read(row.id, {.list = Query::List::waiting, .after = after, .limit = page_size});
      SECKILL_TRY(page);
      for (const Order& entry : page->orders) {
        set(entry, true);
        after = static_cast<std::int64_t>(entry.number);
      }
      read_at_ = page->sale.sequence;
      loaded_ = page->orders.size() < page_size;
    }
    waiting_index_.through =
        row.sequence >= read_at_ && entries_.size() == count ? row.sequence : 0;
    waiting_index_.rollbacks = row.settings.rollbacks;
    return absl::OkStatus();
  }

  void forget() {
    const std::lock_guard lock(mutex_);
    loaded_ = false;
    entries_.clear();
    lines_.clear();
    waiting_index_ = {};
  }

 private:
  using Numbers = std::deque<std::uint64_t>;  // Entries' numbers, in ascending order.

  struct Entry {
    std::uint64_t number = 0;
    rules::WaitingIndex::Carts::iterator cart{};
  };

  void set(const Order& entry, bool waits) {
    const OrderId id = OrderId::of(sale_, entry.ref());
    const std::lock_guard lock(mutex_);
    // Remove the old entry by the number in the copy, since a restore may have changed the stored
    // one.
    if (const auto known = entries_.extract(id)) {
      const auto [number, cart] = known.mapped();
      for (const auto& [item, units] : cart->first) {
        Numbers& line = lines_[item];
        line.erase(std::ranges::lower_bound(line, number));
        if (line.empty()) lines_.erase(item);
      }
      cart->second.erase(cart->second.find(number));
      if (cart->second.empty()) waiting_index_.carts.erase(cart);
    }
    if (!waits) return;
    const auto cart = waiting_index_.carts.try_emplace(rules::cart_of(entry)).first;
    cart->second.insert(entry.number);
    entries_[id] = {entry.number, cart};
    for (const auto& [item, units] : cart->first) {
      Numbers& line = lines_[item];
      line.insert(std::ranges::lower_bound(line, entry.number), entry.number);
    }
  }

  const SaleRecord& sale_;
  const SaleClock clock_;
  std::atomic<std::int64_t> room_{0};
  std::atomic<std::int64_t> joining_{0};
  std::atomic<WallTime> opens_at_{};
  std::atomic<WallTime> closes_at_{};
  bool loaded_ = false;
  std::uint64_t read_at_ = 0;  // The sequence of the row that came with the last page.
  rules::WaitingIndex waiting_index_;

  mutable std::mutex mutex_;  // Guards the rest.
  std::map<OrderId, Entry> entries_;
  std::map<std::string, Numbers> lines_;  // The entries that wait for each item.
  std::set<std::string> joiners_;
};

}  // namespace seckill::detail
