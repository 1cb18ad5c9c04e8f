#pragma once

// The URL parser that all adapters share. It accepts URLs as people paste them.

#include <algorithm>
#include <cstdint>
#include <initializer_list>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/strings/ascii.h>

#include "seckill/core/detail/percent.hpp"
#include "seckill/core/detail/status.hpp"

namespace seckill::detail {

struct Endpoint {
  std::string host{};
  std::uint16_t port = 0;

  [[nodiscard]] std::string text() const { return concat(host, ":", port); }
  auto operator<=>(const Endpoint&) const = default;
};

// Calls open(server) for each server in turn, and returns the first success, or else all the errors
// in one. A wrong login or option is returned at once, since every server would refuse it.
auto open_first(const auto& servers, const auto& open) -> decltype(open(servers.front())) {
  absl::Status failures;
  for (const auto& server : servers) {
    auto opened = open(server);
    const absl::Status failure = status_of(opened);
    if (failure.ok() || absl::IsUnauthenticated(failure) || absl::IsInvalidArgument(failure)) {
      return opened;
    }
    failures = {failure.code(), concat(std::string(failures.message()), failures.ok() ? "" : "; ",
                                       std::string(failure.message()))};
  }
  return failures;
}

// Returns the word in lower case and without `-` or `_`. That makes sslMode equal to SSL_MODE.
inline std::string folded(std::string_view word) {
  std::string plain(word);
  std::erase_if(plain, [](char letter) { return letter == '-' || letter == '_'; });
  return absl::AsciiStrToLower(plain);
}

inline bool is_one_of(std::string_view word, std::initializer_list<std::string_view> words) {
  return std::ranges::count(words, folded(word), folded) > 0;
}

inline bool says_yes(std::string_view word) { return is_one_of(word, {"true", "yes", "on", "1"}); }
inline bool says_no(std::string_view word) { return is_one_of(word, {"false", "no", "off", "0"}); }

// A parsed URL of this form:
// [jdbc:]scheme://[user][:password]@host[:port][,host[:port]…][/path][?name=value&…]
//
// Blanks and quotes around it are dropped. A password may be percent-encoded or typed as it is. No
// error quotes the URL, since a malformed one may have its password anywhere.
struct Url {
  enum class Host : std::uint8_t { required, optional };
  using Names = std::initializer_list<std::string_view>;

  std::string scheme{};
  std::string user{};
  std::string password{};
  bool has_password = false;  // The login has a colon, even if nothing follows it.
  std::vector<Endpoint> endpoints{};
  std::optional<std::string> path{};  // Without its first slash.
  std::map<std::string, std::string> query{};
  bool ambiguous = false;  // What was read as options might be the end of a password.

  static absl::StatusOr<Url> parse(std::string_view text, std::uint16_t default_port,
                                   Host host = Host::required) {
    text = unwrapped(text);
    if (text.find("://") == npos) return malformed("does not start with a scheme and ://");
    std::string scheme(take_until(text, "://"));
    absl::AsciiStrToLower(&scheme);
    if (scheme.starts_with("jdbc:")) scheme.erase(0, 5);

    // The last `@` ends the login, unless it is in an option's value after a whole address.
    const std::size_t last = text.rfind('@');
    const std::string_view address = text.substr(0, start_of_options(text));
    absl::StatusOr<Url> url = read(text, address.rfind('@'), default_port, host);
    if (last != npos && last > address.size()) {
      if (url.ok()) url->ambiguous = true;
      if (!url.ok() || !url->is_whole()) url = read(text, last, default_port, host);
    }
    if (url.ok()) url->scheme = std::move(scheme);
    return url;
  }

