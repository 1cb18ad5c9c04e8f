#pragma once

#include <fcntl.h>
#include <sys/time.h>

#include <array>
#include <chrono>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <utility>

#include <absl/functional/function_ref.h>
#include <absl/status/statusor.h>

#include "seckill/detail/base/handle.hpp"
#include "seckill/detail/base/status.hpp"
#include "seckill/detail/rabbitmq/amqp.hpp"
#include "seckill/detail/rabbitmq/watchdog.hpp"
#include "seckill/rabbitmq/rabbitmq_options.hpp"

namespace seckill::detail::rabbitmq {

// A connection with one channel, on which the exchange and the queue have been declared. After an
// error it is good for nothing.
//
// Threads: one at a time.
class Channel {
 public:
  static constexpr amqp_channel_t id = 1;

  static absl::StatusOr<std::unique_ptr<Channel>> open(std::string url,
                                                       const RabbitMqOptions& options) {
    amqp_connection_info address{};  // Points into `url`.
    amqp_default_connection_info(&address);
    if (amqp_parse_url(url.data(), &address) != AMQP_STATUS_OK) {
      return error(absl::StatusCode::kInvalidArgument,
                   "a RabbitMQ URL is amqp[s]://user:password@host[:port][/vhost], with any "
                   "punctuation in its parts percent-encoded");
    }
    auto channel = std::make_unique<Channel>();
    SECKILL_TRY(channel->dial(address, options));
    SECKILL_TRY(channel->in_time([&] {
      SECKILL_TRY(channel->log_in(address));
      return channel->declare(options);
    }));
    return channel;
  }

  Channel() = default;
  Channel(const Channel&) = delete;
  Channel& operator=(const Channel&) = delete;

  // Without a goodbye, the broker may not read the last acknowledgements.
  ~Channel() {
    if (!healthy_) return;
    watchdog_->arm();
    amqp_connection_close(state(), AMQP_REPLY_SUCCESS);
  }

  [[nodiscard]] amqp_connection_state_t state() const noexcept { return state_.get(); }

  // Runs `calls`, and breaks the connection if they outlast the timeout.
  absl::Status in_time(absl::FunctionRef<absl::Status()> calls) {
    watchdog_->arm();
    absl::Status status = calls();
    if (!watchdog_->disarm()) {
      status = failure(blocked_.empty() ? "no answer in time"
                                        : concat("it is blocking publishers: ", blocked_));
    }
    healthy_ = status.ok();
    return status;
  }

  // Waits for the next method from the broker; by default for ever. Its id is 0 if none came. It is
  // valid until the next call.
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

  // What the latest request with a reply came to.
  absl::Status replied() const { return check(amqp_get_rpc_reply(state())); }

  absl::Status check(int code) const {
    return code == AMQP_STATUS_OK ? absl::OkStatus() : failure(amqp_error_string2(code));
  }

  absl::Status check(const amqp_rpc_reply_t& reply) const {
    if (reply.reply_type == AMQP_RESPONSE_NORMAL) return absl::OkStatus();
    if (reply.reply_type == AMQP_RESPONSE_SERVER_EXCEPTION) SECKILL_TRY(check(reply.reply));
    return failure(amqp_error_string2(reply.library_error));
  }

 private:
  // Lets each side notice that the other has gone. An idle publisher is dropped, and dials again.
  static constexpr int heartbeat_seconds = 30;

  static timeval to_timeval(Duration span) {
    const auto micros = std::chrono::ceil<std::chrono::microseconds>(span).count();
    return {static_cast<time_t>(micros / 1'000'000), static_cast<suseconds_t>(micros % 1'000'000)};
  }

  absl::Status failure(std::string_view why) const {
    return error(absl::StatusCode::kUnavailable, "RabbitMQ at ", place_, ": ", why);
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

  absl::Status dial(const amqp_connection_info& address, const RabbitMqOptions& options) {
    place_ = concat(address.host, ":", address.port);
    const bool tls = address.ssl != 0;
    if (tls && options.ca_file.empty()) return invalid_option("ca_file", "is needed for amqps://");
    if (!tls && !(options.ca_file.empty() && options.cert_file.empty())) {
      return invalid_option("ca_file", "and 'cert_file' need an amqps:// URL");
    }
    if (!state_) return check(AMQP_STATUS_NO_MEMORY);
    amqp_socket_t* socket = tls ? amqp_ssl_socket_new(state()) : amqp_tcp_socket_new(state());
    if (!socket) return check(AMQP_STATUS_NO_MEMORY);
    if (tls) SECKILL_TRY(secure(socket, options));
    timeval limit = to_timeval(options.timeout);
    SECKILL_TRY(check(amqp_socket_open_noblock(socket, address.host, address.port, &limit)));

    const int duplicate = ::fcntl(amqp_get_sockfd(state()), F_DUPFD_CLOEXEC, 0);
    if (duplicate < 0) return failure("this process has too many open files");
    watchdog_.emplace(duplicate, options.timeout);
    return absl::OkStatus();
  }

  static absl::Status secure(amqp_socket_t* socket, const RabbitMqOptions& options) {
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
    return absl::OkStatus();
  }

  absl::Status log_in(const amqp_connection_info& address) const {
    // Unless asked, the broker blocks a publisher or drops a consumer without a word.
    const amqp_field_value_t yes{AMQP_FIELD_KIND_BOOLEAN, {.boolean = 1}};
    std::array notices{amqp_table_entry_t{bytes("connection.blocked"), yes},
                       amqp_table_entry_t{bytes("consumer_cancel_notify"), yes}};
    amqp_table_entry_t capabilities{bytes("capabilities"),
                                    {AMQP_FIELD_KIND_TABLE, {.table = table(notices)}}};
    const amqp_table_t properties = table({&capabilities, 1});
    const char* vhost = *address.vhost == '\0' ? "/" : address.vhost;
    SECKILL_TRY(check(amqp_login_with_properties(
        state(), vhost, id, AMQP_DEFAULT_FRAME_SIZE, heartbeat_seconds, &properties,
        AMQP_SASL_METHOD_PLAIN, address.user, address.password)));
    amqp_channel_open(state(), id);
    return replied();
  }

  absl::Status declare(const RabbitMqOptions& options) const {
    const amqp_bytes_t exchange = bytes(options.exchange);
    const amqp_bytes_t queue = bytes(options.queue);
    amqp_exchange_declare(state(), id, exchange, bytes("fanout"), /*passive=*/0, /*durable=*/1,
                          /*auto_delete=*/0, /*internal=*/0, amqp_empty_table);
    SECKILL_TRY(replied());
    amqp_queue_declare(state(), id, queue, /*passive=*/0, /*durable=*/1, /*exclusive=*/0,
                       /*auto_delete=*/0, amqp_empty_table);
    SECKILL_TRY(replied());
    amqp_queue_bind(state(), id, queue, exchange, bytes(""), amqp_empty_table);
    return replied();
  }

  Handle<amqp_connection_state_t_, amqp_destroy_connection> state_{amqp_new_connection()};
  std::optional<Watchdog> watchdog_;
  std::string place_;
  std::string blocked_;  // Why, if the broker has stopped reading.
  bool healthy_ = false;
};

}  // namespace seckill::detail::rabbitmq
