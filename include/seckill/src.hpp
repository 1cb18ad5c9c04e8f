#pragma once

// The function bodies that SECKILL_SEPARATE_COMPILATION leaves out of the headers. Exactly one file
// of a program includes this header, after those of the adapters that the program uses:
//
//   #include <seckill/redis.hpp>
//   #include <seckill/sqlite.hpp>
//
//   #include <seckill/src.hpp>
//
// The CMake option SECKILL_SEPARATE_COMPILATION writes and compiles such files for you.

#ifndef SECKILL_SEPARATE_COMPILATION
#error \
    "define SECKILL_SEPARATE_COMPILATION for the whole program, or do not include <seckill/src.hpp>"
#endif

// <windows.h> makes macros of these, unless NOMINMAX is defined.
#pragma push_macro("min")
#pragma push_macro("max")
#undef min
#undef max

// A build that gives each adapter a file of its own defines this macro in those files.
#ifndef SECKILL_SRC_WITHOUT_ENGINE
#include "seckill/adapters/sql/detail/open.ipp"
#include "seckill/broker/message.ipp"
#include "seckill/broker/order_consumer.ipp"
#include "seckill/broker/relay.ipp"
#include "seckill/core/detail/random.ipp"
#include "seckill/core/workers.ipp"
#include "seckill/gate/stock_gate.ipp"
#include "seckill/guard/blocklist.ipp"
#include "seckill/order/sale_record.ipp"
#include "seckill/sale/reconciler.ipp"
#include "seckill/sale/sale.ipp"
#include "seckill/sale/sale_admin.ipp"
#include "seckill/store/change_feed.ipp"
#include "seckill/store/lookup.ipp"
#include "seckill/store/memory_store.ipp"
#endif

#ifdef SECKILL_USES_SQLITE
#include "seckill/adapters/sqlite/sqlite_store.ipp"
#endif

#ifdef SECKILL_USES_POSTGRES
#include "seckill/adapters/postgres/postgres_store.ipp"
#endif

#ifdef SECKILL_USES_MYSQL
#include "seckill/adapters/mysql/mysql_store.ipp"
#endif

#ifdef SECKILL_USES_REDIS
#include "seckill/adapters/redis/detail/limit_calls.ipp"
#include "seckill/adapters/redis/redis_client.ipp"
#include "seckill/adapters/redis/redis_reservations.ipp"
#include "seckill/adapters/redis/redis_room.ipp"
#endif

#ifdef SECKILL_USES_RABBITMQ
#include "seckill/adapters/rabbitmq/rabbitmq_broker.ipp"
#endif

#ifdef SECKILL_USES_KAFKA
#include "seckill/adapters/kafka/kafka_broker.ipp"
#endif

#ifdef SECKILL_USES_PROMETHEUS
#include "seckill/adapters/prometheus/sale_collector.ipp"
#endif

#pragma pop_macro("max")
#pragma pop_macro("min")
