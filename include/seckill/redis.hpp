#pragma once

// One sale, or one rate limit, across many processes. Link seckill::redis.

#include "seckill/redis/redis_client.hpp"
#include "seckill/redis/redis_limiters.hpp"
#include "seckill/redis/redis_reservations.hpp"
#include "seckill/redis/redis_room.hpp"
