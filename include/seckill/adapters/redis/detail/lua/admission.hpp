#pragma once

#include <string_view>

namespace seckill::detail::redis::lua {

// Decides which purchases win, by the same rules as order/detail/admit.hpp. Also grants the leases
// under which an instance may refuse buyers from its own memory.
//
// A reason for refusing is a string: an Outcome as one byte, then the item or pool at fault, if
// any.
inline constexpr std::string_view admission = R"lua(
local NO_CAP, MAX_ORDERS_PER_BUYER = 2 ^ 62, 1000

-- Returns whether every line names an item that the sale has, and not a pool.
local function names_only_items(record)
  for _, item in next_line, record, FIRST_LINE do
    if row_of(item).kind ~= ITEM then return false end
  end
  return true
end

-- Returns a reason if an item is outside its own hours.
local function check_items_hours(record)
  for _, item in next_line, record, FIRST_LINE do
    local outcome = check_item_hours(row_of(item))
    if outcome then return char(outcome) .. item end
  end
end

-- Returns a reason if the order would take its buyer over the sale's cap or an item's. A `quantity`
-- counts towards the sale's cap in place of the sum of the lines.
local function check_caps(tag, record, quantity)
  local owner = owner_of(record)
  local quota = read(MAX_PER_BUYER, settings) - units_owned(tag, owner, '') - (quantity or 0)
  for _, _, units in next_line, record, FIRST_LINE do quota = quota - (quantity and 0 or units) end
  if quota < 0 then return char(QUOTA_EXCEEDED) end
  for _, item, units in next_line, record, FIRST_LINE do
    local cap = row_of(item).cap
    if cap < NO_CAP and units > cap - units_owned(tag, owner, item) then
      return char(QUOTA_EXCEEDED) .. item
    end
  end
end

-- Returns a reason if an item or a pool has too few units for the order.
local function check_stock(record)
  local from_pool = {}
  for _, item, units in next_line, record, FIRST_LINE do
    local row = row_of(item)
    if units > row.available then return char(SOLD_OUT) .. item end
    if row.pool then
      from_pool[row.pool] = (from_pool[row.pool] or 0) + units
      if from_pool[row.pool] > row.pool.available then return char(SOLD_OUT) .. row.pool.name end
    end
  end
end

-- Queues the purchases that win. Returns no result while the sale is not selling.
-- Arguments: max_backlog and max_unpaid in one string, and a batch.
-- Result: the positions of the purchases that did not win, and their reasons. The reason for a
-- repeat ends with the earlier order's status, and WAIT ends with the milliseconds to wait.
run = run or operation == 'reserve' and function()
  if not is_selling() then return end
  local outside_hours = check_hours()
  -- Returns the reason for refusing one purchase, or nothing if it wins. `old` is the record of an
  -- earlier order with the same buyer and key, if there is one.
  local function decide(tag, record, old)
    if not names_only_items(record) then return char(INVALID) end
    if old then return char(is_repeat_of(old, record) and DUPLICATE or MISMATCH) .. status_of(old) end
    if orders_owned(tag, owner_of(record)) >= MAX_ORDERS_PER_BUYER then
      return char(QUOTA_EXCEEDED)
    end
    local reason = check_items_hours(record) or check_caps(tag, record) or check_stock(record)
    -- A `buyer` claim bars its buyer; see count_claim().
    local barred = get_field(tag) and tonumber(get_field(tag .. owner_of(record) .. '!') or 0) > 0
    if reason or outside_hours or barred or free_places() <= 0 then
      return reason or char(outside_hours or BUSY)
    end
    for _, item in next_line, record, FIRST_LINE do
      local wait = wait_for_leases(row_of(item))
      if wait then return char(WAIT, wait) end
    end
  end

  -- Until somebody wins, all new buyers with the same cart are refused for the same reason.
  local reason_by_cart = {}
  local function refuse(tag, record, old)
    local cart = not get_field(tag) and sub(record, FIRST_LINE)
    local reason = reason_by_cart[cart] or decide(tag, record, old)
    if cart and reason then reason_by_cart[cart] = reason end
    if not reason and next(reason_by_cart) then reason_by_cart = {} end
    return reason
  end
  return {enqueue(purchases, whole_batch_fits(purchases), counters.cursor, refuse)}
end

-- Sends the caller more of the winners' log, and grants a lease once it has all rows and winners.
-- A lease promises that, while it lasts, nobody wins an item that is out of stock now, and nobody
-- wins under other settings.
-- Argument: how many bytes of the log the caller has.
-- Result: an offset, the log from that offset on, and the lease's length in milliseconds, or 0.
run = run or operation == 'lease' and function()
  if not is_ready() then return end
  local from, page_size = continuous and tonumber(ARGV[4]) or 0, 262144
  local tail = call('GETRANGE', WINNERS, from, from + page_size - 1)
  if #tail == page_size or select(2, read_missed_rows()) < counters.version then
    return {from, tail, 0}
  end
  counters.leases_end_at = server_time() + LEASE_MS + 1
  call('HSET', STATE, 'counters', pack_counters())
  return {from, tail, LEASE_MS}
end
)lua";

}  // namespace seckill::detail::redis::lua
