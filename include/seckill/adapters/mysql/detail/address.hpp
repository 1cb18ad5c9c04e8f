#pragma once

#include <algorithm>
#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include <absl/status/statusor.h>

#include "seckill/adapters/sql/detail/server_url.hpp"
#include "seckill/core/detail/status.hpp"
#include "seckill/core/detail/url.hpp"

namespace seckill::detail::mysql {

// From the laxest to the strictest.
enum class SslMode : std::uint8_t { disabled, preferred, required, verify_ca, verify_identity };

// The parts of a mysql:// URL. A part that the URL leaves out is empty.
struct Address {
  std::vector<Endpoint> servers{};
  std::string user{};
  std::string password{};
  std::string database{};
  std::string socket{};
  std::string ssl_ca{};
  std::string ssl_cert{};
  std::string ssl_key{};
  SslMode ssl_mode = SslMode::preferred;
  bool allow_data_loss = false;

  // Returns InvalidArgument for a malformed URL or an unknown option. It accepts and ignores the
  // options that only other clients need.
  static absl::StatusOr<Address> parse(std::string_view text) {
    auto url = Url::parse(text, 3306, Url::Host::optional);
    SECKILL_TRY(url);
    const std::string_view kind = sql::database_kind(*url);
    if (kind != "mysql" && kind != "mysql2" && kind != "mariadb") {
      return malformed("must start with mysql:// or mariadb://");
    }
    Address address{.servers = url->endpoints,
                    .user = url->take({"user"}).value_or(url->user),
                    .password = url->take({"password"}).value_or(url->password),
                    .database = url->path.value_or(""),
                    .socket = url->take({"socket", "unix_socket", "socketPath"}).value_or(""),
                    .ssl_ca = url->take({"ssl-ca"}).value_or(""),
                    .ssl_cert = url->take({"ssl-cert"}).value_or(""),
                    .ssl_key = url->take({"ssl-key"}).value_or(""),
                    .allow_data_loss = sql::take_allow_data_loss(*url)};
    if (address.database.empty()) return malformed("must name a database");
    if (address.socket.empty() && std::ranges::any_of(address.servers, [](const Endpoint& server) {
          return server.host.empty();
        })) {
      return malformed("must name a host or a socket");
    }
    SECKILL_TRY(address.take_ssl_mode(*url));
    url->take({"useUnicode", "characterEncoding", "collation", "serverTimezone", "parseTime", "loc",
               "connectionTimeZone", "allowPublicKeyRetrieval", "autoReconnect", "cachePrepStmts",
               "useServerPrepStmts", "rewriteBatchedStatements", "zeroDateTimeBehavior",
               "allowMultiQueries", "multipleStatements", "useLegacyDatetimeCode", "readTimeout",
               "writeTimeout"});
    sql::drop_client_options(*url);
    SECKILL_TRY(url->check_no_options_left());
    return address;
  }

 private:
  // Returns the mode that `value` names, in the words of any common client, or null if it names
  // none. `yes` is the mode that this option means by "true".
  static std::optional<SslMode> mode_named(std::string_view value, SslMode yes) {
    using enum SslMode;
    const auto among = [&](Url::Names words) { return is_one_of(value, words); };
    if (says_yes(value)) return yes;
    if (says_no(value) || among({"disabled", "disable"})) return disabled;
    if (among({"preferred", "prefer"})) return preferred;
    if (among({"required", "require", "trust", "skipverify", "acceptinvalidcerts",
               R"({"rejectunauthorized":false})"})) {
      return required;
    }
    if (among({"verifyca"})) return verify_ca;
    if (among({"verifyidentity", "verifyfull", "strict", R"({"rejectunauthorized":true})"})) {
      return verify_identity;
    }
    return std::nullopt;
  }

  // Removes the TLS options from the URL, and sets ssl_mode to the strictest that they ask for.
  absl::Status take_ssl_mode(Url& url) {
    using enum SslMode;
    struct Option {
      std::string_view name;
      SslMode yes;
      bool can_disable;  // Otherwise "false" only means that this option asks for nothing.
    };
    const SslMode verified = ssl_ca.empty() ? verify_identity : verify_ca;
    const std::array<Option, 7> options{{{"ssl-mode", required, true},
                                         {"ssl", required, true},
                                         {"useSSL", required, true},
                                         {"tls", verify_identity, true},
                                         {"requireSSL", required, false},
                                         {"sslaccept", verify_identity, false},
                                         {"verifyServerCertificate", verified, false}}};
    std::optional<SslMode> asked;
    for (const auto& [name, yes, can_disable] : options) {
      const auto value = url.take({name});
      if (!value) continue;
      const auto mode = mode_named(*value, yes);
      if (!mode) {
        return malformed(concat("has a value of '", name, "' that is not DISABLED, PREFERRED,",
                                " REQUIRED, VERIFY_CA or VERIFY_IDENTITY"));
      }
      if (mode != disabled || can_disable) asked = std::max(asked, mode);
    }
    const bool files = !ssl_ca.empty() || !ssl_cert.empty() || !ssl_key.empty();
    ssl_mode = asked.value_or(files ? verify_identity : preferred);
    if (ssl_mode == preferred && !socket.empty()) ssl_mode = disabled;
    if (ssl_mode == verify_ca && ssl_ca.empty()) return malformed("needs ssl-ca for VERIFY_CA");
    return absl::OkStatus();
  }

  static absl::Status malformed(std::string_view why) {
    return error(absl::StatusCode::kInvalidArgument, "the MySQL URL ", why);
  }
};

}  // namespace seckill::detail::mysql
