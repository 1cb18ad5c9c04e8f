#pragma once

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>
#include <prometheus/collectable.h>
#include <prometheus/metric_family.h>

#include "seckill/core/detail/compilation.hpp"
#include "seckill/sale/sale_interface.hpp"

namespace seckill {

// Exports the stats() of some sales to prometheus-cpp. It reads them only during a scrape, so it
// adds nothing to the cost of a purchase. detail/families.hpp has the names of the metrics.
//
// Threads: any thread may call any method, or destroy a Registration. No method does I/O.
class SaleCollector final : public prometheus::Collectable {
  struct Sales {
    std::mutex mutex;
    std::map<std::string, const Sale*, std::less<>> by_id;
  };

  struct Remove {
    std::shared_ptr<Sales> sales;

    void operator()(const std::string* id) const {
      const std::lock_guard lock(sales->mutex);
      sales->by_id.erase(sales->by_id.find(*id));
    }
  };

 public:
  // Keeps a sale in the collector. Destroy or reset() the registration before destroying the sale.
  // Doing so waits for any scrape that is under way. A registration may outlive the collector.
  using Registration = std::unique_ptr<const std::string, Remove>;

  SaleCollector() = default;
  SaleCollector(const SaleCollector&) = delete;
  SaleCollector& operator=(const SaleCollector&) = delete;

  // Exports the sale, with the label sale="<id>", for as long as the result lives. Returns
  // InvalidArgument unless `id` is 1 to 255 bytes of UTF-8, and AlreadyExists if it is in use.
  [[nodiscard]] absl::StatusOr<Registration> add(std::string_view id, const Sale& sale);

  // Returns the current metrics of every sale. prometheus-cpp calls this for each scrape.
  SECKILL_INLINE std::vector<prometheus::MetricFamily> Collect() const override;

 private:
  std::shared_ptr<Sales> sales_ = std::make_shared<Sales>();
};

}  // namespace seckill

#ifndef SECKILL_SEPARATE_COMPILATION
#include "seckill/adapters/prometheus/sale_collector.ipp"
#endif
