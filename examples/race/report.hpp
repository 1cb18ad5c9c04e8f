#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <span>
#include <string>
#include <utility>

#include <absl/strings/str_format.h>

#include "strategies.hpp"

namespace race {

// What went wrong in a run; empty if nothing did.
inline std::string fault(const Result& result) {
  const seckill::SaleRecord& sale = result.stored.sale;
  const Funnel& funnel = result.funnel;
  const bool told_sold_out = funnel.sold_out + funnel.refused_by_database > 0;
  if (std::max(result.stored.placed, funnel.won) > sale.stock) return "oversold";
  if (result.stored.placed != funnel.won) return "winners and stored orders differ";
  if (result.stored.placed + sale.available != sale.stock) return "units are stranded";
  if (told_sold_out && sale.available > 0) return "sold out with units left";
  if (result.audit && !result.audit->balanced()) return "the audit does not balance";
  return {};
}

inline double milliseconds(seckill::Duration duration) {
  return std::chrono::duration<double, std::milli>(duration).count();
}

inline void print_table(std::span<const Result> results) {
  absl::PrintF("%-20s %8s %10s %10s %10s %10s %10s\n", "strategy", "sold", "refused", "wall ms",
               "P50 ms", "P99 ms", "DB writes");
  for (const Result& result : results) {
    const Funnel& funnel = result.funnel;
    absl::PrintF(
        "%-20s %8d %10d %10.1f %10.4f %10.4f %10d\n", result.strategy, result.stored.placed,
        funnel.throttled + funnel.sold_out + funnel.refused_by_database,
        milliseconds(result.timing.wall), milliseconds(result.timing.latencies.percentile(50)),
        milliseconds(result.timing.latencies.percentile(99)), result.writes);
  }
  if (results.size() > 1) {
    absl::PrintF(
        "\n%s took 1/%.0f of the wall time of %s.\n", results.back().strategy,
        milliseconds(results.front().timing.wall) / milliseconds(results.back().timing.wall),
        results.front().strategy);
  }
}

inline void print_funnel(const Result& result, std::int64_t buyers) {
  const Funnel& funnel = result.funnel;
  absl::PrintF("\n%s\n", result.strategy);
  for (const auto& [layer, count] : {std::pair{"refused by the limiter", funnel.throttled},
                                     {"refused in memory", funnel.sold_out},
                                     {"told to retry", funnel.retried},
                                     {"refused by the database", funnel.refused_by_database},
                                     {"sold", funnel.won}}) {
    const std::int64_t width = std::min<std::int64_t>(40, (count * 40 + buyers - 1) / buyers);
    absl::PrintF("  %-24s %9d %s\n", layer, count,
                 std::string(static_cast<std::size_t>(width), '#'));
  }
  if (const auto& audit = result.audit) {
    absl::PrintF("  audit: stock %d = available %d + queued %d + placed %d + paid %d: %s\n",
                 audit->stock, audit->available, audit->queued, audit->placed, audit->paid,
                 std::string(to_string(audit->diagnosis)));
  }
}

}  // namespace race
