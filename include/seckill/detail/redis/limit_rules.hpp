#pragma once

// The limiters' arithmetic, as scripts. Lua has only doubles, so every amount is kept a whole
// number below 2^53, and nothing is rounded.
//
// Limiters that share a name and a period count together; other periods count apart. The first
// period to use a key keeps its state under the plain name, and any other beside it.
//
// KEYS: the plain name, the name for this period, the key's own rate, and, if set_rate() has
//       changed the period, the name for the former one.
// ARGV: the time in microseconds (empty for the server's), the operation, its count, one more
//       argument of it, the table's rate, its period, the former period, and when the limiter was
//       created. A rate is the rule's numbers, joined by colons.
// The answer is a Verdict, the tokens remaining, the wait for the count, and the wait for all.

#include <chrono>
#include <cstdint>
#include <numeric>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "seckill/detail/base/options.hpp"
#include "seckill/detail/base/status.hpp"
#include "seckill/limit/sliding_window.hpp"
#include "seckill/limit/token_bucket.hpp"

namespace seckill::detail::redis {

inline constexpr std::string_view limit_prelude = R"lua(
local GRANTED, LATER, NEVER = 0, 1, 2
local call, op, n, period = redis.call, ARGV[2], tonumber(ARGV[3]), ARGV[6]
local time = call('TIME')
local real = time[1] * 1000000 + time[2]
local now = tonumber(ARGV[1]) or real
local rate = call('GET', KEYS[3]) or ARGV[5]
local function quotient(a, b) return (a - math.fmod(a, b)) / b end
local function numbers(text)
  local a, b, c = string.match(text, '(-?%d+):(-?%d+):?(-?%d*)')
  return tonumber(a), tonumber(b), tonumber(c)
end
-- A key lives until it is idle. A test's clock says nothing about when that is.
local function keep_for(key, microseconds)
  if ARGV[1] == '' then call('PEXPIRE', key, math.ceil(microseconds / 1000) + 1) end
end
-- Gives the key its own rate, or with none the table's again.
local function set_rate()
  if ARGV[4] == '' then call('DEL', KEYS[3]) else call('SET', KEYS[3], ARGV[4]) end
  rate = ARGV[4] == '' and ARGV[5] or ARGV[4]
end
-- Where this period's state belongs, and the state to go on from. One that names no period was
-- stored by version 0.1. Another period's is carried over if this limiter replaces that one: by
-- set_rate(), or because nobody has written it since this limiter was created.
local function locate(read)
  local plain = read(KEYS[1])
  if plain and (plain.period or period) == period then return KEYS[1], plain end
  local own = read(KEYS[2])
  if own then return KEYS[2], own end
  local replaced = plain and (plain.period == ARGV[7] or plain.written < tonumber(ARGV[8]))
  return plain and KEYS[2] or KEYS[1], KEYS[4] and read(KEYS[4]) or replaced and plain or nil
end
)lua";

inline std::int64_t in_microseconds(Duration span) { return span / std::chrono::microseconds(1); }

inline absl::Status check_limit(const auto& options) {
  SECKILL_TRY(validate_per_key(options));
  if (options.per % std::chrono::microseconds(1) == Duration::zero() &&
      options.per <= std::chrono::years(10)) {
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

  // A token is worth `cost`, and a microsecond `gain`. The hash has the common level, its time and
  // the cost then in force, so that replicas can change the rate one by one. A faster rate would
  // refill that level for a slower one, so each rate also has a level of its own, and needs both.
  // A waiter borrows its tokens, which takes the levels below zero.
  static constexpr std::string_view script = R"lua(
local key, held = locate(function(name)
  local field = call('HMGET', name, 'level', 'at', 'cost', 'period', 'written', 'idle', rate)
  return field[1] and {level = tonumber(field[1]), at = tonumber(field[2]),
    cost = tonumber(field[3]), period = field[4], written = tonumber(field[5]),
    idle = tonumber(field[6]), own = field[7]}
end)
local cost, gain, full = numbers(rate)
local at = held and math.max(held.at, now) or now
local function refilled(level, since) return math.min(full, level + (at - since) * gain) end
local function rescaled(level, old_cost)
  return old_cost == cost and level or math.floor(level / old_cost) * cost
end
local common = held and refilled(rescaled(held.level, held.cost), held.at) or full
local own = held and held.own and refilled(numbers(held.own)) or common
local function until_level(wanted)
  local lacking = wanted - math.min(common, own)
  return lacking > 0 and at - now + quotient(lacking - 1, gain) + 1 or 0
end
local function save()
  -- Each new rate clears away the levels of those that have fallen idle.
  if held and not held.own then
    local fields = call('HGETALL', key)
    for i = 1, #fields, 2 do
      local idle = string.find(fields[i], ':') and select(3, numbers(fields[i + 1]))
      if idle and idle <= now then call('HDEL', key, fields[i]) end
    end
  end
  local idle = now + until_level(full)
  local all_idle = math.max(idle, held and held.idle or idle)
  call('HSET', key, 'level', common, 'at', at, 'cost', cost, 'period', period, 'written', real,
    'idle', all_idle, rate, string.format('%d:%d:%d', own, at, math.min(idle, 2 ^ 62)))
  keep_for(key, all_idle - now)
end

local verdict, wait = GRANTED, 0
if op == 'take' or op == 'peek' then
  wait = until_level(n * cost)
  if n < 1 or n * cost > full then
    verdict, wait = NEVER, 0
  elseif wait > tonumber(ARGV[4]) or math.min(common, own) - n * cost < -2 ^ 52 then
    verdict = LATER
  elseif op == 'take' then
    common, own = common - n * cost, own - n * cost
    save()
  end
else
  if op == 'put_back' then
    common, own = math.min(full, common + n * cost), math.min(full, own + n * cost)
  else
    local level, old_cost, old_full = math.min(common, own), cost, full
    if op == 'set_rate' then set_rate() end
    cost, gain, full = numbers(rate)
    local as_new = op == 'reset' or level == old_full
    common = as_new and full or math.min(full, rescaled(level, old_cost))
    own = common
    call('DEL', key)
  end
  if held then save() end
end
return {verdict, quotient(math.max(math.min(common, own), 0), cost), wait, until_level(full)}
)lua";

  static absl::StatusOr<std::string> rate(const TokenBucketOptions& options) {
    SECKILL_TRY(check_limit(options));
    const std::int64_t period = in_microseconds(options.per);
    const std::int64_t common = std::gcd(period, options.tokens);
    const std::int64_t cost = period / common;
    constexpr std::int64_t exact = std::int64_t{1} << 52U;
    if (options.burst > exact / cost || options.tokens / common > exact) {
      return invalid_option("burst", "is too large for Redis to count exactly at this rate");
    }
    return concat(cost, ":", options.tokens / common, ":", options.burst * cost);
  }
};

