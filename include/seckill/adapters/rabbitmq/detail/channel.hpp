#pragma once

#include <fcntl.h>

#include <array>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "seckill/adapters/rabbitmq/detail/address.hpp"
#include "seckill/adapters/rabbitmq/detail/amqp.hpp"
#include "seckill/adapters/rabbitmq/detail/watchdog.hpp"
#include "seckill/core/detail/handle.hpp"
#include "seckill/core/detail/status.hpp"
#include "seckill/core/detail/timeval.hpp"

namespace seckill::detail::rabbitmq {

// Returns a TLS socket that is not yet connected, or null if memory ran out.
#if SECKILL_RABBITMQ_TLS
inline absl::StatusOr<amqp_socket_t*> new_tls_socket(amqp_connection_state_t owner,
                                                     const RabbitMqOptions& options) {
  if (options.ca_file.empty()) return invalid_option("ca_file", "is needed for amqps://");
  amqp_socket_t* socket = amqp_ssl_socket_new(owner);
  if (!socket) return socket;
  amqp_ssl_socket_set_verify_peer(socket, 1);
  amqp_ssl_socket_set_verify_hostname(socket, 1);
  if (amqp_ssl_socket_set_cacert(socket, options.ca_file.c_str()) != AMQP_STATUS_OK) {
    return invalid_option("ca_file", "names no PEM file that can be read");
  }
  if (!options.cert_file.empty() &&
      amqp_ssl_socket_set_key(socket, options.cert_file.c_str(), options.key_file.c_str()) !=
          AMQP_STATUS_OK) {
    return invalid_option("cert_file", "and 'key_file' name no PEM pair that can be read");
  }
  return socket;
}
#else
inline absl::StatusOr<amqp_socket_t*> new_tls_socket(amqp_connection_state_t /*owner*/,
                                                     const RabbitMqOptions& /*options*/) {
  return error(absl::StatusCode::kUnimplemented,
               "amqps:// needs a rabbitmq-c that was built with SSL, and this one was not");
}
#endif

// A connection with one channel. After an error it cannot be used again, unless the error was a
// refusal() and reopen() has succeeded.
//
// Threads: one at a time.
class Channel {
 public:
  static constexpr amqp_channel_t id = 1;

  // Connects to the first node that accepts the login, and then calls `set_up` under the timeout.
  static absl::StatusOr<std::unique_ptr<Channel>> open(
      const Address& address, absl::FunctionRef<absl::Status(const Channel&)> set_up) {
    using Opened = absl::StatusOr<std::unique_ptr<Channel>>;
    Opened opened = open_first(address.nodes, [&](const Endpoint& node) -> Opened {
      auto channel = std::make_unique<Channel>();
      SECKILL_TRY(channel->dial(node, address));
      SECKILL_TRY(channel->with_timeout([&] { return channel->log_in(address); }));
      return channel;
    });
    if (opened.ok()) SECKILL_TRY((*opened)->with_timeout([&] { return set_up(**opened); }));
    return opened;
  }

  Channel() = default;
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  // Closes the connection properly, or the broker might not read the last acknowledgements.
  ~Channel() {
    if (!healthy_) return;
    watchdog_->arm();
    amqp_connection_close(state(), AMQP_REPLY_SUCCESS);
  }

  [[nodiscard]] amqp_connection_state_t state() const noexcept { return state_.get(); }

  // Returns the result of `calls`. If they take longer than the timeout, this breaks the connection
  // and returns Unavailable.
  absl::Status with_timeout(absl::FunctionRef<absl::Status()> calls) {
    watchdog_->arm();
    absl::Status status = calls();
    if (!watchdog_->disarm()) {
      status = failure(blocked_.empty() ? "no answer in time"
                                        : concat("it is blocking publishers: ", blocked_));
    }
    healthy_ = status.ok();
    return status;
  }

  // Returns the next AMQP method that the broker sends, or one with id 0 if `wait` passes first. By
  // default it waits for ever. The method is valid until the next call.
  absl::StatusOr<amqp_method_t> next(std::optional<Duration> wait = {}) {
    timeval limit = to_timeval(wait.value_or(Duration::zero()));
    for (amqp_frame_t frame{};;) {
      amqp_maybe_release_buffers(state());
      const int code = amqp_simple_wait_frame_noblock(state(), &frame, wait ? &limit : nullptr);
      if (code == AMQP_STATUS_TIMEOUT) return amqp_method_t{};
      SECKILL_TRY(check(code));
      if (frame.frame_type != AMQP_FRAME_METHOD) continue;
      const amqp_method_t& method = frame.payload.method;
      switch (method.id) {
        case AMQP_CONNECTION_BLOCKED_METHOD:
          blocked_ = text(static_cast<amqp_connection_blocked_t*>(method.decoded)->reason);
          break;
        case AMQP_CONNECTION_UNBLOCKED_METHOD:
          blocked_.clear();
          break;
        default:
          SECKILL_TRY(check(method));
          return method;
      }
    }
  }

