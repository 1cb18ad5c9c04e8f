#pragma once

// rabbitmq-c, whose headers moved in 0.12, and its strings and tables.

#if __has_include(<rabbitmq-c/amqp.h>)
#include <rabbitmq-c/amqp.h>
#include <rabbitmq-c/ssl_socket.h>
#include <rabbitmq-c/tcp_socket.h>
#else
#include <amqp.h>
#include <amqp_ssl_socket.h>
#include <amqp_tcp_socket.h>
#endif

#include <span>
#include <string_view>

namespace seckill::detail::rabbitmq {

// None of these copies.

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
