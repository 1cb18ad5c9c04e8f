#pragma once

#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "seckill/detail/redis/limit_rules.hpp"
#include "seckill/limit/sliding_window.hpp"

namespace seckill::detail::redis {

template <>
struct LimitRule<SlidingWindow> {
  static constexpr std::string_view kind = "window1";

  // A sorted set of grants, scored by time. Each is named by the running total before and after it,
  // its time again (which is quicker to read than a score), its period, and how much later it was
  // written. Totals wrap, so that a key which is never idle stays exact. So grants of one instant
  // are merged.
  static constexpr std::string_view script = R"lua(
local WRAP = 2 ^ 32
local per, key, from, at, total, ended
local function grant(name, rank)
  local found = call('ZRANGE', name, rank, rank)[1]
  if not found then return nil end
  local before, after, when, of, delay = match(found, '(%d+):(%d+):?(-?%d*):?(%d*):?(-?%d*)')
  when = (when ~= '' and when or call('ZSCORE', name, found)) + 0
  return {key = name, before = before + 0, after = after + 0, at = when,
    period = of ~= '' and of, written = of ~= period and when + (tonumber(delay) or 0)}
end
local function read(name) return grant(name, '-1') end
-- The first grant after which at most so many tokens were granted, and its rank.
local function followed_by(tokens)
  local oldest = grant(from, text(ended))
  if (total - oldest.after) % WRAP <= tokens then return oldest, ended end
  local low, high = ended + 1, call('ZCARD', from) - 1
  while low < high do
    local middle = quotient(low + high, 2)
    local later = (total - grant(from, text(middle)).after) % WRAP
    if later <= tokens then high = middle else low = middle + 1 end
  end
  return grant(from, text(low)), low
end
-- Keeps the grants that count, but none from the rank `cut` on, and adds one.
local function save(cut, before, after, when)
  if from ~= key then call('ZUNIONSTORE', key, 1, from) end
  if cut then call('ZREMRANGEBYRANK', key, text(cut), '-1') end
  if ended > 0 then call('ZREMRANGEBYRANK', key, '0', text(ended - 1)) end
  local score = text(when)
  call('ZADD', key, score, format('%d:%d:%s:%s:%d', before, after % WRAP, score, period, real - when))
  keep_for(key, at + per - now)
end
local function serve()
  local limit, last
  limit, per = terms()
  key, last = locate(read)
  from, at, total, ended = key, now, 0, 0
  local used = 0
  if last then
    at, total = max(now, last.at), last.after
    if last.at > at - per then from = last.key end
    local oldest = grant(from, '0')
    if oldest and oldest.at <= at - per then
      ended = call('ZCOUNT', from, '-inf', text(at - per))
      oldest = grant(from, text(ended))
    end
    used = oldest and (total - oldest.before) % WRAP or 0
  end
  if op == 'take' or op == 'peek' then
    local left, reset = max(limit - used, 0), used > 0 and last.at + per - now or 0
    if n < 1 or n > limit then return NEVER, left, 0, reset end
    if n > left then return LATER, left, followed_by(limit - n).at + per - now, reset end
    if op == 'peek' then return GRANTED, left, 0, reset end
    local merged = last and last.at == at
    save(merged and -1, merged and last.before or total, total + n, at)
    return GRANTED, left - n, 0, at + per - now
  end
  local long_ago = at - per
  if op == 'set_rate' then
    set_rate()
    limit, per = terms()
  end
  if op ~= 'reset' and n < used then
    local kept, rank = followed_by(n)
    save(rank, kept.before, total - n, kept.at)
  elseif last then
    -- An empty grant stays, or a replaced limiter's state would be carried over again.
    save(0, total, total, long_ago)
  end
  return GRANTED, 0, 0, 0
end
)lua";

  static absl::StatusOr<std::string> rate(const SlidingWindowOptions& options) {
    SECKILL_TRY(check_limit(options));
    return concat(options.limit, ":", in_microseconds(options.per));
  }
};

}  // namespace seckill::detail::redis
