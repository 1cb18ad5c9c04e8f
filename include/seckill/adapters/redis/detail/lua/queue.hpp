#pragma once

#include <string_view>

namespace seckill::detail::redis::lua {

// The stream of queued orders. One entry holds the winners of one call, and stays until all of them
// are stored. An entry has a ticket, which is its rising id in the stream, and a random name, by
// which its orders' records refer to it. Each instance reads as a consumer of the group 'writers'.
inline constexpr std::string_view queue = R"lua(
-- Unpacks an entry as the stream commands return it. append_entry() has its layout.
local function read_entry(raw)
  local id, values = raw[1], raw[2]
  local name, size, sequence = read('<c8dd', values[2])
  return {ticket = tonumber(sub(id, 1, -#'-0' - 1)), name = name, size = size, sequence = sequence,
          heads = values[4], bodies = values[6]}
end

local function entry_at(ticket) return read_entry(call('XRANGE', QUEUE, ticket, ticket)[1]) end

-- Returns the entry's ticket, and how many of its orders are still queued.
local function progress_of(name) return read('<dd', call('HGET', STATE, 'entry:' .. name)) end

-- Notes how many of the entry's orders are still queued, and deletes the entry if none is.
local function set_progress(name, ticket, left)
  if left > 0 then return add_pair(state_writes, 'entry:' .. name, pack('<dd', ticket, left)) end
  call('HDEL', STATE, 'entry:' .. name)
  call('XACK', QUEUE, 'writers', ticket)
  call('XDEL', QUEUE, ticket)
end

-- Call this after entries may have been deleted. It updates the counters that describe the oldest.
local function note_oldest_entry()
  if counters.backlog > 0 then
    local entry = read_entry(call('XRANGE', QUEUE, '-', '+', 'COUNT', 1)[1])
    counters.settled, counters.oldest = entry.ticket - 1, read(FIRST_CREATED_AT, entry.bodies)
    return
  end
  counters.settled, counters.oldest = counters.accepted, ZEROS
  -- With the queue empty no consumer holds anything. Deleting them all removes those of instances
  -- that have stopped or crashed. Redis creates a running instance's again when it next reads.
  for _, consumer in ipairs(call('XINFO', 'CONSUMERS', QUEUE, 'writers')) do
    call('XGROUP', 'DELCONSUMER', QUEUE, 'writers', consumer[2])
  end
end

-- Returns the heads of an entry or a batch as a list: a tag, its record, the next tag, and so on.
local function heads_of(entry) return {read('<' .. rep('c4Hc0', entry.size), entry.heads)} end

local function is_still_queued(tag, record)
  return select(2, find_order(tag, check_of(record))) == record
end

-- Queues each order of a batch, unless `refuse(tag, record, old)` returns a reason. If `fits` is
-- true, no order can cost another its units, and `refuse` need not be asked about new buyers.
-- Returns the positions of the refused orders, and their reasons.
local function enqueue(batch, fits, sequence, refuse)
  local positions, reasons, refused = {}, {}, 0
  local singles = find_singles(batch, function(found) return fits and not found end)
  add_batch(batch, singles, function(i, tag, record)
    local field, old = find_order(tag, check_of(record))
    local reason = refuse(tag, record, old)
    if not reason then return put_order(tag, field, nil, record) end
    refused = refused + 1
    positions[refused], reasons[refused] = i, reason
  end)
  if refused < batch.size then
    append_entry(batch.entry, batch.size - refused, sequence,
                 without(positions, batch, 'heads'), without(positions, batch, 'bodies'))
  end
  return positions, reasons
end

-- Queues orders whose buyers have already been told that they won, without checking stock or caps.
-- Orders that Redis knows are left as they are.
-- Arguments: the store's sequence when they were accepted, and a batch.
run = run or operation == 'adopt' and function()
  if counters.generation == 0 then return end
  begin_change(true)
  enqueue(read_batch(5), true, tonumber(ARGV[4]), function(_, _, old) return old end)
end

-- Gives the caller a page of entries to store: first those that it already holds, then new ones.
-- Arguments: the most orders wanted, the milliseconds after which another instance's entries may be
-- taken over, and the ticket to start after.
-- Result: the ticket at which the page ended, or 0 if there are no more, and the entries. Each is
-- its sequence, its bodies, and the positions of the orders in it that are already stored.
run = run or operation == 'pending' and function()
  local orders_left, after, bytes_left, out = tonumber(ARGV[4]), tonumber(ARGV[6]), 524288, {}
  if counters.backlog == 0 then return {0, out} end
  local function add(entry)
    local stored, _, queued = {}, progress_of(entry.name)
    local heads = queued < entry.size and heads_of(entry)
    for i = 1, heads and entry.size or 0 do
      if not is_still_queued(heads[2 * i - 1], heads[2 * i]) then stored[#stored + 1] = i end
    end
    out[#out + 1] = {entry.sequence, entry.bodies, stored}
    orders_left, after = orders_left - queued, entry.ticket
    bytes_left = bytes_left - #entry.bodies - 1024
  end

  local from = '0-0'
  while after == 0 do
    from = call('XAUTOCLAIM', QUEUE, 'writers', instance, ARGV[5], from, 'COUNT', 1000, 'JUSTID')[1]
    if from == '0-0' then break end
  end
  -- XREADGROUP would reset their idle time, and a writer that keeps failing must lose its entries.
  for _, mine in ipairs(call('XPENDING', QUEUE, 'writers', after + 1, '+', 512, instance)) do
    if orders_left > 0 and bytes_left > 0 then add(entry_at(mine[1])) end
  end
  while orders_left > 0 and bytes_left > 0 do
    local fresh = call('XREADGROUP', 'GROUP', 'writers', instance, 'COUNT',
                       math.min(16, math.ceil(orders_left / 256)), 'STREAMS', QUEUE, '>')
    if not fresh then return {0, out} end
    for _, raw in ipairs(fresh[1][2]) do add(read_entry(raw)) end
  end
  return {after, out}
end

-- Finds out which entries have been deleted, which means that all their orders are stored.
-- Arguments: tickets. Result: those of the tickets whose entries are gone.
run = run or operation == 'gone' and function()
  local out = {}
  for i = 4, #ARGV do
    if not call('XRANGE', QUEUE, ARGV[i], ARGV[i])[1] then out[#out + 1] = tonumber(ARGV[i]) end
  end
  return out
end

-- Looks an order up.
-- Argument: the order's tag and check. Result: its status, or '' if there is no such order.
run = run or operation == 'state' and function()
  if not is_ready() then return end
  local _, record = find_order(read('c4c8', ARGV[4]))
  return record and status_of(record) or ''
end

-- Finds those of some orders that are queued.
-- Argument: the tags and checks of the orders, in one string.
-- Result: the positions, from 0, of the orders that are queued, and the entries that hold them.
run = run or operation == 'queued' and function()
  if not is_ready() then return end
  local positions, out, sent = {}, {}, {}
  for i = 0, #ARGV[4] / 12 - 1 do
    local _, record = find_order(read('c4c8', ARGV[4], 12 * i + 1))
    local name = record and entry_of(record)
    if name then positions[#positions + 1] = i end
    if name and not sent[name] then
      sent[name] = entry_at((progress_of(name)))
      out[#out + 1] = {sent[name].sequence, sent[name].bodies, {}}
    end
  end
  return {positions, out}
end
)lua";

}  // namespace seckill::detail::redis::lua
