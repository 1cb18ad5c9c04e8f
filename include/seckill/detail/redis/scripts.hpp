#pragma once

// A sale's Lua scripts. Each follows the prelude, and answers {summary, …}. Scripts do not roll
// back, so each decides everything before its first write.

#include <string_view>

#include "seckill/order/purchase.hpp"

namespace seckill::detail::redis::scripts {

// The scripts hold these numbers, and so do stored records.
static_assert(OrderState{1} == OrderState::queued && OrderState{2} == OrderState::placed &&
              OrderState{3} == OrderState::paid && max_orders_per_buyer == 1000);
static_assert(Outcome{0} == Outcome::queued && Outcome{1} == Outcome::duplicate &&
              Outcome{3} == Outcome::sold_out && Outcome{4} == Outcome::quota_exceeded &&
              Outcome{6} == Outcome::busy && Outcome{7} == Outcome::not_open &&
              Outcome{8} == Outcome::closed && Outcome{10} == Outcome::invalid);

// ARGV starts with: uid, a random word, max_per_buyer, on_order, max_backlog, max_unpaid.
inline constexpr std::string_view prelude = R"lua(
local call, sub, pack, read = redis.call, string.sub, struct.pack, struct.unpack
local state, buyers, stream, winners = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local nonce, on_order = ARGV[2], ARGV[4] == '1'
local QUEUED, PLACED, PAID = 1, 2, 3

local names = {'epoch', 'cursor', 'digest', 'ready_at', 'available', 'queued', 'backlog', 'unpaid',
               'accepted', 'settled', 'paused', 'quiet_until'}
local stored = call('HMGET', state, 'format', 'uid', unpack(names))
if stored[1] and stored[1] ~= '1' then
  return redis.error_reply('SECKILL ' .. state .. ' has format version ' .. stored[1] ..
                           ', but this release reads only version 1')
end
if stored[2] and stored[2] ~= ARGV[1] then
  return redis.error_reply('SECKILL ' .. state .. ' belongs to a sale of this id in another store;' ..
                           ' if that one is gone, delete the keys ' .. sub(state, 1, -6) .. '*')
end
-- With any key missing there is nothing to go by: epoch 0 asks for a rebuild.
local whole = stored[1] and call('EXISTS', buyers, stream, winners) == 3
local s = {}
for i, name in ipairs(names) do s[name] = whole and tonumber(stored[i + 2]) or 0 end
s.paused, s.quiet_until = tonumber(stored[13]) or 0, tonumber(stored[14]) or 0
local function ready() return s.epoch ~= 0 and s.cursor >= s.ready_at end

local function save()
  local fields = {}
  for i, name in ipairs(names) do fields[2 * i - 1], fields[2 * i] = name, s[name] end
  call('HSET', state, unpack(fields))
end

-- Each stream entry has a ticket, and a field of the state: its orders still pending, and its time.
local function entry_id(ticket) return string.format('%d-0', ticket) end

local function summary()
  local oldest = s.backlog > 0 and call('HGET', state, entry_id(s.settled + 1))
  return {s.epoch, s.cursor, s.digest, ready() and 1 or 0, s.available, s.queued, s.backlog,
          s.accepted, s.settled, s.unpaid, s.paused, oldest and sub(oldest, 9) or ''}
end

local function count(order_state, quantity, sign)
  local unpaid = order_state == QUEUED or order_state == PLACED
  if unpaid then s.unpaid = s.unpaid + sign end
  if order_state == PAID or (unpaid and on_order) then s.available = s.available - sign * quantity end
end

local function count_pending(quantity, sign)
  count(QUEUED, quantity, sign)
  s.queued, s.backlog = s.queued + sign * quantity, s.backlog + sign
end

-- A buyer's value is their orders in a row: each a ticket (0 unless it is pending) and a record.
local function record_end(bytes, at) return at + 33 + string.byte(bytes, at + 33) end
local function key_of(record) return sub(record, 35, record_end(record, 1)) end

-- What is sent or streamed for an order is its record, its buyer's hash, and more if it is pending.
local function hash_of(body)
  local last = record_end(body, 1)
  return sub(body, last + 1, last + 8)
end

-- Returns the order with this key, if any, and the buyer's live units and number of orders.
local function look_up(orders, key)
  local at, found, live, total = 1, nil, 0, 0
  while at <= #orders do
    local ticket, quantity, order_state, sequence = read('<ddBd', orders, at)
    local last = record_end(orders, at + 8)
    if sub(orders, at + 42, last) == key then
      found = {first = at, last = last, ticket = ticket, quantity = quantity, state = order_state,
               sequence = sequence}
    end
    if ticket ~= 0 or order_state <= PAID then live = live + quantity end
    at, total = last + 1, total + 1
  end
  return found, live, total
end

-- Reads the buyers named at every other argument, in one command.
local function load_buyers(first)
  local ids, values = {}, {}
  for i = 1, (#ARGV - first + 1) / 2 do ids[i] = ARGV[first + 2 * i - 2] end
  local found = #ids > 0 and call('HMGET', buyers, unpack(ids))
  for i = 1, #ids do
    if found[i] then values[ids[i]] = found[i] end
  end
  return values
end

-- The winners' log is their hashes. Each addition ends in a random word, by which an instance can
-- tell that the log it has read so far is still the start of this one.
local function store_buyers(fields, hashes)
  if #fields > 0 then call('HSET', buyers, unpack(fields)) end
  if #hashes > 0 then call('APPEND', winners, table.concat(hashes) .. nonce) end
end

local function append_entry(fields)
  s.accepted = s.accepted + 1
  local id, time_at = entry_id(s.accepted), record_end(fields[2], 1) + 9
  call('XADD', stream, id, unpack(fields))
  call('HSET', state, id, pack('<d', #fields / 2) .. sub(fields[2], time_at, time_at + 7))
end
)lua";

inline constexpr std::string_view snapshot = "return {summary()}";

// Then: whether the sale's hours are over, how much of the winners' log the caller has (empty if
// it wants none) and its last word, and for each purchase its buyer and pending order.
//
// It answers each with an Outcome, or with the record of the order that it repeats. If the sale is
// sold out it also sends the rest of the log, and with the last of that a lease: for that many
// milliseconds nobody wins, so the caller can refuse strangers by itself.
inline constexpr std::string_view reserve = R"lua(
local LEASE, CHUNK = 80, 262144
if not ready() then return {summary()} end
local time = call('TIME')
local now = time[1] * 1000 + math.floor(time[2] / 1000)
local wait = s.quiet_until - now
if s.available > 0 and wait > 0 and wait <= LEASE + 1 then return {summary(), wait} end

local cap, max_backlog, max_unpaid = tonumber(ARGV[3]), tonumber(ARGV[5]), tonumber(ARGV[6])
local values, ticket = load_buyers(10), pack('<d', s.accepted + 1)
local answers, hashes, fields, entry = {}, {}, {}, {}
-- The loop below is most of what a winner costs, so it calls little and counts in locals.
local won, units, strangers, available = 0, 0, 0, s.available
local room = math.min(max_backlog - s.backlog, on_order and max_backlog or max_unpaid - s.unpaid)
local shut = ARGV[7] == '1' and 8 or s.paused == 1 and 7

local function decide(id, body)
  local quantity, _, sequence, _, _, key_size = read('<dBdddB', body)
  if not (quantity >= 1) then return 10 end
  local last, orders, retake, found, live, total = 34 + key_size, values[id], sequence ~= 0, nil, 0, 0
  if orders then found, live, total = look_up(orders, key_of(body)) end
  if retake then
    if not found or found.ticket ~= 0 or found.sequence ~= sequence then return 1 end
  elseif found then
    return sub(orders, found.first + 8, found.last)
  end
  if quantity > cap - live or (total >= 1000 and not retake) then return 4 end
  if quantity > available then return 3 end
  if retake then
    orders = sub(orders, 1, found.first - 1) .. ticket .. sub(orders, found.first + 8)
  elseif shut or won >= room then
    return shut or 6
  else
    if not orders then
      strangers = strangers + 1
      hashes[strangers] = sub(body, last + 1, last + 8)
    end
    orders = (orders or '') .. ticket .. sub(body, 1, last)
  end
  won, units, values[id] = won + 1, units + quantity, orders
  if on_order then available = available - quantity end
  local at = 2 * won
  fields[at - 1], entry[at - 1] = id, id
  fields[at], entry[at] = orders, body
  return 0
end

for i = 10, #ARGV, 2 do answers[i / 2 - 4] = decide(ARGV[i], ARGV[i + 1]) end
if won > 0 then
  s.available, s.queued, s.backlog, s.unpaid = available, s.queued + units, s.backlog + won, s.unpaid + won
  append_entry(entry)
  store_buyers(fields, hashes)
  save()
end
local from = tonumber(ARGV[8])
if s.available > 0 or not from then return {summary(), answers} end

if from > 0 and call('GETRANGE', winners, from - 8, from - 1) ~= ARGV[9] then from = 0 end
local tail = call('GETRANGE', winners, from, from + CHUNK - 1)
local lease = #tail < CHUNK and LEASE or 0
if lease > 0 and wait ~= LEASE + 1 then call('HSET', state, 'quiet_until', now + LEASE + 1) end
return {summary(), answers, from, tail, lease}
)lua";

// Then: the consumer, the most orders, and the milliseconds after which another's may be taken.
// It answers with buyer and pending order by turns.
inline constexpr std::string_view pending = R"lua(
local me, limit, out = ARGV[7], 2 * tonumber(ARGV[8]), {}
if not whole or s.backlog == 0 then return {summary(), out} end

local function add(entry)
  local fields, ticket = entry[2], tonumber(sub(entry[1], 1, -3))
  local intact = 2 * read('<d', call('HGET', state, entry[1])) == #fields
  for i = 1, #fields, 2 do
    if #out >= limit then return end
    local found = intact or look_up(call('HGET', buyers, fields[i]), key_of(fields[i + 1]))
    if intact or found.ticket == ticket then
      local n = #out
      out[n + 1], out[n + 2] = fields[i], fields[i + 1]
    end
  end
end

local from = '0-0'
repeat
  from = call('XAUTOCLAIM', stream, 'writers', me, ARGV[9], from, 'COUNT', 1000, 'JUSTID')[1]
until from == '0-0'
-- Not XREADGROUP, which would reset the idle time: a writer that keeps failing must lose its entries.
for _, mine in ipairs(call('XPENDING', stream, 'writers', '-', '+', limit / 2, me)) do
  if #out < limit then add(call('XRANGE', stream, mine[1], mine[1])[1]) end
end
while #out < limit do
  local fresh = call('XREADGROUP', 'GROUP', 'writers', me, 'COUNT', math.ceil((limit - #out) / 512),
                     'STREAMS', stream, '>')
  if not fresh then break end
  for _, entry in ipairs(fresh[1][2]) do add(entry) end
end
return {summary(), out}
)lua";

// Then: epoch, cursor, what to add to the digest, and for each change its buyer and order.
inline constexpr std::string_view apply = R"lua(
if s.epoch == 0 or s.epoch ~= tonumber(ARGV[7]) or s.cursor ~= tonumber(ARGV[8]) then
  return {summary()}
end
local values, stored_ticket = load_buyers(10), pack('<d', 0)
local fields, hashes, acknowledged = {}, {}, {}
for i = 10, #ARGV, 2 do
  local id, record = ARGV[i], sub(ARGV[i + 1], 1, -9)
  local quantity, order_state = read('<dB', record)
  if id == '' then
    s.available = s.available + quantity
  else
    if not values[id] then values[id], hashes[#hashes + 1] = '', hash_of(ARGV[i + 1]) end
    local orders = values[id]
    local found = look_up(orders, key_of(record))
    if not found then
      found = {first = #orders + 1, last = #orders}
    elseif found.ticket == 0 then
      count(found.state, found.quantity, -1)
    else
      count_pending(found.quantity, -1)
      acknowledged[found.ticket] = (acknowledged[found.ticket] or 0) + 1
    end
    count(order_state, quantity, 1)
    values[id] = sub(orders, 1, found.first - 1) .. stored_ticket .. record .. sub(orders, found.last + 1)
    local n = #fields
    fields[n + 1], fields[n + 2] = id, values[id]
  end
  s.cursor = s.cursor + 1
end
s.digest = (s.digest + tonumber(ARGV[9])) % 2 ^ 52

-- Only a script's first write is refused for lack of memory, and a deletion never is. So a full
-- server can still work off its backlog.
call('HDEL', state, '')
store_buyers(fields, hashes)
for ticket, orders in pairs(acknowledged) do
  local id = entry_id(ticket)
  local entry = call('HGET', state, id)
  local left = read('<d', entry) - orders
  if left > 0 then
    call('HSET', state, id, pack('<d', left) .. sub(entry, 9))
  else
    call('HDEL', state, id)
    call('XACK', stream, 'writers', id)
    call('XDEL', stream, id)
  end
end
while s.settled < s.accepted and call('HEXISTS', state, entry_id(s.settled + 1)) == 0 do
  s.settled = s.settled + 1
end
save()
return {summary()}
)lua";

// Then: buyer and key by turns. It answers each with a record and, if it is pending, that order.
inline constexpr std::string_view find = R"lua(
if not ready() then return {summary()} end
local out, entries = {}, {}
for i = 7, #ARGV, 2 do
  local id, key = ARGV[i], ARGV[i + 1]
  local orders = call('HGET', buyers, id) or ''
  local found, body = look_up(orders, key), ''
  if found and found.ticket ~= 0 then
    local at = entry_id(found.ticket)
    entries[at] = entries[at] or call('XRANGE', stream, at, at)[1][2]
    local fields = entries[at]
    for j = 1, #fields, 2 do
      if fields[j] == id and key_of(fields[j + 1]) == key then body = fields[j + 1] end
    end
  end
  out[i - 6], out[i - 5] = found and sub(orders, found.first + 8, found.last) or '', body
end
return {summary(), out}
)lua";

// Then: the epoch expected, the new one, the initial stock, the sequence at which it is ready, and
// whether the caller last saw it paused. The stream's queued orders stay pending.
inline constexpr std::string_view reset = R"lua(
if s.epoch ~= tonumber(ARGV[7]) then return {summary()} end
-- An entry outlives those of its orders that are stored. If nothing tells which, the feed will.
local entries = call('XRANGE', stream, '-', '+')
for _, entry in ipairs(whole and entries or {}) do
  local fields = entry[2]
  for i = 1, #fields, 2 do
    local found = look_up(call('HGET', buyers, fields[i]) or '', key_of(fields[i + 1]))
    if found and entry_id(found.ticket) ~= entry[1] then fields[i] = '' end
  end
end
local paused, quiet_until = stored[1] and s.paused or tonumber(ARGV[11]), s.quiet_until
for _, name in ipairs(names) do s[name] = 0 end
s.epoch, s.available, s.ready_at = tonumber(ARGV[8]), tonumber(ARGV[9]), tonumber(ARGV[10])
s.paused, s.quiet_until = paused, quiet_until

call('UNLINK', unpack(KEYS))
call('HSET', state, 'format', '1', 'uid', ARGV[1])
call('HSET', buyers, '', '')
call('APPEND', winners, nonce)
call('XGROUP', 'CREATE', stream, 'writers', '0', 'MKSTREAM')
for _, entry in ipairs(entries) do
  local fields, kept, hashes, ticket = entry[2], {}, {}, pack('<d', s.accepted + 1)
  for i = 1, #fields, 2 do
    local id, body = fields[i], fields[i + 1]
    local quantity, order_state = read('<dB', body)
    local orders = call('HGET', buyers, id) or ''
    if id ~= '' and order_state == QUEUED and not look_up(orders, key_of(body)) then
      call('HSET', buyers, id, orders .. ticket .. sub(body, 1, record_end(body, 1)))
      count_pending(quantity, 1)
      local n = #kept
      kept[n + 1], kept[n + 2], hashes[n / 2 + 1] = id, body, hash_of(body)
    end
  end
  if #kept > 0 then append_entry(kept) end
  store_buyers({}, hashes)
end
save()
return {summary()}
)lua";

// Then: 1 or 0.
inline constexpr std::string_view pause = R"lua(
if whole then
  s.paused = tonumber(ARGV[7])
  save()
end
return {summary()}
)lua";

inline constexpr std::string_view erase = R"lua(
call('UNLINK', unpack(KEYS))
for _, name in ipairs(names) do s[name] = 0 end
return {summary()}
)lua";

}  // namespace seckill::detail::redis::scripts
