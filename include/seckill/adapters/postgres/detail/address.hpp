#pragma once

// Turns a URL, or libpq's key=value pairs, into libpq's options for each server that it names.

#include <libpq-fe.h>

#include <algorithm>
#include <cstddef>
#include <map>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include <absl/status/statusor.h>
#include <absl/strings/str_replace.h>
#include <absl/strings/str_split.h>

#include "seckill/adapters/sql/detail/server_url.hpp"
#include "seckill/core/detail/handle.hpp"
#include "seckill/core/detail/status.hpp"
#include "seckill/core/detail/url.hpp"

namespace seckill::detail::postgres {

using Options = std::map<std::string, std::string>;

struct Address {
  std::vector<Options> servers;  // One set of libpq's options for each host.
  bool allow_data_loss = false;
};

inline absl::Status malformed(std::string_view why) {
  return error(absl::StatusCode::kInvalidArgument, "the PostgreSQL URL ", why);
}

// Parses key=value pairs. The result has every option that this libpq knows. Those that `pairs`
// lacks are empty, and libpq ignores an empty option.
inline absl::StatusOr<Options> read_pairs(const std::string& pairs) {
  char* raw = nullptr;
  const Handle<PQconninfoOption, PQconninfoFree> parsed(PQconninfoParse(pairs.c_str(), &raw));
  const Handle<char, PQfreemem> complaint(raw);
  if (!parsed) {
    // libpq's message may quote part of a password, so it is cut off before any quotation.
    const std::string_view why = raw ? raw : "out of memory";
    return malformed(concat("is malformed: ", trimmed(why.substr(0, why.find_first_of(":\"")))));
  }
  Options options;
  for (const PQconninfoOption* option = parsed.get(); option->keyword; ++option) {
    options[option->keyword] = option->val ? option->val : "";
  }
  return options;
}

// Translates the options with which other clients ask for TLS or for a schema, and drops those that
// mean nothing here. Any option that is still left in the URL is an error.
inline absl::Status take_synonyms(Url& url, Options& options) {
  std::string& mode = options["sslmode"];
  if (const auto ssl = url.take({"ssl", "requiressl"}); ssl && mode.empty()) {
    mode = says_no(*ssl) ? "prefer" : "require";
  }
  if (mode == "no-verify") mode = "require";
  if (url.take({"sslaccept"}) == "strict") mode = "verify-full";

  std::string path = url.take({"currentSchema", "search_path"}).value_or("public");
  if (const auto one = url.take({"schema"}); one && *one != "public") {
    path = concat("\"", *one, "\"");
  }
  if (path != "public") {
    options["options"] +=
        " -c search_path=" + absl::StrReplaceAll(path, {{" ", "\\ "}, {"\\", "\\\\"}});
  }
  url.take({"pgbouncer", "supa", "workaround", "pool_mode", "uselibpqcompat", "prepareThreshold",
            "prepared_statements", "prepared_statement_cache_size", "reWriteBatchedInserts",
            "targetServerType", "stringtype"});
  sql::drop_client_options(url);
  return url.check_no_options_left();
}

inline absl::StatusOr<Options> read_url(Url& url) {
  const std::string_view kind = sql::database_kind(url);
  if (kind != "postgres" && kind != "postgresql") {
    return malformed("must start with postgres:// or postgresql://");
  }
  auto known = read_pairs("");
  SECKILL_TRY(known);
  Options& options = *known;
  options["user"] = url.user;
  options["password"] = url.password;
  options["dbname"] = url.path.value_or("");
  for (std::string_view comma; const Endpoint& server : url.endpoints) {
    options["host"] += concat(comma, server.host);
    options["port"] += concat(comma, server.port == 0 ? "" : concat(server.port));
    comma = ",";
  }
  for (auto& [name, value] : options) value = url.take({name}).value_or(value);
  SECKILL_TRY(take_synonyms(url, options));
  return known;
}

// Splits a list of hosts, so that we can try them ourselves. libpq would decide whether a host is
// writable from its greeting, and a pooler repeats the greeting from before a switchover.
inline std::vector<Options> one_per_host(Options options) {
  const auto list = [&](const char* name) -> std::vector<std::string> {
    return absl::StrSplit(options[name], ',');
  };
  // Only libpq knows the hosts of a service file or of the environment.
  const bool named = !options["host"].empty() || !options["hostaddr"].empty();
  options["target_session_attrs"] = named ? "any" : "read-write";
  std::vector<Options> servers(std::max(list("host").size(), list("hostaddr").size()), options);
  for (const char* name : {"host", "hostaddr", "port"}) {
    const std::vector<std::string> values = list(name);
    if (values.size() != servers.size()) continue;
    for (std::size_t i = 0; i < values.size(); ++i) servers[i][name] = values[i];
  }
  return servers;
}

// Parses a URL, or libpq's key=value pairs.
inline absl::StatusOr<Address> read_address(std::string_view text) {
  const std::size_t mark = text.find_first_of("=:");
  if (mark != std::string_view::npos && text[mark] == '=') {
    auto options = read_pairs(std::string(text));
    SECKILL_TRY(options);
    return Address{one_per_host(*std::move(options))};
  }
  auto url = Url::parse(text, 0, Url::Host::optional);
  SECKILL_TRY(url);
  const bool allow_data_loss = sql::take_allow_data_loss(*url);
  auto options = read_url(*url);
  SECKILL_TRY(options);
  return Address{one_per_host(*std::move(options)), allow_data_loss};
}

}  // namespace seckill::detail::postgres
