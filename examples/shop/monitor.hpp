#pragma once

#include <chrono>
#include <cstddef>
#include <string>
#include <utility>

#include <prometheus/counter.h>
#include <prometheus/gauge.h>
#include <prometheus/registry.h>
#include <prometheus/text_serializer.h>

#include "api.hpp"

namespace shop {

// The operator's figures. It changes nothing and names no buyer.
//
// Threads: call it on the event loop. It never blocks.
class Monitor {
 public:
  Monitor(const seckill::Sale& sale, const Traffic& traffic) : sale_(sale), traffic_(traffic) {}

  Response funnel() const {
    const seckill::Stats stats = sale_.stats();
    return json(200, {{"front", front()},
                      {"outcomes", outcomes(stats)},
                      {"available", stats.available},
                      {"backlog", stats.backlog},
                      {"oldest_queued", age(stats)},
                      {"store_writes", stats.store_writes},
                      {"store_errors", stats.store_errors},
                      {"last_error", std::string(stats.last_error.message())}});
  }

  // The store sums every order for this, so all operators share one audit a second.
  void audit(Respond respond) {
    auditor_.run(std::move(respond), [this](Respond answer) {
      const auto audit = audits_.get(0, [this] { return sale_.audit(); });
      std::move(answer)(!audit.ok() ? unavailable()
                                    : json(200, {{"stock", audit->stock},
                                                 {"available", audit->available},
                                                 {"queued", audit->queued},
                                                 {"placed", audit->placed},
                                                 {"paid", audit->paid},
                                                 {"missing", audit->missing},
                                                 {"balanced", audit->balanced()},
                                                 {"diagnosis", to_string(audit->diagnosis)}}));
    });
  }

  // Built for each scrape from counts that are kept anyway, so a purchase pays nothing for it.
  Response metrics() const {
    const seckill::Stats stats = sale_.stats();
    prometheus::Registry registry;
    const auto counters = [&](const char* name, const char* help, const char* label,
                              const Json& counts) {
      auto& family = prometheus::BuildCounter().Name(name).Help(help).Register(registry);
      for (const auto& count : counts.items()) {
        family.Add({{label, count.key()}}).Increment(count.value().get<double>());
      }
    };
    const auto gauge = [&](const char* name, const char* help, auto value) {
      auto& family = prometheus::BuildGauge().Name(name).Help(help).Register(registry);
      family.Add({}).Set(static_cast<double>(value));
    };
    counters("shop_front_requests_total", "Requests that ended before the sale.", "layer", front());
    counters("seckill_purchases_total", "Purchases asked of the sale.", "outcome", outcomes(stats));
    counters("seckill_store_rounds_total", "Background work on the store.", "result",
             {{"written", stats.store_writes}, {"failed", stats.store_errors}});
    gauge("seckill_available_units", "Units on sale.", stats.available);
    gauge("seckill_backlog_orders", "Orders that wait for the store.", stats.backlog);
    gauge("seckill_backlog_age_seconds", "How long the first of them has waited.", age(stats));
    return {.body = prometheus::TextSerializer().Serialize(registry.Collect()),
            .type = "text/plain; version=0.0.4; charset=utf-8"};
  }

 private:
  Json front() const {
    return {{"pages", traffic_.pages},
            {"stock_reads", traffic_.stock_reads},
            {"too_early", traffic_.too_early},
            {"failed_challenges", traffic_.failed_challenges},
            {"bad_tokens", traffic_.bad_tokens}};
  }

  static Json outcomes(const seckill::Stats& stats) {
    Json counts;
    for (std::size_t i = 0; i < seckill::outcome_count; ++i) {
      counts.emplace(to_string(static_cast<seckill::Outcome>(i)), stats.outcomes[i]);
    }
    return counts;
  }

  static double age(const seckill::Stats& stats) {
    return std::chrono::duration<double>(stats.oldest_queued).count();
  }

  const seckill::Sale& sale_;
  const Traffic& traffic_;
  seckill::LocalCache<int, seckill::Audit> audits_{{.capacity = 1, .ttl = std::chrono::seconds(1)}};
  Pool auditor_{1, 16};  // Its own, so that a slow store delays no buyer's poll.
};

}  // namespace shop
