#pragma once

// Opens a Connector/C connection that treats ssl-mode as MySQL's own client does.

#include <atomic>
#include <csignal>
#include <initializer_list>
#include <map>
#include <mutex>
#include <string>
#include <string_view>
#include <utility>

#include <absl/status/statusor.h>

#include "seckill/adapters/mysql/detail/address.hpp"
#include "seckill/adapters/mysql/detail/binding.hpp"
#include "seckill/core/detail/handle.hpp"
#include "seckill/core/detail/status.hpp"

namespace seckill::detail::mysql {

using Link = Handle<MYSQL, mysql_close>;

// Initialises Connector/C, which makes the process ignore SIGPIPE. If the program had a handler, we
// put it back. If not, the signal stays ignored, since a broken TLS connection would end the
// process.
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

// Connects `db` in one SSL mode, which must not be `preferred`. This and every later call give up
// on a server that is silent for `patience` seconds.
inline absl::Status log_in(Link& db, const Address& address, const Endpoint& server, SslMode mode,
                           unsigned patience) {
  db.reset(mysql_init(nullptr));
  if (!db) return error(absl::StatusCode::kResourceExhausted, "MySQL: out of memory");
  const auto refused = [&](std::string_view why) {
    return error(absl::StatusCode::kUnavailable, "MySQL at ",
                 address.socket.empty() ? server.text() : address.socket, ": ", why);
  };

  // Giving Connector/C any file turns TLS on, so each is given only from the mode that needs it.
  const auto file_from = [&](SslMode least, const std::string& file) {
    return mode >= least && !file.empty() ? file.c_str() : nullptr;
  };
  // Before version 3.4, Connector/C checks the certificate chain whenever it has a CA, and insists
  // on TLS only if it is given a fingerprint, which may be empty.
  const bool early = mysql_get_client_version() < 30400;
  const my_bool tls = mode >= SslMode::required ? 1 : 0;
  const my_bool verify = mode >= (early ? SslMode::verify_identity : SslMode::verify_ca) ? 1 : 0;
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
      {MARIADB_OPT_TLS_PEER_FP, early && tls != 0 ? "" : nullptr},
      {MYSQL_OPT_SSL_CA, file_from(SslMode::verify_ca, address.ssl_ca)},
      {MYSQL_OPT_SSL_CERT, file_from(SslMode::required, address.ssl_cert)},
      {MYSQL_OPT_SSL_KEY, file_from(SslMode::required, address.ssl_key)}};
  for (const auto& [name, value] : options) {
    if (value && mysql_options(db.get(), name, value) != 0) return refused(mysql_error(db.get()));
  }
  const char* host = server.host.empty() ? "localhost" : server.host.c_str();
  if (!mysql_real_connect(db.get(), host, address.user.c_str(), address.password.c_str(),
                          address.database.c_str(), server.port, socket, CLIENT_FOUND_ROWS)) {
    return refused(mysql_error(db.get()));
  }
  if (tls != 0 && !mysql_get_ssl_cipher(db.get())) {
    return refused("SSL is required, but the server does not offer it");
  }
  return absl::OkStatus();
}

// Returns the flag that says whether the server offered no TLS when this process last connected.
inline std::atomic<bool>& was_plain(const Endpoint& server) {
  static std::mutex mutex;
  static auto& flags = *new std::map<Endpoint, std::atomic<bool>>;  // It stays usable during exit.
  const std::lock_guard lock(mutex);
  return flags[server];
}

// Connects to one server. For PREFERRED, we cannot use Connector/C's own fallback to plain text,
// since it then sends MySQL the password unencrypted. So we guess whether the server has TLS, and
// connect again if its greeting shows that the guess was wrong.
inline absl::StatusOr<Link> connect(const Address& address, const Endpoint& server,
                                    unsigned patience) {
  start_library();
  Link db;
  if (address.ssl_mode != SslMode::preferred) {
    SECKILL_TRY(log_in(db, address, server, address.ssl_mode, patience));
    return db;
  }
  const auto attempt = [&](bool plain) {
    return log_in(db, address, server, plain ? SslMode::disabled : SslMode::required, patience);
  };
  const bool guess = was_plain(server);
  absl::Status status = attempt(guess);
  const unsigned long greeting = db ? db->server_capabilities : 0;
  if (const bool plain = (greeting & CLIENT_SSL) == 0; greeting != 0 && plain != guess) {
    was_plain(server) = plain;
    status = attempt(plain);
  }
  SECKILL_TRY(status);
  return db;
}

}  // namespace seckill::detail::mysql
