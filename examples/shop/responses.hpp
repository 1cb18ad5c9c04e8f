#pragma once

// Reads JSON requests, and turns the library's results into HTTP responses.

#include <cstdint>
#include <stdexcept>
#include <string>
#include <string_view>

#include <nlohmann/json.hpp>

#include <seckill/order/purchase.hpp>

#include "http.hpp"

namespace shop {

using Json = nlohmann::json;

// Throws unless `holds`. During a request, the client then gets a 400 with this reason.
inline void require(bool holds, std::string_view otherwise) {
  if (!holds) throw std::invalid_argument(std::string(otherwise));
}

// Returns a string from the request's JSON body, or throws.
inline std::string field(const Request& request, const std::string& name) {
  Json body = Json::parse(request.body, nullptr, /*allow_exceptions=*/false);
  require(body.is_object() && body[name].is_string(),
          "the body must be a JSON object with the string '" + name + "'");
  return body[name];
}

inline double seconds(seckill::Duration span) {
  return std::chrono::duration<double>(span).count();
}
inline double seconds(seckill::WallTime time) { return seconds(time.time_since_epoch()); }

// Rounded up, or a client that obeys would come back too soon.
inline std::int64_t milliseconds(seckill::Duration wait) {
  return std::chrono::ceil<std::chrono::milliseconds>(wait).count();
}

// Bytes that are not UTF-8 are replaced. An error's message may have some.
inline std::string to_text(const Json& value) {
  return value.dump(-1, ' ', false, Json::error_handler_t::replace);
}

inline Response json(unsigned status, const Json& body) { return {status, to_text(body)}; }

inline Response result(unsigned status, std::string_view name) {
  return json(status, {{"result", name}});
}

inline Response invalid(std::string_view reason) {
  return json(400, {{"result", "invalid"}, {"reason", reason}});
}

inline Response come_back(unsigned status, std::string_view name, seckill::Duration wait) {
  Response response = json(status, {{"result", name}, {"retry_after_ms", milliseconds(wait)}});
  response.headers = {{"Retry-After", std::to_string((milliseconds(wait) + 999) / 1000)}};
  return response;
}

// Buyers are not told the cause. It is on the operator's page.
inline Response unavailable() { return come_back(503, "unavailable", 1s); }

inline Response to_response(const absl::StatusOr<seckill::OrderState>& state) {
  return json(200, {{"state", to_string(state.value())}});
}

inline Response to_response(const seckill::Reply& reply) {
  using enum seckill::Outcome;
  const std::string_view name = to_string(reply.outcome);
  switch (reply.outcome) {
    case queued:
    case waiting:
    case duplicate:
      return json(reply.outcome == queued ? 202 : 200,
                  {{"result", name}, {"state", to_string(reply.state)}});
    case sold_out: {
      // Nearly every request ends here, so these two responses are built only once.
      static const Response for_now = json(409, {{"result", name}, {"holds_remain", true}});
      static const Response for_good = json(409, {{"result", name}, {"holds_remain", false}});
      return reply.holds_remain ? for_now : for_good;
    }
    case mismatch:
    case quota_exceeded:
    case closed:
      return result(409, name);
    case not_open:
      return come_back(409, name, reply.retry_after);
    case throttled:
      return come_back(429, name, reply.retry_after);
    case blocked:
      return result(403, name);
    case invalid:
      return shop::invalid(reply.reason);
    default:  // Busy, unavailable or in doubt.
      return come_back(503, name, 1s);
  }
}

}  // namespace shop
