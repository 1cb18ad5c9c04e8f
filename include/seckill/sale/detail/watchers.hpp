#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <utility>
#include <vector>

#include "seckill/order/detail/order_id.hpp"
#include "seckill/sale/detail/command.hpp"
#include "seckill/sale/watch.hpp"

namespace seckill::detail {

// The callbacks of Sale::watch. A new watcher, called a newcomer, is first given its order's
// present state, from a read that it shares with other newcomers. After that it gets the changes
// from the feed, so no watcher costs a query of its own.
//
// Invariant: the present state is read after the feed was passed on up to some change, and so is at
//            least that new. Every later change is still to be passed on.
// Threads: any thread may call add(). Only the engine's rounds call the other methods. No callback
//          runs under the registry's lock.
class Watchers {
 public:
  static constexpr std::size_t capacity = 1'000'000;

  explicit Watchers(const SaleRecord& sale) : sale_(sale) {}

  absl::StatusOr<Watch> add(OrderRef order, Watch::Callback callback) {
    auto watcher = std::make_shared<Watcher>(order, OrderId::of(sale_, order), std::move(callback));
    const std::lock_guard lock(registry_->mutex);
    if (registry_->all.size() >= capacity) {
      return error(absl::StatusCode::kResourceExhausted, "sale '", sale_.id,
                   "' has 1,000,000 watchers on this instance");
    }
    watcher->serial = ++registry_->added;
    registry_->newcomers.emplace(watcher->serial, watcher);
    const auto entry = registry_->all.emplace(watcher->id, watcher);
    return Watch([watcher, entry, registry = registry_] {
      watcher->end();
      const std::lock_guard leaving(registry->mutex);
      registry->all.erase(entry);
      registry->newcomers.erase(watcher->serial);
    });
  }

  // Returns whether there are watchers, in which case on_change() must be called for every change.
  [[nodiscard]] bool follows() const {
    const std::lock_guard lock(registry_->mutex);
    return !registry_->all.empty();
  }

  [[nodiscard]] std::size_t newcomers() const {
    const std::lock_guard lock(registry_->mutex);
    return registry_->newcomers.size();
  }

  void on_change(const Order& order) {
    const OrderId id = OrderId::of(sale_, order.ref());
    WatcherList found;
    std::unique_lock lock(registry_->mutex);
    for (auto [entry, end] = registry_->all.equal_range(id); entry != end; ++entry) {
      found.push_back(entry->second);
    }
    lock.unlock();
    for (const auto& watcher : found) {
      if (watcher->reported && order.sequence > watcher->seen && watcher->is_of(sale_, order)) {
        watcher->notify(order);
      }
    }
  }

  // Reports their orders' present state to a batch of newcomers, and returns how many. Blocks.
  absl::StatusOr<std::size_t> report_to_newcomers(OrderStore& store, Outbox& reservations) {
    const WatcherList batch = first_newcomers();
    if (batch.empty()) return std::size_t{0};
    SECKILL_TRY(report_present_state(batch, store, reservations));
    std::size_t reported = 0;
    const std::lock_guard lock(registry_->mutex);
    for (const auto& watcher : batch) {
      if (watcher->reported) registry_->newcomers.erase(watcher->serial);
      reported += watcher->reported ? 1U : 0U;
    }
    return reported;
  }

  // Makes every watcher a newcomer again. Call it when the store has lost commits.
  void forget() {
    const std::lock_guard lock(registry_->mutex);
    for (const auto& [id, watcher] : registry_->all) {
      if (std::exchange(watcher->reported, false))
        registry_->newcomers.emplace(watcher->serial, watcher);
    }
  }

 private:
  static constexpr std::size_t largest_batch = 8192;

  class Watcher {
   public:
    Watcher(OrderRef order, OrderId order_id, Watch::Callback callback)
        : name(order), id(order_id), callback_(std::move(callback)) {}

    [[nodiscard]] bool is_of(const SaleRecord& sale, const Order& order) const noexcept {
      return names(sale, name.ref(), order.ref());
    }

    void notify(const Order& order) {
      reported = true;
      seen = order.number == 0 ? 0 : order.sequence;
      const std::lock_guard lock(mutex_);
      if (ended_) return;
      // Move the callback out while it runs, since it may end its own watch.
      Watch::Callback running = std::exchange(callback_, nullptr);
      running(order);
      if (!ended_) callback_ = std::move(running);
    }

    void end() {
      const std::lock_guard lock(mutex_);
      ended_ = true;
      callback_ = nullptr;
    }

    const OrderName name;
    const OrderId id;
    std::uint64_t serial = 0;  // Numbers the watchers in order of arrival.
    bool reported = false;
    std::uint64_t seen = 0;  // The sequence number of the last change that was reported.

   private:
    std::recursive_mutex mutex_;  // Guards the rest.
    Watch::Callback callback_;
    bool ended_ = false;
  };

  using WatcherList = std::vector<std::shared_ptr<Watcher>>;

  // Shared with each Watch, which may outlive the sale.
  struct Registry {
    std::mutex mutex;
    std::multimap<OrderId, std::shared_ptr<Watcher>> all;
    std::map<std::uint64_t, std::shared_ptr<Watcher>> newcomers;  // By serial number.
    std::uint64_t added = 0;
  };

  WatcherList first_newcomers() const {
    WatcherList batch;
    const std::lock_guard lock(registry_->mutex);
    for (const auto& [serial, watcher] : registry_->newcomers) {
      if (batch.size() == largest_batch) break;
      batch.push_back(watcher);
    }
    return batch;
  }

  // Reads the watchers' orders and reports them. While the reservations cannot be reached, an order
  // that is not stored may be queued, so its watcher stays a newcomer.
  absl::Status report_present_state(const WatcherList& batch, OrderStore& store,
                                    Outbox& reservations) const {
    std::vector<OrderRef> refs;
    std::vector<std::uint32_t> tags;
    for (const auto& watcher : batch) {
      refs.push_back(watcher->name.ref());
      tags.push_back(watcher->id.tag);
    }
    std::ranges::sort(tags);
    tags.erase(std::ranges::unique(tags).begin(), tags.end());

    // Read the queue first. An order moves from there to the store, so it cannot be missed by both.
    const auto queued = reservations.queued(refs);
    const auto stored = store.read(sale_.id, {.buyers = tags});
    SECKILL_TRY(stored);
    std::map<OrderId, const Order*> found;
    const auto add = [&](const std::vector<Order>& orders) {
      for (const Order& order : orders) found.emplace(OrderId::of(sale_, order.ref()), &order);
    };
    add(stored->orders);
    if (queued.ok()) add(*queued);

    for (const auto& watcher : batch) {
      const auto entry = found.find(watcher->id);
      if (entry != found.end() && watcher->is_of(sale_, *entry->second)) {
        watcher->notify(*entry->second);
      } else if (queued.ok() || stored->sale.sellers.empty()) {
        watcher->notify({.buyer = watcher->name.buyer, .key = watcher->name.key});
      }
    }
    return absl::OkStatus();
  }

  const SaleRecord& sale_;
  const std::shared_ptr<Registry> registry_ = std::make_shared<Registry>();
};

}  // namespace seckill::detail
