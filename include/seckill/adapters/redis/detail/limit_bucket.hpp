#pragma once

#include <cstdint>
#include <numeric>
#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "seckill/adapters/redis/detail/limit_rules.hpp"
#include "seckill/limit/token_bucket.hpp"

namespace seckill::detail::redis {

template <>
struct LimitRule<TokenBucket> {
  // It is part of every key's name, and ends with the version of the stored format.
  static constexpr std::string_view kind = "bucket1";
  static constexpr std::string_view commands =
      "HDEL KEY 0, HGET KEY 0, HGETALL KEY, HMGET KEY 0, HSET KEY 0 0";

  // The bucket's level is a whole number: a token takes `cost` from it, and each microsecond adds
  // `gain`. The hash has the common level, its time, and the cost that was then in force, so that
  // replicas can change the rate one by one. But a replica with a faster rate would then refill the
  // bucket for a slower one. So once two rates have used a key, each also has a level of its own,
  // and a request needs both levels. `idle` is the time at which all levels will be full. A caller
  // that waits for tokens takes the levels below zero.
  static constexpr std::string_view script = R"lua(
local cost, gain, full, key, stored, at, common, own
-- The field `by` describes the last writer: its period, its rate, how long after `at` it wrote, and
-- `idle`. With one rate and the server's clock it always has this value, which needs no parsing.
local usual_writer
local default_writer = period .. '/' .. default_rate .. '/0/'
local function load_rate()
  cost, gain, full = rate_numbers()
  usual_writer = rate == default_rate and default_writer or period .. '/' .. rate .. '/0/'
end
-- Returns the state that is stored under this name, or nil.
local function read(name)
  local field = call('HMGET', name, 'level', 'at', 'cost', 'by')
  if not field[1] then return nil end
  local state = {key = name, level = field[1] + 0, at = field[2] + 0,
    cost = field[3] + 0, by = field[4], period = period, rate = rate}
  if state.by and state.by ~= usual_writer then
    local delay, idle
    state.period, state.rate, delay, idle = match(state.by, '(.*)/(.*)/(.*)/(.*)')
    state.written, state.idle = state.at + delay, tonumber(idle)
  end
  return state
end
local function refilled(level, since) return min(full, level + (at - since) * gain) end
-- Converts a level to the present cost of a token. Only whole tokens are kept.
local function rescaled(level, old_cost)
  return old_cost == cost and level or math.floor(level / old_cost) * cost
end
-- Returns the microseconds until both levels have reached `wanted`.
local function until_level(wanted)
  local lacking = wanted - min(common, own)
  return lacking > 0 and at - now + quotient(lacking - 1, gain) + 1 or 0
end
-- Stores the level of one rate, and returns the time at which that level will be full again.
local function save_rate_level(its_rate, level, since)
  local _, its_gain, its_full = split_numbers(its_rate)
  local idle = since + math.ceil((its_full - level) / its_gain)
  call('HSET', key, its_rate, format('%d:%d:%d', level, since, idle))
  return idle
end
local function forget_idle_rates()
  local fields = call('HGETALL', key)
  for i = 1, #fields, 2 do
    local idle = string.find(fields[i], ':') and select(3, split_numbers(fields[i + 1]))
    if idle and idle <= now then call('HDEL', key, fields[i]) end
  end
end
local function save()
  local idle, tail = now + until_level(full), ''
  if stored and (stored.idle or stored.rate ~= rate) then
    if stored.rate ~= rate then forget_idle_rates() end
    idle = max(stored.idle or save_rate_level(stored.rate, stored.level, stored.at),
               save_rate_level(rate, own, at))
    tail = text(idle)
  end
  local by = server_now == at and tail == '' and usual_writer
    or format('%s/%s/%d/%s', period, rate, server_now - at, tail)
  if stored and stored.key == key and stored.by == by and stored.cost == cost then
    call('HSET', key, 'level', text(common), 'at', text(at))
  else
    call('HSET', key, 'level', text(common), 'at', text(at), 'cost', text(cost), 'by', by)
  end
  keep_for(key, idle - now)
end
-- Serves 'take' and 'peek'. The argument is how long the caller will wait for its tokens.
local function take()
  if asked < 1 or asked * cost > full then return NEVER, 0 end
  local wait = until_level(asked * cost)
  if wait > 0 and (wait > (tonumber(argument) or 0) or min(common, own) - asked * cost < -2 ^ 52) then
    return LATER, wait
  end
  if operation == 'take' then
    common, own = common - asked * cost, own - asked * cost
    save()
  end
  return GRANTED, wait
end
-- Serves 'put_back', 'reset' and 'set_rate'.
local function amend()
  if operation == 'put_back' then
    common, own = min(full, common + asked * cost), min(full, own + asked * cost)
  else
    local level, old_cost, as_new = min(common, own), cost, min(common, own) == full
    if operation == 'set_rate' then set_rate() end
    load_rate()
    common = (as_new or operation == 'reset') and full or min(full, rescaled(level, old_cost))
    own = common
    if stored then
      -- Every rate starts from this level. The key lives as long as it would have, or a replaced
      -- limiter's state would be carried over again.
      stored.idle = stored.idle or save_rate_level(stored.rate, stored.level, stored.at)
      stored.rate, stored.by = rate, nil
      call('DEL', key)
    end
  end
  if stored then save() end
  return GRANTED, 0
end
local function limit_size() return full / cost end
-- Returns the verdict, the tokens left, the wait for this request, and the wait until the bucket is
-- full.
local function serve()
  load_rate()
  key, stored = locate(read)
  at = stored and max(stored.at, now) or now
  common = stored and refilled(rescaled(stored.level, stored.cost), stored.at) or full
  local rate_level = stored and stored.idle and call('HGET', stored.key, rate)
  own = rate_level and refilled(split_numbers(rate_level)) or common
  local verdict, wait = ((operation == 'take' or operation == 'peek') and take or amend)()
  return verdict, quotient(max(min(common, own), 0), cost), wait, until_level(full)
end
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

}  // namespace seckill::detail::redis
