#pragma once

#include <string_view>

namespace seckill::detail::redis::lua {

// Copies the store's changes into Redis, and rebuilds a sale from the store. These operations serve
// the interface Mirror. A place is a packed Place, which is also the first six counters.
inline constexpr std::string_view mirror = R"lua(
-- Does nothing, since every reply has the counters and the settings.
run = run or operation == 'snapshot' and function() end

-- Moves to a place within the present generation.
local function move_to(place)
  counters.cursor, counters.digest, counters.items, counters.orders, counters.ready_at =
      select(2, read('<dddddd', place))
end

-- Creates or updates rows from what put_item() has packed.
local function load_items(bytes)
  local at = 1
  while at <= #bytes do
    local name, pool, hours, stock, cap, number, kind
    name, pool, hours, stock, cap, number, kind, at = read('<Bc0Bc0Bc0dddB', bytes, at)
    pool = pool ~= '' and row_of(pool)
    local row = row_of(name)
    -- What queued orders took from the item before it was loaded is now due from its pool too.
    if pool and row.kind == UNKNOWN then adjust(pool, row.available, row.reserved) end
    adjust(row, stock - row.stock, 0)
    -- An instance with a lease may still be refusing the item by its old hours.
    if hours ~= row.hours then
      row.hours, row.sell_from, revoke_leases = hours, counters.leases_end_at, true
    end
    row.pool, row.stock, row.cap, row.number, row.kind = pool, stock, cap, number, kind
  end
end

-- Stores the settings. If they have changed, nobody wins until the present leases have ended.
local function set_settings(bytes)
  if bytes ~= settings then counters.sell_from, revoke_leases = counters.leases_end_at, true end
  settings = bytes
  add_pair(state_writes, 'settings', bytes)
end

-- Prepares a batch of stored orders for add_batch(), when most of them replace their own queued
-- records. Takes those records out of the counters by the batch's totals, and adds up in
-- `stored_by_entry` how many each entry loses. Returns the positions of the other orders.
local function unqueue_in_bulk(batch, stored_by_entry)
  local heads, entries, entry = heads_of(batch), {}, ZEROS
  local singles = find_singles(batch, function(found, i)
    entry = found and entry_of(found) or entry
    entries[i] = entry
    return found == as_queued(heads[2 * i], entry)
  end)
  if #singles == batch.size then return singles end

  for _, item, _, wanted in next_total, batch.item_totals, 1 do
    if deducts_on_order then take_units(item, -wanted, true) end
    counters.queued = counters.queued - wanted
  end
  counters.backlog, counters.unpaid = counters.backlog - batch.size, counters.unpaid - batch.size
  counters.known, batch.owners = counters.known - batch.size + #singles, ''
  -- The totals include the singles, so those are put back.
  for _, i in ipairs(singles) do
    count_for_sale(as_queued(heads[2 * i], entry), 1)
    entries[i] = nil
  end
  for _, name in pairs(entries) do stored_by_entry[name] = (stored_by_entry[name] or 0) + 1 end
  return singles
end

-- Applies changes from the store, unless another instance has moved the place meanwhile.
-- Arguments: the place before, the place after, the settings or '', items, and a batch of orders.
run = run or operation == 'apply' and function()
  if counters.generation == 0 or sub(pack_counters(), 1, #ARGV[4]) ~= ARGV[4] then return end
  begin_change(true)
  announce_work = true
  move_to(ARGV[5])
  if ARGV[6] ~= '' then set_settings(ARGV[6]) end
  load_items(ARGV[7])

  local batch, stored_by_entry, backlog = read_batch(8), {}, counters.backlog
  local _, found_count = look_up_tags(batch)
  local mostly_queued = 2 * math.min(found_count, backlog) > batch.size
  local singles = mostly_queued and unqueue_in_bulk(batch, stored_by_entry) or
                  find_singles(batch, function(found) return not found end)
  add_batch(batch, singles, function(_, tag, record)
    local field, old = find_order(tag, check_of(record))
    local name = old and entry_of(old)
    if name then stored_by_entry[name] = (stored_by_entry[name] or 0) + 1 end
    put_order(tag, field, old, record)
  end)
  for name, stored in pairs(stored_by_entry) do
    local ticket, left = progress_of(name)
    set_progress(name, ticket, left - stored)
  end
  if counters.backlog < backlog then note_oldest_entry() end
end

-- Returns every entry of the queue, each with the heads of its orders that are still queued. If
-- ORDERS is lost, all count as queued until the store's rows replace them.
local function read_queue()
  local entries, has_records = {}, call('EXISTS', ORDERS) == 1
  repeat
    local after = #entries > 0 and entries[#entries].ticket or 0
    local page = call('XRANGE', QUEUE, after + 1, '+', 'COUNT', 64)
    for _, raw in ipairs(page) do
      local entry = read_entry(raw)
      local heads, queued = heads_of(entry), {}
      for i = 1, 2 * entry.size, 2 do
        if not has_records or is_still_queued(heads[i], heads[i + 1]) then
          add_pair(queued, heads[i], heads[i + 1])
        end
      end
      entries[#entries + 1] = {name = entry.name, ticket = entry.ticket, queued = queued}
    end
  until #page == 0
  return entries
end

-- Forgets everything but the queued orders, and starts a new generation. A generation is a time, so
-- that generations still rise after Redis has lost all its data.
-- Arguments: the generation that the caller expects, the place to start at, the settings, and
-- items.
run = run or operation == 'reset' and function()
  if counters.generation ~= tonumber(ARGV[4]) then return end
  local generation = math.max(server_time(), counters.generation + 1, seen_generation + 1)
  local entries, leases_end_at = read_queue(), counters.leases_end_at
  begin_change(true)
  if call('EXISTS', QUEUE) == 0 then call('XGROUP', 'CREATE', QUEUE, 'writers', 0, 'MKSTREAM') end
  call('UNLINK', STATE, ORDERS, WINNERS, ITEMS, CLAIMS, V1_BUYERS)
  -- Redis deletes an empty key, which would look like lost data. So each gets a placeholder.
  call('HSET', STATE, 'format', '3', 'uid', ARGV[2])
  call('HSET', ORDERS, '', '')
  call('ZADD', ITEMS, 0, '')
  call('ZADD', CLAIMS, '-inf', '')

  clear_counters()
  first_version = 0
  cached_fields, rows, rows_read, settings, continuous, announce_work = {}, {}, {}, nil, false, true
  move_to(ARGV[5])
  counters.generation, counters.leases_end_at = generation, leases_end_at
  counters.has_version_1 = call('EXISTS', V1_STREAM)
  local info = call('XINFO', 'STREAM', QUEUE)
  for i = 1, #info, 2 do
    if info[i] == 'last-generated-id' then counters.accepted = tonumber(info[i + 1]:match('%d+')) end
  end
  set_settings(ARGV[6])
  load_items(ARGV[7])
  for _, entry in ipairs(entries) do
    local backlog = counters.backlog
    for i = 1, #entry.queued, 2 do
      local tag, record = entry.queued[i], entry.queued[i + 1]
      cached_fields[tag] = cached_fields[tag] or false  -- ORDERS is empty, so skip the look-up.
      local field, old = find_order(tag, check_of(record))
      if not old then put_order(tag, field, nil, record) end
    end
    set_progress(entry.name, entry.ticket, counters.backlog - backlog)
  end
  note_oldest_entry()
end

-- Deletes all the sale's keys.
run = run or operation == 'erase' and function()
  call('UNLINK', unpack(KEYS))
  clear_counters()
  changed, continuous, rows_read = false, false, {}
end
)lua";

}  // namespace seckill::detail::redis::lua
