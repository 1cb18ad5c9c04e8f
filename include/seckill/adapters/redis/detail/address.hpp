#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/strings/ascii.h>

#include "seckill/core/detail/status.hpp"
#include "seckill/core/detail/url.hpp"

namespace seckill::detail::redis {

struct Login {
  std::string user{};
  std::string password{};
};

struct Tls {
  std::string ca{};
  std::string cert{};
  std::string key{};
  std::string server_name{};  // The name that each certificate must have, if not the host's.
};

// What a connection needs to log in to a server, whatever that server's address is.
struct Access {
  enum class Role : std::uint8_t { any, master, sentinel };

  Role role = Role::any;  // What the server has to be.
  Login login{};
  std::string database{};
  std::optional<Tls> tls{};
};

// A parsed Redis URL, in one of these forms:
// redis[s]://[[user]:password@]host[:port][,host[:port]…][/database][?options]
// redis[s]+sentinel://[[user]:password@]host[:port][,host[:port]…]/master[/database][?options]
struct Address {
  std::vector<Endpoint> seeds{};  // The servers that the URL lists.
  Access access{};
  std::string master_name{};  // If there is one, the seeds are sentinels.
  Login sentinel_login{};

  static absl::StatusOr<Address> parse(std::string_view text) {
    auto url = Url::parse(text, /*default_port=*/0);
    SECKILL_TRY(url);
    std::string_view scheme = url->scheme;
    constexpr std::string_view suffix = "+sentinel";
    const bool has_sentinels = scheme.ends_with(suffix) || scheme.ends_with("-sentinel");
    if (has_sentinels) scheme.remove_suffix(suffix.size());
    const bool secure = scheme == "rediss" || scheme == "valkeys";
    if (!secure && scheme != "redis" && scheme != "valkey") {
      return refuse("starts with redis://, rediss://, redis+sentinel:// or rediss+sentinel://");
    }

    Address address{.seeds = std::move(url->endpoints)};
    for (Endpoint& seed : address.seeds) {
      if (seed.port == 0) seed.port = has_sentinels ? 26'379 : 6379;
    }
    const std::string whole_path = url->path.value_or("");
    std::string_view path = whole_path;
    if (has_sentinels) SECKILL_TRY(address.take_sentinels(*url, path));
    address.access.database = url->take({"db", "database"}).value_or(std::string(path));
    if (!std::ranges::all_of(address.access.database, absl::ascii_isdigit)) {
      return refuse("names its database by number");
    }
    address.access.login = take_login(*url);
    SECKILL_TRY(address.take_tls(*url, secure));
    ignore_tuning_options(*url);
    SECKILL_TRY(url->check_no_options_left());
    return address;
  }

  [[nodiscard]] Access sentinel_access() const {
    return {.role = Access::Role::sentinel, .login = sentinel_login, .tls = access.tls};
  }

 private:
  static absl::Status refuse(const auto&... why) {
    return error(absl::StatusCode::kInvalidArgument, "a Redis URL ", why...);
  }

  static Login take_login(Url& url) {
    // As redis-cli reads it, a login without a colon is a password.
    const std::optional<std::string> password = url.take({"password"});
    if (!url.has_password && !password) url.password = std::exchange(url.user, {});
    return {url.take({"username", "user"}).value_or(url.user), password.value_or(url.password)};
  }

  absl::Status take_sentinels(Url& url, std::string_view& path) {
    const std::optional<std::string> named = url.take({"sentinelMasterId", "master_name"});
    master_name = named ? *named : std::string(take_until(path, "/"));
    if (master_name.empty()) return refuse("for Sentinel names its master: host:port/NAME");
    sentinel_login = {url.take({"sentinel_username", "sentinel_user"}).value_or(""),
                      url.take({"sentinel_password"}).value_or("")};
    access.role = Access::Role::master;
    return absl::OkStatus();
  }

  absl::Status take_tls(Url& url, bool secure) {
    for (const char* name : {"ssl", "tls"}) {
      const std::optional<std::string> value = url.take({name});
      if (!value) continue;
      if (!says_yes(*value) && (secure || !says_no(*value))) {
        return refuse("has the option '", name, "', which must be true, or false without TLS");
      }
      secure = says_yes(*value);
    }

    // Taking an option removes it, so the count falls if the URL has any of those below.
    const std::size_t options_before = url.query.size();

    // Other clients have options that turn certificate checks off. They are accepted only with a
    // value that leaves the checks on.
    const auto require_safe = [&](Url::Names names, bool (*is_safe)(std::string_view)) {
      for (const std::string_view name : names) {
        const std::optional<std::string> value = url.take({name});
        if (value && !is_safe(*value)) {
          return refuse("cannot weaken TLS with the option '", name,
                        "'; trust the server with ca=FILE, and name it with server_name=NAME");
        }
      }
      return absl::OkStatus();
    };
    SECKILL_TRY(require_safe({"ssl_cert_reqs", "verifyPeer"}, [](std::string_view level) {
      return says_yes(level) || is_one_of(level, {"required", "CERT_REQUIRED", "full"});
    }));
    SECKILL_TRY(require_safe({"ssl_check_hostname", "rejectUnauthorized"}, says_yes));
    SECKILL_TRY(require_safe({"insecure", "skip_verify"}, says_no));

    Tls tls{.ca = url.take({"ca", "cacert", "ssl_ca_certs"}).value_or(""),
            .cert = url.take({"cert", "ssl_certfile"}).value_or(""),
            .key = url.take({"key", "ssl_keyfile"}).value_or(""),
            .server_name = url.take({"server_name", "sni"}).value_or("")};
    const bool has_tls_option = url.query.size() < options_before;
    if (has_tls_option && !secure) return refuse("takes options for TLS only with rediss://");
    if (secure) access.tls = std::move(tls);
    return absl::OkStatus();
  }

  // Ignores the options with which other clients set timeouts, retries, pools, labels and
  // encodings.
  static void ignore_tuning_options(Url& url) {
    url.take({"timeout", "connect_timeout", "command_timeout", "dial_timeout", "read_timeout",
              "write_timeout", "socket_timeout", "socket_connect_timeout", "idle_timeout"});
    url.take({"keepalive", "socket_keepalive", "health_check_interval", "abortConnect", "family"});
    url.take({"retry_on_timeout", "max_retries", "min_retry_backoff", "max_retry_backoff"});
    url.take({"max_connections", "pool_size", "pool_timeout", "min_idle_conns", "max_idle_conns"});
    url.take({"client_name", "connectionName", "libraryName", "libraryVersion"});
    url.take({"protocol", "encoding", "decode_responses"});
  }
};

inline constexpr std::size_t slot_count = 16'384;

// Returns the Redis Cluster slot of the keys that have `tag` between braces. It is a CRC-16/XMODEM.
constexpr std::size_t slot_of(std::string_view tag) noexcept {
  std::uint32_t crc = 0;
  for (const char letter : tag) {
    crc ^= std::uint32_t{static_cast<unsigned char>(letter)} << 8U;
    for (int bit = 0; bit < 8; ++bit) crc = (crc << 1U) ^ ((crc & 0x8000U) != 0 ? 0x11021U : 0U);
  }
  return crc % slot_count;
}

}  // namespace seckill::detail::redis
