#pragma once

// Server addresses, for the client libraries that have no URL parser of their own.

#include <algorithm>
#include <cstdint>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/strings/ascii.h>

#include "seckill/detail/base/percent.hpp"
#include "seckill/detail/base/status.hpp"

namespace seckill::detail {

struct Endpoint {
  std::string host{};
  std::uint16_t port = 0;

  [[nodiscard]] std::string text() const { return concat(host, ":", port); }
  auto operator<=>(const Endpoint&) const = default;
};

// scheme://[user][:password]@host[:port][,host[:port]…][/path][?name=value&…]
//
// A password may be percent-encoded or typed as it is: the last `@` ends it. No error quotes the
// URL, since a malformed one may have its password anywhere.
struct Url {
  std::string scheme{};
  std::string user{};
  std::string password{};
  bool has_password = false;  // The login has a colon, even if nothing follows it.
  std::vector<Endpoint> endpoints{};
  std::string path{};  // Without its first slash.
  std::map<std::string, std::string> query{};

  static absl::StatusOr<Url> parse(std::string_view text, std::uint16_t default_port) {
    text = trimmed(text);
    if (text.find("://") == npos) return malformed("does not start with a scheme and ://");

    Url url{.scheme = std::string(take_until(text, "://"))};
    for (char& letter : url.scheme)
      letter = absl::ascii_tolower(static_cast<unsigned char>(letter));
    if (const std::size_t at = text.rfind('@'); at != npos) {
      std::string_view login = text.substr(0, at);
      url.has_password = login.find(':') != npos;
      url.user = percent_decoded(take_until(login, ":"));
      url.password = percent_decoded(login);
      text.remove_prefix(at + 1);
    }
    std::string_view place = take_until(text, "?");
    for (std::string_view hosts = take_until(place, "/");
         url.endpoints.empty() || !hosts.empty();) {
      auto found = endpoint(take_until(hosts, ","), default_port);
      SECKILL_TRY(found);
      url.endpoints.push_back(*std::move(found));
    }
    url.path = percent_decoded(place);
    while (!text.empty()) {
      std::string_view pair = take_until(text, "&");
      const std::string name = percent_decoded(take_until(pair, "="));
      url.query[name] = percent_decoded(pair);
    }
    return url;
  }

  // host, host:port, [v6] or [v6]:port
  static absl::StatusOr<Endpoint> endpoint(std::string_view text, std::uint16_t default_port) {
    const bool bracketed = text.starts_with('[');
    text.remove_prefix(bracketed ? 1 : 0);
    Endpoint found{std::string(take_until(text, bracketed ? "]" : ":")), default_port};
    if (bracketed && text.starts_with(':')) text.remove_prefix(1);
    if (found.host.empty()) return malformed("has no host");
    if (!text.empty() && (!read_number(text, found.port) || found.port == 0)) {
      return malformed("has a port that is not a number from 1 to 65535");
    }
    return found;
  }

 private:
  static constexpr std::size_t npos = std::string_view::npos;

  static absl::Status malformed(std::string_view why) {
    return error(absl::StatusCode::kInvalidArgument, "the URL ", why);
  }
};

}  // namespace seckill::detail
