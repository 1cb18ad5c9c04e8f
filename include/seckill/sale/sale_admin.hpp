#pragma once

#include <chrono>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>

#include "seckill/core/detail/compilation.hpp"
#include "seckill/core/workers.hpp"
#include "seckill/sale/sale_calls.hpp"
#include "seckill/store/lookup.hpp"
#include "seckill/store/order_store.hpp"

namespace seckill {

// Options for SaleAdmin::open.
struct SaleAdminOptions {
  // How long a call waits for a running instance to carry it out.
  Duration patience = std::chrono::seconds(3);
  Clock clock{};
  // For tests whose sale runs on Workers(0), which has no threads. A call runs these workers while
  // it waits.
  std::shared_ptr<Workers> workers{};
};

// Looks at a sale and changes it from any process, through the store alone. It never creates a
// sale, never takes one over and never sells.
//
// A call that changes the sale leaves a request in the store. A running instance finds it within a
// quarter of a second, and carries it out as if it had been called on that Sale. If the sale was
// shut down, the admin carries it out itself, unless the sale has a hook that the admin's store
// lacks, or the call pays for an order that holds no stock while units are withheld. A request that
// nobody takes within `patience` is withdrawn, and the call returns DeadlineExceeded. While 1,000
// requests are waiting, it returns ResourceExhausted.
//
// Threads: any thread may call any method. All but order_id() block.
class SaleAdmin final : public SaleCalls {
 public:
  // Returns an admin for the sale with this id, or NotFound if the store has no such sale.
  static absl::StatusOr<SaleAdmin> open(std::shared_ptr<OrderStore> store, std::string_view id,
                                        const SaleAdminOptions& options = {});

  // Returns the sale's row as it is now.
  absl::StatusOr<SaleRecord> record() const;

  // Returns a page of the sale's items and pools, in the order in which they were added.
  absl::StatusOr<std::vector<ItemRecord>> items(Page page = {}) const;
  // Returns a page of the sale's stored orders, in order of arrival.
  absl::StatusOr<std::vector<Order>> orders(Page page = {}) const;
  SECKILL_INLINE absl::StatusOr<std::vector<Order>> orders_of(
      std::string_view buyer) const override;
  SECKILL_INLINE absl::StatusOr<std::vector<RefundDue>> refunds_due(Page page = {}) const override;
  [[nodiscard]] std::string order_id(OrderRef order) const override {
    return sale_.order_id(order);
  }

  // Audits the store alone, so the units of queued orders count as available.
  SECKILL_INLINE absl::StatusOr<Audit> audit() const override;

  // Does what Sale::erase does. If no instance is running, the journal or the Redis keys are left
  // behind.
  absl::Status erase();

 private:
  SECKILL_INLINE detail::CallResult call(Request request) override;

  SaleAdmin(std::shared_ptr<OrderStore> store, SaleRecord sale, SaleAdminOptions options)
      : store_(std::move(store)), sale_(std::move(sale)), options_(std::move(options)) {}

  std::shared_ptr<OrderStore> store_;
  SaleRecord sale_;  // The sale's row when the admin was opened.
  SaleAdminOptions options_;
};

}  // namespace seckill

#ifndef SECKILL_SEPARATE_COMPILATION
#include "seckill/sale/sale_admin.ipp"
#endif
