#pragma once

#include <cstdint>
#include <string_view>
#include <utility>

#include "seckill/adapters/redis/detail/connection.hpp"
#include "seckill/adapters/redis/detail/records.hpp"

namespace seckill::detail::redis {

// What the script returns after every operation. `rows` and `result` point into `raw`.
struct ScriptReply {
  Snapshot snapshot{};
  std::int64_t unpaid = 0;
  std::int64_t known = 0;      // How many orders there are, in any state.
  std::uint64_t log_size = 0;  // The size of the winners' log, which rises with every change.
  std::uint64_t mark = 0;      // The random mark of the latest change.
  bool has_version_1 = false;  // Orders of format 1 are still to be adopted.
  bool continuous = false;     // Redis has all that the caller had seen.

  // `rows` has every row that changed after `from_version` and up to `to_version`. `version` is the
  // latest that Redis has.
  std::uint64_t from_version = 0;
  std::uint64_t to_version = 0;
  std::uint64_t version = 0;
  std::string_view rows{};
  const redisReply* result = nullptr;  // Null if the operation has none, or Redis was not ready.
  OwnedReply raw{};

  // Unpacks the script's reply. The counters come in the order of lua::numeric_counters.
  static ScriptReply read(OwnedReply reply, std::int64_t uid) noexcept {
    const auto parts = items_of(*reply);
    ScriptReply answer{.snapshot = {.uid = uid, .settings = read_settings(text_of(*parts[1]))},
                       .rows = text_of(*parts[2]),
                       .result = parts.size() > 3 ? parts[3] : nullptr,
                       .raw = std::move(reply)};
    Snapshot& now = answer.snapshot;
    Place& place = now.place;
    std::string_view bytes = text_of(*parts[0]);
    take_counts(bytes, place.generation, place.cursor, place.digest, place.items, place.orders,
                place.ready_at, now.available, now.queued, now.claimed, now.backlog, now.accepted,
                now.settled, answer.unpaid, answer.known, answer.log_size, answer.version,
                answer.has_version_1);
    take(bytes, 3 * sizeof(double));  // `claims`, `leases_end_at` and `sell_from` are only for Lua.
    answer.mark = take<std::uint64_t>(bytes);
    if (const auto oldest = take<WallTime>(bytes); now.backlog > 0) now.oldest = oldest;
    answer.continuous = take<bool>(bytes);
    now.settings.paused |= take<bool>(bytes);
    take_counts(bytes, answer.from_version, answer.to_version);
    if (place.generation == 0) place = {};
    return answer;
  }
};

}  // namespace seckill::detail::redis
