#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <utility>

#include "seckill/store/memory_store.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill {

// The ways in which a FaultyStore can fail.
enum class StoreFault : std::uint8_t {
  none,
  down,           // Every call fails.
  refuse_writes,  // Only reads work, as when the database is locked or full.
  lose_replies,   // Writes commit, and then report failure.
  rerun,          // Each transaction is decided twice, as after a deadlock.
};

// Wraps a store to make it fail on demand. Every injected failure is an Unavailable error.
//
// Threads: any thread may call any method.
class FaultyStore final : public OrderStore {
 public:
  explicit FaultyStore(std::shared_ptr<OrderStore> inner = std::make_shared<MemoryStore>())
      : inner_(std::move(inner)) {}

  // Swaps in another store, as a restore from a backup does.
  void replace(std::shared_ptr<OrderStore> inner) {
    const std::lock_guard lock(mutex_);
    inner_.swap(inner);
  }

  // Makes calls fail in this way from now on. StoreFault::none ends the fault.
  void set(StoreFault fault) noexcept { fault_.store(fault); }

  absl::StatusOr<SaleRecord> create(const SaleRecord& sale,
                                    std::span<const ItemRecord> items) override {
    absl::StatusOr<SaleRecord> stored;
    SECKILL_TRY(write([&] { return (stored = inner()->create(sale, items)).status(); }));
    return stored;
  }

  absl::Status transact(std::string_view sale, Decide decide) override {
    return write([&] {
      return inner()->transact(sale, [&](const Transaction& transaction) {
        if (fault_.load() == StoreFault::rerun) decide(transaction).IgnoreError();
        return decide(transaction);
      });
    });
  }

  absl::StatusOr<SaleView> read(std::string_view sale, const Query& query) override {
    SECKILL_TRY(reachable());
    return inner()->read(sale, query);
  }

  absl::StatusOr<std::vector<SaleStamp>> sales(const SaleQuery& query) override {
    SECKILL_TRY(reachable());
    return inner()->sales(query);
  }

  absl::StatusOr<std::vector<Change>> changes(std::string_view sale, std::uint64_t after,
                                              std::size_t limit) override {
    SECKILL_TRY(reachable());
    return inner()->changes(sale, after, limit);
  }

  absl::StatusOr<Tally> tally(std::string_view sale) override {
    SECKILL_TRY(reachable());
    return inner()->tally(sale);
  }

 private:
  std::shared_ptr<OrderStore> inner() const {
    const std::lock_guard lock(mutex_);
    return inner_;
  }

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

  mutable std::mutex mutex_;
  std::shared_ptr<OrderStore> inner_;
  std::atomic<StoreFault> fault_{StoreFault::none};
};

}  // namespace seckill
