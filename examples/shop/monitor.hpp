#pragma once

#include <string>

#include <absl/strings/str_cat.h>
#include <prometheus/text_serializer.h>
#include <boost/asio/co_spawn.hpp>
#include <boost/asio/thread_pool.hpp>

#include <seckill/asio.hpp>
#include <seckill/hot/local_cache.hpp>
#include <seckill/prometheus.hpp>

#include "responses.hpp"
#include "traffic.hpp"

namespace shop {

// The operator's figures. These calls change nothing and name no buyer.
//
// Threads: call it on the event loop. It never blocks.
class Monitor {
 public:
  Monitor(seckill::Sale& sale, std::string_view id)
      : sale_(sale), registration_(collector_.add(id, sale).value()) {}

  Response funnel() const {
    const seckill::Stats stats = sale_.stats();
    Json outcomes;
    for (std::size_t i = 0; i < seckill::outcome_count; ++i) {
      outcomes.emplace(to_string(static_cast<seckill::Outcome>(i)), stats.outcomes[i]);
    }
    return json(200, {{"visitors", visitors.by_name()},
                      {"visitors_limit", Visitors::limit},
                      {"front", traffic.by_name()},
                      {"outcomes", outcomes},
                      {"waiting", stats.count(seckill::OrderState::waiting)},
                      {"refunds_due", stats.refunds_due},
                      {"backlog", stats.backlog},
                      {"oldest_queued", seconds(stats.oldest_queued)},
                      {"store_writes", stats.store_writes},
                      {"store_errors", stats.store_errors},
                      {"last_error", std::string(stats.last_error.message())}});
  }

  // An audit makes the database sum every order, so all operators share one result a second.
  Task<Response> audit() {
    const auto read = [this]() -> Task<Response> {
      co_return *audits_.get(0, [this] { return describe(sale_.audit()); });
    };
    return co_spawn(auditor_, read, use_awaitable);
  }

  // Returns the twenty oldest refunds that are due.
  Task<Response> refunds() {
    const seckill::Page first{.limit = 20};
    const auto due = co_await async_refunds_due(sale_, first, use_awaitable);
    Json rows = Json::array();
    for (const seckill::RefundDue& owed : due.value()) {
      rows.push_back({{"order", owed.order_id},
                      {"payment", owed.payment_id},
                      {"since", seconds(owed.created_at)}});
    }
    co_return json(200, rows);
  }

  Response metrics() const {
    std::string text = prometheus::TextSerializer().Serialize(collector_.Collect()) +
                       "# HELP shop_front_requests_total Requests that ended before the sale.\n"
                       "# TYPE shop_front_requests_total counter\n";
    for (const auto& [layer, count] : traffic.by_name()) {
      absl::StrAppend(&text, "shop_front_requests_total{layer=\"", std::string(layer), "\"} ",
                      count, "\n");
    }
    return {.body = text, .type = "text/plain; version=0.0.4; charset=utf-8"};
  }

 private:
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
  seckill::SaleCollector collector_;
  seckill::SaleCollector::Registration registration_;
  seckill::LocalCache<int, Response> audits_{{.capacity = 1, .ttl = 1s}};
  boost::asio::thread_pool auditor_{1};  // So that a slow audit delays no buyer.
};

}  // namespace shop
