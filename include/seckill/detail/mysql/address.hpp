#pragma once

#include <string>
#include <string_view>
#include <utility>

#include <absl/status/statusor.h>

#include "seckill/detail/base/status.hpp"
#include "seckill/detail/base/url.hpp"

namespace seckill::detail::mysql {

// What a mysql:// URL says.
//
// TLS is either off or verified. Connector/C's mode in between falls back to plain text unasked.
struct Address {
  Url url{};
  bool tls = false;

  static absl::StatusOr<Address> parse(std::string_view text) {
    auto url = Url::parse(text, 3306);
    SECKILL_TRY(url);
    if (url->scheme != "mysql" && url->scheme != "mariadb") {
      return malformed("must start with mysql:// or mariadb://");
    }
    if (url->endpoints.size() != 1) return malformed("must name one host");
    if (url->path.value_or("").empty()) return malformed("must name a database");
    bool files = false;
    for (const auto& [name, value] : url->query) {
      const bool file = name == "ssl-ca" || name == "ssl-cert" || name == "ssl-key";
      if (!file && name != "ssl-mode" && name != "socket") {
        return malformed("has an option other than ssl-mode, ssl-ca, ssl-cert, ssl-key and socket");
      }
      files = files || file;
    }
    const auto mode = url->query.find("ssl-mode");
    if (mode == url->query.end()) return Address{*std::move(url), files};
    if (mode->second == "VERIFY_IDENTITY") return Address{*std::move(url), true};
    if (mode->second == "DISABLED" && !files) return Address{*std::move(url), false};
    return malformed("must have ssl-mode=VERIFY_IDENTITY, or DISABLED and no other ssl option");
  }

  // Null if the URL lacks it.
  [[nodiscard]] const char* option(const std::string& name) const {
    const auto found = url.query.find(name);
    return found == url.query.end() ? nullptr : found->second.c_str();
  }

 private:
  static absl::Status malformed(std::string_view why) {
    return error(absl::StatusCode::kInvalidArgument, "the MySQL URL ", why);
  }
};

}  // namespace seckill::detail::mysql