  // Returns the outcome of the latest request that has a reply.
  absl::Status replied() const { return check(amqp_get_rpc_reply(state())); }

  // Returns the code with which the broker closed the channel in reply to that request, or 0.
  [[nodiscard]] int refusal() const {
    const amqp_rpc_reply_t reply = amqp_get_rpc_reply(state());
    const bool closed = reply.reply_type == AMQP_RESPONSE_SERVER_EXCEPTION &&
                        reply.reply.id == AMQP_CHANNEL_CLOSE_METHOD;
    return closed ? static_cast<amqp_channel_close_t*>(reply.reply.decoded)->reply_code : 0;
  }

  // Opens the channel again after a refusal.
  absl::Status reopen() const {
    amqp_channel_close_ok_t agreed{};
    SECKILL_TRY(check(amqp_send_method(state(), id, AMQP_CHANNEL_CLOSE_OK_METHOD, &agreed)));
    amqp_channel_open(state(), id);
    return replied();
  }

  // These two turn a result of rabbitmq-c into OK, or into Unavailable with the cause.

  absl::Status check(int code) const {
    return code == AMQP_STATUS_OK ? absl::OkStatus() : failure(amqp_error_string2(code));
  }

  absl::Status check(const amqp_rpc_reply_t& reply) const {
    if (reply.reply_type == AMQP_RESPONSE_NORMAL) return absl::OkStatus();
    if (reply.reply_type == AMQP_RESPONSE_SERVER_EXCEPTION) SECKILL_TRY(check(reply.reply));
    return failure(amqp_error_string2(reply.library_error));
  }

 private:
  absl::Status failure(std::string_view why) const {
    return error(absl::StatusCode::kUnavailable, "RabbitMQ at ", node_name_, ": ", why);
  }

  absl::Status check(const amqp_method_t& method) const {
    switch (method.id) {
      case AMQP_CONNECTION_CLOSE_METHOD:
        return failure(text(static_cast<amqp_connection_close_t*>(method.decoded)->reply_text));
      case AMQP_CHANNEL_CLOSE_METHOD:
        return failure(text(static_cast<amqp_channel_close_t*>(method.decoded)->reply_text));
      case AMQP_BASIC_RETURN_METHOD:
        return failure("no queue is bound to the exchange");
      case AMQP_BASIC_NACK_METHOD:
        return failure("a queue refused a message");
      case AMQP_BASIC_CANCEL_METHOD:
        return failure("the queue has gone");
      default:
        return absl::OkStatus();
    }
  }

  absl::Status dial(const Endpoint& node, const Address& address) {
    node_name_ = node.text();
    if (!state_) return check(AMQP_STATUS_NO_MEMORY);
    const absl::StatusOr<amqp_socket_t*> socket =
        address.tls ? new_tls_socket(state(), address.options) : amqp_tcp_socket_new(state());
    SECKILL_TRY(socket);
    if (!*socket) return check(AMQP_STATUS_NO_MEMORY);
    timeval limit = to_timeval(address.connect_timeout);
    SECKILL_TRY(check(amqp_socket_open_noblock(*socket, node.host.c_str(), node.port, &limit)));

    const int duplicate = ::fcntl(amqp_get_sockfd(state()), F_DUPFD_CLOEXEC, 0);
    if (duplicate < 0) return failure("this process has too many open files");
    watchdog_ = std::make_unique<Watchdog>(duplicate, address.options.timeout);
    return absl::OkStatus();
  }

  absl::Status log_in(const Address& address) const {
    // Without these, the broker would not tell us when it blocks a publisher or drops a consumer.
    const amqp_field_value_t yes{AMQP_FIELD_KIND_BOOLEAN, {.boolean = 1}};
    std::array notices{amqp_table_entry_t{bytes("connection.blocked"), yes},
                       amqp_table_entry_t{bytes("consumer_cancel_notify"), yes}};
    amqp_table_entry_t capabilities{bytes("capabilities"),
                                    {AMQP_FIELD_KIND_TABLE, {.table = table(notices)}}};
    const amqp_table_t properties = table({&capabilities, 1});
    SECKILL_TRY(check(amqp_login_with_properties(
        state(), address.vhost.c_str(), id, AMQP_DEFAULT_FRAME_SIZE, address.heartbeat_seconds,
        &properties, AMQP_SASL_METHOD_PLAIN, address.user.c_str(), address.password.c_str())));
    amqp_channel_open(state(), id);
    return replied();
  }

  Handle<amqp_connection_state_t_, amqp_destroy_connection> state_{amqp_new_connection()};
  std::unique_ptr<Watchdog> watchdog_;  // Set once the socket is open.
  std::string node_name_;
  std::string blocked_;   // Why the broker is blocking publishers, or empty if it is not.
  bool healthy_ = false;  // Whether the latest with_timeout() succeeded.
};

}  // namespace seckill::detail::rabbitmq