template <>
struct LimitRule<SlidingWindow> {
  static constexpr std::string_view kind = "window1";

  // A sorted set of grants, scored by time. Each is named by the running total before and after it,
  // its period, and how long after that time it was written. Totals wrap, so that a key which is
  // never idle stays exact. So grants of one instant are merged.
  static constexpr std::string_view script = R"lua(
local WRAP = 2 ^ 32
local limit, per = numbers(rate)
local function grant(name, rank)
  local found = call('ZRANGE', name, rank, rank, 'WITHSCORES')
  if not found[1] then return nil end
  local before, after, of, delay = string.match(found[1], '(%d+):(%d+):?(%d*):?(-?%d*)')
  local at = tonumber(found[2])
  return {key = name, before = tonumber(before), after = tonumber(after), at = at,
    period = of ~= '' and of, written = at + (tonumber(delay) or 0)}
end
local key, last = locate(function(name) return grant(name, -1) end)
local from, at, total, size, ended, used = key, now, 0, 0, 0, 0
if last then
  from, at, total = last.key, math.max(now, last.at), last.after
  size, ended = call('ZCARD', from), call('ZCOUNT', from, '-inf', at - per)
  used = ended < size and (total - grant(from, ended).before) % WRAP or 0
end
-- The first grant after which at most so many tokens were granted, and its rank.
local function followed_by(tokens)
  local low, high = ended, size - 1
  while low < high do
    local middle = quotient(low + high, 2)
    local later = (total - grant(from, middle).after) % WRAP
    if later <= tokens then high = middle else low = middle + 1 end
  end
  return grant(from, low), low
end
-- Keeps the grants that count and lie below `rank`, and adds one at that rank.
local function save(rank, before, after, when)
  if from ~= key and ended < rank then call('ZUNIONSTORE', key, 1, from) end
  if rank < size then call('ZREMRANGEBYRANK', key, rank, -1) end
  if ended > 0 then call('ZREMRANGEBYRANK', key, 0, ended - 1) end
  call('ZADD', key, when, string.format('%d:%d:%s:%d', before, after % WRAP, period, real - when))
  keep_for(key, at + per - now)
end

if op == 'take' or op == 'peek' then
  local left, reset = math.max(limit - used, 0), used > 0 and last.at + per - now or 0
  if n < 1 or n > limit then return {NEVER, left, 0, reset} end
  if n > left then return {LATER, left, followed_by(limit - n).at + per - now, reset} end
  if op == 'peek' then return {GRANTED, left, 0, reset} end
  local merged = last and last.at == at
  save(merged and size - 1 or size, merged and last.before or total, total + n, at)
  return {GRANTED, left - n, 0, at + per - now}
end
local long_ago = at - per
if op == 'set_rate' then
  set_rate()
  limit, per = numbers(rate)
end
if op ~= 'reset' and n < used then
  local kept, rank = followed_by(n)
  save(rank, kept.before, total - n, kept.at)
elseif last then
  -- An empty grant stays, or a replaced limiter's state would be carried over again.
  save(ended, total, total, long_ago)
end
return {GRANTED, 0, 0, 0}
)lua";

  static absl::StatusOr<std::string> rate(const SlidingWindowOptions& options) {
    SECKILL_TRY(check_limit(options));
    return concat(options.limit, ":", in_microseconds(options.per));
  }
};

}  // namespace seckill::detail::redis
