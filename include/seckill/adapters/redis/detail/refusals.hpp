#pragma once

// The errors with which Redis refuses a script before it has written anything, so that the call
// certainly had no effect. Redis 6 reports some of them as ERR, which errs on the side of doubt.

#include <array>
#include <string_view>

namespace seckill::detail::redis {

struct Refusal {
  std::string_view code;      // The first word of the server's error.
  std::string_view reason;    // Goes into a buyer's Reply.
  std::string_view advice{};  // Tells the operator what to do, after the server's own words.
};

// Returns null if an error with this code may have come after a write.
inline const Refusal* find_refusal(std::string_view code) noexcept {
  static constexpr auto refusals = std::to_array<Refusal>({
      {"BUSY", "Redis is running a slow script"},
      {"CLUSTERDOWN", "the Redis cluster is down",
       "with cluster-require-full-coverage no, one lost master does not stop the others"},
      {"LOADING", "Redis is loading its data"},
      {"MASTERDOWN", "Redis is a replica", "connect to the master, or use redis+sentinel://"},
      {"MISCONF", "Redis cannot write to its disk",
       "repair the disk, or set stop-writes-on-bgsave-error no"},
      {"NOAUTH", "Redis does not accept the login"},
      {"NOPERM", "the Redis user lacks a right"},
      {"NOREPLICAS", "Redis has too few replicas",
       "start a replica, or lower min-replicas-to-write"},
      {"OOM", "Redis is out of memory", "raise maxmemory, or erase sales that have ended"},
      {"READONLY", "Redis is a replica", "connect to the master, or use redis+sentinel://"},
      {"SECKILL", "the sale's keys in Redis are of another store or a newer release"},
      {"TRYAGAIN", "the Redis cluster is moving the sale to another node"},
  });
  for (const Refusal& refusal : refusals) {
    if (refusal.code == code) return &refusal;
  }
  return nullptr;
}

}  // namespace seckill::detail::redis
