#pragma once

// Opens a Connector/C connection that treats ssl-mode as MySQL's own client does.

#include <csignal>
#include <initializer_list>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include <absl/status/statusor.h>

#include "seckill/detail/base/handle.hpp"
#include "seckill/detail/base/status.hpp"
#include "seckill/detail/mysql/address.hpp"
#include "seckill/detail/mysql/binding.hpp"

namespace seckill::detail::mysql {

using Link = Handle<MYSQL, mysql_close>;

// Connector/C starts by ignoring SIGPIPE, so we put the program's own handler back. Without one it
// stays ignored, or a broken TLS connection would end the process.
inline void start_library() {
#ifdef SIGPIPE
  static std::once_flag once;
  std::call_once(once, [] {
    struct sigaction before{};
    ::sigaction(SIGPIPE, nullptr, &before);
    mysql_library_init(0, nullptr, nullptr);
    if (before.sa_handler != SIG_DFL) ::sigaction(SIGPIPE, &before, nullptr);
  });
#endif
}

// Gives up on a server that is silent for `patience` seconds.
inline absl::StatusOr<Link> connect(const Address& address, const Endpoint& server,
                                    unsigned patience) {
  start_library();
  Link db(mysql_init(nullptr));
  if (!db) return error(absl::StatusCode::kResourceExhausted, "MySQL: out of memory");
  const auto refused = [&](std::string_view why) {
    return error(absl::StatusCode::kUnavailable, "MySQL at ",
                 address.socket.empty() ? server.text() : address.socket, ": ", why);
  };

  const SslMode mode = address.ssl_mode;
  // Any file turns TLS on, and a CA has the chain checked. From 3.4 that needs the name's check
  // too.
  const auto from = [&](SslMode least, const std::string& file) {
    return mode >= least && !file.empty() ? file.c_str() : nullptr;
  };
  const SslMode checks_name =
      mysql_get_client_version() < 30400 ? SslMode::verify_identity : SslMode::verify_ca;
  const my_bool tls = mode >= SslMode::preferred ? 1 : 0;
  const my_bool verify = mode >= checks_name ? 1 : 0;
  const unsigned no = 0;
  const char* socket = address.socket.empty() ? nullptr : address.socket.c_str();
  const unsigned protocol = socket ? MYSQL_PROTOCOL_SOCKET : MYSQL_PROTOCOL_TCP;
  const std::initializer_list<std::pair<mysql_option, const void*>> options{
      {MYSQL_OPT_CONNECT_TIMEOUT, &patience},
      {MYSQL_OPT_READ_TIMEOUT, &patience},
      {MYSQL_OPT_WRITE_TIMEOUT, &patience},
      {MYSQL_OPT_PROTOCOL, &protocol},
      {MYSQL_OPT_LOCAL_INFILE, &no},
      {MYSQL_SET_CHARSET_NAME, "utf8mb4"},
      {MYSQL_OPT_SSL_ENFORCE, &tls},
      {MYSQL_OPT_SSL_VERIFY_SERVER_CERT, &verify},
      {MYSQL_OPT_SSL_CA, from(SslMode::verify_ca, address.ssl_ca)},
      {MYSQL_OPT_SSL_CERT, from(SslMode::preferred, address.ssl_cert)},
      {MYSQL_OPT_SSL_KEY, from(SslMode::preferred, address.ssl_key)}};
  for (const auto& [name, value] : options) {
    if (value && mysql_options(db.get(), name, value) != 0) return refused(mysql_error(db.get()));
  }
  const char* host = server.host.empty() ? "localhost" : server.host.c_str();
  if (!mysql_real_connect(db.get(), host, address.user.c_str(), address.password.c_str(),
                          address.database.c_str(), server.port, socket, 0)) {
    return refused(mysql_error(db.get()));
  }
  // Unless it is to check the name, Connector/C falls back to plain text unasked.
  if (mode >= SslMode::required && !mysql_get_ssl_cipher(db.get())) {
    return refused("SSL is required, but the server does not offer it");
  }
  return db;
}

}  // namespace seckill::detail::mysql
