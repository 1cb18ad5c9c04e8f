#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "seckill/core/detail/compilation.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill {

// An OrderStore that keeps everything in memory, for tests and for sales that need no record.
// Copying it takes a snapshot, which a test can use as a backup.
class MemoryStore final : public OrderStore {
 public:
  MemoryStore();
  MemoryStore(const MemoryStore& other);
  MemoryStore& operator=(const MemoryStore&) = delete;
  SECKILL_INLINE ~MemoryStore() override;

  SECKILL_INLINE absl::StatusOr<SaleRecord> create(const SaleRecord& sale,
                                                   std::span<const ItemRecord> items) override;
  SECKILL_INLINE absl::Status transact(std::string_view sale, Decide decide) override;
  SECKILL_INLINE absl::StatusOr<SaleView> read(std::string_view sale, const Query& query) override;
  SECKILL_INLINE absl::StatusOr<std::vector<Change>> changes(std::string_view sale,
                                                             std::uint64_t after,
                                                             std::size_t limit) override;
  SECKILL_INLINE absl::StatusOr<Tally> tally(std::string_view sale) override;
  SECKILL_INLINE absl::StatusOr<std::vector<SaleStamp>> sales(const SaleQuery& query) override;

 private:
  struct Tables;

  Tables* find(std::string_view sale);

  mutable std::mutex mutex_;
  std::map<std::string, std::unique_ptr<Tables>, std::less<>> tables_;
};

}  // namespace seckill

#ifndef SECKILL_SEPARATE_COMPILATION
#include "seckill/store/memory_store.ipp"
#endif
