#pragma once

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/strings/ascii.h>

#include "seckill/detail/base/status.hpp"
#include "seckill/detail/base/url.hpp"

namespace seckill::detail::redis {

// redis[s]://[[user]:password@]host[:port][,host[:port]…][/database][?ca=FILE&cert=FILE&key=FILE]
struct Address {
  std::vector<Endpoint> seeds{};
  std::string user{};
  std::string password{};
  std::string database{};
  bool tls = false;
  std::string ca{};
  std::string cert{};
  std::string key{};

  static absl::StatusOr<Address> parse(std::string_view text) {
    auto url = Url::parse(text, 6379);
    SECKILL_TRY(url);
    const auto refuse = [](std::string_view why) {
      return error(absl::StatusCode::kInvalidArgument, "a Redis URL ", why);
    };
    if (url->scheme != "redis" && url->scheme != "rediss") {
      return refuse("starts with redis:// or rediss://");
    }
    if (!std::ranges::all_of(url->path.value_or(""), absl::ascii_isdigit)) {
      return refuse("names its database by number");
    }
    // As redis-cli reads it, a login without a colon is a password.
    if (!url->has_password) url->password = std::exchange(url->user, {});
    Address address{.seeds = std::move(url->endpoints),
                    .user = std::move(url->user),
                    .password = std::move(url->password),
                    .database = url->path.value_or(""),
                    .tls = url->scheme == "rediss"};
    for (auto& [name, file] : url->query) {
      if (!address.tls || (name != "ca" && name != "cert" && name != "key")) {
        return refuse("takes no parameters but ca, cert and key, and those only with rediss://");
      }
      if (name == "ca") address.ca = file;
      if (name == "cert") address.cert = file;
      if (name == "key") address.key = file;
    }
    return address;
  }
};

inline constexpr std::size_t slot_count = 16'384;

// Where Redis Cluster keeps the keys that have `tag` between braces: CRC-16/XMODEM.
constexpr std::size_t slot_of(std::string_view tag) noexcept {
  std::uint32_t crc = 0;
  for (const char letter : tag) {
    crc ^= std::uint32_t{static_cast<unsigned char>(letter)} << 8U;
    for (int bit = 0; bit < 8; ++bit) crc = (crc << 1U) ^ ((crc & 0x8000U) != 0 ? 0x11021U : 0U);
  }
  return crc % slot_count;
}

}  // namespace seckill::detail::redis
