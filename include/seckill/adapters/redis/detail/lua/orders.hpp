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
local NONE, QUEUED, PLACED, PAID = 0, 1, 2, 3  -- Values of OrderState.
local FIRST_LINE = 35  -- Where a record's lines start.
local function check_of(record) return sub(record, 1, 8) end
local function owner_of(record) return sub(record, 9, 16) end
local function lines_of(record) return sub(record, FIRST_LINE) end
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

-- Returns three numbers, each 1 or 0, which say whether an order in this state counts as queued, as
-- unpaid, and as holding its units.
local function weights_of(state)
  local unpaid = (state == QUEUED or state == PLACED) and 1 or 0
  return state == QUEUED and 1 or 0, unpaid, state == PAID and 1 or deducts_on_order and unpaid or 0
end

-- Updates the sale's counters and stock for an order that goes from one state to another. A new
-- order comes from NONE. Rows that do not change are not even read, as when a hold is paid for.
local function count_for_sale(record, from, to)
  local was_queued, was_unpaid, was_held = weights_of(from)
  local is_queued, is_unpaid, is_held = weights_of(to)
  local queued, held = is_queued - was_queued, is_held - was_held
  local reserved = is_queued * is_held - was_queued * was_held
  counters.backlog = counters.backlog + queued
  counters.unpaid = counters.unpaid + is_unpaid - was_unpaid
  for _, item, units in next_line, record, FIRST_LINE do
    counters.queued = counters.queued + queued * units
    if held ~= 0 or reserved ~= 0 then take_units(item, held * units, reserved * units) end
  end
end

-- Writes a record to its field and updates every count. `old` is the record that it replaces, if
-- any.
local function put_order(tag, field, old, record)
  local from, to = old and state_of(old) or NONE, state_of(record)
  if not old then
    counters.known, new_owners[#new_owners + 1] = counters.known + 1, owner_of(record)
  end
  if old and lines_of(old) ~= lines_of(record) then
    count_for_sale(old, from, NONE)
    count_for_sale(record, NONE, to)
  else
    count_for_sale(record, from, to)
  end
  set_field(field, record)
  if field == tag then return end
  if not old then add_to_field(tag .. owner_of(record) .. '#', 1) end
  if is_live(from) then count_for_owner(tag, old, -1) end
  if is_live(to) then count_for_owner(tag, record, 1) end
end
)lua";

}  // namespace seckill::detail::redis::lua
