#pragma once

// The one Lua script that serves every sale, put together from the parts in lua/. Each part may use
// the locals of the parts before it.

#include <string>
#include <string_view>

#include <absl/strings/str_replace.h>

#include "seckill/adapters/redis/detail/lua/admission.hpp"
#include "seckill/adapters/redis/detail/lua/batch.hpp"
#include "seckill/adapters/redis/detail/lua/claims.hpp"
#include "seckill/adapters/redis/detail/lua/mirror.hpp"
#include "seckill/adapters/redis/detail/lua/opening.hpp"
#include "seckill/adapters/redis/detail/lua/orders.hpp"
#include "seckill/adapters/redis/detail/lua/queue.hpp"
#include "seckill/adapters/redis/detail/lua/reply.hpp"
#include "seckill/adapters/redis/detail/lua/state.hpp"
#include "seckill/adapters/redis/detail/lua/stock.hpp"
#include "seckill/core/detail/status.hpp"
#include "seckill/order/purchase.hpp"

namespace seckill::detail::redis {

// The script holds these numbers, and so do stored records.
static_assert(OrderState{1} == OrderState::queued && OrderState{2} == OrderState::placed &&
              OrderState{3} == OrderState::paid && max_orders_per_buyer == 1000);
static_assert(Outcome{1} == Outcome::duplicate && Outcome{2} == Outcome::mismatch &&
              Outcome{3} == Outcome::sold_out && Outcome{4} == Outcome::quota_exceeded &&
              Outcome{6} == Outcome::busy && Outcome{7} == Outcome::not_open &&
              Outcome{8} == Outcome::closed && Outcome{10} == Outcome::invalid);

namespace lua {

// The numbers among a sale's counters, in the order in which they are stored and ScriptReply reads
// them. The first twelve are the fields of Place and Snapshot that have the same names. The rest:
//
//   unpaid         How many live orders are not paid.
//   known          How many orders have a record, in any state.
//   log_size       The size of the winners' log, in bytes.
//   version        Rises by one with each change to an item's or a pool's row.
//   has_version_1  1 while orders that release 0.1 queued are still to be adopted.
//   claims         How many claims are held.
//   leases_end_at  When the latest lease ends, on the server's clock.
//   sell_from      When the last lease that was granted under earlier settings ends.
//
// Two more counters follow, of eight bytes each that the script only copies. `mark` is the random
// mark of the latest change, and `oldest` is when the oldest queued order was accepted.
inline constexpr const char* numeric_counters =
    "generation cursor digest items orders ready_at available queued claimed backlog accepted "
    "settled unpaid known log_size version has_version_1 claims leases_end_at sell_from";

// The end of the script, which runs the operation that the caller named.
inline constexpr std::string_view dispatch = R"lua(
if counters.claims > 0 then end_lapsed_claims() end
save()
local result = run()
-- This stops release 0.1, and leaves its orders and its pause in place for the first reset.
if format and format ~= '3' and operation ~= 'erase' then call('HSET', STATE, 'format', '3') end
return reply(result)
)lua";

// Writes out the lists of counters in place of the words that start with a dollar sign. A Lua loop
// over the names would cost time in every call.
inline std::string expand(const std::string& source) {
  const auto joined_by = [](const char* glue) {
    return absl::StrReplaceAll(numeric_counters, {{" ", glue}});
  };
  return absl::StrReplaceAll(
      source, {{"$COUNTER_FIELDS",
                concat("counters.", joined_by(", counters."), ", counters.mark, counters.oldest")},
               {"$COUNTER_ZEROS", concat(joined_by(" = 0, "), " = 0")}});
}

}  // namespace lua

inline const std::string& sale_script() {
  static const std::string source =
      lua::expand(concat(lua::state, lua::stock, lua::reply, lua::batch, lua::orders, lua::queue,
                         lua::admission, lua::claims, lua::mirror, lua::opening, lua::dispatch));
  return source;
}

// The commands that the script runs, for check_commands(). PUBLISH is left to the caller, which
// knows the channel.
inline constexpr std::string_view sale_commands =
    "UNLINK KEY, APPEND KEY 0, EXISTS KEY, GETRANGE KEY 0 0, HDEL KEY 0, HGET KEY 0, HMGET KEY 0, "
    "HSET KEY 0 0, TIME, XACK KEY 0 0, XADD KEY 0 0 0, XAUTOCLAIM KEY 0 0 0 0, XDEL KEY 0, "
    "XGROUP CREATE KEY 0 0, XGROUP DELCONSUMER KEY 0 0, XINFO CONSUMERS KEY 0, XINFO STREAM KEY, "
    "XPENDING KEY 0, XRANGE KEY 0 0, XREADGROUP GROUP 0 0 STREAMS KEY 0, ZADD KEY 0 0, "
    "ZRANGEBYSCORE KEY 0 0, ZREM KEY 0";

}  // namespace seckill::detail::redis
