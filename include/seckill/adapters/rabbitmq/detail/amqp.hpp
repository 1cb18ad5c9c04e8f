#pragma once

// Includes rabbitmq-c, whose headers moved in release 0.12, and converts its strings and tables.

// A rabbitmq-c that was built without SSL has no ssl_socket.h. Define this macro as 0 if the
// compiler would find that header in another installation.
#ifndef SECKILL_RABBITMQ_TLS
#if __has_include(<rabbitmq-c/ssl_socket.h>) || \
    (!__has_include(<rabbitmq-c/amqp.h>) && __has_include(<amqp_ssl_socket.h>))
#define SECKILL_RABBITMQ_TLS 1
#else
#define SECKILL_RABBITMQ_TLS 0
#endif
#endif

#if __has_include(<rabbitmq-c/amqp.h>)
#include <rabbitmq-c/amqp.h>
#include <rabbitmq-c/tcp_socket.h>
#if SECKILL_RABBITMQ_TLS
#include <rabbitmq-c/ssl_socket.h>
#endif
#else
#include <amqp.h>
#include <amqp_tcp_socket.h>
#if SECKILL_RABBITMQ_TLS
#include <amqp_ssl_socket.h>
#endif
#endif

#include <span>
#include <string_view>

namespace seckill::detail::rabbitmq {

// These three functions copy nothing, so each result points into the argument.

inline amqp_bytes_t bytes(std::string_view text) {
  return {text.size(), const_cast<char*>(text.data())};
}

inline std::string_view text(amqp_bytes_t bytes) {
  return {static_cast<const char*>(bytes.bytes), bytes.len};
}

inline amqp_table_t table(std::span<amqp_table_entry_t> entries) {
  return {static_cast<int>(entries.size()), entries.data()};
}

}  // namespace seckill::detail::rabbitmq
