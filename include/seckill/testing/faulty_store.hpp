#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <utility>

#include "seckill/store/memory_store.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill {

enum class StoreFault : std::uint8_t {
  none,
  down,           // Every call fails.
  refuse_writes,  // As when it is locked or full: only reads work.
  lose_replies,   // Writes commit, and then report failure.
  rerun,          // Each transaction is decided twice, as after a deadlock.
};

// Wraps a store to make it fail on demand. Threads: any thread may call any method.
class FaultyStore final : public OrderStore {
 public:
  explicit FaultyStore(std::shared_ptr<OrderStore> inner = std::make_shared<MemoryStore>())
      : inner_(std::move(inner)) {}

  // Swaps in another store, as a restore from a backup does. No call may be in progress.
  void replace(std::shared_ptr<OrderStore> inner) noexcept { inner_ = std::move(inner); }

  void set(StoreFault fault) noexcept { fault_.store(fault); }

  absl::StatusOr<SaleRecord> create(const SaleRecord& sale) override {
    absl::StatusOr<SaleRecord> stored;
    SECKILL_TRY(write([&] { return (stored = inner_->create(sale)).status(); }));
    return stored;
  }

  absl::Status transact(std::string_view sale, Buyers buyers, Decide decide) override {
    return write([&] {
      return inner_->transact(sale, buyers, [&](SaleView view) -> const Update& {
        if (fault_.load() == StoreFault::rerun) decide(view);
        return decide(std::move(view));
      });
    });
  }

  absl::StatusOr<SaleView> read(std::string_view sale, Buyers buyers) override {
    SECKILL_TRY(reachable());
    return inner_->read(sale, buyers);
  }

  absl::StatusOr<std::vector<Order>> due(std::string_view sale, WallTime now,
                                         std::size_t limit) override {
    SECKILL_TRY(reachable());
    return inner_->due(sale, now, limit);
  }

  absl::StatusOr<std::vector<Change>> changes(std::string_view sale, std::uint64_t after,
                                              std::size_t limit) override {
    SECKILL_TRY(reachable());
    return inner_->changes(sale, after, limit);
  }

  absl::StatusOr<Tally> tally(std::string_view sale) override {
    SECKILL_TRY(reachable());
    return inner_->tally(sale);
  }

  absl::Status erase(std::string_view sale) override {
    return write([&] { return inner_->erase(sale); });
  }

 private:
  absl::Status reachable() const {
    if (fault_.load() != StoreFault::down) return absl::OkStatus();
    return absl::UnavailableError("injected: the store is down");
  }

  absl::Status write(absl::FunctionRef<absl::Status()> commit) const {
    SECKILL_TRY(reachable());
    const StoreFault fault = fault_.load();
    if (fault == StoreFault::refuse_writes) {
      return absl::UnavailableError("injected: the store refuses writes");
    }
    SECKILL_TRY(commit());
    if (fault == StoreFault::lose_replies) return absl::UnavailableError("injected: no reply");
    return absl::OkStatus();
  }

  std::shared_ptr<OrderStore> inner_;
  std::atomic<StoreFault> fault_{StoreFault::none};
};

}  // namespace seckill
