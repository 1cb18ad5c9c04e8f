#pragma once

// What the adapters of database servers share: a URL may name several, and one of them is used.

#include <string>
#include <string_view>

#include <absl/status/status.h>

#include "seckill/detail/base/status.hpp"
#include "seckill/detail/base/url.hpp"

namespace seckill::detail::sql {

// Without the driver that an ORM names, as in postgresql+psycopg2.
inline std::string_view database_kind(const Url& url) {
  return std::string_view(url.scheme).substr(0, url.scheme.find('+'));
}

// Options that tune another client's pool, waits or conversions. The store has its own.
inline void drop_client_options(Url& url) {
  url.take({"connection_limit", "pool", "pool_timeout", "pool_size", "max_idle_connection_lifetime",
            "max_connection_lifetime", "connect_timeout", "login_timeout", "socket_timeout",
            "timeout", "statement_cache_size", "tcp_keep_alive", "reconnect", "charset", "encoding",
            "server_version", "timezone"});
}

// What `open` makes of the first server that it can use, or else why it could use none.
auto open_first(const auto& servers, const auto& open) -> decltype(open(servers.front())) {
  absl::Status failures;
  for (const auto& server : servers) {
    auto opened = open(server);
    if (opened.ok()) return opened;
    const absl::Status& failure = opened.status();
    failures = {failure.code(), concat(std::string(failures.message()), failures.ok() ? "" : "; ",
                                       std::string(failure.message()))};
  }
  return failures;
}

}  // namespace seckill::detail::sql
