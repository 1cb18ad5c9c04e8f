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

-- Reads the eight arguments of OrderBatch::words(), which start at ARGV[at].
local function read_batch(at)
  local entry, size, unpaid, queued, largest = read('<c8dddd', ARGV[at])
  return {entry = entry, size = size, unpaid = unpaid, queued = queued, largest = largest,
          item_totals = ARGV[at + 1], tag_collisions = ARGV[at + 2], tags = ARGV[at + 3],
          heads = ARGV[at + 4], owners = ARGV[at + 5], bodies = ARGV[at + 6], starts = ARGV[at + 7],
          found = false, found_count = 0, collides = false}
end

-- An iterator: for _, item, held, wanted, largest in next_total, batch.item_totals, 1 do
local function next_total(totals, at)
  if at > #totals then return nil end
  local item, held, wanted, largest, after = read('<Bc0ddd', totals, at)
  return after, item, held, wanted, largest
end

-- Returns a list with, for each order, the record that ORDERS has under its tag, or false. Also
-- returns how many records there are. A buyer whose tag has no record is a new buyer.
local function look_up_tags(batch)
  if not batch.found then
    local found, count = call('HMGET', ORDERS, read(rep('c4', batch.size), batch.tags)), 0
    for i = 1, batch.size do
      if found[i] then count = count + 1 end
    end
    batch.found, batch.found_count = found, count
  end
  return batch.found, batch.found_count
end

-- Adds all the batch's orders to the counters and the stock, and writes the `size` records that are
-- in `heads`. Each of those must belong under its bare tag.
local function add_in_bulk(batch, heads, size)
  begin_change()
  local is_queued = batch.queued > 0
  for _, item, held in next_total, batch.item_totals, 1 do
    if held > 0 then take_units(item, held, is_queued) end
  end
  if is_queued then
    counters.backlog, counters.queued = counters.backlog + batch.size, counters.queued + batch.queued
  end
  counters.unpaid, counters.known = counters.unpaid + batch.unpaid, counters.known + size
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
  for _, item, _, wanted, largest in next_total, batch.item_totals, 1 do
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
  if purchases and purchases.tag_collisions == '' and is_selling() and
     whole_batch_fits(purchases) and select(2, look_up_tags(purchases)) == 0 then
    add_in_bulk(purchases, purchases.heads, purchases.size)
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
