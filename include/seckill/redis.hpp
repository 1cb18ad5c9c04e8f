#pragma once

// Shares a sale, a rate limit or a waiting room among many processes. Link seckill::redis.
//
// How the files in adapters/redis/detail/ fit together, from the socket upwards:
//
// - A Connection is one socket. A Link is the thread that pipelines calls on it, and the Router
//   picks the link for each call, by cluster slot or as the Sentinels say. Client puts these
//   together with the Subscriber, which receives the notifications that scripts publish.
// - Whatever a crowd can ask for goes through a Batcher, which gathers requests into one script
//   call. Its QueueBound refuses those that would wait too long.
// - A sale is one Lua script, which sale_script.hpp puts together from lua/. A Session runs it for
//   one instance; records.hpp and OrderBatch pack its arguments, and ScriptReply reads its replies.
//   Each reply updates the LocalView, from which losers are refused without a round trip, and the
//   History, from which recovery.hpp puts back any orders that Redis has lost.
// - A limiter is LimitCalls, its RecentDecisions, and a script from limit_bucket.hpp or
//   limit_window.hpp. A room's script is lua/room.hpp.

#define SECKILL_USES_REDIS  // Tells <seckill/src.hpp> to compile this adapter.

#include "seckill/adapters/redis/redis_client.hpp"
#include "seckill/adapters/redis/redis_limiters.hpp"
#include "seckill/adapters/redis/redis_reservations.hpp"
#include "seckill/adapters/redis/redis_room.hpp"
