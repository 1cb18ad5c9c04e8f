#pragma once

#include <string_view>

namespace seckill::detail::redis {

// The commands that the script runs, for Client::check_commands().
inline constexpr std::string_view room_commands =
    "DEL KEY, HDEL KEY 0, HGET KEY 0, HLEN KEY, HMGET KEY 0, HSET KEY 0 0, PEXPIRE KEY 0, TIME, "
    "ZADD KEY 0 0, ZCARD KEY, ZRANGE KEY 0 0, ZRANGEBYSCORE KEY 0 0, ZRANK KEY 0, ZREM KEY 0, "
    "ZREMRANGEBYSCORE KEY 0 0, ZSCORE KEY 0";

// Serves one visit to a waiting room. It takes the same steps as LocalRoom, in
// guard/detail/local_room.hpp, whose functions have the same names and explain them. Times are in
// microseconds, and an empty time means the server's. It returns a RoomAnswer's fields.
inline constexpr std::string_view room_script = R"lua(
local call, max, min, floor = redis.call, math.max, math.min, math.floor
local counts, front, deadlines, confirmations, admitted, bookings = unpack(KEYS)
local buyer, joins, sold_out = ARGV[2], ARGV[3] == '1', ARGV[4] == '1'
local function numbers(at) if ARGV[at] then return ARGV[at] + 0, numbers(at + 1) end end
local rank, until_open, since_last_visit, first_late, admit, per, ask_every, patience, ttl,
  front_size, shortest_retry, leeway, booking_lead, missed_booking_life, bookings_checked =
  numbers(5)
local time = call('TIME')
local now = tonumber(ARGV[1]) or time[1] * 1000000 + time[2]
local saved = call('HMGET', counts, 'lots', 'next', 'crowded', 'served')
local lots, next_rank = tonumber(saved[1]) or 0, tonumber(saved[2]) or first_late
local crowded_until, served_rank = tonumber(saved[3]) or 0, tonumber(saved[4]) or 0
local ADMITTED = {1, 0, 0, 0, 0, 0, 0}

local function at(set, index)
  local found = call('ZRANGE', set, index, index, 'WITHSCORES')
  return found[1], tonumber(found[2])
end
local function drop(waiter)
  call('ZREM', front, waiter)
  call('ZREM', deadlines, waiter)
  call('HDEL', confirmations, waiter)
end
-- Repairs the room if Redis has evicted one of its keys. The three keys that describe the front of
-- the line are of no use without each other, so the front is rebuilt from the tickets that come
-- back.
local function recover()
  local size, last_rank = call('ZCARD', front), select(2, at(front, -1))
  if last_rank then next_rank = max(next_rank, last_rank + 1) end
  if call('ZCARD', deadlines) ~= size or call('HLEN', confirmations) ~= size then
    call('DEL', front, deadlines, confirmations)
    crowded_until = now + patience
  elseif size > 0 and not saved[1] then
    crowded_until = now + patience
  end
end
local function forget()
  local late = call('ZRANGEBYSCORE', deadlines, '-inf', now)
  for _, waiter in ipairs(late) do drop(waiter) end
  if #late > admit and call('ZCARD', front) == 0 then crowded_until = now + patience end
  call('ZREMRANGEBYSCORE', bookings, '-inf', now - missed_booking_life)
  call('ZREMRANGEBYSCORE', admitted, '-inf', now - ttl)
end
local function rank_of(known)
  if known and (joins or known <= rank) then return known end
  if known then drop(buyer) end
  local own = rank
  if joins and rank == first_late then own = next_rank elseif joins then lots = lots + 1 end
  next_rank = max(next_rank, own + 1)
  return own
end
local function enter_front(ahead)
  local confirmed_at = call('HGET', confirmations, buyer)
  if confirmed_at then return confirmed_at + 0 end
  local behind = at(front, ahead + 1)
  confirmed_at = behind and call('HGET', confirmations, behind) + 0
    or now < crowded_until and now + patience or now
  call('HSET', confirmations, buyer, confirmed_at)
  if call('ZCARD', front) > front_size then
    drop((at(front, -1)))
    crowded_until = now + patience
  end
  return confirmed_at
end
local function until_free(others)
  local _, leaving = at(admitted, others - admit)
  return leaving and leaving + per - now or 0
end
local function wait_for_bookings(ahead)
  local next = call('ZRANGEBYSCORE', bookings, now - leeway, now + per - 1, 'WITHSCORES',
    'LIMIT', 0, bookings_checked)
  for i = 1, #next / 2 do
    local starts_in = max(next[2 * i] - now, 0)
    if ahead + i >= admit or until_free(ahead + i) > starts_in then
      return max(starts_in, shortest_retry)
    end
  end
  return 0
end
local function should_book(wait)
  local booked = floor(call('ZCARD', bookings) / admit) * per
  return until_open == 0 and wait + booked < since_last_visit
end
local function serve()
  recover()
  forget()
  if until_open > 0 then served_rank = 0 end
  if call('ZSCORE', admitted, buyer) then return ADMITTED end

  local known = tonumber(call('ZSCORE', front, buyer))
  local returns, had_booking = not joins and not known, call('ZREM', bookings, buyer) == 1
  rank = rank_of(known)
  call('ZADD', front, rank, buyer)
  local ahead, confirmed, retry_after = call('ZRANK', front, buyer), false, ask_every
  local function answer()
    return {0, rank, ahead, confirmed and 1 or 0, retry_after, served_rank, lots}
  end
  if ahead >= front_size then
    drop(buyer)
    crowded_until = now + patience
    return answer()
  end
  local confirmed_at = enter_front(ahead)
  confirmed = confirmed_at <= now
  if not sold_out then
    local round = max(until_free(ahead % admit), until_open)
    local wait = max(round + floor(ahead / admit) * per, confirmed_at - now)
    if wait <= 0 and not had_booking then wait = wait_for_bookings(ahead) end
    if wait <= 0 then
      if not returns then served_rank = max(served_rank, rank) end
      drop(buyer)
      call('ZADD', admitted, now, buyer)
      return ADMITTED
    end
    retry_after = min(max(wait > 2000000 and floor(wait / 2) or wait, shortest_retry), ask_every)
    if returns and confirmed and should_book(wait) then
      drop(buyer)
      call('ZADD', bookings, now + since_last_visit - booking_lead, buyer)
      return answer()
    end
  end
  call('ZADD', deadlines, now + min(patience, floor(retry_after * 1.5) + leeway), buyer)
  return answer()
end

local answer = serve()
call('HSET', counts, 'lots', lots, 'next', next_rank, 'crowded', crowded_until,
  'served', served_rank)
-- The keys outlast every ticket. Under a test's clock they never expire.
if ARGV[1] == '' then
  local life = string.format('%d', floor((until_open + ttl) / 1000) + 1000)
  for _, key in ipairs(KEYS) do call('PEXPIRE', key, life) end
end
return answer
)lua";

}  // namespace seckill::detail::redis
