#pragma once

#include <string_view>

namespace seckill::detail::redis::lua {

// Handles an OrderBatch as a whole, by its totals, without reading its orders one by one.
//
// Lua defines a script's functions anew in every call, and defining the later parts takes longer
// than the commonest calls do. So those calls return at the end of this part.
inline constexpr std::string_view batch = R"lua(
-- Values of Outcome, and one more for a purchase that must be sent again once leases have ended.
local DUPLICATE, MISMATCH, SOLD_OUT, QUOTA_EXCEEDED, BUSY, NOT_OPEN, CLOSED, INVALID, WAIT =
    1, 2, 3, 4, 6, 7, 8, 10, 255

-- Reads the eight arguments of OrderBatch::words(), which start at ARGV[at], and looks the tags up.
-- `found[i]` is the record under the i-th order's tag, or false if its buyer is new. It is true if
-- an earlier order of this batch has the same tag, since that order may yet write a record.
-- `not_new` lists the positions at which `found` is not false.
local function read_batch(at)
  local entry, size, units, largest = read('<c8ddd', ARGV[at])
  local collisions, tags, not_new = ARGV[at + 2], ARGV[at + 3], {}
  local found = call('HMGET', ORDERS, read(rep('c4', size), tags))
  for from = 1, #collisions, 2 do found[read('<H', collisions, from)] = true end
  for i = 1, size do
    if found[i] then not_new[#not_new + 1] = i end
  end
  return {entry = entry, size = size, units = units, largest = largest, item_totals = ARGV[at + 1],
          heads = ARGV[at + 4], owners = ARGV[at + 5], bodies = ARGV[at + 6], starts = ARGV[at + 7],
          found = found, not_new = not_new}
end

-- An iterator: for _, item, units, largest in next_total, batch.item_totals, 1 do
local function next_total(totals, at)
  if at > #totals then return nil end
  local item, units, largest, after = read('<Bc0dd', totals, at)
  return after, item, units, largest
end

-- Adds all the batch's orders to the counters and the stock. Writes the records of the new buyers,
-- which the caller passes in `heads`.
local function add_in_bulk(batch, heads)
  begin_change()
  local size = batch.size - #batch.not_new
  for _, item, units in next_total, deducts_on_order and batch.item_totals or '', 1 do
    take_units(item, units, units)
  end
  counters.backlog, counters.queued = counters.backlog + batch.size, counters.queued + batch.units
  counters.unpaid, counters.known = counters.unpaid + batch.size, counters.known + size
  new_owners[#new_owners + 1] = batch.owners
  -- `read` returns a position after the values. The heads end with an empty name, so that position
  -- is stored in the field '', where it does no harm.
  call('HSET', ORDERS, read('<' .. rep('c4Hc0', size) .. 'Bc0', heads))
end

-- Appends an entry of `size` orders to the queue. They must already be in the counters.
local function append_entry(name, size, sequence, heads, bodies)
  begin_change()
  counters.accepted = counters.accepted + 1
  call('XADD', QUEUE, sprintf('%d', counters.accepted), 'entry',
       pack('<c8dd', name, size, sequence), 'heads', heads, 'bodies', bodies)
  add_pair(state_writes, 'entry:' .. name, pack('<dd', counters.accepted, size))
  -- Only the first entry is announced: instances that know of a backlog poll until it is gone.
  if counters.backlog == size then
    announce_work, counters.oldest = true, read(FIRST_CREATED_AT, bodies)
  end
end

-- Returns whether purchases can be decided. A sale is halted when its store has lost commits.
local function is_selling() return is_ready() and read(HALTED, settings) == 0 end

-- Returns CLOSED or NOT_OPEN, or nothing within the hours. A time in nanoseconds has more digits
-- than a Lua number, so each time is read as two halves.
local function compare_hours(opens_low, opens_high, closes_low, closes_high, paused)
  if (now_high - closes_high) * 2 ^ 32 + (now_low - closes_low) >= 0 then return CLOSED end
  if (now_high - opens_high) * 2 ^ 32 + (now_low - opens_low) < 0 or paused == 1 then
    return NOT_OPEN
  end
end

local function check_hours() return compare_hours(read(HOURS_AND_PAUSED, settings)) end

local function check_item_hours(row)
  return row.hours ~= '' and compare_hours(read('<I4i4I4i4', row.hours))
end

-- Returns how many more orders may be queued. Only for the operation `reserve`.
local function free_places()
  local max_backlog, max_unpaid = read('<dd', ARGV[4])
  return math.min(max_backlog - counters.backlog,
                  deducts_on_order and max_backlog or max_unpaid - counters.unpaid)
end

-- Returns for how many more milliseconds an instance may be refusing this item under an old lease,
-- or false if none can be. A wait longer than a lease means that the clock has jumped back.
local function wait_for_leases(row)
  local sell_from = math.max(counters.sell_from, row.sell_from, row.pool and row.pool.sell_from or 0)
  local wait = sell_from > 0 and sell_from - server_time() or 0
  return wait > 0 and wait <= LEASE_MS + 1 and wait
end

-- Returns whether every order of the batch would win, if all its buyers were new.
local function whole_batch_fits(batch)
  if check_hours() or batch.size > free_places() or
     batch.largest > read(MAX_PER_BUYER, settings) then
    return false
  end
  local from_pool = {}
  for _, item, wanted, largest in next_total, batch.item_totals, 1 do
    local row = row_of(item)
    if row.kind ~= ITEM or largest > row.cap or wanted > row.available or wait_for_leases(row) or
       check_item_hours(row) then
      return false
    end
    if row.pool then
      from_pool[row.pool] = (from_pool[row.pool] or 0) + wanted
      if from_pool[row.pool] > row.pool.available then return false end
    end
  end
  return true
end

-- The two commonest calls end here: a snapshot, and purchases by new buyers who all win. While
-- there are claims they take the long way, which first ends the claims that have lapsed.
local purchases = operation == 'reserve' and read_batch(5)
if counters.claims == 0 then
  if operation == 'snapshot' and format ~= '1' then return reply() end
  if purchases and #purchases.not_new == 0 and is_selling() and whole_batch_fits(purchases) then
    add_in_bulk(purchases, purchases.heads)
    append_entry(purchases.entry, purchases.size, counters.cursor, purchases.heads, purchases.bodies)
    return reply({{}, {}})
  end
end

-- The operation that was asked for. Each is defined below as
--   run = run or operation == 'NAME' and function() ... end
-- so that a call does not spend time creating the functions of all the others.
local run
)lua";

}  // namespace seckill::detail::redis::lua
