#pragma once

#include <string>
#include <string_view>

#include <absl/status/statusor.h>

#include "seckill/adapters/redis/detail/limit_rules.hpp"
#include "seckill/limit/sliding_window.hpp"

namespace seckill::detail::redis {

template <>
struct LimitRule<SlidingWindow> {
  static constexpr std::string_view kind = "window1";
  static constexpr std::string_view commands =
      "ZADD KEY 0 0, ZCARD KEY, ZCOUNT KEY 0 0, ZRANGE KEY 0 0, ZREMRANGEBYRANK KEY 0 0, "
      "ZSCORE KEY 0, ZUNIONSTORE KEY 1 KEY";

  // The window is a sorted set of grants, scored by time. A grant's name starts with the running
  // totals of tokens before and after it, as text, which is all that release 0.1 writes or reads.
  // It goes on in binary, which is quicker to read, with those totals again, the grant's time, its
  // period, and when it was written. The totals wrap around, so that a key which is never idle
  // stays exact. Grants at the same instant are merged, since their order could not be told from
  // wrapped totals.
  static constexpr std::string_view script = R"lua(
local WRAP, GRANT, this_period = 2 ^ 32, '<I4I4ddd', period + 0
-- For the current request: the period, the key to write, the key to read, the time, the running
-- total, and how many of the stored grants are too old to count.
local per, key, from, at, total, ended
-- Returns the totals before and after the grant at this rank, its time, its period and when it was
-- written.
local function grant(name, rank)
  local found = call('ZRANGE', name, rank, rank)[1]
  if not found then return nil end
  if #found > 32 then return unpack_from(GRANT, found, #found - 31) end
  local before, after = split_numbers(found)
  return before, after, call('ZSCORE', name, found) + 0, this_period
end
local function read(name)
  local before, after, when, of, written = grant(name, '-1')
  if not before then return nil end
  local state = {key = name, before = before, after = after, at = when}
  if of ~= this_period then state.period, state.written = text(of), written end
  return state
end
-- Finds the oldest grant after which at most this many tokens were granted. Returns its rank, and
-- then what grant() returns for it.
local function followed_by(tokens)
  local before, after, when = grant(from, text(ended))
  if (total - after) % WRAP <= tokens then return ended, before, after, when end
  local low, high = ended + 1, call('ZCARD', from) - 1
  while low < high do
    local middle = quotient(low + high, 2)
    local later = (total - select(2, grant(from, text(middle)))) % WRAP
    if later <= tokens then high = middle else low = middle + 1 end
  end
  return low, grant(from, text(low))
end
-- Adds a grant. It first deletes those that are too old to count, and any from the rank `cut` on.
local function save(cut, before, after, when)
  if from ~= key then call('ZUNIONSTORE', key, 1, from) end
  if cut then call('ZREMRANGEBYRANK', key, text(cut), '-1') end
  if ended > 0 then call('ZREMRANGEBYRANK', key, '0', text(ended - 1)) end
  after = after % WRAP
  call('ZADD', key, text(when),
       format('%d:%d:', before, after) .. pack(GRANT, before, after, when, this_period, server_now))
  keep_for(key, at + per - now)
end
local function limit_size() return (rate_numbers()) end
local function serve()
  local limit, last
  limit, per = rate_numbers()
  key, last = locate(read)
  from, at, total, ended = key, now, 0, 0
  local used = 0
  if last then
    at, total = last.at > now and last.at or now, last.after
    if last.at > at - per then from = last.key end
    local before, _, when = grant(from, '0')
    if before and when <= at - per then
      ended = call('ZCOUNT', from, '-inf', text(at - per))
      before = grant(from, text(ended))
    end
    used = before and (total - before) % WRAP or 0
  end
  if operation == 'take' or operation == 'peek' then
    local left, reset = used < limit and limit - used or 0, used > 0 and last.at + per - now or 0
    if asked < 1 or asked > limit then return NEVER, left, 0, reset end
    if asked > left then
      return LATER, left, select(4, followed_by(limit - asked)) + per - now, reset
    end
    if operation == 'peek' then return GRANTED, left, 0, reset end
    local merged = last and last.at == at
    save(merged and -1, merged and last.before or total, total + asked, at)
    return GRANTED, left - asked, 0, at + per - now
  end
  -- The rest serves 'put_back', 'reset' and 'set_rate'. Tokens that are put back undo the newest
  -- grants.
  local long_ago = at - per
  if operation == 'set_rate' then
    set_rate()
    limit, per = rate_numbers()
  end
  if operation ~= 'reset' and asked < used then
    local rank, before, _, when = followed_by(asked)
    save(rank, before, total - asked, when)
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
