#pragma once

#include <chrono>
#include <cstddef>
#include <map>
#include <string>
#include <vector>

#include <prometheus/text_serializer.h>
#include <boost/asio/co_spawn.hpp>

#include <seckill/hot/local_cache.hpp>
#include <seckill/prometheus.hpp>

#include "api.hpp"

namespace shop {

// The operator's figures. It changes nothing and names no buyer.
//
// Threads: call it on the event loop. It never blocks.
class Monitor {
 public:
  Monitor(seckill::Sale& sale, const seckill::SaleCollector& collector, const Traffic& traffic)
      : sale_(sale), collector_(collector), traffic_(traffic) {}

  Response funnel() const {
    const seckill::Stats stats = sale_.stats();
    Json outcomes;
    for (std::size_t i = 0; i < seckill::outcome_count; ++i) {
      outcomes.emplace(to_string(static_cast<seckill::Outcome>(i)), stats.outcomes[i]);
    }
    return json(200, {{"front", traffic_},
                      {"outcomes", outcomes},
                      {"waiting", stats.count(seckill::OrderState::waiting)},
                      {"refunds_due", stats.refunds_due},
                      {"backlog", stats.backlog},
                      {"oldest_queued", seconds(stats.oldest_queued)},
                      {"store_writes", stats.store_writes},
                      {"store_errors", stats.store_errors},
                      {"last_error", std::string(stats.last_error.message())}});
  }

  Task<Response> audit() { return co_spawn(auditor_, cached_audit(), use_awaitable); }

  // The oldest twenty.
  Task<Response> refunds() {
    const seckill::Page first{.limit = 20};
    const auto due = co_await async_refunds_due(sale_, first, use_awaitable);
    if (!due.ok()) co_return unavailable();
    Json rows = Json::array();
    for (const seckill::RefundDue& owed : *due) {
      rows.push_back({{"order", owed.order_id},
                      {"payment", owed.payment_id},
                      {"since", seconds(owed.created_at)}});
    }
    co_return json(200, rows);
  }

  Response metrics() const {
    std::vector<prometheus::MetricFamily> families = collector_.Collect();
    families.push_back({"shop_front_requests_total",
                        "Requests that ended before the sale.",
                        prometheus::MetricType::Counter,
                        {}});
    for (const auto& [layer, count] : Json(traffic_).get<std::map<std::string, double>>()) {
      prometheus::ClientMetric& sample = families.back().metric.emplace_back();
      sample.label = {{"layer", layer}};
      sample.counter.value = count;
    }
    return {.body = prometheus::TextSerializer().Serialize(families),
            .type = "text/plain; version=0.0.4; charset=utf-8"};
  }

 private:
  // The store sums every order for this, so all operators share one answer a second. Blocks.
  Task<Response> cached_audit() {
    co_return *audits_.get(0, [this] { return describe(sale_.audit()); });
  }

  static Response describe(const absl::StatusOr<seckill::Audit>& audit) {
    if (!audit.ok()) return unavailable();
    return json(200, {{"stock", audit->stock},
                      {"available", audit->available},
                      {"queued", audit->queued},
                      {"placed", audit->placed},
                      {"paid", audit->paid},
                      {"missing", audit->missing},
                      {"balanced", audit->balanced()},
                      {"diagnosis", to_string(audit->diagnosis)}});
  }

  seckill::Sale& sale_;
  const seckill::SaleCollector& collector_;
  const Traffic& traffic_;
  seckill::LocalCache<int, Response> audits_{{.capacity = 1, .ttl = std::chrono::seconds(1)}};
  boost::asio::thread_pool auditor_{1};  // Its own, so that a slow store delays no buyer.
};

}  // namespace shop
