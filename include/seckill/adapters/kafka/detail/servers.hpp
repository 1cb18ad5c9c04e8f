#pragma once

#include <string>
#include <string_view>

#include "seckill/adapters/kafka/kafka_options.hpp"
#include "seckill/core/detail/url.hpp"

namespace seckill::detail::kafka {

inline absl::Status malformed_servers() {
  return error(absl::StatusCode::kInvalidArgument,
               "Kafka's servers are [protocol://]host:port[,...]; a login goes in 'properties'");
}

// Sets the property security.protocol to what a server's scheme says, unless that is kafka://.
// Returns InvalidArgument if the scheme is unknown, or the property has another value.
inline absl::Status adopt_scheme(const std::string& scheme, KafkaOptions& options) {
  if (scheme == "kafka") return absl::OkStatus();
  const std::string protocol = scheme == "kafka+ssl" ? "ssl" : scheme;
  if (protocol != "plaintext" && protocol != "ssl" && protocol != "sasl_plaintext" &&
      protocol != "sasl_ssl") {
    return malformed_servers();
  }
  const std::string& chosen =
      options.properties.try_emplace("security.protocol", protocol).first->second;
  if (folded(chosen) == folded(protocol)) return absl::OkStatus();
  return error(absl::StatusCode::kInvalidArgument, "a Kafka server has the scheme ", scheme,
               "://, but another server or 'security.protocol' says otherwise");
}

// Turns a list of servers, as a provider's console shows it, into the host:port,host:port that
// librdkafka takes. Returns InvalidArgument if the list is malformed.
inline absl::StatusOr<std::string> read_servers(std::string_view text, KafkaOptions& options) {
  // Errors quote the list, so it must hold no login.
  if (text.find('@') != std::string_view::npos) return malformed_servers();
  std::string servers;
  for (text = Url::unwrapped(text); !text.empty();) {
    std::string server(trimmed(take_until(text, ",")));
    if (server.find("://") != std::string::npos) {
      const auto url = Url::parse(server, 9092);
      SECKILL_TRY(url);
      SECKILL_TRY(url->check_no_options_left());
      SECKILL_TRY(adopt_scheme(url->scheme, options));
      if (!url->path.value_or("").empty()) return malformed_servers();
      const auto& [host, port] = url->endpoints.front();
      server =
          concat(host.find(':') == std::string::npos ? host : concat("[", host, "]"), ":", port);
    }
    if (server.find_first_of("/?=") != std::string::npos) return malformed_servers();
    if (!server.empty()) servers += concat(servers.empty() ? "" : ",", server);
  }
  if (servers.empty()) return malformed_servers();
  return servers;
}

}  // namespace seckill::detail::kafka
