#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "seckill/adapters/rabbitmq/rabbitmq_options.hpp"
#include "seckill/core/detail/url.hpp"

namespace seckill::detail::rabbitmq {

// Where and how to connect, according to a URL and the options. A part that the URL leaves out has
// the same default as in RabbitMQ's own clients.
struct Address {
  RabbitMqOptions options{};
  Duration connect_timeout = options.timeout;
  std::vector<Endpoint> nodes{};
  bool tls = false;
  std::string user = "guest";
  std::string password = "guest";
  std::string vhost = "/";
  // Heartbeats let each side notice that the other has gone. An idle publisher sends none, so the
  // broker closes its connection, and it connects again when it next publishes.
  std::uint16_t heartbeat_seconds = 30;

  // Returns InvalidArgument for a malformed URL, or for an option that is unknown or invalid.
  static absl::StatusOr<Address> parse(std::string_view text, RabbitMqOptions options) {
    auto url = Url::parse(text, /*default_port=*/0, Url::Host::optional);
    SECKILL_TRY(url);
    Address address{std::move(options)};
    if (address.options.queue.empty()) address.options.queue = address.options.exchange;
    SECKILL_TRY(address.read_place(*url));
    SECKILL_TRY(address.read_tuning(*url));
    SECKILL_TRY(address.read_security(*url));
    // These options tune other clients. Ignoring them changes nothing that a shop relies on.
    url->take({"blocked_connection_timeout", "channel_max", "connection_attempts",
               "connection_name", "fail_if_no_peer_cert", "frame_max", "locale", "name",
               "retry_delay", "socket_timeout", "stack_timeout"});
    SECKILL_TRY(url->check_no_options_left());
    SECKILL_TRY(address.options.validate());
    return address;
  }

 private:
  static absl::Status refuse(std::string_view name, std::string_view why) {
    return error(absl::StatusCode::kInvalidArgument, "the URL's option '", name, "' ", why);
  }

  absl::Status read_place(const Url& url) {
    tls = url.scheme == "amqps";
    if (!tls && url.scheme != "amqp") {
      return error(absl::StatusCode::kInvalidArgument,
                   "a RabbitMQ URL is amqp[s]://user:password@host[:port][/vhost]");
    }
    nodes = url.endpoints;
    for (Endpoint& node : nodes) {
      if (node.host.empty()) node.host = "localhost";
      if (node.port == 0) node.port = tls ? 5671 : 5672;
    }
    if (url.has_password || !url.user.empty()) user = url.user;
    if (url.has_password) password = url.password;
    if (url.path && !url.path->empty()) vhost = *url.path;
    return absl::OkStatus();
  }

  absl::Status read_tuning(Url& url) {
    const auto heartbeat = url.take({"heartbeat", "heartbeat_interval"});
    if (heartbeat && !read_number(*heartbeat, heartbeat_seconds)) {
      return refuse("heartbeat", "must be from 0 to 65,535 seconds");
    }
    if (const auto timeout = url.take({"connection_timeout"})) {
      std::uint32_t milliseconds = 0;
      if (!read_number(*timeout, milliseconds) || milliseconds < 100) {
        return refuse("connection_timeout", "is in milliseconds, and must be at least 100");
      }
      connect_timeout = std::chrono::milliseconds(milliseconds);
    }
    return absl::OkStatus();
  }

  absl::Status read_security(Url& url) {
    for (const auto& [name, file] : {std::pair{"cacertfile", &options.ca_file},
                                     {"certfile", &options.cert_file},
                                     {"keyfile", &options.key_file}}) {
      const auto path = url.take({name});
      if (path && file->empty()) *file = *path;
    }
    if (folded(url.take({"verify"}).value_or("verify_peer")) != "verifypeer") {
      return refuse("verify", "must be verify_peer: the certificate is always checked");
    }
    const auto server_name = url.take({"server_name_indication"});
    if (server_name && *server_name != nodes.front().host) {
      return refuse("server_name_indication", "must be the URL's host");
    }
    if (folded(url.take({"auth_mechanism"}).value_or("plain")) != "plain") {
      return refuse("auth_mechanism", "must be plain");
    }
    if (!tls && !(options.ca_file.empty() && options.cert_file.empty())) {
      return invalid_option("ca_file", "and 'cert_file' need an amqps:// URL");
    }
    return absl::OkStatus();
  }
};

}  // namespace seckill::detail::rabbitmq
