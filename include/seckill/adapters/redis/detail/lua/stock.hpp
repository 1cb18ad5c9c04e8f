#pragma once

#include <string_view>

namespace seckill::detail::redis::lua {

// The stock, as one row for each item and each pool. A call reads only the rows that it needs, and
// sends them back to its caller. ITEMS ranks the rows by the version of their latest change, so
// that a caller can ask for all the changes that it has missed.
inline constexpr std::string_view stock = R"lua(
local UNKNOWN, ITEM, POOL = 0, 1, 2
-- A row has the units available and reserved, the stock, the cap for each buyer, the item's number,
-- the time before which nobody may win it, its kind, and its pool's name.
local ROW_LAYOUT = '<ddddddBBc0'
-- The rows that this call has read: by name, and as a list in which a pool comes before its items.
local rows, rows_read = {}, {}

-- Returns the row with this name. During a rebuild an item may not be loaded yet. Its row is then
-- UNKNOWN, and only counts the units that queued orders hold.
local function row_of(name)
  local row = rows[name]
  if row then return row end
  local bytes = call('HGET', STATE, 'item:' .. name)
  local available, reserved, stock, cap, number, sell_from, kind, pool = 0, 0, 0, 0, 0, 0, UNKNOWN, ''
  local hours = ''  -- A row ends with the item's opening and closing, if it has hours of its own.
  if bytes then
    local at
    available, reserved, stock, cap, number, sell_from, kind, pool, at = read(ROW_LAYOUT, bytes)
    if at <= #bytes then hours = sub(bytes, at) end
  end
  row = {name = name, bytes = bytes, available = available, reserved = reserved, stock = stock,
         cap = cap, number = number, sell_from = sell_from, kind = kind,
         pool = pool ~= '' and row_of(pool), was_available = kind ~= UNKNOWN and available or 0,
         hours = hours, changed = false}
  rows[name], rows_read[#rows_read + 1] = row, row
  return row
end

-- Adds these amounts to one row.
local function adjust(row, available, reserved)
  row.available, row.reserved, row.changed = row.available + available, row.reserved + reserved, true
end

-- Takes units from an item and from its pool; a negative number puts them back. Units are reserved
-- while the store does not know of them, as those of a queued order or a claim are.
local function take_units(name, units, is_reserved)
  local row, reserved = row_of(name), is_reserved and units or 0
  adjust(row, -units, reserved)
  if row.pool then adjust(row.pool, -units, reserved) end
end

-- Packs the changed rows for save(), and gives each a new version in ITEMS.
local function save_rows()
  local versions = {}
  for _, row in ipairs(rows_read) do
    if row.changed then
      if row.kind ~= UNKNOWN then
        -- Stock has come back. An instance with a lease may still be refusing this item from
        -- memory, so nobody may win it until all the present leases have ended.
        if row.was_available <= 0 and row.available > 0 then
          row.sell_from, revoke_leases = counters.leases_end_at, true
        end
        if row.kind == ITEM then
          counters.available = counters.available + row.available - row.was_available
        end
        counters.version, row.was_available = counters.version + 1, row.available
        add_pair(versions, sprintf('%d', counters.version), row.name)
      end
      local pool = row.pool and row.pool.name or ''
      row.changed = false
      row.bytes = pack(ROW_LAYOUT, row.available, row.reserved, row.stock, row.cap, row.number,
                       row.sell_from, row.kind, #pool, pool) .. row.hours
      add_pair(state_writes, 'item:' .. row.name, row.bytes)
    end
  end
  call_with_pairs('ZADD', ITEMS, versions)
end
)lua";

}  // namespace seckill::detail::redis::lua
