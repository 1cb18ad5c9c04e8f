#pragma once

// What the adapters for PostgreSQL and MySQL share in reading a URL, and in refusing a server.

#include <string_view>

#include "seckill/core/detail/status.hpp"
#include "seckill/core/detail/url.hpp"

namespace seckill::detail::sql {

// Returns the URL's scheme without the driver that an ORM adds, as in postgresql+psycopg2.
inline std::string_view database_kind(const Url& url) {
  return std::string_view(url.scheme).substr(0, url.scheme.find('+'));
}

// Removes the options that tune another client's pool, timeouts or conversions. SqlOptions
// takes their place.
inline void drop_client_options(Url& url) {
  url.take({"connection_limit", "pool", "pool_timeout", "pool_size", "max_idle_connection_lifetime",
            "max_connection_lifetime", "connect_timeout", "login_timeout", "socket_timeout",
            "timeout", "statement_cache_size", "tcp_keep_alive", "reconnect", "charset", "encoding",
            "server_version", "timezone"});
}

// Removes the option with which a user accepts a server that may lose commits, as in a test.
// Returns whether it was turned on.
inline bool take_allow_data_loss(Url& url) {
  return says_yes(url.take({"allow_data_loss"}).value_or(""));
}

// Returns the error for a setting of the server that is refused unless allow_data_loss is on.
inline absl::Status may_lose_commits(std::string_view setting, std::string_view advice) {
  return error(absl::StatusCode::kFailedPrecondition, setting,
               ", so a crash could lose confirmed orders and payments. ", advice,
               ", or accept that by adding allow_data_loss=true to the URL");
}

}  // namespace seckill::detail::sql
