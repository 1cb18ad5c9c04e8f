#pragma once

// The limiters' arithmetic, as scripts. Lua has only doubles, so every amount is kept a whole
// number below 2^53, and nothing is rounded.
//
// ARGV is: the time in microseconds (empty for the server's), the count, whether to take, and the
// rule's own arguments. The answer is: granted, remaining, retry after and reset after.

#include <chrono>
#include <cstdint>
#include <numeric>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "seckill/detail/base/options.hpp"
#include "seckill/detail/base/status.hpp"
#include "seckill/limit/sliding_window.hpp"
#include "seckill/limit/token_bucket.hpp"

namespace seckill::detail::redis {

inline constexpr std::string_view limit_prelude = R"lua(
local call, key, now, n, take = redis.call, KEYS[1], tonumber(ARGV[1]), tonumber(ARGV[2]), ARGV[3] == '1'
-- A key lives until it is idle. A test's clock says nothing about when that is.
local function keep_for(microseconds)
  if ARGV[1] == '' then call('PEXPIRE', key, math.ceil(microseconds / 1000) + 1) end
end
if not now then
  local time = call('TIME')
  now = time[1] * 1000000 + time[2]
end
local function quotient(a, b) return (a - math.fmod(a, b)) / b end
)lua";

inline absl::Status check_period(Duration per) {
  if (per % std::chrono::microseconds(1) == Duration::zero() && per <= std::chrono::years(10)) {
    return absl::OkStatus();
  }
  return invalid_option("per", "must be whole microseconds, and at most ten years, in Redis");
}

template <class Limiter>
struct LimitRule;

template <>
struct LimitRule<TokenBucket> {
  // Part of the key, with the format's version.
  static constexpr std::string_view kind = "bucket1";

  // A token is worth `cost`, and a microsecond `gain`. The hash has the level, its time, and the
  // cost then in force, so that replicas can change the rate one by one.
  static constexpr std::string_view script = R"lua(
local cost, gain, full = tonumber(ARGV[4]), tonumber(ARGV[5]), tonumber(ARGV[6])
local stored = call('HMGET', key, 'level', 'at', 'cost')
local level, at = tonumber(stored[1]) or full, tonumber(stored[2]) or now
if stored[3] and stored[3] ~= ARGV[4] then level = quotient(level, tonumber(stored[3])) * cost end
level = math.min(full, level + math.max(now - at, 0) * gain)
at = math.max(at, now)
local function until_level(wanted)
  return wanted > level and at - now + quotient(wanted - level - 1, gain) + 1 or 0
end
local granted = n > 0 and level >= n * cost
if granted and take then
  level = level - n * cost
  call('HSET', key, 'level', level, 'at', at, 'cost', ARGV[4])
  keep_for(until_level(full))
end
return {granted and 1 or 0, quotient(level, cost), until_level(n * cost), until_level(full)}
)lua";

  static std::int64_t most(const TokenBucketOptions& options) { return options.burst; }

  static absl::StatusOr<std::vector<std::string>> arguments(const TokenBucketOptions& options) {
    SECKILL_TRY(check_period(options.per));
    if (options.initial.value_or(options.burst) != options.burst) {
      return invalid_option("initial",
                            "must be unset in Redis, where a missing key is a full bucket");
    }
    const std::int64_t period = options.per / std::chrono::microseconds(1);
    const std::int64_t common = std::gcd(period, options.tokens);
    const std::int64_t cost = period / common;
    constexpr std::int64_t exact = std::int64_t{1} << 52U;
    if (options.burst > exact / cost || options.tokens / common > exact) {
      return invalid_option("burst", "is too large for Redis to count exactly at this rate");
    }
    return std::vector{concat(cost), concat(options.tokens / common), concat(options.burst * cost)};
  }
};

template <>
struct LimitRule<SlidingWindow> {
  static constexpr std::string_view kind = "window1";

  // A sorted set of grants, scored by time. Each is named by the running total before and after it.
  // Totals wrap, so that a key which is never idle stays exact. So grants of one instant are
  // merged.
  static constexpr std::string_view script = R"lua(
local limit, per, WRAP = tonumber(ARGV[4]), tonumber(ARGV[5]), 2 ^ 32
local function grant(rank)
  local found = call('ZRANGE', key, rank, rank, 'WITHSCORES')
  if not found[1] then return nil end
  local before, after = string.match(found[1], '(%d+):(%d+)')
  return {before = tonumber(before), after = tonumber(after), at = tonumber(found[2])}
end
local last, size = grant(-1), call('ZCARD', key)
local at, total = math.max(now, last and last.at or now), last and last.after or 0
local ended = call('ZCOUNT', key, '-inf', at - per)
local used = ended < size and (total - grant(ended).before) % WRAP or 0
local reset = used > 0 and last.at + per - now or 0
if n > 0 and used + n <= limit then
  if not take then return {1, limit - used, 0, reset} end
  local merged = last and last.at == at
  call('ZADD', key, at, string.format('%d:%d', merged and last.before or total, (total + n) % WRAP))
  if merged then call('ZREM', key, string.format('%d:%d', last.before, total)) end
  if ended > 0 then call('ZREMRANGEBYRANK', key, 0, ended - 1) end
  keep_for(at + per - now)
  return {1, limit - used - n, 0, at + per - now}
end
if n == 0 then return {0, math.max(limit - used, 0), 0, reset} end
local low, high = ended, size - 1
while low < high do
  local middle = quotient(low + high, 2)
  if (total - grant(middle).after) % WRAP + n <= limit then high = middle else low = middle + 1 end
end
return {0, math.max(limit - used, 0), grant(low).at + per - now, reset}
)lua";

  static std::int64_t most(const SlidingWindowOptions& options) { return options.limit; }

  static absl::StatusOr<std::vector<std::string>> arguments(const SlidingWindowOptions& options) {
    SECKILL_TRY(check_period(options.per));
    return std::vector{concat(options.limit), concat(options.per / std::chrono::microseconds(1))};
  }
};

}  // namespace seckill::detail::redis
