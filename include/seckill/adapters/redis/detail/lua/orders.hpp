#pragma once

#include <string_view>

namespace seckill::detail::redis::lua {

// The records of orders, whose layout is Record in records.hpp.
//
// An order's id has a tag, which is a short hash of its buyer, and a check, which is a hash of the
// buyer and the key. ORDERS keeps the first order with each tag under the tag alone, so a new buyer
// costs one look-up and one write. Any further order is kept under its tag and check, and is added
// to running totals for its owner (a longer hash of the buyer). So no call reads a buyer's history.
inline constexpr std::string_view orders = R"lua(
local QUEUED, PLACED, PAID = 1, 2, 3
local FIRST_LINE = 35  -- Where a record's lines start.
local function check_of(record) return sub(record, 1, 8) end
local function owner_of(record) return sub(record, 9, 16) end
local function state_of(record) return byte(record, 17) end
-- Returns the state, the tombstone flag and the deadline, as read_state() takes them.
local function status_of(record) return sub(record, 17, 26) end
-- Returns the name of the queue's entry that has the order, or false if the order is not queued.
local function entry_of(record) return byte(record, 17) == QUEUED and sub(record, 19, 26) end
-- Returns whether a purchase asks for the same as an earlier order. A tombstone, which is a key
-- that was cancelled before it was ever bought, matches any purchase.
local function is_repeat_of(old, record)
  local is_tombstone, fingerprint = byte(old, 18) == 1, sub(old, 27, 34)
  return is_tombstone or fingerprint == sub(record, 27, 34)
end
-- The record that the same order had while it was queued in this entry.
local function as_queued(record, entry)
  return sub(record, 1, 16) .. '\1\0' .. entry .. sub(record, 27)  -- QUEUED, and no tombstone.
end
local function is_live(state) return state >= QUEUED and state <= PAID end

-- An iterator: for _, item, units in next_line, record, FIRST_LINE do
local function next_line(record, at)
  if at > #record then return nil end
  local item, units, after = read('<Bc0d', record, at)
  return after, item, units
end

-- The fields of ORDERS that this call has read or written. A missing field is false.
local cached_fields = {}

local function get_field(field)
  if cached_fields[field] == nil then cached_fields[field] = call('HGET', ORDERS, field) end
  return cached_fields[field]
end

local function set_field(field, value)
  cached_fields[field] = value
  add_pair(order_writes, field, value)
end

local function add_to_field(field, amount) set_field(field, (get_field(field) or 0) + amount) end

-- Returns the field in which this order belongs, and its record if it has one.
local function find_order(tag, check)
  local first = get_field(tag)
  if not first or check_of(first) == check then return tag, first end
  return tag .. check, get_field(tag .. check)
end

-- Adds a record's units to its owner's totals, or with the sign -1 takes them out. There is a total
-- for each item, and one for all items under the name ''.
local function count_for_owner(tag, record, sign)
  local prefix = tag .. owner_of(record) .. ':'
  for _, item, units in next_line, record, FIRST_LINE do
    add_to_field(prefix, sign * units)
    if item ~= '' then add_to_field(prefix .. item, sign * units) end
  end
end

-- Returns how many units of an item are in the buyer's live orders. The item '' means all items.
local function units_owned(tag, owner, wanted)
  local first = get_field(tag)
  if not first then return 0 end
  local total = tonumber(get_field(tag .. owner .. ':' .. wanted)) or 0
  if owner_of(first) == owner and is_live(state_of(first)) then
    for _, item, units in next_line, first, FIRST_LINE do
      if wanted == '' or item == wanted then total = total + units end
    end
  end
  return total
end

-- Returns how many orders the buyer has, in any state. The field that ends in '#' counts those that
-- are not kept under the bare tag.
local function orders_owned(tag, owner)
  local first = get_field(tag)
  if not first then return 0 end
  return (get_field(tag .. owner .. '#') or 0) + (owner_of(first) == owner and 1 or 0)
end

-- Adds an order to the sale's counters and stock, or with the sign -1 takes it out. Returns whether
-- the order is live; any other counts for nothing.
local function count_for_sale(record, sign)
  local state = state_of(record)
  if not is_live(state) then return false end
  for _, item, units in next_line, record, FIRST_LINE do
    if deducts_on_order or state == PAID then take_units(item, sign * units, state == QUEUED) end
    if state == QUEUED then counters.queued = counters.queued + sign * units end
  end
  if state ~= PAID then counters.unpaid = counters.unpaid + sign end
  if state == QUEUED then counters.backlog = counters.backlog + sign end
  return true
end

-- Writes a record to its field and updates every count. `old` is the record that it replaces, if
-- any.
local function put_order(tag, field, old, record)
  local was_live = old and count_for_sale(old, -1)
  if not old then
    counters.known, new_owners[#new_owners + 1] = counters.known + 1, owner_of(record)
  end
  local now_live = count_for_sale(record, 1)
  set_field(field, record)
  if field == tag then return end
  if not old then add_to_field(tag .. owner_of(record) .. '#', 1) end
  if was_live then count_for_owner(tag, old, -1) end
  if now_live then count_for_owner(tag, record, 1) end
end

-- Returns the offsets, from 0, at which the batch's i-th order starts in its heads and its bodies.
local function starts_of(batch, i) return read('<I4I4', batch.starts, 8 * i - 7) end

-- Returns the batch's 'heads' or 'bodies' without the orders at these positions, which must rise.
local function without(positions, batch, part)
  local bytes, column, kept, from = batch[part], part == 'heads' and 1 or 2, {}, 0
  for n, i in ipairs(positions) do
    kept[n] = sub(bytes, from + 1, (select(column, starts_of(batch, i))))
    from = select(column, starts_of(batch, i + 1))
  end
  kept[#kept + 1] = sub(bytes, from + 1)
  return concat(kept)
end

-- Returns the positions of the singles: the orders that must be handled one by one. These are the
-- orders whose tag collides with an earlier one in the batch, and those for which
-- `suits_bulk(found, i)` is false, where `found` is the record under the order's tag. If that is
-- half of the batch or more, it returns every position, because the bulk path would then save
-- nothing.
local function find_singles(batch, suits_bulk)
  local found, collides, singles = look_up_tags(batch), {}, {}
  for at = 1, #batch.tag_collisions, 2 do collides[read('<H', batch.tag_collisions, at)] = true end
  batch.collides = collides
  for i = 1, batch.size do
    if collides[i] or not suits_bulk(found[i], i) then singles[#singles + 1] = i end
  end
  if 2 * #singles >= batch.size then
    for i = 1, batch.size do singles[i] = i end
  end
  return singles
end

-- Adds the batch in bulk, apart from the singles, and calls `add_single(i, tag, record)` for each
-- of those. The bulk path counts the whole batch, so each single is first taken out again.
local function add_batch(batch, singles, add_single)
  local in_bulk = #singles < batch.size
  if in_bulk then add_in_bulk(batch, without(singles, batch, 'heads'), batch.size - #singles) end
  for _, i in ipairs(singles) do
    local tag, record = read('<c4Hc0', batch.heads, starts_of(batch, i) + 1)
    if not batch.collides[i] then cached_fields[tag] = batch.found[i] end
    if in_bulk then count_for_sale(record, -1) end
    add_single(i, tag, record)
  end
end
)lua";

}  // namespace seckill::detail::redis::lua
