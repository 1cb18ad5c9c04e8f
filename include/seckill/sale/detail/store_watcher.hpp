#pragma once

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdint>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/core/detail/shared_by.hpp"
#include "seckill/core/workers.hpp"
#include "seckill/order/sale_clock.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill::detail {

// The conditions on which the StoreWatcher wakes an idle sale. The sale's rounds keep them current.
struct Alarm {
  Task& task;
  std::string_view sale_id;
  SaleClock clock;                               // The watcher keeps it set to the store's time.
  std::atomic<std::uint64_t> stamp{0};           // The sale wakes when its row has any other stamp,
  std::atomic<WallTime> until{WallTime::max()};  // when this time has come,
  // Is set, and the sale woken, when the store could not be reached.
  std::atomic<bool> store_failed{false};
  // From this time on, a hold is about to end. A store that takes no writes would then lose a
  // notice that an admin was given, so the watcher tries a write every second.
  std::atomic<WallTime> test_writes_from{WallTime::max()};
};

// Polls a store with one query for all the sales that this process has open in it, and wakes those
// that have work, so that an idle sale runs no rounds. It also owns the threads that those sales
// share by default, so that a slow store does not hold up the sales of another.
//
// Threads: any thread may call any method.
class StoreWatcher {
 public:
  // How often it polls. This bounds how late an instance notices a takeover or an expired hold.
  static constexpr Duration interval = std::chrono::milliseconds(250);

  // Returns the watcher that the sales of this store share on these workers, which may be null.
  static std::shared_ptr<StoreWatcher> of(const std::shared_ptr<OrderStore>& store,
                                          const std::shared_ptr<Workers>& workers) {
    return shared_by<StoreWatcher>(std::pair(store.get(), workers.get()), [&] {
      return std::make_shared<StoreWatcher>(store,
                                            workers ? workers : std::make_shared<Workers>(4));
    });
  }

  StoreWatcher(std::shared_ptr<OrderStore> store, std::shared_ptr<Workers> workers)
      : store_(std::move(store)),
        workers_(std::move(workers)),
        task_(*workers_, [this] { return step(); }) {
    task_.start();
  }

  [[nodiscard]] Workers& workers() const noexcept { return *workers_; }

  void add(std::int64_t uid, Alarm& alarm) {
    const std::lock_guard lock(mutex_);
    alarms_.emplace(uid, &alarm);
  }

  // Once this returns, the alarm is not used.
  void remove(std::int64_t uid, const Alarm& alarm) {
    const std::lock_guard lock(mutex_);
    for (auto [entry, end] = alarms_.equal_range(uid); entry != end;) {
      entry = entry->second == &alarm ? alarms_.erase(entry) : std::next(entry);
    }
  }

 private:
  static constexpr std::size_t steps_per_test = 4;

  absl::Status test_write(std::string_view sale) const {
    Update update;
    return store_->transact(sale, [&](const Transaction& locked) {
      update.sale = locked.sale;
      ++update.sale.test_writes;
      return &update;
    });
  }

  // Returns the id of the sale on which to try a write in this step, or nothing. The sales take
  // turns, since a lock may block only one sale's row. The caller holds the mutex.
  std::string next_to_test() {
    if (++steps_ % steps_per_test != 0) return {};
    std::vector<std::string_view> ids;
    for (const auto& [uid, alarm] : alarms_) {
      if (alarm->clock.wall() >= alarm->test_writes_from.load()) ids.push_back(alarm->sale_id);
    }
    return ids.empty() ? "" : std::string(ids[steps_ / steps_per_test % ids.size()]);
  }

  Rest step() {
    std::vector<std::int64_t> uids;
    std::unique_lock lock(mutex_);
    for (const auto& [uid, alarm] : alarms_) {
      if (uids.empty() || uids.back() != uid) uids.push_back(uid);
      if (alarm->clock.wall() >= alarm->until.load()) alarm->task.wake();
    }
    if (uids.empty()) return {interval, interval};
    const std::string tested = next_to_test();
    lock.unlock();
    auto stamps = store_->sales({.uids = uids});
    if (stamps.ok() && !tested.empty()) {
      if (const absl::Status written = test_write(tested); !written.ok()) stamps = written;
    }
    lock.lock();
    if (!stamps.ok()) {
      for (const auto& [uid, alarm] : alarms_) {
        alarm->store_failed.store(true);
        alarm->task.wake();
      }
      return {interval, interval};
    }
    std::sort(stamps->begin(), stamps->end(),
              [](const SaleStamp& a, const SaleStamp& b) { return a.uid < b.uid; });
    auto stamp = stamps->begin();
    for (const auto& [uid, alarm] : alarms_) {
      while (stamp != stamps->end() && stamp->uid < uid) ++stamp;
      const bool found = stamp != stamps->end() && stamp->uid == uid;
      if (found) alarm->clock.observe(stamp->now);
      if (!found || stamp->stamp != alarm->stamp.load()) alarm->task.wake();
    }
    return {interval, interval};
  }

  const std::shared_ptr<OrderStore> store_;
  const std::shared_ptr<Workers> workers_;
  std::mutex mutex_;
  std::multimap<std::int64_t, Alarm*> alarms_;
  std::size_t steps_ = 0;
  Task task_;
};

}  // namespace seckill::detail
