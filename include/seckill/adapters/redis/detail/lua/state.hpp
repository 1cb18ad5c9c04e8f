#pragma once

#include <string_view>

namespace seckill::detail::redis::lua {

// The start of every call. It reads the sale's counters and settings, and compares them with what
// the caller has seen before, to find out whether Redis has lost data.
//
// ARGV[1] names the operation, ARGV[2] is the sale's uid, and ARGV[3] is the header that
// Session::request() packs. The operation's own arguments start at ARGV[4]. sale_script() replaces
// the words that start with a dollar sign.
inline constexpr std::string_view state = R"lua(
local call, pack, read = redis.call, struct.pack, struct.unpack
local sub, byte, char, rep, concat = string.sub, string.byte, string.char, string.rep, table.concat
local sprintf = string.format  -- Redis would format a number as a double, which is slower.
-- The last two keys are those of format 1. Only the operations that use them are given them.
local STATE, ORDERS, QUEUE, WINNERS, ITEMS, CLAIMS, V1_STREAM, V1_BUYERS = unpack(KEYS)
local ZEROS = '\0\0\0\0\0\0\0\0'
-- Formats that pick fields out of the settings, and out of an order's body. An x skips a byte.
local MAX_PER_BUYER, HOURS_AND_PAUSED = '<d', '<xxxxxxxxI4i4I4i4B'
local HALTED, FIRST_CREATED_AT = '<xxxxxxxxxxxxxxxxxxxxxxxxxB', '<xxxxc8'
local operation = ARGV[1]

-- The header: a random mark for this call's change, the caller's id, how the sale deducts, the
-- sale's time in two halves, and then what the caller has last seen of Redis (History::put_in),
-- with the version up to which it has the rows.
local new_mark, instance, deducts_on_order, now_low, now_high, caller_state, seen_generation,
      seen_cursor, seen_log_size, seen_mark, seen_version = read('<c8c8BI4i4Bdddc8d', ARGV[3])
deducts_on_order = deducts_on_order == 1
-- Values of `caller_state`. The caller has accepted orders that are not stored yet; or it knows
-- that Redis has lost such orders, and has still to send them again.
local HAS_UNSTORED_ORDERS, MUST_RESEND_ORDERS = 1, 2

local format, uid, packed_counters, settings =
    unpack(call('HMGET', STATE, 'format', 'uid', 'counters', 'settings'))
if format and format ~= '3' and format ~= '2' and format ~= '1' then
  return redis.error_reply('SECKILL ' .. STATE .. ' has format version ' .. format ..
                           ', but this release reads only versions 1 to 3')
end
if uid and uid ~= ARGV[2] then
  return redis.error_reply('SECKILL ' .. STATE .. ' belongs to a sale of this id in another' ..
                           ' store; if that one is gone, delete the keys ' ..
                           sub(STATE, 1, -#'state' - 1) .. '*')
end

-- sale_script.hpp lists and explains the counters.
local counters
local COUNTER_LAYOUT = '<ddddddddddddddddddddc8c8'
local function clear_counters() counters = {$COUNTER_ZEROS, mark = ZEROS, oldest = ZEROS} end
local function pack_counters() return pack(COUNTER_LAYOUT, $COUNTER_FIELDS) end

-- If any key is missing, the counters cannot be trusted. They then stay at generation 0, which
-- makes the caller rebuild the sale from the store.
clear_counters()
if packed_counters and packed_counters ~= '' and
   call('EXISTS', ORDERS, QUEUE, WINNERS, ITEMS, CLAIMS) == 5 then
  $COUNTER_FIELDS = read(COUNTER_LAYOUT, packed_counters)
end

-- Call this before the first write. Scripts do not roll back, so it removes the stored counters and
-- save() puts them back: a script that fails in between causes a rebuild.
--
-- A server that is out of memory refuses only a script's first write, and never a deletion. So a
-- change that starts with HSET, such as a new order, is refused, while one that starts with HDEL
-- can still work off the backlog.
local changed = false
local function begin_change(even_if_full)
  if changed then return end
  if even_if_full then call('HDEL', STATE, 'counters') else call('HSET', STATE, 'counters', '') end
  changed = true
end

if counters.generation ~= 0 and counters.generation < seen_generation then
  -- Redis has gone back to before a rebuild, so it needs another.
  call('HDEL', STATE, 'counters')
  clear_counters()
elseif counters.generation ~= 0 and counters.generation == seen_generation and
       seen_cursor > math.max(counters.cursor, counters.ready_at) then
  -- Redis has lost some of the store's changes, and must not sell until it has them again.
  begin_change(true)
  counters.ready_at = seen_cursor
end

local first_version = counters.version  -- The rows' version before this call changed any.

-- This is true if Redis still has everything that the caller has seen. Each change appends a random
-- mark to the winners' log, so it is enough that the caller's last mark is still in its place.
local continuous = counters.generation ~= 0 and counters.generation == seen_generation and
    (counters.mark == seen_mark or
     call('GETRANGE', WINNERS, seen_log_size - 8, seen_log_size - 1) == seen_mark)

-- Returns whether Redis knows enough to decide anything for this caller. It does not during a
-- rebuild, nor while it may lack orders that the caller has accepted.
local function is_ready()
  return counters.generation ~= 0 and counters.cursor >= counters.ready_at and
         counters.has_version_1 == 0 and caller_state ~= MUST_RESEND_ORDERS and
         (continuous or caller_state ~= HAS_UNSTORED_ORDERS)
end

-- Leases and claims run on the server's clock, in milliseconds. The sale's hours do not: they are
-- compared with the time in the header.
local LEASE_MS, time = 80, nil
local function server_time()
  time = time or call('TIME')
  return time[1] * 1000 + math.floor(time[2] / 1000)
end

-- What reply() publishes to the other instances: that they have work to do, or that they should
-- drop their leases, because something that they refuse from memory is on sale again.
local announce_work, revoke_leases = false, false

-- Runs a command with a list of pairs as its arguments, in as many parts as it takes. Lua unpacks
-- at most 8,000 values, and ElastiCache Serverless allows a command 3,999 arguments.
local function call_with_pairs(command, key, list)
  for first = 1, #list, 3000 do
    call(command, key, unpack(list, first, math.min(first + 2999, #list)))
  end
end

local function add_pair(list, first, second)
  local size = #list
  list[size + 1], list[size + 2] = first, second
end

-- save() will write these: fields and values for STATE and for ORDERS, and owners for WINNERS.
local state_writes, order_writes, new_owners = {}, {}, {}
)lua";

}  // namespace seckill::detail::redis::lua
