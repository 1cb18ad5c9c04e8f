#pragma once

#include <string_view>

namespace seckill::detail::redis::lua {

// The end of every call: writing the changes, notifying the other instances, and replying.
inline constexpr std::string_view reply = R"lua(
-- Writes what has changed, with the counters last. Returns the packed counters, or nothing if there
-- was no change.
local function save()
  if not changed then return end
  save_rows()
  call_with_pairs('HSET', ORDERS, order_writes)
  counters.mark = new_mark
  counters.log_size = call('APPEND', WINNERS, concat(new_owners) .. new_mark)
  packed_counters = pack_counters()
  add_pair(state_writes, 'counters', packed_counters)
  call_with_pairs('HSET', STATE, state_writes)
  changed, state_writes, order_writes, new_owners = false, {}, {}, {}
  return packed_counters
end

-- Reads up to 500 of the rows that changed after the caller's version, so that reply() sends them.
-- Returns the two versions between which no change is left out. Only `snapshot` and `lease` ask for
-- those rows. Any other operation sends just the rows that it has used, which include all that it
-- has changed.
local function read_missed_rows()
  if operation ~= 'snapshot' and operation ~= 'lease' then
    return first_version, counters.version
  end
  local from = continuous and seen_version or 0
  if from >= counters.version then return from, counters.version end
  local page = call('ZRANGEBYSCORE', ITEMS, from + 1, '+inf', 'WITHSCORES', 'LIMIT', 0, 500)
  for i = 1, #page, 2 do row_of(page[i]) end
  return from, #page == 1000 and tonumber(page[1000]) or counters.version
end

-- Saves, notifies the other instances, and returns what ScriptReply::read() expects.
local function reply(result)
  local packed = save() or pack_counters()
  if announce_work or revoke_leases then
    -- The channel has the keys' hash tag, because some servers require it to be in their slot.
    local channel = sub(STATE, 1, -#'state' - 1) .. 'news:' .. ARGV[2]
    call('PUBLISH', channel, instance .. (revoke_leases and '!' or '.'))
  end
  local paused_in_version_1 = counters.generation == 0 and call('HGET', STATE, 'paused') == '1'
  local facts = pack('<BBdd', continuous and 1 or 0, paused_in_version_1 and 1 or 0,
                     read_missed_rows())
  local named_rows = {}
  for _, row in ipairs(rows_read) do
    if row.kind ~= UNKNOWN then
      add_pair(named_rows, char(#row.hours, #row.name) .. row.name, row.bytes)
    end
  end
  return {packed .. facts, counters.generation ~= 0 and settings or '', concat(named_rows), result}
end
)lua";

}  // namespace seckill::detail::redis::lua
