#pragma once

#include <cstdint>
#include <memory>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include <seckill/sale/sale_admin.hpp>

namespace shop {

// The sale's hours and sizes, as the database had them a moment ago. An operator can change those
// while the shop runs, so the shop does not rely on the flags that it was started with.
//
// Threads: one thread may call refresh() while any others call latest().
class Listing {
 public:
  struct Snapshot {
    seckill::Settings settings;
    std::vector<seckill::ItemAudit> sizes;
  };

  // Throws if the first read fails.
  explicit Listing(seckill::SaleAdmin sale) : sale_(std::move(sale)), latest_(read().value()) {}

  // Reads the sale again if it has changed. If that fails, the last snapshot stays. Blocks.
  void refresh() {
    auto fresh = read();
    const std::lock_guard lock(mutex_);
    if (fresh.ok()) latest_ = *std::move(fresh);
  }

  std::shared_ptr<const Snapshot> latest() const {
    const std::lock_guard lock(mutex_);
    return latest_;
  }

 private:
  absl::StatusOr<std::shared_ptr<const Snapshot>> read() {
    const auto record = sale_.record();
    SECKILL_TRY(record);
    if (record->sequence == sequence_) return latest();
    const auto audit = sale_.audit();
    SECKILL_TRY(audit);
    sequence_ = record->sequence;
    return std::make_shared<const Snapshot>(Snapshot{record->settings, audit->items});
  }

  seckill::SaleAdmin sale_;
  std::optional<std::uint64_t> sequence_;  // The number of the last change that `latest_` includes.
  mutable std::mutex mutex_;               // Guards `latest_`.
  std::shared_ptr<const Snapshot> latest_;
};

}  // namespace shop
