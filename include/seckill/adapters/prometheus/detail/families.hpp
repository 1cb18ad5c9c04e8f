#pragma once

// Converts a sale's Stats to Prometheus metrics.

#include <chrono>
#include <cstddef>
#include <limits>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <prometheus/client_metric.h>
#include <prometheus/metric_family.h>
#include <prometheus/metric_type.h>

#include "seckill/sale/stats.hpp"

namespace seckill::detail {

// Collects the metric families of one scrape. Every sale adds to the same families in the same
// order.
class MetricFamilies {
 public:
  void add(std::string_view sale, const Stats& stats) {
    using enum prometheus::MetricType;
    sale_ = sale;
    begun_ = 0;

    begin(Counter, "seckill_purchases_total", "Purchases asked of this instance.");
    for (std::size_t i = 0; i < outcome_count; ++i) {
      sample(stats.outcomes[i], "outcome", to_string(static_cast<Outcome>(i)));
    }
    begin(Gauge, "seckill_orders", "Orders of the whole sale.");
    for (auto i = static_cast<std::size_t>(OrderState::queued); i < order_state_count; ++i) {
      sample(stats.orders[i], "state", to_string(static_cast<OrderState>(i)));
    }
    begin(Gauge, "seckill_available_units", "Units on sale.");
    sample(stats.available);
    begin(Gauge, "seckill_backlog_orders", "Orders that wait for the store.");
    sample(stats.backlog);
    begin(Gauge, "seckill_backlog_age_seconds", "How long the oldest queued order has waited.");
    sample(seconds(stats.oldest_queued));
    begin(Gauge, "seckill_changes_waiting", "Changes that could not be stored yet.");
    sample(stats.changes_waiting);
    begin(Gauge, "seckill_refunds_due", "Payments, or parts of them, that are owed back.");
    sample(stats.refunds_due);
    begin(Gauge, "seckill_paused", "1 while the sale is paused.");
    sample(stats.paused);
    begin(Gauge, "seckill_healthy", "0 if this instance has stopped or its latest round failed.");
    sample(stats.last_error.ok());
    begin(Counter, "seckill_store_writes_total", "Transactions that wrote orders.");
    sample(stats.store_writes);
    begin(Counter, "seckill_store_errors_total", "Failed rounds of background work.");
    sample(stats.store_errors);
    begin(Histogram, "seckill_commit_duration_seconds", "How long it took to write orders.");
    new_metric().histogram = histogram(stats.commit_latency);
  }

  std::vector<prometheus::MetricFamily> take() && { return std::move(families_); }

 private:
  static double seconds(Duration span) { return std::chrono::duration<double>(span).count(); }

  static prometheus::ClientMetric::Histogram histogram(const Latencies& latencies) {
    prometheus::ClientMetric::Histogram result;
    result.sample_sum = seconds(latencies.total);
    for (std::size_t i = 0; i < latencies.counts.size(); ++i) {
      result.sample_count += latencies.counts[i];
      const double bound = i < Latencies::bounds.size() ? seconds(Latencies::bounds[i])
                                                        : std::numeric_limits<double>::infinity();
      result.bucket.push_back({result.sample_count, bound});
    }
    return result;
  }

  // Moves on to the next family, and creates it if this is the first sale.
  void begin(prometheus::MetricType type, const char* name, const char* help) {
    if (begun_++ == families_.size()) families_.push_back({name, help, type, {}});
  }

  prometheus::ClientMetric& new_metric() {
    prometheus::ClientMetric& metric = families_[begun_ - 1].metric.emplace_back();
    metric.label.push_back({"sale", std::string(sale_)});
    return metric;
  }

  // Adds a value to the current family. It sets both the counter and the gauge, and prometheus-cpp
  // reads the one that matches the family's type.
  void sample(auto value, std::string_view label = {}, std::string_view text = {}) {
    prometheus::ClientMetric& metric = new_metric();
    metric.counter.value = metric.gauge.value = static_cast<double>(value);
    if (!label.empty()) metric.label.push_back({std::string(label), std::string(text)});
  }

  std::vector<prometheus::MetricFamily> families_;
  std::size_t begun_ = 0;  // How many families this sale has begun.
  std::string_view sale_;
};

}  // namespace seckill::detail
