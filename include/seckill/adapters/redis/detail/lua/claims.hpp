#pragma once

#include <string_view>

namespace seckill::detail::redis::lua {

// Claims, with which a store transaction keeps units, or a buyer's share of a cap, from other
// purchases; see Claim in reserve/reservations.hpp. Each claim is a field of STATE, and CLAIMS
// ranks those fields by when they lapse.
inline constexpr std::string_view claims = R"lua(
local CLAIM_LIFE = 30000  -- In milliseconds.
local STOCK_CLAIM, QUOTA_CLAIM = 1, 4  -- Values of ClaimKind.

-- Returns the buyer's tag or false, the kind, the quantity, and the claim's owner and lines in the
-- form of an order's record, so that the functions for records work on it.
local function read_claim(bytes)
  local tag, has_buyer, kind, quantity, at = read('<c4BBd', bytes)
  return has_buyer == 1 and tag, kind, quantity, sub(bytes, at)
end

-- Takes a claim's units from the stock and counts them for its buyer, or with the sign -1 undoes
-- that.
local function count_claim(bytes, sign)
  local tag, kind, quantity, record = read_claim(bytes)
  counters.claims = counters.claims + sign
  if kind ~= QUOTA_CLAIM then counters.claimed = counters.claimed + sign * quantity end
  for _, item, units in next_line, record, FIRST_LINE do
    if kind == STOCK_CLAIM then
      adjust(row_of(item), -sign * units, sign * units)
    elseif kind ~= QUOTA_CLAIM then
      take_units(item, sign * units, true)
    end
    announce_work = true
  end
  if not tag then return end
  -- A buyer's totals are read only if their tag has a record, so the tag gets a placeholder.
  if not get_field(tag) then set_field(tag, rep('\255', FIRST_LINE - 1)) end
  count_for_owner(tag, record, sign)
  -- Only a `buyer` claim is packed with a buyer and no lines. It makes their purchases `busy`.
  -- The field that ends in '!' counts such claims.
  if #record < FIRST_LINE then add_to_field(tag .. owner_of(record) .. '!', sign) end
end

-- Returns whether the stock and the caps allow this claim.
local function can_grant(bytes)
  local tag, kind, quantity, record = read_claim(bytes)
  local _, item, units = next_line(record, FIRST_LINE)
  if kind == STOCK_CLAIM or not item then return not item or units <= row_of(item).available end
  return names_only_items(record) and not (tag and check_caps(tag, record, quantity)) and
         (kind == QUOTA_CLAIM or not check_stock(record))
end

local function end_claim(field)
  local bytes = call('HGET', STATE, field)
  if not bytes then return end
  begin_change(true)
  count_claim(bytes, -1)
  call('HDEL', STATE, field)
  call('ZREM', CLAIMS, field)
end

-- Ends the claims whose time is up. It also ends any that would lapse far in the future, because
-- those were made while the clock was wrong.
local function end_lapsed_claims()
  local now = server_time()
  for _, range in ipairs({{'(-inf', now}, {now + 10 * CLAIM_LIFE, '+inf'}}) do
    for _, field in ipairs(call('ZRANGEBYSCORE', CLAIMS, range[1], range[2], 'LIMIT', 0, 500)) do
      end_claim(field)
    end
  end
end

-- Makes claims, or renews those that are held already.
-- Arguments: a name, its claim, the next name, and so on.
-- Result: a string with '1' for each claim that is granted, and '0' for each other.
run = run or operation == 'claim' and function()
  if not is_ready() then return end
  local out = {}
  for i = 4, #ARGV, 2 do
    local field, bytes = 'claim:' .. ARGV[i], ARGV[i + 1]
    local is_held = call('HGET', STATE, field)
    local granted = is_held or can_grant(bytes)
    if granted then
      begin_change(true)
      call('ZADD', CLAIMS, server_time() + CLAIM_LIFE, field)
    end
    if granted and not is_held then
      call('HSET', STATE, field, bytes)
      count_claim(bytes, 1)
    end
    out[i / 2 - 1] = granted and '1' or '0'
  end
  return concat(out)
end

-- Arguments: the names of the claims to end.
run = run or operation == 'release' and function()
  for i = 4, counters.claims > 0 and #ARGV or 0 do end_claim('claim:' .. ARGV[i]) end
end

-- Lists the claims that are held. Result: for each claim, its kind as one byte and then its name.
run = run or operation == 'claims' and function()
  local names = counters.claims > 0 and call('ZRANGEBYSCORE', CLAIMS, server_time() + 1, '+inf') or {}
  for i, field in ipairs(names) do
    local _, kind = read_claim(call('HGET', STATE, field))
    names[i] = char(kind) .. sub(field, #'claim:' + 1)
  end
  return names
end
)lua";

}  // namespace seckill::detail::redis::lua