  // Parses host, host:port, [IPv6] or [IPv6]:port.
  static absl::StatusOr<Endpoint> endpoint(std::string_view text, std::uint16_t default_port,
                                           Host host = Host::required) {
    const bool bracketed = text.starts_with('[');
    text.remove_prefix(bracketed ? 1 : 0);
    Endpoint found{percent_decoded(take_until(text, bracketed ? "]" : ":")), default_port};
    if (bracketed && text.starts_with(':')) text.remove_prefix(1);
    if (found.host.empty() && host == Host::required) return malformed("has no host");
    if (!text.empty() && (!read_number(text, found.port) || found.port == 0)) {
      return malformed("has a port that is not a number from 1 to 65535");
    }
    return found;
  }

  // Removes every option whose folded() name is one of `names`. Returns the value of one such
  // option, or nullopt if there was none.
  std::optional<std::string> take(Names names) {
    std::optional<std::string> value;
    std::erase_if(query, [&](const auto& option) {
      const bool named = is_one_of(option.first, names);
      if (named) value = option.second;
      return named;
    });
    return value;
  }

  // Returns InvalidArgument if an option is left. First take() all that are known or harmless.
  [[nodiscard]] absl::Status check_no_options_left() const {
    if (query.empty()) return absl::OkStatus();
    if (ambiguous) return malformed("has an unknown option, or a ? in its password");
    return malformed(concat("has the unknown option '", query.begin()->first, "'"));
  }

  // Returns the text without the byte order mark, blanks and quotes that pasting may have added.
  static std::string_view unwrapped(std::string_view text) {
    if (text.starts_with("\xEF\xBB\xBF")) text.remove_prefix(3);
    text = trimmed(text);
    const bool quoted = text.size() >= 2 && (text.front() == '"' || text.front() == '\'') &&
                        text.back() == text.front();
    return quoted ? trimmed(text.substr(1, text.size() - 2)) : text;
  }

 private:
  static constexpr std::size_t npos = std::string_view::npos;

  // Returns false if what was read as host:port could really be a user and the start of a password.
  [[nodiscard]] bool is_whole() const {
    return path || has_password || query.contains("password") || query.contains("user");
  }

  // Returns the position of the first `?` that is followed by a name and `=`, or npos.
  static std::size_t start_of_options(std::string_view text) {
    const auto is_in_name = [](char letter) {
      return absl::ascii_isalnum(static_cast<unsigned char>(letter)) || letter == '_' ||
             letter == '-' || letter == '.';
    };
    std::size_t mark = text.find('?');
    for (; mark != npos; mark = text.find('?', mark + 1)) {
      const std::string_view rest = text.substr(mark + 1);
      const std::size_t equals = rest.find('=');
      const std::string_view name = rest.substr(0, equals);
      if (equals != npos && !name.empty() && std::ranges::all_of(name, is_in_name)) break;
    }
    return mark;
  }

  // Parses the text after the scheme. The login, if there is one, ends at position `at`.
  static absl::StatusOr<Url> read(std::string_view text, std::size_t at, std::uint16_t default_port,
                                  Host host) {
    Url url;
    if (at != npos) {
      std::string_view login = text.substr(0, at);
      url.has_password = login.find(':') != npos;
      url.user = percent_decoded(take_until(login, ":"));
      url.password = percent_decoded(login);
      text.remove_prefix(at + 1);
    }
    std::string_view place = take_until(text, "?");
    const bool has_path = place.find('/') != npos;
    for (std::string_view hosts = take_until(place, "/");
         url.endpoints.empty() || !hosts.empty();) {
      auto found = endpoint(take_until(hosts, ","), default_port, host);
      SECKILL_TRY(found);
      url.endpoints.push_back(*std::move(found));
    }
    if (has_path) url.path = percent_decoded(place);
    while (!text.empty()) {
      std::string_view pair = take_until(text, "&");
      const std::string name = percent_decoded(take_until(pair, "="));
      if (!name.empty()) url.query[name] = percent_decoded(pair);
    }
    return url;
  }

  static absl::Status malformed(std::string_view why) {
    return error(absl::StatusCode::kInvalidArgument, "the URL ", why);
  }
};

}  // namespace seckill::detail
